//! The JSON of a key's history.

use super::digits::Digits;
use super::json::Json;
use super::time::seconds;
use crate::engine::{HistoryPage, HistoryRow, HistoryValue, Report};
use crate::network::NodeId;
use crate::wire::Schema;

pub(super) fn page(json: &mut Json, page: &HistoryPage, words: &Schema, digits: &mut Digits) {
    json.raw(r#","history":"#).array(|json| {
        for row in &page.rows {
            json.raw(",").object(|json| write_row(json, row, words, digits));
        }
    });
    for (name, time) in [(r#","reaches":"#, page.reaches), (r#","next":"#, page.next)] {
        match time {
            Some(time) => seconds(json.raw(name), time),
            None => json.raw(name).raw("null"),
        };
    }
}

fn write_row(json: &mut Json, row: &HistoryRow, words: &Schema, digits: &mut Digits) {
    seconds(json.raw(r#","time":"#), row.time).raw(r#","seq":"#).integer(row.seq);
    json.raw(r#","readings":"#).object(|json| {
        for (id, value) in &row.values {
            write_value(json, *id, value, words, digits);
        }
    });
    for (name, time) in [(r#","until":"#, row.until), (r#","cleared":"#, row.cleared)] {
        if let Some(time) = time {
            seconds(json.raw(name), time);
        }
    }
    if row.weight != 1.0 {
        json.raw(r#","weight":"#).count(row.weight, digits);
    }
    if !row.withdrawn.is_empty() {
        json.raw(r#","withdrawn":"#).array(|json| {
            for &node in &row.withdrawn {
                json.raw(",").word(words.name(node));
            }
        });
    }
    if !row.alerts.is_empty() {
        super::alerts::list(
            json.raw(r#","alerts":"#),
            &row.alerts,
            &Report::default(),
            words,
            digits,
        );
    }
}

/// Writes the member for the node or field `id`.
fn write_value(
    json: &mut Json,
    id: NodeId,
    value: &HistoryValue,
    words: &Schema,
    digits: &mut Digits,
) {
    let name = words.network.get_name(id);
    if id.field().is_some() && words.network.id(name).is_some() {
        // An added node has the name of the field, and a member of its own.
        return;
    }
    json.raw(",").string(name).raw(":");
    match value {
        HistoryValue::Absent => json.raw("null"),
        HistoryValue::State(state) => json.word(&words.states(id)[*state]),
        HistoryValue::Number(number) => json.count(*number, digits),
        HistoryValue::Likelihood(likelihood) => json.object(|json| {
            for (state, &number) in words.states(id).iter().zip(likelihood) {
                json.member(state).count(number, digits);
            }
        }),
    };
}
