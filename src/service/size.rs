//! How large an answer would be, and whether there is room for it.

use super::Question;
use crate::engine::{Code, Result};
use crate::network::{Network, NodeId};

/// The most text that the answer to a question may have.
const MOST_BYTES: usize = 128 << 20;
/// About what a number takes as text, besides its name.
const NUMBER_BYTES: usize = 16;

/// About how much text the answer to a query has. It costs no more than listing the nodes' states.
pub fn of_query(network: &Network, question: &Question) -> usize {
    let states = |node: NodeId| network[node].domain.states().iter().map(|state| state.len());
    let of_node = |&id: &NodeId| {
        let node = &network[id];
        let vector = node.name.len()
            + states(id).sum::<usize>()
            + NUMBER_BYTES * if node.is_normal() { 8 } else { node.width() };
        if question.brief || !node.learns() {
            return vector;
        }
        let given =
            |&parent: &NodeId| network[parent].name.len() + states(parent).max().unwrap_or(0) + 6;
        // A row has its counts, its mean, its mode, its MLE and its intervals.
        vector + node.rows() * (node.parents.iter().map(given).sum::<usize>() + 5 * vector)
    };
    question.nodes.as_deref().unwrap_or(network.watched()).iter().map(of_node).sum()
}

/// Refuses an answer that is over the limit, or over the `room` that there is at the moment.
pub fn check(bytes: usize, room: usize) -> Result<()> {
    let size = bytes.div_ceil(1 << 20);
    match bytes {
        _ if bytes > MOST_BYTES => Err(Code::TooLarge.because(format!(
            "the answer would have about {size} MiB, and the limit is {}; ask about fewer nodes, or \
             use \"explain\" for a belief alone",
            MOST_BYTES >> 20
        ))),
        _ if bytes > room => Err(Code::TooMany.because(format!(
            "the server's buffers have no room now for an answer of up to {size} MiB; ask again"
        ))),
        _ => Ok(()),
    }
}
