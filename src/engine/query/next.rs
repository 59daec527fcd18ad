//! Which reading would tell most.

use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::process::{pending, present};
use crate::network::NodeId;
use crate::propagate::Finding;

/// Less information than this, in bits, is what rounding leaves of an exact zero.
const MIN_BITS: f64 = 1e-14;

/// Each candidate's mutual information with `target`, in bits, given the readings. Most first.
pub fn rank_readings(
    store: &mut KeyStore,
    name: Option<&str>,
    target: NodeId,
    among: Option<&[NodeId]>,
) -> Vec<(NodeId, f64)> {
    let covered = among.map_or_else(|| store.network.ids().collect(), Vec::from);
    store.cover_nodes(covered.into_iter().chain([target]));
    pending::finish_blocking_replays(store, name);
    let mut ranking = store.with_any_key(name, |key| {
        present::advance_to_present(key);
        let network = key.network;
        let is_unread = |&node: &NodeId| {
            node != target
                && !network[node].label
                && !network[node].is_normal()
                && key.readings().get_seq(node).is_none()
        };
        let candidates =
            among.map_or_else(|| key.plan().tour().filter(is_unread).collect(), Vec::from);
        compute_information(key, target, &candidates)
    });
    for (_, bits) in &mut ranking {
        if *bits < MIN_BITS {
            *bits = 0.0;
        }
    }
    ranking.sort_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    ranking
}

/// I(T; S) = Σₜ P(t) KL(P(S | t) ‖ P(S)), which needs one pass for each state of the target.
fn compute_information(
    key: &mut KeyContext,
    target: NodeId,
    candidates: &[NodeId],
) -> Vec<(NodeId, f64)> {
    let target_belief = key.compute_belief(target).to_vec();
    let propagator = key.propagator();
    let mut marginals = Vec::new();
    for &node in candidates {
        propagator.belief(node, &mut marginals);
    }
    let mut ranking: Vec<_> = candidates.iter().map(|&node| (node, 0.0)).collect();
    let mut conditional = Vec::new();
    for (state, weight) in target_belief.into_iter().enumerate().filter(|(_, weight)| *weight > 0.0)
    {
        propagator.set_finding(target, Finding::State(state));
        let mut marginals = marginals.iter();
        for (node, bits) in &mut ranking {
            conditional.clear();
            propagator.belief(*node, &mut conditional);
            let terms =
                conditional.iter().zip(marginals.by_ref()).filter(|(p, q)| **p > 0.0 && **q > 0.0);
            *bits += weight * terms.map(|(p, q)| p * (p.log2() - q.log2())).sum::<f64>();
        }
    }
    key.fleet.message_count += key.propagator().collect(|_, _, _, _| ());
    key.restore_findings([target]);
    ranking
}
