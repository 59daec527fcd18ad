//! What the engine's owner sets, and no event changes.

use jiff::tz::TimeZone;

use crate::network::Nanos;

/// How far the engine may grow while it runs.
#[derive(Clone, Copy, Debug, smart_default::SmartDefault)]
pub struct Limits {
    /// The most keys.
    #[default(10_000_000)]
    pub keys: usize,
    /// The most nodes that `add_node` may add.
    #[default(10_000)]
    pub added_nodes: usize,
    /// The memory for cached messages, across all keys. One key's are cached whatever they take.
    #[default(256 << 20)]
    pub cache_bytes: usize,
    /// The memory for all keys' histories.
    #[default(256 << 20)]
    pub history_bytes: usize,
}

#[derive(Debug, smart_default::SmartDefault)]
pub struct Settings {
    pub limits: Limits,
    /// The machine's time, once it has been given.
    pub now: Option<Nanos>,
    /// Whether each key's present runs on with the machine's time.
    pub is_live: bool,
    /// The zone of `hour()` and `weekday()`.
    #[default(TimeZone::UTC)]
    pub zone: TimeZone,
    /// Whether each change of an alert comes with the readings behind it.
    pub explains_alerts: bool,
}

impl Settings {
    /// The machine's time, in a live engine.
    #[inline]
    pub fn get_live_time(&self) -> Option<Nanos> {
        if self.is_live { self.now } else { None }
    }
}
