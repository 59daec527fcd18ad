//! How unlikely readings are, and which of them are to blame.

use crate::engine::context::KeyContext;
use crate::engine::validated::ValidatedEvent;
use crate::network::NodeId;
use crate::propagate::{Finding, Wide};

/// No surprise is larger in magnitude.
const MAX_SURPRISE: f64 = 1e12;
/// A reading is to blame if its surprise is this far over the least that it could have had...
const MIN_BLAMED_EXCESS: f64 = 3.0;
/// ...and that excess is at least this share of the worst one.
const MIN_BLAMED_SHARE: f64 = 0.25;
/// Rows that lack data are ignored while they have less than this probability together.
const MAX_UNKNOWN_PROBABILITY: f64 = 0.01;

/// The surprise of one reading, and that of the likeliest reading that its node could have had.
struct Surprise {
    actual: f64,
    least: f64,
}

/// Minus the natural logarithm of the probability of an event's readings, given the others that
/// stand, unless no node can judge. The key must already have them. A likelihood counts as if its
/// largest value were 1, and a normal node's number counts by its density.
pub fn compute_event_surprise(key: &mut KeyContext, event: &ValidatedEvent) -> Option<f64> {
    let network = key.network;
    let fresh = event
        .findings()
        .filter(|(node, finding)| !network[*node].label && !matches!(finding, Finding::Nothing));
    for (node, _) in fresh.clone() {
        if !network[node].is_lone_normal() {
            key.propagator().set_finding(node, Finding::Nothing);
        }
    }
    // By the chain rule, each reading is judged given those before it.
    let mut total = None;
    for (node, finding) in fresh {
        if let Some(surprise) = compute_reading_surprise(key, node, finding) {
            total = Some(total.unwrap_or(0.0) + surprise.actual);
        }
        if !network[node].is_lone_normal() {
            key.try_finding(node, finding);
        }
    }
    let minimum = if network.has_normals() { -MAX_SURPRISE } else { 0.0 };
    total.map(|total: f64| total.clamp(minimum, MAX_SURPRISE))
}

/// The surprise of a finding that the propagator does not have.
#[inline]
fn compute_reading_surprise(
    key: &mut KeyContext,
    node: NodeId,
    finding: Finding,
) -> Option<Surprise> {
    let Finding::Numbers(values) = finding else {
        let (_, workspace, scratch) = key.split_workspace();
        let belief = &mut scratch.wide_numbers;
        workspace.propagator.wide_belief(node, belief);
        let terms = belief.iter().zip(finding.weights(belief.len())).map(|(&p, weight)| p * weight);
        let probability = terms.fold(Wide::from(0.0), |sum, term| sum + term);
        return Some(Surprise { actual: -probability.ln(), least: 0.0 });
    };
    if key.network[node].is_lone_normal() {
        let (peak, drop) =
            key.with_normal_row((node, 0), |row| row.around(values))?.log_density(0.0);
        return Some(Surprise { actual: drop - peak, least: -peak });
    }
    let row_probabilities = key.compute_row_probabilities(node);
    let mut density = Wide::from(0.0);
    let mut peak_density = Wide::from(0.0);
    let mut unknown_probability = 0.0;
    for (row, &probability) in key.network.rows(node).zip(&row_probabilities) {
        let Some(predictive) = key.with_normal_row(row, |row| row.around(values)) else {
            unknown_probability += probability;
            continue;
        };
        let (peak, drop) = predictive.log_density(0.0);
        density = density + Wide::from(probability) * Wide::exp(peak - drop.min(MAX_SURPRISE));
        peak_density = peak_density + Wide::from(probability) * Wide::exp(peak);
    }
    (unknown_probability < MAX_UNKNOWN_PROBABILITY)
        .then(|| Surprise { actual: -density.ln(), least: -peak_density.ln() })
}

/// The standing readings that are far less likely than they could be, given the others. Worst first.
#[cold]
pub fn find_blamed_nodes(key: &mut KeyContext) -> Vec<NodeId> {
    let stream = key.stream().clone();
    let mut surprises = Vec::new();
    for (node, finding) in stream.readings(key.layout).findings() {
        // Under `dwell`, silence hides the readings.
        if key.propagator().has_finding(node) {
            key.propagator().set_finding(node, Finding::Nothing);
            surprises
                .extend(compute_reading_surprise(key, node, finding).map(|found| (node, found)));
            key.try_finding(node, finding);
        }
    }
    let get_excess = |surprise: &Surprise| surprise.actual - surprise.least;
    let worst_excess =
        surprises.iter().map(|(_, surprise)| get_excess(surprise)).fold(0.0, f64::max);
    if worst_excess < MIN_BLAMED_EXCESS {
        // No reading is unusual for its node, so the fault lies with the node that is widest.
        let widest = surprises.iter().max_by(|a, b| a.1.actual.total_cmp(&b.1.actual));
        return widest.map_or(Vec::new(), |(node, _)| vec![*node]);
    }
    let min_excess = MIN_BLAMED_EXCESS.max(MIN_BLAMED_SHARE * worst_excess);
    surprises.retain(|(_, surprise)| get_excess(surprise) >= min_excess);
    surprises.sort_by(|a, b| get_excess(&b.1).total_cmp(&get_excess(&a.1)));
    surprises.into_iter().map(|(node, _)| node).collect()
}
