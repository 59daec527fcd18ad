//! The order in which one key's readings and standing labels will expire.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::engine::state::Readings;
use crate::network::{Nanos, Network, NodeId};

/// In a model of so few nodes, scanning the readings is quicker than keeping a queue.
const MAX_SCANNED_NODES: usize = 12;

/// A queue with at most one item for each node. A reading that was renewed is queued again when its
/// old deadline comes up.
#[derive(Debug)]
pub struct Expiries {
    queue: BinaryHeap<Reverse<(Nanos, NodeId)>>,
    /// By node. It is empty if the readings are scanned.
    is_queued: Vec<bool>,
    /// The queue must be rebuilt before it is read.
    is_stale: bool,
}

impl Expiries {
    pub fn new(network: &Network) -> Self {
        let node_count = network.ids().len();
        let uses_queue = network.reads_time() && node_count > MAX_SCANNED_NODES;
        let is_queued = if uses_queue { vec![false; node_count] } else { Vec::new() };
        Self { queue: BinaryHeap::new(), is_queued, is_stale: true }
    }

    /// Needed when the readings are replaced, or one expires sooner than its predecessor.
    #[inline]
    pub fn invalidate(&mut self) {
        self.is_stale = true;
    }

    /// Notes that `node` has a new reading or label.
    #[inline]
    pub fn add_node(&mut self, network: &Network, readings: Readings, node: NodeId) {
        if !self.is_stale
            && self.is_queued.get(node.index()) == Some(&false)
            && let Some(deadline) = readings.get_deadline(network, node)
        {
            self.is_queued[node.index()] = true;
            self.queue.push(Reverse((deadline, node)));
        }
    }

    /// The earliest deadline among `readings`, with its node.
    #[inline]
    pub fn find_next(&mut self, network: &Network, readings: Readings) -> Option<(Nanos, NodeId)> {
        if !self.is_queued.is_empty() {
            return self.peek_queue(network, readings);
        }
        let mut earliest = None;
        for node in readings.standing_nodes() {
            if let Some(deadline) = readings.get_deadline(network, node)
                && earliest.is_none_or(|(earliest, _)| deadline < earliest)
            {
                earliest = Some((deadline, node));
            }
        }
        earliest
    }

    fn peek_queue(&mut self, network: &Network, readings: Readings) -> Option<(Nanos, NodeId)> {
        if std::mem::take(&mut self.is_stale) {
            for Reverse((_, node)) in self.queue.drain() {
                self.is_queued[node.index()] = false;
            }
            for node in readings.standing_nodes() {
                self.add_node(network, readings, node);
            }
        }
        loop {
            let Reverse((deadline, node)) = *self.queue.peek()?;
            if readings.get_deadline(network, node) == Some(deadline) {
                return Some((deadline, node));
            }
            self.queue.pop();
            self.is_queued[node.index()] = false;
            self.add_node(network, readings, node);
        }
    }
}
