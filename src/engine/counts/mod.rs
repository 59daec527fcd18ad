//! The sufficient statistics of learning rows.
//!
//! Counts are sums of [`Observation`]s, and are never rolled back with a key's state: other keys
//! read the shared ones. A correction adds the observations of the edited log, minus those of the old.

mod guard;
mod observation;
mod shared;
mod sparse;
mod table;
mod update;

pub use guard::{RowBeforeJump, RowGuard};
pub use observation::{Observation, Observations, RowId};
pub use shared::SharedCounts;
pub use table::Counts;
