//! Clocks and counters that misbehave.

use serde_json::json;

use super::*;
use crate::support::{Folder, assert_close, assert_error, beliefd};

fn learned(model: Value, lines: &[Value]) -> Vec<f64> {
    let mut session = Session::new(model);
    lines.iter().for_each(|line| assert!(session.send(line)["error"].is_null(), "{line}"));
    counts(&mut session, "pump")
}

#[test]
fn an_event_with_no_true_time_spoils_no_replay_wherever_it_comes() {
    let replay = [
        at(0, json!({"pump": "on"})),
        at(600, json!({"pump": "off"})),
        at(1800, json!({"pump": "off"})),
    ];
    for stray in [json!({"pump": "on"}), json!({"time": "1970-01-01T00:00:03Z", "pump": "on"})] {
        for place in [0, 1, 3] {
            let mut lines = replay.to_vec();
            lines.insert(place, stray.clone());
            assert_eq!(learned(pump(), &lines), [11.0, 21.0], "{stray} at {place}");
        }
    }
}

#[test]
fn the_gap_after_a_backfill_earns_nothing_whichever_comes_first() {
    let stamped = |time: u64, state: &str| json!({"time": time, "pump": state});
    let mut lines = [
        stamped(NOW - 3 * DAY, "off"),
        stamped(NOW - 3 * DAY + 600, "on"),
        stamped(NOW - 60, "off"),
    ];
    assert_eq!(learned(pump(), &lines), [1.0, 11.0]);
    lines.reverse();
    let mut session = live(pump());
    lines.iter().for_each(|line| _ = session.send(line));
    assert_eq!(counts(&mut session, "pump"), [1.0, 11.0]);
    session.send(stamped(NOW - 3660, "on"));
    assert_eq!(
        counts(&mut session, "pump"),
        [1.0 + 3.0 * 1440.0 - 11.0, 11.0],
        "what is left of the gap is no outage"
    );
}

#[test]
fn a_quiet_week_is_credited_if_the_server_was_listening() {
    let mut session = live(pump());
    session.send(json!({"pump": "on"}));
    session.at(7.0 * DAY as f64).send(json!({"pump": "off"}));
    assert_eq!(counts(&mut session, "pump"), [1.0 + 7.0 * 1440.0, 1.0]);
}

#[test]
fn a_repeated_hour_is_told_apart_by_the_order_of_the_rows() {
    let folder = Folder::new();
    let model =
        folder.file("m.json", merged(pump(), json!({"input": {"time_zone": "Europe/London"}})));
    let ask =
        folder.file("ask.jsonl", text(&["a", "b"].map(|key| json!({"op": "query", "key": key}))));
    for step in [1, 10, 25, 60] {
        // From 23:00 UTC. The pump is on while the clocks show 01:00 for the second time.
        let row = |minute: usize, key: &str| {
            let shown = if minute < 120 { minute } else { minute - 60 };
            let state = if (120..180).contains(&minute) { "on" } else { "off" };
            format!("2025-10-26 {:02}:{:02},{key},{state}\n", shown / 60, shown % 60)
        };
        let minutes = || (0..=300).step_by(step);
        let by_time =
            Vec::from_iter(minutes().flat_map(|minute| [row(minute, "a"), row(minute, "b")]));
        let by_key = Vec::from_iter(
            ["a", "b"].into_iter().flat_map(|key| minutes().map(move |minute| row(minute, key))),
        );
        let on = (step * minutes().filter(|minute| (120..180).contains(minute)).count()) as f64;
        for rows in [by_time.iter().rev().cloned().collect(), by_time, by_key] {
            let table = folder.file("log.csv", "time,key,pump\n".to_owned() + &rows.concat());
            let replies = beliefd(&["run", &model, &table, &ask], "").replies();
            for reply in &replies[replies.len() - 2..] {
                assert_eq!(counts_in(reply, "pump"), [1.0 + on, 301.0 - on], "{step}: {}", rows[1]);
            }
        }
    }
}

#[test]
fn a_time_that_the_zone_skips_is_refused() {
    let mut session =
        Session::new(merged(pump(), json!({"input": {"time_zone": "Europe/Berlin"}})));
    let reply = session.send(json!({"time": "2023-03-26 02:30", "pump": "on"}));
    assert_error(&reply, "bad_time", &["`time_zone`", "\"+01:00\""]);
}

#[test]
fn sequence_numbers_may_start_again_or_come_out_of_order_and_still_count_once() {
    let mut session = Session::new(
        json!({"input": {"sequence": "n"}, "nodes": {"pump": {"states": ["on", "off"]}}}),
    );
    let sent = [(0, 7), (120, 9), (60, 8), (180, 0), (240, 1)];
    for is_resent in [false, true] {
        for (second, number) in sent {
            let reply = session.send(at(second, json!({"n": number, "pump": "on"})));
            assert_eq!(reply["duplicate"] == true, is_resent, "{number}: {reply}");
        }
    }
    assert_eq!(session.send(at(241, json!({"n": 1, "pump": "on"})))["duplicate"], true);
    assert_close(counts(&mut session, "pump")[0], 6.0, 0.0);
}

#[test]
fn a_repeated_packet_is_known_when_it_comes_late() {
    let mut session = Session::new(
        json!({"input": {"repeats": "2s"}, "nodes": {"pump": {"states": ["on", "off"]}}}),
    );
    session.send(at(0, json!({"pump": "on"})));
    session.send(at(60, json!({"pump": "off"})));
    assert_eq!(session.send(at(1, json!({"pump": "on"})))["duplicate"], true);
}

#[test]
fn a_stamp_from_the_future_does_not_end_a_replay_to_a_server() {
    let mut session = live(pump());
    session.send(at(0, json!({"pump": "on"})));
    session.send(json!({"time": "2062-01-01", "pump": "on"}));
    session.send(at(600, json!({"pump": "off"})));
    assert_eq!(counts(&mut session, "pump"), [11.0, 1.0]);
}

#[test]
fn a_time_that_is_taken_as_none_is_logged() {
    let run = beliefd(&["run", "config/room.toml"], r#"{"time":"05/03/2026 09:00","motion":"on"}"#);
    assert!(run.status == 0 && run.stderr.contains("the day or the month"), "{}", run.stderr);
}
