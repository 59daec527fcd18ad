//! Evidence on one node.

use super::weight::{Weight, Wide};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding<'a> {
    Nothing,
    State(usize),
    /// A likelihood by state, at any scale: finite, not negative, and not all zero.
    Likelihood(&'a [f64]),
    /// A noisy measurement: the bin that it fell in, and the logarithm of each bin's likelihood.
    Measured(usize, &'a [f64]),
    /// A normal node's value, and then its regressors. That puts it in its one state.
    Numbers(&'a [f64]),
}

impl<'a> Finding<'a> {
    /// Its likelihood, its logarithms or its values, if it has any.
    pub fn numbers(self) -> &'a [f64] {
        if let Self::Likelihood(numbers) | Self::Measured(_, numbers) | Self::Numbers(numbers) =
            self
        {
            numbers
        } else {
            &[]
        }
    }

    /// A normal node's number.
    pub fn value(self) -> Option<f64> {
        if let Self::Numbers(&[value, ..]) = self { Some(value) } else { None }
    }

    #[inline]
    pub fn state(self) -> Option<usize> {
        match self {
            Self::State(state) | Self::Measured(state, _) => Some(state),
            Self::Numbers(_) => Some(0),
            Self::Nothing | Self::Likelihood(_) => None,
        }
    }

    pub fn allows(self, state: usize) -> bool {
        match self {
            Self::Nothing | Self::Measured(..) | Self::Numbers(_) => true,
            Self::State(observed) => observed == state,
            Self::Likelihood(likelihood) => likelihood[state] > 0.0,
        }
    }

    /// Its likelihood for each of `width` states, scaled so that the largest is one.
    pub fn weights(self, width: usize) -> impl Iterator<Item = Wide> {
        let largest = self.numbers().iter().copied().fold(f64::MIN, f64::max);
        (0..width).map(move |state| match self {
            Self::Likelihood(values) => Wide::of(values[state]) / Wide::of(largest),
            Self::Measured(_, logs) => Wide::exp(logs[state] - largest),
            Self::Nothing | Self::State(_) | Self::Numbers(_) => {
                Wide::of(self.allows(state).into())
            }
        })
    }
}
