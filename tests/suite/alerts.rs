//! Alerts, sifted output, surprise, explanations and comparisons.

use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Folder, Session, assert_close, assert_error, assert_has, beliefd, tree};

/// A node whose belief is whatever likelihood it is sent, with an alert on it.
fn gauge(settings: &str) -> String {
    format!(
        "nodes.a = {{ states = ['yes', 'no'], table = [0.5, 0.5] }}\n[alerts.high]\nnode = 'a'\nstate = 'yes'\n{settings}"
    )
}

fn level(belief: f64) -> Value {
    json!({"a": [belief, 1.0 - belief]})
}

fn lines(beliefs: &[f64]) -> String {
    beliefs.iter().map(|&belief| format!("{}\n", level(belief))).collect()
}

fn seqs(arguments: &[&str], input: String) -> Vec<Value> {
    beliefd(arguments, input).replies().iter().map(|reply| reply["seq"].clone()).collect()
}

#[test]
fn a_belief_that_hovers_raises_one_alert_and_a_restart_does_not_repeat_it() {
    let folder = Folder::new();
    let (model, state) = (folder.file("model.toml", gauge("raise = 0.9")), folder.path("state"));
    let arguments = ["run", &model, "--emit", "alerts", "--state", &state];
    assert_eq!(seqs(&arguments, lines(&[0.89, 0.91].repeat(100))), [2]);
    let replies =
        beliefd(&arguments, lines(&[0.95]) + "{\"op\":\"query\"}\n" + &lines(&[0.7])).replies();
    assert_eq!(replies[0]["active"], json!([{"name": "high", "state": "raised", "level": 0.95}]));
    assert_eq!((replies.len(), &replies[1]["alerts"][0]["state"]), (2, &json!("cleared")));
}

#[test]
fn a_hold_starts_again_after_a_dip_and_is_for_each_key() {
    let mut session = Session::new(gauge("raise = 0.9\nhold = '30s'"));
    for (at, belief) in [(0.0, 0.95), (20.0, 0.85), (25.0, 0.95), (54.0, 0.95)] {
        assert!(session.at(at).send(level(belief))["alerts"].is_null());
    }
    assert!(session.at(55.0).send(json!({"a": "yes", "key": "new"}))["alerts"].is_null());
    assert_eq!(session.send(level(0.95))["alerts"][0]["state"], "raised");
}

#[test]
fn a_replay_sees_what_silence_did_to_a_hold() {
    let changes = |ttl: &str, last: f64| {
        let mut session = Session::new(
            gauge("raise = 0.9\nhold = '60s'").replace("table", &format!("ttl = '{ttl}', table")),
        );
        session.send(level(0.95));
        let alerts = session.at(100.0).send(level(last))["alerts"].clone();
        Vec::from_iter(alerts.as_array().into_iter().flatten().map(|alert| alert["state"].clone()))
    };
    assert!(changes("2s", 0.95).is_empty(), "the reading expired before the hold ran out");
    assert_eq!(changes("1h", 0.1), ["raised", "cleared"]);
}

#[test]
fn a_hold_runs_out_in_silence() {
    let folder = Folder::new();
    let server = Server::ephemeral(
        &folder.file("model.toml", gauge("raise = 0.9\nhold = '50ms'")),
        &["--emit", "alerts"],
    );
    let (mut subscriber, mut producer) = (server.connect(), server.connect());
    subscriber.ask(json!({"op": "subscribe"}));
    assert_eq!(producer.ask(level(0.95))["seq"], 1);
    assert_eq!(subscriber.read()["alerts"][0]["state"], "raised");
}

#[test]
fn an_alert_on_a_rate_waits_until_it_is_sure() {
    let alert = "[alerts.x]\nnode = 'a'\nstate = 'failed'\nrate_over = 0.5\nraise = 0.95";
    let mut session = Session::new(format!("nodes.a.states = ['ok', 'failed']\n{alert}"));
    // After n failures the rate is Beta(n + 1, 1), which is over a half with probability 1 − 2^−(n + 1).
    let replies = [(); 4].map(|()| session.send(json!({"a": "failed"})));
    assert!(replies[2]["alerts"].is_null());
    assert_close(replies[3]["alerts"][0]["level"].clone(), 31.0 / 32.0, 1e-12);
}

#[test]
fn check_says_when_no_readings_can_reach_an_alert() {
    let folder = Folder::new();
    for (sensors, agreement, raise, reachable) in
        [(2, 0.8, 0.87, true), (2, 0.8, 0.88, false), (20, 0.51, 0.6, false)]
    {
        let mut model = tree(sensors + 1, |_| 0, agreement, &["n0"]);
        model["alerts"] = json!({"x": {"node": "n0", "state": "yes", "raise": raise}});
        let text = beliefd(&["check", &folder.file("model.json", model)], "").stdout;
        assert_eq!(text.contains("can raise the alert \"x\""), !reachable, "{text}");
    }
    assert_has(
        &beliefd::formats::parse(&gauge("raise = 90")).unwrap_err().to_string(),
        &["probability", "model:5:"],
    );
}

#[test]
fn a_slow_drift_adds_up_to_a_change_and_errors_are_always_written() {
    let folder = Folder::new();
    let model = folder.file("model.toml", gauge("raise = 1"));
    let input = lines(&[0.5, 0.54, 0.58, 0.62, 0.62]) + "?\n";
    assert_eq!(
        seqs(&["run", &model, "--emit", "changes", "--min-change", "0.1"], input.clone()),
        [json!(1), json!(4), json!(null)]
    );
    assert_eq!(seqs(&["run", &model, "--emit", "none"], input), [json!(null)]);
}

#[test]
fn surprise_is_given_the_other_readings() {
    let mut model = tree(3, |_| 0, 0.8, &["n0"]);
    model["surprise"] = json!(true);
    let mut session = Session::new(model);
    let both = 0.3 * 0.8 * 0.2 + 0.7 * 0.2 * 0.8;
    for (line, probability) in [
        (json!({"n1": "yes"}), 0.38),
        (json!({"n2": "no"}), both / 0.38),
        (json!({"n1": "yes", "n2": "no"}), both),
    ] {
        assert_close(session.send(line)["surprise"].clone(), -f64::ln(probability), 1e-14);
    }
}

#[test]
fn explain_ranks_readings_by_how_far_they_moved_the_belief() {
    let mut model = tree(3, |_| 0, 0.6, &["n0"]);
    model["nodes"]["n2"] = json!({"states": ["yes", "no"], "parents": ["n0"], "ttl": "1h", "table": {"yes": [0.9, 0.1], "no": [0.1, 0.9]}});
    let mut session = Session::new(model);
    session.send(json!({"n1": "no"}));
    session.at(90.0).send(json!({"n2": "yes"}));
    let readings = &session.send(json!({"op": "explain", "node": "n0"}))["readings"];
    assert_close(readings[0]["shift"].clone(), 0.72 - 0.12 / 0.54, 1e-14);
    assert_close(readings[1]["shift"].clone(), 0.72 - 0.27 / 0.34, 1e-14);
    assert_eq!(
        [&readings[1]["node"], &readings[1]["age"], &readings[1]["lines_ago"]],
        [&json!("n1"), &json!(90), &json!(1)]
    );
}

#[test]
fn compare_settles_an_a_b_test() {
    let mut session = Session::new("input.weight = 'count'\nnodes.kept.states = ['yes', 'no']");
    for (key, kept, total) in [("a", 8502, 44_700), ("b", 8279, 45_489)] {
        session.send(json!({"key": key, "kept": true, "count": kept}));
        session.send(json!({"key": key, "kept": false, "count": total - kept}));
    }
    let mut compare =
        |keys| session.send(json!({"op": "compare", "node": "kept", "state": "yes", "keys": keys}));
    assert_close(compare(["a", "b"])["compare"][0]["best"].clone(), 0.9992, 1e-4);
    assert_error(&compare(["a", "c"]), "bad_key", &["\"c\""]);
}

#[test]
fn readable_text_has_ranges_and_nothing_that_a_terminal_obeys() {
    let input = "{\"coin\":\"heads\",\"key\":\"\\u001b[2J\"}\n{\"op\":\"query\"}\n?";
    let text = beliefd(&["run", "config/coin.toml", "--readable"], input).stdout;
    assert_has(&text, &["heads 50.0% (2.5% to 97.5%)", "error: line 3"]);
    assert!(!text.contains('\u{1b}'));
}

const BIASED: &str = "
nodes.coin.states = ['heads', 'tails']
alerts.biased = { node = 'coin', state = 'heads', rate_over = 0.96, raise = 0.9 }";

#[test]
fn a_reset_clears_an_alert_on_the_rate() {
    for reset in [json!({"op": "reset", "key": "a"}), json!({"op": "reset", "all": true})] {
        let mut session = Session::new(BIASED);
        (0..200).for_each(|_| _ = session.send(r#"{"key":"a","coin":"heads"}"#));
        let query = r#"{"op":"query","key":"a"}"#;
        assert_eq!(session.send(query)["active"][0]["name"], "biased");
        let reply = session.send(&reset);
        assert_eq!(session.send(query).get("active"), None);
        let told = match reset["all"].is_null() {
            true => reply,
            false => session.send(r#"{"key":"a","coin":"tails"}"#),
        };
        assert_eq!(told["alerts"][0]["state"], "cleared");
        assert_close(told["alerts"][0]["level"].clone(), 0.04, 1e-9);
    }
}
