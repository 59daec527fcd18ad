//! `init`, `score` and `simulate`.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Folder, assert_close, assert_has, beliefd, score, tree};

/// Rows in which `heat` and `mode` tell of `fault`, `echo` repeats `heat`, and the rest is no use.
fn log(seed: u64, rows: usize) -> String {
    let mut random = Rng::with_seed(seed);
    let row = |at: usize| {
        let fault = random.usize(..3);
        let heat = (fault as f64 + 1.5 * random.f64()) * 10.0;
        let mode =
            ["eco", "normal", "boost"][if random.bool() { fault } else { random.usize(..3) }];
        let row = json!({
            "when": format!("2026-01-01T00:{:02}:{:02}Z", at / 60, at % 60), "device": format!("p{}", at % 7), "n": at,
            "note": format!("{}", random.u128(..)) + "x", "firmware": "1.2", "noise": random.f64(),
            "body": {"heat": heat, "echo": heat + 100.0}, "mode": mode, "fault": (["none", "worn", "broken"][fault]),
        });
        format!("{row}\n")
    };
    (0..rows).map(row).collect()
}

#[test]
fn init_keeps_what_helps_and_says_why_it_left_the_rest() {
    let folder = Folder::new();
    let made = beliefd(&["init", &folder.file("log", log(1, 3000)), "--label", "fault"], "");
    assert_eq!(made.status, 0, "{}", made.stderr);
    assert_has(
        &made.stdout,
        &[
            "\"n\": it is a counter",
            "\"note\": it is an id or free text",
            "\"firmware\": it is constant",
            "\"noise\": no cut",
            "input.key = \"device\"",
            "input.time = \"when\"",
            "shared = true",
            "[nodes.mode]",
        ],
    );
    assert_eq!(made.stdout.matches("[nodes.\"body.").count(), 1, "an echo adds nothing");
    let model = folder.file("model.toml", made.stdout);
    let report = score(&[&model, &folder.file("later", log(2, 3000)), "--learn", "off"]);
    // Bins overlap in a third of their range, where `mode` is right three times in four.
    assert_close(report["accuracy"].clone(), 1.0 - 4.0 / 9.0 / 4.0, 0.025);
    let novel = beliefd(
        &["run", &model],
        json!({"mode": "turbo", "body": {"heat": 33, "echo": 133}}).to_string(),
    );
    assert_eq!(novel.replies()[0]["likeliest"]["fault"], "broken");
}

#[test]
fn init_reads_a_spreadsheet_links_sensors_and_warns_of_a_giveaway() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(3));
    let row = |_| {
        let (a, b) = (random.u8(..4) == 0, random.bool());
        format!("{a};{b};{},5;{}\r\n", 10 * u8::from(a != b), u8::from(a != b))
    };
    let file = folder.file(
        "log.csv",
        "My export\r\n\r\nA;B;Repair cost;Bad\r\n".to_owned()
            + &String::from_iter((0..2000).map(row)),
    );
    assert_has(
        &beliefd(&["init", &file, "--label", "Bad"], "").stderr,
        &["\"Repair cost\" gives the label away"],
    );
    let made = beliefd(&["init", &file, "--label", "Bad", "--ignore", "Repair cost"], "").stdout;
    assert_has(&made, &["parents = [\"Bad\", \"B\"]"]);
    assert_eq!(score(&[&folder.file("model.toml", made), &file])["accuracy"], 1.0);
    assert_has(&beliefd(&["init", &file, "--label", "bad"], "").stderr, &["did you mean \"Bad\""]);
}

#[test]
fn score_gives_worked_figures_and_judges_alerts() {
    let (folder, mut model) = (Folder::new(), tree(2, |_| 0, 0.9, &["n0"]));
    model["nodes"]["n0"] = json!({"states": ["<b>", "no"], "table": [0.5, 0.5], "label": true});
    model["nodes"]["n1"]["table"] = json!({"<b>": [0.9, 0.1], "no": [0.1, 0.9]});
    model["alerts"] = json!({"x": {"node": "n0", "state": "<b>", "raise": 0.8}});
    let cases = [("yes", "<b>"), ("no", "no"), ("yes", "no"), ("no", "no"), ("no", "<b>")];
    let line = |(at, (sensor, truth))| {
        format!("{}\n", json!({"n1": sensor, "n0": truth, "time": 1_600_000_000 + at * 43_200}))
    };
    let (events, page) =
        (folder.file("events", String::from_iter((0..).zip(cases).map(line))), folder.path("page"));
    let report = score(&[&folder.file("model.json", model), &events, "--html", &page]);
    assert_eq!(
        (&report["accuracy"], &report["confusion"]),
        (&json!(0.6), &json!([[1, 1], [1, 2]]))
    );
    assert_close(report["log_loss"].clone(), -(3.0 * 0.9f64.ln() + 2.0 * 0.1f64.ln()) / 5.0, 1e-12);
    assert_close(report["brier"].clone(), (3.0 * 0.01 + 2.0 * 0.81) / 5.0, 1e-12);
    assert_close(report["baseline"]["brier"].clone(), 0.24, 1e-12);
    // Of the six pairs of a truth and another event, the truth ranks higher in two, level in three and lower in one.
    let ranking = ["precision", "recall", "auc"].map(|name| report[name].as_f64().unwrap());
    assert_eq!(ranking, [0.5, 0.5, 3.5 / 6.0]);
    let alert = json!({
        "name": "x", "raised": 2, "hits": 1, "misses": 1, "false_alarms": 1, "false_alarms_a_day": 0.5,
        "precision": 0.5, "recall": 0.5, "f1": 0.5, "false_alarm_rate": 1.0 / 3.0, "delay_events": 0, "delay_seconds": 0.0,
    });
    assert_eq!(report["alerts"][0], alert);
    let page = std::fs::read_to_string(page).unwrap();
    assert!(page.contains("<svg") && page.contains("&lt;b&gt;") && !page.contains("<b>"));
}

#[test]
fn labels_reach_a_later_prediction_through_dwell_only_when_asked() {
    let folder = Folder::new();
    let model = folder.file(
        "model.toml",
        "readings = 'per_event'\nnodes.b.edges = [0]\n\
        nodes.a = { states = ['x', 'y'], table = [0.9, 0.1], label = true, dwell = '1d' }",
    );
    let events = folder.file("events", "{\"a\":\"y\",\"b\":1,\"time\":1700000000}\n".repeat(10));
    assert_eq!(score(&[&model, &events])["accuracy"], 0.0);
    assert_eq!(score(&[&model, &events, "--carry-labels"])["accuracy"], 0.9);
}

#[test]
fn score_warns_when_only_some_kinds_of_event_get_labels() {
    let folder = Folder::new();
    let events = "{\"motion\":true,\"occupied\":true}\n{\"motion\":false}\n".repeat(100);
    assert_has(
        &score(&["config/room.toml", &folder.file("events", events)])["warnings"].to_string(),
        &["motion"],
    );
}

#[test]
fn learning_from_a_simulated_stream_recovers_the_tables_with_honest_intervals() {
    let (folder, mut truth) = (Folder::new(), tree(4, |node| node / 2, 0.8, &["n0"]));
    let file = folder.file("truth.json", &truth);
    let arguments = [
        "simulate",
        &file,
        "--all",
        "--events",
        "60000",
        "--keys",
        "150",
        "--missing",
        "0.1",
        "--seed",
        "9",
    ];
    let stream = beliefd(&arguments, "").stdout;
    assert!(stream == beliefd(&arguments, "").stdout);
    let nodes = truth["nodes"].clone();
    truth["nodes"]
        .as_object_mut()
        .unwrap()
        .values_mut()
        .for_each(|node| node["table"] = Value::Null);
    let query = |key| {
        format!(
            "{}\n",
            json!({"op": "query", "key": format!("k{key}"), "nodes": ["n1", "n2", "n3"]})
        )
    };
    let run = beliefd(
        &["run", &folder.file("blank.json", truth), "--emit", "none"],
        stream + &String::from_iter((0..150).map(query)),
    );
    let (mut covered, mut rows) = (0.0, 0.0);
    for row in run.replies().iter().flat_map(|reply| reply["estimates"].as_array().unwrap()) {
        let given = row["given"].as_object().unwrap().values().next().unwrap().as_str().unwrap();
        let want = nodes[row["node"].as_str().unwrap()]["table"][given][0].as_f64();
        let [low, high] = [0, 1].map(|end| row["interval"]["yes"][end].as_f64());
        (covered, rows) = (covered + f64::from(low < want && want < high), rows + 1.0);
    }
    assert_eq!(rows, 900.0);
    assert_close(covered / rows, 0.95, 0.025);
}

/// The `sh` blocks of the tutorial, run in turn in an empty folder.
#[test]
fn the_tutorial_ends_with_an_alert() {
    let folder = Folder::new();
    let page = std::fs::read_to_string("docs/tutorial.md").unwrap();
    let script = String::from_iter(
        page.split("```sh").skip(1).map(|rest| rest.split("```").next().unwrap()),
    );
    let binaries = std::path::Path::new(crate::support::BINARY).parent().unwrap().display();
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-ec", &script])
        .current_dir(folder.path(""))
        .env("PATH", format!("{binaries}:{}", std::env::var("PATH").unwrap()));
    let output = shell.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert_has(
        &String::from_utf8_lossy(&output.stdout),
        &["false a day", "ALERT failing raised", "late: true"],
    );
}

#[test]
fn a_value_that_was_never_seen_moves_no_belief() {
    let folder = Folder::new();
    let rows = "no,idle\n".repeat(30) + "yes,hot\nno,busy\n";
    let data = folder.file("data.csv", format!("fault,mode\n{}", rows.repeat(20)));
    let model = folder.file("m.toml", beliefd(&["init", &data, "--label", "fault"], "").stdout);
    let replies = beliefd(&["run", &model], "{\"mode\":\"idel\"}\n{\"mode\":null}").replies();
    let [typo, none] = [0, 1].map(|at| replies[at]["beliefs"]["fault"]["yes"].as_f64().unwrap());
    assert!((typo / none - 1.0).abs() < 0.01, "{typo} against {none}");
}

#[test]
fn score_says_in_every_format_how_many_rows_were_rejected() {
    let folder = Folder::new();
    let events = "{\"occupied\":\"yes\",\"motion\":true}\n{\"occupied\":\"yse\"}\n".repeat(3);
    let (events, page) = (folder.file("events", events), folder.path("page"));
    let run =
        |option: &[&str]| beliefd(&[&["score", "config/room.toml", &events], option].concat(), "");
    assert_eq!(run(&["--json"]).replies()[0]["rejected"], 3);
    assert_has(&run(&["--html", &page]).stdout, &["3 rejected"]);
    assert_has(&std::fs::read_to_string(page).unwrap(), &["3 rejected"]);
}
