//! Worked values for late events, retractions, intervals and questions.

use serde_json::json;

use super::*;
use crate::support::{assert_close, assert_error, assert_has};

fn plain(top: Value) -> Session {
    Session::new(room(top, json!({}), json!({})))
}

#[test]
fn an_old_reading_replaces_no_newer_reading_or_withdrawal_however_old_it_is() {
    for (newer, want) in [(json!("on"), ON), (json!(null), NOTHING)] {
        let mut session = plain(json!({"history": "2h"}));
        session.send(at(9 * HOUR, json!({"motion": newer})));
        for second in [8 * HOUR, 0] {
            let reply = session.send(at(second, json!({"motion": "off"})));
            assert_eq!(reply["late"], true, "{reply}");
            assert_close(occupied(&mut session, json!({"op": "query"})), want, 1e-15);
            session.send(json!({"op": "retract", "at": T0 + 8 * HOUR}));
        }
    }
}

#[test]
fn a_late_reading_expires_by_its_own_stamp() {
    let mut session = Session::new(room(json!({}), json!({}), json!({"ttl": "5m"})));
    session.send(at(600, json!({"occupied": null})));
    assert_close(occupied(&mut session, at(300, json!({"motion": "on"}))), NOTHING, 1e-15);
    assert_close(occupied(&mut session, at(301, json!({"motion": "on"}))), ON, 1e-15);
    assert_close(occupied(&mut session, at(601, json!({"occupied": null}))), NOTHING, 1e-15);
}

#[test]
fn a_late_label_learns_from_the_readings_of_its_time_and_can_be_taken_back() {
    for readings in ["latest", "per_event"] {
        let mut session = Session::new(learning_room(json!({"readings": readings})));
        session.send(at(0, json!({"motion": "on"})));
        session.send(at(HOUR, json!({"motion": "off"})));
        assert_close(occupied(&mut session, at(60, json!({"occupied": "no"}))), OFF, 1e-15);
        assert_eq!(counts(&mut session, "motion"), [9.0, 1.0, 1.5, 9.5]);
        let undone = session.send(json!({"op": "retract", "at": T0 + 60}));
        assert_eq!(counts_in(&undone, "motion"), [0.5, 9.5]);
        assert!(session.send(json!({"op": "query"}))["estimates"][0]["mle"].is_null());
        assert_error(
            &session.send(json!({"op": "retract", "at": T0 + 60})),
            "bad_op",
            &["told nothing"],
        );
    }
}

#[test]
fn inferred_counts_take_a_late_label_with_the_readings_of_its_time() {
    let mut session = Session::new(learning_room(json!({"learn": "inferred"})));
    session.send(at(0, json!({"motion": "on"})));
    session.send(at(HOUR, json!({"motion": "off"})));
    let before = counts(&mut session, "motion");
    session.send(at(60, json!({"occupied": "yes"})));
    assert_close(counts(&mut session, "motion")[0], before[0] + 1.0, 1e-8);
}

#[test]
fn what_needs_lost_history_is_refused_and_a_whole_case_is_not() {
    let mut session = Session::new(learning_room(json!({"history": "1h"})));
    for second in [0, HOUR, 9 * HOUR, 9 * HOUR + 1] {
        session.send(at(second, json!({"motion": "off"})));
    }
    let asked = json!({"op": "query", "nodes": ["occupied", "motion"]});
    let before = session.send(&asked);
    for line in [
        at(60, json!({"occupied": "yes"})),
        at(60, json!({"motion": "on"})),
        json!({"op": "query", "at": T0 + 60}),
        json!({"op": "retract", "at": T0 + HOUR}),
    ] {
        assert_error(&session.send(line), "too_late", &["goes back only to 2023-10-16T06:13:20Z"]);
    }
    assert_eq!(session.send(&asked)["estimates"], before["estimates"]);
    assert_eq!(session.send(at(60, json!({"motion": "on", "occupied": "yes"})))["seq"], 5);
    assert_eq!(counts(&mut session, "motion"), [10.0, 1.0, 0.5, 9.5]);
}

#[test]
fn a_late_case_gets_its_own_beliefs_and_reveals_its_alert() {
    let alerts = json!({"busy": {"node": "occupied", "state": "yes", "raise": 0.6}});
    let mut session = plain(json!({"readings": "per_event", "alerts": alerts}));
    session.send(at(HOUR, json!({"motion": "off"})));
    let reply = session.send(at(0, json!({"motion": "on"})));
    assert_close(reply["beliefs"]["occupied"]["yes"].clone(), ON, 1e-15);
    assert_eq!(reply["alerts"][0]["late"], true);
    assert_eq!(reply["alerts"][0]["until"], T0 + HOUR);
    let reply = session.send(json!({"op": "retract", "at": T0 + HOUR}));
    assert_eq!(reply["alerts"][0]["state"], "raised");
}

#[test]
fn a_late_event_that_cannot_happen_is_refused_and_one_that_conflicts_gives_way() {
    let sure = json!({"parents": ["x"], "states": ["a", "b"], "table": {"a": [1, 0], "b": [0, 1]}});
    let mut session = Session::new(json!({"nodes": {"x": {"states": ["a", "b"]}, "y": sure}}));
    session.send(at(0, json!({"x": "b"})));
    session.send(at(HOUR, json!({"y": "a"})));
    assert_error(&session.send(at(60, json!({"x": "a", "y": "b"}))), "impossible", &[]);
    assert_eq!(session.belief(at(60, json!({"y": "b"})), "x", "a"), 1.0);
    assert_eq!(session.belief(json!({"op": "query", "at": T0 + 90}), "x", "b"), 1.0);
}

#[test]
fn dwell_weakens_late_evidence_by_its_age_and_remembers_what_it_carried() {
    let mut session =
        Session::new(room(json!({"readings": "per_event"}), json!({"dwell": "20m"}), json!({})));
    session.send(at(DAY, json!({"motion": null})));
    let kept = (-0.5f64).exp();
    let weakened = kept * ON + (1.0 - kept) * NOTHING;
    assert_close(occupied(&mut session, at(DAY - 600, json!({"motion": "on"}))), weakened, 1e-14);

    let then = occupied(&mut session, at(DAY + 60, json!({"motion": "on"})));
    session.send(at(2 * DAY, json!({"motion": "off"})));
    assert_close(occupied(&mut session, json!({"op": "query", "at": T0 + DAY + 60})), then, 1e-14);
    let relaxed = kept * then + (1.0 - kept) * NOTHING;
    assert_close(
        occupied(&mut session, json!({"op": "query", "at": T0 + DAY + 660})),
        relaxed,
        1e-14,
    );
    assert_close(occupied(&mut session, json!({"op": "query"})), OFF, 1e-12);
}

#[test]
fn the_past_shows_its_readings_its_alerts_and_its_events() {
    let alerts = json!({"busy": {"node": "occupied", "state": "yes", "raise": 0.6}});
    let mut session =
        live(room(json!({"alerts": alerts}), json!({}), json!({"edges": [0.5], "ttl": "1h"})));
    session.send(json!({"time": T0 as f64 + 0.25, "motion": 0.123}));
    session.at(600.0).send(json!({"op": "clear"}));
    session.send(at(2 * HOUR, json!({"motion": 7, "occupied": "no"})));
    let then = session.send(json!({"op": "query", "at": T0 + 60}));
    assert_close(then["beliefs"]["occupied"]["yes"].clone(), ON, 1e-15);
    assert_eq!(then["active"][0]["name"], "busy");
    assert_close(occupied(&mut session, json!({"op": "query", "at": T0 + 700})), NOTHING, 1e-15);
    let why = session.send(json!({"op": "explain", "node": "occupied", "at": T0 + 60}));
    assert_eq!(
        (&why["readings"][0]["state"], &why["readings"][0]["age"]),
        (&json!("on"), &json!(59.75))
    );

    let page = session.send(json!({"op": "history", "limit": 2}));
    assert_eq!(page["history"][0]["time"], T0 as f64 + 0.25);
    assert_eq!(page["history"][0]["readings"], json!({"motion": 0.123}));
    assert_eq!(page["history"][0]["alerts"][0]["state"], "raised");
    assert_eq!(page["history"][1]["alerts"][0]["state"], "cleared");
    let rest = session.send(json!({"op": "history", "from": page["next"]}));
    assert_eq!(
        rest["history"],
        json!([{"time": T0 + 2 * HOUR, "seq": 3, "readings": {"occupied": "no", "motion": 7}}])
    );
}

#[test]
fn an_operation_with_a_past_time_says_that_it_is_about_the_present() {
    let mut session = plain(json!({}));
    session.send(at(HOUR, json!({"motion": "on"})));
    assert_has(session.send(at(0, json!({"op": "query"})))["warning"].as_str().unwrap(), &["`at`"]);
    assert!(session.send(at(HOUR, json!({"op": "query"})))["warning"].is_null());
    assert!(session.send(at(0, json!({"op": "query", "at": T0})))["warning"].is_null());
}

#[test]
fn a_label_for_an_interval_reaches_events_on_either_side_of_its_arrival() {
    let mut session = Session::new(learning_room(json!({"input": {"until": "end"}})));
    session.send(at(0, json!({"motion": "off"})));
    session.send(at(60, json!({"motion": "on"})));
    session.send(at(60, json!({"occupied": "yes", "end": T0 + 240})));
    for second in [120, 180, 240] {
        session.send(at(second, json!({"motion": second < 180})));
    }
    assert_eq!(counts(&mut session, "motion"), [11.0, 2.0, 0.5, 9.5]);
    assert_error(
        &session.send(at(300, json!({"occupied": "no", "end": T0}))),
        "bad_time",
        &["must end after"],
    );

    let mut session =
        Session::new(learning_room(json!({"input": {"until": "end"}, "count_per": "1m"})));
    session.send(at(0, json!({"motion": "on", "occupied": "yes", "end": T0 + 180})));
    session.send(at(HOUR, json!({"motion": "off"})));
    assert_eq!(counts(&mut session, "motion"), [12.0, 1.0, 0.5, 9.5]);
}

#[test]
fn a_label_that_comes_after_its_reading_expired_is_learned_and_revives_nothing() {
    let mut session = live(room(json!({"strength": 10}), json!({}), json!({"ttl": "5m"})));
    session.send(json!({"motion": "on"}));
    session.at(7200.0).send(json!({"op": "query"}));
    let reply = session.send(json!({"time": NOW + 60, "occupied": "yes"}));
    assert_close(reply["beliefs"]["occupied"]["yes"].clone(), NOTHING, 1e-15);
    assert_eq!(counts(&mut session, "motion"), [10.0, 1.0, 0.5, 9.5]);
}

#[test]
fn what_a_reset_has_removed_is_not_taken_back_again() {
    let mut session = Session::new(learning_room(json!({})));
    session.send(at(0, json!({"motion": "on", "occupied": "yes"})));
    session.send(json!({"op": "reset"}));
    session.send(at(60, json!({"motion": "on", "occupied": "yes"})));
    session.send(json!({"op": "retract", "at": T0}));
    assert_eq!(counts(&mut session, "motion"), [10.0, 1.0, 0.5, 9.5]);
}

#[test]
fn measurements_are_binned_again_after_an_edit_and_older_counts_are_left_alone() {
    let binned = |edge: f64, ttl: &str| {
        room(json!({"strength": 10}), json!({}), json!({"edges": [edge], "ttl": ttl}))
    };
    let mut session = Session::new(binned(5.0, "1d"));
    session.send(at(0, json!({"motion": 3})));
    session.send(at(HOUR, json!({"motion": 4})));
    session.reload(binned(1.0, "1d"));
    assert_close(occupied(&mut session, json!({"op": "query"})), OFF, 1e-15);
    session.send(at(60, json!({"occupied": "yes"})));
    assert_eq!(counts(&mut session, "motion"), [9.0, 2.0, 0.5, 9.5]);
    session.reload(binned(1.0, "1s"));
    assert_error(&session.send(json!({"op": "retract", "at": T0 + 60})), "too_late", &["edit"]);
}

#[test]
fn under_dwell_a_retraction_leaves_nothing_in_what_is_carried() {
    let model = room(json!({"readings": "per_event"}), json!({"dwell": "1m"}), json!({}));
    let lines = [
        json!({"motion": "on"}),
        json!({"occupied": "yes"}),
        json!({"motion": "on"}),
        json!({"motion": "off"}),
    ];
    for wrong in 0..lines.len() {
        let [mut corrected, mut spared] = [(); 2].map(|()| Session::new(&model));
        for (index, line) in lines.iter().enumerate() {
            corrected.send(at(10 * index as u64, line.clone()));
            (index != wrong).then(|| spared.send(at(10 * index as u64, line.clone())));
        }
        corrected.send(json!({"op": "retract", "at": T0 + 10 * wrong as u64}));
        let next = at(45, json!({"motion": "off"}));
        assert_close(occupied(&mut corrected, next.clone()), occupied(&mut spared, next), 1e-14);
    }
}

#[test]
fn under_dwell_a_reading_that_comes_after_a_newer_label_does_not_show_the_label() {
    let folder = crate::support::Folder::new();
    let model = folder
        .file("m.json", room(json!({"readings": "per_event"}), json!({"dwell": "1m"}), json!({})));
    let run = |lines: &[Value]| {
        crate::support::beliefd(&["run", &model, "--state", &folder.path("state")], text(lines))
    };
    run(&[at(10, json!({"occupied": "yes"})), at(0, json!({"motion": "on"}))]);
    let replies = run(&[json!({"op": "query"})]).replies();
    assert_close(replies[0]["beliefs"]["occupied"]["yes"].clone(), ON, 1e-7);
}

#[test]
fn paging_gets_past_a_time_with_more_events_than_the_limit() {
    let mut session = plain(json!({}));
    [0, 0, 0, 1]
        .into_iter()
        .for_each(|second| _ = session.send(at(second, json!({"motion": "on"}))));
    assert_eq!(session.send(json!({"op": "history", "limit": 2}))["next"], T0 + 1);
}
