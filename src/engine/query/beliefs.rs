//! A key's beliefs and rows, as they are or as some readings would make them.

use super::predict::{Setting, predict_values};
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::event::Event;
use crate::engine::process::{pending, present, reply, retention};
use crate::engine::rejection::Result;
use crate::engine::replay;
use crate::engine::report::{Report, Span, Update};
use crate::engine::step::derive::{Derivation, derive_readings};
use crate::engine::step::{EventBuffers, beliefs, conflicts};
use crate::engine::validated::ValidatedEvent;
use crate::network::{Nanos, NodeId};

#[derive(Clone, Copy, Debug)]
pub struct Question<'a> {
    pub key: Option<&'a str>,
    /// By default, the watched ones.
    pub nodes: Option<&'a [NodeId]>,
    /// Readings that beat standing ones as an event's would, for this answer alone. There a label
    /// is a reading like any other.
    pub trial: Option<Event<'a>>,
    /// The time whose state it is answered from, in place of the present.
    pub at: Option<Nanos>,
    /// Whether the learning rows are wanted too.
    pub estimates: bool,
}

/// A question once its key has been brought to the time that it asks about.
#[derive(Clone, Copy)]
pub(super) struct Prepared<'a> {
    pub nodes: &'a [NodeId],
    /// With its derived readings.
    pub trial: Option<&'a ValidatedEvent>,
    pub now: Nanos,
}

/// The beliefs and every learning row of some nodes, and the next values of those that are normal.
pub fn answer_question(
    store: &mut KeyStore,
    question: Question,
    report: &mut Report,
) -> Result<Update> {
    let network = store.network.clone();
    let all_watched = (question.nodes.is_none() && !network.watched_normals().is_empty())
        .then(|| [network.watched(), network.watched_normals()].concat());
    let question = Question { nodes: all_watched.as_deref().or(question.nodes), ..question };
    with_question(store, question, |key, Prepared { nodes, trial, now }| {
        let update = with_trial(key, trial, report, |key, report| {
            if !network.has_normals() {
                return report_state(key, nodes, report);
            }
            let (normal, discrete): (Vec<_>, Vec<_>) =
                nodes.iter().partition(|&&node| network[node].is_normal());
            let setting =
                Setting { now, is_past: question.at.is_some(), trial: question.trial.zip(trial) };
            let predictions = predict_values(key, &normal, setting, report);
            Update { predictions, ..report_state(key, &discrete, report) }
        })?;
        let estimates = report_rows(key, if question.estimates { nodes } else { &[] }, report);
        Ok(Update { estimates, ..update })
    })
}

/// Checks a question, brings its key to the time that it asks about, and runs `answer` there.
pub(super) fn with_question<T>(
    store: &mut KeyStore,
    question: Question,
    answer: impl FnOnce(&mut KeyContext, Prepared) -> Result<T>,
) -> Result<T> {
    let Question { key: name, nodes, trial, at, .. } = question;
    let mut buffers = EventBuffers::default();
    if let Some(trial) = trial {
        buffers.event.load(&store.network, trial)?;
        let derived = store.network.program.outputs.iter().map(|output| output.node);
        store.cache.cover_nodes(&store.network, trial.nodes().chain(derived));
    }
    store.cover_nodes(nodes.into_iter().flatten().copied());
    pending::finish_blocking_replays(store, name);
    if at.is_some() {
        pending::cover_histories(store);
    }
    store.with_any_key(name, |key| {
        let present = present::advance_to_present(key);
        let answer_at = |key: &mut KeyContext, now: Nanos| {
            if let Some(trial) = trial
                && !key.network.program.is_empty()
            {
                // A key with no clock has no present under `run`.
                let time =
                    if now == Nanos::MIN { key.settings.now.unwrap_or_default() } else { now };
                derive_readings(key, &mut buffers, trial, time, Derivation::Trial);
            }
            buffers.event.replaces_all = false;
            let nodes = nodes.unwrap_or(key.network.watched());
            answer(key, Prepared { nodes, trial: trial.map(|_| &buffers.event), now })
        };
        let Some(time) = at else { return answer_at(key, present) };
        retention::check_reach(key, time, "\"at\"")?;
        if key.history().is_none() {
            return answer_at(key, present);
        }
        key.read_history(|key, history| {
            replay::with_state_at(key, history, time, |key| answer_at(key, time))
        })
        .expect("the key has a history")
    })
}

/// Runs `ask` while the readings of a `trial` stand.
pub(super) fn with_trial(
    key: &mut KeyContext,
    trial: Option<&ValidatedEvent>,
    report: &mut Report,
    ask: impl FnOnce(&mut KeyContext, &mut Report) -> Update,
) -> Result<Update> {
    let Some(trial) = trial else { return Ok(ask(key, report)) };
    let withdrawn = conflicts::resolve(key, trial)?;
    for (node, finding) in trial.findings() {
        key.try_finding(node, finding);
    }
    let update = Update { withdrawn: report.add_nodes(withdrawn.clone()), ..ask(key, report) };
    conflicts::undo(key, trial, withdrawn);
    Ok(update)
}

/// The beliefs of `nodes`, and the alerts that are raised.
pub(super) fn report_state(key: &mut KeyContext, nodes: &[NodeId], report: &mut Report) -> Update {
    Update {
        seq: key.fleet.seq,
        beliefs: beliefs::report_beliefs(key, nodes, report),
        alerts: reply::report_active_alerts(key, report),
        messages: reply::report_messages(key, report),
        ..Update::default()
    }
}

/// The data of every learning row of `nodes`.
pub(super) fn report_rows(key: &KeyContext, nodes: &[NodeId], report: &mut Report) -> Span {
    let network = key.network;
    let learning = nodes.iter().filter(|&&node| network[node].learns());
    let rows = learning.flat_map(|&node| network.rows(node));
    report.add_entries(rows, |row, data| key.write_row_data(row, data))
}
