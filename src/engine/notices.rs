//! Warnings about streams that are valid but probably do not do what their author expects.

use super::validated::ValidatedEvent;
use crate::network::{Network, NodeId};
use crate::propagate::Finding;
use crate::text::quoted;

/// The warnings that are given only once.
#[derive(Clone, Copy, Debug)]
pub enum Once {
    FutureStamp,
    EarlyStamp,
    UnsetClock,
    NotCounted,
}

#[derive(Debug, Default)]
pub struct Notices {
    pub pending: Vec<String>,
    given: [bool; 4],
    /// The nodes named in `watch` that have children and are not labels, until they get a reading.
    may_lack_label: Vec<bool>,
}

impl Notices {
    pub fn new(network: &Network) -> Self {
        let mut may_lack_label = Vec::new();
        for &node in network.watched() {
            if !network.watches_all()
                && !network[node].label
                && !network.program.is_derived(node)
                && !network.children(node).is_empty()
            {
                may_lack_label.resize(may_lack_label.len().max(node.index() + 1), false);
                may_lack_label[node.index()] = true;
            }
        }
        Self { may_lack_label, ..Self::default() }
    }

    pub fn was_given(&self, kind: Once) -> bool {
        self.given[kind as usize]
    }

    pub fn give_once<T: Into<String>>(&mut self, kind: Once, text: impl FnOnce() -> T) {
        if !std::mem::replace(&mut self.given[kind as usize], true) {
            self.pending.push(text().into());
        }
    }

    #[cold]
    pub fn warn_of_timestamp(&mut self, doubt: Once) {
        self.give_once(doubt, || match doubt {
            Once::FutureStamp => {
                "an event's time is over a minute ahead of this machine's clock, so such events are \
                 taken to happen when they arrive; check the device's clock and time zone"
            }
            Once::UnsetClock => {
                "an event's time is before 1973 among later ones, so such events are taken to have \
                 none; check that the device sets its clock"
            }
            _ => {
                "an event's time is before 1973, since a number is read as seconds from 1970; save a \
                 spreadsheet's dates as text, and for 20260301 set `time_format` to \"%Y%m%d\""
            }
        });
    }

    #[inline]
    pub fn check_readings(&mut self, network: &Network, event: &ValidatedEvent) {
        if self.may_lack_label.is_empty() {
            return;
        }
        for node in event.nodes() {
            if self.may_lack_label.get(node.index()) == Some(&true)
                && event.get_finding(node).and_then(Finding::state).is_some()
            {
                self.warn_of_missing_label(network, node);
            }
        }
    }

    #[cold]
    fn warn_of_missing_label(&mut self, network: &Network, node: NodeId) {
        self.may_lack_label[node.index()] = false;
        self.pending.push(format!(
            "{} is watched and has just been given a reading, so its belief will repeat that \
             reading until it is withdrawn; if such values are the truth to learn from, set \
             `label = true` on the node",
            quoted(&network[node].name),
        ));
    }

    pub fn warn_not_counted(&mut self, network: &Network, node: NodeId, parent: NodeId) {
        self.give_once(Once::NotCounted, || {
            let node = quoted(&network[node].name);
            let parent = quoted(&network[parent].name);
            format!(
                "a reading of {node} moved the beliefs but was not counted, because its parent \
                 {parent} is unknown; to learn from such readings, send {parent} as a label or a \
                 reading, or set `learn = \"inferred\"`"
            )
        });
    }
}
