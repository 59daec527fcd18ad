//! The one representation of an event that the step function reads: its values checked against the
//! model, its numbers binned, and its derived readings merged in.

use super::event::{Event, Value, find_node};
use super::rejection::{Code, Rejection, Result};
use super::report::Span;
use crate::network::expression::NONE;
use crate::network::{Mismatch, Network, NodeId, Readings};
use crate::posterior::normal::LARGEST;
use crate::propagate::Finding;
use crate::text::quoted;

const MAX_WEIGHT: f64 = 1e12;

/// A [`Finding`] whose numbers are in the event's buffer.
#[derive(Clone, Copy, Debug)]
enum Resolved {
    Absent,
    State(u32),
    /// A state, with the number that fell in it.
    Binned(u32, f64),
    /// A bin. The span has the number, and then the log likelihood of each bin.
    Measured(u32, Span),
    Likelihood(Span),
    Numbers(Span),
}

/// A reusable buffer for one event, sorted by node.
#[derive(Debug, Default)]
pub struct ValidatedEvent {
    values: Vec<(NodeId, Resolved)>,
    numbers: Vec<f64>,
    /// Each label that it is learned with and its state, sorted by node.
    pub labels: Vec<(NodeId, usize)>,
    /// Some of those come from an open interval, and not from the event itself.
    pub has_implied_labels: bool,
    /// It names no field, and no node that is not a label.
    pub has_only_labels: bool,
    /// It withdraws every reading that it does not renew.
    pub replaces_all: bool,
}

impl ValidatedEvent {
    /// Replaces the contents with the values of `event`, unless one does not suit its node.
    #[inline(always)]
    pub fn load(&mut self, network: &Network, event: Event) -> Result<()> {
        self.load_values(network, event, false)
    }

    /// The same for a log entry that has its derived readings, and so normal nodes' regressors.
    pub fn load_direct(&mut self, network: &Network, event: Event) -> Result<()> {
        self.load_values(network, event, true)
    }

    #[inline(always)]
    fn load_values(&mut self, network: &Network, event: Event, has_regressors: bool) -> Result<()> {
        if event.is_empty() {
            return Err(Code::UnknownNode.because("the event names no node"));
        }
        if !(0.0..=MAX_WEIGHT).contains(&event.weight) {
            return Err(Code::BadValue.because("an event's weight must be from 0 to 1e12"));
        }
        self.clear();
        self.has_only_labels = event.fields.is_empty();
        for &(id, value) in event.values {
            match value {
                Value::Absent => self.push_absent(network, id),
                Value::Retracted => self.has_only_labels = false,
                Value::Number(number) if !network[id].is_normal() => {
                    self.push_number(network, id, number)?;
                }
                Value::State(state) if !network[id].is_normal() => {
                    self.push_state(network, id, state as usize)?;
                }
                Value::Likelihood(span) if !network[id].is_normal() => {
                    let likelihood = &event.likelihoods[span.range()];
                    check_likelihood(network, id, likelihood)?;
                    let span = self.append_numbers(likelihood);
                    self.push_resolved(network, id, Resolved::Likelihood(span));
                }
                Value::Number(number) if number.abs() <= LARGEST => {
                    self.push_normal(network, id, &[number]);
                }
                Value::Likelihood(span) if has_regressors => {
                    self.push_normal(network, id, &event.likelihoods[span.range()]);
                }
                _ => return Err(reject_non_number(network, id)),
            }
        }
        self.replaces_all = network.readings == Readings::PerEvent && !self.has_only_labels;
        Ok(())
    }

    /// Leaves an event that names no node, and counts as one of labels alone.
    pub fn clear(&mut self) {
        self.values.clear();
        self.numbers.clear();
        self.labels.clear();
        self.has_implied_labels = false;
        self.has_only_labels = true;
        self.replaces_all = false;
    }

    /// Every `push_` method must be called in ascending order of node.
    #[inline]
    fn push_resolved(&mut self, network: &Network, id: NodeId, value: Resolved) {
        if !network[id].label {
            self.has_only_labels = false;
        } else if let Resolved::State(state) | Resolved::Binned(state, _) = value {
            self.labels.push((id, state as usize));
        }
        self.values.push((id, value));
    }

    fn append_numbers(&mut self, numbers: &[f64]) -> Span {
        let start = self.numbers.len();
        self.numbers.extend_from_slice(numbers);
        Span::new(start, self.numbers.len())
    }

    #[inline]
    pub fn push_absent(&mut self, network: &Network, id: NodeId) {
        self.push_resolved(network, id, Resolved::Absent);
    }

    #[inline]
    pub fn push_state(&mut self, network: &Network, id: NodeId, state: usize) -> Result<()> {
        if state >= network[id].width() {
            return Err(reject_number(network, id, state as f64, Mismatch::Unknown));
        }
        self.push_resolved(network, id, Resolved::State(state as u32));
        Ok(())
    }

    /// Appends a measurement of a node that has states.
    #[inline(always)]
    pub fn push_number(&mut self, network: &Network, id: NodeId, number: f64) -> Result<()> {
        let node = &network[id];
        let state = node.domain.read_number(number);
        let state = state.map_err(|cause| reject_number(network, id, number, cause))? as u32;
        let value = match node.timing().noise {
            None => Resolved::Binned(state, number),
            Some(noise) => Resolved::Measured(state, self.append_noise(network, id, number, noise)),
        };
        self.push_resolved(network, id, value);
        Ok(())
    }

    fn append_noise(&mut self, network: &Network, id: NodeId, number: f64, noise: f64) -> Span {
        let start = self.numbers.len();
        self.numbers.push(number);
        let edges = network[id].domain.edges();
        self.numbers.extend(crate::posterior::log_likelihoods(edges, number, noise));
        Span::new(start, self.numbers.len())
    }

    /// Appends a normal node's value and regressors.
    #[inline]
    pub fn push_normal(&mut self, network: &Network, id: NodeId, values: &[f64]) {
        let span = self.append_numbers(values);
        self.push_resolved(network, id, Resolved::Numbers(span));
    }

    /// Takes the labels, flags and numbers of `source`, and none of its values yet.
    pub fn start_copy(&mut self, source: &Self) {
        self.values.clear();
        self.numbers.clone_from(&source.numbers);
        self.labels.clone_from(&source.labels);
        self.has_implied_labels = source.has_implied_labels;
        self.has_only_labels = source.has_only_labels;
        self.replaces_all = source.replaces_all;
    }

    /// After [`start_copy`](Self::start_copy), appends the value at `index` of `source`.
    #[inline]
    pub fn copy_value(&mut self, source: &Self, index: usize) {
        self.values.push(source.values[index]);
    }

    /// The node of the value at `index`, if there is one.
    #[inline]
    pub fn get_node(&self, index: usize) -> Option<NodeId> {
        self.values.get(index).map(|(node, _)| *node)
    }

    /// Adds a label of an open interval, unless the event already has one for `node`.
    pub fn imply_label(&mut self, node: NodeId, state: usize) {
        if let Err(index) = self.labels.binary_search_by_key(&node, |(node, _)| *node) {
            self.labels.insert(index, (node, state));
            self.has_implied_labels = true;
        }
    }

    /// The labels that the event itself gives.
    pub fn own_labels(&self) -> impl Iterator<Item = (NodeId, usize)> {
        let is_own = |node| self.get_finding(node).and_then(Finding::state).is_some();
        self.labels
            .iter()
            .copied()
            .filter(move |&(node, _)| !self.has_implied_labels || is_own(node))
    }

    #[inline]
    pub fn get_label(&self, node: NodeId) -> Option<usize> {
        find_node(&self.labels, node).map(|index| self.labels[index].1)
    }

    #[inline]
    fn to_finding(&self, value: Resolved) -> Finding<'_> {
        match value {
            Resolved::Absent => Finding::Nothing,
            Resolved::State(state) | Resolved::Binned(state, _) => Finding::State(state as usize),
            Resolved::Likelihood(span) => Finding::Likelihood(&self.numbers[span.range()]),
            Resolved::Numbers(span) => Finding::Numbers(&self.numbers[span.range()]),
            Resolved::Measured(bin, span) => {
                Finding::Measured(bin as usize, &self.numbers[span.range()][1..])
            }
        }
    }

    #[inline]
    pub fn findings(&self) -> impl Iterator<Item = (NodeId, Finding<'_>)> + Clone {
        self.values.iter().map(|&(node, value)| (node, self.to_finding(value)))
    }

    /// What it says of a node, if it names it.
    #[inline]
    pub fn get_finding(&self, node: NodeId) -> Option<Finding<'_>> {
        find_node(&self.values, node).map(|index| self.to_finding(self.values[index].1))
    }

    /// The number that a node was given, if it was given one.
    pub fn get_number(&self, node: NodeId) -> Option<f64> {
        match self.values[find_node(&self.values, node)?].1 {
            Resolved::Binned(_, number) => Some(number),
            Resolved::Measured(_, span) | Resolved::Numbers(span) => {
                Some(self.numbers[span.range().start])
            }
            Resolved::Absent | Resolved::State(_) | Resolved::Likelihood(_) => None,
        }
    }

    /// What it says of a node as an expression's value, if it names it.
    pub fn get_datum(&self, network: &Network, node: NodeId) -> Option<f64> {
        let state = self.get_finding(node)?.state();
        let number = self.get_number(node);
        Some(number.or(state.map(|state| network[node].domain.datum(state))).unwrap_or(NONE))
    }

    #[inline]
    pub fn has_node(&self, node: NodeId) -> bool {
        find_node(&self.values, node).is_some()
    }

    #[inline]
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.values.iter().map(|(node, _)| *node)
    }

    /// The nodes that it gives a reading or label for, and does not merely withdraw.
    #[inline]
    pub fn fresh_nodes(&self) -> impl Iterator<Item = NodeId> + Clone {
        let fresh = self.values.iter().filter(|(_, value)| !matches!(value, Resolved::Absent));
        fresh.map(|(node, _)| *node)
    }

    /// A digest of `event`, which was the last one loaded. It is stored, so it must stay the same
    /// in every release.
    pub fn compute_digest(&self, event: Event) -> u64 {
        let mut digest: u64 = 1;
        let mut mix = |word: u64| {
            digest = (digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
        };
        for &(id, value) in event.fields {
            mix(id.index() as u64);
            if let Value::Number(datum) = value {
                mix(datum.to_bits());
            }
        }
        for (&(node, value), (_, finding)) in event.values.iter().zip(self.findings()) {
            mix(node.index() as u64);
            match value {
                Value::Absent => mix(u64::MAX),
                Value::State(state) => mix(state.into()),
                Value::Number(number) => mix(number.to_bits()),
                Value::Likelihood(_) | Value::Retracted => {}
            }
            for number in finding.numbers() {
                mix(number.to_bits());
            }
        }
        digest
    }
}

#[cold]
fn reject_non_number(network: &Network, id: NodeId) -> Rejection {
    Code::BadValue.because(format!(
        "{} is a normal node, so send one number within ±1e100, or null",
        quoted(&network[id].name)
    ))
}

#[cold]
fn reject_number(network: &Network, id: NodeId, number: f64, cause: Mismatch) -> Rejection {
    let code = if cause == Mismatch::Infinite { Code::BadValue } else { Code::UnknownState };
    code.because(format!("{} has no state for the number {number}", quoted(&network[id].name)))
}

/// Rejects numbers that cannot be the likelihood of node `id`.
pub fn check_likelihood(network: &Network, id: NodeId, likelihood: &[f64]) -> Result<()> {
    let node = &network[id];
    let cause = if node.label {
        "is refused: it is a label, and the truth is one state".into()
    } else if likelihood.len() != node.width() {
        format!(
            "has {} numbers, but needs one for each of {} states",
            likelihood.len(),
            node.width()
        )
    } else if let Some(invalid) = likelihood.iter().find(|x| !(x.is_finite() && **x >= 0.0)) {
        format!("has {invalid}, but each number must be finite and not negative")
    } else if likelihood.iter().all(|x| *x == 0.0) {
        "is all zero, but some state must stay possible; send null for no reading".into()
    } else {
        return Ok(());
    };
    Err(Code::BadValue.because(format!("the likelihood for {} {cause}", quoted(&node.name))))
}

/// Whether `numbers` can be the value and the regressors of node `id`.
pub fn are_normal_values(network: &Network, id: NodeId, numbers: &[f64]) -> bool {
    network[id].normal().is_some_and(|normal| numbers.len() == 1 + normal.follows.len())
        && numbers.iter().all(|number| number.abs() <= LARGEST)
}
