//! The engine as its callers see it. Each method hands over to one module.

mod changes;
mod engine;
mod model;
mod questions;
#[cfg(test)]
mod rollback_tests;
mod storage;
mod timers;

pub use engine::{Engine, Stats};
pub use timers::Dependency;
