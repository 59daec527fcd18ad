//! From one stream's bytes to batches, whether it has JSON lines or is a table.

use super::{Dialect, Lines, Parser, Table};
use crate::network::Nanos;
use crate::wire::{Batch, Bounds};

/// Append bytes to its [`room`](Self::room), say that they have [`arrived`](Self::arrived), and
/// [`fill`](Self::fill) batches until one stays empty.
#[derive(Debug)]
pub struct Decoder {
    lines: Lines,
    table: Option<Table>,
    parser: Parser,
    pub ended: bool,
}

impl Decoder {
    /// Goes on from whatever `lines` holds. With a dialect, the stream is CSV or TSV.
    pub fn new(lines: Lines, table: Option<Dialect>) -> Self {
        Self { lines, table: table.map(Table::new), parser: Parser::default(), ended: false }
    }

    /// Starts again, on JSON lines that are all there is.
    pub fn restart(&mut self, text: &[u8]) {
        self.lines.restart(text);
        self.parser.restart();
        self.arrived(0);
    }

    pub fn room(&mut self) -> &mut Vec<u8> {
        self.lines.room()
    }

    /// The same, with spare capacity for a read of `size` bytes.
    pub fn room_for(&mut self, size: usize) -> &mut Vec<u8> {
        let room = self.room();
        room.reserve(size);
        room
    }

    /// Takes note of a read. One of no bytes ends the stream.
    pub fn arrived(&mut self, bytes: usize) {
        self.ended = bytes == 0;
        match &mut self.table {
            Some(table) => table.take(&mut self.lines, self.ended),
            None if self.ended && !self.lines.pending().is_empty() => self.lines.end(),
            None => {}
        }
    }

    /// Whether its lines may have times, as a table's do not if its header names none.
    pub fn may_have_times(&self) -> bool {
        self.table.as_ref().is_none_or(Table::may_have_times)
    }

    /// Whether it has a JSON line to give, or to refuse.
    pub fn has_line(&self) -> bool {
        self.lines.has_line()
    }

    /// How many bytes of JSON lines it holds.
    pub fn pending(&self) -> usize {
        self.lines.pending().len()
    }

    /// Whether it has more JSON lines than one batch of these bounds takes.
    pub fn exceeds(&self, bounds: Bounds) -> bool {
        self.pending() >= bounds.text
            || memchr::memchr_iter(b'\n', self.lines.pending()).count() > bounds.requests
    }

    /// Rejects the line that has begun to arrive, for want of memory.
    pub fn refuse_line(&mut self) {
        self.lines.is_refused = true;
    }

    /// Gives back the memory that earlier lines took.
    pub fn shrink(&mut self) {
        self.lines.shrink();
        self.parser.shrink();
    }

    /// Empties `batch`, moves whole requests into it, and says whether there were any. An error
    /// means that a table cannot be read at all.
    pub fn fill(&mut self, batch: &mut Batch, now: Nanos) -> std::io::Result<bool> {
        batch.clear();
        batch.arrival = now;
        match &mut self.table {
            Some(table) => table.fill(&mut self.parser, batch).map_err(std::io::Error::other)?,
            None => self.parser.fill(batch, &mut self.lines),
        }
        Ok(!batch.is_empty())
    }
}
