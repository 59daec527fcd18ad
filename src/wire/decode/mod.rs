//! From bytes to the requests of a batch: JSON lines, tables, and a broker's messages.

mod decoder;
mod lines;
mod message;
mod nan;
mod operation;
mod parser;
mod raw;
mod reflow;
mod reply_line;
mod table;
mod walk;

pub use decoder::Decoder;
pub use lines::{DEFAULT_LINE_LIMIT, Lines};
pub use message::{Message, Origin};
pub use nan::without_nan;
pub use parser::{Parser, not_utf8};
pub use reflow::{Reflow, json_part};
pub use reply_line::ReplyLine;
pub use table::{Decimal, Dialect, Table};
pub use walk::MOST_UNKNOWN_FIELDS;
