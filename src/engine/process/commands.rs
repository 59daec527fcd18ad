//! The operations that change keys at their present: `clear`, `reset`, `accept`, and forgetting.

use std::time::Duration;

use super::{pending, present, reply};
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::keys::{KEYLESS, KeyId};
use crate::engine::log::{Command, DecodedEntry, EntryKind, LogPosition, Seal};
use crate::engine::rejection::{Code, Rejection, Result};
use crate::engine::report::{AlertLevel, Report, Span, Update};
use crate::engine::step::{self, alerts, dwell, health, learn, surprise};
use crate::network::{Nanos, Network, NodeId, Subject};
use crate::text::{Name, quoted};

pub fn reject_unknown_key(name: Option<&str>) -> Rejection {
    Code::BadKey.because(format!("there is no key {}", quoted(name.unwrap_or_default())))
}

/// Applies `command` to a key that is at its present, `now`, and appends it to the key's history.
fn run_command(key: &mut KeyContext, command: Command, now: Nanos) {
    step::apply_command(key, command, now);
    present::queue_notices(key);
    if let Some(history) = key.history() {
        let last_time = history.last_position().map(|last| last.time);
        let time = key.stream().clock.max(last_time).unwrap_or(now).max(history.tail().start.time);
        let entry = DecodedEntry::new(EntryKind::Command(command, now));
        let position = LogPosition::new(time, key.fleet.seq);
        present::append_entry(key, position, entry.meta, entry.event(), &mut Vec::new());
    }
    key.scratch.output.clear();
}

/// Withdraws all of a key's readings, and anything carried or standing.
pub fn clear_key(store: &mut KeyStore, name: Option<&str>, report: &mut Report) -> Update {
    pending::finish_blocking_replays(store, name);
    store.fleet.seq += 1;
    store.with_any_key(name, |key| {
        let now = present::advance_to_present(key);
        run_command(key, Command::Clear, now);
        if key.state().details().last_packet.is_some() {
            key.state_mut().details_mut().last_packet = None;
        }
        Update { withdrawn: Span::default(), ..reply::report_present(key, report) }
    })
}

/// Returns one key's own counts to their priors, for `nodes` or for all.
pub fn reset_key(
    store: &mut KeyStore,
    name: Option<&str>,
    nodes: Option<&[NodeId]>,
    report: &mut Report,
) -> Result<Update> {
    let id = store.keys.find(name).ok_or_else(|| reject_unknown_key(name))?;
    let network = store.network.clone();
    let is_shared = |node: &NodeId| network[*node].learns() && network[*node].shared;
    let shared_node = match nodes {
        Some(nodes) => nodes.iter().copied().find(is_shared),
        None if network.ids().any(|id| network[id].learns() && !network[id].shared) => None,
        None => network.ids().find(is_shared),
    };
    if let Some(node) = shared_node {
        return Err(Code::BadOp.because(format!(
            "the counts of {} are shared by every key; to reset them for all, add \"all\":true",
            quoted(&network[node].name)
        )));
    }
    // The shared counts stay, so their observations must not be sealed.
    let own_nodes: Option<Vec<_>> = (nodes.is_none() && network.ids().any(|id| network[id].shared))
        .then(|| network.ids().filter(|&id| !network[id].shared).collect());
    let is_selected = select_nodes(&network, nodes);
    pending::finish_replay(store, id);
    store.fleet.seq += 1;
    Ok(store.with_key(id, |key| {
        reset_own_rows(key, &is_selected, own_nodes.as_deref().or(nodes));
        reply::report_present(key, report)
    }))
}

/// Resets every key, and the shared counts. Each key's next update reports its alerts.
pub fn reset_all_keys(store: &mut KeyStore, nodes: Option<&[NodeId]>) {
    pending::finish_all_replays(store);
    let network = store.network.clone();
    let is_selected = select_nodes(&network, nodes);
    let ids = store.list_ids();
    if network.count_per.is_some() {
        // The time that has passed belongs before the reset, also in the shared counts.
        for &id in &ids {
            store.with_key(id, credit_to_present);
        }
    }
    let shared_rows = store.fleet.shared.counts().rows();
    let shared_rows: Vec<_> =
        shared_rows.filter(|row| is_selected[row.0.index()] && !network[row.0].pooled).collect();
    for row in shared_rows {
        store.fleet.set_shared_row(row, &vec![0.0; network[row.0].stored_cells()], 0);
    }
    store.fleet.seq += 1;
    for id in ids {
        store.with_key(id, |key| reset_own_rows(key, &is_selected, nodes));
    }
}

/// Brings a key to its present and credits the time up to then, which it returns. A command must
/// follow, so that a replay credits the same.
fn credit_to_present(key: &mut KeyContext) -> Nanos {
    let now = present::advance_to_present(key);
    if key.state().has_had_event() {
        learn::credit_time(key, now);
    }
    now
}

/// By node, whether it is among `nodes`, which by default are all.
fn select_nodes(network: &Network, nodes: Option<&[NodeId]>) -> Vec<bool> {
    let mut is_selected = vec![nodes.is_none(); network.ids().len()];
    for node in nodes.into_iter().flatten() {
        is_selected[node.index()] = true;
    }
    is_selected
}

/// Zeroes a key's own rows of the selected nodes, and seals `sealed_nodes`, by default all.
fn reset_own_rows(key: &mut KeyContext, is_selected: &[bool], sealed_nodes: Option<&[NodeId]>) {
    let network = key.network;
    let now = credit_to_present(key);
    let rows: Vec<_> =
        key.state().counts().rows().filter(|row| is_selected[row.0.index()]).collect();
    for row in rows {
        key.modify_row(row, |counts| counts.set(row, &vec![0.0; network[row.0].stored_cells()], 0));
    }
    key.sync_tables();
    seal_nodes(key, sealed_nodes);
    if !key.state().details().detectors.is_empty() {
        let is_reset = |index: usize| {
            network.alerts()[index].node().is_some_and(|node| is_selected[node.index()])
        };
        key.state_mut().details_mut().detectors.retain(|&index, _| !is_reset(index));
    }
    run_command(key, Command::Reset, now);
}

/// Notes that the counts of `nodes`, by default all, no longer hold what the history has so far.
fn seal_nodes(key: &mut KeyContext, nodes: Option<&[NodeId]>) {
    let stream = key.stream();
    let time = stream.counted_to.max(stream.clock.unwrap_or(Nanos::MIN));
    let seal = Seal { node: None, seq: key.fleet.seq, time, is_edit: false };
    key.modify_history(|_, history| {
        let Some(nodes) = nodes else { return history.add_seal(seal) };
        for &node in nodes {
            history.add_seal(Seal { node: Some(node), ..seal });
        }
    });
}

/// Takes a key's present as its new normal. Its alerts on surprise are cleared, and stay so until the
/// surprise has passed. `nodes`, or else those to blame, drop their own data and learn afresh.
pub fn accept_present(
    store: &mut KeyStore,
    name: Option<&str>,
    nodes: Option<&[NodeId]>,
    report: &mut Report,
) -> Result<Update> {
    let id = store.keys.find(name).ok_or_else(|| reject_unknown_key(name))?;
    let mut subjects = store.network.alerts().iter().map(|alert| alert.subject);
    if !subjects.any(|subject| matches!(subject, Subject::Surprise | Subject::Changed(..))) {
        return Err(Code::BadOp.because(
            r#""accept" is for a model that has an alert with `surprise_over` or `changed`"#,
        ));
    }
    pending::finish_replay(store, id);
    store.fleet.seq += 1;
    Ok(store.with_key(id, |key| {
        let now = present::advance_to_present(key);
        let is_paused = health::is_learning_paused(key);
        let relearned = match nodes {
            Some(nodes) => nodes.to_vec(),
            None if is_paused => surprise::find_blamed_nodes(key),
            None => Vec::new(),
        };
        discard_own_data(key, relearned, now);
        if !key.state().details().detectors.is_empty() {
            for detector in key.state_mut().details_mut().detectors.values_mut() {
                detector.accept();
            }
        }
        if is_paused {
            run_command(key, Command::Accept, now);
        } else if key.state().has_had_event() {
            dwell::relax(key, now);
            alerts::evaluate_alerts(key, now, false);
            step::plan_timer(key, now);
            present::record_trailing_output(key);
        }
        reply::report_present(key, report)
    }))
}

/// Drops a key's own data for `nodes`, with what the model has `seen`.
fn discard_own_data(key: &mut KeyContext, mut nodes: Vec<NodeId>, now: Nanos) {
    let network = key.network;
    nodes.retain(|&node| network[node].learns() && !network[node].shared);
    for &node in &nodes {
        // A stored number after the cells is the share of `seen` that is lost.
        let mut data = vec![0.0; network[node].cells()];
        data.resize(network[node].stored_cells(), 1.0);
        for row in network.rows(node) {
            key.modify_row(row, |counts| counts.set(row, &data, now));
        }
    }
    key.sync_tables();
    seal_nodes(key, Some(&nodes));
}

/// Forgets those of the next `limit` keys from `cursor` that have had no event for `idle`. Returns
/// each with its cleared alerts, and the next cursor. No line causes this, so `seq` stays.
pub fn forget_idle_keys(
    store: &mut KeyStore,
    idle: Duration,
    cursor: KeyId,
    limit: usize,
    report: &mut Report,
) -> (Vec<(Name, Span)>, Option<KeyId>) {
    let now = Duration::from_nanos(store.settings.now.unwrap_or_default().max(0) as u64);
    // `last_event` is rounded down, so the event may have come up to a second after it.
    let is_idle =
        |id: &KeyId| Duration::from_secs(u64::from(store.keys[*id].last_event) + 1) + idle <= now;
    let mut ids = store.keys.ids(cursor.max(KEYLESS + 1));
    let idle_ids: Vec<_> = ids.by_ref().take(limit).filter(is_idle).collect();
    let next_cursor = ids.next();
    drop(ids);
    (idle_ids.into_iter().map(|id| remove_key(store, id, report)).collect(), next_cursor)
}

/// Removes a key, if there is one, and returns the alerts that are cleared with it.
pub fn forget_key(store: &mut KeyStore, name: &str, report: &mut Report) -> Option<Span> {
    let (_, cleared) = remove_key(store, store.keys.find(Some(name))?, report);
    store.fleet.seq += 1;
    if let Some(changes) = &mut store.fleet.changes {
        changes.needs_erasure = true;
    }
    Some(cleared)
}

fn remove_key(store: &mut KeyStore, id: KeyId, report: &mut Report) -> (Name, Span) {
    // Its accepted corrections belong in the shared counts, which outlive it.
    pending::finish_replay(store, id);
    let state = &store.keys[id];
    let raised = (0..store.network.alerts().len()).filter(|&index| state.is_reported_raised(index));
    let cleared = report.add_alerts(
        raised.map(|index| AlertLevel { expired: true, ..AlertLevel::new(index, false, 0.0) }),
    );
    (store.forget_key(id), cleared)
}
