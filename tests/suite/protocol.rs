//! Envelope fields, operations and warnings.

use beliefd::engine::Limits;
use serde_json::json;

use crate::support::{Folder, Session, assert_close, assert_error, assert_has, beliefd, tree};

const ROOM: &str = include_str!("../../config/room.toml");
const COIN: &str = include_str!("../../config/coin.toml");

#[test]
fn unavailable_is_no_evidence_and_off_is_evidence() {
    let mut session = Session::new(
        "[nodes.home]\nstates = ['yes', 'no']\ntable = [0.1, 0.9]\n\
         [nodes.tv]\nparents = ['home']\nstates = ['on', 'off']\n\
         table = { yes = [0.9, 0.1], no = [0.2, 0.8] }",
    );
    for (value, want) in [("on", 1.0 / 3.0), ("unavailable", 0.1), ("off", 0.01 / 0.73)] {
        assert_close(session.belief(json!({"tv": value}), "home", "yes"), want, 1e-15);
    }
}

#[test]
fn the_key_and_time_are_echoed() {
    let reply = Session::new(COIN).send(r#"{"key": 7, "time": "noon", "coin": "heads"}"#);
    assert_eq!((&reply["key"], &reply["time"]), (&json!("7"), &json!("noon")));
}

#[test]
fn envelope_fields_can_be_renamed_or_taken_over() {
    let mut session = Session::new(
        "input = { key = 'id', node = 'sensor', value = 'state' }\nnodes.time.states = ['day', 'night']",
    );
    let reply = session.send(json!({"state": "night", "sensor": "time", "id": "a"}));
    assert_eq!((&reply["key"], &reply["likeliest"]["time"]), (&json!("a"), &json!("night")));
    let reply = session.send(json!({"time": "day", "id": "b"}));
    assert!(reply["time"].is_null() && reply["beliefs"]["time"]["day"] == 1.0);
    assert_eq!(session.belief(json!({"op": "query", "id": "a"}), "time", "night"), 1.0);
}

#[test]
fn a_repeated_field_counts_once_with_its_last_value() {
    let reply = Session::new(COIN).send(r#"{"coin": "heads", "coin": "tails"}"#);
    assert_eq!(reply["estimates"][0]["counts"], json!({"heads": 1, "tails": 2}));
}

#[test]
fn awkward_names_stay_text() {
    let (node, state) = ("a \"b\"\n\\", "</script>\u{0}é and quite a bit more");
    let mut session = Session::new(json!({"nodes": {node: {"states": [state, "x"]}}}));
    let reply = session.send(json!({node: state, "key": node}));
    assert_eq!((&reply["likeliest"][node], &reply["key"]), (&json!(state), &json!(node)));
}

#[test]
fn a_query_adds_the_mle_and_the_interval() {
    let mut session = Session::new(COIN);
    let row = &session.send(json!({"op": "query"}))["estimates"][0];
    assert!(row["mle"].is_null() && row["map"].is_null());
    for _ in 0..3 {
        session.send(json!({"coin": "heads"}));
    }
    // Beta(4, 1) has the distribution function x⁴.
    let row = &session.send(json!({"op": "query"}))["estimates"][0];
    assert_eq!(row["mle"], json!({"heads": 1.0, "tails": 0.0}));
    assert_close(row["interval"]["heads"][0].clone(), 0.025f64.powf(0.25), 1e-12);
    assert_close(row["interval"]["tails"][0].clone(), 1.0 - 0.975f64.powf(0.25), 1e-12);
}

#[test]
fn explain_splits_a_belief_into_pi_and_lambda() {
    let mut session = Session::new(tree(3, |node| node - 1, 0.8, &["n0"]));
    session.send(json!({"n2": "yes", "n1": [1, 2]}));
    let reply = session.send(json!({"op": "explain", "node": "n1"}));
    assert_close(reply["pi"]["yes"].clone(), 0.38, 1e-15);
    assert_close(reply["lambda"]["yes"].clone(), 0.8 / 1.2, 1e-15);
}

#[test]
fn stats_count_events_and_rejections() {
    let mut session = Session::new(COIN);
    for line in [r#"{"coin":"heads"}"#, "?", r#"{"op":"clear"}"#, r#"{"coin":"tails","key":1}"#] {
        session.send(line);
    }
    let want =
        json!({"seq": 3, "events": 2, "rejected": 1, "keys": 1, "messages": 0, "history_bytes": 0});
    assert_eq!(session.send(json!({"op": "stats"})), want);
}

#[test]
fn add_node_is_checked_and_limited() {
    let mut session = Session::with_limits(COIN, Limits { added_nodes: 1, ..Limits::default() });
    let mut add = |name, spec| session.send(json!({"op": "add_node", "name": name, "spec": spec}));
    assert_error(&add("coin", json!({"edges": [1]})), "bad_spec", &["already"]);
    assert_error(
        &add("x", json!({"edges": [1], "parents": ["con"]})),
        "unknown_node",
        &["mean \"coin\""],
    );
    assert_error(&add("x", json!({"edges": [1], "table": [1, 1]})), "bad_spec", &["sums to 2"]);
    assert_error(&add("x", json!({"stats": ["a"]})), "bad_spec", &["stats", "states"]);
    assert_eq!(add("x", json!({"edges": [1], "parents": ["coin"]})), json!({"seq": 1}));
    assert_error(&add("y", json!({"edges": [1]})), "too_many", &["limit"]);
}

#[test]
fn flags_override_the_model() {
    let folder = Folder::new();
    let model = folder.file("model.json", tree(2, |_| 0, 0.8, &["n0"]));
    let run =
        |flags: &[&str]| beliefd(&[&["run", &model], flags].concat(), r#"{"n0":"yes","n1":"no"}"#);
    assert_has(&run(&[]).stderr, &["nothing will be learned", "--strength"]);
    let reply = &run(&["--strength", "10", "--watch", "n1"]).replies()[0];
    assert_eq!(reply["beliefs"], json!({"n1": {"yes": 0.0, "no": 1.0}}));
    assert_eq!(reply["estimates"][0]["counts"], json!({"yes": 4, "no": 7}));
    let reply = &run(&["--strength", "10", "--learn", "off"]).replies()[0];
    assert_eq!(reply["estimates"][0]["counts"], json!({"yes": 3, "no": 7}));
    assert_has(&run(&["--watch", "n11"]).stderr, &["--watch", "did you mean \"n1\""]);
}

#[test]
fn each_warning_is_logged_once() {
    let folder = Folder::new();
    let model = folder.file("room.toml", ROOM.replace("label  = true", ""));
    let events =
        "{\"light\":5,\"motoin\":1}\n{\"occupied\":true}\n{\"op\":\"clear\"}\n".repeat(5000);
    let log = beliefd(&["run", &model], events).stderr;
    assert_has(&log, &["did you mean \"motion\"", "learn = \"inferred\"", "label = true"]);
    assert_eq!(log.lines().count(), 3, "{log}");
}

#[test]
fn logs_are_limited_in_rate() {
    let events =
        String::from_iter((0..1000).map(|n| format!("{{\"coin\":\"heads\",\"f{n}\":0}}\n")));
    assert_eq!(beliefd(&["run", "config/coin.toml"], events).stderr.lines().count(), 20);
}

#[test]
fn a_setting_that_a_line_does_not_use_changes_no_reply() {
    let coin = "nodes.coin.states = ['heads', 'tails']";
    let [mut plain, mut weighted] =
        ["", "input.weight = 'w'"].map(|setting| Session::new(format!("{coin}\n{setting}")));
    for line in [r#"{"op":"query","time":5}"#, r#"{"node":null,"value":null,"coin":"heads"}"#] {
        let reply = plain.send(line);
        assert!(reply["seq"].is_u64() && reply == weighted.send(line), "{reply}");
    }
    assert_eq!(plain.send(r#"{"coin":"bogus","coin":"tails"}"#)["likeliest"]["coin"], "tails");
}
