//! Slips that would give a wrong result, lose a file or end the process, and are refused.

use serde_json::json;

use crate::support::{
    Folder, NOW, assert_close, assert_error, assert_has, beliefd, command_after, finish, tree,
};

const COIN: &str = "nodes.c = { states = ['h', 't'], label = true }\n";

#[test]
fn an_event_that_lacks_the_named_key_is_not_merged_with_others() {
    let folder = Folder::new();
    let reply = |settings: &str, line: &str| {
        let model = format!(
            "input.key = 'devcie'\n{settings}\n{COIN}nodes.s = {{ parents = ['c'], states = ['a', 'b'] }}"
        );
        beliefd(&["run", &folder.file("model.toml", model)], line).replies().remove(0)
    };
    let (case, keeps_nothing) =
        (r#"{"device":"a","c":"h","s":"a"}"#, "readings = 'per_event'\nshared = true");
    let alert = format!("{keeps_nothing}\nalerts.a = {{ node = 'c', state = 'h', raise = 0.9 }}");
    for settings in ["", "shared = true", "readings = 'per_event'", &alert] {
        assert_error(&reply(settings, case), "bad_key", &["devcie"]);
    }
    assert_eq!(reply(keeps_nothing, case)["seq"], 1);
    assert_error(&reply(keeps_nothing, r#"{"c":"h"}"#), "bad_key", &[]);
    assert_eq!(reply("", r#"{"op":"query"}"#)["seq"], 0);
}

#[test]
fn a_file_with_no_times_is_not_timed_by_the_speed_of_reading() {
    let folder = Folder::new();
    let model = folder.file("model.toml", format!("count_per = '1s'\n{COIN}"));
    let (table, lines) =
        (folder.file("log.csv", "c\nh\nt\n"), folder.file("log.jsonl", "{\"c\":\"h\"}\n"));
    for refused in [
        beliefd(&["run", &model, &table], ""),
        beliefd(&["score", &model, &lines], ""),
        beliefd(&["score", &model, "-"], r#"{"c":"h"}"#),
        finish(&mut command_after(&format!("exec < {lines}"), &["run", &model]), ""),
    ] {
        assert_eq!((refused.status, &*refused.stdout), (2, ""));
        assert_has(&refused.stderr, &["have no \"time\"", "speed of reading"]);
    }
    assert_eq!(beliefd(&["run", &model], r#"{"c":"h"}"#).status, 0, "a pipe may be live");

    let some = [
        json!({"c": "h"}),
        json!({"c": "h", "time": NOW}),
        json!({"c": "t"}),
        json!({"c": "h", "time": NOW + 7}),
    ];
    let file = folder.file("some.jsonl", some.map(|line| format!("{line}\n")).concat());
    let last = beliefd(&["run", &model, &file], "").replies().pop().unwrap();
    assert_eq!(last["estimates"][0]["counts"], json!({"h": 1, "t": 8}));

    let alerted = format!("{COIN}alerts.a = {{ node = 'c', state = 'h', raise = 0.9 }}");
    assert_eq!(beliefd(&["score", &folder.file("alerted.toml", alerted), &table], "").status, 0);
}

#[test]
fn no_command_writes_into_its_own_input() {
    let (folder, text) = (Folder::new(), "{\"c\":\"h\"}\n{\"c\":\"t\"}\n");
    let (model, data, link) =
        (folder.file("model.toml", COIN), folder.file("data.jsonl", text), folder.path("link"));
    std::fs::hard_link(&data, &link).unwrap();
    for (setup, arguments) in [
        (":".into(), &["score", &model, &data, "--html", &link][..]),
        (":".into(), &["score", &model, &data, "--html", &model]),
        (format!("exec < {data}"), &["score", &model, "-", "--html", &data]),
        (format!("exec >> {data}"), &["run", &model, &data]),
        (format!("exec >> {data}"), &["init", &data]),
        (format!("exec >> {model}"), &["export", &model]),
    ] {
        let refused = finish(&mut command_after(&setup, arguments), "");
        assert_has(&refused.stderr, &["the same file"]);
        assert_eq!(
            [&data, &model].map(|path| std::fs::read_to_string(path).unwrap()),
            [text, COIN]
        );
    }
}

#[test]
fn tiny_priors_are_compared_and_a_first_update_is_a_change() {
    let folder = Folder::new();
    let model = folder
        .file("model.toml", "watch = []\nnodes.c = { states = ['h', 't'], counts = [1e-9, 1e-9] }");
    let lines = r#"{"key":"a","c":"h"}
        {"key":"a","c":"h"}
        {"key":"b","c":"t"}
        {"op":"compare","node":"c","state":"h","keys":["a","b"]}"#;
    let replies = beliefd(&["run", &model, "--emit", "changes"], lines).replies();
    assert_eq!(Vec::from_iter(replies.iter().map(|reply| &reply["seq"])), [1, 3, 3]);
    assert_close(replies[2]["compare"][0]["best"].clone(), 1.0, 1e-4);
}

#[test]
fn a_node_or_an_answer_that_is_too_large_is_refused() {
    let folder = Folder::new();
    let states = |count: usize, length: usize| {
        Vec::from_iter((0..count).map(|state| format!("{}{state}", "s".repeat(length))))
    };
    let add = |name: &str, parents: &[&str], states: Vec<String>| json!({"op": "add_node", "name": name, "spec": {"parents": parents, "states": states}});
    let lines = [
        add("p", &[], states(300, 1)),
        add("q", &[], states(300, 1)),
        add("many", &["p", "q"], states(300, 1)),
        add("long", &["p", "q"], states(2, 100_000)),
        json!({"op": "query", "nodes": ["long"]}),
        json!({"op": "explain", "node": "long"}),
    ];
    let model = folder.file("model.toml", format!("watch = []\n{COIN}"));
    let run = finish(
        &mut command_after("ulimit -d 1000000", &["run", &model]),
        lines.map(|line| format!("{line}\n")).concat(),
    );
    let replies = run.replies();
    assert_error(&replies[2], "too_large", &["27000000 cells"]);
    assert_error(&replies[4], "too_large", &["128"]);
    assert_eq!(replies[5]["belief"].as_object().unwrap().len(), 2);
}

/// The limit on processor time is many times what one pass takes, and a small part of what a pass
/// for each alert does.
#[test]
fn ten_thousand_alerts_are_checked_in_one_pass() {
    let (folder, mut model) = (Folder::new(), tree(8000, |_| 0, 0.500025, &["n0"]));
    for alert in 0..10_000 {
        model["alerts"][format!("a{alert}")] =
            json!({"node": "n0", "state": "yes", "raise": 0.1 + 0.8 * f64::from(alert % 2)});
    }
    let checked = finish(
        &mut command_after("ulimit -t 10", &["check", &folder.file("model.json", model)]),
        "",
    );
    // Odds of 3 to 7, times (0.500025 / 0.499975) to the 7,999th.
    assert_has(&checked.stdout, &["\"a1\": the belief reaches 0.4882", "4801 more warnings"]);
}

#[test]
fn the_last_of_a_repeated_object_batch_or_trial_reading_counts() {
    let folder = Folder::new();
    let model = folder.file("model.toml", "input.batch = 'm'\nnodes.a = { states = ['on', 'off'], field = 't.v' }\nnodes.b.states = ['on', 'off']");
    let replies = |lines: [&str; 3]| beliefd(&["run", &model], lines.join("\n")).stdout;
    assert_eq!(
        replies([
            r#"{"t":{"v":"on"},"b":"on","t":{}}"#,
            r#"{"m":[{"b":"on"}],"m":[{"t":{"v":"off"}},{"t":{"v":"on"},"t":7,"b":"off"}]}"#,
            r#"{"op":"query","readings":{"b":"zz","b":"on"}}"#,
        ]),
        replies([
            r#"{"b":"on"}"#,
            r#"{"m":[{"t":{"v":"off"}},{"b":"off"}]}"#,
            r#"{"op":"query","readings":{"b":"on"}}"#
        ]),
    );
}
