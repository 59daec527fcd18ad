//! Finding the core, and what its junction tree has to multiply.

use itertools::chain;

use super::slow::MANY_CAUSES;
use super::{Junction, Role, Step, Variable};
use crate::network::{Network, NodeId};

/// A junction tree with only its leaves, but for each node's evidence being joined to its table.
/// Every step that is still to be joined is a root.
pub(super) fn leaves(network: &Network, left_out: Vec<bool>, slow: &[bool]) -> Junction {
    let (mut tree, mut order) =
        (Junction { left_out, ..Junction::default() }, network.parents_first());
    order.retain(|&node| tree.includes(node));
    let is_slow = |id: NodeId| slow.get(id.index()) == Some(&true);
    let mut is_core = vec![false; network.ids().len()];
    for &id in order.iter().rev() {
        let node = &network[id];
        is_core[id.index()] |= node.noisy().is_some() || is_slow(id);
        if is_core[id.index()] || node.parents.len() > 1 {
            node.parents.iter().for_each(|parent| is_core[parent.index()] = true);
        }
    }
    let mut variable_of = vec![usize::MAX; is_core.len()];
    for id in order {
        let node = &network[id];
        let mut scope: Vec<_> =
            node.parents.iter().map(|parent| variable_of[parent.index()]).collect();
        if !is_core[id.index()] {
            if scope.len() > 1 {
                tree.add_root(Role::Port(id), scope);
            }
            continue;
        }
        let is_slow = is_slow(id) || node.noisy().is_some() && scope.len() >= MANY_CAUSES;
        let add_variable = |tree: &mut Junction, possible| {
            let (width, position) = (node.width(), 0);
            tree.variables.push(Variable { node: id, width, possible, is_slow, position });
            tree.variables.len() - 1
        };
        if node.noisy().is_some() {
            let mut before = None;
            for (cause, parent) in scope.into_iter().enumerate() {
                let level = add_variable(&mut tree, (0..node.width()).collect());
                tree.add_root(Role::Link(id, cause), chain!(before, [parent, level]).collect());
                before = Some(level);
            }
        } else {
            let possible =
                possible_states(network, id, |parent| &tree.variables[variable_of[parent.index()]]);
            scope.push(add_variable(&mut tree, possible));
            tree.add_root(Role::Table(id), scope);
        }
        // Evidence and beliefs are cheapest here, before the variable is part of anything larger.
        let (own, table) = (tree.variables.len() - 1, tree.roots.pop().expect("it was just added"));
        variable_of[id.index()] = own;
        tree.steps.push(Step { role: Role::Hub(id), scope: vec![own] });
        tree.add_root(Role::Join([table, table + 1]), tree.steps[table].scope.clone());
    }
    tree
}

/// The states that some possible states of the parents allow. A polytree keeps them all, because
/// `explain` gives its λ for every state.
fn possible_states<'a>(
    network: &Network,
    id: NodeId,
    variable: impl Fn(NodeId) -> &'a Variable,
) -> Vec<usize> {
    let node = &network[id];
    let mut possible = vec![network.is_polytree() || !node.has_zero; node.width()];
    for row in (0..node.rows()).filter(|_| node.has_zero) {
        let can_be = |(parent, state)| variable(parent).possible.binary_search(&state).is_ok();
        if network.given(id, row).all(can_be) {
            let cells = possible.iter_mut().zip(network.prior(id, row));
            cells.for_each(|(possible, &p)| *possible |= p > 0.0);
        }
    }
    (0..node.width()).filter(|&state| possible[state]).collect()
}

impl Junction {
    fn add_root(&mut self, role: Role, scope: Vec<usize>) {
        self.roots.push(self.steps.len());
        self.steps.push(Step { role, scope });
    }
}
