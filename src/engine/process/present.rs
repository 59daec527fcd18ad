//! Keeping a key's present state: firing its timers, and logging what live steps have done.

use crate::engine::context::KeyContext;
use crate::engine::event::Event;
use crate::engine::keys::{Notice, Part};
use crate::engine::log::{Entry, EntryMeta, History, LogPosition, Segment, encode_entry};
use crate::engine::step::{self, dwell};
use crate::network::Nanos;

/// Brings a key to its present, and returns that. What changes is kept for its next update.
/// The timers of a key with a pending replay wait for that replay.
pub fn advance_to_present(key: &mut KeyContext) -> Nanos {
    let now = key.get_present();
    if key.network.reads_time() {
        if key.state().is_pending() {
            key.set_table_time(now);
        } else {
            step::advance_time(key, now);
            record_trailing_output(key);
        }
        dwell::relax(key, now);
    }
    now
}

/// Moves the output of live steps that have no log entry to the key's notices and history.
pub fn record_trailing_output(key: &mut KeyContext) {
    queue_notices(key);
    if !key.scratch.output.alert_changes.is_empty() {
        key.modify_history(|key, history| {
            history.push_trailing_alerts(&key.scratch.output.alert_changes);
        });
    }
    key.scratch.output.clear();
}

/// Copies what live steps have changed to the notices for the key's next update.
#[inline]
pub fn queue_notices(key: &mut KeyContext) {
    let output = &key.scratch.output;
    let has_timer_output = output.has_fired_timer || !output.expired_nodes.is_empty();
    if !output.alert_changes.is_empty() || (has_timer_output && key.settings.is_live) {
        append_notices(key);
    }
}

fn append_notices(key: &mut KeyContext) {
    let output = &key.scratch.output;
    let mut notices = Vec::new();
    if key.settings.is_live {
        notices.extend(output.expired_nodes.iter().copied().map(Notice::Expired));
    }
    notices.extend(output.alert_changes.iter().copied().map(Notice::Alert));
    if notices.is_empty() && key.state().details().notices.is_empty() {
        notices.push(Notice::Silence);
    }
    key.state_mut().details_mut().notices.extend(notices);
}

/// Gives a key that has no history one that starts from its present state, before the line with
/// this `seq`. It answers for nothing earlier.
#[cold]
pub fn start_history(key: &mut KeyContext, seq: u64) {
    let start = key.stream().clock.map_or(LogPosition::MIN, |clock| LogPosition::new(clock, seq));
    let checkpoint = key.state().has_had_event().then(|| {
        let mut checkpoint = key.stream().clone();
        checkpoint.last_timer = Nanos::MIN;
        checkpoint
    });
    let history = History::new(Segment::new(start, checkpoint.as_ref()), start, key.layout);
    key.set_history(Some(history));
}

/// Appends the entry of a live step to the key's history, if it has one, with the alert changes since
/// the previous entry. `body` is a buffer.
#[inline]
pub fn append_entry(
    key: &mut KeyContext,
    position: LogPosition,
    meta: EntryMeta,
    event: Event,
    body: &mut Vec<u8>,
) {
    key.modify_history(|key, history| {
        let mut alerts = history.take_trailing_alerts();
        if alerts.is_empty() {
            encode_entry(body, meta, event, &key.scratch.output.alert_changes);
        } else {
            alerts.extend_from_slice(&key.scratch.output.alert_changes);
            encode_entry(body, meta, event, &alerts);
        }
        if let Some(closed) = history.append(Entry { position, body }, key.stream(), key.layout) {
            key.mark_part(Part::Segment(closed));
        }
    });
}

/// Updates a key's horizon and the fleet's span of history for an accepted event at `time`.
///
/// The retention is measured from the key's second latest timestamp, so that one wrong timestamp
/// evicts nothing. That can only have risen to the earlier of `time` and `old_clock`.
#[inline]
pub fn advance_horizon(key: &mut KeyContext, old_clock: Option<Nanos>, time: Nanos) {
    let retention = key.network.history;
    let Some(history) = &mut key.state_mut().history else { return };
    if let Some(old_clock) = old_clock.filter(|&old_clock| old_clock != time) {
        let start = LogPosition::before(old_clock.min(time).saturating_sub(retention));
        history.horizon = history.horizon.max(start);
    }
    let oldest = time.max(history.horizon.time);
    let usage = &mut key.fleet.history_usage;
    usage.oldest = usage.oldest.min(oldest);
    usage.newest = usage.newest.max(time);
}
