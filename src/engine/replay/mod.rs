//! Stepping through a key's log: to apply corrections, to answer about the past, and to rebuild the
//! checkpoints under another model.
//!
//! A correction is a set of queued edits. A [sweep](sweep) loads the checkpoint before the first, and
//! steps through the old log and the edited log side by side, under the present tables. The counts
//! receive the [difference](deltas) of their observations, and the alert [episodes](episodes) that only
//! the edited log has are reported. It stops as soon as the two states are equal, so its cost follows
//! what the correction affects.

mod deltas;
mod episodes;
mod past;
mod rebuild;
mod runner;
mod sweep;
mod writer;

pub use past::{with_checkpoint, with_state_at, with_state_before};
pub use rebuild::rebuild_checkpoints;
pub use runner::EntryRunner;
pub use sweep::{LateCase, Replay, ReplayMode};
