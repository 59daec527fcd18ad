//! Late events, corrections, and questions about the past.

mod clocks;
mod files;
mod keeping;
mod late;
mod replay;
mod shuffled;

use serde_json::{Value, json};

use crate::support::{NOW, Session};

/// Long enough before [`NOW`] to be a replay.
const T0: u64 = NOW - 30 * DAY;
const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
/// The belief in an occupied [`room`] with motion on, with motion off, and with no reading.
const ON: f64 = 2.0 / 3.0;
const OFF: f64 = 0.01 / 0.865;
const NOTHING: f64 = 0.1;

fn merged(mut value: Value, more: Value) -> Value {
    value.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    value
}

fn room(top: Value, root: Value, sensor: Value) -> Value {
    let table = json!({"yes": [0.9, 0.1], "no": [0.05, 0.95]});
    let nodes = json!({
        "occupied": merged(json!({"states": ["yes", "no"], "table": [0.1, 0.9], "label": true}), root),
        "motion": merged(json!({"parents": ["occupied"], "states": ["on", "off"], "table": table}), sensor),
    });
    merged(json!({"watch": ["occupied"], "nodes": nodes}), top)
}

fn learning_room(top: Value) -> Value {
    room(merged(json!({"strength": 10}), top), json!({}), json!({}))
}

fn pump() -> Value {
    json!({"count_per": "1m", "nodes": {"pump": {"states": ["on", "off"]}}})
}

fn at(seconds: u64, fields: Value) -> Value {
    merged(json!({"time": T0 + seconds}), fields)
}

fn occupied(session: &mut Session, line: Value) -> f64 {
    session.belief(line, "occupied", "yes")
}

fn live(model: Value) -> Session {
    let mut session = Session::new(model);
    session.service().engine_mut().go_live();
    session
}

/// The counts of a node in a reply, row after row, to nine decimals.
fn counts_in(reply: &Value, node: &str) -> Vec<f64> {
    let rows = reply["estimates"].as_array().unwrap_or_else(|| panic!("{reply}")).iter();
    let cells = rows
        .filter(|row| row["node"] == node)
        .flat_map(|row| row["counts"].as_object().unwrap().values());
    cells.map(|count| (count.as_f64().unwrap() * 1e9).round() / 1e9).collect()
}

fn counts(session: &mut Session, node: &str) -> Vec<f64> {
    counts_in(&session.send(json!({"op": "query", "nodes": [node]})), node)
}

fn text(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}
