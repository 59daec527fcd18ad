//! Checking a normal node.

use super::prior::{check_weight, walk};
use crate::network::{Fault, Network, Node, NodeSpec, Normal, Rows};
use crate::posterior::normal::{LARGEST, Prior};

impl Normal {
    pub(super) fn new(network: &Network, node: &Node, spec: &NodeSpec) -> Result<Self, Fault> {
        let for_states = [
            ("states", spec.states.is_some()),
            ("edges", spec.edges.is_some()),
            ("counts", spec.counts.is_some()),
            ("table", spec.table.is_some()),
            ("causes", spec.causes.is_some()),
            ("noise", spec.noise.is_some()),
            ("dwell", spec.dwell.is_some()),
            ("label", spec.label),
        ];
        if let Some((key, _)) = for_states.into_iter().find(|(_, is_given)| *is_given) {
            return Err(Fault::new(
                &[key],
                "is for a node with states, and a normal node reads a number",
            ));
        }
        let follows = spec.follows.iter().flat_map(|words| words.0.clone()).collect::<Vec<_>>();
        let by_row = |key, rows: &Rows, check: fn(f64) -> Result<f64, String>| {
            let mut numbers = Vec::new();
            let mut take = |leaf: &Rows, parents_left: &[_]| {
                let &Rows::Number(number) = leaf else {
                    return Err(
                        "needs one number, or one for each row, keyed by parent state".into()
                    );
                };
                let rows = parents_left.iter().map(|&parent| network[parent].width()).product();
                numbers.extend(std::iter::repeat_n(check(number)?, rows));
                Ok(())
            };
            walk(network, &node.parents, rows, false, &mut take)
                .map_err(|fault| fault.under(&[key]))?;
            Ok::<_, Fault>(numbers)
        };
        let priors = match (&spec.mean, &spec.sd) {
            (None, None) if spec.strength.is_some() => {
                return Err(Fault::new(
                    &["strength"],
                    "weighs a `mean` and an `sd`, and this node has none",
                ));
            }
            (None, None) => vec![Prior::default(); node.rows()],
            (Some(mean), Some(sd)) => {
                let check = |mean: f64| {
                    Some(mean)
                        .filter(|mean| mean.abs() <= LARGEST)
                        .ok_or("must be within ±1e100".into())
                };
                let strengths = match spec.strength.clone().or(network.strength.map(Rows::Number)) {
                    Some(strength) => by_row("strength", &strength, check_weight)?,
                    None if follows.is_empty() => vec![f64::INFINITY; node.rows()],
                    None => {
                        return Err(Fault::new(
                            &["follows"],
                            "its slopes are learned, so the node needs a `strength`",
                        ));
                    }
                };
                let rows = itertools::izip!(
                    by_row("mean", mean, check)?,
                    by_row("sd", sd, check_weight)?,
                    strengths
                );
                rows.map(|(mean, deviation, strength)| Prior { mean, deviation, strength })
                    .collect()
            }
            _ => {
                return Err(Fault::new(
                    &["family"],
                    "give both `mean` and `sd`, or neither to learn them from nothing",
                ));
            }
        };
        Ok(Self { priors, follows })
    }
}
