//! The expressions of `derive` and `follows`: parsed, compiled into one program, and run.

mod compile;
mod datum;
mod program;
mod run;
mod syntax;

pub use datum::{NONE, is_none, is_same, is_text, text};
pub use program::{Field, Output, Program};
pub use run::{Moment, Slot};
