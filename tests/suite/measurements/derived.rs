//! Expressions, against values that were worked out on paper.

use serde_json::{Value, json};

use crate::support::{
    NOW, Session, assert_close, assert_error, assert_has, refusal, through_restarts,
};

fn model(expression: &str) -> Value {
    json!({"input": {"time_zone": "+02:00"}, "nodes": {"d": {"derive": expression, "family": "normal"}}})
}

/// Values of `x`, a minute apart.
fn series(values: &[f64]) -> Vec<Value> {
    values
        .iter()
        .zip(0..)
        .map(|(x, minute)| json!({"time": NOW - 3600 + 60 * minute, "x": x}))
        .collect()
}

fn last_value(history: &Value) -> Value {
    history["history"].as_array().unwrap().last().unwrap()["readings"]["d"].clone()
}

fn worked() -> Vec<(&'static str, Vec<Value>, Option<f64>)> {
    vec![
        ("-x * 2 + 12 / (x - 1) - -1", series(&[4.0]), Some(-3.0)),
        ("max(abs(x), sqrt(16), 2) + min(log(1), 5)", series(&[-3.0]), Some(4.0)),
        ("1 / x", series(&[1.0, 0.0]), None),
        ("x * x", series(&[1.0, 1e200]), None),
        ("log(x)", series(&[1.0, -1.0]), None),
        ("previous(x)", series(&[5.0, 8.0, 2.0]), Some(8.0)),
        ("change(change(x))", series(&[1.0, 4.0, 9.0]), Some(2.0)),
        ("change(x)", series(&[5.0]), None),
        ("rate(x)", series(&[5.0, 8.0, 2.0]), Some(-0.1)),
        ("mean(x, 1)", series(&[4.0, 2.0, 12.0]), Some(8.0)),
        ("mean(x, 1m)", series(&[4.0, 2.0, 12.0]), Some(8.0)),
        ("baseline(x, 2)", series(&[1.0, 2.0, 90.0]), Some(1.5)),
        ("since(x)", series(&[1.0, 2.0, 2.0, 2.0]), Some(120.0)),
        (
            "hour() + 100 * weekday() + x",
            vec![json!({"time": "2023-01-01T22:45Z", "x": 0})],
            Some(100.75),
        ),
        (
            "a.b * `c d`",
            vec![json!({"time": NOW, "a": {"b": 3}}), json!({"time": NOW, "c d": "5"})],
            Some(15.0),
        ),
    ]
}

#[test]
fn each_function_has_its_worked_value_through_restarts() {
    for (expression, mut lines, want) in worked() {
        lines.push(json!({"op": "history"}));
        let got = last_value(through_restarts(&model(expression), &lines, 2).last().unwrap());
        assert!(
            got.as_f64()
                .zip(want)
                .map_or(got.is_null() && want.is_none(), |(got, want)| (got - want).abs() < 1e-12),
            "{expression}: {got}"
        );
    }
}

#[test]
fn memory_lasts_through_an_unrelated_edit_and_belongs_to_its_key() {
    let mut session = Session::new(model("x - mean(x, 1)"));
    series(&[4.0, 2.0]).iter().for_each(|line| _ = session.send(line));
    session.send(json!({"key": "other", "x": 1000}));
    session.reload(json!({"nodes": {
        "first": {"derive": "change(y)", "edges": [0]},
        "d": {"derive": "x-mean( x,1 )", "family": "normal"},
    }}));
    session.send(json!({"time": NOW, "x": 12}));
    assert_close(last_value(&session.send(json!({"op": "history"}))), 4.0, 1e-12);
}

#[test]
fn a_rejected_event_changes_no_memory_and_a_late_one_replaces_no_newer_value() {
    let mut session = Session::new(model("change(x) + y"));
    session.send(json!({"time": NOW - 9, "x": 1, "y": 0}));
    assert_error(
        &session.send(json!({"x": 50, "y": "high"})),
        "bad_value",
        &["\"high\"", "\"y\"", "\"d\""],
    );
    assert_eq!(session.send(json!({"time": NOW - 99, "x": 70}))["late"], true);
    session.send(json!({"op": "query", "readings": {"x": 90}}));
    session.send(json!({"time": NOW, "x": 4}));
    assert_eq!(last_value(&session.send(json!({"op": "history"}))), 3);
}

#[test]
fn a_mistake_is_pointed_at() {
    for (expression, parts) in [
        ("x + * y", &["nodes.d.derive", "character 5"][..]),
        ("(x + 1", &["at its end", ")"]),
        ("chnage(x)", &["did you mean change?"]),
        ("mean(x)", &["mean(x, 20)"]),
        ("flow rate", &["backticks"]),
        (&format!("{}x{}", "(".repeat(33), ")".repeat(33)), &["32 deep"]),
        (&"x+".repeat(600), &["1000 bytes"]),
    ] {
        assert_has(&refusal(model(expression)), parts);
    }
    let mut leaking = model("fault + 1");
    leaking["nodes"]["fault"] = json!({"states": [0, 1], "label": true});
    assert_has(&refusal(leaking), &["previous(fault)"]);
}

/// Eight nodes, each derived from the next, and the first one's value when the field at the end is 1.
fn through_eight_nodes(expression: impl Fn(String) -> String) -> Value {
    let node = |at| json!({"derive": expression(format!("x{}", at + 1)), "edges": [0]});
    let nodes = Value::from_iter((0..8).map(|at| (format!("x{at}"), node(at))));
    let mut session = Session::new(json!({"nodes": nodes}));
    session.send(json!({"time": NOW, "x8": 1}));
    session.send(json!({"op": "history"}))["history"][0]["readings"]["x0"].take()
}

#[test]
fn a_derived_node_may_be_named_many_times_before_it_is_declared() {
    assert_eq!(through_eight_nodes(|next| vec![next; 30].join("+")), 30_u64.pow(8));
}

#[test]
fn the_longest_expressions_need_little_stack() {
    let work = || through_eight_nodes(|next| next + &"+2-1".repeat(249));
    let thread = std::thread::Builder::new().stack_size(512 << 10).spawn(work).unwrap();
    assert_eq!(thread.join().unwrap(), 1 + 8 * 249);
}

#[test]
fn a_value_that_expired_or_was_retracted_feeds_nothing() {
    let mut model = model("a - b");
    model["nodes"]["a"] = json!({"edges": [5], "ttl": "1m"});
    for middle in [json!({"time": NOW - 9, "b": 3}), json!({"op": "retract", "at": NOW - 500})] {
        let mut session = Session::new(&model);
        session.send(json!({"time": NOW - 500, "a": 9, "b": 1}));
        session.send(&middle);
        session.send(if middle["op"].is_null() { json!({"b": 2}) } else { json!({"a": 2}) });
        assert!(last_value(&session.send(json!({"op": "history"}))).is_null());
    }
}

#[test]
fn a_retracted_value_is_no_previous_one() {
    let mut session =
        Session::new(json!({"nodes": {"step": {"derive": "change(a)", "edges": [100]}}}));
    let mut send =
        |second: u64, a: i32| session.send(json!({"time": 1_700_000_000 + second, "a": a}));
    [(0, 1), (1, -999)].into_iter().for_each(|(second, a)| _ = send(second, a));
    session.send(json!({"op": "retract", "at": 1_700_000_001}));
    let reply = session.send(json!({"time": 1_700_000_002, "a": 2}));
    assert_eq!(reply["beliefs"]["step"]["<100"], 1.0, "{reply}");
    let reply = session.send(json!({"time": 1_700_000_003, "a": 3}));
    assert_eq!(reply["beliefs"]["step"]["<100"], 1.0, "{reply}");
}
