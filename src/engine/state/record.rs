//! The record itself, and its comparison.

use std::collections::BTreeMap;

use super::layout::KeyLayout;
use crate::network::{Nanos, NodeId};

/// Filter statistics that differ by less than this, relative to their size, have converged.
const STATISTIC_TOLERANCE: f64 = 1e-11;

/// A label that every event before `until` is learned with, unless the event has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LabelInterval {
    pub node: NodeId,
    pub state: usize,
    pub until: Nanos,
    /// The `seq` of the line that opened it.
    pub seq: u64,
    /// The `label` operation opened it, so it takes precedence over intervals with a lower `seq`.
    pub is_override: bool,
}

/// The values that have no fixed offset. Most keys have none.
#[derive(Clone, Debug, Default)]
pub(super) struct Overflow {
    /// The pages after the first that are in use, sorted by page index.
    pub pages: Vec<(usize, Vec<u64>)>,
    /// Virtual evidence by node. An unused vector is emptied and kept, to save an allocation.
    pub likelihoods: BTreeMap<NodeId, Vec<f64>>,
    /// The open intervals, in ascending order of precedence.
    pub intervals: Vec<LabelInterval>,
}

/// One key's state after some prefix of its event log. See the [module](super).
///
/// The default value is a placeholder that has no record, and must not be read.
#[derive(Clone, Debug, Default)]
pub struct StreamState {
    /// The latest time of its events, if any had one.
    pub clock: Option<Nanos>,
    /// Under `count_per`, the time up to which observations have been credited.
    pub counted_to: Nanos,
    /// The time of the latest event or `clear` that withdrew every reading.
    pub cleared_at: Nanos,
    /// The latest event was excluded from learning. Under `count_per`, so is the time after it.
    pub is_excluded: bool,
    /// The next time at which the state changes without an event, or `Nanos::MAX`.
    pub next_timer: Nanos,
    /// The latest timer that has fired since the last log entry, or `Nanos::MIN`.
    pub last_timer: Nanos,
    pub(super) words: Box<[u64]>,
    pub(super) overflow: Option<Box<Overflow>>,
}

impl StreamState {
    /// The state before any event.
    pub fn new(layout: &KeyLayout) -> Self {
        let page_words = layout.pages.first().map_or(1, |page| page.word_count);
        let mut words = Vec::with_capacity(layout.template.len() + page_words);
        words.extend_from_slice(&layout.template);
        words.resize(layout.template.len() + page_words, 0);
        Self {
            clock: None,
            counted_to: Nanos::MIN,
            cleared_at: Nanos::MIN,
            is_excluded: false,
            next_timer: Nanos::MAX,
            last_timer: Nanos::MIN,
            words: words.into(),
            overflow: None,
        }
    }

    /// The values that the model's expressions keep between events.
    pub fn registers(&self, layout: &KeyLayout) -> &[f64] {
        bytemuck::cast_slice(&self.words[layout.registers.clone()])
    }

    pub fn registers_mut(&mut self, layout: &KeyLayout) -> &mut [f64] {
        bytemuck::cast_slice_mut(&mut self.words[layout.registers.clone()])
    }

    #[inline]
    pub fn intervals(&self) -> &[LabelInterval] {
        self.overflow.as_ref().map_or(&[], |overflow| &overflow.intervals)
    }

    pub fn intervals_mut(&mut self) -> &mut Vec<LabelInterval> {
        &mut self.overflow.get_or_insert_default().intervals
    }

    /// Returns the filter cells and the registers to their initial values.
    pub fn reset_cells(&mut self, layout: &KeyLayout) {
        self.words[..layout.template.len()].copy_from_slice(&layout.template);
    }

    /// Takes the filter region of `other`, and keeps its own evidence region.
    pub fn copy_filter_from(&mut self, layout: &KeyLayout, other: &Self) {
        let filter = ..layout.statistics.end;
        self.words[filter].copy_from_slice(&other.words[filter]);
    }

    /// Whether the same later events would give the same results from both states: the evidence
    /// regions are equal, and the filter regions are equal within rounding.
    pub fn has_converged_with(&self, other: &Self, layout: &KeyLayout) -> bool {
        let statistics = layout.statistics.clone();
        let is_close = |(&a, &b): (&u64, &u64)| {
            let (x, y) = (f64::from_bits(a), f64::from_bits(b));
            a == b || (x - y).abs() <= STATISTIC_TOLERANCE * x.abs().max(1.0)
        };
        self.clock == other.clock
            && self.counted_to == other.counted_to
            && self.cleared_at == other.cleared_at
            && self.is_excluded == other.is_excluded
            && self.words[..statistics.start] == other.words[..statistics.start]
            && are_equal_padded(&self.words[statistics.end..], &other.words[statistics.end..])
            && self.words[statistics.clone()].iter().zip(&other.words[statistics]).all(is_close)
            && self.has_same_overflow(other)
    }

    fn has_same_overflow(&self, other: &Self) -> bool {
        if self.overflow.is_none() && other.overflow.is_none() {
            return true;
        }
        self.intervals() == other.intervals()
            && self.later_pages().len() == other.later_pages().len()
            && self
                .later_pages()
                .iter()
                .zip(other.later_pages())
                .all(|(a, b)| a.0 == b.0 && are_equal_padded(&a.1, &b.1))
            && self.iter_likelihoods().eq(other.iter_likelihoods())
    }

    #[inline]
    pub(super) fn later_pages(&self) -> &[(usize, Vec<u64>)] {
        self.overflow.as_ref().map_or(&[], |overflow| &overflow.pages)
    }

    fn iter_likelihoods(&self) -> impl Iterator<Item = (&NodeId, &Vec<f64>)> {
        let all = self.overflow.iter().flat_map(|overflow| &overflow.likelihoods);
        all.filter(|(_, likelihood)| !likelihood.is_empty())
    }

    /// The approximate memory of a checkpoint, in bytes. It depends on the state's value alone, so
    /// a restored engine evicts the same history as the one that was stored.
    pub fn estimate_bytes(&self, layout: &KeyLayout) -> usize {
        const ALLOCATION_OVERHEAD: usize = 32;
        let first_page_words = layout.pages.first().map_or(1, |page| page.word_count);
        let mut word_count = layout.template.len() + first_page_words;
        for (page_index, _) in self.later_pages() {
            word_count += layout.pages[*page_index].word_count;
        }
        for (_, likelihood) in self.iter_likelihoods() {
            word_count += likelihood.len() + 6;
        }
        size_of::<Self>() + ALLOCATION_OVERHEAD + 8 * word_count + size_of_val(self.intervals())
    }

    /// Loads a word from each cache line of a small record, for prefetching.
    #[inline]
    pub fn touch_record(&self) -> u64 {
        let lines = self.words.iter().step_by(8).take(8);
        lines.chain(self.words.last()).fold(0, |sum, word| sum ^ word)
    }
}

/// Compares two pages, of which one can lack the zeroed slots of nodes that were added later.
fn are_equal_padded(a: &[u64], b: &[u64]) -> bool {
    let length = a.len().min(b.len());
    a[..length] == b[..length] && a[length..].iter().chain(&b[length..]).all(|&word| word == 0)
}
