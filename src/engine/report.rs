//! The numbers that the engine gives back.

use std::ops::Range;

use crate::network::{Nanos, Network, NodeId};
use crate::posterior::{NormalRow, RateChange, Row};
use crate::propagate::Direction;

/// A stretch of a buffer, valid until that buffer is cleared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub(crate) fn new(start: usize, end: usize) -> Self {
        assert!(end <= u32::MAX as usize, "a buffer is cleared before it holds 2^32 items");
        Self { start: start as u32, end: end as u32 }
    }

    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Whether it covers nothing.
    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

/// The answer to an event or a query. Its parts lie in the [`Report`] that was passed in.
#[derive(Clone, Copy, Debug, Default)]
pub struct Update {
    /// How many accepted events and operations have changed the state.
    pub seq: u64,
    /// For [`Report::beliefs`].
    pub beliefs: Span,
    /// For [`Report::estimates`].
    pub estimates: Span,
    /// For [`Report::beliefs`], in answer to a query: each normal node with the quantiles of its next
    /// value, at 1, 5, 25, 50, 75, 95 and 99%.
    pub predictions: Span,
    /// For [`Report::nodes`]: older readings that the event contradicted, newest first, or for a
    /// [tick](super::Engine::tick) those that have expired.
    pub withdrawn: Span,
    /// For [`Report::messages`].
    pub messages: Span,
    /// For [`Report::alerts`]: those raised or cleared or, for a query, those that stand raised.
    pub alerts: Span,
    /// Minus the natural logarithm of the probability of the event's readings, if the model asks.
    pub surprise: Option<f64>,
    /// The event had come before, so it was not applied, and all but `seq` is empty.
    pub duplicate: bool,
    /// The event was stamped before its key's clock.
    pub late: bool,
    /// The correction is stored and its replay is deferred, so there are no beliefs or estimates.
    pub pending: bool,
    /// For a retraction or a `label` operation, the number of events that it applies to.
    pub affected_events: Option<u32>,
}

/// What one standing reading does to a belief.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Influence {
    /// The node that was read.
    pub node: NodeId,
    /// Its state, unless the reading is virtual.
    pub state: Option<usize>,
    /// A normal node's number, in place of that.
    pub value: Option<f64>,
    /// How much probability it moves, negative if it speaks against the likeliest state or the one
    /// that was asked about.
    pub shift: f64,
    /// How far `seq` has moved since.
    pub lines_ago: u64,
    /// Its age in seconds, if the model has a duration or the question a time.
    pub age: Option<f64>,
}

/// Where an alert stands for one key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AlertLevel {
    /// Its place among [`Network::alerts`].
    pub index: usize,
    /// Whether it is raised, or else cleared.
    pub raised: bool,
    /// What its [subject](crate::network::Subject) measures.
    pub level: f64,
    /// It was cleared for want of evidence, and not by any.
    pub expired: bool,
    /// For [`Report::nodes`], if it is on surprise and raised: the readings to blame, worst first.
    pub readings: Span,
    /// If it is on a change of rate and raised: that change.
    pub change: Option<RateChange>,
    /// If a correction revealed it: the time at which it happened, since the Unix epoch.
    pub late_time: Option<Nanos>,
    /// If a correction revealed an episode that is over: the time at which it was cleared.
    pub until: Option<Nanos>,
    pub(crate) influences: Span,
}

impl AlertLevel {
    pub(crate) fn new(index: usize, raised: bool, level: f64) -> Self {
        Self {
            index,
            raised,
            level,
            expired: false,
            readings: Span::default(),
            change: None,
            late_time: None,
            until: None,
            influences: Span::default(),
        }
    }
}

/// One λ or π message. In a junction tree, each end is a cluster of nodes.
#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// λ goes up, and π down.
    pub direction: Direction,
    /// The sender.
    pub from: Vec<NodeId>,
    /// The receiver.
    pub to: Vec<NodeId>,
    /// The nodes whose joint states it has values for. In a tree, that is the parent.
    pub over: Vec<NodeId>,
    /// Scaled to sum to one.
    pub values: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
struct Item {
    node: NodeId,
    /// For an estimate, its row of the node's table.
    row: u32,
    values: Span,
}

/// A reusable buffer for the answers to any number of events.
#[derive(Clone, Debug, Default)]
pub struct Report {
    entries: Vec<Item>,
    values: Vec<f64>,
    nodes: Vec<NodeId>,
    alerts: Vec<AlertLevel>,
    influences: Vec<Influence>,
    messages: Vec<Message>,
    elsewhere: usize,
}

impl Report {
    /// About what each number of its [size](Self::size) takes, with its share of the rest.
    pub(crate) const NUMBER_BYTES: usize = 16;

    /// Forgets every answer, and keeps the memory.
    pub fn clear(&mut self) {
        self.entries.clear();
        self.values.clear();
        self.nodes.clear();
        self.alerts.clear();
        self.influences.clear();
        self.messages.clear();
        self.elsewhere = 0;
    }

    /// Counts towards its size some numbers of an answer that is held outside it.
    pub(crate) fn charge(&mut self, numbers: usize) {
        self.elsewhere += numbers;
    }

    /// About how many numbers it holds.
    pub(crate) fn size(&self) -> usize {
        self.values.len() + self.nodes.len() + 6 * self.alerts.len() + self.elsewhere
    }

    #[inline]
    fn entries(&self, span: Span) -> impl Iterator<Item = (&Item, &[f64])> {
        self.entries[span.range()].iter().map(|entry| (entry, &self.values[entry.values.range()]))
    }

    /// Each node with its probabilities, by state.
    #[inline]
    pub fn beliefs(&self, span: Span) -> impl Iterator<Item = (NodeId, &[f64])> {
        self.entries(span).map(|(entry, values)| (entry.node, values))
    }

    /// Each node and row number with that row's posterior, but for normal nodes. See [`Network::given`].
    #[inline]
    pub fn estimates<'a>(
        &'a self,
        span: Span,
        network: &'a Network,
    ) -> impl Iterator<Item = (NodeId, usize, Row<'a>)> {
        self.entries(span).filter(|(entry, _)| !network[entry.node].is_normal()).map(
            |(entry, data)| {
                let row = entry.row as usize;
                let (data, pooled) = data.split_at(network[entry.node].width());
                (
                    entry.node,
                    row,
                    Row::new(
                        if pooled.is_empty() { network.prior(entry.node, row) } else { pooled },
                        data,
                    ),
                )
            },
        )
    }

    /// The same for normal nodes.
    pub fn normal_estimates<'a>(
        &'a self,
        span: Span,
        network: &'a Network,
    ) -> impl Iterator<Item = (NodeId, usize, NormalRow<'a>)> {
        self.entries(span).filter_map(|(entry, data)| {
            let row = entry.row as usize;
            Some((entry.node, row, NormalRow::new(network[entry.node].normal()?.priors[row], data)))
        })
    }

    /// Some alerts.
    pub fn alerts(&self, span: Span) -> &[AlertLevel] {
        &self.alerts[span.range()]
    }

    pub(crate) fn influences(&self, span: Span) -> &[Influence] {
        &self.influences[span.range()]
    }

    pub(super) fn add_influences(&mut self, influences: Vec<Influence>) -> Span {
        append(&mut self.influences, influences)
    }

    /// A list of nodes.
    pub fn nodes(&self, span: Span) -> &[NodeId] {
        &self.nodes[span.range()]
    }

    /// The messages, in the order that they were computed.
    pub fn messages(&self, span: Span) -> &[Message] {
        &self.messages[span.range()]
    }

    pub(super) fn add_alerts(&mut self, alerts: impl Iterator<Item = AlertLevel>) -> Span {
        append(&mut self.alerts, alerts)
    }

    pub(super) fn add_nodes(&mut self, nodes: impl IntoIterator<Item = NodeId>) -> Span {
        append(&mut self.nodes, nodes)
    }

    pub(super) fn add_messages(&mut self, messages: Vec<Message>) -> Span {
        self.elsewhere += messages.iter().map(|message| message.values.len() + 16).sum::<usize>();
        append(&mut self.messages, messages)
    }

    /// Adds an entry for each node and row, with the values that `write` appends.
    #[inline(always)]
    pub(super) fn add_entries(
        &mut self,
        rows: impl IntoIterator<Item = (NodeId, u32)>,
        mut write: impl FnMut((NodeId, u32), &mut Vec<f64>),
    ) -> Span {
        let first = self.entries.len();
        for (node, row) in rows {
            let start = self.values.len();
            write((node, row), &mut self.values);
            self.entries.push(Item { node, row, values: Span::new(start, self.values.len()) });
        }
        Span::new(first, self.entries.len())
    }
}

fn append<T>(buffer: &mut Vec<T>, items: impl IntoIterator<Item = T>) -> Span {
    let start = buffer.len();
    buffer.extend(items);
    Span::new(start, buffer.len())
}

/// The most probable state, the first of equals.
#[inline]
pub fn likeliest(belief: &[f64]) -> usize {
    // States that are equal on paper can differ in their last bits after a few products.
    const NEARLY: f64 = 1.0 - 1e-14;
    if let [first, second] = *belief {
        return usize::from(first < second * NEARLY);
    }
    let best = belief.iter().fold(0.0, |best, &p| if p > best { p } else { best });
    belief.iter().position(|&p| p >= best * NEARLY).unwrap_or_default()
}
