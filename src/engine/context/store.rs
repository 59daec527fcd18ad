//! Every key's state, and the way to open one.

use std::sync::Arc;

use super::key::{KeyContext, Pass};
use super::scratch::Scratch;
use crate::engine::inference::WorkspaceCache;
use crate::engine::keys::{
    FleetState, HistoryUsage, KeyId, KeyState, KeyTable, Limits, Part, RaisedKeys, Settings, Timers,
};
use crate::engine::notices::Notices;
use crate::engine::state::KeyLayout;
use crate::network::{Nanos, Network, NodeId};
use crate::posterior::pool;
use crate::text::Name;

#[derive(Debug)]
pub struct KeyStore {
    pub network: Arc<Network>,
    pub layout: KeyLayout,
    pub settings: Settings,
    pub keys: KeyTable,
    pub fleet: FleetState,
    pub cache: WorkspaceCache,
    /// Restored histories can have readings of nodes that the cache's plan leaves out.
    pub has_uncovered_histories: bool,
    /// These two are kept only in a live engine.
    pub timers: Timers,
    pub raised_keys: RaisedKeys,
    scratch: Scratch,
}

impl KeyStore {
    pub fn new(network: Network, limits: Limits) -> Self {
        let layout = KeyLayout::new(&network);
        Self {
            settings: Settings { limits, ..Settings::default() },
            keys: KeyTable::new(KeyState::new(&layout)),
            fleet: FleetState { notices: Notices::new(&network), ..FleetState::default() },
            cache: WorkspaceCache::default(),
            has_uncovered_histories: false,
            timers: Timers::default(),
            raised_keys: RaisedKeys::default(),
            scratch: Scratch::default(),
            network: Arc::new(network),
            layout,
        }
    }

    /// Makes sure that keys can be given findings on `nodes`, and be asked about them.
    #[inline]
    pub fn cover_nodes(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        self.cache.cover_nodes(&self.network, nodes);
    }

    /// Opens the key with this `id` for `work`.
    #[inline(always)]
    pub fn with_key<T>(&mut self, id: KeyId, work: impl FnOnce(&mut KeyContext) -> T) -> T {
        let cache_bytes = self.settings.limits.cache_bytes;
        let workspace =
            self.cache.get_workspace(&self.network, &self.layout, &self.keys, id, cache_bytes);
        self.scratch.output.clear();
        let mut key = KeyContext {
            network: &self.network,
            layout: &self.layout,
            settings: &self.settings,
            fleet: &mut self.fleet,
            scratch: &mut self.scratch,
            pass: Pass::Live,
            id,
            workspace,
            state: &mut self.keys[id],
            is_modified: false,
        };
        key.sync_tables();
        let result = work(&mut key);
        if key.is_modified {
            key.mark_part(Part::Rest);
            if self.settings.is_live {
                self.schedule_key(id);
            }
        }
        result
    }

    /// The same by name. A key that was never seen answers from the priors, and is not kept.
    pub fn with_any_key<T>(
        &mut self,
        name: Option<&str>,
        work: impl FnOnce(&mut KeyContext) -> T,
    ) -> T {
        let known_id = self.keys.find(name);
        let id = known_id.unwrap_or_else(|| self.insert_key(name.unwrap_or_default()));
        let result = self.with_key(id, work);
        if known_id.is_none() {
            self.remove_key(id);
        }
        result
    }

    pub fn list_ids(&self) -> Vec<KeyId> {
        self.keys.ids(0).collect()
    }

    /// Adds a key that is not yet here.
    pub fn insert_key(&mut self, name: &str) -> KeyId {
        self.keys.insert(name, KeyState::new(&self.layout))
    }

    /// Removes a key from memory alone.
    pub fn remove_key(&mut self, id: KeyId) -> Name {
        let state = &self.keys[id];
        self.cache.evict_key(&self.network, &self.layout, id, state);
        self.timers.remove(id);
        self.raised_keys.update_key(id, |_| false);
        self.fleet.pending_keys.remove(&id);
        self.fleet.late_keys.remove(&id);
        let usage = &mut self.fleet.history_usage;
        usage.bytes = usage.bytes.saturating_sub(state.estimate_history_bytes());
        self.keys.remove(id)
    }

    /// Removes a key with its share of the pools and its sequence number, also from the stored state.
    pub fn forget_key(&mut self, id: KeyId) -> Name {
        self.add_key_to_pools(id, -1.0);
        let name = self.remove_key(id);
        self.fleet.tombstones.remove(&name);
        if let Some(changes) = &mut self.fleet.changes {
            changes.forgotten_keys.push(name.clone());
        }
        name
    }

    /// Adds a key's data to the pools or, with a `sign` of −1, removes it.
    pub fn add_key_to_pools(&mut self, id: KeyId, sign: f64) {
        for (row, data, _) in self.keys[id].counts().iter() {
            let node = &self.network[row.0];
            if node.pooled {
                let pools = self.fleet.shared.modify_row(row);
                let (sums, _) = pools.get_or_insert(row, node.fleet_cells());
                pool::add(sums, &data[..node.width()], sign);
                self.fleet.mark_shared_row(row);
            }
        }
    }

    /// Lets every key's present run on with the machine's clock, and sets all timers.
    pub fn start_timers(&mut self) {
        self.settings.is_live = true;
        self.timers = Timers::default();
        self.raised_keys = RaisedKeys(vec![Default::default(); self.network.alerts().len()]);
        for id in self.list_ids() {
            self.scratch.has_alert_changes = true;
            self.schedule_key(id);
        }
    }

    /// Brings a key's timer and its place among the raised alerts up to date.
    pub fn schedule_key(&mut self, id: KeyId) {
        let state = &self.keys[id];
        if let Some(due) = state.get_due_time() {
            self.timers.set(id, due);
        }
        if std::mem::take(&mut self.scratch.has_alert_changes) {
            self.raised_keys.update_key(id, |index| state.stream.is_raised(index));
        }
    }

    /// Takes the timer of a key that is due. Working on the key sets it again.
    pub fn pop_due_key(&mut self) -> Option<KeyId> {
        let now = self.settings.get_live_time()?;
        loop {
            let (_, id) = self.timers.first().filter(|(due, _)| *due < now)?;
            self.timers.remove(id);
            match self.keys[id].get_due_time() {
                Some(due) if due >= now => self.timers.set(id, due),
                Some(_) => return Some(id),
                None => {}
            }
        }
    }

    /// Recomputes the totals of the histories, after they were changed directly.
    pub fn measure_histories(&mut self) {
        let mut usage = HistoryUsage::default();
        for id in self.keys.ids(0) {
            let Some(history) = &self.keys[id].history else { continue };
            usage.bytes += history.estimate_bytes();
            let first = history.segments_from(0).find_map(|segment| segment.entries().next());
            if let Some((first, last)) = first.zip(history.last_position()) {
                usage.oldest = usage.oldest.min(first.position.max(history.horizon).time);
                usage.newest = usage.newest.max(last.time);
            }
        }
        self.fleet.history_usage = usage;
    }

    /// The times of the oldest event within the retention and of the newest, if there are any.
    pub fn get_history_span(&self) -> Option<(Nanos, Nanos)> {
        let HistoryUsage { bytes, oldest, newest } = self.fleet.history_usage;
        let oldest = oldest.max(newest.saturating_sub(self.network.history));
        (bytes > 0 && oldest <= newest).then_some((oldest, newest))
    }
}
