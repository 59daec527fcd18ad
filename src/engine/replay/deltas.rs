//! The observations of the edited log minus those of the old, on their way to the counts.

use std::cmp::Ordering;

use crate::engine::context::KeyContext;
use crate::engine::counts::{Observation, Observations};
use crate::engine::log::History;
use crate::engine::step::learn;
use crate::network::{Nanos, Network};

/// A net weight under this share of the weight that was added is rounding error.
const WEIGHT_TOLERANCE: f64 = 1e-13;

#[derive(Debug, Default)]
pub struct CountDeltas {
    signed: Observations,
}

impl CountDeltas {
    /// Adds the observations of one step of the edited log, and removes those of the old log's.
    /// `seq` is that of their entry.
    pub fn add_step(
        &mut self,
        network: &Network,
        history: &History,
        seq: u64,
        old: &Observations,
        new: &Observations,
    ) {
        if old.is_same_as(new) {
            return;
        }
        for (observations, sign) in [(old, -1.0), (new, 1.0)] {
            for observation in &observations.list {
                if let Some(unsealed) = clip_to_seal(history, *observation, seq) {
                    self.push_signed(network, unsealed, observations.get_values(observation), sign);
                }
            }
        }
    }

    /// Adds observations that no seal applies to.
    pub fn add_unsealed(&mut self, network: &Network, observations: &Observations) {
        for observation in &observations.list {
            self.push_signed(network, *observation, observations.get_values(observation), 1.0);
        }
    }

    fn push_signed(
        &mut self,
        network: &Network,
        observation: Observation,
        values: &[f64],
        sign: f64,
    ) {
        let timing = network[observation.row.0].timing();
        // Observations cancel only if they have the same time, unless time does not matter.
        let signed = Observation {
            weight: sign * observation.weight * timing.mean_worth(observation.duration),
            time: if timing.fades() { observation.time } else { 0 },
            duration: 0,
            ..observation
        };
        self.signed.push(signed, values);
    }

    /// Adds what is left after equal observations have cancelled to the counts, and appends it to
    /// `committed`.
    pub fn commit(&mut self, key: &mut KeyContext, committed: &mut Observations) {
        if self.signed.list.is_empty() {
            return;
        }
        let mut list = std::mem::take(&mut self.signed.list);
        let compare = |a: &Observation, b: &Observation| {
            let get_bits =
                |observation| self.signed.get_values(observation).iter().map(|x| x.to_bits());
            let get_cell =
                |observation: &Observation| (observation.row, observation.time, observation.state);
            get_cell(a).cmp(&get_cell(b)).then_with(|| get_bits(a).cmp(get_bits(b)))
        };
        list.sort_by(compare);
        let first_index = committed.list.len();
        for equal in list.chunk_by(|a, b| compare(a, b) == Ordering::Equal) {
            let added: f64 = equal.iter().map(|observation| observation.weight.max(0.0)).sum();
            let removed: f64 = equal.iter().map(|observation| (-observation.weight).max(0.0)).sum();
            if (added - removed).abs() > WEIGHT_TOLERANCE * added {
                let net = Observation { weight: added - removed, ..equal[0] };
                committed.push(net, self.signed.get_values(&equal[0]));
            }
        }
        // Additions come first, since a row that was emptied on the way would lose more than it should.
        committed.list[first_index..].sort_by_key(|net| (net.row, net.weight < 0.0));
        let nets = &committed.list[first_index..];
        for same_sign in nets.chunk_by(|a, b| (a.weight < 0.0) == (b.weight < 0.0)) {
            learn::commit_observations(key, same_sign, committed);
        }
        key.sync_tables();
        self.signed.list = list;
        self.signed.clear();
    }
}

/// The part of an observation of the entry with `seq` that no seal covers, if any.
pub(super) fn clip_to_seal(
    history: &History,
    observation: Observation,
    seq: u64,
) -> Option<Observation> {
    let Some(seal) = history.find_seal(observation.row.0) else { return Some(observation) };
    if observation.duration == 0 {
        return (seq > seal.seq).then_some(observation);
    }
    let duration: Nanos = observation.duration.min(observation.time.saturating_sub(seal.time));
    let weight = observation.weight * (duration as f64 / observation.duration as f64);
    (duration > 0).then_some(Observation { weight, duration, ..observation })
}
