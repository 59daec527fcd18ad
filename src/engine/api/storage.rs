//! What the store and the cluster need: the state as sections, and the shared rows.

use super::engine::Engine;
use crate::engine::counts::RowId;
use crate::engine::keys::Changes;
use crate::engine::persist::{self, CheckpointCursor, Damage};
use crate::engine::process::retention;
use crate::network::{Fault, Network, NodeSpec};
use crate::section::Section;
use crate::text::Name;

impl Engine {
    /// An engine to restore stored state into, on its model and the nodes that were added to that.
    pub(crate) fn with_added_nodes(
        network: Network,
        added_nodes: Vec<(Name, NodeSpec)>,
    ) -> Result<Self, Fault> {
        Ok(Self {
            added_nodes: added_nodes.clone(),
            ..Self::new(network.with_nodes(&added_nodes)?)
        })
    }

    pub(crate) fn get_added_nodes(&self) -> &[(Name, NodeSpec)] {
        &self.added_nodes
    }

    /// Applies the next stored section. They come oldest first, and
    /// [`finish_restore`](Self::finish_restore) after the last.
    pub(crate) fn restore_section(&mut self, section: &Section) -> Result<(), Damage> {
        self.restorer.get_or_insert_default().restore_section(&mut self.store, section)
    }

    pub(crate) fn finish_restore(&mut self) -> Result<(), Damage> {
        self.restorer.take().unwrap_or_default().finish(&mut self.store)
    }

    /// Evicts history until it is within its limit, which can be lower than that of restored state.
    pub(crate) fn enforce_history_limit(&mut self) {
        retention::enforce_history_limit(&mut self.store);
    }

    /// Starts to note what changes, for [`write_changes`](Self::write_changes).
    pub(crate) fn track_changes(&mut self) {
        self.store.fleet.changes = Some(Changes { seq: self.seq(), ..Changes::default() });
    }

    /// Writes all that has changed since the last call.
    pub(crate) fn write_changes(&mut self, emit: &mut dyn FnMut(Section)) {
        persist::write_changes(&mut self.store, emit);
    }

    /// Whether `forget` has removed a key since the last call, which must then be erased from disk.
    pub(crate) fn take_erasure_request(&mut self) -> bool {
        self.store
            .fleet
            .changes
            .as_mut()
            .is_some_and(|changes| std::mem::take(&mut changes.needs_erasure))
    }

    /// Writes what belongs to no key. A checkpoint starts with this.
    pub(crate) fn write_fleet(&self, emit: &mut dyn FnMut(Section)) {
        persist::write_fleet(&self.store, emit);
    }

    /// Writes the next key of a checkpoint, or a slice of it. Returns `None` if no key was left.
    pub(crate) fn write_next_key(
        &self,
        cursor: CheckpointCursor,
        emit: &mut dyn FnMut(Section),
    ) -> Option<CheckpointCursor> {
        persist::write_next_key(&self.store, cursor, emit)
    }

    /// The stored numbers of a shared row, or the sums of a pool, if it has any.
    pub(crate) fn get_shared_row(&self, row: RowId) -> Option<&[f64]> {
        self.store.fleet.shared.counts().get(row).map(|(data, _)| data)
    }

    pub(crate) fn set_shared_row(&mut self, row: RowId, data: &[f64]) {
        self.store.fleet.set_shared_row(row, data, 0);
    }
}
