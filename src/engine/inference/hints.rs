//! Where to look first for the readings that an event contradicts. A wrong guess costs only time.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::network::{Network, NodeId};
use crate::propagate::{Plan, Propagator};

/// How many of the latest readings are remembered.
const MAX_RECENT_NODES: usize = 1024;

/// The most memory that a second propagator may take.
const MAX_PROBE_BYTES: usize = 256 << 20;

#[derive(Debug, Default)]
pub struct ConflictHints {
    recent: VecDeque<NodeId>,
    probe: Option<Box<Propagator>>,
}

impl ConflictHints {
    pub fn record_readings(&mut self, fresh: impl Iterator<Item = NodeId>) {
        for node in fresh {
            if self.recent.len() == MAX_RECENT_NODES {
                self.recent.pop_back();
            }
            self.recent.push_front(node);
        }
    }

    /// The nodes that were read last, and those that lie nearest to the `fresh` ones.
    pub fn list_candidates(
        &self,
        plan: &Plan,
        fresh: impl Iterator<Item = NodeId>,
        breadth: usize,
    ) -> Vec<NodeId> {
        let near = fresh.flat_map(|node| plan.around(node, breadth));
        let mut nodes: Vec<_> = self.recent.iter().copied().take(breadth).chain(near).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// A propagator with no findings, whose tables have the network's zeros.
    pub fn get_probe(&mut self, network: &Network, plan: &Arc<Plan>) -> Option<&mut Propagator> {
        let new = || {
            let mut probe = Propagator::new(plan.clone());
            for node in plan.tour() {
                for row in 0..network[node].rows() {
                    let possible = network.prior(node, row).iter().map(|&p| f64::from(p > 0.0));
                    probe.set_row(node, row, possible);
                }
            }
            Box::new(probe)
        };
        (plan.bytes() <= MAX_PROBE_BYTES).then(|| &mut **self.probe.get_or_insert_with(new))
    }
}
