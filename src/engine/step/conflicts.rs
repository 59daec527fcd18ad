//! Readings that cannot all be true. Fresh beats stale.

use std::cmp::Reverse;

use crate::engine::context::KeyContext;
use crate::engine::inference::ConflictHints;
use crate::engine::rejection::{Code, Rejection, Result};
use crate::engine::state::Readings;
use crate::engine::validated::ValidatedEvent;
use crate::network::{Network, NodeId};
use crate::propagate::{Finding, Plan, Propagator};
use crate::text::listing;

/// Whether some zero in the tables bears on `event`.
#[inline]
pub fn may_arise(key: &KeyContext, event: &ValidatedEvent) -> bool {
    let plan = key.plan();
    plan.has_zones() && event.fresh_nodes().any(|node| plan.zone(node).is_some())
}

/// The older readings that `event` contradicts, newest first.
///
/// This tries the event on the propagator alone. On success the caller must take the event's
/// readings and withdraw the ones returned, or else [`undo`] it. On failure the key is as it was.
pub fn resolve(key: &mut KeyContext, event: &ValidatedEvent) -> Result<Vec<NodeId>> {
    let network = key.network;
    let (readings, workspace, _) = key.split_workspace();
    let propagator = &mut workspace.propagator;
    if event.replaces_all {
        for node in readings.nodes().filter(|&node| !event.has_node(node)) {
            propagator.set_finding(node, Finding::Nothing);
        }
    }
    propose_event(propagator, network, event);
    let mut trial = Trial { network, event, readings, propagator };
    let withdrawn = if trial.is_possible() {
        Some(Vec::new())
    } else if event.replaces_all {
        None
    } else {
        trial.search_nearby(&mut workspace.hints).unwrap_or_else(|| trial.search_all())
    };
    let Some(withdrawn) = withdrawn else {
        undo(key, event, Vec::new());
        key.fleet.message_count += key.propagator_unsynced().collect(|_, _, _, _| ());
        return Err(reject_impossible(network, key.plan(), event));
    };
    for &(label, _) in &event.labels {
        propagator.set_finding(label, Finding::Nothing);
    }
    workspace.hints.record_readings(event.fresh_nodes());
    Ok(withdrawn)
}

/// Gives the propagator back the readings that stand, after `event` was only tried.
pub fn undo(key: &mut KeyContext, event: &ValidatedEvent, mut withdrawn: Vec<NodeId>) {
    if event.replaces_all {
        withdrawn.extend(key.readings().nodes());
    }
    key.restore_findings(event.nodes().chain(withdrawn));
}

/// Gives a propagator all of an event that could conflict, which includes its labels.
fn propose_event(propagator: &mut Propagator, network: &Network, event: &ValidatedEvent) {
    for (node, finding) in event.findings() {
        if !network[node].label || propagator.plan().zone(node).is_some() {
            propagator.set_finding(node, finding);
        }
    }
}

/// An event that the propagator has been given, beside the older readings.
struct Trial<'a> {
    network: &'a Network,
    event: &'a ValidatedEvent,
    readings: Readings<'a>,
    propagator: &'a mut Propagator,
}

impl Trial<'_> {
    fn is_possible(&mut self) -> bool {
        self.event.fresh_nodes().all(|node| is_zone_possible(self.propagator, node))
    }

    fn remove_findings(&mut self, nodes: &[NodeId]) {
        for &node in nodes {
            self.propagator.set_finding(node, Finding::Nothing);
        }
    }

    fn restore_findings(&mut self, nodes: &[NodeId]) {
        for &node in nodes {
            self.propagator.set_finding(node, self.readings.get_finding(node));
        }
    }

    /// The readings to withdraw, or `None` if the event is impossible by itself.
    fn search_all(&mut self) -> Option<Vec<NodeId>> {
        let plan = self.propagator.plan();
        let mut zones: Vec<_> =
            self.event.fresh_nodes().filter_map(|node| plan.zone(node)).collect();
        zones.sort_unstable();
        let can_conflict = |&node: &NodeId| {
            !self.event.has_node(node)
                && plan.zone(node).is_some_and(|zone| zones.binary_search(&zone).is_ok())
        };
        let mut nodes: Vec<_> = self.readings.nodes().filter(can_conflict).collect();
        self.remove_findings(&nodes);
        if !self.is_possible() {
            self.restore_findings(&nodes);
            return None;
        }
        readmit_readings(self.readings, self.propagator, self.network, &mut nodes);
        Some(nodes)
    }

    /// The same, or `None` unless a few of many readings settle it.
    ///
    /// Some likely ones are judged with no other reading present. One that must be withdrawn there
    /// must also be with more readings. So if the rest then fit, judging all would find the same.
    fn search_nearby(&mut self, hints: &mut ConflictHints) -> Option<Option<Vec<NodeId>>> {
        let Self { network, event, readings, .. } = *self;
        let reading_count = readings.count_standing();
        let mut breadth = 4;
        while 16 * breadth * event.fresh_nodes().count() < reading_count {
            let mut candidates =
                hints.list_candidates(self.propagator.plan(), event.fresh_nodes(), breadth);
            candidates.retain(|&node| {
                !network[node].label && readings.get_seq(node).is_some() && !event.has_node(node)
            });
            let mut withdrawn = candidates.clone();
            let probe = hints.get_probe(network, self.propagator.plan())?;
            propose_event(probe, network, event);
            let is_possible = event.fresh_nodes().all(|node| is_zone_possible(probe, node));
            if is_possible {
                readmit_readings(readings, probe, network, &mut withdrawn);
            }
            for node in candidates.into_iter().chain(event.fresh_nodes()) {
                probe.set_finding(node, Finding::Nothing);
            }
            if !is_possible {
                return Some(None);
            }
            self.remove_findings(&withdrawn);
            if self.is_possible() {
                return Some(Some(withdrawn));
            }
            self.restore_findings(&withdrawn);
            breadth *= 4;
        }
        None
    }
}

/// Withdraws the oldest readings until the rest are possible together. Steps keep them so. This is
/// for a state that has come from elsewhere: another model, or the disk.
pub fn reconcile(key: &mut KeyContext) {
    if !key.plan().has_zones() {
        return;
    }
    let network = key.network;
    let (readings, workspace, _) = key.split_workspace();
    let propagator = &mut workspace.propagator;
    if readings.nodes().all(|node| is_zone_possible(propagator, node)) {
        return;
    }
    let mut nodes: Vec<_> = readings.nodes().collect();
    for &node in &nodes {
        propagator.set_finding(node, Finding::Nothing);
    }
    readmit_readings(readings, propagator, network, &mut nodes);
    for node in nodes {
        key.withdraw_node(node);
    }
}

/// Gives the propagator each reading of `nodes` that fits, newest first, and leaves the rest there.
fn readmit_readings(
    readings: Readings,
    propagator: &mut Propagator,
    network: &Network,
    nodes: &mut Vec<NodeId>,
) {
    let get_age = |node| Reverse((readings.get_time(node), readings.get_seq(node)));
    nodes.sort_unstable_by_key(|&node| (get_age(node), &network[node].name));
    nodes.retain(|&node| {
        let finding = readings.get_finding(node);
        // Asking first leaves the messages as they are when the answer is no.
        let is_admitted = (0..network[node].width()).all(|state| finding.allows(state))
            || propagator.admits(node, finding);
        if is_admitted {
            propagator.set_finding(node, finding);
        }
        !is_admitted
    });
}

/// Whether the findings in the zone of `node` are possible together.
fn is_zone_possible(propagator: &mut Propagator, node: NodeId) -> bool {
    propagator.plan().zone(node).is_none_or(|zone| propagator.check(zone).is_ok())
}

fn reject_impossible(network: &Network, plan: &Plan, event: &ValidatedEvent) -> Rejection {
    let nodes = event.fresh_nodes().filter(|&node| plan.zone(node).is_some());
    let names: Vec<_> = nodes.map(|node| &network[node].name).collect();
    Code::Impossible.because(format!(
        "what this event says of {} has probability zero, because of a zero in the model's \
         tables; if it can happen, write a small number in place of that zero",
        listing(names.into_iter()),
    ))
}
