//! The stored format: the state as bytes, for a journal on disk or a cluster's snapshot.
//!
//! The bytes are a run of [`Section`](crate::section::Section)s. Each gives the present value of what it names, not the
//! events that led there. So replay does no arithmetic, and many events on one key make one entry.
//! A *checkpoint* has every key, and is written a slice at a time between ordinary changes. Any tail
//! of the journal that holds one whole checkpoint restores the exact state.
//!
//! Something new to store is a new section, and needs no new version. A version is for changing the
//! meaning of bytes that users have, and comes with an upgrader from the one before.

#![warn(
    clippy::fn_params_excessive_bools,
    clippy::from_iter_instead_of_collect,
    clippy::match_bool,
    clippy::needless_for_each,
    clippy::too_many_lines
)]

mod erase;
mod format1;
mod framing;
mod read;
mod upgrade;
mod write;

pub use erase::{Erasure, has_forgotten};
pub use framing::Unreadable;
pub use read::{finish, restore};
pub use upgrade::{VERSION, snapshot_header, upgrade, upgrade_snapshot};
pub use write::{Checkpoint, changes, checkpoint, start_changes};
