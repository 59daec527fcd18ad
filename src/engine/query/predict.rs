//! The next value of a normal node.

use crate::engine::context::KeyContext;
use crate::engine::event::Event;
use crate::engine::report::{Report, Span};
use crate::engine::step::derive;
use crate::engine::validated::ValidatedEvent;
use crate::network::{Nanos, NodeId};
use crate::posterior::Student;
use crate::propagate::Finding;

/// The masses whose quantiles are given.
pub const MASSES: [f64; 7] = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99];
/// A row with less probability than this is left out of the mixture.
const MIN_ROW_PROBABILITY: f64 = 1e-9;

/// What a prediction needs besides the key: the question's time, and any trial readings.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub now: Nanos,
    /// The question is about a past time, so the regressors are those of the reading that stood then.
    pub is_past: bool,
    pub trial: Option<(Event<'a>, &'a ValidatedEvent)>,
}

/// For each of the normal `nodes` that has enough data, its quantiles given the other readings.
pub fn predict_values(
    key: &mut KeyContext,
    nodes: &[NodeId],
    setting: Setting,
    report: &mut Report,
) -> Span {
    let mut predictions = Vec::new();
    for &node in nodes {
        if let Some(mixture) = compute_mixture(key, node, setting) {
            predictions.push((node, MASSES.map(|mass| find_quantile(&mixture, mass))));
        }
    }
    let entries = predictions.iter().zip(0..).map(|((node, _), index)| (*node, index));
    report.add_entries(entries, |(_, index), values| values.extend(predictions[index as usize].1))
}

/// The predictive distribution of each row of `node`, with that row's probability.
fn compute_mixture(
    key: &mut KeyContext,
    node: NodeId,
    setting: Setting,
) -> Option<Vec<(Student, f64)>> {
    let regressors = if setting.is_past {
        key.readings().get_finding(node).numbers().get(1..).map(<[f64]>::to_vec)
    } else {
        derive::compute_regressors(key, node, setting.trial.map(|(event, _)| event), setting.now)
    };
    let had_finding = key.propagator().has_finding(node);
    key.propagator().set_finding(node, Finding::Nothing);
    let probabilities = key.compute_row_probabilities(node);
    if let Some(finding) = setting.trial.and_then(|(_, trial)| trial.get_finding(node)) {
        key.try_finding(node, finding);
    } else {
        key.restore_findings([node]);
        if !had_finding {
            key.propagator().set_finding(node, Finding::Nothing);
        }
    }
    let rows = key.network.rows(node).zip(probabilities);
    rows.filter(|(_, probability)| *probability > MIN_ROW_PROBABILITY)
        .map(|(row, probability)| {
            Some((key.with_normal_row(row, |row| row.next(regressors.as_deref()))?, probability))
        })
        .collect()
}

/// The quantile of a mixture, by bisection between those of its components.
fn find_quantile(mixture: &[(Student, f64)], mass: f64) -> f64 {
    let quantiles = mixture.iter().map(|(component, _)| component.quantile(mass));
    let (mut low, mut high) =
        quantiles.fold((f64::MAX, f64::MIN), |(low, high), x| (low.min(x), high.max(x)));
    if low < high {
        for _ in 0..50 {
            let middle = low.midpoint(high);
            let mass_below: f64 =
                mixture.iter().map(|(component, weight)| weight * component.cdf(middle)).sum();
            if mass_below < mass {
                low = middle;
            } else {
                high = middle;
            }
        }
    }
    low.midpoint(high)
}
