//! Exact inference by enumeration of every joint state.

use std::collections::BTreeMap;
use std::f64::consts::SQRT_2;

use super::normal::NormalRow;
use crate::history::shuffled::event_log::FieldValue;
use crate::history::shuffled::feature::Feature;
use crate::history::shuffled::model::{EDGES, Model, NOISE_SD, Node};

#[derive(Clone, Copy, Debug)]
pub enum Reading {
    State(usize),
    Likelihood([f64; 2]),
    /// A number on a node with `noise`.
    Noisy(f64),
    /// A number on a normal node. `regressor` is 0 if the node has none.
    Measurement {
        value: f64,
        regressor: f64,
    },
}

/// Readings and labels, by node index.
pub type Evidence = BTreeMap<usize, Reading>;

impl Reading {
    /// Returns the reading that `value` gives `node`, or `None` for a null.
    pub fn from_value(node: &Node, value: FieldValue) -> Option<Self> {
        Some(match value {
            FieldValue::Null => return None,
            FieldValue::State(state) => Self::State(state),
            FieldValue::Likelihood(likelihood) => Self::Likelihood(likelihood),
            FieldValue::Number(value) if node.is_normal() => {
                Self::Measurement { value, regressor: 0.0 }
            }
            FieldValue::Number(value) if node.has_noise => Self::Noisy(value),
            FieldValue::Number(value) => Self::State(find_bin(value)),
        })
    }

    /// Returns the state in which a discrete node is counted, or `None` if that is unknown.
    pub fn get_state(self) -> Option<usize> {
        match self {
            Self::State(state) => Some(state),
            Self::Noisy(value) => Some(find_bin(value)),
            Self::Likelihood(_) | Self::Measurement { .. } => None,
        }
    }

    fn compute_likelihood(self, state: usize) -> f64 {
        match self {
            Self::State(observed) => f64::from(observed == state),
            Self::Likelihood(likelihood) => likelihood[state],
            // With two edges, all three bins have the same width.
            Self::Noisy(value) => {
                let bounds = [f64::NEG_INFINITY, EDGES[0], EDGES[1], f64::INFINITY];
                let compute_cdf = |edge: f64| libm::erfc((value - edge) / NOISE_SD / SQRT_2) / 2.0;
                compute_cdf(bounds[state + 1]) - compute_cdf(bounds[state])
            }
            Self::Measurement { .. } => unreachable!("a normal node has no states"),
        }
    }
}

fn find_bin(value: f64) -> usize {
    EDGES.iter().filter(|&&edge| edge <= value).count()
}

/// The distributions that inference uses, by node index and row.
pub struct Tables {
    pub discrete: Vec<Vec<Vec<f64>>>,
    pub normal: Vec<Vec<NormalRow>>,
}

impl Tables {
    /// Returns the tables of `model` as fixed tables.
    pub fn from_priors(model: &Model) -> Self {
        let create_rows = |node: &Node| (0..node.count_rows()).map(NormalRow::fixed).collect();
        Self {
            discrete: model.nodes.iter().map(|node| node.table.clone()).collect(),
            normal: model.nodes.iter().map(create_rows).collect(),
        }
    }
}

pub fn normalize(weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// Returns whether `evidence` has a probability above zero. Learning does not change that.
pub fn is_possible(model: &Model, evidence: &Evidence) -> bool {
    if !model.has_feature(Feature::Zeros) {
        return true;
    }
    // Only the categorical nodes have zeros.
    let mut evidence = evidence.clone();
    evidence.retain(|_, reading| matches!(reading, Reading::State(_)));
    !enumerate_joint_states(model, &Tables::from_priors(model), &evidence).is_empty()
}

/// Returns the posterior of each node given `evidence`. That of a normal node is empty.
pub fn compute_marginals(model: &Model, tables: &Tables, evidence: &Evidence) -> Vec<Vec<f64>> {
    let joint_states = enumerate_joint_states(model, tables, evidence);
    let mut marginals = Vec::new();
    for (index, node) in model.nodes.iter().enumerate() {
        let mut weights = vec![0.0; node.get_states().len()];
        if !node.is_normal() {
            for (states, weight) in &joint_states {
                weights[states[index]] += weight;
            }
        }
        marginals.push(normalize(&weights));
    }
    marginals
}

/// Returns each joint state that `evidence` allows, with its unnormalized probability.
fn enumerate_joint_states(
    model: &Model,
    tables: &Tables,
    evidence: &Evidence,
) -> Vec<(Vec<usize>, f64)> {
    let mut joint_states = vec![(Vec::new(), 1.0)];
    for (index, node) in model.nodes.iter().enumerate() {
        let factors = compute_factors(node, index, tables, evidence.get(&index).copied());
        let mut extended = Vec::new();
        for (states, weight) in &joint_states {
            let row = node.parents.iter().fold(0, |row, &parent| 2 * row + states[parent]);
            for (state, &factor) in factors[row].iter().enumerate() {
                if factor > 0.0 {
                    extended.push(([states.as_slice(), &[state]].concat(), weight * factor));
                }
            }
        }
        joint_states = extended;
    }
    joint_states
}

/// Returns the probability times the likelihood of each cell of `node`, by row and state. A normal
/// node has one cell in each row.
fn compute_factors(
    node: &Node,
    node_index: usize,
    tables: &Tables,
    reading: Option<Reading>,
) -> Vec<Vec<f64>> {
    if node.is_normal() {
        if let Some(Reading::Measurement { value, regressor }) = reading {
            let rows = tables.normal[node_index].iter();
            let log_densities: Option<Vec<f64>> =
                rows.map(|row| row.compute_log_density(value, regressor)).collect();
            // The reading has no effect unless every row has a density for it.
            if let Some(log_densities) = log_densities {
                let maximum = log_densities.iter().copied().fold(f64::MIN, f64::max);
                let scale = |log: &f64| vec![(log - maximum).exp().max(1e-200)];
                return log_densities.iter().map(scale).collect();
            }
        }
        return vec![vec![1.0]; node.count_rows()];
    }
    let mut factors = tables.discrete[node_index].clone();
    if let Some(reading) = reading {
        for row in &mut factors {
            for (state, factor) in row.iter_mut().enumerate() {
                *factor *= reading.compute_likelihood(state);
            }
        }
    }
    factors
}
