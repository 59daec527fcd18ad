//! Structural comparison of replies, with a tolerance for numbers.

use serde_json::{Map, Value, json};

/// The tolerance for numbers: absolute up to a magnitude of 1, and relative above it.
const TOLERANCE: f64 = 1e-6;

const REPLY_FIELDS: [&str; 7] =
    ["seq", "key", "time", "duplicate", "beliefs", "withdrawn", "surprise"];
/// `map` is omitted because it is discontinuous at a count of 1.
const ESTIMATE_FIELDS: [&str; 6] = ["counts", "count", "prior", "mean", "mle", "slopes"];
const ALERT_FIELDS: [&str; 3] = ["name", "state", "level"];
const HISTORY_FIELDS: [&str; 3] = ["time", "readings", "until"];

/// Compares two JSON values, ignoring the order of object fields. A missing field equals `null`.
///
/// The error has the first difference, with its location appended to `path`.
pub fn compare_values(path: &str, expected: &Value, actual: &Value) -> Result<(), String> {
    if let (Some(expected_fields), Some(actual_fields)) = (expected.as_object(), actual.as_object())
    {
        for name in expected_fields.keys().chain(actual_fields.keys()) {
            compare_values(&format!("{path}/{name}"), &expected[name], &actual[name])?;
        }
        return Ok(());
    }
    if let (Some(expected_items), Some(actual_items)) = (expected.as_array(), actual.as_array())
        && expected_items.len() == actual_items.len()
    {
        for (index, item) in expected_items.iter().enumerate() {
            compare_values(&format!("{path}/{index}"), item, &actual_items[index])?;
        }
        return Ok(());
    }
    let is_equal = match (expected.as_f64(), actual.as_f64()) {
        // A relative tolerance would accept a timestamp that is wrong by minutes.
        (Some(left), Some(right)) if path.ends_with("/time") || path.ends_with("/until") => {
            (left - right).abs() <= TOLERANCE
        }
        (Some(left), Some(right)) => (left - right).abs() <= TOLERANCE * left.abs().max(1.0),
        _ => expected == actual,
    };
    if is_equal { Ok(()) } else { Err(format!("{path}: expected {expected}, got {actual}")) }
}

/// Compares two replies to `request` on the fields that stay the same across releases.
///
/// A query must list the same rows in `estimates`. Other replies are compared on their common rows.
pub fn compare_replies(request: &Value, expected: &Value, actual: &Value) -> Result<(), String> {
    compare_values("", &select_stable_fields(expected), &select_stable_fields(actual))?;
    let mut expected_rows = index_estimates(expected, &ESTIMATE_FIELDS);
    let mut actual_rows = index_estimates(actual, &ESTIMATE_FIELDS);
    if request["op"] != "query" {
        expected_rows.retain(|row_name, _| actual_rows.contains_key(row_name));
        actual_rows.retain(|row_name, _| expected_rows.contains_key(row_name));
    }
    compare_values("/estimates", &expected_rows.into(), &actual_rows.into())
}

/// Returns `fields` of each row in the `estimates` of `reply`, keyed by `NODE {GIVEN}`.
pub fn index_estimates(reply: &Value, fields: &[&str]) -> Map<String, Value> {
    let mut rows = Map::new();
    for row in get_items(&reply["estimates"]) {
        let row_name = format!("{} {}", row["node"].as_str().unwrap(), row["given"]);
        rows.insert(row_name, select_fields(row, fields));
    }
    rows
}

/// Returns the items of `array`, or no items if it is not an array.
pub fn get_items(array: &Value) -> &[Value] {
    array.as_array().map_or(&[], Vec::as_slice)
}

/// Parses one JSON value from each line of `text`.
pub fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn select_fields(object: &Value, fields: &[&str]) -> Value {
    fields.iter().map(|&name| (name, object[name].clone())).collect()
}

fn select_stable_fields(reply: &Value) -> Value {
    let mut selected = select_fields(reply, &REPLY_FIELDS);
    selected["error"] = reply["error"]["code"].clone();
    selected["alerts"] = normalize_alerts(&reply["alerts"]);
    selected["active"] = normalize_alerts(&reply["active"]);
    let mut events = Vec::new();
    for entry in get_items(&reply["history"]) {
        // An entry with no readings records an operation or a timer, and is not an event.
        if entry["readings"] != json!({}) {
            let mut event = select_fields(entry, &HISTORY_FIELDS);
            event["alerts"] = normalize_alerts(&entry["alerts"]);
            events.push(event);
        }
    }
    selected["history"] = events.into();
    selected
}

/// Sorts `alerts` by name. The sort is stable, so the changes of one alert keep their order.
fn normalize_alerts(alerts: &Value) -> Value {
    let mut selected: Vec<Value> =
        get_items(alerts).iter().map(|alert| select_fields(alert, &ALERT_FIELDS)).collect();
    selected.sort_by_key(|alert| alert["name"].to_string());
    selected.into()
}
