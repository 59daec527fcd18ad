//! A node's family of distributions: all that differs from one kind of node to another.
//!
//! The engine keeps each learning row's data as plain numbers, and asks here what they mean. A new
//! family is one more variant, its arms below, and the check of its spec in `build`.

use std::sync::Arc;

use super::{Noisy, Predict};
use crate::posterior::normal::Prior;
use crate::text::Name;

/// How a node depends on its parents.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Family {
    /// A table of probabilities that never changes.
    Fixed,
    /// A table whose rows are Dirichlet posteriors. A row's data is a count for each state.
    Dirichlet,
    /// Independent causes, of which the strongest decides. It has no table, and no rows.
    NoisyMax(Arc<Noisy>),
    /// A number that is normal in each row, with a mean and a variance that never change.
    FixedNormal(Arc<Normal>),
    /// The same, learned. A row's data is its weight, its means and its centred sums of products.
    Normal(Arc<Normal>),
}

/// The parameters of a normal node.
#[derive(Debug)]
pub struct Normal {
    pub(crate) priors: Vec<Prior>,
    /// The expressions that its mean is linear in, as they are written.
    pub follows: Vec<Name>,
}

impl Family {
    /// The probabilities that inference uses for a row, each unit of whose data is worth `worth`.
    /// A mode is asked for only where every prior count is over 1, so there is one.
    #[inline(always)]
    pub(crate) fn probabilities<'a>(
        &self,
        predict: Predict,
        prior: &'a [f64],
        data: &'a [f64],
        worth: f64,
    ) -> impl Iterator<Item = f64> + use<'a> {
        let shift = f64::from(matches!((self, predict), (Self::Dirichlet, Predict::Map)));
        let weights = prior.iter().zip(data).map(move |(a, n)| (a, a + n * worth - shift));
        let total = match self {
            Self::Dirichlet => weights.clone().map(|(_, weight)| weight.max(0.0)).sum(),
            _ => 1.0,
        };
        // Zeros come only from the prior, never from underflow, because the plan relies on them.
        weights.map(move |(&a, weight)| if a > 0.0 { (weight / total).max(5e-324) } else { 0.0 })
    }
}
