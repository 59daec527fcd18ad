//! From names that users give to nodes, states and rows, or to a message that says what was meant.

use super::{Network, NodeId, Spelled};
use crate::text::{Name, listing, nearest, quoted};

impl Network {
    /// The state of `node` that `name` names, or a message that says which it has.
    pub fn state(&self, node: NodeId, name: &str) -> Result<usize, String> {
        let (is_normal, domain, node) =
            (self[node].is_normal(), &self[node].domain, quoted(&self[node].name));
        if is_normal {
            return Err(format!(
                "{node} is a normal node, which has no states; give it `edges` in place of `family`"
            ));
        }
        domain.state_named(name).ok_or_else(|| {
            format!("{} is not a state of {node}; {}", quoted(name), domain.hint(name))
        })
    }

    /// The learning row of `node` for a state of each parent, or a message that says what is wrong.
    pub fn learning_row(&self, node: NodeId, given: &[(Name, Spelled)]) -> Result<usize, String> {
        let (name, parents) = (quoted(&self[node].name), &self[node].parents);
        if !self[node].learns() {
            return Err(format!(
                "{name} is fixed, so it has no learned rate; give it a `strength`"
            ));
        }
        let mismatch = || match parents.is_empty() {
            true => format!("{name} has no parents, so it takes no `given`"),
            false => format!("`given` must have a state for each of {}", self.listing(parents)),
        };
        if given.len() != parents.len() {
            return Err(mismatch());
        }
        parents.iter().try_fold(0, |row, &parent| {
            let (_, state) =
                given.iter().find(|(name, _)| *name == self[parent].name).ok_or_else(mismatch)?;
            Ok(row * self[parent].width() + self.state(parent, &state.0)?)
        })
    }

    /// The first few of these nodes' names, for a message.
    pub(crate) fn listing(&self, nodes: &[NodeId]) -> String {
        listing(nodes.iter().map(|&node| &self[node].name))
    }

    /// Says that no node has this name, and which one may have been meant.
    pub fn no_such_node(&self, name: &str) -> String {
        format!("no node is named {}; {}", quoted(name), self.node_hint([name]))
    }

    /// Offers the node nearest to one of `names`, or else lists some nodes.
    pub fn node_hint<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> String {
        // Only alphabetical neighbours are compared, so a typo costs no scan of a large model.
        const NEIGHBOURS: usize = 128;
        let folded = |id: &NodeId| self[*id].name.to_lowercase();
        let sorted = self.alphabetical.get_or_init(|| {
            let mut ids: Vec<_> = self.ids().collect();
            ids.sort_by_cached_key(folded);
            ids
        });
        let near = |name: &str| {
            let lower = name.to_lowercase();
            let at = sorted.partition_point(|id| folded(id).as_str() < lower.as_str());
            let around = sorted.iter().skip(at.saturating_sub(NEIGHBOURS));
            let names = around.take(2 * NEIGHBOURS).map(|id| self[*id].name.as_str());
            nearest(name, names)
        };
        match names.into_iter().find_map(near) {
            Some(name) => format!("did you mean {}?", quoted(name)),
            None => format!("the nodes are {}", listing(self.nodes.iter().map(|n| &n.name))),
        }
    }
}
