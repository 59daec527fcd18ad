//! Files that are read in order of time.

use serde_json::json;

use super::*;
use crate::support::{Folder, assert_has, beliefd};

#[test]
fn a_table_out_of_order_is_read_by_time_and_each_reply_names_its_line() {
    let folder = Folder::new();
    let model = folder.file("m.json", merged(pump(), json!({"count_per": "1d"})));
    let row = |day: u64| format!("{},{}\n", T0 + day * DAY, if day < 10 { "on" } else { "off" });
    let rows = String::from_iter((0..21).rev().map(row));
    let table = folder.file("log.csv", format!("time,pump\n{rows}{T0},broken\n"));
    let replies = beliefd(&["run", &model, &table], "").replies();
    assert_eq!((&replies[0]["line"], &replies[1]["error"]["line"]), (&json!(22), &json!(23)));
    assert_eq!(
        (&replies[21]["line"], counts_in(&replies[21], "pump")),
        (&json!(2), vec![11.0, 11.0])
    );

    // Each key's own rows are in order, so nothing needs sorting.
    let table = folder.file("log.csv", format!("time,key,pump\n{},a,on\n{T0},b,on\n", T0 + 1));
    let replies = beliefd(&["run", &model, &table], "").replies();
    assert!(replies[0]["key"] == "a" && replies[0]["line"].is_null());
}

#[test]
fn sort_merges_json_lines_and_keeps_operations_after_what_came_before() {
    let folder = Folder::new();
    let model = folder.file("m.json", learning_room(json!({"history": "1s"})));
    let label = at(0, json!({"occupied": "yes"}));
    let labels = folder.file("labels.jsonl", text(&[label]));
    let lines = [
        at(HOUR, json!({"motion": "off"})),
        at(0, json!({"motion": "on"})),
        json!({"op": "query", "nodes": ["motion"]}),
    ];
    let run = beliefd(&["run", &model, "--sort", &labels, "-"], text(&lines));
    let replies = run.replies();
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| reply["line"].clone())), [2, 1, 1, 3]);
    assert_eq!(replies[1]["file"], labels);
    assert_eq!(counts_in(&replies[3], "motion"), [10.0, 1.0, 0.5, 9.5]);

    let untimed = folder.file("labels.jsonl", r#"{"when":5,"occupied":"yes"}"#);
    let run = beliefd(&["run", &model, "--sort", &untimed, "-"], text(&lines));
    assert_eq!((run.status, &*run.stdout), (2, ""));
    assert_has(&run.stderr, &["labels.jsonl cannot be merged by time"]);
}

#[test]
fn init_and_score_do_not_mind_the_order_or_labels_in_a_file_of_their_own() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(3));
    let mut rows = Vec::from_iter((0..600).map(|row| {
        let fault = random.bool();
        (T0 + 3600 * row, random.u8(..60) + 40 * u8::from(fault), ["no", "yes"][usize::from(fault)])
    }));
    let table = |name: &str, header: &str, rows: Vec<String>| {
        folder.file(name, format!("{header}\n{}\n", rows.join("\n")))
    };
    let whole = table(
        "whole.csv",
        "time,heat,fault",
        rows.iter().map(|(t, x, y)| format!("{t},{x},{y}")).collect(),
    );
    random.shuffle(&mut rows);
    let heat =
        table("heat.csv", "time,heat", rows.iter().map(|(t, x, _)| format!("{t},{x}")).collect());
    let labels = table(
        "labels.csv",
        "fault,time",
        rows.iter().map(|(t, _, y)| format!("{y},{t}")).collect(),
    );

    let body = |arguments: &[&str]| {
        let run = beliefd(arguments, "");
        assert_eq!(run.status, 0, "{}", run.stderr);
        run.stdout.split_once('\n').unwrap().1.to_owned()
    };
    let model = body(&["init", &whole, "--label", "fault"]);
    assert_eq!(body(&["init", &labels, &heat, "--label", "fault"]), model);
    let model = folder.file("m.toml", model);
    let [tidy, apart] = [&[&*whole][..], &[&labels, &heat]].map(|files| {
        beliefd(&[&["score", "--json", &model], files].concat(), "").replies().remove(0)
    });
    assert!(tidy["log_loss"].is_f64() && tidy["log_loss"] == apart["log_loss"], "{tidy}\n{apart}");
}
