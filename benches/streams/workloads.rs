//! Models, each with a stream.

use serde_json::{Value, json};

use crate::support::{events, tree};

const EVENTS: usize = 1_000_000;

pub type Workload = (Value, Vec<String>);

fn with(mut model: Value, settings: Value) -> Value {
    model.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    model
}

/// A grid in which each node depends on the one above it and the one to its left.
fn grid(side: usize) -> Value {
    let mut model = tree(side * side, |node| if node < side { node - 1 } else { node - side });
    let plain = model.clone();
    for node in (side..side * side).filter(|node| node % side > 0) {
        let row = |shift: usize| plain["nodes"][format!("n{}", node - shift)]["table"].clone();
        let table = json!({"a": row(0), "b": row(1), "c": row(2)});
        let spec = &mut model["nodes"][format!("n{node}")];
        (spec["parents"], spec["table"]) =
            (json!([format!("n{}", node - 1), format!("n{}", node - side)]), table);
    }
    model
}

/// Gives every node but the root some more settings, or others.
fn with_each(mut model: Value, settings: impl Fn(usize) -> Value) -> Value {
    for (node, spec) in model["nodes"].as_object_mut().unwrap().values_mut().enumerate().skip(1) {
        *spec = with(spec.take(), settings(node));
    }
    model
}

/// A root, two hidden nodes, and four sensors.
fn small(settings: Value) -> Value {
    with(tree(7, |node| (node - 1) / 2), settings)
}

fn sensors() -> Vec<String> {
    events(EVENTS, 3..7, 1)
}

/// Lines that each have so many numbers.
fn measurements(fields: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(3);
    let mut field = |at| (format!("x{at}"), f64::from(random.u16(..10_000)) / 100.0);
    (0..EVENTS / 2).map(|_| Value::from_iter((0..fields).map(&mut field)).to_string()).collect()
}

/// The same lines, a thousand to a second.
fn timed(lines: Vec<String>) -> Vec<String> {
    let timed = |(at, line): (usize, &String)| {
        format!("{{\"time\":{},{}", 1_700_000_000 + at / 1000, &line[1..])
    };
    lines.iter().enumerate().map(timed).collect()
}

/// The same lines, spread over 10,000 keys.
fn keyed(lines: Vec<String>) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(2);
    lines
        .iter()
        .map(|line| format!("{{\"key\":\"pump-{}\",{}", random.u32(..10_000), &line[1..]))
        .collect()
}

/// Each event is a whole case, with its label.
pub fn labelled() -> Workload {
    let mut model = small(json!({"strength": 10, "readings": "per_event"}));
    model["nodes"]["n0"]["label"] = json!(true);
    (model, events(EVENTS / 4, 0..7, 7))
}

/// A reading for every node but the root, and then `count` of some lines in turn.
fn after_readings(size: usize, count: usize, lines: &[Value]) -> Vec<String> {
    let all = Value::from_iter((1..size).map(|node| (format!("n{node}"), "c")));
    [&all].into_iter().chain(lines.iter().cycle().take(count)).map(Value::to_string).collect()
}

/// Shows each workload's name, and how to make it.
pub fn each(mut show: impl FnMut(&str, &dyn Fn() -> Workload)) {
    let plain = || small(json!({}));
    show("coin", &|| (with(tree(1, |_| 0), json!({"strength": 3})), events(EVENTS, 0..1, 1)));
    show("small", &|| (plain(), sensors()));
    show("small-all-watched", &|| (small(json!({"watch": null})), sensors()));
    show("small-labelled", &labelled);
    show("small-inferred", &|| (small(json!({"strength": 10, "learn": "inferred"})), sensors()));
    show("small-ttl", &|| (with_each(plain(), |_| json!({"ttl": "1m"})), timed(sensors())));
    show("small-dwell-alert", &|| {
        let alerts = json!({"x": {"node": "n0", "state": "a", "raise": 0.9}});
        let mut model = small(json!({"readings": "per_event", "alerts": alerts}));
        model["nodes"]["n0"]["dwell"] = json!("1m");
        (model, timed(sensors()))
    });
    show("fleet", &|| {
        let table = json!({"a": [0.1, 0.2, 0.7], "b": [0.3, 0.4, 0.3], "c": [0.6, 0.3, 0.1]});
        let mut model = tree(1, |_| 0);
        for at in 0..5 {
            model["nodes"][format!("x{at}")] =
                json!({"parents": ["n0"], "edges": [30, 70], "table": table, "ttl": "5m"});
        }
        let alerts = json!({"x": {"node": "n0", "state": "a", "raise": 0.99}});
        (with(model, json!({"alerts": alerts})), keyed(timed(measurements(5))))
    });
    show("small-mapped", &|| {
        let model = with_each(plain(), |node| json!({"field": format!("payload.n{node}")}));
        (model, sensors().iter().map(|line| format!("{{\"payload\":{line}}}")).collect())
    });
    show("small-10000-keys", &|| (plain(), keyed(sensors())));
    for (name, pooled) in [("rates-own", false), ("rates-pooled", true)] {
        show(name, &|| {
            let mut random = fastrand::Rng::with_seed(2);
            // Traffic falls with a key's number, so that the pool has keys of every size.
            let mut line = |_| {
                json!({"key": format!("/api/{}", 10_000_f64.powf(random.f64()) as u32), "request": if random.u8(..100) == 0 { "failed" } else { "ok" }}).to_string()
            };
            (
                json!({"pooled": pooled, "nodes": {"request": {"states": ["failed", "ok"]}}}),
                (0..EVENTS).map(&mut line).collect(),
            )
        });
    }
    show("small-query", &|| {
        (small(json!({"strength": 10})), after_readings(7, 20_000, &[json!({"op": "query"})]))
    });
    show("normals-alerts", &|| {
        let node = |at| {
            (format!("x{at}"), json!({"family": "normal", "follows": format!("previous(x{at})")}))
        };
        let alerts = json!({"odd": {"surprise_over": 60}});
        (
            json!({"watch": [], "nodes": Value::from_iter((0..8).map(node)), "alerts": alerts}),
            measurements(8),
        )
    });
    for (name, fields, last) in
        [("4-numbers", 4, None), ("5-numbers", 5, None), ("4-numbers-derived", 4, Some("x0 * x1"))]
    {
        show(name, &|| {
            let table = json!({"a": [0.2, 0.8], "b": [0.5, 0.5], "c": [0.7, 0.3]});
            let node = |at| {
                (
                    format!("x{at}"),
                    json!({"parents": ["n0"], "edges": [50], "table": table, "derive": last.filter(|_| at == 4)}),
                )
            };
            let mut model = tree(1, |_| 0);
            model["nodes"] = with(
                model["nodes"].take(),
                (0..fields + usize::from(last.is_some())).map(node).collect(),
            );
            (model, measurements(fields))
        });
    }
    show("grid-25", &|| (grid(5), events(EVENTS / 10, 20..25, 1)));
    show("star-20", &|| (tree(21, |_| 0), events(EVENTS, 1..21, 1)));
    for size in [1000, 100_000] {
        let mut show =
            |shape: &str, make: &dyn Fn() -> Workload| show(&format!("{shape}-{size}"), make);
        let chain = || tree(size, |node| node - 1);
        show("star", &|| (tree(size, |_| 0), events(EVENTS, 1..size, 1)));
        show("binary", &|| (tree(size, |node| (node - 1) / 2), events(EVENTS, size / 2..size, 1)));
        show("chain", &|| (chain(), events(EVENTS, size - 1..size, 1)));
        show("near-certain", &|| {
            let table = json!({"a": [0.9998, 1e-4, 1e-4], "b": [1e-4, 0.9998, 1e-4], "c": [1e-4, 1e-4, 0.9998]});
            // A likelihood does not cut the chain, as a sure reading would.
            let soften = |line: &String| {
                line.replace("\"a\"", "[2,1,1]")
                    .replace("\"b\"", "[1,2,1]")
                    .replace("\"c\"", "[1,1,2]")
            };
            (
                with_each(chain(), |_| json!({"table": table})),
                events(EVENTS / 4, 1..size, 1).iter().map(soften).collect(),
            )
        });
        show("conflicts", &|| {
            // A sensor's "a" proves the root's "a" if it is odd, and the root's "b" if it is even.
            let (may, never) = ([0.5, 0.0, 0.5], [0.0, 0.5, 0.5]);
            let table = |node: usize| {
                let [a, b] = if node % 2 == 1 { [may, never] } else { [never, may] };
                json!({"table": {"a": a, "b": b, "c": never}})
            };
            let lines = Vec::from_iter((1..size / 2).map(|node| json!({format!("n{node}"): "a"})));
            (
                with_each(tree(size, |_| 0), table),
                after_readings(size.min(50_000), EVENTS / 10, &lines),
            )
        });
        show("explain", &|| {
            let explain = json!({"op": "explain", "node": "n0"});
            (tree(size, |_| 0), after_readings(21, 20_000, &[explain]))
        });
    }
}
