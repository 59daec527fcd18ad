//! From a record to an event, as the model's `[input]` says.
//!
//! A decoder uses the [`Mapping`] to put the values that matter in a [`Record`], whether they come
//! from JSON, a table's row or a broker's message. The [`Interpreter`] alone says what they mean.

mod context;
mod interpreter;
mod local;
mod mapping;
mod minute;
mod path;
mod reading;
mod record;
mod senml;
mod time;
mod units;
mod value;
mod zone;

pub use context::{Context, keep};
pub use interpreter::{Envelope, Interpreted, Interpreter, Sink};
pub use mapping::{Branch, Field, Mapping, Slot, check, check_field};
pub use path::{escaped, steps};
pub use reading::{Scratch, node, nodes, read};
pub use record::{Cell, Record, Target};
pub use time::{argument_time, check as check_times, formats_of, zone};
pub use units::{is_multiplier, split_unit};
pub use value::{MAX_KEY_BYTES, Value, cause, check_key};
pub use zone::{reload_engine, set_engine_zone};
