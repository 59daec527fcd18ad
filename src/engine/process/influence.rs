//! How far each reading has moved a belief.

use crate::engine::context::{KeyContext, Pass};
use crate::engine::report::{Influence, likeliest};
use crate::network::{Nanos, NodeId, Subject};
use crate::propagate::Finding;

/// The number of readings that an explanation lists, and that an alert does.
const MAX_INFLUENCES: usize = 100;
const MAX_ALERT_INFLUENCES: usize = 3;

fn describe_reading(key: &KeyContext, node: NodeId, shift: f64, now: Nanos) -> Influence {
    let readings = key.readings();
    let finding = readings.get_finding(node);
    let seq = key.fleet.seq;
    let has_age = key.network.reads_time() || key.pass != Pass::Live;
    Influence {
        node,
        state: if finding.value().is_none() { finding.state() } else { None },
        value: finding.value(),
        shift,
        lines_ago: seq.saturating_sub(readings.get_seq(node).unwrap_or(seq)),
        age: has_age.then(|| now.saturating_sub(readings.get_time(node)) as f64 / 1e9),
    }
}

/// For each reading that the propagator has, how far the belief in `target`, or in its `state`,
/// would move without it. The largest come first.
pub fn explain_belief(
    key: &mut KeyContext,
    target: NodeId,
    state: Option<usize>,
    now: Nanos,
) -> Vec<Influence> {
    let belief = key.compute_belief(target).to_vec();
    let top_state = likeliest(&belief);
    let mut nodes: Vec<_> = key.readings().nodes().collect();
    nodes.retain(|&node| key.propagator().has_finding(node));
    key.plan().sort(&mut nodes);
    let mut influences = Vec::new();
    for node in nodes {
        key.propagator().set_finding(node, Finding::Nothing);
        let without = key.compute_belief(target);
        let distance = belief.iter().zip(without).map(|(a, b)| (a - b).abs()).sum::<f64>() / 2.0;
        let shift = match state {
            Some(state) => belief[state] - without[state],
            None if belief[top_state] < without[top_state] => -distance,
            None => distance,
        };
        key.restore_findings([node]);
        influences.push(describe_reading(key, node, shift, now));
    }
    influences.sort_by(|a, b| b.shift.abs().total_cmp(&a.shift.abs()).then(a.node.cmp(&b.node)));
    influences.truncate(MAX_INFLUENCES);
    influences
}

/// The few readings that have most to do with an alert. For one on surprise, they are `blamed_nodes`.
#[cold]
pub fn explain_alert(
    key: &mut KeyContext,
    subject: Subject,
    blamed_nodes: &[NodeId],
) -> Vec<Influence> {
    let now = key.get_table_time();
    let mut influences = match subject {
        Subject::Belief(node, state) => {
            let mut influences = explain_belief(key, node, Some(state), now);
            influences.retain(|influence| influence.shift != 0.0);
            influences
        }
        Subject::Stuck(node) if key.readings().get_seq(node).is_some() => {
            vec![describe_reading(key, node, 0.0, now)]
        }
        _ => blamed_nodes.iter().map(|&node| describe_reading(key, node, 0.0, now)).collect(),
    };
    influences.truncate(MAX_ALERT_INFLUENCES);
    influences
}
