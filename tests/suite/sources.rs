//! The recipes in config/sources, and tables as people save them.

use serde_json::{Value, json};

use crate::support::{Folder, Session, assert_error, assert_has, beliefd};

fn recipe(name: &str, extension: &str) -> Vec<Value> {
    let [model, events] =
        ["toml", extension].map(|extension| format!("config/sources/{name}.{extension}"));
    let run = beliefd(&["run", &model, &events], "");
    assert_eq!(run.status, 0, "{}{}", run.stdout, run.stderr);
    run.replies()
}

#[test]
fn rtl_433_counts_a_packet_once_and_skips_the_neighbours() {
    let replies = recipe("rtl_433", "jsonl");
    assert_eq!(
        [&replies[1]["duplicate"], &replies[2]["duplicate"], &replies[3]["skipped"]],
        [true; 3]
    );
    assert_eq!(
        (&replies[4]["key"], &replies[4]["estimates"][0]["counts"]["<3"]),
        (&json!("Acme-Tower/412/B"), &json!(3))
    );
}

#[test]
fn keys_and_nodes_come_from_topics() {
    let reply = &recipe("zigbee2mqtt", "jsonl")[1];
    assert_eq!(
        (&reply["key"], &reply["likeliest"]),
        (&json!("Back Porch"), &json!({"motion": "on", "battery": "<20"}))
    );
    let reply = &recipe("mosquitto", "jsonl")[2];
    assert_eq!(
        (&reply["key"], &reply["likeliest"]),
        (&json!("p3"), &json!({"flow": "<10", "valve": "shut"}))
    );
}

#[test]
fn tasmota_nulls_withdraw_and_1970_does_no_harm() {
    let beliefs = &recipe("tasmota", "jsonl")[1]["beliefs"];
    assert_eq!([&beliefs["temperature"]["18..24"], &beliefs["humidity"]["<60"]], [1.0, 0.33333334]);
}

#[test]
fn a_batch_or_a_pack_gets_one_line_in_reply() {
    let batch = &recipe("telegraf", "jsonl")[1]["batch"];
    assert_eq!(
        (&batch[0]["skipped"], &batch[1]["likeliest"]["amps"]),
        (&json!(true), &json!(">=6"))
    );
    let last = &recipe("senml", "jsonl")[0]["batch"][1];
    assert_eq!(
        (&last["key"], &last["likeliest"]),
        (&json!("p3"), &json!({"amps": "2..6", "running": "yes"}))
    );
}

#[test]
fn home_assistant_learns_from_how_long_states_last() {
    let replies = recipe("home_assistant", "jsonl");
    assert_eq!(replies[2]["skipped"], true);
    assert_eq!(replies[4]["estimates"][0]["counts"], json!({"on": 3, "off": 7}));
    assert_ne!(replies[4]["beliefs"]["sensor.hall_lux"][">=50"], 1.0);
}

#[test]
fn a_spreadsheet() {
    let estimates = &recipe("spreadsheet", "csv")[2]["estimates"];
    assert_eq!(
        [&estimates[0]["counts"], &estimates[1]["counts"]],
        [&json!({"<40": 2, ">=40": 2}), &json!({"0": 2, "1": 2})]
    );
}

#[test]
fn more_words_can_mean_no_reading() {
    let mut session =
        Session::new("input.missing = ['--', -999]\nnodes.a = { edges = [0], table = [0.5, 0.5] }");
    for value in [json!("--"), json!(-999)] {
        session.send(json!({"a": 1}));
        assert_eq!(session.belief(json!({"a": value}), "a", "<0"), 0.5);
    }
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_replies() {
    let run = |text: &str| beliefd(&["run", "config/room.toml", "--csv"], text);
    let clean = run("light,motion\n99.5,on\n,off\n");
    assert_eq!(
        clean.stdout,
        beliefd(
            &["run", "config/room.toml"],
            "{\"light\":99.5,\"motion\":1}\n{\"light\":null,\"motion\":0}"
        )
        .stdout
    );
    for text in [
        "\u{feff}Light; Motion\r\n99,5;TRUE\r\n;\r\n?;FALSE",
        "Week 3\n\nlight\tmotion\tnote\n99.5\ton\t\"two\nlines\"\nNA\toff\t\n",
        "sep=|\nlight|motion\n99.5|on\n|off\n",
        "\"light\",\"motion\"\n\"1\",99.5,\"on\"\n\"2\",NA,\"off\"\n",
    ] {
        assert_eq!(run(text).stdout, clean.stdout, "{text:?}");
    }
}

#[test]
fn what_is_ambiguous_in_a_table_is_named_with_its_line() {
    let run = |model: &str, text| beliefd(&["run", model, "--csv"], text);
    let replies = run("config/room.toml", "light,motion\n\n\"1,234\",on\n5\n").replies();
    assert_error(&replies[0], "bad_value", &["--decimal"]);
    assert_eq!([&replies[0]["error"]["line"], &replies[1]["error"]["line"]], [3, 4]);
    let folder = Folder::new();
    let timed = folder.file("model.toml", "nodes.a = { edges = [1], ttl = '1h' }");
    assert_error(
        &run(&timed, "time,a\n01/03/2026 08:15,1\n").replies()[0],
        "bad_time",
        &["time_format"],
    );
    assert_has(&run(&timed, "x,y\n1,2\n").stderr, &["no header"]);
}

#[test]
fn rows_that_would_spoil_a_replay_are_rejected_or_put_in_their_place() {
    let folder = Folder::new();
    let model = folder.file("m.toml", "count_per = '10m'\nnodes.c.states = ['a', 'b']");
    let run = |rows: &str| beliefd(&["run", &model, "--csv"], format!("time,c\n{rows}"));
    let gap = run("2026-01-01T00:00Z,a\n,a\n2026-01-01T02:00Z,b\n");
    assert_eq!(gap.replies()[1]["error"]["code"], "bad_time");
    assert_eq!(gap.replies()[2]["estimates"][0]["counts"]["a"], 13);

    let newest_first =
        String::from_iter((10..40).rev().map(|minute| format!("2026-01-01T00:{minute}Z,a\n")));
    crate::support::assert_close(
        run(&newest_first).replies()[29]["estimates"][0]["counts"]["a"].clone(),
        3.9,
        1e-12,
    );
    let quotes = beliefd(&["run", &model, "--csv"], "c,note\na,\"6 inch\nb,x\nb,5\" pipe\na,z\n");
    assert!(quotes.stdout.contains("a quote takes the next 2 rows") && quotes.status == 1);
}
