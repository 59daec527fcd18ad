//! Work that no line asks for: replays that were deferred, and timers.

use itertools::Itertools;

use super::{corrections, present, reply};
use crate::engine::context::KeyStore;
use crate::engine::keys::{KeyId, Notice};
use crate::engine::log::DecodedEntry;
use crate::engine::replay::{Replay, ReplayMode};
use crate::engine::report::{Report, Update};
use crate::network::NodeId;

/// The number of entries in one slice of a deferred replay. That takes a few milliseconds, after
/// which other clients can have a turn.
const SLICE_STEPS: usize = 8192;

/// Makes sure that every key can be given any reading in its history.
#[inline]
pub fn cover_histories(store: &mut KeyStore) {
    if store.has_uncovered_histories {
        store.has_uncovered_histories = false;
        if !store.cache.covers_all(&store.network) {
            let nodes = list_logged_nodes(store);
            store.cover_nodes(nodes);
        }
    }
}

#[cold]
fn list_logged_nodes(store: &KeyStore) -> Vec<NodeId> {
    let mut is_logged = vec![false; store.network.ids().len()];
    let mut decoded = DecodedEntry::default();
    for id in store.keys.ids(0) {
        let Some(history) = &store.keys[id].history else { continue };
        let checkpoints =
            history.segments_from(0).filter_map(|segment| segment.checkpoint.as_deref());
        let cursor_state = history.details().cursor.as_ref().map(|cursor| &cursor.state);
        for state in checkpoints.chain(cursor_state) {
            for node in state.readings(&store.layout).nodes() {
                is_logged[node.index()] = true;
            }
        }
        let logged =
            history.segments_from(0).flat_map(|segment| segment.entries()).map(|entry| entry.body);
        for body in logged.chain(history.all_edits().filter_map(|(_, body)| body)) {
            for node in decoded.decode(body).event().nodes() {
                is_logged[node.index()] = true;
            }
        }
    }
    let derived = store.network.program.outputs.iter().map(|output| output.node);
    store.network.ids().filter(|node| is_logged[node.index()]).chain(derived).collect_vec()
}

/// Runs the next slice of the pending replay of the key with this `id`.
pub fn run_replay_slice(store: &mut KeyStore, id: KeyId) {
    cover_histories(store);
    store.with_key(id, |key| {
        let old_clock = key.stream().clock;
        let now = key.get_present();
        if key.network.reads_time() {
            key.set_table_time(now);
        }
        let mut replay = Replay::new(ReplayMode::Deferred, SLICE_STEPS, None);
        replay.run(key);
        corrections::commit_replay(key, &mut replay, old_clock);
        key.fleet.message_count += key.propagator_unsynced().collect(|_, _, _, _| ());
        let Some(machine_time) = key.settings.get_live_time() else { return };
        if key.state().is_pending() {
            // It is due again at once, but after the timers that are overdue.
            key.modify_history(|_, history| history.details_mut().replay_due = machine_time - 1);
        } else if key.state().details().notices.is_empty() {
            // Subscribers have had no beliefs since the replay was deferred.
            key.state_mut().details_mut().notices.push(Notice::Silence);
        }
    });
}

/// Runs all of a key's pending replay, if it has one.
pub fn finish_replay(store: &mut KeyStore, id: KeyId) {
    while store.keys[id].is_pending() {
        run_replay_slice(store, id);
    }
}

pub fn finish_all_replays(store: &mut KeyStore) {
    while let Some(&id) = store.fleet.pending_keys.first() {
        finish_replay(store, id);
    }
}

/// A key whose pending replay bears on a question about the key `name`: that key itself or, if the
/// model learns across keys, any.
#[inline]
pub fn find_blocking_key(store: &KeyStore, name: Option<&str>) -> Option<KeyId> {
    let first = *store.fleet.pending_keys.first()?;
    let network = &store.network;
    let is_across_keys =
        |id: NodeId| network[id].learns() && (network[id].shared || network[id].pooled);
    let own = store.keys.find(name).filter(|&id| store.keys[id].is_pending());
    own.or_else(|| network.ids().any(is_across_keys).then_some(first))
}

/// Runs the replays that bear on a question about the key `name`.
#[inline]
pub fn finish_blocking_replays(store: &mut KeyStore, name: Option<&str>) {
    while let Some(id) = find_blocking_key(store, name) {
        finish_replay(store, id);
    }
}

/// Does the work of one key that is due, and returns its update. Returns `None` if no key is due, or
/// after a slice of a replay that is not yet finished.
pub fn fire_due_key(store: &mut KeyStore, report: &mut Report) -> Option<(KeyId, Update)> {
    let id = store.pop_due_key()?;
    let was_pending = store.keys[id].is_pending();
    if was_pending {
        run_replay_slice(store, id);
    }
    let update = (!store.keys[id].is_pending()).then(|| report_key(store, id, report));
    store.schedule_key(id);
    Some((id, Update { late: was_pending, ..update? }))
}

/// The update of the first key from `cursor` on that has revealed alerts to report, once its replay
/// has run. `cursor` moves past that key.
pub fn report_revealed_alerts(
    store: &mut KeyStore,
    cursor: &mut KeyId,
    report: &mut Report,
) -> Option<(KeyId, Update)> {
    finish_all_replays(store);
    let has_alerts = |&id: &KeyId| {
        let mut notices = store.keys[id].details().notices.iter();
        notices.any(|notice| matches!(notice, Notice::LateAlert(..)))
    };
    let id = store.keys.ids(*cursor).find(has_alerts)?;
    *cursor = id + 1;
    Some((id, Update { late: true, ..report_key(store, id, report) }))
}

fn report_key(store: &mut KeyStore, id: KeyId, report: &mut Report) -> Update {
    store.with_key(id, |key| {
        present::advance_to_present(key);
        reply::report_present(key, report)
    })
}
