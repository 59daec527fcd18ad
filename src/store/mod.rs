//! State on disk, in redb.
//!
//! A state directory holds `state.redb` and a `lock`. The database has three tables:
//!
//! | Table | Holds |
//! |---|---|
//! | `meta` | The format's version, and as JSON the model that the journal's indices refer to |
//! | `nodes` | The added nodes, in order, as JSON |
//! | `journal` | Runs of the [codec](crate::codec)'s sections, oldest first |
//!
//! One process writes, and others may read beside it. Every commit has two phases, so a damaged
//! last commit is reported, where one phase would take it for a torn write and roll it back.

mod backup;
mod database;
mod default_place;
mod directory;
mod header;
mod journal;
mod open;
mod overlay;
mod read;
mod unsynced;
mod write;

pub use backup::backup;
pub use default_place::{check_not_moved, default_directory, link_to_model};
pub use journal::{Journal, JournalEntry};
pub use open::{Model, advise, load, open};
pub use read::exists;
pub use write::{Durability, Store};
