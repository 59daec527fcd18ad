//! A network laid out for printing: names that the format can hold, and rows of probabilities.

use itertools::join;
use tracing::warn;

use super::names::Rules;
use crate::network::{Fault, Network, NodeId, Noisy};
use crate::text::{Name, quoted};

/// The nodes, in the order of the model.
pub(super) struct Sheet(pub Vec<SheetNode>);

/// One node.
pub(super) struct SheetNode {
    pub name: Name,
    pub states: Vec<Name>,
    /// Positions in the sheet.
    pub parents: Vec<usize>,
    /// Row after row, with the last parent varying fastest. For a noisy node, each parent's rows in
    /// the order of `strengths`, and then the leak.
    pub cells: Vec<f64>,
    /// Each row's total count, if the node learns.
    pub experience: Option<Vec<f64>>,
    /// For a noisy node, each parent's states by position, ending with one that has no effect.
    pub strengths: Option<Vec<usize>>,
}

impl Sheet {
    pub fn new(network: &Network, rules: &Rules) -> Result<Self, Fault> {
        let names = rules.nodes(Vec::from_iter(network.ids().map(|id| &network[id].name)));
        let entries = network.ids().zip(names).map(|(id, name)| {
            let node = &network[id];
            let states = rules.states(&node.name, node.domain.states());
            let mut entry = SheetNode {
                name,
                states: order(network, id).map(|state| states[state].clone()).collect(),
                parents: node.parents.iter().map(|parent| parent.index()).collect(),
                cells: Vec::with_capacity(node.rows() * node.width()),
                experience: node.learns().then(Vec::new),
                strengths: None,
            };
            match node.noisy() {
                Some(noisy) => entry.add_causes(network, id, noisy)?,
                None => entry.add_rows(network, id),
            }
            Ok(entry)
        });
        entries.collect::<Result<_, _>>().map(Self)
    }

    pub fn parents<'a>(
        &'a self,
        entry: &'a SheetNode,
    ) -> impl DoubleEndedIterator<Item = &'a SheetNode> {
        entry.parents.iter().map(|&parent| &self.0[parent])
    }

    /// The nodes in the model's order, except that each comes after its parents.
    pub fn parents_first(&self) -> Vec<&SheetNode> {
        let (mut sorted, mut seen) = (Vec::new(), vec![false; self.0.len()]);
        let mut stack = Vec::from_iter((0..self.0.len()).rev().map(|at| (at, false)));
        while let Some((at, ready)) = stack.pop() {
            if ready {
                sorted.push(&self.0[at]);
            } else if !std::mem::replace(&mut seen[at], true) {
                stack.push((at, true));
                stack.extend(self.0[at].parents.iter().rev().map(|&parent| (parent, false)));
            }
        }
        sorted
    }
}

/// A node's states in the order they are written. A noisy node's lowest level has to come last.
fn order(network: &Network, id: NodeId) -> impl Iterator<Item = usize> {
    (0..network[id].width()).map(move |at| written_at(network, id, at))
}

fn written_at(network: &Network, id: NodeId, at: usize) -> usize {
    match network[id].noisy() {
        Some(noisy) if noisy.rising => network[id].width() - 1 - at,
        _ => at,
    }
}

impl SheetNode {
    pub fn rows(&self) -> impl Iterator<Item = &[f64]> {
        self.cells.chunks(self.states.len())
    }

    fn add_rows(&mut self, network: &Network, id: NodeId) {
        for row in 0..network[id].rows() {
            let row = network.given(id, row).fold(0, |row, (parent, at)| {
                row * network[parent].width() + written_at(network, parent, at)
            });
            let prior = network.start(id, row);
            let total = if network[id].learns() { prior.iter().sum() } else { 1.0 };
            self.cells.extend(prior.iter().map(|count| count / total));
            self.experience.iter_mut().for_each(|totals| totals.push(total));
        }
    }

    fn add_causes(&mut self, network: &Network, id: NodeId, noisy: &Noisy) -> Result<(), Fault> {
        let node = &network[id];
        let absent = written_at(network, id, node.width() - 1);
        if noisy.rising {
            warn!("the states of {} are written in reverse, lowest level last", quoted(&node.name));
        }
        let mut strengths = Vec::new();
        for (&parent, effects) in node.parents.iter().zip(&noisy.effects) {
            let effect = |at| &effects[written_at(network, parent, at)];
            let Some(idle) = (0..effects.len()).rfind(|&at| effect(at)[absent] == 1.0) else {
                let path = ["nodes", &node.name, "causes", &network[parent].name];
                return Err(Fault::new(&path, "XDSL needs one state of a cause to have no effect"));
            };
            for at in (0..effects.len()).filter(|&at| at != idle).chain([idle]) {
                strengths.push(at);
                self.cells.extend(order(network, id).map(|state| effect(at)[state]));
            }
        }
        self.cells.extend(order(network, id).map(|state| noisy.leak[state]));
        self.strengths = Some(strengths);
        Ok(())
    }
}

/// Numbers in the fewest digits that read back the same.
pub(super) fn numbers(numbers: &[f64], between: &str) -> String {
    let mut buffer = zmij::Buffer::new();
    // Adding zero drops the sign of −0, which some readers refuse.
    join(numbers.iter().map(|number| Name::from(buffer.format(number + 0.0))), between)
}
