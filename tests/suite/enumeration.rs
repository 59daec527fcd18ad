//! Random models and streams, against brute force.

use std::collections::BTreeMap;

use beliefd::engine::Limits;
use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::generate::{Model, times};
use crate::support::oracle::Oracle;
use crate::support::{Folder, Session, beliefd};

/// Whether `got` has all that `want` has. Below the top level it must have nothing more.
fn agrees(want: &Value, got: &Value, top: bool) -> bool {
    match (want, got) {
        (Value::Object(want), Value::Object(got)) => {
            (top || want.len() == got.len())
                && want.iter().all(|(name, want)| {
                    let got = got.get(name).unwrap_or(&Value::Null);
                    match want.as_f64().zip(got.as_f64()).filter(|_| name == "level") {
                        // The oracle's moments of silence are only good to a microsecond.
                        Some((want, got)) => (want - got).abs() < 1e-7,
                        None => agrees(want, got, name == "error"),
                    }
                })
        }
        (Value::Array(want), Value::Array(got)) => {
            want.len() == got.len() && want.iter().zip(got).all(|(a, b)| agrees(a, b, false))
        }
        (Value::Number(want), Value::Number(got)) => {
            (want.as_f64().unwrap() - got.as_f64().unwrap()).abs() < 1e-10
        }
        _ => want == got,
    }
}

/// Turns lists into objects, whose order does not matter.
fn key_lists(reply: &mut Value) {
    for alert in reply.get_mut("alerts").and_then(Value::as_array_mut).into_iter().flatten() {
        alert.as_object_mut().unwrap().remove("expired");
    }
    if let Some(ranking) = reply["next"].as_array() {
        assert!(ranking.is_sorted_by(|a, b| a["bits"].as_f64() >= b["bits"].as_f64()));
        reply["next"] = ranking
            .iter()
            .map(|item| (item["node"].as_str().unwrap(), item["bits"].clone()))
            .collect();
    }
    let Some(estimates) = reply["estimates"].as_array() else { return };
    let keyed = Value::from_iter(estimates.iter().map(|row| {
        let given: BTreeMap<String, String> = serde_json::from_value(row["given"].clone()).unwrap();
        (format!("{} {given:?}", row["node"].as_str().unwrap()), row["counts"].clone())
    }));
    assert_eq!(keyed.as_object().unwrap().len(), estimates.len(), "each row is listed once");
    reply["estimates"] = keyed;
}

/// A random model, and random lines that each have the reply that they must get.
struct Case {
    seed: u64,
    model: Value,
    lines: Vec<(Value, Value)>,
}

impl Case {
    fn new(seed: u64, most_parents: usize, keys: u32, timed: bool) -> Self {
        let mut random = Rng::with_seed(seed);
        let worlds = random.choice(&[4.0, 30.0, 200.0, 2000.0][..if timed { 3 } else { 4 }]);
        let model = Model::network(&mut random, *worlds.unwrap(), most_parents);
        let model = if timed { model.with_time(&mut random) } else { model };
        let (json, mut oracle) = (model.json(), Oracle::new(model));
        let line = |time| {
            let (line, key) = (oracle.model.line(&mut random), random.u32(..=keys).checked_sub(1));
            let mut text = oracle.model.line_json(&line, key);
            text["time"] = json!(timed.then_some(time));
            (text, oracle.answer(&line, key, time))
        };
        Self { seed, model: json, lines: times(seed).take(60).map(line).collect() }
    }

    fn check(&self, at: usize, mut got: Value) {
        let (Self { seed, .. }, (text, want)) = (self, &self.lines[at]);
        key_lists(&mut got);
        assert!(agrees(want, &got, true), "seed {seed}: {text}\nwant {want}\n got {got}");
    }

    /// The model with one of some edits, none of which changes what it means.
    fn edited(&self, edit: usize) -> Value {
        let mut model = self.model.clone();
        match edit % 3 {
            0 => {}
            1 => model["max_memory_mb"] = json!(100 + edit),
            _ => model["nodes"].as_object_mut().unwrap().sort_keys(),
        }
        model
    }

    fn compare(&self, limits: Limits, reloads: bool) {
        let mut session = Session::with_limits(&self.model, limits);
        for (at, (line, _)) in self.lines.iter().enumerate() {
            if reloads && at % 4 == 0 {
                session.reload(self.edited(at));
            }
            self.check(at, session.send(line));
        }
    }
}

fn compare(seeds: std::ops::Range<u64>, most_parents: usize, keys: u32, limits: Limits) {
    seeds.for_each(|seed| Case::new(seed, most_parents, keys, false).compare(limits, false));
}

#[test]
fn one_key() {
    compare(0..300, 1, 0, Limits::default());
}

#[test]
fn polytrees_loops_and_noisy_nodes() {
    compare(3000..3150, 2, 0, Limits::default());
    compare(4000..4150, 4, 2, Limits { cache_bytes: 0, ..Limits::default() });
}

#[test]
fn keys_that_each_keep_their_messages() {
    compare(1000..1100, 1, 3, Limits::default());
}

#[test]
fn keys_that_take_turns_in_one_cache() {
    compare(2000..2100, 1, 3, Limits { cache_bytes: 0, ..Limits::default() });
}

#[test]
fn time_and_alerts() {
    (5000..5300).for_each(|seed| Case::new(seed, 2, 1, true).compare(Limits::default(), false));
}

#[test]
fn time_and_alerts_through_evictions() {
    let limits = Limits { cache_bytes: 0, ..Limits::default() };
    (6000..6200).for_each(|seed| Case::new(seed, 2, 2, true).compare(limits, false));
}

#[test]
fn time_and_alerts_through_reloads() {
    (7000..7200).for_each(|seed| Case::new(seed, 2, 2, true).compare(Limits::default(), true));
}

#[test]
fn time_and_alerts_through_restarts_and_edits() {
    for seed in 8000..8040 {
        let (case, folder) = (Case::new(seed, 2, 2, true), Folder::new());
        let state = ["--state", &folder.path("state"), "--durability", "unsynced"];
        for (life, lines) in case.lines.chunks(10).enumerate() {
            let model = folder.file("model.json", case.edited(life / 2));
            let input = String::from_iter(lines.iter().map(|(line, _)| format!("{line}\n")));
            let run =
                beliefd(&[&["run", &model, "--precision=double"], &state[..]].concat(), input);
            assert_eq!(run.replies().len(), lines.len(), "{}", run.stderr);
            (10 * life..).zip(run.replies()).for_each(|(at, reply)| case.check(at, reply));
        }
    }
}
