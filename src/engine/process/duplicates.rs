//! Events that a key has had before: lines that were sent again, and repeated packets.

use super::clock::validate_timestamp;
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::event::{Event, Value};
use crate::engine::keys::Part;
use crate::engine::log::{DecodedEntry, History, LogPosition};
use crate::network::{Nanos, SECOND};

/// A line with the same number and values within this time was sent again, whatever its timestamp.
const RESEND_WINDOW: Nanos = 10 * SECOND;

/// What an event's sequence number says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SequenceStatus {
    New,
    Resent,
    /// Its device has started to count again.
    Restarted,
}

/// Whether a key has had a line with this `sequence` number, or a higher one.
pub fn is_sequence_used(store: &KeyStore, name: Option<&str>, sequence: u64) -> bool {
    let highest = store.keys.find(name).and_then(|id| store.keys[id].next_sequence.checked_sub(1));
    Some(sequence) <= highest.or_else(|| Some(store.fleet.tombstones.get(name?)?.0))
}

/// Records the `sequence` number of a line that a key has just had. If the device `has_restarted`,
/// higher numbers are free again.
pub fn record_sequence(
    store: &mut KeyStore,
    name: Option<&str>,
    sequence: u64,
    has_restarted: bool,
) {
    if let Some(id) = store.keys.find(name) {
        let next = &mut store.keys[id].next_sequence;
        *next = sequence.saturating_add(1).max(if has_restarted { 0 } else { *next });
        store.fleet.mark_part(id, Part::Rest);
    } else if let Some(name) = name {
        store.fleet.tombstones.insert(name, sequence, store.fleet.seq);
        if let Some(changes) = &mut store.fleet.changes {
            changes.tombstones.push(name.into());
        }
    }
}

/// Classifies an event by its `sequence` number and by its timestamp, if it has one: numbers may come
/// out of order, or start again.
pub fn check_sequence(
    store: &KeyStore,
    name: Option<&str>,
    event: Event,
    sequence: u64,
) -> SequenceStatus {
    let is_used = is_sequence_used(store, name, sequence);
    let by_number = if is_used { SequenceStatus::Resent } else { SequenceStatus::New };
    let Some(state) = store.keys.find(name).map(|id| &store.keys[id]) else { return by_number };
    let timestamp = validate_timestamp(event.time, state.stream.clock, store.settings.now);
    // A key whose events have all been retracted has a history and no clock.
    let clock = state.stream.clock.or(state.history.as_ref().map(|_| Nanos::MIN));
    let Some((time, clock)) = timestamp.ok().flatten().zip(clock) else { return by_number };
    if time >= clock && sequence.saturating_add(1) == state.next_sequence {
        return SequenceStatus::Resent;
    }
    let history = state.history.as_deref();
    if time > clock && is_used {
        let has_repeats = store.network.repeats.is_some();
        let is_resent = history.is_some_and(|history| {
            is_restamped(history, event, time, sequence, has_repeats)
                || has_remnant(history, clock, sequence)
        });
        return if is_resent { SequenceStatus::Resent } else { SequenceStatus::Restarted };
    }
    let tombstone = name.and_then(|name| store.fleet.tombstones.get(name));
    if let Some(history) = history
        && time <= clock
        && LogPosition::before(time) >= history.horizon
        && tombstone.is_none_or(|(last_sequence, _)| sequence > last_sequence)
    {
        let mut decoded = DecodedEntry::default();
        let is_logged = history
            .edited_entries(LogPosition::before(time)..LogPosition::after(time))
            .any(|entry| decoded.decode(entry.body).sequence == Some(sequence));
        return if is_logged { SequenceStatus::Resent } else { SequenceStatus::New };
    }
    by_number
}

/// Whether the event with this `sequence` number was retracted, and the clock returned to `clock`.
#[cold]
fn has_remnant(history: &History, clock: Nanos, sequence: u64) -> bool {
    let mut decoded = DecodedEntry::default();
    history.edited_entries(LogPosition::before(clock)..LogPosition::MAX).any(|entry| {
        decoded.decode(entry.body);
        decoded.sequence == Some(sequence) && !decoded.is_event()
    })
}

/// Whether `event` is a recent one again, with a new timestamp. If the model `has_repeats`, its own
/// number may belong to a packet that was dropped.
#[cold]
fn is_restamped(
    history: &History,
    event: Event,
    time: Nanos,
    sequence: u64,
    has_repeats: bool,
) -> bool {
    let start = LogPosition::before(time.saturating_sub(RESEND_WINDOW));
    let mut decoded = DecodedEntry::default();
    history.edited_entries(start..LogPosition::MAX).any(|entry| {
        let logged = decoded.decode(entry.body).event();
        logged.sequence.is_some_and(|other| other == sequence || (other < sequence && has_repeats))
            && has_same_values(logged, event)
    })
}

fn has_same_values(a: Event, b: Event) -> bool {
    let is_same = |x: Value, y: Value| match (x, y) {
        (Value::Absent, Value::Absent) => true,
        (Value::State(x), Value::State(y)) => x == y,
        (Value::Number(x), Value::Number(y)) => crate::network::expression::is_same(x, y),
        (Value::Likelihood(x), Value::Likelihood(y)) => {
            a.likelihoods[x.range()] == b.likelihoods[y.range()]
        }
        _ => false,
    };
    a.all_values().count() == b.all_values().count()
        && a.all_values().zip(b.all_values()).all(|(x, y)| x.0 == y.0 && is_same(x.1, y.1))
}

/// Whether an event with this `packet`, which is its digest and its time, repeats the key's latest
/// one within `[input] repeats`.
#[inline]
pub fn is_repeat(key: &KeyContext, packet: Option<(u64, Nanos)>, is_retained: bool) -> bool {
    // Under `dwell` even a reading adds up, so only a key's first can be one that was retained.
    if is_retained && key.network.dwelling().is_some() && key.state().has_had_event() {
        return true;
    }
    let Some(((digest, time), window)) = packet.zip(key.network.repeats) else { return false };
    let last_packet = key.state().details().last_packet;
    last_packet.is_some_and(|last| last.0 == digest && last.1.abs_diff(time) <= window as u64)
}

/// The same for a late `event`, against the events on either side of its `position`.
pub fn is_late_repeat(key: &KeyContext, event: Event, position: LogPosition) -> bool {
    let Some((window, history)) = key.network.repeats.zip(key.history()) else { return false };
    let start = LogPosition::before(position.time.saturating_sub(window));
    let end = LogPosition::after(position.time.saturating_add(window));
    let mut decoded = DecodedEntry::default();
    let previous = history
        .edited_entries(start..position)
        .filter(|entry| decoded.decode(entry.body).is_event())
        .last();
    let next =
        history.edited_entries(position..end).find(|entry| decoded.decode(entry.body).is_event());
    previous
        .into_iter()
        .chain(next)
        .any(|entry| has_same_values(decoded.decode(entry.body).event(), event))
}
