//! The part of a key's state that is a function of its event log, and that a replay recomputes.
//!
//! A [`StreamState`] is one record of 64-bit words, whose offsets a [`KeyLayout`] compiles from the
//! model. So a checkpoint is a slice copy, and the test for convergence is a slice comparison.
//!
//! | Region | Holds | Depends on | Compared |
//! |---|---|---|---|
//! | Evidence | Clock, readings, expression registers, label intervals | The key's events | Exactly |
//! | Filter | Alert states, detector statistics, hidden state | Events and tables | Within rounding |
//!
//! Observations depend on the evidence region alone, so a replay reproduces them under any tables.

mod filter;
mod layout;
mod readings;
mod record;

pub use filter::{AlertState, Distribution};
pub use layout::KeyLayout;
pub use readings::{Readings, StandingLabel};
pub use record::{LabelInterval, StreamState};
