//! Typed access to the readings of a record, and to the labels that stand under `count_per`.
//!
//! The slot of a node with no value is all zeros, so equal states have equal words. The one exception
//! is an explicit withdrawal, which keeps its time so that an older reading cannot replace it.

use super::layout::{KeyLayout, PAGE_NODES, SLOT_HEADER_WORDS};
use super::record::StreamState;
use crate::network::{Nanos, Network, NodeId};
use crate::propagate::Finding;

/// The kinds of value, in the high half of a slot's first word. The low half is the state.
const STATE: u64 = 1 << 32;
const MEASURED: u64 = 2 << 32;
const NUMBERS: u64 = 3 << 32;
const VIRTUAL: u64 = 4 << 32;
const LABEL: u64 = 5 << 32;
const KIND_MASK: u64 = !(u32::MAX as u64);

/// The offsets within a slot.
const SEQ: usize = 1;
const TIME: usize = 2;

/// A label that stands for counting by time, until the next one or until its interval ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StandingLabel {
    pub state: usize,
    pub time: Nanos,
    pub until: Option<Nanos>,
}

/// A read-only view of one state's readings.
#[derive(Clone, Copy)]
pub struct Readings<'a> {
    layout: &'a KeyLayout,
    state: &'a StreamState,
}

impl<'a> Readings<'a> {
    /// The words of a page, which are empty if it is not allocated.
    #[inline]
    fn get_page(self, page_index: usize) -> &'a [u64] {
        if page_index == 0 {
            return &self.state.words[self.layout.first_page_offset()..];
        }
        let pages = self.state.later_pages();
        find_page(pages, page_index).map_or(&[], |position| &pages[position].1)
    }

    /// A node's slot and the words after it, if its page has them.
    #[inline]
    fn get_slot(self, node: NodeId) -> Option<(&'a [u64; SLOT_HEADER_WORDS], &'a [u64])> {
        let offset = self.layout.slots[node.index()].offset as usize;
        self.get_page(node.index() / PAGE_NODES).get(offset..)?.split_first_chunk()
    }

    /// A node's reading. A label has none.
    #[inline]
    pub fn get_finding(self, node: NodeId) -> Finding<'a> {
        match self.get_slot(node) {
            Some((header, _)) if header[0] & KIND_MASK == STATE => {
                Finding::State(header[0] as u32 as usize)
            }
            Some((header, rest)) if header[0] != 0 => {
                self.get_numeric_finding(node, header[0], rest)
            }
            _ => Finding::Nothing,
        }
    }

    fn get_numeric_finding(self, node: NodeId, first_word: u64, rest: &'a [u64]) -> Finding<'a> {
        let number_count = self.layout.slots[node.index()].number_count as usize;
        let numbers = bytemuck::cast_slice(&rest[..number_count]);
        match (first_word & KIND_MASK, &self.state.overflow) {
            (MEASURED, _) => Finding::Measured(first_word as u32 as usize, numbers),
            (NUMBERS, _) => Finding::Numbers(numbers),
            (VIRTUAL, Some(overflow)) => Finding::Likelihood(&overflow.likelihoods[&node]),
            _ => Finding::Nothing,
        }
    }

    /// The state that a reading or a standing label puts a node in.
    #[inline]
    pub fn get_known_state(self, node: NodeId) -> Option<usize> {
        let (&[first_word, ..], _) = self.get_slot(node)?;
        (first_word != 0 && first_word != VIRTUAL).then_some(first_word as u32 as usize)
    }

    pub fn get_label(self, node: NodeId) -> Option<StandingLabel> {
        let (header, rest) = self.get_slot(node)?;
        (header[0] & KIND_MASK == LABEL).then(|| StandingLabel {
            state: header[0] as u32 as usize,
            time: header[TIME] as Nanos,
            until: Some(rest[0] as Nanos).filter(|&until| until != Nanos::MAX),
        })
    }

    /// The `seq` of the event that gave a node its reading, if it has one.
    #[inline]
    pub fn get_seq(self, node: NodeId) -> Option<u64> {
        self.get_slot(node).filter(|(header, _)| header[0] != 0).map(|(header, _)| header[SEQ])
    }

    /// The time of a node's reading or explicit withdrawal, or else zero.
    #[inline]
    pub fn get_time(self, node: NodeId) -> Nanos {
        self.get_slot(node).map_or(0, |(header, _)| header[TIME] as Nanos)
    }

    /// The first instant at which a node's reading or label no longer stands, if it expires.
    #[inline]
    pub fn get_deadline(self, network: &Network, node: NodeId) -> Option<Nanos> {
        let (header, rest) = self.get_slot(node).filter(|(header, _)| header[0] != 0)?;
        if header[0] & KIND_MASK == LABEL && rest[0] as Nanos != Nanos::MAX {
            return Some(rest[0] as Nanos);
        }
        Some((header[TIME] as Nanos).saturating_add(network[node].timing().ttl?))
    }

    /// The nodes whose bits `select_bits` leaves set. It takes a page's index and presence bitmap.
    #[inline]
    fn select_nodes(
        self,
        select_bits: impl Fn(usize, u64) -> u64 + Clone,
    ) -> impl Iterator<Item = NodeId> + Clone {
        let mut bits = select_bits(0, self.state.words[self.layout.first_page_offset()]);
        let mut first_node = 0;
        let mut pages = self.state.later_pages().iter();
        std::iter::from_fn(move || {
            while bits == 0 {
                let (page_index, words) = pages.next()?;
                bits = select_bits(*page_index, words[0]);
                first_node = (page_index * PAGE_NODES) as u32;
            }
            let node = NodeId(first_node + bits.trailing_zeros());
            bits &= bits - 1;
            Some(node)
        })
    }

    #[inline]
    fn get_label_mask(self, page_index: usize) -> u64 {
        self.layout.pages.get(page_index).map_or(0, |page| page.label_mask)
    }

    /// The nodes that have a reading, in ascending order.
    #[inline]
    pub fn nodes(self) -> impl Iterator<Item = NodeId> + Clone {
        self.select_nodes(move |page_index, bits| bits & !self.get_label_mask(page_index))
    }

    /// The nodes that have a reading or a standing label, in ascending order.
    #[inline]
    pub fn standing_nodes(self) -> impl Iterator<Item = NodeId> + Clone {
        self.select_nodes(|_, bits| bits)
    }

    /// The nodes that have a standing label, in ascending order.
    pub fn label_nodes(self) -> impl Iterator<Item = NodeId> + Clone {
        self.select_nodes(move |page_index, bits| bits & self.get_label_mask(page_index))
    }

    /// The nodes that have a value here and none in `other`.
    #[inline]
    pub fn nodes_missing_from(self, other: Self) -> impl Iterator<Item = NodeId> + Clone {
        self.select_nodes(move |page_index, bits| {
            bits & !other.get_page(page_index).first().copied().unwrap_or(0)
        })
    }

    /// The nodes that have a reading or the time of an explicit withdrawal, in ascending order.
    pub fn mentioned_nodes(self) -> impl Iterator<Item = NodeId> {
        let node_count = self.layout.slots.len();
        let allocated = self.select_nodes(|_, _| u64::MAX);
        allocated.take_while(move |node| node.index() < node_count).filter(move |&node| {
            self.get_slot(node).is_some_and(|(header, _)| {
                header[0] & KIND_MASK != LABEL && (header[0] != 0 || header[TIME] != 0)
            })
        })
    }

    /// Each reading with its node, in ascending order.
    #[inline]
    pub fn findings(self) -> impl Iterator<Item = (NodeId, Finding<'a>)> {
        self.nodes().map(move |node| (node, self.get_finding(node)))
    }

    /// The number of readings and standing labels.
    pub fn count_standing(self) -> usize {
        let later = self.state.later_pages().iter().map(|(_, words)| words[0].count_ones());
        (self.get_page(0)[0].count_ones() + later.sum::<u32>()) as usize
    }
}

/// The position of a page among the later pages, or else where it would be inserted.
#[inline]
fn find_page(pages: &[(usize, Vec<u64>)], page_index: usize) -> Result<usize, usize> {
    // A key that has read all of a large model has every page.
    match pages.get(page_index - 1) {
        Some((index, _)) if *index == page_index => Ok(page_index - 1),
        _ => pages.binary_search_by_key(&page_index, |(index, _)| *index),
    }
}

impl StreamState {
    #[inline]
    pub fn readings<'a>(&'a self, layout: &'a KeyLayout) -> Readings<'a> {
        Readings { layout, state: self }
    }

    /// The words of a page, which is allocated or extended to its full size if need be.
    #[inline]
    fn get_page_mut(&mut self, layout: &KeyLayout, page_index: usize) -> &mut [u64] {
        let start = layout.first_page_offset();
        if page_index == 0 && self.words.len() == start + layout.pages[0].word_count {
            return &mut self.words[start..];
        }
        self.allocate_page(layout, page_index)
    }

    fn allocate_page(&mut self, layout: &KeyLayout, page_index: usize) -> &mut [u64] {
        let word_count = layout.pages[page_index].word_count;
        if page_index == 0 {
            let mut words = std::mem::take(&mut self.words).into_vec();
            words.resize(layout.first_page_offset() + word_count, 0);
            self.words = words.into();
            return &mut self.words[layout.first_page_offset()..];
        }
        let pages = &mut self.overflow.get_or_insert_default().pages;
        let position = find_page(pages, page_index).unwrap_or_else(|position| {
            pages.insert(position, (page_index, Vec::new()));
            position
        });
        let words = &mut pages[position].1;
        words.resize(word_count, 0);
        words
    }

    /// Sets a slot's header and its presence bit, and returns its numbers.
    #[inline(always)]
    fn write_slot(
        &mut self,
        layout: &KeyLayout,
        node: NodeId,
        header: [u64; SLOT_HEADER_WORDS],
    ) -> &mut [u64] {
        let slot = layout.slots[node.index()];
        if self.overflow.is_some() {
            self.clear_likelihood(layout, node);
        }
        let page = self.get_page_mut(layout, node.index() / PAGE_NODES);
        let bit = 1 << (node.index() % PAGE_NODES);
        page[0] = if header[0] == 0 { page[0] & !bit } else { page[0] | bit };
        let words = &mut page[slot.offset as usize..];
        let (old_header, rest) = words.split_first_chunk_mut().expect("the page has its full size");
        *old_header = header;
        &mut rest[..slot.number_count as usize]
    }

    #[inline]
    fn clear_likelihood(&mut self, layout: &KeyLayout, node: NodeId) {
        if self.overflow.as_ref().is_some_and(|overflow| !overflow.likelihoods.is_empty())
            && self.readings(layout).get_slot(node).is_some_and(|(header, _)| header[0] == VIRTUAL)
            && let Some(overflow) = &mut self.overflow
            && let Some(likelihood) = overflow.likelihoods.get_mut(&node)
        {
            likelihood.clear();
        }
    }

    /// Gives a node a reading. [`Finding::Nothing`] withdraws it and keeps `time`, unless that is zero.
    #[inline]
    pub fn set_reading(
        &mut self,
        layout: &KeyLayout,
        node: NodeId,
        finding: Finding,
        seq: u64,
        time: Nanos,
    ) {
        if let Finding::State(state) = finding {
            let numbers = self.write_slot(layout, node, [STATE | state as u64, seq, time as u64]);
            if !numbers.is_empty() {
                numbers.fill(0);
            }
        } else {
            self.set_other_reading(layout, node, finding, [seq, time as u64]);
        }
    }

    fn set_other_reading(
        &mut self,
        layout: &KeyLayout,
        node: NodeId,
        finding: Finding,
        [seq, time]: [u64; 2],
    ) {
        match finding {
            Finding::State(_) => unreachable!("`set_reading` writes a state itself"),
            Finding::Measured(bin, logs) => self
                .write_slot(layout, node, [MEASURED | bin as u64, seq, time])
                .copy_from_slice(bytemuck::cast_slice(logs)),
            Finding::Numbers(values) => self
                .write_slot(layout, node, [NUMBERS, seq, time])
                .copy_from_slice(bytemuck::cast_slice(values)),
            Finding::Likelihood(likelihood) => {
                self.write_slot(layout, node, [VIRTUAL, seq, time]).fill(0);
                let likelihoods = &mut self.overflow.get_or_insert_default().likelihoods;
                likelihoods.entry(node).or_default().extend_from_slice(likelihood);
            }
            Finding::Nothing => {
                self.write_slot(layout, node, [0, 0, time]).fill(0);
                self.free_page_if_blank(node.index() / PAGE_NODES);
            }
        }
    }

    fn free_page_if_blank(&mut self, page_index: usize) {
        if page_index > 0
            && let Some(overflow) = &mut self.overflow
            && let Ok(position) = find_page(&overflow.pages, page_index)
            && overflow.pages[position].1.iter().all(|&word| word == 0)
        {
            overflow.pages.remove(position);
        }
    }

    /// Gives a label node a standing label, or with `None` removes it.
    pub fn set_label(&mut self, layout: &KeyLayout, node: NodeId, label: Option<StandingLabel>) {
        match label {
            Some(StandingLabel { state, time, until }) => {
                let numbers = self.write_slot(layout, node, [LABEL | state as u64, 0, time as u64]);
                numbers[0] = until.unwrap_or(Nanos::MAX) as u64;
            }
            None => self.set_reading(layout, node, Finding::Nothing, 0, 0),
        }
    }
}
