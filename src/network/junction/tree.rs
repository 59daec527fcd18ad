//! A junction tree as data.

use itertools::Itertools;

use crate::network::NodeId;

/// A variable of the core: a node, or a noisy node's level after some of its causes.
#[derive(Clone, Debug)]
pub struct Variable {
    /// The node that it is, or belongs to.
    pub node: NodeId,
    /// How many states that node has.
    pub width: usize,
    /// The states that are not ruled out beforehand. Inner messages have room only for these.
    pub possible: Vec<usize>,
    /// Whether it lies on a [slow path](slow).
    pub(super) is_slow: bool,
    /// When it is eliminated. In a product, later variables vary faster.
    pub(super) position: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A core node's own evidence, with its simple children beneath it.
    Hub(NodeId),
    /// A simple node that has several parents.
    Port(NodeId),
    /// A core node's table.
    Table(NodeId),
    /// The table that takes in one cause of a noisy node.
    Link(NodeId, usize),
    /// The product of two earlier steps.
    Join([usize; 2]),
}

#[derive(Clone, Debug)]
pub struct Step {
    pub role: Role,
    /// The variables of the messages between it and its parent, the slowest to vary first.
    pub scope: Vec<usize>,
}

/// A binary junction tree, or several.
#[derive(Clone, Debug, Default)]
pub struct Junction {
    pub variables: Vec<Variable>,
    /// Children come before their parents.
    pub steps: Vec<Step>,
    pub roots: Vec<usize>,
    pub largest: Vec<usize>,
    /// About how much memory the messages and their index maps take.
    pub bytes: f64,
    /// How many cells its products visit in one pass.
    pub work: f64,
    /// By node, whether it is barren. Empty if none is left out.
    pub(super) left_out: Vec<bool>,
}

impl Junction {
    pub fn includes(&self, node: NodeId) -> bool {
        self.left_out.get(node.index()) != Some(&true)
    }

    pub fn cells(&self, scope: &[usize]) -> f64 {
        scope.iter().map(|&variable| self.variables[variable].possible.len() as f64).product()
    }

    /// The variables of the product of two steps, the slowest to vary first.
    pub fn union(&self, pair: [usize; 2]) -> Vec<usize> {
        let mut union = pair.map(|step| &self.steps[step].scope[..]).concat();
        union.sort_unstable_by_key(|&variable| self.variables[variable].position);
        union.dedup();
        union
    }

    /// Works out its work, its memory and its largest product.
    pub(super) fn measure(&mut self) {
        (self.work, self.bytes, self.largest) = (0.0, 0.0, Vec::new());
        for step in &self.steps {
            // Two messages on each edge.
            self.bytes += 500.0 + 16.0 * self.cells(&step.scope);
            let Role::Join(pair) = step.role else { continue };
            let scope = self.union(pair);
            let cells = self.cells(&scope);
            // Index maps have an entry for each state of a small product, and each block of a large one.
            self.bytes += 12.0 * cells.min(8192.0) + cells;
            self.work += cells;
            if cells > self.cells(&self.largest) {
                self.largest = scope;
            }
        }
        self.bytes += 8.0 * self.cells(&self.largest);
    }

    /// The same tree with its steps joined in another way, in which children need not come first.
    pub(super) fn with_steps(&self, steps: Vec<Step>) -> Self {
        let (mut order, mut pending) = (Vec::new(), self.roots.clone());
        while let Some(step) = pending.pop() {
            order.push(step);
            if let Role::Join(pair) = steps[step].role {
                pending.extend(pair);
            }
        }
        let (mut tree, mut places) =
            (Self { steps: Vec::new(), ..self.clone() }, vec![0; steps.len()]);
        for &old in order.iter().rev() {
            let mut step = steps[old].clone();
            if let Role::Join(pair) = &mut step.role {
                *pair = pair.map(|child| places[child]);
            }
            places[old] = tree.steps.len();
            tree.steps.push(step);
        }
        tree.roots.iter_mut().for_each(|root| *root = places[*root]);

        // A variable is eliminated just above the last edge that has it.
        let mut last = vec![0; tree.variables.len()];
        for (index, step) in tree.steps.iter().enumerate() {
            step.scope.iter().for_each(|&variable| last[variable] = index);
        }
        let eliminated = (0..last.len()).sorted_by_key(|&variable| last[variable]);
        eliminated.enumerate().for_each(|(at, variable)| tree.variables[variable].position = at);
        for step in tree.steps.iter_mut().filter(|step| matches!(step.role, Role::Join(_))) {
            step.scope.sort_unstable_by_key(|&variable| tree.variables[variable].position);
        }
        tree.measure();
        tree
    }

    /// The nodes that some variables stand for, each once, in the order of the model.
    pub fn nodes(&self, scope: &[usize]) -> Vec<NodeId> {
        let mut nodes: Vec<_> =
            scope.iter().map(|&variable| self.variables[variable].node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }
}
