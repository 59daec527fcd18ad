//! Listing, forgetting, resetting and expiring keys, and lines that are sent twice.

use std::collections::BTreeSet;
use std::time::Duration;

use beliefd::engine::Limits;
use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Session, assert_error};

const MODEL: &str = "input.sequence = 'n'\nnodes.own.states = ['a', 'b']\n\
                     nodes.common = { states = ['a', 'b'], shared = true }";

/// How often `own` and `common` have been `a`, as a key sees it.
fn seen(session: &mut Session, key: &str) -> [Value; 2] {
    let reply = session.send(json!({"op": "query", "key": key}));
    [0, 1].map(|at| json!(reply["estimates"][at]["counts"]["a"].as_u64().unwrap() - 1))
}

fn with_keys(keys: &[&str], limits: Limits) -> Session {
    let mut session = Session::with_limits(MODEL, limits);
    keys.iter().for_each(|key| _ = session.send(json!({"own": "a", "common": "a", "key": key})));
    session
}

#[test]
fn a_new_key_past_the_limit_is_refused_until_one_is_forgotten() {
    let mut session = with_keys(&["x", "y"], Limits { keys: 2, ..Limits::default() });
    assert_error(&session.send(json!({"own": "a", "key": "z"})), "too_many", &["\"z\"", "forget"]);
    assert_eq!(session.send(json!({"op": "forget", "key": "z"}))["forgotten"], false);
    assert_eq!(
        session.send(json!({"op": "forget", "key": "x"})),
        json!({"seq": 3, "key": "x", "forgotten": true})
    );
    assert_eq!(session.send(json!({"own": "b", "key": "z"}))["seq"], 4);
    assert_eq!([seen(&mut session, "x"), seen(&mut session, "y")], [[0, 2], [1, 2]]);
    assert_error(&session.send(json!({"op": "forget"})), "bad_op", &["needs \"key\""]);
}

#[test]
fn asking_about_a_key_or_failing_to_feed_it_stores_nothing() {
    let mut session = Session::new("nodes.a = { states = ['x', 'y'], table = [1, 0] }");
    for line in [
        json!({"op": "query", "key": 1}),
        json!({"op": "clear", "key": 2}),
        json!({"a": "y", "key": 3}),
    ] {
        session.send(line);
    }
    assert_eq!(session.send(json!({"op": "keys"})), json!({"seq": 1, "keys": [], "next": null}));
}

#[test]
fn pages_list_each_key_once_while_others_come_and_go() {
    let keys: Vec<_> = (0..250).map(|key| key.to_string()).collect();
    let mut session =
        with_keys(&Vec::from_iter(keys.iter().map(String::as_str)), Limits::default());
    let (mut listed, mut cursor) = (Vec::new(), json!(0));
    while !cursor.is_null() {
        let page = session.send(json!({"op": "keys", "limit": 100, "cursor": cursor}));
        listed.extend(
            page["keys"].as_array().unwrap().iter().map(|key| key.as_str().unwrap().to_owned()),
        );
        session.send(json!({"op": "forget", "key": listed.last()}));
        cursor = page["next"].clone();
    }
    assert_eq!((listed.len(), BTreeSet::from_iter(listed)), (250, BTreeSet::from_iter(keys)));
}

#[test]
fn reset_takes_one_key_or_all_and_keeps_readings() {
    let mut session = with_keys(&["x", "y", "z"], Limits { cache_bytes: 0, ..Limits::default() });
    session.send(json!({"op": "reset", "key": "x"}));
    assert_eq!([seen(&mut session, "x"), seen(&mut session, "y")], [[0, 3], [1, 3]]);
    assert_error(
        &session.send(json!({"op": "reset", "key": "y", "nodes": ["common"]})),
        "bad_op",
        &["all"],
    );
    session.send(json!({"op": "reset", "all": true, "nodes": ["common"]}));
    assert_eq!(seen(&mut session, "y"), [1, 0]);
    assert_eq!(session.belief(json!({"op": "query", "key": "new"}), "common", "a"), 0.5);
    session.send(json!({"op": "reset", "all": true}));
    assert_eq!(seen(&mut session, "z"), [0, 0]);
    assert_eq!(session.belief(json!({"op": "query", "key": "z"}), "own", "a"), 1.0);
}

#[test]
fn a_line_that_is_sent_again_is_skipped() {
    let mut session = Session::new(MODEL);
    let lines = [
        json!({"op": "clear", "n": 0}),
        json!({"own": "a", "n": "5"}),
        json!({"own": "a", "key": "x", "n": 1}),
    ];
    lines.iter().for_each(|line| assert!(session.send(line)["duplicate"].is_null()));
    lines.iter().for_each(|line| assert_eq!(session.send(line)["duplicate"], true));
    assert_eq!(session.belief(json!({"op": "query", "n": 0}), "own", "a"), 1.0);
    assert_eq!(session.send(json!({"own": "a", "n": 6}))["seq"], 4);
    assert_error(&session.send(json!({"own": "a", "n": -1})), "bad_value", &["sequence"]);
}

#[test]
fn a_numbered_forget_still_guards_the_shared_counts() {
    let mut session = Session::new(MODEL);
    let (event, forget) =
        (json!({"common": "a", "key": "x", "n": 1}), json!({"op": "forget", "key": "x", "n": 2}));
    [&event, &forget, &event, &forget].into_iter().for_each(|line| _ = session.send(line));
    assert_eq!(seen(&mut session, "x"), [0, 1]);

    // A forget with no number is how a key gets to count from the start again.
    session.send(json!({"own": "a", "key": "x", "n": 3}));
    session.send(json!({"op": "forget", "key": "x"}));
    assert!(session.send(event)["duplicate"].is_null());
}

#[test]
fn only_keys_that_have_been_idle_long_enough_expire() {
    let mut session = Session::new(MODEL);
    for (key, time) in [("old", 100), ("fed", 100), ("new", 150), ("fed", 150)] {
        session.service().engine_mut().set_time(Duration::from_secs(time));
        session.send(json!({"own": "a", "key": key}));
    }
    let engine = session.service().engine_mut();
    for (time, gone) in [(160, &[][..]), (161, &["old"])] {
        engine.set_time(Duration::from_secs(time));
        assert_eq!(engine.forget_idle(Duration::from_secs(60), 0, 100).keys, gone);
    }
}

#[test]
fn an_idle_key_does_not_go_silently() {
    let mut server = Server::ephemeral("config/coin.toml", &["--forget-idle", "100ms"]);
    let mut peer = server.connect();
    peer.ask(json!({"op": "subscribe"}));
    peer.ask(json!({"coin": "heads", "key": "x"}));
    assert_eq!(peer.read(), json!({"seq": 1, "key": "x", "forgotten": true, "idle": true}));
    server.wait_for("forgot the idle keys \"x\"");
}
