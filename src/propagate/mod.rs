//! Pearl's λ and π messages, computed on demand and cached.
//!
//! A [`Plan`] lays a network out as a rooted tree of vertices, once for all keys. Each vertex has
//! one message going up to its parent (λ) and one coming down from it (π). A [`Propagator`] holds
//! those messages for one set of readings and tables.
//!
//! - Changing a reading or a table only marks the messages that read it as stale.
//! - Asking for a belief recomputes the stale messages that it depends on, inputs first. A message
//!   that comes out different marks its own readers; one that comes out the same marks nothing.
//! - A message is always computed afresh from its inputs, never adjusted. So it is a pure function
//!   of the readings and tables, to the last bit, however the stream arrived at them.
//! - A watched node of a junction tree whose Markov blanket is observed needs no message at all.
//! - Arithmetic is in `f64` wherever a bound shows that nothing can underflow, and otherwise in
//!   numbers with the same precision and a 64-bit exponent.

mod blanket;
mod contraction;
mod evaluate;
mod finding;
mod joins;
mod layout;
mod marks;
mod plan;
mod propagator;
mod rules;
mod schedule;
mod scratch;
mod status;
mod update;
mod vectors;
mod weight;

pub use finding::Finding;
pub use plan::Plan;
pub use propagator::{Direction, Propagator};
pub use weight::Wide;
