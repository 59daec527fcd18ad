//! A run of consecutive entries, with the state before the first.
//!
//! Each entry is the length of its body, its position as a difference from the previous one, and
//! its body.

use super::position::LogPosition;
use super::varint::{put_signed, put_varint, take_signed, take_varint};
use crate::engine::state::{KeyLayout, StreamState};
use crate::network::Nanos;

/// A segment has at least this many entries. A correction steps through half as many on average to
/// reach its position, so a smaller number buys speed with memory.
const MIN_ENTRIES: usize = 32;
/// The units that a difference in time can be written in.
const TIME_UNITS: [Nanos; 4] = [1, 1000, 1_000_000, 1_000_000_000];
/// The position that a segment's first entry is written relative to.
const ORIGIN: LogPosition = LogPosition::new(0, 0);

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub position: LogPosition,
    pub body: &'a [u8],
}

#[derive(Clone, Debug)]
pub struct Segment {
    /// It holds the entries from here up to the next segment's start. This also identifies it on disk.
    pub start: LogPosition,
    /// The state before its first entry, or `None` for the state before any event.
    pub checkpoint: Option<Box<StreamState>>,
    /// The position of its last entry, or [`ORIGIN`] if it has none.
    last: LogPosition,
    entry_count: u32,
    /// How many of its bytes the journal has, or `None` if that lacks its checkpoint too.
    pub stored_length: Option<u32>,
    bytes: Vec<u8>,
}

impl Segment {
    pub fn new(start: LogPosition, checkpoint: Option<&StreamState>) -> Self {
        Self {
            start,
            checkpoint: checkpoint.map(|state| Box::new(state.clone())),
            last: ORIGIN,
            entry_count: 0,
            stored_length: None,
            bytes: Vec::new(),
        }
    }

    /// A copy of this segment with only the entries that `reader`, one of its own, has passed.
    pub fn copy_prefix(&self, reader: &SegmentReader) -> Self {
        let mut bytes = Vec::with_capacity(self.bytes.len() + 32);
        bytes.extend_from_slice(&self.bytes[..self.bytes.len() - reader.bytes.len()]);
        Self {
            start: self.start,
            checkpoint: self.checkpoint.clone(),
            last: reader.previous,
            entry_count: self.entry_count - reader.remaining_count,
            stored_length: None,
            bytes,
        }
    }

    pub fn load_checkpoint(&self, layout: &KeyLayout) -> StreamState {
        self.checkpoint.as_deref().map_or_else(|| StreamState::new(layout), StreamState::clone)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn entry_count(&self) -> usize {
        self.entry_count as usize
    }

    #[inline]
    pub fn last_position(&self) -> Option<LogPosition> {
        (self.entry_count > 0).then_some(self.last)
    }

    /// Whether a new segment should start, with `state` as its checkpoint. The entries must outweigh
    /// that checkpoint, so a large state is copied less often.
    #[inline]
    pub fn is_full(&self, state: &StreamState, layout: &KeyLayout) -> bool {
        self.entry_count() >= MIN_ENTRIES && self.bytes.len() >= state.estimate_bytes(layout) / 2
    }

    /// Whether it would be twice as large as a full segment with the entries of `rest` appended.
    pub fn would_overflow(
        &self,
        rest: &SegmentReader,
        state: &StreamState,
        layout: &KeyLayout,
    ) -> bool {
        self.entry_count() + rest.remaining_count as usize >= 2 * MIN_ENTRIES
            && self.bytes.len() + rest.bytes.len() >= state.estimate_bytes(layout)
    }

    /// The approximate memory of its checkpoint, in bytes.
    pub fn estimate_checkpoint_bytes(&self, layout: &KeyLayout) -> usize {
        self.checkpoint.as_ref().map_or(0, |state| state.estimate_bytes(layout))
    }

    /// Appends an entry that comes after all the others.
    #[inline]
    pub fn push(&mut self, Entry { position, body }: Entry) {
        debug_assert!(self.start <= position && self.last_position() < Some(position));
        let (unit, time_difference) = match position.time.wrapping_sub(self.last.time) {
            difference if difference % TIME_UNITS[3] == 0 => (3, difference / TIME_UNITS[3]),
            difference if difference % TIME_UNITS[2] == 0 => (2, difference / TIME_UNITS[2]),
            difference if difference % TIME_UNITS[1] == 0 => (1, difference / TIME_UNITS[1]),
            difference => (0, difference),
        };
        put_varint(&mut self.bytes, (body.len() as u64) << 2 | unit);
        put_signed(&mut self.bytes, time_difference);
        put_signed(&mut self.bytes, position.order.wrapping_sub(self.last.order) as i64);
        self.bytes.extend_from_slice(body);
        self.last = position;
        self.entry_count += 1;
    }

    /// Appends all that is left of `rest`. Only its first entry has to be encoded again.
    pub fn push_remaining(&mut self, mut rest: SegmentReader) {
        if let Some(first) = rest.next() {
            self.push(first);
            self.bytes.extend_from_slice(rest.bytes);
            self.entry_count += rest.remaining_count;
            self.last = rest.last;
        }
    }

    /// Appends stored `bytes` that continue its own. Returns `None` if they are malformed or out of
    /// order, or if `is_valid` rejects a body.
    pub fn push_stored(
        &mut self,
        bytes: &[u8],
        mut is_valid: impl FnMut(&[u8]) -> bool,
    ) -> Option<()> {
        let mut rest = bytes;
        while !rest.is_empty() {
            let entry = take_entry(&mut rest, self.last)?;
            let is_in_order = self.start <= entry.position
                && self.last_position() < Some(entry.position)
                && entry.position.order < u64::MAX;
            if !(is_in_order && is_valid(entry.body)) {
                return None;
            }
            self.last = entry.position;
            self.entry_count += 1;
        }
        self.bytes.extend_from_slice(bytes);
        self.stored_length = Some(self.bytes.len() as u32);
        Some(())
    }

    pub fn reserve(&mut self, byte_count: usize) {
        self.bytes.reserve_exact(byte_count);
    }

    pub fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
    }

    pub fn entries(&self) -> SegmentReader<'_> {
        SegmentReader {
            bytes: &self.bytes,
            previous: ORIGIN,
            last: self.last,
            remaining_count: self.entry_count,
        }
    }
}

#[inline]
fn take_entry<'a>(bytes: &mut &'a [u8], previous: LogPosition) -> Option<Entry<'a>> {
    let header = take_varint(bytes)? as usize;
    let time = previous.time.wrapping_add(take_signed(bytes)?.wrapping_mul(TIME_UNITS[header & 3]));
    let order = previous.order.wrapping_add_signed(take_signed(bytes)?);
    Some(Entry { position: LogPosition { time, order }, body: bytes.split_off(..header >> 2)? })
}

/// An iterator over a segment's entries.
#[derive(Clone, Debug)]
pub struct SegmentReader<'a> {
    bytes: &'a [u8],
    previous: LogPosition,
    last: LogPosition,
    remaining_count: u32,
}

impl<'a> SegmentReader<'a> {
    #[inline]
    pub fn peek(&self) -> Option<Entry<'a>> {
        self.clone().next()
    }

    /// The next entry, if it is before `end`.
    #[inline]
    pub fn next_before(&mut self, end: LogPosition) -> Option<Entry<'a>> {
        let mut advanced = self.clone();
        let entry = advanced.next().filter(|entry| entry.position < end)?;
        *self = advanced;
        Some(entry)
    }

    /// Whether so few entries are left that they are not worth a checkpoint of their own.
    pub fn is_nearly_done(&self) -> bool {
        (self.remaining_count as usize) < MIN_ENTRIES / 2
    }
}

impl<'a> Iterator for SegmentReader<'a> {
    type Item = Entry<'a>;

    #[inline]
    fn next(&mut self) -> Option<Entry<'a>> {
        let entry = take_entry(&mut self.bytes, self.previous)?;
        self.previous = entry.position;
        self.remaining_count -= 1;
        Some(entry)
    }
}
