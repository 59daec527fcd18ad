//! Noisy-OR and noisy-MAX nodes.
//!
//! Each parent, and a leak that stands for all other causes, independently pushes the node to some
//! level, and the node takes the highest. Noisy-OR is the case of two levels. Taking the maximum one
//! cause at a time gives a chain of small tables, whose size is linear in the number of parents.

use itertools::iproduct;

/// The parameters of a noisy node. Each distribution is by state of that node.
#[derive(Debug)]
pub struct Noisy {
    /// What happens with no cause at work.
    pub leak: Vec<f64>,
    /// For each parent and each of its states, what that cause alone would bring about.
    pub effects: Vec<Vec<Vec<f64>>>,
    /// Whether the level rises with the order of the states, so that the first means absent.
    pub rising: bool,
}

impl Noisy {
    /// The distribution of the higher of two independent levels.
    fn higher(&self, first: &[f64], second: &[f64]) -> Vec<f64> {
        let mut result = vec![0.0; first.len()];
        for (i, p) in first.iter().enumerate() {
            for (j, q) in second.iter().enumerate() {
                result[if self.rising { i.max(j) } else { i.min(j) }] += p * q;
            }
        }
        result
    }

    /// The row of the full table for these states of the parents.
    pub fn row(&self, states: impl Iterator<Item = usize>) -> Vec<f64> {
        let effects = self.effects.iter().zip(states).map(|(effects, state)| &effects[state]);
        effects.fold(self.leak.clone(), |level, effect| self.higher(&level, effect))
    }

    /// The table of the level after one more cause, given the level before it and that parent.
    /// The first link has the leak in place of a level before it.
    pub fn link(&self, cause: usize) -> Vec<f64> {
        let width = self.leak.len();
        let certain = |level| Vec::from_iter((0..width).map(|state| f64::from(state == level)));
        let before =
            if cause == 0 { vec![self.leak.clone()] } else { (0..width).map(certain).collect() };
        let rows = iproduct!(&before, &self.effects[cause]);
        rows.flat_map(|(level, effect)| self.higher(level, effect)).collect()
    }
}
