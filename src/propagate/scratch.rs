//! Room to compute a vector in, for each kind of number.

use super::vectors::{Slot, Vectors};
use super::weight::{Best, Weight, Wide};

/// Room to compute in.
#[derive(Debug)]
pub(super) struct Scratch {
    pub narrow: Vec<f64>,
    /// These grow on first use, which for most networks is never.
    pub wide: Vec<Wide>,
    pub best: Vec<Best>,
    pub maximises: bool,
}

pub(super) fn grown<T: Weight>(room: &mut Vec<T>, len: usize) -> &mut [T] {
    room.resize(room.len().max(len), T::ZERO);
    &mut room[..len]
}

impl Scratch {
    pub fn new(room: usize) -> Self {
        Self { narrow: vec![0.0; room], wide: Vec::new(), best: Vec::new(), maximises: false }
    }

    /// Stores a likelihood, whose values may differ by more than the range of `f64`.
    pub fn store(
        &mut self,
        vectors: &mut Vectors,
        slot: Slot,
        likelihood: impl Iterator<Item = Wide>,
    ) -> bool {
        let wide = grown(&mut self.wide, slot.len());
        let (narrow, mut fits) = (&mut self.narrow[..slot.len()], true);
        for ((wide, narrow), value) in wide.iter_mut().zip(&mut *narrow).zip(likelihood) {
            (*wide, *narrow) = (
                value,
                value.middling().unwrap_or_else(|| {
                    fits = false;
                    0.0
                }),
            );
        }
        match fits {
            true => vectors.store::<_, false>(slot, narrow, 0),
            false => vectors.store::<_, false>(slot, wide, 0),
        }
        .expect("a likelihood is not all zero")
    }
}
