//! Writing the segments that replace one segment of the old log.

use crate::engine::log::{Entry, LogPosition, Segment, SegmentReader};
use crate::engine::state::{KeyLayout, StreamState};

#[derive(Debug)]
pub struct SegmentWriter {
    finished: Vec<Segment>,
    current: Segment,
}

impl SegmentWriter {
    pub fn new(first: Segment) -> Self {
        Self { finished: Vec::new(), current: first }
    }

    pub fn push_entry(&mut self, entry: Entry) {
        self.current.push(entry);
    }

    /// Starts a new segment at `start`, whose checkpoint is `state`.
    pub fn start_segment(&mut self, start: LogPosition, state: &StreamState) {
        assert!(self.current.start < start, "each segment has a start of its own");
        let next = Segment::new(start, Some(state));
        self.finished.push(std::mem::replace(&mut self.current, next));
    }

    /// Starts a new segment if the current one is full. `state` is the state after its last entry.
    pub fn split_if_full(&mut self, state: &StreamState, layout: &KeyLayout) {
        if let Some(last) = self.current.last_position()
            && self.current.is_full(state, layout)
        {
            self.start_segment(last.successor(), state);
        }
    }

    /// Appends entries that need no replay. `state` is the state before them. They get a segment of
    /// their own if the current one would be too large, so a backlog in reverse order stays linear.
    pub fn push_unchanged(&mut self, rest: SegmentReader, state: &StreamState, layout: &KeyLayout) {
        if let Some(last) = self.current.last_position()
            && rest.peek().is_some()
            && self.current.would_overflow(&rest, state, layout)
        {
            self.start_segment(last.successor(), state);
        }
        self.current.push_remaining(rest);
    }

    /// Appends entries as they are.
    pub fn push_remaining(&mut self, rest: SegmentReader) {
        self.current.push_remaining(rest);
    }

    pub fn into_segments(mut self) -> Vec<Segment> {
        self.finished.push(self.current);
        self.finished
    }
}
