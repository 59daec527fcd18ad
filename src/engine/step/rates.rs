//! What a key's observations tell the alerts on its rates.

use crate::engine::context::KeyContext;
use crate::engine::counts::{Observation, RowId};
use crate::network::{Changed, Subject};
use crate::posterior::change::{Detector, Setting, Sought};
use crate::posterior::{Row, beta_cdf};

/// Takes observations of one row that are about to be added to it.
#[inline(never)]
pub fn observe_row(key: &mut KeyContext, observations: &[Observation]) {
    let network = key.network;
    for (index, alert) in network.alerts().iter().enumerate() {
        let Some((row, state)) = alert.rate().filter(|(row, _)| *row == observations[0].row) else {
            continue;
        };
        if let Subject::Rate(.., rate) = alert.subject {
            let excess: f64 = observations
                .iter()
                .map(|observation| {
                    observation.weight * (f64::from(observation.state == state) - rate)
                })
                .sum();
            if excess < 0.0 && !key.scratch.contradicted_alerts.contains(&index) {
                key.scratch.contradicted_alerts.push(index);
            }
        } else if let Subject::Changed(.., direction, false_alarm_every) = alert.subject {
            let setting = Setting {
                sought: Sought { up: direction != Changed::Down, down: direction != Changed::Up },
                false_alarm_every,
                time: key.stream().clock.unwrap_or(0) as f64 / 1e9,
            };
            let detector = key.state_mut().details_mut().detectors.entry(index).or_default();
            for observation in observations.iter().filter(|observation| observation.weight > 0.0) {
                let state_and_width = (observation.state, network[row.0].width());
                detector.observe(
                    state_and_width,
                    observation.state == state,
                    observation.weight,
                    setting,
                );
            }
        }
    }
}

/// One state's rate in a learning row, as counts of that state and of all others.
#[derive(Clone, Copy, Debug)]
pub struct Rate {
    /// The shapes of its Beta posterior.
    pub shapes: [f64; 2],
    /// The same without the prior.
    pub data: [f64; 2],
}

pub fn get_rate(key: &KeyContext, row: RowId, state: usize) -> Rate {
    let prior = key.get_row_prior(row);
    let data = key.get_row_data(row);
    let posterior = Row::new(&prior, &data);
    let shapes = posterior.marginals().nth(state).expect("the state exists");
    Rate { shapes, data: posterior.tally(state) }
}

/// The posterior probability that the rate of `state` in `row` is over `threshold`.
pub fn compute_probability_over(key: &KeyContext, row: RowId, state: usize, threshold: f64) -> f64 {
    let [a, b] = get_rate(key, row, state).shapes;
    1.0 - beta_cdf(a, b, threshold)
}

/// Whether the alert at `index` may be raised for a level that is high enough. One on a rate needs
/// data that would raise it from Jeffreys' prior too, and a line that does not speak against it.
pub fn is_shown_by_data(key: &KeyContext, index: usize) -> bool {
    let alert = &key.network.alerts()[index];
    let Subject::Rate(node, state, row, threshold) = alert.subject else { return true };
    let [hits, misses] = get_rate(key, (node, row as u32), state).data;
    hits > (threshold * (hits + misses)).max(0.5)
        && !key.scratch.contradicted_alerts.contains(&index)
        && 1.0 - beta_cdf(hits + 0.5, misses + 0.5, threshold) >= alert.raise
}

/// Whether the alert at `index` may stay raised. One on a rate may not on its prior alone, as after
/// a reset.
#[inline]
pub fn has_data(key: &KeyContext, index: usize) -> bool {
    let Subject::Rate(node, state, row, _) = key.network.alerts()[index].subject else {
        return true;
    };
    key.get_row_data((node, row as u32))[state] > 0.0
}

pub fn get_detector<'a>(key: &'a KeyContext, index: usize) -> Option<&'a Detector> {
    key.state().details().detectors.get(&index)
}
