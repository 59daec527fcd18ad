//! A network, and what can be looked up in it.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use super::expression::Program;
use super::lexicon::Lexicon;
use super::{Alert, Input, Junction, Learn, Nanos, Node, NodeId, Predict, Readings};
use crate::text::Name;

/// The most cells that all of a model's tables may hold together.
pub const MAX_CELLS: usize = 1 << 25;

/// A Bayesian network whose every part has been checked.
#[derive(Clone, Debug)]
pub struct Network {
    /// Whether a reading outlives its event.
    pub readings: Readings,
    /// Which counts an event adds to.
    pub learn: Learn,
    /// Which estimate of each row inference uses.
    pub predict: Predict,
    /// The names of the envelope fields.
    pub input: Input,
    /// When counting by time, how long a state must last to be one observation.
    pub count_per: Option<Nanos>,
    /// How long after an event the same values are a repeated packet.
    pub repeats: Option<Nanos>,
    /// How far back from its clock each key remembers its events.
    pub history: Nanos,
    /// Whether each event's update has its surprise.
    pub surprise: bool,
    /// Whether it has the rows that gained.
    pub estimates: bool,
    pub(super) alerts: Vec<Alert>,
    /// Whether an alert is on surprise, and whether any is on that, on silence or on a value that sticks.
    pub(crate) alerts_on_surprise: bool,
    pub(crate) alerts_on_health: bool,
    /// Whether any is on a rate, or on a change in one.
    pub(crate) alerts_on_rates: bool,
    pub(crate) program: Program,
    pub(super) has_normals: bool,
    pub(super) watched_normals: Vec<NodeId>,
    pub(super) dwelling: Option<(NodeId, f64)>,
    pub(super) timed: bool,
    /// The shortest step of any node whose data fades with time.
    pub(super) fading_step: Option<Nanos>,
    /// Whether some node learns counts for each key.
    pub(super) learns_by_key: bool,
    /// Whether the time is read, which it can be even if no result needs it.
    pub(super) notes_time: bool,
    /// Tells one export of a state from another, if the model is one.
    pub(crate) export_id: Option<Name>,
    /// Whether the belief that a dwelling root leaves behind takes in the labels.
    pub carries_labels: bool,
    /// Whether an event that has only labels works any expression out.
    pub(crate) labels_derive: bool,
    pub(super) strength: Option<f64>,
    pub(super) shared: bool,
    pub(super) pooled: bool,
    pub(super) nodes: Vec<Node>,
    pub(super) ids: Lexicon<NodeId>,
    /// The paths of the nodes that do not read the field of their own name.
    pub(super) fields: BTreeMap<NodeId, Name>,
    pub(super) children: Vec<Vec<NodeId>>,
    pub(super) priors: Vec<f64>,
    pub(super) watch: Vec<NodeId>,
    pub(super) watches_all: bool,
    pub(super) watched_learning_roots: Vec<NodeId>,
    pub(super) learning_cells: usize,
    pub(super) max_memory_mb: u32,
    pub(super) polytree: bool,
    pub(super) junction: Arc<Junction>,
    pub(super) alphabetical: OnceLock<Vec<NodeId>>,
}

impl Network {
    /// Every node's id, in the order of the model.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = NodeId> + Clone + use<> {
        (0..self.nodes.len() as u32).map(NodeId)
    }

    /// The id of the node with exactly this name.
    #[inline]
    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name)
    }

    /// The path that a node reads, unless it reads the field of its own name.
    pub fn field(&self, node: NodeId) -> Option<&Name> {
        self.fields.get(&node)
    }

    /// Each node that has such a path, in order.
    pub(crate) fn fields(&self) -> impl Iterator<Item = (NodeId, &Name)> {
        self.fields.iter().map(|(node, field)| (*node, field))
    }

    /// The nodes that have `node` as a parent.
    pub fn children(&self, node: NodeId) -> &[NodeId] {
        &self.children[node.index()]
    }

    /// The nodes whose beliefs follow each event.
    pub fn watched(&self) -> &[NodeId] {
        &self.watch
    }

    /// The normal nodes that `watch` names. They have no beliefs, so they are not among the others.
    pub fn watched_normals(&self) -> &[NodeId] {
        &self.watched_normals
    }

    #[inline]
    pub(crate) fn has_normals(&self) -> bool {
        self.has_normals
    }

    /// What to give [`Evidence::number`](crate::engine::Evidence::number) for a field that only
    /// expressions read. It is the id of no node.
    pub fn derived_from(&self, path: &str) -> Option<NodeId> {
        self.program.fields.iter().find(|field| field.path == path).map(|field| field.id)
    }

    /// The name of a node, or the path of a field that only expressions read.
    pub(crate) fn get_name(&self, id: NodeId) -> &Name {
        id.field().map_or_else(|| &self[id].name, |index| &self.program.fields[index].path)
    }

    /// The paths of the fields that events are read for.
    pub fn read_fields(&self) -> impl Iterator<Item = &Name> + Clone {
        let read = self.ids().filter(|&id| !self.program.is_derived(id));
        let own = read.map(|id| self.field(id).unwrap_or(&self[id].name));
        own.chain(self.program.fields.iter().map(|field| &field.path))
    }

    /// Whether `watch` was left at its default of every node.
    pub fn watches_all(&self) -> bool {
        self.watches_all
    }

    /// The watched roots that learn, whose estimates follow each event.
    pub fn watched_learning_roots(&self) -> &[NodeId] {
        &self.watched_learning_roots
    }

    /// The junction tree of the part that is not a tree. It is empty for most forests.
    pub(crate) fn junction(&self) -> &Arc<Junction> {
        &self.junction
    }

    /// How many bytes of `max_memory_mb` that leaves.
    pub(crate) fn spare_memory(&self) -> f64 {
        f64::from(self.max_memory_mb) * 1e6 - self.junction.bytes
    }

    /// Whether the model has a duration in it. Only then does an event need a time that can be read.
    #[inline]
    pub fn reads_time(&self) -> bool {
        self.notes_time
    }

    /// Whether results depend on the time between events, as they do not on `dwell = "forever"`.
    pub fn needs_time(&self) -> bool {
        self.timed
    }

    /// Whether a key has more to remember than its readings and counts.
    #[inline]
    pub fn has_timeline(&self) -> bool {
        self.reads_time() || !self.alerts.is_empty() || !self.program.is_empty()
    }

    /// Whether `[input]` says where each event has its key.
    pub(crate) fn names_key(&self) -> bool {
        self.input.key != *"key"
    }

    /// Whether an event with readings can depend on earlier ones of its own key.
    pub(crate) fn keeps_state_by_key(&self) -> bool {
        self.readings == Readings::Latest
            || (self.learns_by_key && self.learn != Learn::Off)
            || self.dwelling.is_some()
            || self.program.remembers
            || !self.alerts.is_empty()
            || self.count_per.or(self.repeats).is_some()
            || self.input.sequence.is_some()
    }

    /// Whether the order of a key's events bears on any result but what learning has got to.
    pub(crate) fn minds_order(&self) -> bool {
        let forgets = |node: &Node| node.timing().half_life.is_some();
        let remembers = self.reads_time() || !self.alerts.is_empty() || self.program.remembers;
        self.readings == Readings::Latest || remembers || self.nodes.iter().any(forgets)
    }

    /// Whether inference may see some data fade between two times.
    #[inline]
    pub(crate) fn fades_between(&self, from: Nanos, to: Nanos) -> bool {
        self.fading_step.is_some_and(|step| from.div_euclid(step) != to.div_euclid(step))
    }

    /// The same network, set for judging its predictions: unless `carry_labels`, a label does not
    /// enter the belief that dwells.
    pub fn for_backtest(self, carry_labels: bool) -> Self {
        Self { carries_labels: carry_labels, ..self }
    }

    /// The same network, set for learning what it will see once no more labels come.
    pub(crate) fn for_fitting(self) -> Self {
        Self { labels_derive: false, ..self }
    }

    /// The alerts, in the order of the model.
    pub fn alerts(&self) -> &[Alert] {
        &self.alerts
    }

    /// The root that has `dwell`, with that time in nanoseconds.
    #[inline]
    pub fn dwelling(&self) -> Option<(NodeId, f64)> {
        self.dwelling
    }

    /// A node's row for the states of its parents, or else the first parent that has none.
    #[inline]
    pub fn row(
        &self,
        node: NodeId,
        state: impl Fn(NodeId) -> Option<usize>,
    ) -> Result<usize, NodeId> {
        let mut parents = self[node].parents.iter();
        parents.try_fold(0, |row, &parent| {
            Ok(row * self[parent].width() + state(parent).ok_or(parent)?)
        })
    }

    /// Each row of a node's table.
    pub(crate) fn rows(&self, node: NodeId) -> impl Iterator<Item = (NodeId, u32)> + use<> {
        (0..self[node].rows).map(move |row| (node, row))
    }

    /// How many cells the tables have in all.
    pub fn cells(&self) -> usize {
        self.priors.len()
    }

    /// How many cells the learning rows have in all.
    pub fn learning_cells(&self) -> usize {
        self.learning_cells
    }

    /// A node's whole prior, row after row. A fixed row sums to one.
    pub fn priors(&self, node: NodeId) -> &[f64] {
        let node = &self[node];
        &self.priors[node.prior_at as usize..][..node.rows() * node.width()]
    }

    /// One row of a node's prior.
    #[inline]
    pub fn prior(&self, node: NodeId, row: usize) -> &[f64] {
        let node = &self[node];
        &self.priors[node.prior_at as usize + row * node.width()..][..node.width()]
    }

    /// A row of a table as the model starts it: its prior, with any data that it has `seen`.
    pub(crate) fn start(&self, node: NodeId, row: usize) -> Vec<f64> {
        let mut counts = self.prior(node, row).to_vec();
        let seen = self[node].seen(row).filter(|_| !self[node].is_normal());
        counts.iter_mut().zip(seen.unwrap_or_default()).for_each(|(count, seen)| *count += seen);
        counts
    }

    /// The parents and their states that a row stands for. The last parent varies fastest.
    pub fn given(&self, node: NodeId, row: usize) -> impl Iterator<Item = (NodeId, usize)> {
        let (mut stride, mut rest) = (self[node].rows(), row);
        self[node].parents.iter().map(move |&parent| {
            stride /= self[parent].width();
            let state = rest / stride;
            rest %= stride;
            (parent, state)
        })
    }
}

impl std::ops::Index<NodeId> for Network {
    type Output = Node;

    #[inline]
    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.index()]
    }
}
