//! A picture of one key: its beliefs, its readings, and the messages that the newest ones send.
//!
//! The messages are found by taking those readings away and putting them back. So events pay
//! nothing for it, and the answer does not depend on what happened to be cached.

use super::beliefs::{Prepared, Question, report_state, with_question, with_trial};
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::process::reply;
use crate::engine::rejection::Result;
use crate::engine::report::{Report, Span, Update};
use crate::engine::step::{beliefs, dwell};
use crate::network::NodeId;
use crate::propagate::Finding;

#[derive(Clone, Debug)]
pub struct Trace {
    /// The beliefs, the raised alerts and the messages.
    pub update: Update,
    pub readings: Vec<Standing>,
    /// Whether the key has had an event. Otherwise the beliefs are priors.
    pub is_known: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Standing {
    pub node: NodeId,
    /// Unless it is virtual.
    pub state: Option<usize>,
    /// A normal node's number, in place of that.
    pub value: Option<f64>,
    pub seq: u64,
}

/// The messages are those of the key's newest readings or, if there is one, of the trial.
pub fn trace_key(store: &mut KeyStore, question: Question, report: &mut Report) -> Result<Trace> {
    let message_count = store.fleet.message_count;
    let was_tracing = store.cache.is_tracing;
    let id = store.keys.find(question.key);
    let is_known = id.is_some_and(|id| question.key.is_some() || store.keys[id].has_had_event());
    let trace = with_question(store, question, |key, Prepared { nodes, trial, now }| {
        let readings = list_readings(key);
        report.charge(4 * readings.len());
        let mut sent_messages = None;
        if trial.is_some() {
            start_tracing(key, nodes);
        } else {
            sent_messages = Some(trace_newest_readings(key, &readings, nodes, report));
            dwell::relax(key, now);
        }
        let update = with_trial(key, trial, report, |key, report| report_state(key, nodes, report));
        key.propagator().set_tracing(was_tracing);
        let update = update?;
        let messages = sent_messages.unwrap_or(update.messages);
        Ok(Trace { update: Update { messages, ..update }, readings, is_known })
    });
    store.fleet.message_count = message_count;
    trace
}

fn list_readings(key: &KeyContext) -> Vec<Standing> {
    let readings = key.readings();
    let describe = |(node, finding): (NodeId, Finding)| Standing {
        node,
        state: if finding.value().is_none() { finding.state() } else { None },
        value: finding.value(),
        seq: readings.get_seq(node).unwrap_or_default(),
    };
    readings.findings().map(describe).collect()
}

/// Computes the messages that `nodes` need, and traces those that are computed from then on.
fn start_tracing(key: &mut KeyContext, nodes: &[NodeId]) {
    beliefs::report_beliefs(key, nodes, &mut Report::default());
    key.propagator().set_tracing(true);
}

/// Reports the messages that the newest of `readings` send to `nodes`.
fn trace_newest_readings(
    key: &mut KeyContext,
    readings: &[Standing],
    nodes: &[NodeId],
    report: &mut Report,
) -> Span {
    let last_seq = readings.iter().map(|reading| reading.seq).max();
    let newest = readings.iter().filter(|reading| Some(reading.seq) == last_seq);
    let newest = newest.map(|reading| reading.node);
    // Readings that silence has absorbed into a dwelling belief are sent as they were.
    dwell::carry_in(key, None);
    for node in newest.clone() {
        key.propagator().set_finding(node, Finding::Nothing);
    }
    start_tracing(key, nodes);
    key.restore_findings(newest);
    beliefs::report_beliefs(key, nodes, &mut Report::default());
    let messages = reply::report_messages(key, report);
    key.propagator().set_tracing(false);
    messages
}
