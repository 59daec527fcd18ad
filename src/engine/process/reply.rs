//! The parts of an update: estimates, alerts and messages.

use super::influence;
use crate::engine::context::KeyContext;
use crate::engine::counts::Observation;
use crate::engine::keys::Notice;
use crate::engine::log::AlertChange;
use crate::engine::report::{AlertLevel, Influence, Message, Report, Span, Update};
use crate::engine::step::{alerts, beliefs, rates, surprise};
use crate::network::Subject;
use crate::posterior::change::Detector;
use crate::propagate::Direction;

/// The update of a key that has changed without an event. It takes the key's notices.
pub fn report_present(key: &mut KeyContext, report: &mut Report) -> Update {
    let expired = key.state().details().notices.iter().filter_map(|notice| match notice {
        Notice::Expired(node) => Some(*node),
        _ => None,
    });
    Update {
        seq: key.fleet.seq,
        withdrawn: report.add_nodes(expired),
        beliefs: beliefs::report_beliefs(key, key.network.watched(), report),
        estimates: report_estimates(key, &[], report),
        alerts: report_alert_changes(key, report),
        messages: report_messages(key, report),
        ..Update::default()
    }
}

/// Reports the rows of `observations`, which are sorted by row, and then the learning row of each
/// other watched root.
#[inline]
pub fn report_estimates(
    key: &KeyContext,
    observations: &[Observation],
    report: &mut Report,
) -> Span {
    if !key.network.estimates {
        return Span::default();
    }
    let observed = observations.chunk_by(|a, b| a.row == b.row).map(|same_row| same_row[0].row);
    let observed = report.add_entries(observed, |row, values| key.write_row_data(row, values));
    let roots = key.network.watched_learning_roots().iter().map(|&root| (root, 0));
    let others = roots.filter(|row| {
        observations.binary_search_by_key(row, |observation| observation.row).is_err()
    });
    let others = report.add_entries(others, |row, values| key.write_row_data(row, values));
    Span::new(observed.range().start, others.range().end)
}

/// Counts the messages computed since the last call and, if tracing, reports them.
#[inline]
pub fn report_messages(key: &mut KeyContext, report: &mut Report) -> Span {
    let mut messages = Vec::new();
    let message_count = key.propagator_unsynced().collect(|plan, direction, edge, values| {
        let [lower, upper, over] = plan.edge(edge);
        let (from, to) =
            if direction == Direction::Lambda { (lower, upper) } else { (upper, lower) };
        messages.push(Message { direction, from, to, over, values: values.into() });
    });
    key.fleet.message_count += message_count;
    if messages.is_empty() { Span::default() } else { report.add_messages(messages) }
}

/// Reports the alerts that have been raised or cleared since the key's last update, and drops its
/// notices.
#[inline]
pub fn report_alert_changes(key: &mut KeyContext, report: &mut Report) -> Span {
    if key.state().details().notices.is_empty() {
        Span::default()
    } else {
        report_notices(key, report)
    }
}

fn report_notices(key: &mut KeyContext, report: &mut Report) -> Span {
    let mut levels = Vec::new();
    for notice in key.state_mut().take_notices() {
        match notice {
            Notice::Alert(change) => {
                let mut level = describe_alert(key, to_alert_level(change), report);
                if key.settings.explains_alerts {
                    let subject = key.network.alerts()[level.index].subject;
                    let influences =
                        influence::explain_alert(key, subject, report.nodes(level.readings));
                    level.influences = report.add_influences(influences);
                }
                levels.push(level);
            }
            // The key's present readings say nothing of a past change.
            Notice::LateAlert(change, episode) => {
                let influences = episode.blamed_nodes.iter().map(|&node| Influence {
                    node,
                    state: None,
                    value: None,
                    shift: 0.0,
                    lines_ago: 0,
                    age: None,
                });
                levels.push(AlertLevel {
                    late_time: Some(change.time),
                    until: if change.is_raised { episode.until } else { None },
                    influences: report.add_influences(influences.collect()),
                    readings: report.add_nodes(episode.blamed_nodes),
                    ..to_alert_level(change)
                });
            }
            Notice::Expired(_) | Notice::Silence => {}
        }
    }
    report.add_alerts(levels.into_iter())
}

pub fn to_alert_level(change: AlertChange) -> AlertLevel {
    AlertLevel {
        expired: change.is_expired,
        ..AlertLevel::new(change.index, change.is_raised, change.level)
    }
}

/// Reports the alerts that are raised, with their present levels.
pub fn report_active_alerts(key: &mut KeyContext, report: &mut Report) -> Span {
    let mut levels = Vec::new();
    for index in 0..key.network.alerts().len() {
        if key.stream().is_raised(index) {
            let level = AlertLevel::new(index, true, alerts::measure_level(key, index));
            levels.push(describe_alert(key, level, report));
        }
    }
    report.add_alerts(levels.into_iter())
}

/// Adds to a raised alert what is to blame for surprise, or how a rate has changed.
fn describe_alert(key: &mut KeyContext, mut level: AlertLevel, report: &mut Report) -> AlertLevel {
    if level.raised {
        if key.network.alerts()[level.index].subject == Subject::Surprise {
            level.readings = report.add_nodes(surprise::find_blamed_nodes(key));
        }
        level.change = rates::get_detector(key, level.index).and_then(Detector::change);
    }
    level
}
