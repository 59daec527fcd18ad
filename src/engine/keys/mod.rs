//! All keys: finding them, their timers, and what has changed since they were stored.

mod changes;
mod fleet;
mod listening;
mod settings;
mod state;
mod table;
mod timers;
mod tombstones;

pub use changes::{Changes, Part};
pub use fleet::{FleetState, HistoryUsage};
pub use listening::Listening;
pub use settings::{Limits, Settings};
pub use state::{KeyState, LateRun, Notice, RevealedEpisode};
pub use table::{KEYLESS, KeyId, KeyTable};
pub use timers::{RaisedKeys, Timers};
