//! Expiry, forgetting, dwell, noise and counting by time.

use beliefd::engine::{Engine, Evidence, Limits, Report};
use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Folder, NOW, Session, assert_close, assert_error, assert_has, beliefd, tree};

/// `n0` and its sensor `n1`, with more settings.
fn pair(top: Value, root: Value, sensor: Value) -> Value {
    let mut model = tree(2, |_| 0, 0.8, &["n0"]);
    let add = |to: &mut Value, more: Value| {
        to.as_object_mut().unwrap().extend(more.as_object().unwrap().clone())
    };
    add(&mut model["nodes"]["n0"], root);
    add(&mut model["nodes"]["n1"], sensor);
    add(&mut model, top);
    model
}

const WITH_YES: f64 = 0.24 / 0.38;

fn yes(session: &mut Session, line: Value) -> f64 {
    session.belief(line, "n0", "yes")
}

/// Two keys share one scene, so every use of a key packs and unpacks it.
fn packed(model: &Value) -> Session {
    Session::with_limits(model, Limits { cache_bytes: 0, ..Limits::default() })
}

#[test]
fn a_reading_stands_until_its_ttl_and_an_old_stamp_does_not_turn_the_clock_back() {
    let mut session = packed(&pair(json!({}), json!({}), json!({"ttl": "5m"})));
    session.send(json!({"n1": "yes", "time": NOW - 1000}));
    for (time, want) in [(NOW - 701, WITH_YES), (NOW - 2000, WITH_YES), (NOW - 700, 0.3)] {
        session.send(json!({"key": "other", "n1": "no"}));
        assert_close(yes(&mut session, json!({"n0": null, "time": time})), want, 1e-15);
    }
    assert_error(&session.send(json!({"n1": "yes", "time": "soon"})), "bad_time", &["soon"]);
}

#[test]
fn a_stamp_from_the_future_is_taken_as_arrival() {
    let mut session = Session::new(pair(json!({}), json!({}), json!({"ttl": "5m"})));
    session.send(json!({"n1": "yes", "time": NOW + 86_400}));
    assert_close(yes(session.at(300.0), json!({"n0": null})), 0.3, 1e-15);
}

#[test]
fn data_fades_by_weight_or_by_time_and_the_prior_does_not() {
    let counts = |half_life: Value| {
        let mut session = packed(
            &json!({"nodes": {"a": {"states": ["x", "y"], "counts": [5, 5], "half_life": half_life}}}),
        );
        session.send(json!({"a": "x"}));
        session.send(json!({"a": "x", "key": "other"}));
        session.at(7200.0).send(json!({"a": "y"}))["estimates"][0]["counts"].clone()
    };
    assert_eq!(counts(json!(1)), json!({"x": 5.5, "y": 6}));
    assert_eq!(counts(json!("1h")), json!({"x": 5.25, "y": 6}));
}

#[test]
fn dwell_carries_a_fading_share_of_the_belief() {
    let mut session =
        packed(&pair(json!({"readings": "per_event"}), json!({"dwell": "1m"}), json!({})));
    session.send(json!({"n1": "yes"}));
    session.send(json!({"n1": "no", "key": "other"}));
    let kept = (-0.5f64).exp();
    let prior = kept * WITH_YES + (1.0 - kept) * 0.3;
    let want = prior * 0.8 / (prior * 0.8 + (1.0 - prior) * 0.2);
    assert_close(yes(session.at(30.0), json!({"n1": "yes"})), want, 1e-14);
    assert_close(yes(session.at(900.0), json!({"op": "query"})), want, 1e-14);
    assert_close(yes(&mut session, json!({"op": "clear"})), 0.3, 1e-15);
}

#[test]
fn dwell_for_ever_recovers_from_a_million_readings_one_way() {
    let model = pair(json!({"readings": "per_event"}), json!({"dwell": "forever"}), json!({}));
    let network = beliefd::formats::parse(&model.to_string()).unwrap();
    let (sensor, mut engine) = (network.id("n1").unwrap(), Engine::new(network));
    let (mut evidence, mut report, mut belief) = (Evidence::default(), Report::default(), f64::NAN);
    for event in [0, 1].map(|state| evidence.state(sensor, state).finish()) {
        for _ in 0..1_000_000 {
            report.clear();
            let update = engine.apply(None, evidence.event(event), &mut report).unwrap();
            belief = report.beliefs(update.beliefs).next().unwrap().1[0];
        }
    }
    assert_close(belief, 0.3, 1e-8);
}

#[test]
fn noise_spreads_a_measurement_and_never_rules_a_bin_out() {
    let mut session = packed(&json!({"nodes": {
        "x": {"states": ["a", "b", "c"], "edges": [0, 1], "noise": 1, "table": [0.25, 0.25, 0.5]},
        "y": {"states": ["a", "b"], "parents": ["x"], "table": {"a": [1, 0], "b": [0, 1], "c": [0, 1]}},
    }}));
    // At 0 the bins hold Φ(0), Φ(1) − Φ(0) and 1 − Φ(1).
    let tail = 0.158_655_253_931_457_05;
    assert_close(session.belief(json!({"x": 0}), "x", "a"), 0.125 / (0.25 + 0.25 * tail), 1e-15);
    assert_eq!(session.belief(json!({"x": 1001}), "x", "c"), 1.0);
    session.send(json!({"x": 0, "key": "other"}));
    let reply = session.send(json!({"y": "a"}));
    assert!(reply["withdrawn"].is_null() && reply["beliefs"]["x"]["a"] == 1.0, "{reply}");
}

#[test]
fn counting_by_time_learns_a_quarter_from_two_hours_in_eight() {
    let model = pair(
        json!({"count_per": "1h", "strength": 1}),
        json!({"label": true}),
        json!({"ttl": "1h"}),
    );
    let mut session = packed(&model);
    assert_close(yes(&mut session, json!({"n0": "yes", "n1": "yes"})), WITH_YES, 1e-15);
    session.send(json!({"n0": "no", "key": "other"}));
    session.at(2.0 * 3600.0).send(json!({"n0": "no"}));
    assert!(
        yes(session.at(8.0 * 3600.0), json!({"n0": "yes"})) < 0.3,
        "a standing label is no reading"
    );
    let rows = &session.send(json!({"op": "query", "nodes": ["n0", "n1"]}))["estimates"];
    assert_eq!(rows[0]["mle"]["yes"], 0.25);
    assert_eq!(rows[1]["counts"]["yes"], 0.8 + 1.0, "the sensor counted only until it expired");
}

#[test]
fn a_repeated_packet_counts_once_and_a_new_value_is_kept() {
    let mut session = Session::new("input.repeats = '2s'\nnodes.heat.edges = [30]");
    let sends = [(0.0, 19.4), (0.2, 19.4), (0.4, 19.4), (1.4, 19.5), (60.0, 19.5)];
    let seqs = sends.map(|(at, heat)| session.at(at).send(json!({"heat": heat}))["seq"].clone());
    assert_eq!(seqs, [1, 1, 1, 2, 3]);
}

#[test]
fn subscribers_hear_of_expiry_and_relaxation_with_no_new_event() {
    let folder = Folder::new();
    let expiring = pair(json!({}), json!({}), json!({"ttl": "50ms"}));
    let dwelling = pair(json!({"readings": "per_event"}), json!({"dwell": "50ms"}), json!({}));
    for (model, expired) in [(expiring, json!(["n1"])), (dwelling, json!(null))] {
        let server = Server::ephemeral(&folder.file("model.json", model), &[]);
        let mut peer = server.connect();
        peer.ask(json!({"op": "subscribe"}));
        peer.ask(json!({"n1": "yes", "key": "k"}));
        let mut update = peer.read();
        assert_eq!(
            (&update["silence"], &update["key"], &update["expired"]),
            (&json!(true), &json!("k"), &expired)
        );
        while update["beliefs"]["n0"]["yes"].as_f64().unwrap() > 0.301 {
            update = peer.read();
        }
    }
}

#[test]
fn a_reading_expires_while_the_server_is_down_and_its_count_stays() {
    let folder = Folder::new();
    let model =
        folder.file("model.json", json!({"nodes": {"a": {"states": ["x", "y"], "ttl": "100ms"}}}));
    let state = folder.path("state");
    beliefd(&["run", &model, "--state", &state], r#"{"a":"x"}"#);
    std::thread::sleep(std::time::Duration::from_millis(100));
    let server = Server::start(&[&model, "--state", &state, "--listen", "tcp:127.0.0.1:0"]);
    assert_close(
        server.connect().ask(json!({"op": "query"}))["beliefs"]["a"]["x"].clone(),
        2.0 / 3.0,
        1e-7,
    );
}

#[test]
fn a_timed_state_carries_on_after_a_restart_and_after_an_edit() {
    let folder = Folder::new();
    let top = json!({"readings": "per_event", "strength": 5, "learn": "inferred"});
    let mut model = pair(
        top,
        json!({"dwell": "2m", "half_life": "5m", "shared": true}),
        json!({"half_life": "3m", "ttl": "1m"}),
    );
    let lines =
        Vec::from_iter((0..12).map(|at| {
            format!("{}\n", json!({"n1": at % 3 > 0, "key": at % 2, "time": 40 * at + 1}))
        }));
    let whole = beliefd(
        &["run", &folder.file("model.json", &model), "--precision", "double"],
        lines.concat(),
    )
    .stdout;
    let parts = lines.chunks(4).enumerate().map(|(at, part)| {
        model["max_memory_mb"] = json!(100 + at / 2);
        let file = folder.file("model.json", &model);
        beliefd(
            &["run", &file, "--precision", "double", "--state", &folder.path("state")],
            part.concat(),
        )
        .stdout
    });
    assert_eq!(String::from_iter(parts), whole);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (root, sensor, cause) in [
        (json!({"dwell": "1m"}), json!({}), "per_event"),
        (json!({}), json!({"dwell": "1m"}), "no parents"),
        (json!({"half_life": 5}), json!({}), "fixed"),
        (json!({}), json!({"ttl": 300}), "not a duration"),
        (json!({}), json!({"noise": 1}), "edges"),
    ] {
        let error =
            beliefd::formats::parse(&pair(json!({}), root, sensor).to_string()).unwrap_err();
        assert_has(&error.to_string(), &[cause]);
    }
}
