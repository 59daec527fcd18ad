//! The JSON of alerts.

use super::digits::Digits;
use super::json::Json;
use super::time::seconds;
use crate::engine::{AlertLevel, Report};
use crate::wire::Schema;

#[inline(never)]
pub(super) fn list(
    json: &mut Json,
    alerts: &[AlertLevel],
    report: &Report,
    words: &Schema,
    digits: &mut Digits,
) {
    json.array(|json| {
        alerts.iter().for_each(|alert| {
            _ = json.raw(",").object(|json| members(json, alert, report, words, digits))
        })
    });
}

pub(super) fn members(
    json: &mut Json,
    alert: &AlertLevel,
    report: &Report,
    words: &Schema,
    digits: &mut Digits,
) {
    let &AlertLevel { index, raised, level, expired, readings, change, .. } = alert;
    json.raw(r#","name":"#).string(&words.network.alerts()[index].name);
    json.raw(r#","state":"#).string(if raised { "raised" } else { "cleared" });
    json.raw(r#","level":"#).probability(level, digits);
    if let Some(kind) = words.network.alerts()[index].subject.name() {
        json.raw(r#","on":"#).string(kind);
    }
    if !readings.is_empty() {
        json.raw(r#","readings":"#).array(|json| {
            report.nodes(readings).iter().for_each(|&node| _ = json.raw(",").word(words.name(node)))
        });
    }
    if let Some(change) = change {
        json.raw(r#","from":"#)
            .probability(change.from, digits)
            .raw(r#","to":"#)
            .probability(change.to, digits);
        json.raw(r#","observations_ago":"#).count(change.observations, digits);
        if change.time != 0.0 {
            json.raw(r#","since":"#).count(change.time.round(), digits);
        }
    }
    if let Some(time) = alert.late_time {
        seconds(json.raw(r#","late":true,"time":"#), time);
    }
    if let Some(until) = alert.until {
        seconds(json.raw(r#","until":"#), until);
    }
    json.raw(if expired { r#","expired":true"# } else { "" });
}
