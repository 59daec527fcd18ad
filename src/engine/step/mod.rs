//! The step function: the only rules by which a key's stream state changes. They run forwards only.
//!
//! | Input | Function |
//! |---|---|
//! | An event | [`apply_event`] |
//! | An event that is older than the history | [`apply_old_event`] |
//! | `clear`, `reset` or `accept` | [`apply_command`] |
//! | The passing of time | [`advance_time`] |
//!
//! Each changes the open key's [`StreamState`](super::state::StreamState), and appends to its
//! [`StepOutput`](super::context::StepOutput). An event in order and a replay call the same functions,
//! and differ only in the key's [`Pass`](super::context::Pass).

pub mod alerts;
pub mod beliefs;
mod command;
pub mod conflicts;
pub mod derive;
pub mod dwell;
mod event;
pub mod health;
mod intervals;
pub mod learn;
pub mod rates;
pub mod surprise;
mod time;

pub use command::apply_command;
pub use derive::EventBuffers;
pub use event::{EventInput, EventOutcome, apply_event, apply_old_event};
pub use time::{advance_time, expire_readings, is_outage, plan_timer};
