//! The belief in a core node whose whole Markov blanket is observed.
//!
//! That is the usual case for a classifier whose sensors are linked. The evidence then reduces each
//! table that mentions the node to one number for each of its states, and no message is needed.

use smallvec::SmallVec;

use super::status::{NOTHING, Status};
use super::vectors::{Slot, Vectors};
use super::weight::NARROW_FLOOR;

/// The tables of a node and of its children.
#[derive(Debug)]
pub(super) struct Blanket(pub Vec<Factor>);

#[derive(Debug)]
pub(super) struct Factor {
    pub table: Slot,
    /// How far apart the node's states lie in it.
    pub stride: usize,
    /// The same for each other member of the family, by its vertex.
    pub others: SmallVec<[(u32, u32); 3]>,
    /// The child's vertex, if it is a leaf, and so says nothing without a finding.
    pub leaf: Option<u32>,
}

impl Blanket {
    /// Multiplies `belief` by each table, unless some of the blanket is not observed or `f64` will not do.
    pub fn multiply(&self, status: &[Status], vectors: &Vectors, belief: &mut [f64]) -> Option<()> {
        for factor in &self.0 {
            if factor.leaf.is_some_and(|leaf| status[leaf as usize].evidence == NOTHING) {
                continue;
            }
            let mut first = 0;
            for &(vertex, stride) in &factor.others {
                first += status[vertex as usize].state()? * stride as usize;
            }
            let (cells, mut is_exact) =
                (vectors.values(factor.table), vectors.floor(factor.table) > 0.0);
            for (state, value) in belief.iter_mut().enumerate() {
                let cell = cells[first + state * factor.stride];
                is_exact &= *value * cell >= NARROW_FLOOR || cell == 0.0 || *value == 0.0;
                *value *= cell;
            }
            is_exact.then_some(())?;
        }
        Some(())
    }
}
