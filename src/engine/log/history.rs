//! One key's segments, and the edits that wait for a replay.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use itertools::{EitherOrBoth, Itertools};

use super::entry::AlertChange;
use super::position::LogPosition;
use super::segment::{Entry, Segment};
use crate::engine::state::{KeyLayout, StreamState};
use crate::network::{Nanos, NodeId};

/// The approximate memory of a heap allocation beyond its contents, in bytes.
const ALLOCATION_OVERHEAD: usize = 16;
/// The same for a queued edit, with its share of the map.
const EDIT_OVERHEAD: usize = 72;
/// Alerts on rates can change any number of times between two entries. Only so many are kept.
const MAX_TRAILING_ALERTS: usize = 256;

/// Marks the entries whose observations of a node are not in its counts as a replay would compute
/// them. A correction neither adds nor removes those.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Seal {
    /// `None` for every node.
    pub node: Option<NodeId>,
    /// It covers the entries up to this `seq` or, under `count_per`, the time up to `time`.
    pub seq: u64,
    pub time: Nanos,
    /// The counts still hold them, under a model that was since edited. Otherwise they were reset.
    pub is_edit: bool,
}

/// An alert episode that was reported, and that a correction then removed from the log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RevokedEpisode {
    pub index: usize,
    pub start: Nanos,
    pub end: Nanos,
}

/// An episode that a replay has seen start, and that overlaps no reported one so far.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenEpisode {
    pub raise: AlertChange,
    /// For an alert on surprise, the responsible nodes.
    pub blamed_nodes: Vec<NodeId>,
}

/// A replay that is suspended between two segments.
#[derive(Clone, Debug)]
pub struct ReplayCursor {
    /// The start of the next segment. Its checkpoint is the state of the old log there.
    pub position: LogPosition,
    /// The state of the edited log there.
    pub state: StreamState,
    pub open_episodes: Vec<OpenEpisode>,
}

/// The parts of a history that most keys never use.
#[derive(Clone, Debug, Default)]
pub struct HistoryDetails {
    pub seals: Vec<Seal>,
    /// The alert changes since the last entry, oldest first. The next entry takes them over.
    pub trailing_alerts: Vec<AlertChange>,
    pub revoked_episodes: Vec<RevokedEpisode>,
    /// The entries before this position come from format 2.
    pub first_raw_position: Option<LogPosition>,
    pub cursor: Option<ReplayCursor>,
    /// The machine's time at which a live engine runs the pending replay.
    pub replay_due: Nanos,
    /// For each edited position, its new body, or `None` if its entry is removed.
    edits: BTreeMap<LogPosition, Option<Box<[u8]>>>,
    edit_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct History {
    closed: VecDeque<Segment>,
    /// The last segment. It is inline, so that an event in order follows no further pointer.
    tail: Segment,
    /// The memory of the closed segments and of the tail's checkpoint.
    settled_bytes: usize,
    /// Corrections and questions reach back to here. Earlier entries go with their whole segment.
    pub horizon: LogPosition,
    details: Option<Box<HistoryDetails>>,
}

fn estimate_segment_bytes(segment: &Segment, layout: &KeyLayout) -> usize {
    size_of::<Segment>()
        + ALLOCATION_OVERHEAD
        + segment.bytes().len()
        + segment.estimate_checkpoint_bytes(layout)
}

impl History {
    pub fn new(first: Segment, horizon: LogPosition, layout: &KeyLayout) -> Self {
        Self {
            closed: VecDeque::new(),
            settled_bytes: first.estimate_checkpoint_bytes(layout),
            tail: first,
            horizon,
            details: None,
        }
    }

    pub fn details(&self) -> &HistoryDetails {
        static EMPTY: HistoryDetails = HistoryDetails {
            seals: Vec::new(),
            trailing_alerts: Vec::new(),
            revoked_episodes: Vec::new(),
            first_raw_position: None,
            cursor: None,
            replay_due: 0,
            edits: BTreeMap::new(),
            edit_bytes: 0,
        };
        self.details.as_deref().unwrap_or(&EMPTY)
    }

    pub fn details_mut(&mut self) -> &mut HistoryDetails {
        self.details.get_or_insert_default()
    }

    /// Frees the details if they hold nothing.
    pub fn trim_details(&mut self) {
        let is_pending = self.is_pending();
        self.details.take_if(|details| {
            !is_pending
                && details.seals.is_empty()
                && details.trailing_alerts.is_empty()
                && details.revoked_episodes.is_empty()
                && details.first_raw_position.is_none()
        });
    }

    /// Its approximate memory, in bytes. It depends on the contents alone, so a restored engine
    /// evicts the same entries as the one that was stored.
    #[inline]
    pub fn estimate_bytes(&self) -> usize {
        let tail_capacity = self.tail.bytes().len().max(16).next_power_of_two();
        let edit_bytes = self.details.as_ref().map_or(0, |details| details.edit_bytes);
        size_of::<Self>()
            + 2 * ALLOCATION_OVERHEAD
            + self.settled_bytes
            + tail_capacity
            + edit_bytes
    }

    pub fn segment_count(&self) -> usize {
        self.closed.len() + 1
    }

    pub fn get_segment(&self, index: usize) -> &Segment {
        self.closed.get(index).unwrap_or(&self.tail)
    }

    /// A segment, for a change that leaves its size as it is.
    pub fn get_segment_mut(&mut self, index: usize) -> &mut Segment {
        self.closed.get_mut(index).unwrap_or(&mut self.tail)
    }

    #[inline]
    pub fn tail(&self) -> &Segment {
        &self.tail
    }

    /// The segments from the one at `index` on.
    pub fn segments_from(&self, index: usize) -> impl DoubleEndedIterator<Item = &Segment> {
        self.closed.range(index..).chain([&self.tail])
    }

    /// The index of the segment that holds `position`, or zero if that is before the first.
    pub fn find_segment(&self, position: LogPosition) -> usize {
        if self.tail.start <= position {
            return self.closed.len();
        }
        self.closed.partition_point(|segment| segment.start <= position).saturating_sub(1)
    }

    /// The position at which the segment after the one at `index` starts.
    pub fn get_segment_end(&self, index: usize) -> LogPosition {
        if index < self.closed.len() { self.get_segment(index + 1).start } else { LogPosition::MAX }
    }

    /// The position of the last entry, without the queued edits.
    pub fn last_position(&self) -> Option<LogPosition> {
        self.segments_from(0).rev().find_map(Segment::last_position)
    }

    /// Whether `position` is after every entry, so that one there needs no replay.
    #[inline]
    pub fn can_append(&self, position: LogPosition) -> bool {
        self.tail.start <= position && self.tail.last_position() < Some(position)
    }

    /// Appends an entry that has given `state`. If that fills the tail, the next one starts with
    /// `state` as its checkpoint, and the start of the old tail is returned.
    #[inline]
    pub fn append(
        &mut self,
        entry: Entry,
        state: &StreamState,
        layout: &KeyLayout,
    ) -> Option<LogPosition> {
        self.tail.push(entry);
        self.tail.is_full(state, layout).then(|| self.close_tail(entry.position, state, layout))
    }

    fn close_tail(
        &mut self,
        last: LogPosition,
        state: &StreamState,
        layout: &KeyLayout,
    ) -> LogPosition {
        let start = self.tail.start;
        let mut next = Segment::new(last.successor(), Some(state));
        // The next segment is likely to be as long as this one.
        next.reserve(self.tail.bytes().len() + 16);
        self.push_segment(next, layout);
        self.drop_expired_segments(layout);
        start
    }

    /// Makes `segment` the tail.
    pub fn push_segment(&mut self, segment: Segment, layout: &KeyLayout) {
        self.settled_bytes += segment.estimate_checkpoint_bytes(layout);
        let mut closed = std::mem::replace(&mut self.tail, segment);
        closed.shrink_to_fit();
        self.settled_bytes +=
            estimate_segment_bytes(&closed, layout) - closed.estimate_checkpoint_bytes(layout);
        if self.closed.capacity() == 0 {
            self.closed.reserve_exact(1);
        }
        self.closed.push_back(closed);
    }

    /// Replaces the segment at `index` with one or more `segments` that cover the same positions.
    /// Returns the old one.
    pub fn replace_segment(
        &mut self,
        index: usize,
        segments: impl IntoIterator<Item = Segment>,
        layout: &KeyLayout,
    ) -> Segment {
        let is_tail = index == self.closed.len();
        let mut segments = segments.into_iter();
        let mut first = segments.next().expect("a segment is replaced by at least one");
        if is_tail {
            self.settled_bytes += first.estimate_checkpoint_bytes(layout);
            let old = std::mem::replace(&mut self.tail, first);
            self.release_bytes(old.estimate_checkpoint_bytes(layout));
            for segment in segments {
                self.push_segment(segment, layout);
            }
            return old;
        }
        first.shrink_to_fit();
        self.settled_bytes += estimate_segment_bytes(&first, layout);
        let old = std::mem::replace(&mut self.closed[index], first);
        self.release_bytes(estimate_segment_bytes(&old, layout));
        for (offset, mut segment) in segments.enumerate() {
            segment.shrink_to_fit();
            self.settled_bytes += estimate_segment_bytes(&segment, layout);
            self.closed.insert(index + 1 + offset, segment);
        }
        old
    }

    /// Adds `segment`, in place of any with the same start.
    pub fn upsert_segment(&mut self, mut segment: Segment, layout: &KeyLayout) {
        let index = self.find_segment(segment.start);
        let start = self.get_segment(index).start;
        if start == segment.start {
            self.replace_segment(index, [segment], layout);
        } else if self.tail.start < segment.start {
            self.push_segment(segment, layout);
        } else {
            segment.shrink_to_fit();
            self.settled_bytes += estimate_segment_bytes(&segment, layout);
            self.closed.insert(index + usize::from(start < segment.start), segment);
        }
    }

    /// Takes the segment at `index` out, and leaves an empty one with the same start.
    pub fn take_segment(&mut self, index: usize, layout: &KeyLayout) -> Segment {
        let placeholder = Segment::new(self.get_segment(index).start, None);
        self.replace_segment(index, [placeholder], layout)
    }

    /// `add_node` enlarges the estimate of a checkpoint after it was counted, so this saturates.
    fn release_bytes(&mut self, byte_count: usize) {
        self.settled_bytes = self.settled_bytes.saturating_sub(byte_count);
    }

    /// Drops the first segments for as long as `is_dropped` holds. That is given a segment and the
    /// start of the next. The tail always stays.
    pub fn drop_first_segments(
        &mut self,
        layout: &KeyLayout,
        is_dropped: impl Fn(&Segment, LogPosition) -> bool,
    ) {
        while let Some(first) = self.closed.front()
            && is_dropped(first, self.get_segment_end(0))
        {
            self.release_bytes(estimate_segment_bytes(first, layout));
            self.closed.pop_front();
        }
        self.horizon = self.horizon.max(self.get_segment(0).start);
    }

    /// Drops the segments that end before the horizon, unless a replay still needs them.
    pub fn drop_expired_segments(&mut self, layout: &KeyLayout) {
        let horizon = self.horizon;
        if !self.is_pending() {
            self.drop_first_segments(layout, |_, end| end <= horizon);
        }
    }

    /// Removes the segment at `index`, unless it is the only one. Returns its start.
    pub fn remove_segment(&mut self, index: usize, layout: &KeyLayout) -> Option<LogPosition> {
        if let Some(removed) = self.closed.remove(index) {
            self.release_bytes(estimate_segment_bytes(&removed, layout));
            return Some(removed.start);
        }
        let previous = self.closed.pop_back()?;
        self.settled_bytes += previous.estimate_checkpoint_bytes(layout);
        self.release_bytes(estimate_segment_bytes(&previous, layout));
        self.release_bytes(self.tail.estimate_checkpoint_bytes(layout));
        Some(std::mem::replace(&mut self.tail, previous).start)
    }

    /// The memory of each segment, with the time of its last entry. The tail's includes the rest
    /// of the history, which goes with it.
    pub fn list_segment_sizes(&self, layout: &KeyLayout, sizes: &mut Vec<(Nanos, usize)>) {
        let mut remaining_bytes = self.estimate_bytes();
        let mut time = Nanos::MIN;
        for segment in &self.closed {
            let bytes = estimate_segment_bytes(segment, layout);
            time = segment.last_position().map_or(time, |last| last.time);
            sizes.push((time, bytes));
            remaining_bytes = remaining_bytes.saturating_sub(bytes);
        }
        sizes.push((self.tail.last_position().map_or(time, |last| last.time), remaining_bytes));
    }

    /// Whether edits are queued, or a replay is suspended.
    #[inline]
    pub fn is_pending(&self) -> bool {
        let details = self.details.as_ref();
        details.is_some_and(|details| !details.edits.is_empty() || details.cursor.is_some())
    }

    /// Queues `body` for `position`, or with `None` the removal of the entry there.
    pub fn put_edit(&mut self, position: LogPosition, body: Option<Box<[u8]>>) {
        self.take_edit(position);
        let details = self.details_mut();
        details.edit_bytes += EDIT_OVERHEAD + body.as_ref().map_or(0, |body| body.len());
        details.edits.insert(position, body);
    }

    /// Removes the edit at `position` from the queue, if there is one.
    pub fn take_edit(&mut self, position: LogPosition) -> Option<Option<Box<[u8]>>> {
        let details = self.details.as_mut()?;
        let body = details.edits.remove(&position)?;
        details.edit_bytes -= EDIT_OVERHEAD + body.as_ref().map_or(0, |body| body.len());
        Some(body)
    }

    /// The queued edits within `range`, in order.
    pub fn edits(
        &self,
        range: Range<LogPosition>,
    ) -> impl Iterator<Item = (LogPosition, Option<&[u8]>)> {
        let edits = self.details().edits.range(range.start..range.end.max(range.start));
        edits.map(|(position, body)| (*position, body.as_deref()))
    }

    pub fn all_edits(&self) -> impl Iterator<Item = (LogPosition, Option<&[u8]>)> {
        self.details().edits.iter().map(|(position, body)| (*position, body.as_deref()))
    }

    /// The entries within `range`, as they will be once the queued edits are applied.
    pub fn edited_entries(&self, range: Range<LogPosition>) -> impl Iterator<Item = Entry<'_>> {
        let Range { start, end } = range;
        let logged = self.segments_from(self.find_segment(start)).flat_map(Segment::entries);
        logged
            .skip_while(move |entry| entry.position < start)
            .take_while(move |entry| entry.position < end)
            .merge_join_by(self.edits(start..end), |entry, (position, _)| {
                entry.position.cmp(position)
            })
            .filter_map(|merged| match merged {
                EitherOrBoth::Left(entry) => Some(entry),
                EitherOrBoth::Right((position, body)) | EitherOrBoth::Both(_, (position, body)) => {
                    Some(Entry { position, body: body? })
                }
            })
    }

    /// Records alert changes that no entry has caused.
    pub fn push_trailing_alerts(&mut self, changes: &[AlertChange]) {
        let trailing = &mut self.details_mut().trailing_alerts;
        trailing.extend_from_slice(changes);
        trailing.drain(..trailing.len().saturating_sub(MAX_TRAILING_ALERTS.max(changes.len())));
    }

    #[inline]
    pub fn take_trailing_alerts(&mut self) -> Vec<AlertChange> {
        let Some(details) = &mut self.details else { return Vec::new() };
        let trailing = std::mem::take(&mut details.trailing_alerts);
        self.trim_details();
        trailing
    }

    /// The seal that applies to `node`, if any.
    pub fn find_seal(&self, node: NodeId) -> Option<&Seal> {
        self.details().seals.iter().rfind(|seal| seal.node.is_none_or(|sealed| sealed == node))
    }

    /// Adds a seal, in place of the earlier ones that it covers.
    pub fn add_seal(&mut self, seal: Seal) {
        let seals = &mut self.details_mut().seals;
        seals.retain(|earlier| {
            // A reset outlives a model edit, whose seal is dropped if its node is relearned.
            (seal.is_edit && !earlier.is_edit) || (seal.node.is_some() && earlier.node != seal.node)
        });
        seals.push(seal);
    }
}
