//! The validated model: nodes, states, bins and priors.
//!
//! A [`ModelSpec`] is a model as written. [`Network::new`] checks it and resolves every name to an
//! index, so that nothing downstream compares strings.

mod advice;
mod alert;
mod build;
mod data;
mod domain;
mod duration;
pub(crate) mod expression;
mod family;
mod fault;
mod input;
mod junction;
mod lexicon;
mod model;
mod names;
mod node;
mod noisy;
mod shape;
mod spec;
mod timing;
mod values;

pub(crate) use advice::advice;
pub use alert::{Alert, Subject};
pub(crate) use data::Data;
pub use domain::{Domain, Mismatch};
pub(crate) use domain::{Reading, is_boolean, is_no_reading};
pub use duration::Nanos;
pub(crate) use duration::{DAY, EARLY, HOUR, SECOND, duration, format_duration};
pub use family::{Family, Normal};
pub use fault::Fault;
pub use input::Input;
pub(crate) use junction::{Junction, Role, Step};
pub(crate) use model::MAX_CELLS;
pub use model::Network;
pub use node::{Node, NodeId};
pub use noisy::Noisy;
pub use spec::{AlertSpec, Changed, FamilySpec, Learn, ModelSpec, NodeSpec, Predict, Readings};
pub(crate) use timing::{HalfLife, Timing, mean_worth};
pub use values::{Named, Rows, Spelled, Words};

pub use crate::text::Name;
