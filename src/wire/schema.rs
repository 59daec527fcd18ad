//! A network with all that reading and writing its lines takes, worked out once.

use std::sync::Arc;

use foldhash::HashMap;

use super::encode::Word;
use crate::input::Mapping;
use crate::network::{Network, NodeId};

#[derive(Debug)]
pub struct Schema {
    pub network: Arc<Network>,
    pub mapping: Mapping,
    /// Tells it from the schema of any other model, in this process or another.
    pub edition: u64,
    /// Each node's name and states as JSON, so that replies only copy them.
    words: Vec<(Word, Arc<[Word]>)>,
}

impl Schema {
    pub fn new(network: Arc<Network>) -> Arc<Self> {
        let mut domains = HashMap::<_, Arc<[Word]>>::default();
        let words = network.ids().map(|id| {
            let node = &network[id];
            let states = || node.domain.states().iter().map(|state| Word::new(state)).collect();
            let states = domains.entry(Arc::as_ptr(&node.domain)).or_insert_with(states);
            (Word::new(&node.name), states.clone())
        });
        let (words, mapping) = (words.collect(), Mapping::new(&network));
        Arc::new(Self { network, mapping, edition: fastrand::u64(..), words })
    }

    pub(super) fn name(&self, node: NodeId) -> &Word {
        &self.words[node.index()].0
    }

    pub(super) fn states(&self, node: NodeId) -> &[Word] {
        &self.words[node.index()].1
    }
}
