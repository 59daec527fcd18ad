//! The alerts on surprise, on silence and on a value that sticks.

use serde_json::{Value, json};

use crate::support::{NOW, Session, assert_close, beliefd, changes, through_restarts};

fn model(alert: Value) -> Value {
    json!({"nodes": {"x": {"family": "normal"}, "y": {"family": "normal"}}, "alerts": {"a": alert}})
}

/// A reading of each node, both within 1 of where they are said to be.
fn event(minute: u64, x: f64) -> Value {
    let noise = |step: u64| (minute * step % 21) as f64 / 10.0 - 1.0;
    json!({"time": NOW - 100_000 + 60 * minute, "x": x + noise(8), "y": noise(13)})
}

#[test]
fn a_lasting_fault_stands_until_it_is_accepted() {
    let mut lines =
        Vec::from_iter((0..300).map(|minute| event(minute, if minute < 100 { 0.0 } else { 30.0 })));
    lines.extend([json!({"op": "query"}), json!({"op": "accept"})]);
    lines.extend((300..400).map(|minute| event(minute, 30.0)));
    lines.extend((400..420).map(|minute| event(minute, 0.0)));
    let replies = through_restarts(&model(json!({"surprise_over": 8})), &lines, 101);
    let [(100..105, raised), (301, cleared), (402..407, again)] = changes(&replies)[..] else {
        panic!("{:?}", changes(&replies))
    };
    assert_eq!([&raised["readings"], &again["readings"]], [&json!(["x"]); 2]);
    assert_eq!(cleared["state"], "cleared");
    let learned = &replies[300]["estimates"][0];
    assert!(learned["count"].as_f64() <= Some(102.0), "{learned}");
}

#[test]
fn one_wild_reading_raises_nothing_and_hides_no_later_fault() {
    let mut session = Session::new(model(json!({"surprise_over": 8})));
    let x = |minute| match minute {
        100 => 1e9,
        200.. => 30.0,
        _ => 0.0,
    };
    let replies = Vec::from_iter((0..220).map(|minute| session.send(event(minute, x(minute)))));
    assert!(matches!(changes(&replies)[..], [(200..205, _)]), "{:?}", changes(&replies));
}

#[test]
fn silence_and_a_stuck_value_are_raised_on_time_and_cleared_by_a_reading() {
    for (kind, x) in [("silent", None), ("stuck", Some(0.25))] {
        let mut lines = Vec::from_iter((0..60).map(|minute| event(minute, 0.0)));
        for line in &mut lines[20..50] {
            line.as_object_mut().unwrap().remove("x");
            x.into_iter().for_each(|x| line["x"] = json!(x));
        }
        let replies = through_restarts(&model(json!({"node": "x", kind: "10m"})), &lines, 25);
        let [(raised, first), (50, last)] = changes(&replies)[..] else {
            panic!("{:?}", changes(&replies))
        };
        assert_eq!(
            (raised, &first["on"], &last["state"]),
            (29 + usize::from(x.is_some()), &json!(kind), &json!("cleared"))
        );
    }
}

#[test]
fn an_alert_that_loses_its_evidence_says_so() {
    let mut session = Session::new(
        "nodes.x = { states = ['on', 'off'], ttl = '1m' }
        nodes.y.states = ['on', 'off']
        alerts.a = { node = 'x', state = 'on', raise = 0.99, clear = 0.9 }",
    );
    session.send(json!({"x": "on"}));
    assert_eq!(session.at(90.0).send(json!({"y": "on"}))["alerts"][0]["expired"], true);
    session.send(json!({"x": "on"}));
    let mended = &session.send(json!({"x": "off"}))["alerts"][0];
    assert_eq!((&mended["state"], &mended["expired"]), (&json!("cleared"), &Value::Null));
}

#[test]
fn the_compressor() {
    let replies =
        beliefd(&["run", "config/compressor.toml", "config/compressor.jsonl"], "").replies();
    let [(150..156, alert)] = changes(&replies)[..] else { panic!("{:?}", changes(&replies)) };
    assert_eq!((&alert["name"], &alert["readings"]), (&json!("unusual"), &json!(["current"])));
}

#[test]
fn accepting_what_a_node_cannot_learn_leaves_the_alert_armed() {
    let mut model = model(json!({"surprise_over": 8}));
    model["nodes"]["x"] = json!({"family": "normal", "mean": 0, "sd": 1});
    let mut session = Session::new(model);
    let mut send = |minutes: std::ops::Range<u64>, x| {
        changes(&Vec::from_iter(minutes.clone().map(|minute| match minute {
            60 => session.send(json!({"op": "accept"})),
            _ => session.send(event(minute, x)),
        })))
        .len()
    };
    assert_eq!(
        [send(0..50, 0.0), send(50..60, 20.0), send(60..200, 20.0), send(200..210, 90.0)],
        [0, 1, 1, 1]
    );
}

#[test]
fn a_row_with_no_data_or_a_regressor_that_had_not_moved_misleads_nothing() {
    let mut model = model(json!({"surprise_over": 8}));
    model["nodes"]["mode"] = json!({"states": ["run", "purge"]});
    model["nodes"]["x"] = json!({"family": "normal", "parents": ["mode"], "follows": "load"});
    let mut session = Session::new(model);
    let replies = Vec::from_iter((0..120).map(|minute| {
        let load = if minute < 20 { 0 } else { 50 + minute % 5 };
        let mut line = event(minute, load as f64 + if minute < 100 { 0.0 } else { 30.0 });
        (line["mode"], line["load"]) = (json!("run"), json!(load));
        session.send(line)
    }));
    assert!(matches!(changes(&replies)[..], [(100..105, _)]), "{:?}", changes(&replies));
    assert_eq!(session.send(json!({"op": "reset"}))["alerts"][0]["state"], "cleared");
}

#[test]
fn wild_readings_among_the_first_are_taken_back() {
    for wild in [&[(0, 1e30)][..], &[(2, -999.0)], &[(4, 400.0)], &[(0, -200.0), (1, -200.0)]] {
        let x = |minute| wild.iter().find(|(at, _)| *at == minute).map_or(0.0, |(_, x)| *x);
        let all = (0..100).map(|minute| event(minute, x(minute)));
        let tame =
            all.clone().zip(0..).filter(|(_, minute)| x(*minute) == 0.0).map(|(event, _)| event);
        let ending = || {
            [json!({"op": "query"})].into_iter().chain((100..110).map(|minute| event(minute, 30.0)))
        };
        let model = model(json!({"surprise_over": 8}));
        let replies = through_restarts(&model, &Vec::from_iter(all.chain(ending())), 60);
        let [(101..106, _)] = changes(&replies)[..] else {
            panic!("{wild:?}: {:?}", changes(&replies))
        };

        let mut clean = Session::new(&model);
        let expected = Vec::from_iter(tame.chain(ending()).map(|line| clean.send(line)));
        for (node, field) in
            itertools::iproduct!([0, 1], ["/count", "/mean/mean", "/mean/variance"])
        {
            let of =
                |reply: &Value| reply["estimates"][node].pointer(field).unwrap().as_f64().unwrap();
            assert_close(of(&replies[100]), of(&expected[100 - wild.len()]), 1e-6);
        }
    }
}

#[test]
fn a_machine_that_is_seldom_on_is_not_wild() {
    let mut session = Session::new(model(json!({"surprise_over": 10})));
    let levels = [0, 0, 12, 0, 0].into_iter().chain([0, 0, 0, 14, 11, 0, 0, 0, 0, 0].repeat(10));
    let line = |(x, minute): (u8, u64)| json!({"time": NOW - 100_000 + 60 * minute, "x": x});
    let replies = Vec::from_iter(levels.zip(0..).map(|event| session.send(line(event))));
    assert!(changes(&replies).is_empty());
    assert_eq!(replies[104]["estimates"][0]["count"], 105);
}
