//! The one way that a key's time advances.
//!
//! Silence changes a key only at its timers: when a reading expires, when a hold runs out, and at each
//! step of a belief that relaxes. [`advance_time`] fires them in order. So the result is the same
//! whether a tick, a question, the next event or a replay brings the key forward.

use super::{alerts, conflicts, dwell, learn};
use crate::engine::context::{KeyContext, Pass};
use crate::engine::rejection::Result;
use crate::engine::validated::ValidatedEvent;
use crate::network::{DAY, Nanos};

/// `count_per` never credits a gap longer than this. It comes from a wrong timestamp.
const MAX_CREDITED_GAP: Nanos = 366 * DAY;

/// Whether `count_per` must skip the gap between a key's `clock` and an event at `time`.
/// `follows_outage` says that nothing was listening just before that event.
#[inline]
pub fn is_outage(clock: Option<Nanos>, time: Nanos, follows_outage: bool) -> bool {
    let max_gap = if follows_outage { DAY } else { MAX_CREDITED_GAP };
    clock.is_some_and(|clock| time.saturating_sub(clock) > max_gap)
}

/// Brings the key to an event at `time`, unless that event is impossible.
#[inline]
pub(super) fn advance_to_event(
    key: &mut KeyContext,
    event: &ValidatedEvent,
    time: Nanos,
    follows_outage: bool,
) -> Result<()> {
    // An event of labels alone reuses the prior of the previous event.
    let prior_time = (!event.has_only_labels).then_some(time);
    let ends_outage =
        key.network.count_per.is_some() && is_outage(key.stream().clock, time, follows_outage);
    // Firing timers cannot be undone, so an event that will be rejected must not get that far.
    if (ends_outage || key.stream().next_timer <= time) && conflicts::may_arise(key, event) {
        dwell::carry_in(key, prior_time);
        let withdrawn = conflicts::resolve(key, event)?;
        conflicts::undo(key, event, withdrawn);
    }
    if ends_outage {
        let stream = key.stream_mut();
        stream.counted_to = stream.counted_to.max(time);
    }
    advance_time(key, time);
    dwell::carry_in(key, prior_time);
    Ok(())
}

/// Fires the key's timers up to `now`.
///
/// Alerts are not evaluated at `now` itself, where an event may renew what has just expired.
#[inline]
pub fn advance_time(key: &mut KeyContext, now: Nanos) {
    while key.stream().next_timer < now {
        fire_timer(key, now);
    }
    expire_readings(key, now);
}

fn fire_timer(key: &mut KeyContext, now: Nanos) {
    // With no alert, nothing depends on the order of the timers, so all fire at once.
    let has_alerts = !key.network.alerts().is_empty();
    let time = if has_alerts { key.stream().next_timer } else { now };
    expire_readings(key, time);
    if has_alerts {
        dwell::relax(key, time);
        alerts::evaluate_alerts(key, time, true);
        key.stream_mut().last_timer = time;
    }
    plan_timer(key, time);
    debug_assert!(key.stream().next_timer > time, "a timer that has fired is not set again");
    key.scratch.output.has_fired_timer = true;
}

/// Withdraws what has expired by `now`, having counted it up to its deadline. In a live pass, the
/// tables decay to `now`.
#[inline]
pub fn expire_readings(key: &mut KeyContext, now: Nanos) {
    if key.pass == Pass::Live {
        key.set_table_time(now);
    }
    while key.stream().next_timer <= now
        && let Some((deadline, node)) = key.find_next_expiry()
        && deadline <= now
    {
        learn::credit_time(key, deadline);
        key.withdraw_node(node);
        let stream = key.stream_mut();
        stream.last_timer = stream.last_timer.max(deadline);
        key.scratch.output.expired_nodes.push(node);
    }
}

/// Sets the key's next timer, as seen from `now`.
#[inline]
pub fn plan_timer(key: &mut KeyContext, now: Nanos) {
    let expiry = key.find_next_expiry().map_or(Nanos::MAX, |(deadline, _)| deadline);
    let relaxation = dwell::find_next_relaxation(key, now).unwrap_or(Nanos::MAX);
    let end_of_hold = alerts::find_end_of_hold(key);
    key.stream_mut().next_timer = expiry.min(relaxation).min(end_of_hold);
}
