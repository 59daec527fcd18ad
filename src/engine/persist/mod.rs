//! The engine's state as [`Section`](crate::section::Section)s, and back.
//!
//! Each section gives the present value of what it names, and not the events that led there. So
//! restoring does no arithmetic, and a section can be applied twice. Everything that is read is checked
//! against the model, so nothing later has to doubt it.

mod checks;
mod format2;
mod read;
mod read_log;
mod read_stream;
mod write;
mod write_log;
mod write_stream;

pub use read::{Damage, Restorer};
pub use write::{CheckpointCursor, write_changes, write_fleet, write_next_key};
