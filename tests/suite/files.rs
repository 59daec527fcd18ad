//! One log as loggers, dashboards and devices write it. Each form must give what the clean one does.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Finished, Folder, Session, assert_error, assert_has, beliefd};

/// Each row's time, heat and fault.
fn rows() -> Vec<[String; 3]> {
    let mut random = Rng::with_seed(1);
    let row = |at: usize| {
        let is_faulty = at % 16 > 11;
        let heat = random.u32(..200) + if is_faulty { 150 } else { 0 };
        let time = format!("2026-01-{:02} {:02}:00:00", 1 + at / 24, at % 24);
        [
            time,
            format!("{:.1}", f64::from(heat) / 10.0),
            (if is_faulty { "yes" } else { "no" }).into(),
        ]
    };
    (0..400).map(row).collect()
}

/// The rows, each in a pattern that has T, H and F for its cells.
fn body(pattern: &str, rows: &[[String; 3]]) -> String {
    let cell = |row: &[String; 3], letter| {
        "THF".find(letter).map_or(String::from(letter), |at| row[at].clone())
    };
    rows.iter()
        .flat_map(|row| pattern.chars().chain(['\n']).map(move |letter| cell(row, letter)))
        .collect()
}

fn with_file(
    name: &str,
    text: impl AsRef<[u8]>,
    work: impl FnOnce(&Folder, &str) -> Finished,
) -> Finished {
    let folder = Folder::new();
    std::fs::write(folder.path(name), text).unwrap();
    work(&folder, &folder.path(name))
}

fn init(name: &str, text: impl AsRef<[u8]>) -> Finished {
    with_file(name, text, |_, file| beliefd(&["init", file, "--label", "fault"], ""))
}

/// The beliefs that the file's own model gives it, and its log loss.
fn results(name: &str, text: impl AsRef<[u8]>, options: &[&str]) -> Vec<Value> {
    let mut loss = Value::Null;
    let run = with_file(name, text, |folder, file| {
        let done = |arguments: &[&str]| {
            let done = beliefd(&[arguments, options].concat(), "");
            assert_eq!(done.status, 0, "{name}: {arguments:?}: {}", done.stderr);
            done
        };
        let model = folder.file("model.toml", done(&["init", file, "--label", "fault"]).stdout);
        loss = done(&["score", &model, file, "--json"]).replies()[0]["log_loss"].take();
        done(&["run", &model, file])
    });
    run.replies().iter_mut().map(|reply| reply["beliefs"].take()).chain([loss]).collect()
}

#[test]
fn every_form_gives_the_clean_files_results() {
    let rows = rows();
    let (clean, (first, second)) = (body("T,H,F", &rows), rows.split_at(150));
    let want = results("clean.csv", format!("time,heat,fault\n{clean}"), &[]);
    let objects = Vec::from_iter(rows.iter().map(|[time, heat, fault]| json!({"time": time, "heat": heat.parse::<f64>().unwrap(), "fault": fault})));
    let annotation = "#datatype,dateTime,double,string\n#default,,,\n";
    let day_first = rows.iter().map(|[time, heat, fault]| {
        format!("{}/01/2026 {},{heat},{fault}\n", &time[8..10], &time[11..])
    });
    let forms = [
        ("table.txt", format!("time,heat,fault\n{clean}")),
        ("units.csv", format!("time,heat,fault\n{}", body("T,H °C,F", &rows))),
        ("commas.csv", format!("time;heat;fault\n{}", body("T;H%;F", &rows).replace('.', ","))),
        ("wide.csv", format!("time,heat,fault\n{}", clean.replacen(".5,", ".５,", 1))),
        ("apostrophes.csv", format!("time,heat,fault\n{}", body("T,'H,F", &rows))),
        (
            "station.dat",
            format!(
                "\"TOA5\",\"Site\",\"CR6\",\"7\",\"Std\",\"CPU\",\"1\",\"Hour\"\n\"TIMESTAMP\",\"heat\",\"fault\"\n\"TS\",\"Deg C\",\"\"\n\"\",\"Avg\",\"Smp\"\n{clean}"
            ),
        ),
        (
            "hobo.csv",
            format!(
                "\"Plot Title: Cellar\"\n\"Date Time, GMT+00:00\",\"Temp, °F (S/N: 1)\",\"fault\"\n{clean}"
            ),
        ),
        ("totals.csv", format!("time,heat,fault\n{clean}Total,3600.5,\nAverage:,9,\n")),
        (
            "comments.csv",
            format!(
                "# time,heat,fault\n{}# restarted, twice, today\n#end\n{}",
                body("T,H,F", first),
                body("T,H,F", second)
            ),
        ),
        (
            "tables.csv",
            format!(
                "{annotation},time,heat,fault\n{}\n{annotation},fault,time,site,heat\n{}",
                body(",T,H,F", first),
                body(",F,T,x,H", second)
            ),
        ),
        (
            "tabs.tsv",
            format!(
                "time\t\theat\tfault\n{}{}",
                body("T\tH\t\tF", first),
                body("T\t\tH\t\t\tF", second)
            ),
        ),
        ("dates.csv", format!("time,heat,fault\n{}", String::from_iter(day_first))),
        ("array.json", serde_json::to_string_pretty(&objects).unwrap()),
        ("line.json", json!(objects).to_string()),
        ("objects.log", objects.iter().map(|object| format!("{object:#}\n")).collect()),
        ("nan.jsonl", body(r#"{"time":"T","heat":"H kW","fault":"F","spare":NaN}"#, &rows)),
    ];
    for (name, text) in forms {
        assert!(results(name, text, &[]) == want, "{name}");
    }
    let latin = format!("time,heat °C,fault\n{clean}")
        .chars()
        .map(|letter| letter as u8)
        .collect::<Vec<_>>();
    assert!(results("latin.csv", &latin, &["--encoding", "latin1"]) == want);
    assert_has(&init("latin.csv", &latin).stderr, &["--encoding"]);
}

#[test]
fn an_error_code_is_missing_but_a_zero_or_a_full_scale_is_not() {
    let holed = |filler: &str| {
        let mut rows = rows();
        rows.iter_mut().step_by(37).for_each(|row| row[1] = filler.into());
        format!("time,heat,fault\n{}", body("T,H,F", &rows))
    };
    let want = results("log.csv", holed(""), &[]);
    for code in ["-999", "-127", "65535", "6553.5", "-200"] {
        assert!(results("log.csv", holed(code), &[]) == want, "{code}");
        assert_has(
            &init("log.csv", holed(code)).stdout,
            &[&format!("in \"heat\", {code} repeats")],
        );
    }
    for reading in ["0", "35", "1023", "2000"] {
        assert!(!init("log.csv", holed(reading)).stdout.contains("error_codes"), "{reading}");
    }
}

#[test]
fn a_code_or_a_unit_belongs_to_its_field() {
    let mut session = Session::new(
        "input = { error_codes.a = -127, units.a = 'K' }\nlearn = 'off'\n\
         nodes = { a.edges = [0], b.edges = [0], c = { edges = [0], derive = 'x' } }",
    );
    let reply = session.send(json!({"a": -127, "b": -127, "x": "-3 W"}));
    assert_eq!(["a", "b", "c"].map(|node| &reply["beliefs"][node]["<0"]), [0.5, 1.0, 1.0]);
    assert_eq!(session.belief(json!({"a": "300 K"}), "a", "<0"), 0.0);
    assert_error(&session.send(json!({"a": "20 °C"})), "bad_value", &["\"°C\"", "\"K\""]);
    assert_error(&session.send(json!({"b": "1.2 K"})), "bad_value", &["multiplier"]);
}

#[test]
fn a_unit_that_changes_is_named() {
    let rows = rows();
    let text =
        format!("time,heat,fault\n{}{}", body("T,H kW,F", &rows[..2]), body("T,H W,F", &rows[2..]));
    assert_has(&init("log.csv", &text).stderr, &["\"kW\"", "\"W\"", "ambiguous"]);
    let run = with_file("log.csv", text, |folder, file| {
        beliefd(&["run", &folder.file("m.toml", "nodes.heat.edges = [9]"), file], "")
    });
    assert_error(&run.replies()[2], "bad_value", &["\"kW\"", "\"W\""]);
}

#[test]
fn nan_is_no_reading_and_an_infinity_costs_only_a_line_that_reads_it() {
    let mut session = Session::new("learn = 'off'\nnodes = { a.edges = [0], b.edges = [0] }");
    for word in ["NaN", "nan", "-nan"] {
        session.send(json!({"b": 1}));
        let reply = session.send(format!(r#"{{"a":1,"b":{word},"c":[-Infinity],"d":"\"nan"}}"#));
        assert_eq!(["a", "b"].map(|node| &reply["beliefs"][node][">=0"]), [1.0, 0.5]);
    }
    assert_error(&session.send(r#"{"a":Infinity}"#), "bad_value", &["infinite"]);
}

#[test]
fn a_stray_quote_that_takes_one_row_is_caught_and_a_note_of_two_lines_is_not() {
    let folder = Folder::new();
    let run = |rows: &str| {
        beliefd(
            &["run", &folder.file("m.toml", "nodes.a.edges = [0]"), "--csv"],
            format!("a,note\n{rows}"),
        )
        .replies()
    };
    assert_error(&run("1,\"6 inch\n2,5\" pipe\n")[0], "bad_value", &["quote"]);
    assert_error(&run("1,\"\n2,ok\n3,\"\n")[0], "bad_value", &["quote"]);
    assert_eq!(run("1,\"it leaks\nagain, badly\"\n")[0]["seq"], 1);
}

#[test]
fn senml_refuses_what_it_cannot_understand_and_keeps_units_apart() {
    let mut session = Session::new(
        "input.senml = true\nnodes = { t.edges = [0], 'pos/lat'.edges = [0], 'pos/lon'.edges = [0] }",
    );
    let mut send = |pack: Value| session.send(pack)["batch"].take();
    assert_error(&send(json!([{"n": "t", "v": 1, "bver": 11}]))[0], "bad_value", &["version"]);
    assert_error(
        &send(json!([{"n": "t", "v": 1}, {"n": "t", "v": 1, "x_": 1}]))[0],
        "bad_value",
        &["\"x_\""],
    );
    let replies =
        send(json!([{"n": "t", "bu": "Cel", "v": 1, "bver": 5}, {"n": "t", "u": "%RH", "v": 1}]));
    assert_eq!(replies[0]["seq"], 1);
    assert_error(&replies[1], "bad_value", &["Cel", "%RH"]);
    let replies =
        send(json!([{"n": "pos", "u": "lat", "v": -1}, {"n": "pos", "u": "lon", "v": 1}]));
    assert_eq!(["pos/lat", "pos/lon"].map(|node| &replies[1]["likeliest"][node]), ["<0", ">=0"]);
}

#[test]
fn commands_and_availability_are_not_devices_and_bare_payloads_are_read() {
    let mut session = Session::new(include_str!("../../config/sources/zigbee2mqtt.toml"));
    let mut send = |topic: &str| {
        session.send(json!({"topic": format!("zigbee2mqtt/{topic}"), "payload": {"occupancy": ""}}))
    };
    for topic in ["lamp/set", "lamp/get", "lamp/set/state", "lamp/availability", "bridge/info"] {
        assert_eq!(send(topic)["skipped"], true, "{topic}");
    }
    assert_eq!(send("kitchen/floor")["key"], "kitchen/floor");
    let mut session = Session::new(include_str!("../../config/sources/mosquitto.toml"));
    for (node, payload, state) in [
        ("flow", json!(3.5), "<10"),
        ("flow", json!("60"), ">=50"),
        ("valve", json!("open"), "open"),
    ] {
        assert_eq!(
            session.belief(
                json!({"topic": format!("plant/p/{node}"), "payload": payload}),
                node,
                state
            ),
            1.0
        );
    }
}

#[test]
fn a_row_of_data_is_no_comment_whatever_its_first_cell() {
    let run = with_file("log.csv", "note,a\nx,1\n# 3,2\n#4,3\n#moved, twice\n", |folder, file| {
        beliefd(&["run", &folder.file("m.toml", "nodes.a.edges = [0]"), file], "")
    });
    assert_eq!((run.status, run.replies().len()), (0, 3));
}
