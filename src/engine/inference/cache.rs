//! The workspaces of the keys that were used recently, with second-chance eviction.

use foldhash::HashMap;

use super::coverage::Coverage;
use super::workspace::Workspace;
use crate::engine::counts::Counts;
use crate::engine::keys::{KeyId, KeyState, KeyTable};
use crate::engine::state::KeyLayout;
use crate::network::{Network, NodeId};
use crate::propagate::Finding;

/// A workspace smaller than this is as quick to recompute as to fetch from memory...
const SMALL_WORKSPACE_BYTES: usize = 8 << 10;
/// ...so those are kept to what stays in the processor's cache.
const SMALL_CACHE_BYTES: usize = 96 << 10;
/// Once the cache is full, this many misses in a row share a slot, unless it has a hit in between. So
/// rare keys pass through one warm workspace, and leave the busy ones in theirs.
const MISSES_PER_SLOT: usize = 64;

#[derive(Debug)]
struct Slot {
    workspace: Workspace,
    key: Option<KeyId>,
    /// Whether it has been used again since eviction last considered it.
    is_referenced: bool,
}

#[derive(Debug, Default)]
pub struct WorkspaceCache {
    slots: Vec<Slot>,
    slot_by_key: HashMap<KeyId, usize>,
    /// The index of the slot that was used last.
    latest: usize,
    /// The index of the slot that was filled last, and how many more misses may take it.
    victim: usize,
    remaining_reuses: usize,
    coverage: Coverage,
    /// Whether workspaces keep the messages that they compute.
    pub is_tracing: bool,
}

impl WorkspaceCache {
    /// Makes sure that later workspaces can take findings on `nodes`, and be asked about them.
    #[inline]
    pub fn cover_nodes(&mut self, network: &Network, nodes: impl IntoIterator<Item = NodeId>) {
        if self.coverage.require_nodes(network, nodes) {
            self.evict_all();
        }
    }

    /// Whether the plan covers every node, as it does for all but large networks with loops.
    pub fn covers_all(&mut self, network: &Network) -> bool {
        self.coverage.get_plan(network);
        self.coverage.is_whole
    }

    /// Drops the workspaces and their plan, which no longer fit the network or the keys.
    pub fn evict_all(&mut self) {
        self.slots.clear();
        self.slot_by_key.clear();
        self.coverage.plan = None;
        self.remaining_reuses = 0;
    }

    /// Frees the workspace of a key that is about to be removed.
    pub fn evict_key(
        &mut self,
        network: &Network,
        layout: &KeyLayout,
        id: KeyId,
        state: &KeyState,
    ) {
        if let Some(index) = self.slot_by_key.remove(&id) {
            let slot = &mut self.slots[index];
            for node in state.stream.readings(layout).nodes() {
                slot.workspace.propagator.set_finding(node, Finding::Nothing);
            }
            slot.workspace.switch_counts(network, state.counts(), &Counts::EMPTY);
            slot.key = None;
            self.victim = index;
        }
    }

    /// A key's workspace. All of them together take about `budget` bytes, or there is only one.
    #[inline]
    pub fn get_workspace(
        &mut self,
        network: &Network,
        layout: &KeyLayout,
        keys: &KeyTable,
        id: KeyId,
        budget: usize,
    ) -> &mut Workspace {
        if self.slots.get(self.latest).is_none_or(|slot| slot.key != Some(id)) {
            self.latest = match self.slot_by_key.get(&id) {
                Some(&index) => {
                    self.slots[index].is_referenced = true;
                    index
                }
                None => self.load_key(network, layout, keys, id, budget),
            };
        }
        &mut self.slots[self.latest].workspace
    }

    /// Switches a slot to a key that has none, and returns its index.
    #[inline(never)]
    fn load_key(
        &mut self,
        network: &Network,
        layout: &KeyLayout,
        keys: &KeyTable,
        id: KeyId,
        budget: usize,
    ) -> usize {
        let readings = keys[id].stream.readings(layout);
        self.cover_nodes(network, readings.nodes());
        let victim = self.slots.get(self.victim);
        if self.remaining_reuses > 0 && victim.is_some_and(|slot| !slot.is_referenced) {
            self.remaining_reuses -= 1;
        } else if victim.is_none_or(|slot| slot.key.is_some()) {
            self.victim = self.choose_victim(network, budget);
        }
        let slot = &mut self.slots[self.victim];
        if let Some(old_id) = slot.key.replace(id) {
            self.slot_by_key.remove(&old_id);
            let old = &keys[old_id];
            slot.workspace.switch_readings(network, old.stream.readings(layout), readings);
            slot.workspace.switch_counts(network, old.counts(), keys[id].counts());
        } else {
            slot.workspace.switch_readings(network, readings, readings);
            slot.workspace.switch_counts(network, &Counts::EMPTY, keys[id].counts());
        }
        self.slot_by_key.insert(id, self.victim);
        self.victim
    }

    /// The index of a new slot while they fit `budget`, and then of one that was not used recently.
    fn choose_victim(&mut self, network: &Network, mut budget: usize) -> usize {
        let plan = self.coverage.get_plan(network);
        let workspace_bytes = Workspace::estimate_bytes(network, plan);
        if workspace_bytes < SMALL_WORKSPACE_BYTES {
            budget = budget.min(SMALL_CACHE_BYTES);
        }
        if self.slots.is_empty() || (self.slots.len() + 1) * workspace_bytes <= budget {
            let mut workspace = Workspace::new(network, plan);
            workspace.propagator.set_tracing(self.is_tracing);
            self.slots.push(Slot { workspace, key: None, is_referenced: false });
            return self.slots.len() - 1;
        }
        self.remaining_reuses = MISSES_PER_SLOT - 1;
        let mut index = self.victim;
        loop {
            index = (index + 1) % self.slots.len();
            if !std::mem::take(&mut self.slots[index].is_referenced) {
                return index;
            }
        }
    }
}
