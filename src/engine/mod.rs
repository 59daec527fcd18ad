//! Event in, update or rejection out.
//!
//! The [`Engine`] is a deterministic state machine. It takes [`Event`]s, whose names are already
//! resolved, and appends plain numbers to a [`Report`]. The [crate's front page](crate) has an
//! example.

#![warn(
    clippy::fn_params_excessive_bools,
    clippy::from_iter_instead_of_collect,
    clippy::match_bool,
    clippy::needless_for_each,
    clippy::too_many_lines
)]

// Every module is private, so `Engine` is the only way in. docs/architecture.md has their layers.
mod api;
mod context;
mod counts;
mod event;
mod inference;
mod keys;
mod log;
mod losses;
mod migrate;
mod notices;
mod persist;
mod process;
mod query;
mod reach;
mod rejection;
mod replay;
mod report;
mod state;
mod step;
mod validated;

pub(crate) use api::Dependency;
pub use api::{Engine, Stats};
pub(crate) use counts::RowId;
pub use event::{Event, Evidence};
pub use keys::Limits;
pub(crate) use losses::Losses;
pub use migrate::Invalidated;
pub(crate) use persist::{CheckpointCursor, Damage};
pub use process::edits::Retraction;
pub(crate) use query::{
    Among, Arm, HistoryPage, HistoryRow, HistoryValue, MASSES, Period, Question, Standing, Survey,
    Trace,
};
pub use query::{Explanation, KeyPage, Mpe};
pub(crate) use reach::unreachable_alerts;
pub use rejection::{Code, Limit, Rejection, Result};
pub use report::{AlertLevel, Influence, Message, Report, Span, Update, likeliest};
pub(crate) use step::health::SURPRISE_SMOOTHING;

pub use crate::propagate::Direction;
