//! From an order of elimination to a binary tree of products.

use std::collections::BTreeSet;

use super::{Junction, Role, Step};

/// How many of the smallest waiting messages are considered as a partner for the smallest of all.
const CANDIDATES: usize = 16;

/// Joins the leaves' roots.
pub(super) fn contract(leaves: &Junction, order: &[usize]) -> Junction {
    let mut tree = leaves.clone();
    order.iter().enumerate().for_each(|(at, &variable)| tree.variables[variable].position = at);
    // For each variable, the steps that mention it and have no parent yet.
    let mut mentions = vec![BTreeSet::new(); order.len()];
    for root in std::mem::take(&mut tree.roots) {
        if matches!(tree.steps[root].role, Role::Join(_)) {
            tree.steps[root].scope = tree.union([root, root]);
        }
        tree.steps[root].scope.iter().for_each(|&variable| _ = mentions[variable].insert(root));
    }
    let mut depths = vec![0; tree.steps.len()];
    for &variable in order {
        // Small before large, and among equals shallow before deep, which balances the tree.
        let rank = |tree: &Junction, depths: &[u32], step: usize| {
            (tree.cells(&tree.steps[step].scope).to_bits(), depths[step], step)
        };
        let mut waiting: BTreeSet<_> =
            mentions[variable].iter().map(|&s| rank(&tree, &depths, s)).collect();
        while let Some((_, _, first)) = waiting.pop_first() {
            let size =
                |other: &&(u64, u32, usize)| tree.cells(&tree.union([first, other.2])).to_bits();
            let Some(&partner) = waiting.iter().take(CANDIDATES).min_by_key(size) else { break };
            waiting.remove(&partner);
            let (pair, joined) = ([first, partner.2], tree.steps.len());
            let mut scope = tree.union(pair);

            scope.retain(|&variable| {
                pair.iter().for_each(|step| _ = mentions[variable].remove(step));
                !mentions[variable].is_empty() && mentions[variable].insert(joined)
            });
            tree.roots.extend(scope.is_empty().then_some(joined));
            tree.steps.push(Step { role: Role::Join(pair), scope });
            depths.push(depths[first].max(partner.1) + 1);
            waiting.insert(rank(&tree, &depths, joined));
        }
    }
    tree.measure();
    tree
}
