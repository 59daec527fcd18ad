//! The junction tree of the part of a network that is not a tree.
//!
//! A node is *simple* if all that lies beneath it is a tree with no slow path. Simple nodes keep Pearl's messages.
//! The others are the *core*, and are compiled to a binary junction tree (Shenoy, 1997): its leaves
//! are the tables and the evidence, and each inner step multiplies two messages and sums out what
//! nothing else mentions. A changed table or reading then touches only one path.
//!
//! Greedy [orders](order) of elimination give a first tree, which is then [annealed](anneal).
//!
//! This is all symbolic, so a network that would be too large is refused before it takes memory.

mod anneal;
mod contract;
mod leaves;
mod order;
mod search;
mod slow;
mod tree;

pub(super) use slow::slow_paths;
pub use tree::{Junction, Role, Step, Variable};
