//! Questions about a network's graph.

use super::{Fault, Network, NodeId};
use crate::text::quoted;

impl Network {
    /// Every node, each after its parents.
    pub fn parents_first(&self) -> Vec<NodeId> {
        self.sorted().expect("a network has no cycle")
    }

    /// A depth-first search up the parent links, on a stack of its own.
    pub(super) fn sorted(&self) -> Result<Vec<NodeId>, Fault> {
        let (mut entered, mut done) =
            (vec![false; self.nodes.len()], vec![false; self.nodes.len()]);
        let (mut path, mut order) = (Vec::new(), Vec::with_capacity(self.nodes.len()));
        for start in self.ids() {
            path.extend((!done[start.index()]).then_some(start));
            while let Some(&node) = path.last() {
                entered[node.index()] = true;
                match self[node].parents.iter().find(|parent| !done[parent.index()]) {
                    Some(&parent) if entered[parent.index()] => {
                        return Err(self.cycle(&path, parent));
                    }
                    Some(&parent) => path.push(parent),
                    None => {
                        done[node.index()] = true;
                        order.extend(path.pop());
                    }
                }
            }
        }
        Ok(order)
    }

    fn cycle(&self, path: &[NodeId], first: NodeId) -> Fault {
        let around = path.iter().rev().take_while(|&&node| node != first);
        let mut names: Vec<_> = around.take(12).map(|&node| quoted(&self[node].name)).collect();
        names.insert(0, quoted(&self[first].name));
        names.extend((names.len() > 12).then(|| "...".into()));
        let message = format!("the parents form a cycle: {} -> {}", names.join(" -> "), names[0]);
        Fault::new(&["nodes", &self[first].name, "parents"], message)
    }

    /// Whether the graph has no cycle even when its links are taken as undirected.
    pub fn is_polytree(&self) -> bool {
        self.polytree
    }

    /// Union-find: a link between two nodes that are already connected closes a loop.
    pub(super) fn has_loop(&self) -> bool {
        let mut leaders = Vec::from_iter(0..self.nodes.len());
        let mut links =
            self.ids().flat_map(|id| self[id].parents.iter().map(move |&parent| [id, parent]));
        links.any(|link| {
            let [first, second] = link.map(|node| {
                let mut at = node.index();
                while leaders[at] != at {
                    leaders[at] = leaders[leaders[at]];
                    at = leaders[at];
                }
                at
            });
            leaders[first] = second;
            first == second
        })
    }
}
