//! Improving a junction tree by simulated annealing, for the messages that events will need.
//!
//! A *rotation* turns (a, (b, c)) into (b, (a, c)). It changes the scope of one edge and the cost of
//! two joins, so it can be judged on the spot (Kalachev, Panteleev and Yung, 2021). A message costs
//! by how likely an event is to make it stale, and next to nothing if it leads to no watched node.

use super::{Junction, Role, Step};
use crate::network::{Learn, Network, NodeId, Readings};

/// What a message costs besides its products, and what each of its values does, in products.
const MESSAGE_COST: f64 = 100.0;
const VALUE_COST: f64 = 1.5;
/// The weight of a message that events never need, since questions may.
const LEAST_WEIGHT: f64 = 0.01;

/// At first a rotation that raises the cost by a quarter is taken one time in three, and at last hardly ever.
const TEMPERATURES: [f64; 2] = [0.2, 0.02];

/// A bit for each of the edges around a rotation.
const A: u8 = 1;
const B: u8 = 2;
const C: u8 = 4;
const TOP: u8 = 8;

/// What lies on one side of an edge: the share of the nodes that get readings, and how many are watched.
#[derive(Clone, Copy, Default)]
struct Side {
    read: f64,
    watched: f64,
}

impl Side {
    fn plus(self, other: Self, sign: f64) -> Self {
        Self { read: self.read + sign * other.read, watched: self.watched + sign * other.watched }
    }
}

struct Annealer {
    steps: Vec<Step>,
    widths: Vec<f64>,
    /// By step: the size of its edge, what lies beneath it, and what its whole tree has.
    cells: Vec<f64>,
    below: Vec<Side>,
    whole: Vec<Side>,
    /// How many readings an event has.
    readings: f64,
    /// By variable, which of the edges at hand have it.
    marks: Vec<u8>,
    variables: Vec<usize>,
}

/// A tree that is likely to make events cheaper, after about so many rotations were tried.
pub(super) fn anneal(tree: &Junction, network: &Network, rotations: usize) -> Option<Junction> {
    let mut annealer = Annealer::new(tree, network);
    let joins =
        Vec::from_iter((0..tree.steps.len()).filter(|&step| annealer.children(step).is_some()));

    let (before, sweeps) = (annealer.total(&joins), rotations / joins.len().max(1));
    let mut random = fastrand::Rng::with_seed(0);
    let [hot, cold] = TEMPERATURES;
    for sweep in 0..sweeps {
        let temperature = hot + (cold - hot) * sweep as f64 / sweeps as f64;
        for &join in &joins {
            annealer.try_rotation(
                join,
                random.u8(..4).into(),
                (1.0 - random.f64()).powf(-temperature),
            );
        }
    }
    (annealer.total(&joins) < before).then(|| tree.with_steps(annealer.steps))
}

impl Annealer {
    fn new(tree: &Junction, network: &Network) -> Self {
        let mut leaf_of = vec![None; network.ids().len()];
        for (index, step) in tree.steps.iter().enumerate() {
            if let Role::Hub(node) | Role::Port(node) = step.role {
                leaf_of[node.index()] = Some(index);
            }
        }
        // A simple node hangs from the leaf of its one parent.
        for node in network.parents_first() {
            let above = network[node].parents.first().and_then(|parent| leaf_of[parent.index()]);
            leaf_of[node.index()] = leaf_of[node.index()].or(above);
        }
        let leaf = |node: NodeId| leaf_of[node.index()].filter(|_| tree.includes(node));
        let is_sensor =
            |&node: &NodeId| !network.children(node).iter().any(|&child| tree.includes(child));
        let sensors = Vec::from_iter(network.ids().filter(is_sensor).filter_map(leaf));
        let mut below = vec![Side::default(); tree.steps.len()];
        sensors.iter().for_each(|&step| below[step].read += 1.0 / sensors.len() as f64);
        let infers = network.learn == Learn::Inferred;
        let alerted = network.alerts().iter().filter_map(|alert| alert.node());
        let learned = network.ids().filter(|&node| infers && network[node].learns());
        let watched = network.watched().iter().copied().chain(alerted).chain(learned);
        watched.filter_map(leaf).for_each(|step| below[step].watched += 1.0);
        for (index, step) in tree.steps.iter().enumerate() {
            if let Role::Join([first, second]) = step.role {
                below[index] = below[first].plus(below[second], 1.0);
            }
        }
        let mut whole = below.clone();
        for (index, step) in tree.steps.iter().enumerate().rev() {
            if let Role::Join(pair) = step.role {
                pair.into_iter().for_each(|child| whole[child] = whole[index]);
            }
        }
        Self {
            steps: tree.steps.clone(),
            widths: tree.variables.iter().map(|variable| variable.possible.len() as f64).collect(),
            cells: tree.steps.iter().map(|step| tree.cells(&step.scope)).collect(),
            below,
            whole,
            readings: if network.readings == Readings::PerEvent {
                sensors.len() as f64
            } else {
                1.0
            },
            marks: vec![0; tree.variables.len()],
            variables: Vec::new(),
        }
    }

    fn children(&self, step: usize) -> Option<[usize; 2]> {
        if let Role::Join(pair) = self.steps[step].role { Some(pair) } else { None }
    }

    /// What the three messages of a join cost an event, given the size of its product, and of each
    /// edge with what lies beyond it.
    fn cost(&self, product: f64, whole: Side, edges: [(f64, Side); 3]) -> f64 {
        let message = |(cells, beyond): (f64, Side)| {
            let stale = ((whole.read - beyond.read) * self.readings).min(1.0);
            let weight = LEAST_WEIGHT + if beyond.watched > 0.0 { stale } else { 0.0 };
            weight * (MESSAGE_COST + product + VALUE_COST * cells)
        };
        edges.map(message).iter().sum()
    }

    fn total(&self, joins: &[usize]) -> f64 {
        let cost = |&join: &usize| {
            let pair = self.children(join).unwrap_or_default();
            let [first, second] = pair.map(|child| &self.steps[child].scope);
            let others = second.iter().filter(|variable| !first.contains(variable));
            let product =
                others.fold(self.cells[pair[0]], |cells, &variable| cells * self.widths[variable]);
            let [first, second] = pair.map(|child| (self.cells[child], self.below[child]));
            let above = (self.cells[join], self.whole[join].plus(self.below[join], -1.0));
            self.cost(product, self.whole[join], [above, first, second])
        };
        joins.iter().map(cost).sum()
    }

    /// Makes one of the four rotations at a join, unless it raises the cost by more than some `factor`.
    fn try_rotation(&mut self, top: usize, which: usize, factor: f64) -> Option<()> {
        let outer = self.children(top)?;
        let (middle, a) = (outer[which & 1], outer[!which & 1]);
        let inner = self.children(middle)?;
        let (b, c) = (inner[which >> 1], inner[!which >> 1 & 1]);

        self.variables.clear();
        for (step, bit) in [a, b, c, top].into_iter().zip([A, B, C, TOP]) {
            for &variable in &self.steps[step].scope {
                if self.marks[variable] == 0 {
                    self.variables.push(variable);
                }
                self.marks[variable] |= bit;
            }
        }
        // A join's product is over the variables of any two of its edges.
        let [mut old_top, mut old_middle, mut new_top, mut new_middle, mut edge] = [1.0; 5];
        self.variables.retain(|&variable| {
            let mark = std::mem::take(&mut self.marks[variable]);
            let width = |edges: u8| if mark & edges != 0 { self.widths[variable] } else { 1.0 };
            (old_top, old_middle) = (old_top * width(A | TOP), old_middle * width(B | C));
            (new_top, new_middle) = (new_top * width(B | TOP), new_middle * width(A | C));
            let crosses = mark & (A | C) != 0 && mark & (B | TOP) != 0;
            edge *= if crosses { self.widths[variable] } else { 1.0 };
            crosses
        });

        let whole = self.whole[top];
        let above = (self.cells[top], whole.plus(self.below[top], -1.0));
        let [of_a, of_b, of_c] = [a, b, c].map(|step| (self.cells[step], self.below[step]));
        let cost = |[top, middle, edge]: [f64; 3], outer: (f64, Side), inner: (f64, Side)| {
            let below = inner.1.plus(of_c.1, 1.0);
            self.cost(top, whole, [above, outer, (edge, below)])
                + self.cost(middle, whole, [(edge, whole.plus(below, -1.0)), inner, of_c])
        };
        let old = cost([old_top, old_middle, self.cells[middle]], of_a, of_b);
        (cost([new_top, new_middle, edge], of_b, of_a) <= old * factor).then(|| {
            self.steps[top].role = Role::Join([b, middle]);
            self.steps[middle].role = Role::Join([a, c]);
            std::mem::swap(&mut self.steps[middle].scope, &mut self.variables);
            (self.cells[middle], self.below[middle]) = (edge, of_a.1.plus(of_c.1, 1.0));
        })
    }
}
