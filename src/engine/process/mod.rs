//! From a request to an update. This decides where in a key's log a line belongs, calls the step
//! function or a replay, and reports the result.
//!
//! | Request | File |
//! |---|---|
//! | An event | [`ingest`], after [`duplicates`] and [`clock`] |
//! | A late event | [`late`] |
//! | `retract` and `label` | [`edits`] |
//! | `clear`, `reset`, `accept` and `forget` | [`commands`] |
//! | A timer, or a replay that was deferred | [`pending`] |

mod backlog;
pub mod clock;
pub mod commands;
mod corrections;
mod duplicates;
pub mod edits;
pub mod influence;
mod ingest;
mod late;
pub mod pending;
pub mod present;
pub mod reply;
pub mod retention;
mod warm_up;

pub use clock::MIN_LATE_EVENTS;
pub use duplicates::{is_sequence_used, record_sequence};
pub use ingest::{EventProcessor, EventSource};
