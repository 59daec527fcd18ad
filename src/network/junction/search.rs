//! Looking for the junction tree with the least work.

use itertools::Itertools;

use super::{Junction, Role, Step, anneal, contract, leaves, order, slow_paths};
use crate::network::{Fault, Network, NodeId};

/// About how many elementary operations may go into looking for a better order.
const SEARCH_EFFORT: usize = 4_000_000;
const MOST_ATTEMPTS: u64 = 120;

impl Junction {
    /// Tries several orders of elimination, and keeps the tree with the least work.
    /// The `slow` paths are contracted, if there is memory for that.
    pub(in crate::network) fn new(network: &Network, slow: &[bool]) -> Result<Self, Fault> {
        match Self::search(network, Vec::new(), slow, SEARCH_EFFORT) {
            Err(_) if !slow.is_empty() => Self::new(network, &[]),
            outcome => outcome,
        }
    }

    /// A tree for only the `needed` nodes and their ancestors, if that is much smaller than this
    /// one. The rest are barren: with no reading on them or beneath them, they change no belief.
    pub fn part(&self, network: &Network, needed: &[NodeId]) -> Option<Self> {
        let (mut left_out, mut pending) = (vec![true; network.ids().len()], needed.to_vec());
        while let Some(node) = pending.pop() {
            if std::mem::take(&mut left_out[node.index()]) {
                pending.extend(&network[node].parents);
            }
        }
        let is_barren = |step: &&Step| matches!(step.role, Role::Hub(node) | Role::Port(node) if left_out[node.index()]);
        self.steps.iter().find(is_barren)?;
        let part = Self::search(network, left_out, &slow_paths(network), SEARCH_EFFORT / 10).ok();
        part.filter(|part| {
            part.steps.len() < self.steps.len() * 7 / 8 || part.work < self.work / 2.0
        })
    }

    fn search(
        network: &Network,
        left_out: Vec<bool>,
        slow: &[bool],
        most_effort: usize,
    ) -> Result<Self, Fault> {
        let leaves = leaves::leaves(network, left_out, slow);
        let limit = network.max_memory_mb as f64 * 1e6;
        let (mut best, mut effort): (Option<Self>, _) = (None, 0);
        let mut least_bad: Option<Vec<usize>> = None;
        for attempt in 0..MOST_ATTEMPTS {
            match order::eliminate(&leaves, attempt, limit, &mut effort) {
                Ok(order) => {
                    let tree = contract::contract(&leaves, &order);
                    effort += 100 * tree.steps.len();
                    best = best.filter(|best| best.work <= tree.work).or(Some(tree));
                }
                Err(clique) => {
                    let smaller = |other: &Vec<usize>| leaves.cells(other) <= leaves.cells(&clique);
                    least_bad = least_bad.filter(smaller).or(Some(clique));
                }
            }
            // More search is not worth more than a few thousand events would cost.
            let worth = best.as_ref().map_or(f64::MAX, |best| 100.0 * best.work);
            // A polytree has one best tree, which any order finds.
            if (attempt >= 2 || network.is_polytree())
                && (effort > most_effort || effort as f64 > worth || network.is_polytree())
            {
                break;
            }
        }
        let (clique, bytes) = match best {
            Some(tree) if tree.bytes <= limit => {
                // A polytree's tree is the best already, and a contracted path must keep its balance.
                let may_improve = !network.is_polytree()
                    && !tree.variables.iter().any(|variable| variable.is_slow);
                let rotations = (tree.work * 5.0).min(most_effort as f64 / 4.0) as usize;
                let annealed =
                    may_improve.then(|| anneal::anneal(&tree, network, rotations)).flatten();
                return Ok(annealed.filter(|annealed| annealed.bytes <= limit).unwrap_or(tree));
            }
            Some(tree) => (tree.largest, format!("{:.0} MB", tree.bytes / 1e6)),
            None => (least_bad.unwrap_or_default(), "far more memory".into()),
        };
        let nodes = leaves.nodes(&clique);
        let message = format!(
            "exact inference would need {bytes}, and the limit is {} MB: loops tie together these {} \
             nodes, which have {:.3e} joint states: {}. Remove links or states among them, or raise \
             `max_memory_mb`",
            network.max_memory_mb,
            nodes.len(),
            leaves.cells(&clique),
            nodes.chunks(8).take(8).map(|some| network.listing(some)).join(", "),
        );
        Err(Fault::too_large(&["nodes", &network[nodes[0]].name], message))
    }
}
