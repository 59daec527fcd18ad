//! Rates across a fleet, on simulated keys whose true rates are known.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{
    Folder, NOW, Session, assert_close, assert_has, beliefd, changes, refusal, through_restarts,
};

fn model(mut settings: Value) -> Value {
    (settings["input"], settings["nodes"]) =
        (json!({"weight": "n"}), json!({"request": {"states": ["failed", "ok"]}}));
    settings
}

fn alert(mut keys: Value) -> Value {
    (keys["node"], keys["state"]) = (json!("request"), json!("failed"));
    model(json!({"alerts": {"a": keys}}))
}

/// The two lines for so many requests at a rate.
fn tally(random: &mut Rng, key: impl ToString, total: u32, rate: f64) -> [Value; 2] {
    let failed = (0..total).filter(|_| random.f64() < rate).count() as u32;
    [("failed", failed), ("ok", total - failed)]
        .map(|(state, n)| json!({"key": key.to_string(), "request": state, "n": n}))
}

fn send(session: &mut Session, lines: impl IntoIterator<Item = Value>) -> Vec<Value> {
    lines.into_iter().map(|line| session.send(line)).collect()
}

fn row(session: &mut Session, key: impl ToString) -> Value {
    session.send(json!({"op": "query", "key": key.to_string()}))["estimates"][0].take()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value}"))
}

#[test]
fn pooled_keys_do_nearly_as_well_as_knowing_the_fleet() {
    let mut random = Rng::with_seed(1);
    for (a, b) in [(2, 200), (8, 12), (400, 600)] {
        let (mut session, mut keys) = (Session::new(model(json!({"pooled": true}))), Vec::new());
        for key in 0..500 {
            let mut gamma = |shape| (0..shape).map(|_| -random.f64().ln()).sum::<f64>();
            let rate = 1.0 / (1.0 + gamma(b) / gamma(a));
            let total = 2000_f64.powf(random.f64()) as u32;
            let lines = tally(&mut random, key, total, rate);
            keys.push((rate, (number(&lines[0]["n"]) + f64::from(a)) / f64::from(total + a + b)));
            send(&mut session, lines);
        }
        let (mut error, mut least, mut covered) = (0.0, 0.0, 0);
        for (key, (rate, best)) in keys.into_iter().enumerate() {
            let row = row(&mut session, key);
            error += (number(&row["mean"]["failed"]) - rate).powi(2);
            least += (best - rate).powi(2);
            covered += u32::from(
                (number(&row["interval"]["failed"][0])..number(&row["interval"]["failed"][1]))
                    .contains(&rate),
            );
        }
        assert!(
            error < 1.21 * least && (450..=495).contains(&covered),
            "{a}, {b}: {error} {least} {covered}"
        );
    }
}

#[test]
fn a_prior_is_the_other_keys_alone_and_no_busy_key_takes_it_over() {
    let (mut random, mut session) =
        (Rng::with_seed(2), Session::new(model(json!({"pooled": true}))));
    send(&mut session, tally(&mut random, "only", 1000, 0.01));
    assert_eq!(row(&mut session, "only")["prior"], json!({"failed": 1, "ok": 1}));
    (0..50).for_each(|key| _ = send(&mut session, tally(&mut random, key, 1000, 0.01)));
    let usual = number(&row(&mut session, "new")["prior"]["ok"]);
    for leave in ["forget", "reset"] {
        send(
            &mut session,
            [("failed", 1e8), ("ok", 9e8)]
                .map(|(state, n)| json!({"key": "busy", "request": state, "n": n})),
        );
        assert!(number(&row(&mut session, "new")["mean"]["failed"]) < 0.014);
        assert_close(row(&mut session, "busy")["prior"]["ok"].take(), usual, 1e-6);
        session.send(json!({"op": leave, "key": "busy"}));
        assert_close(row(&mut session, "new")["prior"]["ok"].take(), usual, 1e-6);
    }
}

#[test]
fn pooled_rows_under_a_parent_give_the_beliefs_through_restarts_and_reloads() {
    let model = json!({"pooled": true, "readings": "per_event", "nodes": {
        "fault": {"states": ["yes", "no"], "label": true},
        "noise": {"parents": ["fault"], "states": ["low", "high", "off"]},
    }});
    let mut random = Rng::with_seed(3);
    let event = |_| json!({"key": random.u8(..9), "fault": random.u8(..4) == 0, "noise": random.choice(["low", "low", "high", "off"])});
    let mut lines = Vec::from_iter((0..200).map(event));
    lines.extend([json!({"op": "query", "key": 1}), json!({"key": 1, "noise": "high"})]);
    let mut session = Session::new(&model);
    send(&mut session, lines[..100].to_vec());
    session.reload(&model);
    for replies in [through_restarts(&model, &lines, 50), send(&mut session, lines[100..].to_vec())]
    {
        let [.., query, last] = &replies[..] else { panic!() };
        let mean = |row: usize, state| number(&query["estimates"][row]["mean"][state]);
        let (yes, no) = (mean(0, "yes") * mean(1, "high"), mean(0, "no") * mean(2, "high"));
        assert_close(last["beliefs"]["fault"]["yes"].clone(), yes / (yes + no), 1e-12);
        let mut fresh = Session::new(&model);
        assert_close(
            send(&mut fresh, lines.clone())[201]["beliefs"]["fault"]["yes"].take(),
            yes / (yes + no),
            1e-9,
        );
    }
}

#[test]
fn a_pooled_export_starts_where_its_key_is() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(4));
    let (model, state) =
        (folder.file("model.json", model(json!({"pooled": true}))), folder.path("state"));
    let lines = String::from_iter(
        (0..20).flat_map(|key| tally(&mut random, key, 50, 0.1)).map(|line| format!("{line}\n")),
    );
    let kept = beliefd(&["run", &model, "--state", &state], lines).replies().pop().unwrap();
    let mut exported =
        Session::new(beliefd(&["export", &model, "--state", &state, "--key", "19"], "").stdout);
    assert_close(
        row(&mut exported, "new")["counts"]["ok"].take(),
        number(&kept["estimates"][0]["counts"]["ok"]),
        1e-6,
    );
}

#[test]
fn neither_a_prior_nor_a_success_nor_a_quiet_night_raises_a_rate() {
    let mut model = alert(json!({"rate_over": 0.01, "raise": 0.95}));
    model["nodes"]["request"]["half_life"] = json!("10m");
    let mut session = Session::new(&model);
    let day = (0..500).map(
        |at| json!({"request": if at == 400 { "failed" } else { "ok" }, "time": NOW - 90_000 + at}),
    );
    let morning = (0..50).map(|at| json!({"request": "ok", "time": NOW - 50 + at}));
    assert!(send(&mut session, day.chain(morning)).iter().all(|reply| reply["alerts"].is_null()));
    assert!(
        send(&mut session, vec![json!({"request": "failed"}); 4])
            .iter()
            .any(|reply| reply["alerts"][0]["state"] == "raised")
    );
}

#[test]
fn a_change_is_told_once_with_its_rates_and_cleared_when_it_is_over() {
    for (way, usual, changed) in [("up", 0.02, 0.2), ("down", 0.5, 0.1), ("either", 0.3, 0.7)] {
        let mut random = Rng::with_seed(5);
        let event = |at| json!({"time": NOW - 9000 + at, "request": if random.f64() < if (2000..3000).contains(&at) { changed } else { usual } { "failed" } else { "ok" }});
        let replies = through_restarts(
            &alert(json!({"changed": way})),
            &Vec::from_iter((0..3500).map(event)),
            1005,
        );
        let [(2000..2150, raised), (3000..3300, _)] = changes(&replies)[..] else {
            panic!("{way}: {:?}", changes(&replies))
        };
        assert_close(raised["from"].clone(), usual, 0.03);
        assert_close(raised["to"].clone(), changed, 0.2);
        assert_close(raised["since"].clone(), (NOW - 7000) as f64, 50.0);
    }
}

#[test]
fn counts_by_period_raise_nothing_until_their_rate_moves() {
    for order in 0..2 {
        let (mut random, mut session) =
            (Rng::with_seed(6), Session::new(alert(json!({"changed": "either"}))));
        let period = |at| {
            let total = random.u32(100..4000);
            let mut lines = tally(&mut random, "k", total, if at < 300 { 0.01 } else { 0.02 });
            lines.rotate_left(order);
            lines
        };
        let replies = send(&mut session, (0..320).flat_map(period));
        assert!(matches!(changes(&replies)[..], [(600..612, _)]), "{:?}", changes(&replies));
        assert_eq!(
            session.send(json!({"op": "accept", "key": "k"}))["alerts"][0]["state"],
            "cleared"
        );
        assert!(
            changes(&send(
                &mut session,
                (0..50).flat_map(|_| {
                    let mut lines = tally(&mut random, "k", 1000, 0.02);
                    lines.rotate_left(order);
                    lines
                })
            ))
            .is_empty()
        );
    }
}

#[test]
fn a_verdict_is_safe_to_poll_under_uneven_traffic() {
    let mut random = Rng::with_seed(7);
    let mut verdicts = |rates: &[f64]| {
        let keys = Vec::from_iter(0..rates.len());
        let trial = |_| {
            let mut arms = vec![[0.0; 2]; rates.len()];
            (0..40).find_map(|round| {
                for &key in &keys {
                    let total = if (round / 10 + key) % 2 == 0 { 900 } else { 100 };
                    let [failed, ok] =
                        tally(&mut random, key, total, rates[key]).map(|line| number(&line["n"]));
                    arms[key] = [arms[key][0] + ok, arms[key][1] + failed];
                }
                beliefd::posterior::verdict(&arms)
            })
        };
        Vec::from_iter((0..100).filter_map(trial))
    };
    assert!(verdicts(&[0.01; 2]).len() <= 5 && verdicts(&[0.3; 4]).len() <= 5);
    assert!(verdicts(&[0.02, 0.01, 0.02]).iter().filter(|&&best| best == 1).count() >= 95);
}

#[test]
fn a_comparison_has_losses_and_a_verdict_either_way_up() {
    let mut session = Session::new(model(json!({})));
    send(
        &mut session,
        [json!({"key": "a", "request": "ok"}), json!({"key": "b", "request": "failed"})],
    );
    let ask = |lowest| json!({"op": "compare", "node": "request", "state": "failed", "keys": ["a", "b"], "lowest": lowest});
    let reply = session.send(ask(true));
    // Beta(1, 2) and Beta(2, 1), whose least has the mean 3/10.
    assert_close(reply["compare"][0]["loss"].clone(), 1.0 / 3.0 - 0.3, 1e-4);
    assert!(reply["verdict"].is_null());
    send(
        &mut session,
        [
            json!({"key": "a", "request": "ok", "n": 50}),
            json!({"key": "b", "request": "failed", "n": 50}),
        ],
    );
    assert_eq!([true, false].map(|lowest| session.send(ask(lowest))["verdict"].take()), ["a", "b"]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    assert_has(&refusal(model(json!({"pooled": true, "shared": true}))), &["choose one"]);
    assert_has(&refusal("nodes.x = { family = 'normal', pooled = true }"), &["normal node"]);
    assert_has(
        &refusal(alert(json!({"changed": "up", "raise": 0.9}))),
        &["not for an alert with `changed`"],
    );
    assert_has(
        &refusal(alert(json!({"raise": 0.9, "device_class": "ocupancy"}))),
        &["did you mean occupancy?"],
    );
}

#[test]
#[cfg(feature = "metrics")]
fn an_access_log_is_ranked_and_exported_by_rate() {
    let server = crate::support::server::Server::http(
        "config/sources/access_log.toml",
        &["--metrics-rates", "100"],
    );
    server.post(include_str!("../../config/sources/access_log.jsonl"));
    assert_eq!(server.get("/alerts").json()["alerts"][0]["key"], "pay");
    server.post(String::from_iter(
        (0..1000).map(|at| format!("{}\n", json!({"uri": "/busy", "status": 200 + at % 2 * 300}))),
    ));
    let first = |query: &str| server.get(&format!("/keys?{query}")).json()["keys"][0].take();
    assert_eq!([first(""), first("by=cautious")].map(|mut key| key["key"].take()), ["pay", "busy"]);
    assert_close(first("by=cautious")["interval"][0].take(), 0.469, 1e-3);
    assert_has(
        &server.get("/metrics").text,
        &[r#"beliefd_rate_low{given="",key="busy",node="request",state="failed"} 0.46"#],
    );
}

#[test]
fn a_reset_leaves_no_alert_on_a_prior() {
    let mut session = Session::new(alert(json!({"rate_over": 0.02, "raise": 0.99})));
    assert_eq!(session.send(json!({"request": "failed", "n": 9}))["alerts"][0]["state"], "raised");
    assert_eq!(session.send(json!({"op": "reset"}))["alerts"][0]["state"], "cleared");
}

#[test]
fn small_uneven_periods_raise_nothing_and_a_sudden_outage_is_told_at_once() {
    let (mut random, mut session) =
        (Rng::with_seed(8), Session::new(alert(json!({"changed": "up"}))));
    for (key, _) in itertools::iproduct!(0..100, 0..15) {
        let total = random.u32(1..400);
        let mut lines = tally(&mut random, key, total, 0.05);
        lines.rotate_left(key % 2);
        assert!(changes(&send(&mut session, lines)).is_empty(), "{key}");
    }
    let period = |at| {
        [("ok", 1000), ("failed", if at < 30 { 0 } else { 111 })]
            .map(|(state, n)| json!({"request": state, "n": n}))
    };
    assert_close(
        send(&mut session, (0..31).flat_map(period))[61]["alerts"][0]["to"].take(),
        0.1,
        0.001,
    );
}

#[test]
fn one_inferred_observation_joins_the_pool_however_it_is_rounded() {
    for share in 1..60 {
        let mut session = Session::new(
            "learn = 'inferred'\npooled = true\nnodes.f = { states = ['a', 'b', 'c'], counts = [1, 2, 4] }",
        );
        session.send(json!({"key": "one", "f": [share, 7, 3]}));
        let other = session.belief(json!({"op": "query", "key": "other"}), "f", "a");
        let learned = f64::from(share) / f64::from(share + 14 + 12);
        assert_close(other, (1.0 + learned) / 8.0, 1e-9);
    }
}
