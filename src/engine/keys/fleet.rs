//! The mutable state that belongs to no one key.

use std::collections::BTreeSet;

use super::changes::{Changes, Part};
use super::listening::Listening;
use super::table::KeyId;
use super::tombstones::Tombstones;
use crate::engine::counts::{RowId, SharedCounts};
use crate::engine::losses::Losses;
use crate::engine::notices::Notices;
use crate::network::Nanos;

/// The totals over all keys' histories.
#[derive(Clone, Copy, Debug, smart_default::SmartDefault)]
pub struct HistoryUsage {
    pub bytes: usize,
    /// The times of the oldest and the newest entry, before the model's `history` is applied.
    #[default(Nanos::MAX)]
    pub oldest: Nanos,
    #[default(Nanos::MIN)]
    pub newest: Nanos,
}

#[derive(Debug, Default)]
pub struct FleetState {
    // What is stored.
    /// The number of accepted lines that have changed the state.
    pub seq: u64,
    pub event_count: u64,
    pub shared: SharedCounts,
    pub tombstones: Tombstones,
    pub listening: Listening,
    /// Only if something stores the state.
    pub changes: Option<Changes>,

    // What follows from the keys.
    pub history_usage: HistoryUsage,
    /// The keys whose corrections wait for a replay.
    pub pending_keys: BTreeSet<KeyId>,
    /// The keys whose recent events have all been late.
    pub late_keys: BTreeSet<KeyId>,

    // What starts again with the process.
    pub message_count: u64,
    pub late_event_count: u64,
    pub notices: Notices,
    pub losses: Option<Losses>,
}

impl FleetState {
    /// Notes that a part of a key must be stored.
    #[inline]
    pub fn mark_part(&mut self, id: KeyId, part: Part) {
        if let Some(changes) = &mut self.changes {
            changes.parts.insert((id, part));
        }
    }

    #[inline]
    pub fn mark_shared_row(&mut self, row: RowId) {
        if let Some(changes) = &mut self.changes {
            changes.shared_rows.insert(row);
        }
    }

    /// Replaces a shared row, or the sums of a pool.
    pub fn set_shared_row(&mut self, row: RowId, data: &[f64], gained_at: Nanos) {
        self.shared.modify_row(row).set(row, data, gained_at);
        self.mark_shared_row(row);
    }
}
