//! What a row keeps beside its sums, so that an observation can be removed without a trace.
//!
//! Plain subtraction fails where the observation has destroyed information: an outlier cancels the
//! digits of a normal row, and a timestamp far ahead decays a row to nothing. Most rows need no guard.

use crate::network::Nanos;
use crate::posterior::partition::Partition;

/// The number of observation times that a shared row keeps.
const MAX_RECENT_TIMES: usize = 8;
/// A sum of weights under this share of its last term is rounding error.
const WEIGHT_TOLERANCE: f64 = 1e-9;

/// A decaying row as it would be without the observations from `jump_time` on.
///
/// Keys whose present is earlier read this copy, so one key's wrong timestamp does not decay a shared
/// row for the others. It replaces the row if those observations are retracted.
#[derive(Clone, Debug, PartialEq)]
pub struct RowBeforeJump {
    pub jump_time: Nanos,
    /// The total weight of the observations from `jump_time` on.
    pub later_weight: f64,
    pub data: Vec<f64>,
    pub gained_at: Nanos,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RowGuard {
    /// For a normal row that has an outlier: the same data, as sums that do not cancel each other.
    pub partitions: Vec<Partition>,
    pub before_jump: Option<RowBeforeJump>,
    /// For a shared row that decays with time: its latest observation times in ascending order, each
    /// with its total weight. They give the row's previous time when the latest is retracted.
    pub recent_times: Vec<(Nanos, f64)>,
}

impl RowGuard {
    pub fn is_empty(&self) -> bool {
        self.partitions.is_empty() && self.before_jump.is_none() && self.recent_times.is_empty()
    }

    /// Adds a signed `weight` at `time`, and returns the latest time that has any weight left.
    pub(super) fn record_time(&mut self, time: Nanos, weight: f64) -> Option<Nanos> {
        let times = &mut self.recent_times;
        match times.binary_search_by_key(&time, |(time, _)| *time) {
            Ok(index) => {
                if !add_weight(&mut times[index].1, weight) {
                    times.remove(index);
                }
            }
            Err(index) if weight > 0.0 => {
                times.insert(index, (time, weight));
                if times.len() > MAX_RECENT_TIMES {
                    times.remove(0);
                }
            }
            Err(_) => {}
        }
        times.last().map(|(time, _)| *time)
    }
}

/// Adds a signed `weight` to `total`, and returns whether more than rounding error is left.
pub(super) fn add_weight(total: &mut f64, weight: f64) -> bool {
    *total += weight;
    *total > WEIGHT_TOLERANCE * weight.abs()
}
