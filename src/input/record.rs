//! The values that a decoder has found in one line, row or message.
//!
//! Nothing is interpreted yet, because the field that filters an event out, that gives a batch its
//! key, or that repeats an earlier one, may come last.

use std::ops::Range;

use super::path::Segment;
use super::value::Value;
use crate::network::NodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Reading(NodeId, Option<Segment>),
    /// The envelope, which keeps it under this number.
    Slot(usize),
}

/// A [`Value`], by its place in the record's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cell {
    #[default]
    Absent,
    Null,
    Json(u32, u32),
    Text(u32, u32),
    /// JSON that is a string with no escapes.
    Quoted(u32, u32),
}

impl Cell {
    #[inline(always)]
    pub fn json(at: Range<usize>) -> Self {
        Self::Json(at.start as u32, at.end as u32)
    }

    #[inline(always)]
    pub fn quoted(at: Range<usize>) -> Self {
        Self::Quoted(at.start as u32, at.end as u32)
    }

    pub fn text(at: Range<usize>) -> Self {
        Self::Text(at.start as u32, at.end as u32)
    }

    #[inline(always)]
    pub fn of(self, text: &str) -> Value<'_> {
        match self {
            Self::Absent => Value::Absent,
            Self::Null => Value::Null,
            Self::Json(start, end) | Self::Quoted(start, end) => {
                Value::json(&text[start as usize..end as usize])
            }
            Self::Text(start, end) => Value::Text(&text[start as usize..end as usize]),
        }
    }
}

#[derive(Debug, Default)]
pub struct Record {
    pub(super) readings: Vec<(NodeId, Option<Segment>, Cell)>,
    /// The envelope, by slot. Empty until it has a value, as most lines never do.
    slots: Vec<Cell>,
    /// If it holds a batch: the values of its events, and where each event's end.
    pub inner: Vec<(Target, Cell)>,
    pub ends: Vec<usize>,
    pub is_batch: bool,
}

impl Record {
    pub fn clear(&mut self) {
        self.readings.clear();
        self.slots.clear();
        self.inner.clear();
        self.ends.clear();
        self.is_batch = false;
    }

    /// Notes a value. Of several for one target, the last counts.
    #[inline(always)]
    pub fn put(&mut self, target: Target, cell: Cell) {
        match target {
            Target::Reading(node, segment) => self.readings.push((node, segment, cell)),
            Target::Slot(index) => {
                if index >= self.slots.len() {
                    self.slots.resize(index + 1, Cell::Absent);
                }
                self.slots[index] = cell;
            }
        }
    }

    /// Drops a target's values, from the record itself or from the last event of its batch.
    pub fn forget(&mut self, target: Target, in_batch: bool) {
        let start = self.ends.last().copied().unwrap_or(0);
        match target {
            _ if in_batch => {
                self.inner.extract_if(start.., |(other, _)| *other == target).for_each(drop)
            }
            Target::Reading(node, _) => self.readings.retain(|reading| reading.0 != node),
            Target::Slot(_) => self.put(target, Cell::Absent),
        }
    }

    #[inline(always)]
    pub fn slot(&self, index: usize) -> Cell {
        self.slots.get(index).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn slots(&self) -> &[Cell] {
        &self.slots
    }

    /// Makes this the event at `index` of a batch, which has the batch's envelope under its own.
    pub fn become_event(&mut self, batch: &Self, index: usize) {
        self.readings.clear();
        self.slots.clone_from(&batch.slots);
        let start = index.checked_sub(1).map_or(0, |before| batch.ends[before]);
        batch.inner[start..batch.ends[index]]
            .iter()
            .for_each(|&(target, cell)| self.put(target, cell));
    }
}
