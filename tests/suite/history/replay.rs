//! Worked values for backlogs, revealed alerts, wrong clocks and relearning.

use serde_json::json;

use super::*;
use crate::support::{Folder, assert_close, assert_error, beliefd};

fn create_alerting_room(top: Value, root: Value) -> Value {
    let alerts = json!({"busy": {"node": "occupied", "state": "yes", "raise": 0.6}});
    room(merged(json!({"alerts": alerts}), top), root, json!({}))
}

/// The raised alerts in `replies`, as their `time` and `until`.
fn list_raised_episodes(replies: &[Value]) -> Vec<(Value, Value)> {
    let alerts = replies.iter().filter_map(|reply| reply["alerts"].as_array()).flatten();
    alerts
        .filter(|alert| alert["state"] == "raised")
        .map(|alert| (alert["time"].clone(), alert["until"].clone()))
        .collect()
}

#[test]
fn backlog_reveals_each_past_episode_once() {
    let mut session = Session::new(create_alerting_room(json!({}), json!({})));
    let events = [(HOUR, "off"), (0, "off"), (120, "off"), (60, "on"), (90, "on")];
    let replies = events.map(|(second, state)| session.send(at(second, json!({"motion": state}))));
    assert_eq!(list_raised_episodes(&replies), [(json!(T0 + 60), json!(T0 + 120))]);
    assert_eq!(session.send(json!({"op": "query", "at": T0 + 100}))["active"][0]["name"], "busy");
}

/// 3,000 readings, and then a label before them that stands over all of them.
fn create_long_correction() -> (Value, Vec<Value>) {
    let model = learning_room(json!({"input": {"until": "end"}}));
    let mut lines: Vec<_> = (1..=3000).map(|second| at(second, json!({"motion": "on"}))).collect();
    lines.push(at(0, json!({"occupied": "yes", "end": T0 + HOUR})));
    (model, lines)
}

#[test]
fn long_replay_is_deferred_until_a_query_needs_it() {
    let (model, lines) = create_long_correction();
    let mut session = Session::new(model);
    let replies: Vec<_> = lines.iter().map(|line| session.send(line)).collect();
    assert_eq!(replies[3000]["pending"], true, "{}", replies[3000]);
    assert_eq!(counts(&mut session, "motion"), [3009.0, 1.0, 0.5, 9.5]);
}

#[test]
fn deferred_replay_survives_a_restart_and_a_reload() {
    let (model, lines) = create_long_correction();
    let directory = Folder::new();
    let state = directory.path("state");
    beliefd(&["run", &directory.file("m.json", &model), "--state", &state], text(&lines));
    let edited = directory.file("m.json", merged(model, json!({"watch": ["occupied", "motion"]})));
    let query = text(&[json!({"op": "query", "nodes": ["motion"]})]);
    let replies = beliefd(&["run", &edited, "--state", &state], query).replies();
    assert_eq!(counts_in(&replies[0], "motion"), [3009.0, 1.0, 0.5, 9.5]);
}

#[test]
fn run_reports_the_alerts_of_a_deferred_replay_at_the_end_of_input() {
    let directory = Folder::new();
    let model = directory.file("m.json", create_alerting_room(json!({}), json!({})));
    let mut lines: Vec<_> =
        (1..=3000).map(|second| at(second, json!({"occupied": null}))).collect();
    lines.push(at(0, json!({"motion": "on"})));
    let replies = beliefd(&["run", &model, "--emit", "alerts"], text(&lines)).replies();
    assert_eq!(list_raised_episodes(&replies), [(json!(T0), Value::Null)]);
}

#[test]
fn one_timestamp_far_ahead_does_not_expire_the_history() {
    let mut session = Session::new(learning_room(json!({"history": "1d"})));
    session.send(at(0, json!({"motion": "on"})));
    session.send(at(14 * DAY, json!({"motion": "off"})));
    let reply = session.send(at(60, json!({"occupied": "yes"})));
    assert!(reply["error"].is_null(), "{reply}");
    assert_eq!(counts(&mut session, "motion"), [10.0, 1.0, 0.5, 9.5]);
}

#[test]
fn clock_that_steps_back_does_not_disable_alerts() {
    let mut session = live(create_alerting_room(json!({}), json!({})));
    session.send(json!({"time": NOW, "motion": "off"}));
    for second in (5..60).step_by(5) {
        session.at(second as f64).send(json!({"time": NOW + second - HOUR, "motion": "off"}));
    }
    let reply = session.at(60.0).send(json!({"time": NOW + 60 - HOUR, "motion": "on"}));
    assert_close(reply["beliefs"]["occupied"]["yes"].clone(), ON, 1e-15);
    assert_eq!(reply["alerts"][0]["state"], "raised", "{reply}");
}

#[test]
fn count_per_does_not_credit_a_gap_of_decades() {
    let mut session = Session::new(pump());
    session.send(json!({"time": 960_000_000, "pump": "on"}));
    session.send(at(0, json!({"pump": "off"})));
    assert!(counts(&mut session, "pump")[0] < 10.0);
}

#[test]
fn removing_a_node_does_not_count_time_twice() {
    let node = json!({"states": ["on", "off"]});
    let mut session = Session::new(json!({"count_per": "1s", "nodes": {"a": node, "b": node}}));
    session.send(at(0, json!({"a": "on"})));
    session.send(at(1000, json!({"b": "on"})));
    session.reload(json!({"count_per": "1s", "nodes": {"a": node}}));
    session.send(at(1001, json!({"a": "on"})));
    assert_eq!(counts(&mut session, "a"), [1002.0, 1.0]);
}

#[test]
fn renamed_node_relearns_from_the_same_field() {
    let node = json!({"states": ["on", "off"], "field": "raw"});
    let mut session = Session::new(json!({"nodes": {"old": node}}));
    for second in 0..10 {
        session.send(at(second, json!({"raw": "on"})));
    }
    let renamed = beliefd::formats::parse(&json!({"nodes": {"new": node}}).to_string()).unwrap();
    session.service().reload(renamed, &["old".into()]).unwrap();
    assert_eq!(counts(&mut session, "new"), [11.0, 1.0]);
}

#[test]
fn late_event_before_a_model_edit_is_too_late_under_count_per() {
    let mut session = Session::new(pump());
    session.send(at(0, json!({"pump": "on"})));
    session.send(at(600, json!({"pump": "on"})));
    let mut edited = pump();
    edited["nodes"]["pump"]["ttl"] = json!("1h");
    session.reload(edited);
    assert_error(&session.send(at(300, json!({"pump": "off"}))), "too_late", &["edit"]);
}

#[test]
fn correction_after_a_reset_and_a_clock_return_is_counted() {
    let mut session = Session::new(pump());
    session.send(at(0, json!({"pump": "on"})));
    session.send(at(600, json!({"pump": "on"})));
    session.send(json!({"op": "reset"}));
    session.send(json!({"op": "retract", "at": T0 + 600}));
    session.send(at(300, json!({"pump": "on"})));
    session.send(json!({"op": "retract", "at": T0 + 300}));
    assert_eq!(counts(&mut session, "pump"), [1.0, 1.0]);
}

#[test]
fn retracted_latest_events_are_duplicates_when_resent() {
    let mut session = Session::new(learning_room(json!({"input": {"sequence": "n"}})));
    let lines = [1, 2, 3, 4].map(|number| at(60 * number, json!({"motion": "on", "n": number})));
    for line in &lines {
        session.send(line);
    }
    session.send(json!({"op": "retract", "at": T0 + 180, "until": T0 + HOUR}));
    for line in &lines {
        assert_eq!(session.send(line)["duplicate"], true, "{line}");
    }
}

fn create_held_room() -> Value {
    let mut model = create_alerting_room(json!({}), json!({}));
    model["alerts"]["busy"]["hold"] = json!("10m");
    model
}

#[test]
fn gap_in_an_unfinished_backlog_does_not_run_out_a_hold() {
    let mut session = Session::new(create_held_room());
    // A spike of one minute, and then a fault of twenty.
    let is_on = |minute| minute == 10 || (60..80).contains(&minute);
    let minutes = [0, 240].into_iter().chain(1..240);
    let replies: Vec<_> = minutes
        .map(|minute| session.send(at(60 * minute, json!({"motion": is_on(minute)}))))
        .collect();
    let episodes = list_raised_episodes(&replies);
    assert_eq!(episodes.len(), 1, "{episodes:?}");
    assert_eq!(episodes[0].0, T0 + HOUR + 600);
}

#[test]
fn alert_in_the_last_gap_of_a_backlog_comes_with_the_next_event() {
    let mut session = Session::new(create_held_room());
    let replies = [0, 60, 1, 2, 3, 4, 5, 120]
        .map(|minute| session.send(at(60 * minute, json!({"motion": minute == 5}))));
    assert_eq!(list_raised_episodes(&replies[..7]), []);
    assert_eq!(list_raised_episodes(&replies), [(json!(T0 + 900), json!(T0 + HOUR))]);
}

#[test]
fn healthy_backlog_raises_no_stuck_alert() {
    let nodes = json!({"oil": {"family": "normal"}});
    let alerts = json!({"probe": {"node": "oil", "stuck": "30m"}});
    let mut session = Session::new(json!({"nodes": nodes, "alerts": alerts}));
    let backlog = (1..240).map(|minute| (60 * minute, 54 + (minute + 1) % 8));
    for (second, oil) in [(0, 59), (4 * HOUR, 61)].into_iter().chain(backlog).chain([(5 * HOUR, 0)])
    {
        let reply = session.send(at(second, json!({"oil": oil})));
        assert!(reply["alerts"].is_null() && reply["error"].is_null(), "{reply}");
    }
}

#[test]
fn label_at_an_invalid_time_replaces_no_other_label() {
    let mut session = Session::new(learning_room(json!({})));
    session.send(at(0, json!({"motion": "on", "occupied": "no"})));
    for time in [5, NOW + 365 * DAY] {
        let line = json!({"op": "label", "at": time, "readings": {"occupied": "yes"}});
        assert_error(&session.send(line), "bad_time", &["\"at\""]);
    }
    assert_eq!(counts(&mut session, "motion"), [9.0, 1.0, 1.5, 9.5]);
}

#[test]
fn backlog_does_not_toggle_the_present_alert() {
    // The live event's change, and so the alert, depends on the latest value of the backlog.
    let nodes =
        json!({"step": {"derive": "change(x)", "edges": [50], "states": ["small", "large"]}});
    let alerts = json!({"jump": {"node": "step", "state": "large", "raise": 0.9}});
    let mut session = Session::new(json!({"nodes": nodes, "alerts": alerts}));
    let get_value =
        |minute: u64| if (10..200).contains(&minute) { 40 + minute % 2 * 20 } else { 60 };
    let backlog = (1..240).map(|minute| (minute, get_value(minute)));
    for (minute, value) in [(0, 60), (240, 100)].into_iter().chain(backlog).chain([(241, 100)]) {
        let reply = session.send(at(60 * minute, json!({"x": value})));
        assert!(reply["alerts"].is_null() && reply["error"].is_null(), "{reply}");
    }
}
