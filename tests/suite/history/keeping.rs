//! The history's memory, its place on disk, and its ways out.

use beliefd::engine::Limits;
use serde_json::json;

use super::*;
use crate::support::server::Server;
use crate::support::{Folder, assert_error, beliefd};

#[test]
fn one_bound_covers_all_keys_and_the_oldest_go_first() {
    for keys in [1, 30, 3000] {
        let limits = Limits { history_bytes: 200_000, ..Limits::default() };
        let mut session = Session::with_limits(learning_room(json!({})), limits);
        for second in 0..60_000 {
            session.send(at(second, json!({"key": second % keys, "motion": "on"})));
        }
        let stats = session.send(json!({"op": "stats"}));
        assert!((150_000..=200_000).contains(&stats["history_bytes"].as_u64().unwrap()), "{stats}");
        let from = stats["history_from"].as_f64().unwrap() - T0 as f64;
        assert_eq!(stats["history_seconds"].as_f64(), Some(59_999.0 - from));
        assert_error(&session.send(at(0, json!({"key": 0, "occupied": "yes"}))), "too_late", &[]);
        let second = 59_999 - (59_999 - from as u64) / 2;
        let reply = session.send(at(second, json!({"key": second % keys, "occupied": "yes"})));
        assert_eq!(counts_in(&reply, "motion"), [10.0, 1.0], "{keys}: {stats}");
    }
}

#[test]
fn five_measurements_take_about_34_bytes_and_only_while_they_are_in_reach() {
    let sensors = ["a", "b", "c", "d", "e"];
    let nodes =
        Value::from_iter(sensors.map(|name| (name, json!({"edges": [50], "table": [0.5, 0.5]}))));
    let (mut session, mut random) =
        (Session::new(json!({"history": "10000s", "nodes": nodes})), fastrand::Rng::with_seed(1));
    for second in 0..40_000 {
        session.send(at(
            second,
            Value::from_iter(sensors.map(|name| (name, f64::from(random.u16(..10_000)) / 100.0))),
        ));
    }
    let bytes = session.send(json!({"op": "stats"}))["history_bytes"].as_u64().unwrap();
    assert!((20..=34).contains(&(bytes / 10_000)), "{bytes}");
}

#[test]
fn a_stream_with_no_times_keeps_none_under_run() {
    let mut session = Session::new(learning_room(json!({})));
    session.send(json!({"motion": "on"}));
    assert_eq!(session.send(json!({"op": "stats"}))["history_bytes"], 0);
    assert_error(&session.send(json!({"op": "query", "at": T0})), "too_late", &["no time"]);
}

#[test]
fn a_forgotten_key_leaves_the_disk_and_the_others_stay() {
    let folder = Folder::new();
    let (model, state) = (folder.file("m.json", learning_room(json!({}))), folder.path("state"));
    let is_on_disk = |key: &str| {
        let bytes = std::fs::read(folder.path("state/state.redb")).unwrap();
        bytes.windows(key.len()).any(|window| window == key.as_bytes())
    };
    let keys = ["first-secret", "second-secret", "kept"];
    let lines = Vec::from_iter(
        (0..3000)
            .map(|second| at(second, json!({"key": keys[second as usize % 3], "motion": "on"}))),
    );
    beliefd(&["run", &model, "--state", &state], text(&lines));
    beliefd(&["run", &model, "--state", &state], text(&[json!({"op": "forget", "key": keys[0]})]));
    assert_eq!(keys.map(is_on_disk), [false, true, true]);

    let arguments = [&*model, "--state", &state, "--listen", "tcp:127.0.0.1:0"];
    let server = Server::start(&arguments);
    let mut peer = server.connect();
    peer.ask(json!({"op": "forget", "key": keys[1]}));
    peer.ask(at(5, json!({"key": "kept", "occupied": "yes"})));
    peer.ask(at(8, json!({"key": "kept", "occupied": "yes"})));
    assert_eq!(keys.map(is_on_disk), [false, false, true]);
    drop(server);
    let server = Server::start(&arguments);
    let mut peer = server.connect();
    assert_eq!(
        peer.ask(json!({"op": "history", "key": "kept", "limit": 5000}))["history"]
            .as_array()
            .unwrap()
            .len(),
        1002
    );
    assert_eq!(peer.ask(json!({"op": "history", "key": keys[1]}))["history"], json!([]));
}

#[cfg(feature = "metrics")]
#[test]
fn http_has_the_same_questions() {
    let folder = Folder::new();
    let server = Server::http(&folder.file("m.json", room(json!({}), json!({}), json!({}))), &[]);
    server.post(text(&[
        at(0, json!({"key": "a b", "motion": "on"})),
        at(HOUR, json!({"key": "a b", "motion": "off"})),
    ]));
    let then = server.get("/beliefs?key=a%20b&at=2023-10-15T22:14:00Z").json();
    crate::support::assert_close(then["beliefs"]["occupied"]["yes"].clone(), ON, 1e-7);
    let page = server.get(&format!("/history?key=a%20b&from={}", T0 + 1)).json();
    assert_eq!(
        page["history"],
        json!([{"time": T0 + HOUR, "seq": 2, "readings": {"motion": "off"}}])
    );
    assert_error(&server.get("/beliefs?key=a%20b&at=1000000000").json(), "too_late", &[]);
    assert_eq!(server.get("/history?from=soon").status, 400);
    crate::support::assert_has(&server.get("/metrics").text, &["beliefd_history_seconds 3600"]);
}

#[test]
fn operations_alone_keep_to_the_bound() {
    let limits = Limits { history_bytes: 10_000, ..Limits::default() };
    let mut session = Session::with_limits("nodes.coin.states = ['heads', 'tails']", limits);
    session.send(json!({"time": NOW, "coin": "heads"}));
    (0..2000).for_each(|_| _ = session.send(json!({"op": "clear"})));
    assert!(session.service().engine_mut().stats().history_bytes <= 10_000);
}

#[test]
fn at_the_bound_a_short_history_stays_whole_or_goes_whole() {
    let limits = Limits { history_bytes: 20_000, ..Limits::default() };
    let mut session = Session::with_limits(learning_room(json!({})), limits);
    for second in 0..600 {
        session.send(at(second, json!({"key": second, "motion": "on"})));
        if second % 50 == 0 {
            session.send(at(second, json!({"key": "steady", "motion": "on"})));
        }
    }
    let mut entries = |key: &str| {
        session.send(json!({"op": "history", "key": key}))["history"].as_array().unwrap().len()
    };
    assert_eq!(["steady", "0", "599"].map(&mut entries), [12, 0, 1]);
}
