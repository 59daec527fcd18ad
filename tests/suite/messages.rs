//! Exactly which messages an event recomputes.

use serde_json::{Value, json};

use crate::support::{Session, assert_close, tree};

fn computed(session: &mut Session, line: impl ToString) -> Vec<String> {
    let reply = session.send(line);
    let text = |message: &Value, field: &str| message[field].as_str().unwrap().to_owned();
    let describe = |m| format!("{} {}>{}", text(m, "kind"), text(m, "from"), text(m, "to"));
    let mut messages: Vec<_> = reply["messages"].as_array().unwrap().iter().map(describe).collect();
    messages.sort();
    messages
}

const NOTHING: [&str; 0] = [];

/// n0 has the children n1 and n2, n1 has n3 and n4, and n2 has n5 and n6.
fn binary(watch: &[&str]) -> Value {
    tree(7, |node| (node - 1) / 2, 0.8, watch)
}

fn warm(model: Value) -> Session {
    let mut session = Session::new(model).traced();
    session.send(json!({"op": "query"}));
    session
}

#[test]
fn a_watched_root_needs_only_the_path_up_to_it() {
    let mut session = warm(binary(&["n0"]));
    assert_eq!(computed(&mut session, json!({"n3": "yes"})), ["lambda n1>n0", "lambda n3>n1"]);
    assert_eq!(computed(&mut session, json!({"n6": "no"})), ["lambda n2>n0", "lambda n6>n2"]);
    assert_eq!(computed(&mut session, json!({"n6": "no"})), NOTHING);
    assert_eq!(session.send(json!({"op": "stats"}))["messages"], 4);
}

#[test]
fn a_watched_leaf_needs_only_the_path_across_to_it() {
    let mut session = warm(binary(&["n4"]));
    assert_eq!(computed(&mut session, json!({"n3": "yes"})), ["lambda n3>n1", "pi n1>n4"]);
    assert_eq!(
        computed(&mut session, json!({"n5": "yes"})),
        ["lambda n2>n0", "lambda n5>n2", "pi n0>n1", "pi n1>n4"]
    );
}

#[test]
fn watching_everything_needs_one_message_on_each_edge() {
    let mut session = warm(binary(&["n0", "n1", "n2", "n3", "n4", "n5", "n6"]));
    assert_eq!(
        computed(&mut session, json!({"n3": "yes"})),
        ["lambda n1>n0", "lambda n3>n1", "pi n0>n2", "pi n1>n4", "pi n2>n5", "pi n2>n6"]
    );
}

#[test]
fn a_query_computes_what_events_left_stale_and_only_once() {
    let mut session = warm(binary(&["n0"]));
    session.send(json!({"n3": "yes"}));
    let query = json!({"op": "query", "nodes": ["n6"]});
    assert_eq!(computed(&mut session, &query), ["pi n0>n2", "pi n2>n6"]);
    assert_eq!(computed(&mut session, &query), NOTHING);
}

#[test]
fn an_observed_node_blocks_both_directions_until_it_is_withdrawn() {
    let mut session = warm(binary(&["n0", "n4"]));
    session.send(json!({"n1": "yes"}));
    assert_eq!(computed(&mut session, json!({"n3": "no"})), NOTHING);
    assert_eq!(computed(&mut session, json!({"n2": "no"})), ["lambda n2>n0"]);
    assert_eq!(
        computed(&mut session, json!({"n1": null})),
        ["lambda n1>n0", "lambda n3>n1", "pi n0>n1", "pi n1>n4"]
    );
}

#[test]
fn propagation_stops_at_a_message_that_comes_out_the_same() {
    let mut session = warm(binary(&["n0"]));
    session.send(json!({"n3": "yes"}));
    assert_eq!(computed(&mut session, json!({"n3": [4, 0]})), ["lambda n3>n1"]);
}

#[test]
fn counting_an_observed_family_costs_no_propagation() {
    let mut model = binary(&["n0", "n4"]);
    model["nodes"]["n3"]["strength"] = json!(5);
    let mut session = warm(model);
    session.send(json!({"n1": "yes"}));
    for state in ["yes", "yes", "no"] {
        let reply = session.send(json!({"n3": state}));
        assert_eq!(reply["estimates"][0]["node"], "n3");
        assert_eq!(reply["messages"], json!([]));
    }
}

#[test]
fn another_tree_of_the_forest_costs_nothing() {
    let mut model = binary(&["n0"]);
    model["nodes"]["n2"] = model["nodes"]["n0"].clone();
    assert_eq!(computed(&mut warm(model), json!({"n5": "yes"})), NOTHING);
}

#[test]
fn one_of_many_children_sends_one_message() {
    let mut session = warm(tree(5000, |_| 0, 0.8, &["n0", "n77"]));
    assert_eq!(computed(&mut session, json!({"n4321": "no"})), ["lambda n4321>n0", "pi n0>n77"]);
}

#[test]
fn a_change_fades_out_along_a_chain_in_either_direction() {
    for (watched, read) in [("n0", "n4999"), ("n4999", "n0")] {
        for agreement in [0.1, 0.6, 0.7, 0.8, 0.9, 0.97] {
            let mut session = warm(tree(5000, |node| node - 1, agreement, &[watched]));
            // Each link shrinks a change by this factor, until it is under the last bit.
            let links = 1e-16f64.log((2.0 * agreement - 1.0).abs()) as usize;
            for state in ["yes", "no", "yes"] {
                let messages = computed(&mut session, json!({read: state})).len();
                assert!(messages < links + 64, "{messages} messages at {agreement}");
            }
        }
    }
}

#[test]
fn a_trace_shows_what_the_newest_reading_sends_and_changes_nothing() {
    let mut session = Session::new(tree(4, |node| (node - 1) / 2, 0.9, &["n0"]));
    session.send(json!({"n2": "no"}));
    session.send(json!({"n3": "yes"}));
    let all = ["n0", "n1", "n2", "n3"];
    let before = session.send(json!({"op": "query", "nodes": all}));
    let trace = session.send(json!({"op": "trace", "nodes": all}));
    let messages = trace["messages"].as_array().unwrap().iter();
    let sent = Vec::from_iter(messages.map(|m| format!("{} {} {}", m["kind"], m["from"], m["to"])));
    assert_eq!(sent, [r#""lambda" "n3" "n1""#, r#""lambda" "n1" "n0""#]);
    assert_eq!(trace["beliefs"], before["beliefs"]);
    assert_eq!(trace["readings"][1], json!({"node": "n3", "state": "yes", "seq": 2}));
    assert_eq!(session.send(json!({"op": "query", "nodes": all}))["beliefs"], before["beliefs"]);
}

#[test]
fn a_label_whose_linked_sensors_are_all_read_needs_no_message() {
    let mut session = Session::new(
        "watch = ['fault']
        nodes.fault = { states = ['yes', 'no'], table = [0.2, 0.8], label = true }
        nodes.a = { parents = ['fault'], states = ['on', 'off'], table = { yes = [0.9, 0.1], no = [0.3, 0.7] } }
        nodes.b = { parents = ['a', 'fault'], states = ['on', 'off'], table = { on.yes = [0.5, 0.5], on.no = [0.1, 0.9], off.yes = [0.6, 0.4], off.no = [0.25, 0.75] } }",
    );
    let belief = session.belief(json!({"a": "on", "b": "off"}), "fault", "yes");
    assert_close(belief, 0.2 * 0.9 * 0.5 / (0.2 * 0.9 * 0.5 + 0.8 * 0.3 * 0.9), 1e-7);
    assert_eq!(session.send(json!({"op": "stats"}))["messages"], 0);
    let [yes, no] = [0.2 * (0.9 * 0.5 + 0.1 * 0.4), 0.8 * (0.3 * 0.9 + 0.7 * 0.75)];
    assert_close(session.belief(json!({"a": null}), "fault", "yes"), yes / (yes + no), 1e-7);
}
