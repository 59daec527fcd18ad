//! JSON lines and tables in, and JSON lines out. Every transport shares this code.
//!
//! [`Service::answer`] takes some lines and gives their replies, and [`Service::feed`] does so for a
//! [`Stream`] that comes in pieces.
//!
//! Inside, a batch makes a round trip in three steps, each of which can run on another thread: a
//! decoder fills it with typed requests, the service answers them, and a renderer writes the replies.

mod batch;
mod bounds;
mod decode;
mod encode;
mod line;
mod saved;
mod schema;
mod service;
mod stream;
mod unasked;

pub(crate) use batch::{Batch, News, Outcome};
pub(crate) use bounds::Bounds;
pub(crate) use decode::{
    DEFAULT_LINE_LIMIT, Decoder, Lines, Message, Parser, Reflow, ReplyLine, Table, json_part,
    not_utf8, without_nan,
};
pub use decode::{Decimal, Dialect};
pub use encode::Precision;
pub(crate) use encode::{Emit, EmitFilter, Renderer, readable};
pub(crate) use line::Rights;
pub(crate) use saved::Kind as SavedKind;
pub(crate) use schema::Schema;
pub use service::Service;
pub use stream::Stream;
pub(crate) use unasked::sweep_period;
