//! An alert whose names have been resolved.

use super::{Changed, Nanos, NodeId};
use crate::text::Name;

/// A checked alert.
#[derive(Clone, Debug, PartialEq)]
pub struct Alert {
    /// What replies call it.
    pub name: Name,
    /// What its level is.
    pub subject: Subject,
    /// It is raised at this level or above.
    pub raise: f64,
    /// It is cleared below this level.
    pub clear: f64,
    /// How long the level must last before it is raised.
    pub hold: Nanos,
    /// What kind of binary sensor Home Assistant shows it as, if any.
    pub device_class: Option<&'static str>,
}

/// What an alert watches.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Subject {
    /// The belief in a node's state.
    Belief(NodeId, usize),
    /// The probability that the learned rate of a node's state, in a row, is over a threshold.
    Rate(NodeId, usize, usize, f64),
    /// The rate of a node's state in a row, which may change in some way. The last number is how many
    /// observations go by before a false alarm.
    Changed(NodeId, usize, usize, Changed, f64),
    /// The key's recent surprise.
    Surprise,
    /// 1 while a node, or else the whole key, gives no reading.
    Silent(Option<NodeId>),
    /// 1 while a node gives the same value.
    Stuck(NodeId),
}

impl Subject {
    /// What replies call its kind, unless its level is a probability.
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::Belief(..) | Self::Rate(..) => None,
            Self::Surprise => Some("surprise"),
            Self::Changed(..) => Some("changed"),
            Self::Silent(_) => Some("silent"),
            Self::Stuck(_) => Some("stuck"),
        }
    }
}

impl Alert {
    /// The node and the state that it is about, if it is about a state.
    pub fn state(&self) -> Option<(NodeId, usize)> {
        match self.subject {
            Subject::Belief(node, state)
            | Subject::Rate(node, state, ..)
            | Subject::Changed(node, state, ..) => Some((node, state)),
            Subject::Surprise | Subject::Silent(_) | Subject::Stuck(_) => None,
        }
    }

    /// The row and the state, if it is about a rate.
    pub(crate) fn rate(&self) -> Option<((NodeId, u32), usize)> {
        let (Subject::Rate(node, state, row, _) | Subject::Changed(node, state, row, ..)) =
            self.subject
        else {
            return None;
        };
        Some(((node, row as u32), state))
    }

    /// The node that it is about, if it is about one.
    pub fn node(&self) -> Option<NodeId> {
        match self.subject {
            Subject::Belief(node, _)
            | Subject::Rate(node, ..)
            | Subject::Changed(node, ..)
            | Subject::Stuck(node) => Some(node),
            Subject::Silent(node) => node,
            Subject::Surprise => None,
        }
    }
}
