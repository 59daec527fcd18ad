//! What has changed since it was last stored.

use foldhash::HashSet;

use super::listening::Listening;
use super::table::KeyId;
use crate::engine::counts::RowId;
use crate::engine::log::LogPosition;
use crate::network::NodeId;
use crate::text::Name;

/// A part of a key that is stored on its own, so that a change costs no more than its size.
/// The parts of one key are written in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Part {
    /// Everything, in place of all that is stored of the key.
    Whole,
    /// The history was dropped. The key may have a new one.
    DroppedHistory,
    Reading(NodeId),
    Row(RowId),
    /// The segment of the history that starts here.
    Segment(LogPosition),
    /// The queued edit at this position, which may have been applied since.
    Edit(LogPosition),
    /// All the rest, which is small, and the entries that were appended to the history.
    Rest,
}

/// The names of what has changed, and no values. A key id may since have gone, or been reused.
#[derive(Debug, Default)]
pub struct Changes {
    pub parts: HashSet<(KeyId, Part)>,
    pub shared_rows: HashSet<RowId>,
    pub forgotten_keys: Vec<Name>,
    pub tombstones: Vec<Name>,
    /// Whether the operation `forget` has removed a key.
    pub needs_erasure: bool,
    /// These two are as they were last stored.
    pub seq: u64,
    pub listening: Listening,
}
