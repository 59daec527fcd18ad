//! What events tell the alerts that need no labels: surprise, silence and a stuck value.

use super::alerts;
use crate::engine::context::KeyContext;
use crate::engine::event::Event;
use crate::engine::state::AlertState;
use crate::engine::validated::ValidatedEvent;
use crate::network::expression::{is_none, is_same};
use crate::network::{Alert, Nanos, NodeId, Subject};

/// The α of the exponential moving average of surprise.
pub const SURPRISE_SMOOTHING: f64 = 0.125;
/// An event this far over an alert's threshold is not learned, since one outlier would widen a normal
/// node for good.
const OUTLIER_MARGIN: f64 = 8.0;

/// Updates the detectors with an event at `now`, given both `raw` and validated. Returns whether it
/// must be excluded from learning.
#[inline(never)]
pub fn observe_event(
    key: &mut KeyContext,
    raw: Event,
    event: &ValidatedEvent,
    surprise: Option<f64>,
    now: Nanos,
) -> bool {
    let mut is_outlier = false;
    for (index, alert) in key.network.alerts().iter().enumerate() {
        match alert.subject {
            Subject::Surprise => {
                if let Some(surprise) = surprise {
                    smooth_surprise(key, index, alert, surprise);
                    is_outlier |= surprise > alert.raise + OUTLIER_MARGIN
                        && !key.stream().is_accepted(key.layout, index);
                }
                let level = alerts::measure_level(key, index);
                key.scratch.levels[index] = Some(level);
                alerts::update_alert(key, index, level, now, false);
            }
            Subject::Stuck(node) => {
                if let Some(value) = event.get_datum(key.network, node) {
                    observe_stuck_value(key, index, value, now);
                }
            }
            Subject::Silent(node) if breaks_silence(key, raw, event, node) => {
                // The level is 1 throughout, so dropping it for an instant restarts the hold.
                alerts::update_alert(key, index, 0.0, now, false);
                alerts::update_alert(key, index, 1.0, now, false);
            }
            _ => {}
        }
    }
    is_outlier || is_learning_paused(key)
}

fn observe_stuck_value(key: &mut KeyContext, index: usize, value: f64, now: Nanos) {
    let layout = key.layout;
    let last_value = key.stream().get_detector_value(layout, index);
    key.stream_mut().set_detector_value(layout, index, Some(value));
    if last_value.is_none_or(|last_value| !is_same(last_value, value)) {
        alerts::update_alert(key, index, 0.0, now, false);
    }
    alerts::update_alert(key, index, f64::from(!is_none(value)), now, false);
}

/// Whether an event gives a reading of `node` or, with `None`, of any sensor or field.
fn breaks_silence(
    key: &KeyContext,
    raw: Event,
    event: &ValidatedEvent,
    node: Option<NodeId>,
) -> bool {
    let network = key.network;
    if let Some(node) = node {
        return event.fresh_nodes().any(|other| other == node);
    }
    let is_sensor = |node: NodeId| !network[node].label && !network.program.is_derived(node);
    let has_value = |&(id, _): &(NodeId, _)| raw.datum(network, id).is_some_and(|x| !is_none(x));
    event.fresh_nodes().any(is_sensor) || raw.fields.iter().any(has_value)
}

/// Adds `surprise` to the moving average of the alert at `index`.
///
/// One outlier moves the average only so far, so that it neither raises the alert alone nor keeps it
/// raised for long. Surprise that was accepted is ignored until it has passed, or has doubled.
fn smooth_surprise(key: &mut KeyContext, index: usize, alert: &Alert, surprise: f64) {
    let layout = key.layout;
    let stream = key.stream_mut();
    let step_towards =
        |average: f64, surprise: f64| average + SURPRISE_SMOOTHING * (surprise - average);
    let mut average = stream.get_detector_value(layout, index);
    if stream.is_accepted(layout, index) {
        let accepted = average.unwrap_or(surprise);
        let has_passed = accepted.max(surprise) < alert.clear;
        let has_doubled = surprise >= accepted + accepted.abs() + 2.0 * OUTLIER_MARGIN;
        if !has_passed && !has_doubled {
            return stream.set_detector_value(
                layout,
                index,
                Some(step_towards(accepted, surprise)),
            );
        }
        stream.set_accepted(layout, index, false);
        average = Some(accepted.min(alert.clear));
    }
    let capped = surprise.min(alert.raise + (3.0 * alert.raise.abs()).max(24.0));
    let average = average.map_or(capped.min(alert.clear), |average| step_towards(average, capped));
    stream.set_detector_value(layout, index, Some(average));
}

/// Drops the moving averages of surprise, which were judged by readings or rows that are gone.
pub fn reset_surprise(key: &mut KeyContext) {
    let layout = key.layout;
    for (index, alert) in key.network.alerts().iter().enumerate() {
        if alert.subject == Subject::Surprise {
            key.stream_mut().set_detector_value(layout, index, None);
            key.stream_mut().set_accepted(layout, index, false);
        }
    }
}

/// Whether an alert on surprise is raised, or is waiting out its `hold`.
pub fn is_learning_paused(key: &KeyContext) -> bool {
    key.network.alerts().iter().enumerate().any(|(index, alert)| {
        alert.subject == Subject::Surprise
            && key.stream().get_alert_state(index) != AlertState::Quiet
    })
}
