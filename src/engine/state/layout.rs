//! The offset of every value in a key's record.
//!
//! ```text
//! | exact filter cells | filter statistics | expression registers | page 0 of the readings |
//! ```
//!
//! A page is a presence bitmap followed by the slots of 64 nodes. Later pages are allocated on first
//! use, so a key of a very large model pays only for the nodes near those that it has read.
//!
//! A new kind of filter reserves its cells in [`KeyLayout::new`]. Checkpoints, replay and the test
//! for convergence then cover it with no further code.

use std::ops::Range;

use crate::network::expression::NONE;
use crate::network::{Network, NodeId, Subject};

/// The number of nodes in a page, which is the width of its presence bitmap.
pub const PAGE_NODES: usize = 64;
/// A slot starts with its kind and state, its `seq` and its time.
pub const SLOT_HEADER_WORDS: usize = 3;
/// The word of a quiet alert.
pub const QUIET: u64 = i64::MIN as u64;
/// The word of a number that has no value.
pub const NO_VALUE: u64 = NONE.to_bits();

/// The location of one node's reading within its page.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub offset: u32,
    /// The number of words after the header: a normal node's value and regressors, a noisy
    /// measurement's log likelihoods, or the end of a label.
    pub number_count: u32,
}

#[derive(Clone, Copy, Debug)]
pub struct PageLayout {
    pub word_count: usize,
    /// The presence bits that belong to label nodes.
    pub label_mask: u64,
}

/// The offsets of a detector's cells. An alert's own state is at the offset of its index.
#[derive(Clone, Copy, Debug, Default)]
pub struct DetectorCells {
    /// The smoothed surprise, or the last value of a node that may be stuck.
    pub value: usize,
    /// Only for an alert on surprise.
    pub is_accepted: usize,
}

/// The cells of the root that has `dwell`. A probability takes two: its mantissa and its exponent.
#[derive(Clone, Debug, Default)]
pub struct DwellCells {
    /// The time of the event that left the belief.
    pub time: usize,
    pub prior: Range<usize>,
    pub belief: Range<usize>,
}

#[derive(Clone, Debug, Default)]
pub struct KeyLayout {
    pub(super) slots: Vec<Slot>,
    pub(super) pages: Vec<PageLayout>,
    pub(super) detectors: Vec<DetectorCells>,
    pub(super) dwell: DwellCells,
    /// The filter cells that are floating-point results. Those before them are compared exactly.
    pub(super) statistics: Range<usize>,
    pub(super) registers: Range<usize>,
    /// The initial words of the filter cells and the registers.
    pub(super) template: Vec<u64>,
}

impl KeyLayout {
    pub fn new(network: &Network) -> Self {
        let mut layout = Self::default();
        let alerts = network.alerts();
        layout.reserve_cells(alerts.len(), QUIET);
        layout.detectors = vec![DetectorCells::default(); alerts.len()];
        for (index, alert) in alerts.iter().enumerate() {
            match alert.subject {
                Subject::Stuck(_) => {
                    layout.detectors[index].value = layout.reserve_cells(1, NO_VALUE).start;
                }
                Subject::Surprise => {
                    layout.detectors[index].is_accepted = layout.reserve_cells(1, 0).start;
                }
                _ => {}
            }
        }
        if network.dwelling().is_some() {
            layout.dwell.time = layout.reserve_cells(1, 0).start;
        }

        let statistics_start = layout.template.len();
        for (index, alert) in alerts.iter().enumerate() {
            if alert.subject == Subject::Surprise {
                layout.detectors[index].value = layout.reserve_cells(1, NO_VALUE).start;
            }
        }
        if let Some((root, _)) = network.dwelling() {
            layout.dwell.prior = layout.reserve_cells(2 * network[root].width(), NO_VALUE);
            layout.dwell.belief = layout.reserve_cells(2 * network[root].width(), NO_VALUE);
        }
        layout.statistics = statistics_start..layout.template.len();

        layout.registers = layout.reserve_cells(network.program.cells(), NO_VALUE);
        for node in network.ids() {
            layout.append_slot(network, node);
        }
        layout
    }

    fn reserve_cells(&mut self, count: usize, initial: u64) -> Range<usize> {
        let start = self.template.len();
        self.template.resize(start + count, initial);
        start..start + count
    }

    /// Adds the slot of `node`, which must be the next one. Existing records stay valid, because
    /// a page grows when a slot past its end is written.
    pub fn append_slot(&mut self, network: &Network, id: NodeId) {
        assert_eq!(id.index(), self.slots.len(), "slots are appended in node order");
        if id.index().is_multiple_of(PAGE_NODES) {
            self.pages.push(PageLayout { word_count: 1, label_mask: 0 });
        }
        let node = &network[id];
        let number_count = match node.normal() {
            Some(normal) => 1 + normal.follows.len(),
            None if node.label => 1,
            None if node.timing().noise.is_some() => node.width(),
            None => 0,
        };
        let page = &mut self.pages[id.index() / PAGE_NODES];
        self.slots.push(Slot { offset: page.word_count as u32, number_count: number_count as u32 });
        page.word_count += SLOT_HEADER_WORDS + number_count;
        page.label_mask |= u64::from(node.label) << (id.index() % PAGE_NODES);
    }

    /// The offset of page 0 in a record.
    pub(super) fn first_page_offset(&self) -> usize {
        self.template.len()
    }
}
