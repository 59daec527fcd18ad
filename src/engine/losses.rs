//! How well labels have been predicted.

use std::collections::BTreeMap;

use crate::text::Name;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Loss {
    pub labels: u64,
    /// The sum over them of minus the natural logarithm of the belief in the truth.
    pub total: f64,
}

/// By node name, so that they last through an edit to the model.
#[derive(Clone, Debug, Default)]
pub struct Losses(pub BTreeMap<Name, Loss>);

impl Losses {
    /// Adds one label of `node`, whose true state had the probability `belief`.
    pub(super) fn add_label(&mut self, node: &Name, belief: f64) {
        let loss = self.0.entry(node.clone()).or_default();
        loss.labels += 1;
        loss.total -= belief.max(f64::MIN_POSITIVE).ln();
    }
}
