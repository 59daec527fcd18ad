//! Things in a valid model that are probably not what its author wants.

use super::{Learn, Network, NodeId};
use crate::posterior::Row;
use crate::text::quoted;

/// Warnings about a model, each a sentence that names the nodes and a remedy.
pub fn advice(network: &Network) -> impl Iterator<Item = String> {
    let of_node = |node| tells_nothing(network, node).into_iter().chain(zeros(network, node));
    network.ids().flat_map(of_node)
}

impl Network {
    /// Says so if no row can learn, and how to get one that does.
    pub(crate) fn nothing_to_learn(&self) -> Option<String> {
        (self.learning_cells() == 0).then(|| {
            "nothing will be learned, because every table is fixed; give a table a `strength`, \
             or write `counts` in its place"
                .into()
        })
    }
}

/// A node with the same row under every parent state is independent of its parents.
fn tells_nothing(network: &Network, id: NodeId) -> Option<String> {
    let node = &network[id];
    let mean =
        |row| Vec::from_iter(Row::new(network.prior(id, row), &node.data(row, None, 1.0)).mean());
    let same = |row| mean(0).into_iter().zip(mean(row)).all(|(a, b)| (a - b).abs() <= 1e-9 * a);
    if node.parents.is_empty()
        || node.noisy().is_some()
        || node.is_normal()
        || !(1..node.rows()).all(same)
    {
        return None;
    }
    let parents = network.listing(&node.parents);
    let remedy = match network.learn {
        _ if !node.learns() => "make its rows differ",
        Learn::Off => "make its rows differ, or turn learning on",
        Learn::Observed => "that lasts until it has learned from events that give both",
        Learn::Inferred => {
            "unless events give both, it can only learn from rows that start out different"
        }
    };
    let name = quoted(&node.name);
    Some(format!(
        "{name} has the same row under every state of {parents}, so it tells nothing about \
         {parents}; {remedy}"
    ))
}

/// For each state with a zero in its column, what a reading of that state would settle.
fn zeros(network: &Network, id: NodeId) -> impl Iterator<Item = String> {
    let node = &network[id];
    let states = node.domain.states().iter().enumerate().filter(|_| node.has_zero);
    states.filter_map(move |(state, name)| {
        let (possible, excluded): (Vec<_>, Vec<_>) =
            (0..node.rows()).partition(|&row| network.prior(id, row)[state] > 0.0);
        let given = |row: &usize| {
            let pairs = network.given(id, *row).map(|(parent, state)| {
                let parent = &network[parent];
                format!("{} = {}", quoted(&parent.name), quoted(&parent.domain.states()[state]))
            });
            pairs.collect::<Vec<_>>().join(" with ")
        };
        let effect = match (&possible[..], &excluded[..]) {
            (_, []) => return None,
            ([], _) => "is always rejected as impossible".into(),
            ([only], _) => format!("pins the belief in {} at 1", given(only)),
            (_, [only]) => format!("pins the belief in {} at 0", given(only)),
            (_, [first, rest @ ..]) => {
                format!("pins the belief in {} and {} more at 0", given(first), rest.len())
            }
        };
        Some(format!(
            "the reading {} = {} {effect}, whatever other readings say, because its table has a \
             zero; use a small number such as 0.001 unless it truly cannot happen",
            quoted(&node.name),
            quoted(name),
        ))
    })
}
