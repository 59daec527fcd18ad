//! Carrying every key over to an edited model, by the names of nodes and states.
//!
//! All counts are checked before anything changes. Keys are then converted in place, one at a time, so
//! the old and the new state never coexist.

mod history;
mod recount;
mod reload;
mod state;
mod translation;

pub use reload::{Invalidated, Reload, reload_model};
