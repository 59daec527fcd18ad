//! Where a belief comes from.

use super::beliefs::{Prepared, Question, with_question};
use crate::engine::context::KeyStore;
use crate::engine::process::{influence, reply};
use crate::engine::rejection::Result;
use crate::engine::report::{Influence, Report, Span};
use crate::engine::step::dwell;
use crate::network::{Nanos, NodeId};
use crate::propagate::Propagator;

/// The answer to [`Engine::explain`](crate::engine::Engine::explain).
#[derive(Clone, Debug)]
pub struct Explanation {
    /// For [`Report::beliefs`]: the node with its belief and, in a polytree, with its π and its λ.
    pub parts: Span,
    /// The readings that moved the belief, the largest first.
    pub influences: Vec<Influence>,
    /// For [`Report::messages`].
    pub messages: Span,
}

/// Explains the belief in `node`, or in its `state`, at the time `at` or else at the present.
pub fn explain_node(
    store: &mut KeyStore,
    name: Option<&str>,
    node: NodeId,
    state: Option<usize>,
    at: Option<Nanos>,
    report: &mut Report,
) -> Result<Explanation> {
    const PARTS: [fn(&mut Propagator, NodeId, &mut Vec<f64>); 3] =
        [Propagator::belief, Propagator::pi, Propagator::lambda];

    let question = Question { key: name, nodes: Some(&[node]), trial: None, at, estimates: false };
    with_question(store, question, |key, Prepared { now, .. }| {
        // Readings that silence has absorbed into a dwelling belief are weighed as they were.
        dwell::carry_in(key, None);
        let influences = influence::explain_belief(key, node, state, now);
        report.charge(6 * influences.len());
        dwell::relax(key, now);
        let parts = (0..if key.network.is_polytree() { 3 } else { 1 }).map(|part| (node, part));
        let parts = report
            .add_entries(parts, |(_, part), out| PARTS[part as usize](key.propagator(), node, out));
        Ok(Explanation { parts, influences, messages: reply::report_messages(key, report) })
    })
}
