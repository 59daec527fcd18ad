//! Networks that are not trees, beyond what enumeration can reach.

use beliefd::engine::Limits;
use serde_json::{Value, json};

use crate::support::generate::{Line, Model};
use crate::support::{Folder, Session, assert_close, assert_error, assert_has, beliefd};

/// A `side` by `side` grid in which each node depends on the one above and the one to its left.
fn grid(side: usize) -> Value {
    let name = |row: usize, column: usize| format!("r{row}c{column}");
    let node = |at: usize| {
        let (row, column) = (at / side, at % side);
        let parents = [
            row.checked_sub(1).map(|r| name(r, column)),
            column.checked_sub(1).map(|c| name(row, c)),
        ];
        let parents: Vec<_> = parents.into_iter().flatten().collect();
        let table = [
            json!([0.3, 0.7]),
            json!({"a": [0.9, 0.1], "b": [0.2, 0.8]}),
            json!({
            "a": {"a": [0.9, 0.1], "b": [0.6, 0.4]}, "b": {"a": [0.3, 0.7], "b": [0.05, 0.95]}}),
        ];
        (
            name(row, column),
            json!({"states": ["a", "b"], "table": table[parents.len()], "parents": parents}),
        )
    };
    json!({"watch": ["r0c0"], "nodes": Value::from_iter((0..side * side).map(node))})
}

/// Cliques here are large enough for the blocked kernels, which small models never use.
#[test]
fn bayes_rule_holds_across_a_grid() {
    let mut session = Session::new(grid(12));
    session.send(json!({"r5c7": "a", "r9c2": [1, 3]}));
    let mut belief = |node: &str, readings: Value| {
        session.belief(json!({"op": "query", "nodes": [node], "readings": readings}), node, "a")
    };
    let (first, second) = ("r3c4", "r6c6");
    let joint = belief(first, json!({})) * belief(second, json!({first: "a"}));
    assert_close(belief(second, json!({})) * belief(first, json!({second: "a"})), joint, 1e-13);
    assert!((belief(second, json!({})) - belief(second, json!({first: "a"}))).abs() > 1e-4);
}

#[test]
fn leaving_out_barren_nodes_changes_no_answer() {
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut model = Model::network(&mut random, 1e20, 3);
        model.watch = None;
        let mut whole = Session::new(model.json());
        model.watch = Some(vec![0]);
        let limits = Limits { cache_bytes: seed as usize % 2 * 100_000_000, ..Limits::default() };
        let mut part = Session::with_limits(model.json(), limits);
        for _ in 0..60 {
            let line = model.line(&mut random);
            if !matches!(line, Line::Add(_) | Line::Next(_) | Line::Mpe) {
                let text = model.line_json(&line, Some(random.u32(..3)));
                let (want, got) = (whole.send(&text), part.send(&text));
                assert_eq!(
                    [&got["withdrawn"], &got["error"]],
                    [&want["withdrawn"], &want["error"]]
                );
                for (node, belief) in got["beliefs"].as_object().into_iter().flatten() {
                    assert_close(
                        want["beliefs"][node]["s0"].clone(),
                        belief["s0"].as_f64().unwrap(),
                        1e-12,
                    );
                }
            }
        }
    }
    let mut session = Session::new(grid(12)).traced();
    let messages = session.send(json!({"r1c1": "a"}))["messages"].as_array().unwrap().len();
    assert!(messages < 20, "{messages} messages for four nodes of 144");
}

#[test]
fn a_network_past_the_memory_limit_is_refused_by_name() {
    let error = beliefd::formats::parse(&grid(45).to_string()).unwrap_err().to_string();
    assert_has(&error, &["4000 MB", "max_memory_mb", "\"r"]);

    let mut model = grid(6);
    model["max_memory_mb"] = json!(1);
    let mut session = Session::new(&model);
    let parents = Vec::from_iter(model["nodes"].as_object().unwrap().keys().step_by(2));
    let add = json!({"op": "add_node", "name": "x", "spec": {"edges": [0], "parents": parents}});
    assert_error(&session.send(add), "too_large", &["limit is 1 MB"]);
    assert_eq!(session.send(json!({"r5c5": "a"}))["seq"], 1);
}

#[test]
fn check_gives_the_largest_clique_and_the_memory() {
    let folder = Folder::new();
    let text = beliefd(&["check", &folder.file("grid.json", grid(2))], "").stdout;
    assert_has(&text, &["also under \"r1c0\"", "with loops", "largest clique has 8 cells", " MB"]);
}

#[test]
fn fifty_causes_of_one_alarm() {
    let (prior, effect) = (|at: usize| 0.001 * (at + 1) as f64, |at: usize| 0.9 - 0.01 * at as f64);
    let cause = |at| {
        (format!("c{at}"), json!({"states": ["yes", "no"], "table": [prior(at), 1.0 - prior(at)]}))
    };
    let mut nodes = Value::from_iter((0..50).map(cause));
    let causes = Value::from_iter((0..50).map(|at| (format!("c{at}"), json!({"yes": effect(at)}))));
    nodes["alarm"] = json!({"states": ["on", "off"], "causes": causes, "leak": 0.02});
    let mut session = Session::new(json!({"nodes": nodes}));

    // The alarm is off only if the leak and every cause fail to set it off.
    let fails = |at| 1.0 - prior(at) * effect(at);
    let off = 0.98 * (0..50).map(fails).product::<f64>();
    assert_close(session.belief(json!({"op": "query"}), "alarm", "off"), off, 1e-14);
    let want = prior(7) * (1.0 - off / fails(7) * (1.0 - effect(7))) / (1.0 - off);
    assert_close(session.belief(json!({"alarm": true}), "c7", "yes"), want, 1e-14);
    assert_error(&session.send(json!({"op": "mpe"})), "too_large", &["alarm"]);
}

#[test]
fn nothing_underflows_inside_a_junction_tree() {
    let mut model = grid(2);
    let table = json!({"a": {"a": [0.99, 0.01], "b": [0.01, 0.99]}, "b": {"a": [0.01, 0.99], "b": [0.99, 0.01]}});
    for at in 0..2000 {
        model["nodes"][format!("s{at}")] =
            json!({"states": ["a", "b"], "parents": ["r0c0", "r1c1"], "table": table});
    }
    let mut session = Session::new(model).traced();
    let readings = |from: usize, state| {
        Value::from_iter((from..from + 1000).map(|at| (format!("s{at}"), state)))
    };
    assert!((session.belief(readings(0, "a"), "r0c0", "a") - 0.3).abs() > 1e-3);
    assert_close(session.belief(readings(1000, "b"), "r0c0", "a"), 0.3, 1e-12);
    let messages = session.send(json!({"s77": null}))["messages"].as_array().unwrap().len();
    assert!((1..25).contains(&messages), "{messages} messages for one of 2,000 children");
}

#[test]
fn mistakes_in_a_noisy_node_are_named() {
    for (rest, cause) in [
        ("causes.a.yes = 1.5", "not a probability"),
        ("causes.a.yse = 0.5", "did you mean \"yes\""),
        ("causes.a = 0.5", "each state"),
        ("causes.c.yes = 0.5", "no node is named"),
        ("causes.a.yes = 0.5\nstrength = 3", "fixed"),
        (
            "causes.a.yes = 0.5\n[nodes.c]\nstates = ['high', 'low']\ncauses.a.yes = 0.5",
            "lowest level",
        ),
        ("leak = 0.1", "`causes`"),
    ] {
        let text =
            format!("nodes.a.states = ['yes', 'no']\n[nodes.b]\nstates = ['on', 'off']\n{rest}");
        assert_has(&beliefd::formats::parse(&text).unwrap_err().to_string(), &[cause]);
    }
}
