//! Long paths along which a change does not fade.
//!
//! On most chains a reading stops mattering, to the last bit, within a few dozen links. Where the
//! links are certain or nearly so, every event would cost the whole path. Such paths join the core,
//! and their variables are eliminated in rounds, every other one at a time. That is tree
//! contraction (Delcher, Grove, Kasif and Pearl, 1996), and gives a junction tree of depth O(log n).

use itertools::Itertools;

use crate::network::{Network, Node, NodeId};

/// A path is slow if a change can travel this many links, times its states over [`FEW_STATES`].
const SLOW_LINKS: f64 = 128.0;

/// A contracted link costs the cube of its states, where a plain one costs the square.
const FEW_STATES: f64 = 8.0;
const MOST_STATES: usize = 16;

/// A change is lost in rounding once it has shrunk by e to this power.
const FADED: f64 = 37.0;

/// A noisy node's causes are a chain of certain links too.
pub(super) const MANY_CAUSES: usize = 16;

/// By node, whether it lies on a slow path. Empty if none does.
pub(in crate::network) fn slow_paths(network: &Network) -> Vec<bool> {
    // With many beliefs to give, an event costs a pass over the whole path anyway.
    if network.ids().len() < (SLOW_LINKS as usize).max(8 * network.watched().len()) {
        return Vec::new();
    }
    let is_small =
        |node: &Node| node.noisy().is_none() && node.width().max(node.rows()) <= MOST_STATES;
    let above = |id: NodeId| match network[id].parents[..] {
        [parent] if is_small(&network[id]) => Some(parent),
        _ => None,
    };
    let (mut surplus, mut is_slow) = (vec![0.0; network.ids().len()], Vec::new());
    for id in network.parents_first().into_iter().filter(|&id| !network.children(id).is_empty()) {
        let Some(parent) = above(id) else { continue };
        // The most by which any stretch that ends here fades less than a slow path may.
        let here = surplus[parent.index()] + FADED / SLOW_LINKS + persistence(network, id).ln();
        surplus[id.index()] = here.max(0.0);
        if here > FADED * (network[id].width() as f64 / FEW_STATES).max(1.0) {
            is_slow.resize(surplus.len(), false);
            let path = std::iter::successors(Some(id), |&node| above(node));
            _ = path
                .take_while(|node| !std::mem::replace(&mut is_slow[node.index()], true))
                .count();
        }
    }
    is_slow
}

/// The largest share of a change that can cross the link to a node: the greatest distance between
/// two rows of its table, which is Dobrushin's coefficient.
fn persistence(network: &Network, node: NodeId) -> f64 {
    let row = |row| {
        let counts = network.start(node, row);
        let total: f64 = counts.iter().sum();
        counts.into_iter().map(move |count| count / total)
    };
    let pairs = (0..network[node].rows()).array_combinations();
    let distance =
        |[a, b]: [usize; 2]| row(a).zip(row(b)).map(|(p, q)| (p - q).abs()).sum::<f64>() / 2.0;
    pairs.map(distance).fold(0.0, f64::max)
}
