//! What the service answers. A variant's first `u64` is the `seq`.

use std::sync::Arc;

use super::Subscription;
use crate::engine::{
    Arm, Explanation, HistoryPage, KeyPage, Mpe, Rejection, Span, Stats, Trace, Update,
};
use crate::network::NodeId;
use crate::text::Name;

#[derive(Clone, Debug)]
pub enum Reply {
    Update(Update),
    Query(Update),
    Trace(Box<Trace>),
    Explanation(u64, Explanation),
    /// With how many requests were rejected.
    Stats(u64, Stats, u64),
    /// With whether the lowest rate is the best.
    Comparison(u64, Vec<Arm>, bool),
    Mpe(u64, Mpe),
    Next(u64, Vec<(NodeId, f64)>),
    Keys(u64, KeyPage),
    History(u64, HistoryPage),
    /// With the alerts that are cleared, if the key existed.
    Forgotten(u64, Option<Span>),
    Reset(Update),
    ResetAll(u64),
    Added(u64),
    Skipped(u64),
    Duplicate(u64),
    /// With the alerts that stand, by key.
    Subscribed(u64, Arc<Subscription>, Vec<(Option<Name>, Span)>),
    Done(u64),
    Rejected(Box<Rejection>),

    // These answer no request.
    /// Time has changed a key.
    Silence(Update),
    /// A key as a survey found it.
    Surveyed(Update),
    /// A key was forgotten for being idle.
    Idle(u64, Span),
}

impl Reply {
    /// Whether it tells of a change, and so goes to subscribers.
    pub fn is_change(&self) -> bool {
        match self {
            // The update that follows its replay has the result.
            Self::Update(update) => !update.pending,
            Self::Silence(_) | Self::Reset(_) | Self::ResetAll(_) | Self::Idle(..) => true,
            Self::Forgotten(_, alerts) => alerts.is_some(),
            _ => false,
        }
    }
}
