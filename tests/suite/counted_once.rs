//! Time that passes, packets that repeat and models that move lose nothing, and count nothing twice.

use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Finished, Folder, NOW, assert_close, assert_has, beliefd, command, finish};

fn coin(settings: Value) -> Value {
    let mut model = json!({"nodes": {"c": {"states": ["h", "t"]}}});
    model.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
    model
}

/// The coin's counts after some lines, with the state in `folder`.
fn counts(folder: &Folder, model: &Value, lines: impl IntoIterator<Item = Value>) -> Value {
    let text = String::from_iter(
        lines.into_iter().chain([json!({"op": "query"})]).map(|line| format!("{line}\n")),
    );
    let run = beliefd(
        &["run", &folder.file("model.json", model), "--state", &folder.path("state")],
        text,
    );
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.replies().last().unwrap()["estimates"][0]["counts"].clone()
}

#[test]
fn an_alert_that_fell_due_while_the_server_was_down_stands() {
    let folder = Folder::new();
    // Once the reading has expired, the belief is between `clear` and `raise`.
    let alert = json!({"node": "c", "state": "h", "raise": 0.9, "clear": 0.2, "hold": "700ms"});
    let model = json!({"nodes": {"c": {"states": ["h", "t"], "table": [0.5, 0.5], "ttl": "1s"}}, "alerts": {"up": alert}});
    let (model, state) = (folder.file("model.json", model), folder.path("state"));
    let start = || Server::start(&[&model, "--state", &state, "--listen", "tcp:127.0.0.1:0"]);
    start().connect().ask(json!({"c": "h"}));
    std::thread::sleep(std::time::Duration::from_millis(1100));
    let reply = start().connect().ask(json!({"op": "query"}));
    assert_eq!(reply["active"], json!([{"name": "up", "state": "raised", "level": 0.5}]));
}

#[test]
fn a_long_stretch_fades_as_many_short_ones_would() {
    const DAY: u64 = 86_400;
    for half_life in [json!("1d"), json!(144)] {
        let mut model = coin(json!({"count_per": "10m"}));
        model["nodes"]["c"]["half_life"] = half_life;
        let event =
            |second| json!({"time": NOW + second, "c": if second < 14 * DAY { "t" } else { "h" }});
        for step in [2 * DAY, 600] {
            let counts =
                counts(&Folder::new(), &model, (0..=16 * DAY).step_by(step as usize).map(event));
            // Two days at 144 a day, fading by half each day.
            assert_close(counts["h"].clone(), 1.0 + 144.0 * 0.75 / 2f64.ln(), 1e-9);
        }
    }
}

#[test]
fn a_repeat_counts_once_however_it_is_stamped_or_numbered() {
    let late = [10, 0, 0, 0]
        .map(|second| json!({"time": NOW + second, "c": if second > 0 { "t" } else { "h" }}));
    assert_eq!(
        counts(&Folder::new(), &coin(json!({"input": {"repeats": "2s"}})), late),
        json!({"h": 2, "t": 2})
    );

    let (folder, model) =
        (Folder::new(), coin(json!({"input": {"repeats": "1s", "sequence": "n"}})));
    for second in [0, 5] {
        let lines = [1, 2].map(|n| json!({"n": n, "time": NOW + second, "c": "h"}));
        assert_eq!(counts(&folder, &model, lines)["h"], 2);
    }
}

#[test]
fn an_edit_leaves_an_unused_clock_alone() {
    let folder = Folder::new();
    counts(
        &folder,
        &coin(json!({"count_per": "10m"})),
        [json!({"key": "other", "time": NOW, "c": "h"})],
    );
    let lines = [json!({"time": NOW, "c": "h"}), json!({"time": NOW + 6000, "c": "t"})];
    assert_eq!(
        counts(&folder, &coin(json!({"count_per": "10m", "max_memory_mb": 99})), lines)["h"],
        11
    );
}

#[test]
fn an_export_does_not_go_on_top_of_its_own_state() {
    let (folder, heads) = (Folder::new(), |count| vec![json!({"c": "h"}); count]);
    let (file, state) = (folder.path("model.json"), folder.path("state"));
    let export = || {
        beliefd(&["export", &file, "--state", &state, "--format", "json"], "")
            .stdout
            .parse::<Value>()
            .unwrap()
    };
    let start = |model: &Value, options: &[&str]| {
        beliefd(
            &[&["run", &folder.file("model.json", model), "--state", &state], options].concat(),
            "",
        )
    };
    let mut model = coin(json!({}));
    for round in 1..3 {
        counts(&folder, &model, heads(10));
        let exported = export();
        // The state has moved on since, so the prior is not simply its counts.
        counts(&folder, &model, heads(1));
        let refused = start(&exported, &[]);
        assert_eq!(refused.status, 2);
        assert_has(&refused.stderr, &["count twice", "--reset c"]);
        assert_eq!(start(&exported, &["--reset", "c"]).status, 0);
        assert_eq!(counts(&folder, &exported, [])["h"], 1 + 10 * round);
        model = exported;
    }
    counts(&folder, &model, heads(1));
    model["nodes"]["c"]["counts"] = json!([5, 5]);
    assert_eq!(counts(&folder, &model, [])["h"], 5 + 20 + 1, "a later edit is no new export");
}

#[test]
fn a_model_that_was_moved_does_not_start_afresh_unasked() {
    let folder = Folder::new();
    let serve = |model: &str| {
        let mut command = command(&["serve", model, "--listen", "tcp:127.0.0.1:0"]);
        command.env("HOME", folder.path("home")).env_remove("XDG_STATE_HOME");
        command
    };
    let seq = |model: &str| {
        Server::spawn(&mut serve(model)).connect().ask(json!({"c": "h"}))["seq"].clone()
    };
    let mut path = folder.file("coin.json", coin(json!({})));
    assert_eq!(seq(&path), 1);
    assert_eq!(seq(&folder.file("copy.json", coin(json!({})))), 1, "a copy is a model of its own");

    for (name, remedy, wanted) in [("moved.json", "run: mv", 2), ("again.json", "run: mkdir", 1)] {
        std::fs::rename(&path, folder.path(name)).unwrap();
        path = folder.path(name);
        let mut refused = Server::awaiting(&mut serve(&path), "");
        assert_has(&refused.log, &["seems to have been moved"]);
        let advice = std::mem::take(&mut refused.address) + "\"";
        assert_eq!(refused.finish().0, Some(2));
        let advice =
            advice[advice.find(remedy).unwrap() + "run: ".len()..].split(';').next().unwrap();
        let Finished { status, stderr, .. } = finish(
            &mut crate::support::piped(std::process::Command::new("sh"), &["-c", advice]),
            "",
        );
        assert_eq!((status, &*stderr, seq(&path)), (0, "", json!(wanted)));
    }
}

#[test]
fn nor_does_an_export_of_an_export_after_as_many_events() {
    let mut model = coin(json!({}));
    for _ in 0..2 {
        let folder = Folder::new();
        let (file, state) = (folder.path("model.json"), folder.path("state"));
        counts(&folder, &model, [json!({"c": "h"})]);
        model = beliefd(&["export", &file, "--state", &state, "--format", "json"], "")
            .stdout
            .parse()
            .unwrap();
        assert_eq!(
            beliefd(&["run", &folder.file("model.json", &model), "--state", &state], "").status,
            2
        );
    }
}
