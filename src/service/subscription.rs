//! Which of other clients' updates a subscriber wants.

use std::collections::HashSet;

use crate::engine::{Code, Result};
use crate::network::{Network, NodeId};
use crate::text::{Name, quoted};

/// A filter on updates. It holds names, so it lasts through a reload of the model.
#[derive(Clone, Debug, Default)]
pub struct Subscription {
    pub(super) keys: Option<HashSet<Name>>,
    /// The nodes to show, if not all.
    pub nodes: Option<foldhash::HashSet<Name>>,
}

impl Subscription {
    pub fn new(
        network: &Network,
        keys: Option<HashSet<Name>>,
        nodes: Option<Vec<NodeId>>,
    ) -> Result<Self> {
        let watched: foldhash::HashSet<_> = nodes
            .iter()
            .flat_map(|_| network.watched().iter().chain(network.watched_normals()))
            .collect();
        if let Some(&node) = nodes.iter().flatten().find(|node| !watched.contains(node)) {
            return Err(Code::BadOp.because(format!(
                "updates have no belief in {}, because it is not watched; add it to `watch`",
                quoted(&network[node].name)
            )));
        }
        let names =
            |nodes: Vec<NodeId>| nodes.iter().map(|&node| network[node].name.clone()).collect();
        Ok(Self { keys, nodes: nodes.map(names) })
    }

    pub fn has_key(&self, key: Option<&str>) -> bool {
        self.keys.as_ref().is_none_or(|keys| key.is_some_and(|key| keys.contains(key)))
    }
}
