//! How much of a large network the plan has to cover.
//!
//! Most nodes of a published network never get a reading and are never asked about, yet they make
//! its cliques large. So the plan starts with only what the watched nodes need, and is made again
//! when another node comes up, until it is no longer much smaller than the whole.

use std::sync::Arc;

use crate::network::{Network, NodeId};
use crate::propagate::Plan;

/// A junction tree with less work than this, or for a polytree, is quick whatever it covers.
const MIN_WORK_TO_PRUNE: f64 = 2000.0;

/// Making a plan costs as much as many events, so after this many the whole network is taken.
const MAX_PLANS: usize = 64;

#[derive(Debug, Default)]
pub struct Coverage {
    /// Made when first needed, so that a run of added nodes compiles once.
    pub plan: Option<Arc<Plan>>,
    needed: Vec<NodeId>,
    plans: usize,
    pub is_whole: bool,
}

impl Coverage {
    pub fn get_plan(&mut self, network: &Network) -> &Arc<Plan> {
        self.plan.get_or_insert_with(|| {
            let junction = network.junction();
            let is_dense = junction.work > MIN_WORK_TO_PRUNE && !network.is_polytree();
            let prunes = is_dense && !self.is_whole && self.plans < MAX_PLANS;
            let alerts = network.alerts().iter().filter_map(|alert| alert.node());
            let others: Vec<_> = alerts.chain(network.dwelling().map(|(root, _)| root)).collect();
            let needed = [network.watched(), &self.needed, &others].concat();
            let part = prunes.then(|| junction.part(network, &needed)).flatten();
            self.plans += 1;
            self.is_whole = part.is_none();
            Arc::new(Plan::of_part(network, &part.map_or_else(|| junction.clone(), Arc::new)))
        })
    }

    /// Notes nodes that are about to be used, and says whether the plan leaves any out.
    #[inline]
    pub fn require_nodes(
        &mut self,
        network: &Network,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> bool {
        !self.is_whole && self.record_missing(network, nodes)
    }

    #[inline(never)]
    fn record_missing(
        &mut self,
        network: &Network,
        nodes: impl IntoIterator<Item = NodeId>,
    ) -> bool {
        let plan = self.get_plan(network).clone();
        let before = self.needed.len();
        self.needed.extend(nodes.into_iter().filter(|&node| !plan.covers(node)));
        self.needed.len() > before
    }
}
