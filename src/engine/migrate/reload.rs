//! The order of work in a reload.

use std::collections::BTreeMap;
use std::sync::Arc;

use itertools::Itertools;
use jiff::tz::TimeZone;

use super::history::translate_history;
use super::recount::RecountPlan;
use super::state::StateTranslator;
use super::translation::Translation;
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::inference::WorkspaceCache;
use crate::engine::keys::{KeyId, Timers};
use crate::engine::notices::Notices;
use crate::engine::process::{pending, present, retention};
use crate::engine::replay;
use crate::engine::state::KeyLayout;
use crate::engine::step::{self, alerts, conflicts, dwell};
use crate::network::{Nanos, Network, Subject};
use crate::text::{Name, quoted};

/// Levels that are equal on paper can differ by this much once nodes come in another order.
const LEVEL_TOLERANCE: f64 = 1e-12;

/// The nodes whose learned counts an edit would invalidate, each with the reason.
#[derive(Clone, Debug, Default, PartialEq, Eq, thiserror::Error)]
#[error("the edited model would invalidate what was learned: {}", self.list_reasons())]
pub struct Invalidated(pub BTreeMap<Name, String>);

impl Invalidated {
    fn list_reasons(&self) -> String {
        self.0.iter().map(|(name, reason)| format!("{} {reason}", quoted(name))).join("; ")
    }
}

pub struct Reload<'a> {
    pub network: Network,
    /// The zone of the new model's `hour()` and `weekday()`.
    pub zone: TimeZone,
    /// The nodes whose counts may be discarded.
    pub reset: &'a [Name],
    /// The nodes that are known to be invalidated already.
    pub invalidated: Invalidated,
}

/// Moves `store` to another model. If that would invalidate a node that `reload.reset` does not name,
/// it stays on the old one.
pub fn reload_model(store: &mut KeyStore, reload: Reload) -> Result<(), Invalidated> {
    let Reload { network, zone, reset, mut invalidated } = reload;
    let old_network = store.network.clone();
    let network = Arc::new(network);
    let ids = store.list_ids();
    let mut translation = Translation::new(&old_network, &network);
    // The corrections that were accepted and the time that has passed belong to the old model.
    pending::finish_all_replays(store);
    let now = store.settings.now.unwrap_or_default();
    for &id in &ids {
        if store.settings.is_live && store.keys[id].get_due_time().is_some_and(|due| due <= now) {
            store.with_key(id, present::advance_to_present);
        }
        for (row, data, _) in store.keys[id].counts().iter() {
            translation.check_row(row, data);
        }
    }
    for (row, data, _) in
        store.fleet.shared.counts().iter().filter(|(row, ..)| !old_network[row.0].pooled)
    {
        translation.check_row(row, data);
    }
    for (name, loss) in &translation.lost {
        invalidated.0.entry(name.clone()).or_insert_with(|| loss.to_string());
    }
    if !invalidated.0.keys().all(|name| reset.contains(name)) {
        return Err(invalidated);
    }

    let message_count = store.fleet.message_count;
    let losses = store.fleet.losses.take();
    let old_levels = measure_old_levels(store, &ids);
    let plan = RecountPlan::new(&translation);
    store.settings.zone = zone;
    convert_keys(store, &translation, &plan, network.clone(), &ids);
    if !plan.keeps_log {
        for &id in &ids {
            rebuild_history(store, id, &plan);
        }
    }
    // With shared rows, no key's beliefs are known until every key has relearned.
    let needs_review = network.has_timeline() || network.ids().any(|node| network[node].has_zero);
    let alert_count = old_network.alerts().len();
    for (index, &id) in ids.iter().enumerate() {
        if needs_review && store.keys[id].has_had_event() {
            let levels = &old_levels[index * alert_count..][..alert_count];
            store.with_key(id, |key| review_key(key, &translation, levels));
        }
    }

    if store.settings.is_live {
        store.start_timers();
    }
    store.measure_histories();
    retention::enforce_history_limit(store);
    store.fleet.message_count = message_count;
    store.fleet.losses = losses;
    store.fleet.notices = Notices::new(&network);
    for (name, reason) in invalidated.0 {
        store.fleet.notices.pending.push(format!("{} {reason}, so it was reset", quoted(&name)));
    }
    Ok(())
}

/// The level of each alert for each of `ids`, key after key.
fn measure_old_levels(store: &mut KeyStore, ids: &[KeyId]) -> Vec<f64> {
    let alert_count = store.network.alerts().len();
    let mut levels = vec![0.0; ids.len() * alert_count];
    for (&id, key_levels) in ids.iter().zip(levels.chunks_mut(alert_count.max(1))) {
        if store.keys[id].has_had_event() {
            store.with_key(id, |key| {
                present::advance_to_present(key);
                for (index, level) in key_levels.iter_mut().enumerate() {
                    *level = alerts::measure_level(key, index);
                }
            });
        }
    }
    levels
}

/// Replaces the model of `store`, and translates the shared counts and each key.
fn convert_keys(
    store: &mut KeyStore,
    translation: &Translation,
    plan: &RecountPlan,
    network: Arc<Network>,
    ids: &[KeyId],
) {
    let now = store.settings.now.unwrap_or_default();
    let old_layout = std::mem::replace(&mut store.layout, KeyLayout::new(&network));
    store.network = network;
    let is_tracing = store.cache.is_tracing;
    store.cache = WorkspaceCache::default();
    store.cache.is_tracing = is_tracing;
    store.has_uncovered_histories = true;
    store.timers = Timers::default();
    store.raised_keys.0.clear();
    // Whoever stores the state writes all of it afresh.
    store.fleet.changes = None;

    // The pools are summed afresh from the keys.
    let old_shared = std::mem::take(&mut store.fleet.shared);
    let is_shared = |(node, _)| !translation.old[node].pooled;
    translation.translate_counts(
        old_shared.counts(),
        now,
        is_shared,
        |row, data, gained_at, guard| {
            let counts = store.fleet.shared.modify_row(row);
            counts.set(row, data, gained_at);
            counts.set_guard(row, guard);
        },
    );
    for &id in ids {
        let translator =
            StateTranslator { translation, old_layout: &old_layout, layout: &store.layout };
        let old = &mut store.keys[id];
        let mut new = translator.translate_key(old, now);
        if let Some(mut history) = old.history.take() {
            let time = old.stream.counted_to.max(old.stream.clock.unwrap_or(Nanos::MIN));
            translate_history(&translator, plan, &mut history, store.fleet.seq, time);
            new.history = Some(history);
        }
        *old = new;
        store.add_key_to_pools(id, 1.0);
    }
}

/// Replays a key's history under the new model. That gives its checkpoints and its present evidence.
fn rebuild_history(store: &mut KeyStore, id: KeyId, plan: &RecountPlan) {
    if store.keys[id].history.is_none() {
        return;
    }
    pending::cover_histories(store);
    store.with_key(id, |key| {
        let rebuilt = key.modify_history(|key, history| {
            replay::rebuild_checkpoints(key, history, &plan.relearned)
        });
        let mut present = rebuilt.expect("the key has a history");
        present.copy_filter_from(key.layout, key.stream());
        // An entry that has lost all its labels takes no step, and its time is already counted.
        present.clock = present.clock.max(key.stream().clock);
        present.counted_to = present.counted_to.max(key.stream().counted_to);
        present.last_timer = key.stream().last_timer;
        present.next_timer = key.stream().next_timer;
        key.replace_stream(present);
    });
}

/// Withdraws what has become impossible or has expired, and updates each alert whose level or
/// thresholds the edit has moved. The other alerts must stay, since their levels were measured before
/// the last event's counts.
fn review_key(key: &mut KeyContext, translation: &Translation, old_levels: &[f64]) {
    let network = key.network;
    let now = key.get_present();
    dwell::carry_in(key, None);
    conflicts::reconcile(key);
    // A reload must not put off a step of relaxation, at which an alert may change.
    let planned_timer = Some(key.stream().next_timer).filter(|&timer| timer > now);
    if network.reads_time() {
        step::plan_timer(key, now);
        step::expire_readings(key, now);
        dwell::relax(key, now);
    }
    let mut levels = Vec::new();
    for (index, alert) in network.alerts().iter().enumerate() {
        let level = alerts::measure_level(key, index);
        let is_moved = translation.old_alerts[index].is_none_or(|old_index| {
            let old = &translation.old.alerts()[old_index];
            (old.raise, old.clear, old.hold) != (alert.raise, alert.clear, alert.hold)
                || (old_levels[old_index] - level).abs() > LEVEL_TOLERANCE
        });
        if is_moved && !matches!(alert.subject, Subject::Stuck(_)) {
            levels.push((index, level));
        }
    }
    for (index, level) in levels {
        alerts::update_alert(key, index, level, now, false);
    }
    if network.reads_time() {
        step::plan_timer(key, now);
        let stream = key.stream_mut();
        stream.next_timer = stream.next_timer.min(planned_timer.unwrap_or(Nanos::MAX));
    }
    present::record_trailing_output(key);
}
