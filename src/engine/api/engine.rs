//! The engine itself, its settings and its totals.

use std::sync::Arc;

use crate::engine::context::KeyStore;
use crate::engine::keys::Limits;
use crate::engine::losses::Losses;
use crate::engine::persist::Restorer;
use crate::engine::process::EventProcessor;
use crate::network::{Nanos, Network, NodeSpec};
use crate::text::Name;

/// Running totals.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stats {
    /// Accepted events.
    pub events: u64,
    /// Keys, not counting events that have none.
    pub keys: usize,
    /// λ and π messages computed.
    pub messages: u64,
    /// The memory that the keys' histories take.
    pub history_bytes: usize,
    /// From when to when they reach, since the Unix epoch, if they have any event.
    pub history_span: Option<(Nanos, Nanos)>,
    /// Late events accepted since this engine was made.
    pub late_events: u64,
    /// In a live engine, the keys whose last five or more events were all late.
    pub late_keys: usize,
    /// The keys whose corrections wait for a replay.
    pub pending_keys: usize,
}

/// The readings and counts of every key, over one network.
#[derive(Debug)]
pub struct Engine {
    pub(super) store: KeyStore,
    pub(super) processor: EventProcessor,
    /// The nodes that were added to the model, in order.
    pub(super) added_nodes: Vec<(Name, NodeSpec)>,
    /// Only while stored state is read.
    pub(super) restorer: Option<Box<Restorer>>,
}

impl Engine {
    /// An engine with no readings, and counts at their priors.
    pub fn new(network: Network) -> Self {
        Self::with_limits(network, Limits::default())
    }

    /// The same, with limits other than the default ones.
    pub fn with_limits(network: Network, limits: Limits) -> Self {
        Self {
            processor: EventProcessor::new(&network),
            store: KeyStore::new(network, limits),
            added_nodes: Vec::new(),
            restorer: None,
        }
    }

    /// The network as it stands, with any added nodes.
    pub fn network(&self) -> &Arc<Network> {
        &self.store.network
    }

    /// How many accepted events and operations have changed the state.
    pub fn seq(&self) -> u64 {
        self.store.fleet.seq
    }

    /// The totals so far.
    pub fn stats(&self) -> Stats {
        let fleet = &self.store.fleet;
        Stats {
            events: fleet.event_count,
            keys: self.store.keys.count(),
            messages: fleet.message_count,
            history_bytes: fleet.history_usage.bytes,
            history_span: self.store.get_history_span(),
            late_events: fleet.late_event_count,
            late_keys: fleet.late_keys.len(),
            pending_keys: fleet.pending_keys.len(),
        }
    }

    pub(crate) fn set_limits(&mut self, limits: Limits) {
        self.store.settings.limits = limits;
    }

    /// Gives `hour()` and `weekday()` their zone, in place of UTC.
    pub fn set_zone(&mut self, zone: jiff::tz::TimeZone) {
        self.store.settings.zone = zone;
    }

    /// Makes every later update list the λ and π messages that were computed for it.
    pub fn show_messages(&mut self) {
        self.store.cache.is_tracing = true;
        self.store.cache.evict_all();
    }

    pub(crate) fn shows_messages(&self) -> bool {
        self.store.cache.is_tracing
    }

    /// Makes every later change of an alert come with the readings behind it.
    pub(crate) fn explain_alerts(&mut self) {
        self.store.settings.explains_alerts = true;
    }

    /// Starts to sum the log loss of each label.
    pub(crate) fn track_losses(&mut self) {
        self.store.fleet.losses = Some(Losses::default());
    }

    pub(crate) fn get_losses(&self) -> Option<&Losses> {
        self.store.fleet.losses.as_ref()
    }

    /// In a live engine, for each alert, the number of keys for which it is raised.
    pub(crate) fn count_raised_keys(&self) -> impl Iterator<Item = usize> {
        self.store.raised_keys.0.iter().map(|keys| keys.len())
    }

    /// Takes the warnings that events have earned. Each is given once.
    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.store.fleet.notices.pending)
    }

    pub(crate) fn has_key(&self, key: &str) -> bool {
        self.store.keys.find(Some(key)).is_some()
    }

    /// The latest time of a key's events, if any had one.
    pub(crate) fn get_clock(&self, key: Option<&str>) -> Option<Nanos> {
        self.store.keys[self.store.keys.find(key)?].stream.clock
    }

    /// Loads the memory of the next events' `keys`, so that the events need not wait for it in turn.
    pub(crate) fn prefetch_keys<'a>(&mut self, keys: impl Iterator<Item = &'a str>) {
        self.store.keys.prefetch(keys);
    }
}
