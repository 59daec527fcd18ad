//! The messages of one network under one set of readings: what goes in and what can be asked.

use std::sync::Arc;

use super::evaluate::Goal;
use super::finding::Finding;
use super::marks::Marks;
use super::plan::{Edge, Kind, NONE, Plan, Vertex};
use super::scratch::Scratch;
use super::status::{NOTHING, Status, VIRTUAL};
use super::vectors::Vectors;
use super::weight::Wide;
use crate::network::NodeId;

/// Which way a message travels on its edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Up: in a tree, from a node to its parent.
    Lambda,
    /// Down.
    Pi,
}

/// The findings have probability zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Impossible;

/// Cached messages, and the readings and tables that they come from.
///
/// Every question except [`check`](Self::check) assumes findings that are possible.
#[derive(Debug)]
pub struct Propagator {
    pub(super) plan: Arc<Plan>,
    pub(super) vectors: Vectors,
    pub(super) status: Vec<Status>,
    pub(super) stale_up: Marks,
    /// The vertices whose first child's π message is stale, which makes a run quick to search.
    pub(super) stale_down: Marks,
    pub(super) observed: Marks,
    pub(super) runs: Vec<(usize, usize)>,
    pub(super) scratch: Scratch,
    pub(super) computed: u64,
    pub(super) trace: Option<Trace>,
}

/// The messages computed since they were last collected.
#[derive(Debug, Default)]
pub(super) struct Trace {
    pub messages: Vec<(Direction, Edge, usize)>,
    pub values: Vec<f64>,
}

const POSSIBLE: &str = "the findings were checked";

impl Propagator {
    /// A propagator with no findings. Give it every table with [`set_row`](Self::set_row).
    pub fn new(plan: Arc<Plan>) -> Self {
        let count = plan.vertices.len();
        let status = Status {
            evidence: NOTHING,
            first_parked: NONE,
            next_parked: NONE,
            is_parked: false,
            stale_children: 0,
            stale_pi: true,
            barren: true,
        };
        let mut propagator = Self {
            vectors: Vectors::new(plan.size),
            status: vec![status; count],
            stale_up: Marks::new(count),
            stale_down: Marks::new(count),
            observed: Marks::new(count),
            runs: Vec::new(),
            scratch: Scratch::new(plan.longest + plan.scratch),
            computed: 0,
            trace: None,
            plan,
        };
        for (slot, table) in &propagator.plan.links {
            propagator.vectors.write_cells(*slot, 0, table.iter().copied());
        }
        for index in 0..count {
            propagator.mark_children(index, u8::MAX);
            if propagator.plan.vertices[index].kind == Kind::Join {
                propagator.mark_up(index, true);
            }
        }
        propagator
    }

    /// Makes a propagator that has not been asked anything take maxima in place of sums. A belief
    /// then gives, up to scale, the probability of the best whole assignment with each state.
    pub fn maximise(&mut self) {
        self.scratch.maximises = true;
        for index in 0..self.status.len() {
            if self.plan.vertices[index].kind == Kind::Node {
                self.mark_up(index, true);
            }
        }
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// Replaces a row of a node's table. Its zeros must stay where the network has them.
    #[inline(always)]
    pub fn set_row(&mut self, node: NodeId, row: usize, probabilities: impl Iterator<Item = f64>) {
        let index = self.plan.table_vertex(node);
        // A node that is not covered has no table here.
        let Some(vertex) = self.plan.vertices.get(index) else { return };
        self.vectors.write_cells(vertex.table, row * vertex.pi.len(), probabilities);
        self.table_changed(index);
    }

    /// Replaces a root's row, or the table of a leaf with one state, with numbers of any size. It must
    /// then never be given [`set_row`](Self::set_row).
    pub fn set_table(&mut self, node: NodeId, table: &[Wide]) {
        let index = self.plan.table_vertex(node);
        let Some(vertex) = self.plan.vertices.get(index) else { return };
        if self.scratch.store(&mut self.vectors, vertex.table, table.iter().map(|p| p.normal())) {
            self.table_changed(index);
        }
    }

    #[inline]
    fn table_changed(&mut self, index: usize) {
        if self.plan.vertices[index].kind == Kind::Table {
            return self.up_changed(index);
        }
        self.pi_changed(index);
        if !self.status[index].barren {
            self.mark_up(index, false);
        }
    }

    #[inline(always)]
    pub fn set_finding(&mut self, node: NodeId, finding: Finding) {
        let index = self.plan.vertex(node);
        let (evidence, changed) = match finding {
            Finding::Nothing => (NOTHING, false),
            Finding::State(state) => (state as u32, false),
            Finding::Numbers(_) => (0, false),
            Finding::Likelihood(_) | Finding::Measured(..) => {
                (VIRTUAL, self.set_likelihood(index, finding))
            }
        };
        if std::mem::replace(&mut self.status[index].evidence, evidence) != evidence || changed {
            self.evidence_changed(index);
        }
    }

    /// Says whether it has changed.
    #[inline(never)]
    fn set_likelihood(&mut self, index: usize, finding: Finding) -> bool {
        let slot = self.plan.vertices[index].likelihood();
        self.scratch.store(&mut self.vectors, slot, finding.weights(slot.len()))
    }

    #[inline(always)]
    fn evidence_changed(&mut self, index: usize) {
        if self.plan.vertices[index].children > 0 {
            self.inner_evidence_changed(index);
        }
        self.mark_up(index, true);
    }

    #[inline(never)]
    fn inner_evidence_changed(&mut self, index: usize) {
        match self.status[index].state() {
            Some(_) => self.observed.insert(index),
            None => self.release(index),
        }
        self.mark_children(index, u8::MAX);
    }

    pub fn has_finding(&self, node: NodeId) -> bool {
        self.status[self.plan.vertex(node)].evidence != NOTHING
    }

    /// Whether the findings in a [zone](Plan::zone), and beneath it, are possible.
    pub fn check(&mut self, zone: NodeId) -> Result<(), Impossible> {
        let top = self.plan.vertex(zone);
        let Vertex { kind, table, pi, .. } = self.plan.vertices[top];
        // The table at the top of a tree's zone is a root's single row, or else has no zero, so its
        // first row speaks for all.
        let prior = match kind {
            Kind::Hub => self.reach(top).map(|()| pi)?,
            _ => self.settle_below(top).map(|()| table)?,
        };
        self.can_happen(top, prior, |_| true).then_some(()).ok_or(Impossible)
    }

    /// Whether a node that has no finding could be given this one.
    pub fn admits(&mut self, node: NodeId, finding: Finding) -> bool {
        let index = self.plan.vertex(node);
        self.reach(index).expect(POSSIBLE);
        self.refresh_pi(index);
        self.can_happen(index, self.plan.vertices[index].pi, |state| finding.allows(state))
    }

    /// Appends the node's posterior to `out`.
    #[inline]
    pub fn belief(&mut self, node: NodeId, out: &mut Vec<f64>) {
        let index = self.plan.vertex(node);
        if let Some(state) = self.status[index].state() {
            let width = self.plan.vertices[index].pi.len();
            return out.extend((0..width).map(|other| f64::from(other == state)));
        }
        if !self.plan.blankets.is_empty()
            && let Some(belief) = self.by_blanket(node)
        {
            return out.extend_from_slice(belief);
        }
        self.reach(index).expect(POSSIBLE);
        self.refresh_pi(index);
        self.distribution(Goal::Belief, index, out);
    }

    /// The posterior of a node with no finding, if its Markov blanket alone gives it.
    fn by_blanket(&mut self, node: NodeId) -> Option<&[f64]> {
        let (index, blanket) = (self.plan.vertex(node), self.plan.blankets.get(&node)?);
        // Whoever traces wants to see the messages.
        let needs_messages = self.trace.is_some() || self.scratch.maximises;
        (!needs_messages && self.status[index].evidence == NOTHING).then_some(())?;
        let belief = &mut self.scratch.narrow[..self.plan.vertices[index].pi.len()];
        belief.fill(1.0);
        blanket.multiply(&self.status, &self.vectors, belief)?;
        let total: f64 = belief.iter().sum();
        belief.iter_mut().for_each(|value| *value /= total);
        Some(belief)
    }

    /// Sets `out` to the node's posterior, with no underflow.
    pub fn wide_belief(&mut self, node: NodeId, out: &mut Vec<Wide>) {
        out.clear();
        if !self.plan.blankets.is_empty()
            && let Some(belief) = self.by_blanket(node)
        {
            return out.extend(belief.iter().map(|&p| Wide::from(p)));
        }
        let index = self.plan.vertex(node);
        self.reach(index).expect(POSSIBLE);
        self.refresh_pi(index);
        self.wide_distribution(index, out);
    }

    /// Appends π(x), the support from the parents' side, scaled to sum to one. It and λ mean
    /// something only in a polytree.
    pub fn pi(&mut self, node: NodeId, out: &mut Vec<f64>) {
        self.answer(Goal::Pi, node, out);
    }

    /// Appends λ(x), the support from the node's own reading and those beneath it, likewise scaled.
    pub fn lambda(&mut self, node: NodeId, out: &mut Vec<f64>) {
        self.answer(Goal::Lambda, node, out);
    }

    /// Appends the joint posterior of the node's parents and the node, laid out like its table.
    pub fn family(&mut self, node: NodeId, out: &mut Vec<f64>) {
        self.answer(Goal::Family, node, out);
    }

    fn answer(&mut self, goal: Goal, node: NodeId, out: &mut Vec<f64>) {
        let index = self.plan.table_vertex(node);
        self.reach(index).expect(POSSIBLE);
        self.distribution(goal, index, out);
    }

    /// Whether to keep the values of each message computed, for [`collect`](Self::collect).
    pub fn set_tracing(&mut self, tracing: bool) {
        self.trace = tracing.then(Trace::default);
    }

    /// Returns how many messages were computed since the last call. When tracing, shows each one:
    /// its direction, its edge, and its values scaled to sum to one.
    #[inline]
    pub fn collect(&mut self, mut show: impl FnMut(&Plan, Direction, Edge, &[f64])) -> u64 {
        if let Some(Trace { messages, values }) = &mut self.trace {
            let mut start = 0;
            for (direction, edge, end) in messages.drain(..) {
                show(&self.plan, direction, edge, &values[start..end]);
                start = end;
            }
            values.clear();
        }
        std::mem::take(&mut self.computed)
    }
}
