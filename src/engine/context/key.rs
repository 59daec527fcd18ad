//! One key while it is worked on. Every change to it goes through here, which keeps its workspace
//! in step and notes what must be stored.

use super::scratch::Scratch;
use crate::engine::counts::Counts;
use crate::engine::inference::Workspace;
use crate::engine::keys::{FleetState, KeyId, KeyState, Part, Settings};
use crate::engine::log::History;
use crate::engine::state::{KeyLayout, Readings, StandingLabel, StreamState};
use crate::network::{Nanos, Network, NodeId};
use crate::propagate::{Finding, Plan, Propagator};

/// Which state the steps are applied to, and what becomes of their observations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// The key's present state. Observations are added to the counts at once.
    Live,
    /// A temporary state under the present tables. Observations are only listed.
    Replay,
    /// The same with no observations, to reach a position in the log.
    Seek,
}

pub struct KeyContext<'a> {
    pub network: &'a Network,
    pub layout: &'a KeyLayout,
    pub settings: &'a Settings,
    pub fleet: &'a mut FleetState,
    pub scratch: &'a mut Scratch,
    pub pass: Pass,
    pub(super) id: KeyId,
    pub(super) workspace: &'a mut Workspace,
    pub(super) state: &'a mut KeyState,
    /// Whether [`Part::Rest`] has changed.
    pub(super) is_modified: bool,
}

impl KeyContext<'_> {
    #[inline]
    pub fn state(&self) -> &KeyState {
        self.state
    }

    /// Its state, for a change to anything but its readings, its counts and its history.
    #[inline]
    pub fn state_mut(&mut self) -> &mut KeyState {
        self.is_modified = true;
        self.state
    }

    #[inline]
    pub fn stream(&self) -> &StreamState {
        &self.state.stream
    }

    /// The state that steps are applied to, for a change to anything but its readings.
    #[inline]
    pub fn stream_mut(&mut self) -> &mut StreamState {
        self.is_modified |= self.pass == Pass::Live;
        &mut self.state.stream
    }

    /// The same beside the scratch buffers.
    #[inline]
    pub fn split_stream_mut(&mut self) -> (&mut StreamState, &Scratch) {
        self.is_modified |= self.pass == Pass::Live;
        (&mut self.state.stream, self.scratch)
    }

    #[inline]
    pub fn readings(&self) -> Readings<'_> {
        self.state.stream.readings(self.layout)
    }

    #[inline]
    pub fn history(&self) -> Option<&History> {
        self.state.history.as_deref()
    }

    /// Its readings beside the scratch buffers, for work that needs no propagator.
    #[inline]
    pub fn split_readings(&mut self) -> (Readings<'_>, &mut Scratch) {
        (self.state.stream.readings(self.layout), self.scratch)
    }

    /// The same with its workspace, whose findings and tables are up to date.
    #[inline]
    pub fn split_workspace(&mut self) -> (Readings<'_>, &mut Workspace, &mut Scratch) {
        if self.workspace.has_stale_findings {
            self.load_findings();
        }
        if !self.workspace.stale_normals.is_empty() {
            self.refresh_normal_tables();
        }
        (self.state.stream.readings(self.layout), self.workspace, self.scratch)
    }

    fn load_findings(&mut self) {
        self.workspace.has_stale_findings = false;
        for (node, finding) in self.state.stream.readings(self.layout).findings() {
            self.workspace.propagator.set_finding(node, finding);
        }
    }

    #[inline]
    pub fn propagator(&mut self) -> &mut Propagator {
        &mut self.split_workspace().1.propagator
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        self.workspace.propagator.plan()
    }

    /// A node's posterior.
    #[inline]
    pub fn compute_belief(&mut self, node: NodeId) -> &[f64] {
        let (_, workspace, scratch) = self.split_workspace();
        scratch.numbers.clear();
        workspace.propagator.belief(node, &mut scratch.numbers);
        &scratch.numbers
    }

    /// The propagator as it is, for its trace of messages.
    #[inline]
    pub fn propagator_unsynced(&mut self) -> &mut Propagator {
        &mut self.workspace.propagator
    }

    /// Makes the propagator take the readings again before it is next used.
    #[inline]
    pub fn invalidate_findings(&mut self) {
        self.workspace.has_stale_findings = true;
    }

    /// Gives the propagator back the readings of `nodes`, after other findings were tried on them.
    pub fn restore_findings(&mut self, nodes: impl IntoIterator<Item = NodeId>) {
        for node in nodes {
            let finding = self.state.stream.readings(self.layout).get_finding(node);
            self.workspace.propagator.set_finding(node, finding);
            self.workspace.invalidate_normal(self.network, node);
        }
    }

    /// Notes that a part of this key must be stored.
    #[inline]
    pub fn mark_part(&mut self, part: Part) {
        self.fleet.mark_part(self.id, part);
    }

    /// Gives a node a reading. See [`StreamState::set_reading`].
    #[inline(always)]
    pub fn set_reading(&mut self, node: NodeId, finding: Finding, seq: u64, time: Nanos) {
        self.state.stream.set_reading(self.layout, node, finding, seq, time);
        if !self.workspace.has_stale_findings || matches!(finding, Finding::Nothing) {
            self.workspace.propagator.set_finding(node, finding);
        }
        if let Finding::Numbers(_) = finding {
            self.workspace.invalidate_normal(self.network, node);
        }
        let readings = self.state.stream.readings(self.layout);
        self.workspace.expiries.add_node(self.network, readings, node);
        if self.fleet.changes.is_some() && self.pass == Pass::Live {
            self.mark_part(Part::Reading(node));
        }
    }

    /// Gives a label node a standing label, or with `None` removes it.
    pub fn set_label(&mut self, node: NodeId, label: Option<StandingLabel>) {
        let old_label = self.readings().get_label(node);
        let layout = self.layout;
        self.stream_mut().set_label(layout, node, label);
        if label.into_iter().chain(old_label).any(|label| label.until.is_some()) {
            self.workspace.expiries.invalidate();
        }
        self.workspace.expiries.add_node(self.network, self.state.stream.readings(layout), node);
    }

    /// Removes a node's reading or standing label.
    pub fn withdraw_node(&mut self, node: NodeId) {
        if self.network[node].label {
            self.set_label(node, None);
        } else {
            self.set_reading(node, Finding::Nothing, 0, 0);
        }
    }

    /// The earliest deadline of a reading or standing label, with its node.
    #[inline]
    pub fn find_next_expiry(&mut self) -> Option<(Nanos, NodeId)> {
        self.workspace.expiries.find_next(self.network, self.state.stream.readings(self.layout))
    }

    /// Exchanges the state that steps are applied to with `other`. The tables stay as they are.
    #[inline]
    pub fn swap_stream(&mut self, other: &mut StreamState) {
        std::mem::swap(&mut self.state.stream, other);
        let readings = self.state.stream.readings(self.layout);
        self.workspace.switch_readings(self.network, other.readings(self.layout), readings);
    }

    /// Runs `work` on `state` in place of the key's own, in a `pass` that is not live.
    pub fn with_temporary_state<T>(
        &mut self,
        mut state: StreamState,
        pass: Pass,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        assert_ne!(pass, Pass::Live, "a temporary state must not change the counts");
        let old_pass = std::mem::replace(&mut self.pass, pass);
        self.swap_stream(&mut state);
        let result = work(self);
        self.swap_stream(&mut state);
        self.pass = old_pass;
        self.scratch.output.clear();
        result
    }

    /// Makes `state` the key's present state.
    pub fn replace_stream(&mut self, mut state: StreamState) {
        self.swap_stream(&mut state);
        self.is_modified = true;
        self.scratch.has_alert_changes = true;
        if let Some(changes) = &mut self.fleet.changes {
            let (old, new) = (state.readings(self.layout), self.state.stream.readings(self.layout));
            let describe =
                |readings: Readings, node| (readings.get_seq(node), readings.get_time(node));
            for node in old.mentioned_nodes().chain(new.mentioned_nodes()) {
                if describe(old, node) != describe(new, node)
                    || old.get_finding(node) != new.get_finding(node)
                {
                    changes.parts.insert((self.id, Part::Reading(node)));
                }
            }
        }
    }

    /// Lends its history to `work` beside the key, to be read. Returns `None` if it has none.
    pub fn read_history<T>(&mut self, work: impl FnOnce(&mut Self, &History) -> T) -> Option<T> {
        let history = self.state.history.take()?;
        let result = work(self, &history);
        self.state.history = Some(history);
        Some(result)
    }

    /// The same to be changed. `work` must mark the segments and edits that it changes.
    #[inline]
    pub fn modify_history<T>(
        &mut self,
        work: impl FnOnce(&mut Self, &mut History) -> T,
    ) -> Option<T> {
        let mut history = self.state.history.take()?;
        let old_bytes = history.estimate_bytes();
        let was_pending = history.is_pending();
        let result = work(self, &mut history);
        let usage = &mut self.fleet.history_usage;
        usage.bytes = (usage.bytes + history.estimate_bytes()).saturating_sub(old_bytes);
        if history.is_pending() {
            self.fleet.pending_keys.insert(self.id);
        } else if was_pending {
            self.fleet.pending_keys.remove(&self.id);
        }
        self.state.history = Some(history);
        self.is_modified = true;
        Some(result)
    }

    /// Replaces its history, which must have no pending replay.
    pub fn set_history(&mut self, history: Option<History>) {
        debug_assert!(!self.state.is_pending());
        if self.state.history.is_some() {
            self.mark_part(Part::DroppedHistory);
        }
        let old_bytes = self.state.estimate_history_bytes();
        self.state_mut().history = history.map(Box::new);
        let usage = &mut self.fleet.history_usage;
        usage.bytes = (usage.bytes + self.state.estimate_history_bytes()).saturating_sub(old_bytes);
    }

    /// The time that its tables have decayed to.
    #[inline]
    pub fn get_table_time(&self) -> Nanos {
        self.workspace.present()
    }

    /// The time of an operation: the key's clock, which in a live engine runs on.
    pub fn get_present(&self) -> Nanos {
        match self.settings.get_live_time() {
            Some(now) => self.state.get_present(now),
            None => self.state.stream.clock.unwrap_or(Nanos::MIN),
        }
    }

    /// The same key in a new `workspace`, on a `network` that has the same nodes.
    pub fn with_workspace<'b>(
        &'b mut self,
        network: &'b Network,
        workspace: &'b mut Workspace,
    ) -> KeyContext<'b> {
        let readings = self.state.stream.readings(self.layout);
        workspace.switch_readings(network, readings, readings);
        workspace.switch_counts(network, &Counts::EMPTY, self.state.counts());
        let mut key = KeyContext {
            network,
            layout: self.layout,
            settings: self.settings,
            fleet: self.fleet,
            scratch: self.scratch,
            pass: self.pass,
            id: self.id,
            workspace,
            state: self.state,
            is_modified: false,
        };
        key.sync_tables();
        key
    }
}
