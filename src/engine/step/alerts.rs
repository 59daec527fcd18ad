//! The state machine of one key's alerts: thresholds with hysteresis, and holds.
//!
//! A *stream alert* follows from the key's events, and is replayed. An alert on a rate follows from
//! the counts, which are not rolled back, so only a live pass evaluates it.

use super::rates;
use crate::engine::context::{KeyContext, Pass};
use crate::engine::log::AlertChange;
use crate::engine::report::{Report, Span};
use crate::engine::state::AlertState;
use crate::network::{Alert, Nanos, Subject};
use crate::posterior::change::Detector;

/// The level of an alert on surprise while it has no surprise to go by.
const NO_SURPRISE: f64 = -1e12;
/// A belief is looked for among this many that were just reported, before it is computed.
const MAX_REUSED_BELIEFS: usize = 4;

pub fn is_on_rate(alert: &Alert) -> bool {
    matches!(alert.subject, Subject::Rate(..) | Subject::Changed(..))
}

/// The present level of the alert at `index`.
pub fn measure_level(key: &mut KeyContext, index: usize) -> f64 {
    match key.network.alerts()[index].subject {
        Subject::Belief(node, state) => key.compute_belief(node)[state],
        Subject::Rate(node, state, row, rate) => {
            rates::compute_probability_over(key, (node, row as u32), state, rate)
        }
        Subject::Changed(..) => rates::get_detector(key, index).map_or(0.0, Detector::rate),
        Subject::Surprise if key.stream().is_accepted(key.layout, index) => NO_SURPRISE,
        Subject::Surprise => {
            key.stream().get_detector_value(key.layout, index).unwrap_or(NO_SURPRISE)
        }
        Subject::Silent(_) | Subject::Stuck(_) => 1.0,
    }
}

/// Stores the levels of the stream alerts for [`update_alerts`]. They belong with the beliefs, so
/// they are measured before an event's counts. `reported` has beliefs that were just computed.
#[inline]
pub fn measure_stream_levels(
    key: &mut KeyContext,
    reported: Option<(&Report, Span)>,
    skips_beliefs: bool,
) {
    key.scratch.levels.clear();
    for (index, alert) in key.network.alerts().iter().enumerate() {
        let level = match alert.subject {
            // With no hold it has no memory but its state, which a seek takes from the log.
            Subject::Belief(..) if skips_beliefs || (key.pass == Pass::Seek && alert.hold == 0) => {
                None
            }
            Subject::Belief(node, state) => {
                let beliefs = reported.map(|(report, span)| report.beliefs(span));
                let known = beliefs
                    .and_then(|all| all.take(MAX_REUSED_BELIEFS).find(|(other, _)| *other == node));
                Some(
                    known.map_or_else(
                        || key.compute_belief(node)[state],
                        |(_, belief)| belief[state],
                    ),
                )
            }
            Subject::Surprise | Subject::Silent(_) => Some(measure_level(key, index)),
            // Only its node's readings tell whether a value is stuck.
            Subject::Stuck(_) | Subject::Rate(..) | Subject::Changed(..) => None,
        };
        key.scratch.levels.push(level);
    }
}

/// Updates each stream alert that has a stored level and, in a live pass, each alert on a rate.
/// `lacks_evidence` says that only the loss of evidence can have moved the levels.
#[inline]
pub fn update_alerts(key: &mut KeyContext, now: Nanos, lacks_evidence: bool) {
    for (index, alert) in key.network.alerts().iter().enumerate() {
        if let Some(level) = key.scratch.levels[index] {
            update_alert(key, index, level, now, lacks_evidence);
        } else if is_on_rate(alert) && key.pass == Pass::Live {
            let level = measure_level(key, index);
            update_alert(key, index, level, now, false);
        }
    }
    if key.pass == Pass::Live {
        key.scratch.contradicted_alerts.clear();
    }
}

/// Measures and updates every alert, with no event.
pub fn evaluate_alerts(key: &mut KeyContext, now: Nanos, lacks_evidence: bool) {
    measure_stream_levels(key, None, false);
    update_alerts(key, now, lacks_evidence);
}

/// Measures and updates the alerts on rates alone, after the counts have changed.
pub fn evaluate_rate_alerts(key: &mut KeyContext, now: Nanos) {
    key.scratch.levels.clear();
    key.scratch.levels.resize(key.network.alerts().len(), None);
    update_alerts(key, now, false);
}

/// Moves the alert at `index` to the state that `level` gives at `now`.
#[inline]
pub fn update_alert(
    key: &mut KeyContext,
    index: usize,
    level: f64,
    now: Nanos,
    lacks_evidence: bool,
) {
    let alert = &key.network.alerts()[index];
    let old = key.stream().get_alert_state(index);
    let since = if let AlertState::Holding(since) = old { since } else { now };
    let new = if let Subject::Changed(..) = alert.subject {
        let change = rates::get_detector(key, index).and_then(Detector::change);
        if change.is_some() { AlertState::Raised } else { AlertState::Quiet }
    } else if old == AlertState::Raised && level >= alert.clear && rates::has_data(key, index) {
        AlertState::Raised
    } else if level < alert.raise
        || (old == AlertState::Quiet && !rates::is_shown_by_data(key, index))
    {
        AlertState::Quiet
    } else if now.saturating_sub(since) >= alert.hold {
        AlertState::Raised
    } else {
        AlertState::Holding(since)
    };
    if new != old {
        set_alert_state(key, index, new, level, now, lacks_evidence);
    }
}

/// Sets an alert's state. If that raises or clears it, the change is appended to the step's output.
pub fn set_alert_state(
    key: &mut KeyContext,
    index: usize,
    state: AlertState,
    level: f64,
    time: Nanos,
    lacks_evidence: bool,
) {
    let was_raised = key.stream().is_raised(index);
    let is_raised = state == AlertState::Raised;
    key.stream_mut().set_alert_state(index, state);
    if is_raised != was_raised {
        let is_expired = lacks_evidence && !is_raised;
        let change = AlertChange { index, is_raised, level, is_expired, time };
        key.scratch.output.alert_changes.push(change);
        key.scratch.has_alert_changes = true;
    }
}

/// The earliest time at which a hold runs out, or `Nanos::MAX`.
#[inline]
pub fn find_end_of_hold(key: &KeyContext) -> Nanos {
    let mut earliest = Nanos::MAX;
    for (index, alert) in key.network.alerts().iter().enumerate() {
        // A stuck value is confirmed by the next reading, and not by a timer.
        if let AlertState::Holding(since) = key.stream().get_alert_state(index)
            && !matches!(alert.subject, Subject::Stuck(_))
            && (key.pass == Pass::Live || !is_on_rate(alert))
        {
            earliest = earliest.min(since.saturating_add(alert.hold));
        }
    }
    earliest
}
