//! Normal nodes at the edges of arithmetic, in questions, and in exports.

use serde_json::{Value, json};

use crate::support::{Folder, Session, assert_close, assert_error, assert_has, beliefd, refusal};

const HEAT: &str = "surprise = true
    nodes.fault = { states = ['yes', 'no'], table = [0.1, 0.9], label = true }
    nodes.heat = { parents = ['fault'], family = 'normal', mean = { yes = 80, no = 60 }, sd = 4 }";

fn lone(values: impl IntoIterator<Item = f64>) -> Session {
    let mut session = Session::new("surprise = true\nnodes.x.family = 'normal'");
    values.into_iter().for_each(|x| _ = session.send(json!({"x": x})));
    session
}

#[test]
fn a_reading_far_out_has_its_whole_surprise() {
    let reply = Session::new(HEAT).send(json!({"heat": 400_080}));
    assert_close(reply["surprise"].clone(), 5e9 + (40.0 * std::f64::consts::TAU.sqrt()).ln(), 1e-4);
    assert_eq!(reply["beliefs"]["fault"]["yes"], 1.0);
}

#[test]
fn a_large_mean_costs_the_variance_no_digits() {
    let row = &lone((0..1000).map(|at| 1e9 + [0.01, -0.01][at % 2])).send(json!({"op": "query"}))["estimates"]
        [0];
    assert_close(row["mle"]["variance"].clone(), 1e-4, 1e-8);
}

#[test]
fn a_sensor_that_never_moved_is_not_shocked_by_its_next_step() {
    for (constant, next) in [(0.0, 1.0), (20.5, 20.6), (1013.0, 1014.0)] {
        let surprise = lone([constant; 500]).send(json!({"x": next}))["surprise"].as_f64().unwrap();
        assert!(surprise < 8.0, "{constant}: {surprise}");
    }
}

#[test]
fn the_next_value_has_the_quantiles_of_the_mixture() {
    let mut session = Session::new(HEAT);
    let next = &session.send(json!({"op": "query", "nodes": ["heat"]}))["predictions"]["heat"];
    // Half of the fault's tenth lies over 80, and next to nothing of the rest.
    assert_close(next["0.95"].clone(), 80.0, 1e-3);
    let sure = session.send(json!({"op": "query", "readings": {"fault": "no"}}));
    assert_close(sure["predictions"]["heat"]["0.95"].clone(), 60.0 + 4.0 * 1.6448536, 1e-5);
}

#[test]
fn it_is_explained_by_its_value_and_refused_where_states_are_needed() {
    let mut session = Session::new(HEAT);
    session.send(json!({"heat": 70}));
    let explained = session.send(json!({"op": "explain", "node": "fault"}));
    assert_eq!(explained["readings"][0]["value"], 70);
    assert_close(explained["lambda"]["yes"].clone(), 0.5, 1e-12);
    assert_error(&session.send(json!({"heat": "hot"})), "bad_value", &["normal node"]);
    assert_error(&session.send(json!({"op": "next", "node": "heat"})), "bad_op", &["normal node"]);
    assert_has(
        &refusal(format!("{HEAT}\nnodes.c = {{ parents = ['heat'], states = [0, 1] }}")),
        &["only be a leaf"],
    );
}

#[test]
fn an_export_goes_on_as_its_state_would_and_still_fades() {
    let folder = Folder::new();
    let text = "nodes.y = { family = 'normal', follows = 'x', half_life = 20 }
        nodes.c = { states = ['h', 't'], half_life = 20 }";
    let (model, state) = (folder.file("model.toml", text), folder.path("state"));
    let lines = |slope: u32, side| {
        String::from_iter(
            (0..50).map(|x| format!("{}\n", json!({"x": x, "y": slope * x + x % 3, "c": side}))),
        )
    };
    beliefd(&["run", &model, "--state", &state], lines(2, "h"));
    let export =
        folder.file("export.toml", beliefd(&["export", &model, "--state", &state], "").stdout);
    let [kept, exported] = [&["run", &model, "--state", &state][..], &["run", &export]]
        .map(|arguments| beliefd(arguments, lines(3, "t")).replies().pop().unwrap());
    for path in [
        "/estimates/0/counts/h",
        "/estimates/1/count",
        "/estimates/1/mean/variance",
        "/estimates/1/slopes/x",
    ] {
        let [kept, exported] =
            [&kept, &exported].map(|reply| reply.pointer(path).and_then(Value::as_f64).unwrap());
        assert_close(exported, kept, 1e-8);
    }
}

#[test]
fn what_is_simulated_has_the_rows_moments() {
    let folder = Folder::new();
    let events =
        beliefd(&["simulate", &folder.file("model.toml", HEAT), "--events", "4000"], "").replies();
    let values = Vec::from_iter(
        events
            .iter()
            .filter(|event| event["fault"] == "no")
            .map(|event| event["heat"].as_f64().unwrap() - 60.0),
    );
    let mean =
        |power| values.iter().map(|x: &f64| x.powi(power)).sum::<f64>() / values.len() as f64;
    assert_close(mean(1), 0.0, 0.3);
    assert_close(mean(2), 16.0, 1.5);
}
