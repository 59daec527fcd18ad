//! Reporting beliefs, and scoring them against labels.

use crate::engine::context::KeyContext;
use crate::engine::report::{Report, Span};
use crate::engine::validated::ValidatedEvent;
use crate::network::NodeId;

/// Appends the posterior of each of `nodes` to `report`.
#[inline]
pub fn report_beliefs(key: &mut KeyContext, nodes: &[NodeId], report: &mut Report) -> Span {
    let propagator = key.propagator();
    report.add_entries(nodes.iter().map(|&node| (node, 0)), |(node, _), values| {
        propagator.belief(node, values);
    })
}

/// Adds the log loss of each of the event's labels, if losses are tracked. The event must not have
/// been learned yet.
#[inline]
pub fn record_losses(key: &mut KeyContext, event: &ValidatedEvent) {
    if key.fleet.losses.is_none() {
        return;
    }
    for (node, state) in event.own_labels() {
        let belief = key.compute_belief(node)[state];
        if let Some(losses) = &mut key.fleet.losses {
            losses.add_label(&key.network[node].name, belief);
        }
    }
}
