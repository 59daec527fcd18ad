//! A key as it stood at some position of its log, under the present tables.

use super::runner::{EntryRunner, align_step_alerts};
use crate::engine::context::{KeyContext, Pass};
use crate::engine::log::{AlertChange, DecodedEntry, EntryKind, History, LogPosition, Segment};
use crate::engine::step::{self, conflicts, dwell};
use crate::network::Nanos;

/// Runs `work` with the checkpoint of `segment` in place of the key's state.
pub fn with_checkpoint<T>(
    key: &mut KeyContext,
    segment: &Segment,
    pass: Pass,
    work: impl FnOnce(&mut KeyContext) -> T,
) -> T {
    key.with_temporary_state(segment.load_checkpoint(key.layout), pass, |key| {
        reconcile_checkpoint(key);
        work(key)
    })
}

/// Makes sure that the readings of a checkpoint, which may have come from disk, are possible together.
pub(super) fn reconcile_checkpoint(key: &mut KeyContext) {
    if key.plan().has_zones() {
        dwell::carry_in(key, None);
        conflicts::reconcile(key);
    }
}

/// Runs `work` on the state after every entry before `position`. Queued edits are not applied.
pub fn with_state_before<T>(
    key: &mut KeyContext,
    history: &History,
    position: LogPosition,
    work: impl FnOnce(&mut KeyContext) -> T,
) -> T {
    let segment = history.get_segment(history.find_segment(position));
    with_checkpoint(key, segment, Pass::Seek, |key| {
        let mut runner = EntryRunner::default();
        let mut entries = segment.entries();
        while let Some(entry) = entries.next_before(position) {
            runner.follow_entry(key, entry);
        }
        key.scratch.output.clear();
        work(key)
    })
}

/// Runs `work` on the state at `time`, with the timers up to then fired and the alerts as they stood.
/// `history` must have no pending replay.
pub fn with_state_at<T>(
    key: &mut KeyContext,
    history: &History,
    time: Nanos,
    work: impl FnOnce(&mut KeyContext) -> T,
) -> T {
    let end = find_end_position(history, time);
    with_state_before(key, history, end, |key| {
        if key.network.reads_time() {
            step::advance_time(key, time);
        }
        let mut logged = list_next_alerts(history, end);
        logged.retain(|change| change.time <= time);
        align_step_alerts(key, &logged);
        dwell::relax(key, time);
        work(key)
    })
}

/// The position before which every entry has taken effect by `time`.
///
/// An operation is filed at the key's clock, though it may have come long after. So those that follow
/// the last event up to `time` are left out if they came later.
fn find_end_position(history: &History, time: Nanos) -> LogPosition {
    let mut end = LogPosition::after(time);
    let mut decoded = DecodedEntry::default();
    for index in (0..=history.find_segment(end)).rev() {
        let entries: Vec<_> = history.get_segment(index).entries().collect();
        for entry in entries.iter().rev().filter(|entry| entry.position.time <= time) {
            match decoded.decode(entry.body).meta.kind {
                EntryKind::Command(_, command_time) if command_time > time => end = entry.position,
                _ => return end,
            }
        }
    }
    end
}

/// The alert changes that are logged with the first entry from `position` on, or else after the last.
/// They include those of the silence before it.
pub(super) fn list_next_alerts(history: &History, position: LogPosition) -> Vec<AlertChange> {
    let mut entries =
        history.segments_from(history.find_segment(position)).flat_map(Segment::entries);
    match entries.find(|entry| entry.position >= position) {
        Some(entry) => DecodedEntry::default().decode(entry.body).alerts.clone(),
        None => history.details().trailing_alerts.clone(),
    }
}
