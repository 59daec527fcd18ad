//! What the history costs: for events in order, and for a backlog of late ones.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{best_of_three, run, write};

const START: usize = 1_700_000_000;
const SENSORS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// A label over five measurements.
fn model() -> Value {
    let mut nodes = json!({"fault": {"states": ["yes", "no"], "label": true}});
    for name in SENSORS {
        nodes[name] = json!({"parents": ["fault"], "edges": [25, 50, 75], "ttl": "1h"});
    }
    json!({"watch": ["fault"], "nodes": nodes})
}

fn readings(second: usize, key: usize) -> String {
    let values =
        SENSORS.map(|name| format!(r#""{name}":{}"#, f64::from(fastrand::u16(..10_000)) / 100.0));
    format!("{{\"key\":\"pump-{key}\",\"time\":{},{}}}\n", START + second, values.join(","))
}

fn label(second: usize) -> String {
    format!("{}\n", json!({"key": "pump-0", "time": START + second, "fault": fastrand::bool()}))
}

pub fn measure(folder: &Path) {
    fastrand::seed(1);
    let model = write(folder, "model.json", model().to_string());
    let time = |lines: &str, options: &[&str]| {
        let events = write(folder, "events", lines);
        best_of_three(|| run(&model, &events, options))
    };
    println!("\n{:32}{:>12}{:>12}", "in order", "history ns", "without ns");
    for keys in [1, 10_000] {
        let lines = String::from_iter(
            (0..500_000).map(|at| readings(at / keys.min(100), fastrand::usize(..keys))),
        );
        let [with, without] =
            ["256", "0"].map(|bound| time(&lines, &["--max-history-mb", bound]) * 2000.0);
        println!("{:32}{with:12.0}{without:12.0}", format!("{keys} keys"));
    }
    println!("\n{:32}{:>12}{:>12}", "late, ns each", "10,000", "100,000");
    for (kind, is_label) in [("labels", true), ("readings", false)] {
        for (order, is_reversed) in [("oldest first", false), ("newest first", true)] {
            let [few, many] = [10_000, 100_000].map(|count| {
                let line =
                    |second, is_label| if is_label { label(second) } else { readings(second, 0) };
                // The labels come after all the readings, and the readings after one that is newer.
                let before = String::from_iter(
                    (if is_label { 0 } else { count }..=count).map(|at| line(at, false)),
                );
                let late = (0..count)
                    .map(|at| line(if is_reversed { count - 1 - at } else { at }, is_label));
                let all = before.clone() + &String::from_iter(late);
                (time(&all, &[]) - time(&before, &[])) * 1e9 / count as f64
            });
            println!("{:32}{few:12.0}{many:12.0}", format!("{kind}, {order}"));
        }
    }
}
