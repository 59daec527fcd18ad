//! Events as callers and the log give them, and the buffer that they are built in.

use super::report::Span;
use crate::network::expression::NONE;
use crate::network::{Nanos, Network, NodeId};

/// What an event says of one node or field.
#[derive(Clone, Copy, Debug)]
pub(super) enum Value {
    Absent,
    State(u32),
    Number(f64),
    Likelihood(Span),
    /// Only in the log: the reading of this derived node was retracted, so it is not derived.
    Retracted,
}

/// The index of `node` among `values`, which are sorted by node.
#[inline]
pub(super) fn find_node<T>(values: &[(NodeId, T)], node: NodeId) -> Option<usize> {
    // An event often names a run of nodes with no gap.
    let guess = node.index().wrapping_sub(values.first()?.0.index());
    match values.get(guess) {
        Some((other, _)) if *other == node => Some(guess),
        _ => values.binary_search_by_key(&node, |(node, _)| *node).ok(),
    }
}

/// A reusable buffer of events. Give values for some nodes, then [`finish`](Self::finish).
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    values: Vec<(NodeId, Value)>,
    likelihoods: Vec<f64>,
    /// The number of values that belong to finished events.
    finished_count: usize,
}

impl Evidence {
    /// Says that `node` is in `state`.
    #[inline]
    pub fn state(&mut self, node: NodeId, state: usize) -> &mut Self {
        self.values.push((node, Value::State(state.try_into().unwrap_or(u32::MAX))));
        self
    }

    /// Gives a measurement. The engine finds its bin or, with no `edges`, the state of that name.
    /// A normal node takes it as it is.
    #[inline]
    pub fn number(&mut self, node: NodeId, number: f64) -> &mut Self {
        self.values.push((node, Value::Number(number)));
        self
    }

    /// Gives virtual evidence: a likelihood for each of `node`'s states, at any scale.
    pub fn likelihood(&mut self, node: NodeId, likelihood: &[f64]) -> &mut Self {
        self.push_numbers(node, likelihood.iter().copied());
        self
    }

    /// Withdraws `node`'s reading.
    pub fn absent(&mut self, node: NodeId) -> &mut Self {
        self.values.push((node, Value::Absent));
        self
    }

    pub(super) fn push_numbers(&mut self, node: NodeId, numbers: impl Iterator<Item = f64>) {
        let start = self.likelihoods.len();
        self.likelihoods.extend(numbers);
        self.values.push((node, Value::Likelihood(Span::new(start, self.likelihoods.len()))));
    }

    /// Appends a value. If it is a likelihood, its span refers to `likelihoods`.
    #[inline]
    pub(super) fn push_value(&mut self, node: NodeId, value: Value, likelihoods: &[f64]) {
        match value {
            Value::Likelihood(span) => _ = self.likelihood(node, &likelihoods[span.range()]),
            _ => self.values.push((node, value)),
        }
    }

    /// Makes one event of the values given since the last. A node's last value is the one kept.
    #[inline]
    pub fn finish(&mut self) -> Span {
        let start = self.finished_count;
        if !self.values[start..].is_sorted_by(|a, b| a.0 < b.0) {
            self.sort_unfinished();
        }
        self.finished_count = self.values.len();
        Span::new(start, self.finished_count)
    }

    /// Sorts the unfinished values by node, and keeps the last of each node.
    fn sort_unfinished(&mut self) {
        let values = &mut self.values[self.finished_count..];
        values.sort_by_key(|(node, _)| *node);
        let mut kept_count = 0;
        for index in 0..values.len() {
            if values.get(index + 1).is_none_or(|next| next.0 != values[index].0) {
                values[kept_count] = values[index];
                kept_count += 1;
            }
        }
        self.values.truncate(self.finished_count + kept_count);
    }

    /// Drops the values given since the last event was finished.
    pub fn discard(&mut self) {
        self.values.truncate(self.finished_count);
    }

    /// The first node that has been given a value since the last event was finished.
    pub(crate) fn first_open(&self) -> Option<NodeId> {
        self.values.get(self.finished_count).map(|(node, _)| *node)
    }

    /// A finished event.
    #[inline]
    pub fn event(&self, span: Span) -> Event<'_> {
        let all = &self.values[span.range()];
        let (values, fields) = if all.last().is_some_and(|(last, _)| last.field().is_some()) {
            all.split_at(all.partition_point(|(id, _)| id.field().is_none()))
        } else {
            (all, &[][..])
        };
        Event {
            values,
            fields,
            likelihoods: &self.likelihoods,
            time: None,
            until: None,
            weight: 1.0,
            sequence: None,
            retained: false,
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.values) + size_of_val(&*self.likelihoods)
    }

    /// Forgets every event, and keeps the memory.
    pub fn clear(&mut self) {
        self.values.clear();
        self.likelihoods.clear();
        self.finished_count = 0;
    }
}

/// Readings and labels that are applied together or not at all.
#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    /// In order of node, each node once.
    pub(super) values: &'a [(NodeId, Value)],
    /// The same for the fields that only expressions read.
    pub(super) fields: &'a [(NodeId, Value)],
    pub(super) likelihoods: &'a [f64],
    /// When it happened, since the Unix epoch. By default, when it arrives.
    pub time: Option<Nanos>,
    /// When its labels end, if they are the truth for an interval.
    pub until: Option<Nanos>,
    /// How many observations it counts for, from 0 to 1e12.
    pub weight: f64,
    /// A number that rises with each line for a key, by which one that is sent again is known.
    pub sequence: Option<u64>,
    /// It is a sensor's last word, of any age. So it is a reading, but not an observation.
    pub retained: bool,
}

impl<'a> Event<'a> {
    pub(crate) fn nodes(self) -> impl Iterator<Item = NodeId> {
        self.values.iter().map(|(node, _)| *node)
    }

    /// The values of its nodes, and then those of its fields.
    pub(super) fn all_values(self) -> impl Iterator<Item = (NodeId, Value)> + use<'a> {
        self.values.iter().chain(self.fields).copied()
    }

    pub(super) fn is_empty(self) -> bool {
        self.values.is_empty() && self.fields.is_empty()
    }

    pub(crate) fn has_only_labels(self, network: &Network) -> bool {
        self.fields.is_empty() && self.nodes().all(|node| network[node].label)
    }

    /// What it says of a node or a field, if it names it.
    #[inline]
    pub(super) fn get_value(self, id: NodeId) -> Option<Value> {
        let values = if id.field().is_some() { self.fields } else { self.values };
        Some(values[find_node(values, id)?].1)
    }

    /// The same as an expression's value.
    #[inline]
    pub(crate) fn datum(self, network: &Network, id: NodeId) -> Option<f64> {
        Some(match self.get_value(id)? {
            Value::Retracted => return None,
            Value::Number(number) if !number.is_infinite() => number,
            Value::State(state) if id.field().is_none() => network[id].domain.datum(state as usize),
            _ => NONE,
        })
    }

    /// The weight of its observations.
    pub(super) fn get_counted_weight(self) -> f64 {
        if self.retained { 0.0 } else { self.weight }
    }

    /// Each node that it puts in one state, with that state.
    pub fn known_states(self, network: &Network) -> impl Iterator<Item = (NodeId, usize)> {
        self.values.iter().filter_map(|&(node, value)| match value {
            Value::State(state) => Some((node, state as usize)),
            Value::Number(number) => Some((node, network[node].domain.read_number(number).ok()?)),
            Value::Absent | Value::Likelihood(_) | Value::Retracted => None,
        })
    }
}
