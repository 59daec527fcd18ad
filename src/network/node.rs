//! One variable of the network.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Domain, Family, Noisy, Normal, Timing};
use crate::text::Name;

/// A node's position in its [`Network`](super::Network). Adding nodes never changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub(crate) u32);

impl NodeId {
    /// The position, counting from zero.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A variable and the shape of its table.
#[derive(Clone, Debug)]
pub struct Node {
    /// The name that events and replies use.
    pub name: Name,
    /// The nodes that this one depends on.
    pub parents: SmallVec<[NodeId; 4]>,
    /// Its states and bins. Nodes that have the same ones share them.
    pub domain: Arc<Domain>,
    /// Whether its value is the truth for learning, and never a reading.
    pub label: bool,
    /// How it depends on its parents.
    pub family: Family,
    /// Whether all keys learn into the same counts.
    pub shared: bool,
    /// Whether it learns each key's own counts on a prior that the other keys give.
    pub pooled: bool,
    /// Whether some cell of its table cannot happen.
    pub has_zero: bool,
    /// The state that a value is taken for if it names none.
    pub otherwise: Option<u32>,
    /// Behind one thin pointer, since most nodes have none.
    pub(super) seen: Option<Arc<Vec<f64>>>,
    pub(super) timing: Option<Arc<Timing>>,
    pub(super) width: u32,
    pub(super) rows: u32,
    pub(super) prior_at: u32,
}

impl Node {
    /// Whether its rows are learning rows.
    #[inline]
    pub fn learns(&self) -> bool {
        matches!(self.family, Family::Dirichlet | Family::Normal(_))
    }

    /// Its parameters, if it is a normal node.
    #[inline]
    pub fn normal(&self) -> Option<&Normal> {
        if let Family::Normal(normal) | Family::FixedNormal(normal) = &self.family {
            Some(normal)
        } else {
            None
        }
    }

    /// Whether it reads a number with no bins. It then has one state, which means nothing.
    #[inline]
    pub fn is_normal(&self) -> bool {
        self.normal().is_some()
    }

    /// Whether it is also a root, and so bears on no belief.
    #[inline]
    pub(crate) fn is_lone_normal(&self) -> bool {
        self.is_normal() && self.parents.is_empty()
    }

    /// Its parameters, if it is a noisy-OR or noisy-MAX node.
    pub(crate) fn noisy(&self) -> Option<&Noisy> {
        if let Family::NoisyMax(noisy) = &self.family { Some(noisy) } else { None }
    }

    /// Its settings for time, forgetting and noise.
    #[inline]
    pub(crate) fn timing(&self) -> Timing {
        self.timing.as_deref().copied().unwrap_or_default()
    }

    /// How many states it has.
    #[inline]
    pub fn width(&self) -> usize {
        self.width as usize
    }

    /// How many rows its table has: one for each combination of its parents' states.
    #[inline]
    pub fn rows(&self) -> usize {
        self.rows as usize
    }
}
