//! The arithmetic of adding observations to one row: decay, then the conjugate update.

use super::guard::{RowBeforeJump, RowGuard, add_weight};
use super::observation::{Observation, Observations};
use crate::network::{DAY, EARLY, HalfLife, Nanos, Node, mean_worth};
use crate::posterior::normal;
use crate::posterior::partition::{self, Partition};

/// An observation this many half-lives after a row's time, and at least a day, is a jump.
const JUMP_HALF_LIVES: Nanos = 4;

/// A row's stored numbers, and the time from which they decay.
pub(super) struct RowMut<'a> {
    pub data: &'a mut [f64],
    pub gained_at: &'a mut Nanos,
}

/// Observations of one row that have the same `time` and `duration`.
#[derive(Clone, Copy)]
pub(super) struct Batch<'a> {
    pub list: &'a [Observation],
    pub buffer: &'a Observations,
}

impl Batch<'_> {
    fn sum_weights(self) -> f64 {
        self.list.iter().map(|observation| observation.weight).sum()
    }
}

impl RowMut<'_> {
    fn is_blank(&self) -> bool {
        self.data.iter().all(|&number| number == 0.0)
    }

    /// Adds a batch to a row of `node`, and keeps its guard up to date.
    pub fn add_guarded(&mut self, node: &Node, guard: &mut RowGuard, batch: Batch) {
        let Some(HalfLife::Time(half_life)) = node.timing().half_life else {
            return self.add_batch(node, Some(&mut guard.partitions), batch);
        };
        let time = batch.list[0].time;
        let weight = batch.sum_weights();
        let jump_threshold = half_life.saturating_mul(JUMP_HALF_LIVES).max(DAY);
        if weight > 0.0 && time.saturating_sub(*self.gained_at) > jump_threshold && !self.is_blank()
        {
            guard.before_jump = Some(RowBeforeJump {
                jump_time: time,
                later_weight: 0.0,
                data: self.data.to_vec(),
                gained_at: *self.gained_at,
            });
        }
        self.add_batch(node, Some(&mut guard.partitions), batch);

        if let Some(before) = &mut guard.before_jump {
            if time < before.jump_time {
                let mut copy = RowMut { data: &mut before.data, gained_at: &mut before.gained_at };
                copy.add_batch(node, None, batch);
            } else if !add_weight(&mut before.later_weight, weight) {
                self.data.copy_from_slice(&before.data);
                *self.gained_at = before.gained_at;
                guard.before_jump = None;
                guard.partitions.clear();
            }
        }
        if node.shared
            && let Some(latest_time) = guard.record_time(time, weight)
            && weight < 0.0
        {
            self.rewind_decay(node, &mut guard.partitions, latest_time);
        }
    }

    /// Dates the row from `time` if that is earlier than its own, by undoing the decay in between.
    pub fn rewind_decay(&mut self, node: &Node, partitions: &mut [Partition], time: Nanos) {
        /// Beyond this factor, rounding error would be amplified into data.
        const MAX_FACTOR: f64 = 1e9;
        let factor = node.timing().worth_after(self.gained_at.saturating_sub(time)).recip();
        if time < *self.gained_at && factor <= MAX_FACTOR {
            self.scale_data(node, partitions, factor);
            *self.gained_at = time;
        }
    }

    fn scale_data(&mut self, node: &Node, partitions: &mut [Partition], factor: f64) {
        node.fade(self.data, factor);
        for partition in partitions {
            normal::fade(&mut partition.data, factor);
        }
    }

    /// With no `partitions`, a normal row's outliers are not kept apart.
    fn add_batch(&mut self, node: &Node, partitions: Option<&mut Vec<Partition>>, batch: Batch) {
        let mut unused = Vec::new();
        let partitions = partitions.unwrap_or(&mut unused);
        let share = self.apply_decay(node, partitions, batch);
        for observation in batch.list {
            let weight = observation.weight * share;
            if node.is_normal() {
                let values = batch.buffer.get_values(observation);
                partition::observe(&mut self.data[..node.cells()], partitions, values, weight);
            } else {
                add_count(&mut self.data[observation.state], weight);
            }
        }
    }

    /// Decays the row for a batch that is about to be added. Returns the share of the batch's weight
    /// that is left at the row's new time.
    fn apply_decay(&mut self, node: &Node, partitions: &mut [Partition], batch: Batch) -> f64 {
        let timing = node.timing();
        let Some(half_life) = timing.half_life else { return 1.0 };
        let Observation { time, duration, .. } = batch.list[0];
        if self.is_blank() {
            *self.gained_at = time;
        }
        let (decay_factor, share) = match half_life {
            HalfLife::Weight(half_life) => {
                let halvings = batch.sum_weights().max(0.0) / half_life;
                ((-halvings).exp2(), if duration > 0 { mean_worth(halvings) } else { 1.0 })
            }
            HalfLife::Time(_) => {
                // An observation from before the row's time has decayed since, unless its clock was unset.
                let has_unset_clock = time < EARLY && *self.gained_at >= EARLY;
                let age = if has_unset_clock { 0 } else { self.gained_at.saturating_sub(time) };
                let share = timing.mean_worth(duration) * timing.worth_after(age);
                (timing.worth_after(time.saturating_sub(*self.gained_at)), share)
            }
        };
        *self.gained_at = time.max(*self.gained_at);
        self.scale_data(node, partitions, decay_factor);
        share
    }
}

/// Adds a signed `weight` to a count. The rounding error of a removal must not pass for data.
#[inline]
pub(super) fn add_count(count: &mut f64, weight: f64) {
    *count = if *count + weight < -1e-9 * weight { 0.0 } else { *count + weight };
}
