//! Whether any readings could raise an alert.

use foldhash::HashMap;
use itertools::Itertools;

use super::api::Engine;
use super::event::Evidence;
use super::query::Question;
use super::report::Report;
use crate::network::{Learn, Network, NodeId, Subject};
use crate::text::quoted;

/// Every combination of readings is tried, up to this many of them and this many beliefs in all.
const MOST_COMBINATIONS: f64 = 20_000.0;
const MOST_BELIEFS: f64 = 1e7;

/// A warning for each alert on a belief that the sensors' readings cannot raise, as the tables are.
pub fn unreachable_alerts(network: &Network) -> impl Iterator<Item = String> {
    // With `dwell`, repeated readings add up, and can reach what no one set of them does.
    // Nor can every number of a normal node be tried.
    let is_bounded = network.dwelling().is_none() && !network.has_normals();
    let alerts = network
        .alerts()
        .iter()
        .filter(move |alert| is_bounded && matches!(alert.subject, Subject::Belief(..)));
    let nodes = alerts.clone().filter_map(|alert| alert.node()).unique().collect_vec();
    let highest = highest_beliefs(network, &nodes);
    alerts.filter_map(move |alert| {
        let (node, state) = alert.state()?;
let best = Some(highest.get(&node)?[state]).filter(|&best| best < alert.raise)?;
        Some(format!(
            "no readings of the sensors can raise the alert {}: the belief reaches {best:.4} at most, and \
             `raise` is {}; lower that, or add sensors or make them sharper",
            quoted(&alert.name),
            alert.raise,
        ))
    })
}

/// The highest belief in each state of those `nodes` for which that can be found for sure.
///
/// A reading left out gives an average of the beliefs with it, so only full sets need trying.
fn highest_beliefs(network: &Network, nodes: &[NodeId]) -> HashMap<NodeId, Vec<f64>> {
    // A node with children is hidden, unless it has a way to be read or could not learn without one.
    let is_read = |id: NodeId| {
        let node = &network[id];
        let needs_readings =
            node.learns() && network.learn == Learn::Observed && !node.parents.is_empty();
        node.domain.reads_numbers()
            || network.field(id).is_some()
            || network.program.is_derived(id)
            || needs_readings
    };
    let is_sensor = |&node: &NodeId| {
        !network[node].label
            && (network.children(node).is_empty() || is_read(node) && !nodes.contains(&node))
    };
    let sensors: Vec<_> = network.ids().filter(is_sensor).collect();
    let (Some(&first), false) = (sensors.first(), nodes.is_empty()) else {
        return HashMap::default();
    };
    let (mut engine, mut highest) =
        (Engine::new(network.clone()), HashMap::<_, Vec<f64>>::default());
    let (mut evidence, mut report) = (Evidence::default(), Report::default());
    // Raises the highest beliefs, and gives that in the first state of the first node.
    let mut try_out = |nodes: &[NodeId], readings: &[(NodeId, usize)]| {
        evidence.clear();
        report.clear();
        for &(sensor, state) in readings {
            evidence.state(sensor, state);
        }
        let event = evidence.finish();
        let question = Question {
            key: None,
            nodes: Some(nodes),
            trial: Some(evidence.event(event)),
            at: None,
            estimates: false,
        };
        let beliefs = engine.answer_question(question, &mut report).ok()?.beliefs;
        for (node, belief) in report.beliefs(beliefs) {
            let best = highest.entry(node).or_insert_with(|| belief.into());
            best.iter_mut().zip(belief).for_each(|(best, &belief)| *best = best.max(belief));
        }
        report.beliefs(beliefs).next().map(|(_, belief)| belief[0])
    };

    let readings =
        |&sensor: &NodeId| (0..network[sensor].width()).map(move |state| (sensor, state));
    let combinations: f64 = sensors.iter().map(|&sensor| network[sensor].width() as f64).product();
    let above = &network[first].parents[..];
    if combinations <= MOST_COMBINATIONS.min(MOST_BELIEFS / nodes.len() as f64) {
        sensors
            .iter()
            .map(readings)
            .multi_cartesian_product()
            .for_each(|all| _ = try_out(nodes, &all));
    } else if let &[root] = above
        && network[root].width() == 2
        && sensors.iter().all(|&sensor| network[sensor].parents[..] == *above)
    {
        // Sensors that hang straight from a two-state node each have one reading that says most.
        let extremes = sensors.iter().filter_map(|sensor| {
            let beliefs = readings(sensor).filter_map(|one| Some((one, try_out(above, &[one])?)));
            beliefs
                .minmax_by(|a, b| a.1.total_cmp(&b.1))
                .into_option()
                .map(|(low, high)| (low.0, high.0))
        });
        let (lowest, highest): (Vec<_>, Vec<_>) = extremes.unzip();
        try_out(above, &lowest);
        try_out(above, &highest);
    }
    highest
}
