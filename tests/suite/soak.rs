//! Long runs: clients, bad lines, reloads and kills against a clean run; and every feature at once.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use beliefd::engine::Limits;
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Folder, NOW, Session, beliefd, command_after, effort, tree};

const CLIENTS: usize = 24;
const KEYS: usize = 50;

/// The most lines that a client sends to one life of the server.
const ROUND: usize = 400;

/// One client's lines, for keys of its own. One in ten is bad.
fn stream(client: usize, length: usize) -> Vec<String> {
    let mut random = Rng::with_seed(client as u64);
    let line = |number: usize| {
        let mut event = json!({"key": format!("{client}/{}", random.usize(..KEYS)), "n": number});
        event["time"] = json!(1_000_000_000 + 3600 * number);
        for _ in 0..random.usize(1..4) {
            event[format!("n{}", random.usize(..6))] = json!(random.bool());
        }
        match random.u16(..1000) {
            0 => format!("{}\n", "x".repeat(5000)),
            1..50 => format!("{}\n", &event.to_string()[1..]),
            50..100 => {
                format!("{}\n", event.to_string().replace("true", "7").replace("false", "7"))
            }
            _ => format!("{event}\n"),
        }
    };
    (0..length).map(line).collect()
}

#[test]
fn the_state_after_a_soak_is_that_of_a_clean_run() {
    let (folder, mut model, length) =
        (Folder::new(), tree(6, |_| 0, 0.8, &["n0"]), 3000 * effort());
    (model["strength"], model["input"]) = (json!(10), json!({"sequence": "n"}));
    model["nodes"]["n0"]["label"] = json!(true);
    (model["nodes"]["n1"]["ttl"], model["nodes"]["n2"]["half_life"]) = (json!("60h"), json!(20));
    // `n5` depends on the order in which the clients come, so it is kept apart from the alerts.
    model["nodes"]["n5"] = json!({"states": ["yes", "no"], "shared": true});
    model["alerts"] = json!({
        "held": {"node": "n0", "state": "yes", "raise": 0.4, "hold": "40h"},
        "rate": {"node": "n0", "state": "yes", "rate_over": 0.3, "raise": 0.7},
    });
    let streams = Vec::from_iter((0..CLIENTS).map(|client| stream(client, length)));
    let query = |key| json!({"op": "query", "key": format!("{}/{}", key / KEYS, key % KEYS), "nodes": ["n0", "n1", "n5"]});
    let queries = String::from_iter((0..CLIENTS * KEYS).map(|key| format!("{}\n", query(key))));
    let (file, state) = (folder.file("model.json", &model), folder.path("state"));
    let options = [&file, "--precision", "double", "--max-line-bytes", "4000"];
    let clean = beliefd(
        &[&["run", "--emit", "none"], &options[..]].concat(),
        streams.concat().concat() + &queries,
    );

    let listen = format!("unix:{}", folder.path("socket"));
    let serve = [&["serve"], &options[..], &["--state", &state, "--listen", &listen]].concat();
    let start = || {
        Server::spawn(command_after("ulimit -d 200000", &serve).env("TOKIO_WORKER_THREADS", "2"))
    };
    // Each client sends again from its first line that had no reply.
    let answered = [const { AtomicUsize::new(0) }; CLIENTS];
    let total = || answered.iter().map(|count| count.load(Relaxed)).sum::<usize>();
    let mut random = Rng::with_seed(1);
    while total() < CLIENTS * length {
        let (mut server, kill_at) = (start(), total() + random.usize(1..CLIENTS * ROUND));
        std::thread::scope(|scope| {
            let clients = Vec::from_iter(streams.iter().zip(&answered).map(|(lines, count)| {
                let (peer, rest) = (server.connect(), &lines[count.load(Relaxed)..]);
                let text = rest[..rest.len().min(ROUND)].concat();
                scope.spawn(move || peer.pipeline(&text, |_| _ = count.fetch_add(1, Relaxed)))
            }));
            model["surprise"] = json!(model["surprise"] != true);
            folder.file("model.json", &model);
            server.signal(Signal::HUP);
            if random.bool() {
                server.wait_for("reloaded");
            }
            while total() < kill_at && !clients.iter().all(|client| client.is_finished()) {
                std::thread::sleep(Duration::from_micros(200));
            }
            server.signal(Signal::KILL);
        });
        let (status, log) = server.finish();
        assert!(status.is_none() && !log.contains("memory allocation"), "{log}");
    }

    let (server, mut soaked) = (start(), Vec::<Value>::new());
    server.connect().pipeline(&queries, |reply| soaked.push(reply.parse().unwrap()));
    let clean =
        Vec::from_iter(clean.replies().into_iter().filter(|reply| reply["error"].is_null()));
    assert_eq!([soaked.len(), clean.len()], [CLIENTS * KEYS; 2]);
    assert!(clean.iter().filter(|reply| reply["active"].is_array()).count() > KEYS);
    soaked.iter().zip(&clean).for_each(|(soaked, clean)| assert_eq!(soaked, clean));
}

/// The lines for the models in tests/models at one time, from a key in one of some `places`.
/// In sixteen hours each place is faulty for two, and stuck, silent and wild for one each.
fn everything(random: &mut Rng, places: &mut [usize], time: usize) -> Vec<Value> {
    let place = random.usize(..places.len());
    let (key, hour) = (places[place], (time / 3600 + place) % 16);
    if hour == 8 {
        return Vec::new();
    }
    let is_faulty = hour < 2;
    let fault = if is_faulty { "yes" } else { "no" };
    let event = |random: &mut Rng, time: usize| {
        let load = 70.0 * random.f64() + if is_faulty { 30.0 } else { 0.0 };
        let oil = match hour {
            1 => 60.0,
            12 => 900.0 + random.f64(),
            _ => 55.0 + 10.0 * random.f64(),
        };
        let mut either = |usual, odd| if is_faulty == (random.f64() < 0.9) { odd } else { usual };
        json!({
            "key": key, "time": time, "door": either("shut", "open"), "request": either("ok", "failed"),
            "load": load, "current": load / 10.0 + random.f64(), "oil": oil,
        })
    };
    let mut lines = vec![event(random, time)];
    match random.u16(..1000) {
        0..200 => lines[0]["fault"] = json!(fault),
        200..250 => {
            let earlier = time - random.usize(1..300);
            lines.push(event(random, earlier));
        }
        250..270 => lines.push(json!({"op": "retract", "key": key, "at": time})),
        270..290 => {
            lines.push(json!({"key": key, "time": time - 300, "end": time + 300, "fault": fault}))
        }
        290..300 => lines.push(json!({"op": "query", "key": key, "at": time - 60})),
        300..305 => lines.push(json!({"op": "accept", "key": key})),
        305..310 => {
            lines.push(json!({"op": "forget", "key": key}));
            places[place] += places.len();
        }
        _ => {}
    }
    lines
}

#[test]
fn every_feature_at_once_rejects_nothing_in_bounded_memory() {
    const HISTORY_BYTES: usize = 200_000;
    // No one model can have both `dwell` and readings that stand.
    for model in [include_str!("../models/dwelling.toml"), include_str!("../models/standing.toml")]
    {
        let limits =
            Limits { history_bytes: HISTORY_BYTES, cache_bytes: 10_000, ..Limits::default() };
        let (mut session, mut random) = (Session::with_limits(model, limits), Rng::with_seed(1));
        let (mut places, mut alerts) = (Vec::from_iter(0..16), BTreeSet::new());
        let mut times = (NOW as usize / 2..).step_by(8);
        let mut growth = |steps: usize| {
            let soak = || {
                for time in times.by_ref().take(steps) {
                    for line in everything(&mut random, &mut places, time) {
                        let reply = session.send(&line);
                        assert!(reply["error"].is_null(), "{line} gave {reply}");
                        let changes = reply["alerts"].as_array().into_iter().flatten();
                        alerts.extend(changes.map(|c| format!("{} {}", c["name"], c["state"])));
                    }
                    assert!(session.service().engine_mut().stats().history_bytes <= HISTORY_BYTES);
                }
            };
            allocation_counter::measure(soak).bytes_current
        };
        // The first part fills the history, the cache and the buffers, whose size then swings by about 70 kB.
        let [first, second] = [4000, 8000 * effort()].map(&mut growth);
        assert!(first > HISTORY_BYTES as i64 / 2 && second < 100_000, "{first}, then {second}");
        assert_eq!(alerts.len(), 2 * 6, "each is raised and cleared: {alerts:?}");
    }
}
