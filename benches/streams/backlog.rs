//! The cost of a backlog on a key with a long history, for each kind of model that replays far.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{best_of_three, run, write};

const START_SECONDS: usize = 1_700_000_000;
const HISTORY_LENGTH: usize = 600_000;

/// Formats the line of an event at a time in seconds.
type FormatEvent = fn(f64) -> String;

fn create_model(kind: &str) -> Value {
    let sensor = json!({"parents": ["fault"], "edges": [25, 50, 75]});
    let fault = json!({"states": ["yes", "no"], "label": true});
    let mut model =
        json!({"watch": ["fault"], "nodes": {"fault": fault, "a": sensor, "b": sensor}});
    match kind {
        "count_per" => model["count_per"] = json!("1m"),
        "dwell" => {
            model["readings"] = json!("per_event");
            model["nodes"]["fault"]["dwell"] = json!("1h");
        }
        "mean" => {
            model["nodes"]["trend"] = sensor;
            model["nodes"]["trend"]["derive"] = json!("mean(a, 20)");
        }
        _ => {}
    }
    model
}

fn format_reading(time: f64) -> String {
    format!("{}\n", json!({"time": time, "a": fastrand::u8(..100), "b": fastrand::u8(..100)}))
}

fn format_label(time: f64) -> String {
    format!("{}\n", json!({"time": time, "fault": fastrand::bool()}))
}

/// `event_count` late events, spread over the history, and a query that waits for their replay.
fn format_backlog(format_event: FormatEvent, event_count: usize, is_reversed: bool) -> String {
    let mut lines: Vec<_> = (0..event_count)
        .map(|index| (START_SECONDS + index * HISTORY_LENGTH / event_count) as f64 + 0.5)
        .map(format_event)
        .collect();
    if is_reversed {
        lines.reverse();
    }
    lines.concat() + "{\"op\":\"query\"}\n"
}

pub fn measure_backlogs(directory: &Path) {
    fastrand::seed(1);
    let history: String =
        (0..HISTORY_LENGTH).map(|index| format_reading((START_SECONDS + index) as f64)).collect();
    println!("\n{:36}{:>12}{:>12}{:>12}", "backlog, ms", "history", "10,000", "100,000");
    for kind in ["plain", "count_per", "dwell", "mean"] {
        let model = write(directory, "model.json", create_model(kind).to_string());
        let measure_ms = |backlog: &str| {
            let events = write(directory, "events", history.clone() + backlog);
            1e3 * best_of_three(|| run(&model, &events, &[]))
        };
        let history_ms = measure_ms("");
        let formats: [(_, FormatEvent); 2] =
            [("labels", format_label), ("readings", format_reading)];
        for (content, format_event) in formats {
            for (order, is_reversed) in [("oldest", false), ("newest", true)] {
                let [small_ms, large_ms] = [10_000, 100_000].map(|event_count| {
                    measure_ms(&format_backlog(format_event, event_count, is_reversed)) - history_ms
                });
                let name = format!("{kind}, {content}, {order} first");
                println!("{name:36}{history_ms:12.0}{small_ms:12.0}{large_ms:12.0}");
            }
        }
    }
}
