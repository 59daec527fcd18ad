//! A key's history: its raw events in timestamp order, in segments that each start with a checkpoint.
//!
//! The log is plain data. [`replay`](super::replay) keeps its invariant: stepping through the
//! entries from the first checkpoint gives every later checkpoint, the key's present evidence, and
//! the observations that its counts hold. A correction is first queued as an edit, which leaves that
//! invariant intact, and only a replay moves it into the segments.

mod entry;
mod history;
mod position;
mod segment;
mod values;
mod varint;

pub use entry::{AlertChange, Command, DecodedEntry, EntryKind, EntryMeta, encode_entry};
pub use history::{History, OpenEpisode, ReplayCursor, RevokedEpisode, Seal};
pub use position::LogPosition;
pub use segment::{Entry, Segment, SegmentReader};
pub use varint::{take_float, take_signed, take_varint};
