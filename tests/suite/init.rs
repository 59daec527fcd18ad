//! What `init` finds in logs whose truth is known: derived inputs, long logs, keys and no labels.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Folder, NOW, assert_close, assert_has, beliefd};

fn init(arguments: &[&str]) -> String {
    let made = beliefd(&[&["init"], arguments].concat(), "");
    assert_eq!(made.status, 0, "{}", made.stderr);
    made.stdout
}

fn score(folder: &Folder, model: &str, arguments: &[&str]) -> Value {
    let model = folder.file("model.toml", model);
    crate::support::score(&[&[&*model], arguments].concat())
}

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

/// Rows in which a fault is too much torque times speed, beside a measurement that is no use.
fn machine(seed: u64) -> Vec<Value> {
    let mut random = Rng::with_seed(seed);
    let row = |_| {
        let [torque, speed, hum] = [(); 3].map(|()| 1.0 + 9.0 * random.f64());
        json!({"torque": torque, "speed": speed, "hum": hum, "fault": torque * speed > 50.0})
    };
    (0..3000).map(row).collect()
}

#[test]
fn a_product_is_found_and_each_run_writes_the_same_model() {
    let folder = Folder::new();
    let log = folder.file("log", lines(machine(1)));
    let model = init(&[&log, "--label", "fault"]);
    assert_has(&model, &["torque * speed", "A product"]);
    assert!(!model.contains("[nodes.hum]") && !model.contains("change("), "{model}");
    assert_eq!(model, init(&[&log, "--label", "fault"]));
    let report = score(&folder, &model, &[&folder.file("later", lines(machine(2)))]);
    assert_close(report["accuracy"].clone(), 1.0, 0.005);
}

#[test]
fn shuffled_labels_yield_no_sensors() {
    let folder = Folder::new();
    for seed in 0..5 {
        let mut rows = machine(seed);
        let mut labels = Vec::from_iter(rows.iter().map(|row| row["fault"].clone()));
        Rng::with_seed(seed).shuffle(&mut labels);
        for (at, (row, label)) in (NOW..).step_by(600).zip(rows.iter_mut().zip(labels)) {
            (row["fault"], row["time"]) = (label, at.into());
        }
        let log = folder.file("log", lines(rows));
        let model = init(&[&log, "--label", "fault", "--labels-continue"]);
        assert_eq!(model.matches("[nodes.").count(), 1, "{model}");
    }
}

#[test]
fn the_last_label_is_used_only_if_labels_continue() {
    let (folder, mut random, mut wet) = (Folder::new(), Rng::with_seed(5), false);
    let rows = (0..3000).map(|at| {
        wet ^= random.u8(..20) == 0;
        json!({"time": NOW + 60 * at, "hum": random.f64() + 0.3 * f64::from(wet), "wet": wet})
    });
    let log = folder.file("log", lines(rows));
    assert!(!init(&[&log, "--label", "wet"]).contains("previous(wet)"));
    let model = init(&[&log, "--label", "wet", "--labels-continue"]);
    assert_has(&model, &["previous(wet)"]);
    assert!(score(&folder, &model, &[&log])["accuracy"].as_f64() > Some(0.94));
}

/// A home's changes as Home Assistant exports them, entity by entity, and the spans of being in. The
/// lamp follows a second later, and the wind has nothing to do with it.
fn home(seed: u64) -> (String, Vec<[u64; 2]>) {
    let (mut random, mut time, mut rows, mut spans) = (Rng::with_seed(seed), NOW, vec![], vec![]);
    for _ in 0..150 {
        let span = [time, time + random.u64(600..7200)];
        time = span[1] + random.u64(600..7200);
        for (at, state, lux) in [(span[0], "on", 300), (span[1], "off", 0)] {
            rows.push(("input_boolean.home", at, state.to_owned()));
            rows.push(("sensor.lux", at + 1, (lux + random.u32(..50)).to_string()));
            rows.push(("sensor.wind", at + random.u64(..600), random.u8(..40).to_string()));
        }
        spans.push(span);
    }
    rows.sort();
    let row = |(entity, at, state): (&str, u64, String)| {
        format!("{entity},{state},{}\n", jiff::Timestamp::from_second(at as i64).unwrap())
    };
    (
        "entity_id,state,last_changed\n".to_owned() + &String::from_iter(rows.into_iter().map(row)),
        spans,
    )
}

#[test]
fn one_sensor_a_line_is_read_and_scored_by_time() {
    let folder = Folder::new();
    let model = init(&[&folder.file("log.csv", home(1).0), "--label", "input_boolean.home"]);
    assert_has(&model, &["count_per", "[nodes.\"sensor.lux\"]"]);
    assert!(!model.contains("[nodes.\"sensor.wind\"]"), "{model}");
    let later = folder.file("later.csv", home(2).0);
    let report = score(&folder, &model, &[&later]);
    assert_eq!((&report["weighed_by"], &report["rejected"]), (&json!("time"), &json!(0)));
    assert_close(report["accuracy"].clone(), 1.0, 0.001);
    assert!(
        score(&folder, &model, &[&later, "--weigh", "events"])["accuracy"].as_f64() < Some(0.1)
    );
}

#[test]
fn labels_may_come_from_a_second_file_as_points_or_intervals() {
    let (folder, (log, spans)) = (Folder::new(), home(3));
    let readings = log.lines().filter(|line| !line.starts_with("input_boolean"));
    let readings =
        folder.file("log.csv", String::from_iter(readings.map(|line| format!("{line}\n"))));
    let points = spans.iter().map(|[from, to]| format!("{from},in\n{to},out\n"));
    let intervals = spans.windows(2).map(|pair| {
        let ([from, to], next) = (pair[0], pair[1][0]);
        format!("{from},{to},in\n{to},{next},out\n")
    });
    let points = format!("time,where\n{}", String::from_iter(points));
    for labels in [points, format!("start,end,where\n{}", String::from_iter(intervals))] {
        let labels = folder.file("labels.csv", labels);
        let model = init(&[&readings, &labels, "--label", "where"]);
        let report = score(&folder, &model, &[&readings, &labels, "--learn", "off"]);
        assert_close(report["accuracy"].clone(), 1.0, 0.002);
    }
}

#[test]
fn keys_learn_their_own_tables_only_where_they_differ() {
    let folder = Folder::new();
    for differ in [false, true] {
        let mut random = Rng::with_seed(7);
        let rows = (0..4000).map(|at| {
            let (fault, is_flipped) = (random.bool(), differ && at % 2 == 1);
            let lamp = fault ^ is_flipped ^ (random.u8(..10) == 0);
            json!({"device": format!("d{}", at % 10), "lamp": lamp, "fault": fault})
        });
        let log = folder.file("log", lines(rows));
        let model = init(&[&log, "--label", "fault", "--labels-continue"]);
        assert_eq!(model.contains("Keys differ"), differ, "{model}");
        assert_close(score(&folder, &model, &[&log])["accuracy"].clone(), 0.9, 0.02);
    }
}

#[test]
fn with_no_label_a_fault_raises_an_alert_that_is_judged_by_a_truth_column() {
    let (folder, mut random, mut level) = (Folder::new(), Rng::with_seed(9), 0.0);
    let mut row = |at: u64| {
        let is_broken = (1500..1700).contains(&at);
        level += random.f64() - 0.5;
        let flow = level + if is_broken { 8.0 * random.f64() } else { 0.0 };
        json!({"time": NOW + at, "flow": flow, "heat": random.f64(), "broken": is_broken})
    };
    let first = folder.file("first", lines((0..1000).map(&mut row)));
    let later = folder.file("later", lines((1000..2500).map(&mut row)));
    let model = init(&[&first, "--ignore", "broken"]);
    assert_has(&model, &["previous(flow)", "surprise_over"]);
    assert!(!model.contains("previous(heat)"), "{model}");
    let alert = score(&folder, &model, &[&later, "--truth", "broken"])["alerts"][0].clone();
    assert_eq!((&alert["hits"], &alert["false_alarms"]), (&json!(1), &json!(0)), "{alert}");
    assert!(
        alert["delay_events"].as_u64() < Some(10) && alert["f1"].as_f64() > Some(0.85),
        "{alert}"
    );
    assert_has(
        &score(&folder, &model, &[&later, "--truth", "broken=yse"])["warnings"].to_string(),
        &["never holds"],
    );
    let replies = beliefd(&["run", &folder.path("model.toml"), &later], "").stdout;
    assert!(replies.len() < 1500 * 150, "{}", replies.lines().next().unwrap());
}

#[cfg(feature = "mqtt")]
#[test]
#[ignore = "needs mosquitto"]
fn a_model_from_an_export_serves_home_assistant_over_mqtt() {
    use crate::support::mosquitto::Mosquitto;
    use crate::support::server::Server;
    let (folder, broker) = (Folder::new(), Mosquitto::start(""));
    let model = init(&[&folder.file("log.csv", home(1).0), "--label", "input_boolean.home"]);
    let (model, url) = (folder.file("home.toml", model), broker.url());
    let topic = ["--mqtt-topic", "homeassistant/{node}/{node}/state", "--mqtt-discovery"];
    let mut server = Server::start(
        &[&[&model, "--ephemeral", "--listen", "tcp:127.0.0.1:0", "--mqtt", &url], &topic[..]]
            .concat(),
    );
    server.wait_for("subscribed to");
    let mut out = broker.subscribe("#");
    broker.publish("homeassistant/sensor/wind/state", &["-s"], "12");
    broker.publish("homeassistant/sensor/lux/state", &["-s"], "320");
    out.expect("beliefd/home/beliefs", r#""input_boolean.home":"on""#);
    assert!(!server.stop().contains("rejected"));
}

#[test]
fn labels_that_come_only_on_change_stand_for_the_rows_between() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(4));
    let is_faulty = |at: u64| at % 100 >= 80;
    let rows = (0..3000)
        .map(|at| json!({"time": NOW + 60 * at, "heat": random.f64() + f64::from(is_faulty(at))}));
    let changes = (0..3000).filter(|at| at % 100 == 0 || at % 100 == 80);
    let labels = folder.file(
        "labels",
        lines(changes.map(|at| json!({"time": NOW + 60 * at, "fault": is_faulty(at)}))),
    );
    let log = folder.file("log", lines(rows));
    let model = init(&[&log, &labels, "--label", "fault"]);
    let report = score(&folder, &model, &[&log, &labels]);
    assert_close(report["baseline"]["accuracy"].clone(), 0.8, 0.01);
    assert_close(report["accuracy"].clone(), 1.0, 0.001);
}
