//! Whether stored values fit the model. Each function returns `None` for one that does not.

use crate::engine::event::Value;
use crate::engine::log::{AlertChange, DecodedEntry, EntryKind, LogPosition, Seal};
use crate::engine::validated::{ValidatedEvent, are_normal_values};
use crate::network::{Network, NodeId};
use crate::section;

pub fn check_node(network: &Network, node: u32) -> Option<NodeId> {
    ((node as usize) < network.ids().len()).then_some(NodeId(node))
}

pub fn check_nodes(network: &Network, nodes: &[u32]) -> Option<Vec<NodeId>> {
    nodes.iter().map(|&node| check_node(network, node)).collect()
}

pub fn check_alert(network: &Network, alert: u32) -> Option<usize> {
    Some(alert as usize).filter(|&index| index < network.alerts().len())
}

pub fn check_change(network: &Network, change: &section::AlertChange) -> Option<AlertChange> {
    let section::AlertChange { alert, is_raised, is_expired, level, time } = *change;
    if !level.is_finite() {
        return None;
    }
    let index = check_alert(network, alert)?;
    Some(AlertChange { index, is_raised, level, is_expired, time })
}

pub fn check_seals(network: &Network, seals: &[section::Seal]) -> Option<Vec<Seal>> {
    let check_seal = |&(node, time, seq, is_edit): &section::Seal| {
        let node = match node {
            Some(node) => Some(check_node(network, node)?),
            None => None,
        };
        Some(Seal { node, seq, time, is_edit })
    };
    seals.iter().map(check_seal).collect()
}

pub fn to_log_position((time, order): section::Position) -> LogPosition {
    LogPosition { time, order }
}

/// The buffers for checking the bodies of entries.
#[derive(Debug, Default)]
pub struct EntryChecker {
    decoded: DecodedEntry,
    validated: ValidatedEvent,
}

impl EntryChecker {
    pub fn is_valid(&mut self, network: &Network, body: &[u8]) -> bool {
        if self.decoded.try_decode(body).is_none() {
            return false;
        }
        let entry = &self.decoded;
        let event = entry.event();
        let is_known = |id: NodeId| match id.field() {
            Some(index) => index < network.program.fields.len(),
            None => id.index() < network.ids().len(),
        };
        let is_valid_change = |change: &AlertChange| {
            change.index < network.alerts().len() && change.level.is_finite()
        };
        if !event.all_values().all(|(id, _)| is_known(id))
            || !entry.alerts.iter().all(is_valid_change)
        {
            return false;
        }
        if event.is_empty() {
            return true;
        }
        if event
            .values
            .iter()
            .any(|(_, value)| matches!(value, Value::Number(number) if number.is_nan()))
        {
            return false;
        }
        if entry.meta.kind != EntryKind::Direct {
            return self.validated.load(network, event).is_ok();
        }
        self.validated.load_direct(network, event).is_ok()
            && self.validated.findings().all(|(node, finding)| {
                !network[node].is_normal()
                    || finding.state().is_none()
                    || are_normal_values(network, node, finding.numbers())
            })
    }
}
