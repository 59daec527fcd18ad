//! When an event happens. Devices have clocks that are unset, ahead, or stepped back.

use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::event::Event;
use crate::engine::keys::{FleetState, KeyId, KeyState, LateRun, Part, Settings};
use crate::engine::notices::Once;
use crate::engine::rejection::{Code, Result};
use crate::engine::state::{AlertState, StandingLabel};
use crate::engine::step;
use crate::engine::validated::ValidatedEvent;
use crate::network::expression::NONE;
use crate::network::{DAY, EARLY, HOUR, Nanos, Network, SECOND};
use crate::text::quoted;

/// A timestamp further than this ahead of the machine's clock is invalid.
const MAX_CLOCK_SKEW: Nanos = 60 * SECOND;
/// A key's clock is wrong once this many late events in a row...
pub const MIN_LATE_EVENTS: u32 = 5;
/// ...over this much time...
const MIN_LATE_DURATION: Nanos = 10 * SECOND;
/// ...have had the same offset from their arrival, within this. A backlog's offset falls much faster.
const OFFSET_TOLERANCE: Nanos = 2 * SECOND;

#[derive(Clone, Copy, Debug)]
pub struct EventTime {
    pub time: Nanos,
    /// When by the machine's clock the key's present was at that time.
    pub arrived: Nanos,
    /// The key's earlier events turn out to have had no true time, so they move to this one.
    pub sets_clock: bool,
    /// The event is current, and nothing was listening just before it.
    pub follows_outage: bool,
}

/// An event's timestamp, or why it is invalid. `clock` is its key's, and `now` the machine's.
#[inline]
pub fn validate_timestamp(
    timestamp: Option<Nanos>,
    clock: Option<Nanos>,
    now: Option<Nanos>,
) -> Result<Option<Nanos>, Once> {
    match (timestamp, now) {
        // One from the future would make every other event late.
        (Some(timestamp), Some(now)) if timestamp > now.saturating_add(MAX_CLOCK_SKEW) => {
            Err(Once::FutureStamp)
        }
        (Some(..EARLY), _) if clock >= Some(EARLY) => Err(Once::UnsetClock),
        _ => Ok(timestamp),
    }
}

/// When `event` happens to the key with this `state`. Returns `None` if neither has a time, and
/// nothing needs one.
#[inline]
pub fn resolve_event_time(
    network: &Network,
    settings: &Settings,
    fleet: &mut FleetState,
    state: &KeyState,
    event: Event,
    validated: &ValidatedEvent,
) -> Result<Option<EventTime>> {
    let clock = state.stream.clock;
    let needs_no_time = !settings.is_live && !network.reads_time();
    if event.time.is_none() && clock.is_none() && needs_no_time {
        return Ok(None);
    }
    let timestamp = validate_timestamp(event.time, clock, settings.now);
    if let Err(cause) = timestamp {
        fleet.notices.warn_of_timestamp(cause);
    } else if network.needs_time() && event.time.is_some_and(|timestamp| timestamp < EARLY) {
        fleet.notices.warn_of_timestamp(Once::EarlyStamp);
    }
    // A client that reads a time into an `f64` can name it again only to the microsecond.
    let now = settings.now.map(|now| now - now.rem_euclid(1000));
    let (time, mut arrived) = match (timestamp, clock) {
        (Ok(Some(timestamp)), _) => (timestamp, now.unwrap_or(timestamp)),
        (_, Some(clock)) if needs_no_time => (clock, clock),
        (_, None) if needs_no_time => return Ok(None),
        _ => choose_missing_time(network, settings, state, timestamp.err(), now)?,
    };
    if event.until.is_some_and(|until| until <= time) && !validated.labels.is_empty() {
        return Err(Code::BadTime.because("the label's interval must end after its time"));
    }
    let is_current =
        network.count_per.is_some() && now.is_some() && arrived.saturating_sub(time) < HOUR;
    let Some(clock) = clock else {
        return Ok(Some(EventTime {
            time,
            arrived,
            sets_clock: false,
            follows_outage: is_current,
        }));
    };
    let sets_clock = (clock < EARLY && time >= EARLY)
        || (!settings.is_live
            && time < clock.saturating_sub(DAY)
            && !validated.has_only_labels
            && has_only_recent_arrivals(settings, state));
    let last_arrival = state.get_arrival_time();
    let follows_outage = is_current
        && (last_arrival.saturating_sub(clock) > DAY || last_arrival < fleet.listening.resumed);
    if settings.is_live && validated.has_only_labels && !sets_clock {
        // A label that was delayed must not put the key's present back.
        arrived = arrived.min(last_arrival.saturating_add(time.saturating_sub(clock)));
    }
    Ok(Some(EventTime { time, arrived, sets_clock, follows_outage }))
}

/// The time and the arrival of an event that has no timestamp, or one that is invalid for `cause`.
fn choose_missing_time(
    network: &Network,
    settings: &Settings,
    state: &KeyState,
    cause: Option<Once>,
    now: Option<Nanos>,
) -> Result<(Nanos, Nanos)> {
    let last_arrival = state.get_arrival_time();
    let lag = state.stream.clock.map_or(0, |clock| last_arrival.saturating_sub(clock));
    let is_future = matches!(cause, Some(Once::FutureStamp));
    Ok(match (state.stream.clock, now) {
        // A replay's clock runs on from where it is, in whole seconds so that a quick one is exact.
        (Some(clock), Some(now)) if !settings.is_live && !is_future && lag > MAX_CLOCK_SKEW => {
            let silence = now.saturating_sub(last_arrival).max(0) / SECOND * SECOND;
            (clock.saturating_add(silence), last_arrival.saturating_add(silence))
        }
        // Nor does an invalid timestamp end a replay to a server.
        (Some(clock), Some(now)) if settings.is_live && cause.is_some() && lag > DAY => {
            (clock, now)
        }
        (clock, Some(now)) => (clock.map_or(now, |clock| clock.max(now)), now),
        (Some(clock), None) if cause.is_some() => (clock, clock),
        (clock, None) if !network.needs_time() => (clock.unwrap_or(0), 0),
        _ => {
            return Err(Code::BadTime.because(
                "the model has a duration, so the event needs a `time`, or the engine needs `set_time`",
            ));
        }
    })
}

/// Whether a key has had only a few moments of events, which were timed by their arrival.
#[cold]
fn has_only_recent_arrivals(settings: &Settings, state: &KeyState) -> bool {
    let first_time = match &state.history {
        Some(history) => history.get_segment(0).entries().next().map(|entry| entry.position.time),
        None => state.stream.clock,
    };
    settings.now.is_some()
        && state.stream.clock == Some(state.arrived)
        && first_time > state.stream.clock.map(|clock| clock.saturating_sub(MAX_CLOCK_SKEW))
}

/// Adds a late event of this `timestamp` to its key's run of them, in a live engine. Returns whether
/// the key's clock is wrong, so that the event must take its arrival time.
pub fn track_late_event(store: &mut KeyStore, id: KeyId, timestamp: Nanos) -> bool {
    let Some(now) = store.settings.get_live_time() else { return false };
    let offset = now.saturating_sub(timestamp);
    let details = store.keys[id].details_mut();
    let old_run = details.late_run;
    let event_count = old_run.map_or(0, |run| run.event_count).saturating_add(1);
    let run = match old_run.filter(|run| run.offset.abs_diff(offset) <= OFFSET_TOLERANCE as u64) {
        Some(run) => {
            LateRun { event_count, offset_count: run.offset_count.saturating_add(1), ..run }
        }
        None => LateRun {
            event_count,
            offset,
            offset_count: 1,
            offset_since: now,
            is_clock_wrong: false,
        },
    };
    details.late_run = Some(run);
    store.fleet.mark_part(id, Part::Rest);
    if event_count >= MIN_LATE_EVENTS {
        store.fleet.late_keys.insert(id);
    }
    let is_wrong = run.offset_count >= MIN_LATE_EVENTS
        && now.saturating_sub(run.offset_since) >= MIN_LATE_DURATION;
    if is_wrong && !run.is_clock_wrong {
        store.keys[id].details_mut().late_run = Some(LateRun { is_clock_wrong: true, ..run });
        store.fleet.notices.pending.push(format!(
            "the events of the key {} are all late, and all stamped {} s before they arrive, so its \
             clock is wrong; they take their arrival time while that offset lasts",
            quoted(store.keys.get_name(id).unwrap_or_default()),
            offset / SECOND,
        ));
    }
    is_wrong
}

/// Ends a key's run of late events.
#[cold]
pub fn end_late_run(store: &mut KeyStore, id: KeyId) {
    store.keys[id].details_mut().late_run = None;
    store.fleet.late_keys.remove(&id);
    store.fleet.mark_part(id, Part::Rest);
}

/// Moves all that a key has been told from its clock, which was not a true time, to `time`.
/// Its history and its expression registers start afresh.
#[cold]
pub fn move_clock(key: &mut KeyContext, time: Nanos) {
    let network = key.network;
    let layout = key.layout;
    let old_clock = key.stream().clock.unwrap_or(time);
    let shift = |old: Nanos| old.saturating_sub(old_clock).saturating_add(time);
    key.set_history(None);

    let old = key.stream().clone();
    let mut state = old.clone();
    state.clock = Some(time);
    state.counted_to = if network.count_per.is_some() { time } else { Nanos::MIN };
    state.cleared_at = Nanos::MIN;
    state.last_timer = Nanos::MIN;
    state.registers_mut(layout).fill(NONE);
    let readings = old.readings(layout);
    for node in readings.mentioned_nodes() {
        let seq = readings.get_seq(node).unwrap_or_default();
        state.set_reading(
            layout,
            node,
            readings.get_finding(node),
            seq,
            shift(readings.get_time(node)),
        );
    }
    for node in readings.label_nodes() {
        let moved = readings.get_label(node).map(|label| StandingLabel {
            time: shift(label.time),
            until: label.until.map(shift),
            ..label
        });
        state.set_label(layout, node, moved);
    }
    for index in 0..network.alerts().len() {
        if let AlertState::Holding(since) = old.get_alert_state(index) {
            state.set_alert_state(index, AlertState::Holding(shift(since)));
        }
    }
    if let Some(belief_time) = old.get_belief_time(layout) {
        state.set_belief_time(layout, shift(belief_time));
    }
    key.replace_stream(state);
    if key.state().details().last_packet.is_some() {
        key.state_mut().details_mut().last_packet = None;
    }

    let shared = key.fleet.shared.counts().iter();
    let shared = shared.filter(|(row, _, gained_at)| {
        network[row.0].shared && gained_at.abs_diff(old_clock) < MAX_CLOCK_SKEW as u64
    });
    let rows: Vec<_> = key
        .state()
        .counts()
        .iter()
        .chain(shared)
        .filter(|(row, ..)| network[row.0].timing().fades())
        .map(|(row, data, gained_at)| (row, data.to_vec(), shift(gained_at)))
        .collect();
    for (row, data, gained_at) in rows {
        key.modify_row(row, |counts| counts.set(row, &data, gained_at));
    }
    key.sync_tables();
    if network.reads_time() {
        step::plan_timer(key, time);
    }
}
