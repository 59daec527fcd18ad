//! Workers and servers that fail in mid-stream, against one process on the same events.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::programs::eventually;
use crate::support::{Finished, Folder, beliefd, command};

/// `weather` is shared but apart from the rest, so that its lag changes no belief that is watched.
const MODEL: &str = r#"
watch = ["fault"]
strength = 10
nodes.fault = { states = ["yes", "no"], counts = [2, 3], label = true }
nodes.heat = { parents = ["fault"], edges = [60], table = { yes = [0.2, 0.8], no = [0.8, 0.2] } }
nodes.noise = { parents = ["fault"], states = ["on", "off"], table = { yes = [0.9, 0.1], no = [0.3, 0.7] } }
nodes.weather = { states = ["wet", "dry"], shared = true }
alerts.failing = { node = "fault", state = "yes", raise = 0.8 }
"#;

fn event(random: &mut fastrand::Rng, key: &str) -> String {
    let fault = random.bool();
    let mut event = json!({"key": key, "heat": random.u8(..70) + 30 * u8::from(fault), "noise": fault || random.bool()});
    match random.u8(..100) {
        0 => event["noise"] = "loud".into(),
        1 => event = json!({"op": "clear", "key": key}),
        2..30 => event["fault"] = fault.into(),
        30..60 => event["weather"] = if fault { "wet" } else { "dry" }.into(),
        _ => {}
    }
    format!("{event}\n")
}

/// A reply without what a cluster may have otherwise.
fn comparable(mut reply: Value) -> Value {
    reply.as_object_mut().unwrap().shift_remove("seq");
    if let Some(rows) = reply.get_mut("estimates").and_then(Value::as_array_mut) {
        rows.retain(|row| row["node"] != "weather");
    }
    reply
}

fn by_key<'a>(
    replies: impl Iterator<Item = &'a Value>,
    part: impl Fn(&Value) -> Value,
) -> BTreeMap<&'a str, Vec<Value>> {
    let mut keys = BTreeMap::<_, Vec<_>>::new();
    for (key, reply) in replies.filter_map(|reply| Some((reply["key"].as_str()?, reply))) {
        keys.entry(key).or_default().push(part(reply));
    }
    keys
}

#[test]
#[ignore = "needs nats-server"]
fn nothing_is_lost_or_counted_twice() {
    let mut fleet = Fleet::new(3, MODEL);
    let mut workers = Vec::from_iter((0..3).map(|_| fleet.worker(&[])));
    let balanced = |fleet: &Fleet, shares: &[usize]| {
        eventually("they rebalance", || (fleet.shares() == shares).then_some(()))
    };
    balanced(&fleet, &[6, 5, 5]);
    let mut nodes = std::mem::take(&mut fleet.servers.nodes);
    let mut sender = command(&["send", &fleet.servers.url()]).spawn().unwrap();
    let (mut stdin, done, fleet) = (sender.stdin.take().unwrap(), &AtomicBool::new(false), &fleet);

    let (batched, single, sent) = std::thread::scope(|scope| {
        let sending = scope.spawn(|| Finished::wait(sender));
        let batches = scope.spawn(move || {
            let (mut random, mut all) = (fastrand::Rng::with_seed(1), String::new());
            while !done.load(Relaxed) {
                let text = String::from_iter((0..40).map(|_| {
                    let key = format!("site.{} é", random.u16(..300));
                    event(&mut random, &key)
                }));
                stdin.write_all(text.as_bytes()).unwrap();
                all += &text;
                std::thread::sleep(Duration::from_millis(40));
            }
            all
        });
        let singles = scope.spawn(|| {
            let (mut random, mut all) = (fastrand::Rng::with_seed(2), Vec::new());
            while !done.load(Relaxed) {
                let key = format!("p{}", random.u8(..40));
                all.push(event(&mut random, &key));
                fleet.publish(&key, &format!("single-{}", all.len()), &all[all.len() - 1]);
                std::thread::sleep(Duration::from_millis(10));
            }
            all
        });
        let faults = scope.spawn(|| {
            let pause = |seconds| std::thread::sleep(Duration::from_secs(seconds));
            pause(12);
            workers.remove(0).signal(Signal::KILL);
            balanced(fleet, &[8, 8]);
            workers[0].signal(Signal::STOP);
            balanced(fleet, &[16]);
            pause(1);
            workers[0].signal(Signal::CONT);
            workers[0].wait_for("lost partition");
            balanced(fleet, &[8, 8]);
            workers.push(fleet.worker(&[]));
            balanced(fleet, &[6, 5, 5]);
            let leader =
                fleet.stream("events").cached_info().cluster.clone().unwrap().leader.unwrap();
            nodes[leader[1..].parse::<usize>().unwrap()] = None;
            pause(15);
        });
        let outcome = faults.join();
        done.store(true, Relaxed);
        outcome.unwrap();
        (batches.join().unwrap(), singles.join().unwrap(), sending.join().unwrap())
    });

    let alone = |input: &str| beliefd(&["run", &fleet.model], input).replies();
    let (got, wanted) = (sent.replies(), alone(&batched));
    assert_eq!((sent.status, got.len()), (1, wanted.len()), "{}", sent.stderr);
    for (got, wanted) in got.into_iter().zip(wanted) {
        assert_eq!(comparable(got), comparable(wanted));
    }

    let keys =
        (0..40).map(|key| format!("p{key}")).chain((0..300).map(|key| format!("site.{key} é")));
    let query = |key| {
        format!(
            "{}\n",
            json!({"op": "query", "key": key, "nodes": ["fault", "heat", "noise", "weather"]})
        )
    };
    let stream = batched + &single.concat();
    let mut wanted = alone(&(stream.clone() + &String::from_iter(keys.map(query))));
    for mut last in wanted.split_off(stream.lines().count()) {
        let key = last["key"].as_str().unwrap().to_owned();
        let subject = format!("query.{}", key.replace('.', "%2E").replace(' ', "%20"));
        eventually(&format!("{key} ends as in one process"), || {
            let reply = fleet.request(&subject, &query(key.clone()));
            last["seq"] = reply["seq"].clone();
            (reply == last).then_some(()).ok_or_else(|| eprintln!("got  {reply}\nwant {last}")).ok()
        });
    }

    let count = |kind: &'static str, outputs: &[crate::fleet::Output]| {
        Vec::from_iter(
            outputs
                .iter()
                .filter(|output| output.kind == kind)
                .flat_map(|output| output.lines.clone()),
        )
    };
    let outputs = eventually("all is answered", || {
        Some(fleet.outputs()).filter(|all| count("replies", all).len() >= wanted.len())
    });
    let (replies, alerts) = (count("replies", &outputs), count("alerts", &outputs));
    assert_eq!(replies.len(), wanted.len(), "every event has exactly one reply");
    let whole = |reply: &Value| comparable(reply.clone());
    assert!(by_key(replies.iter(), whole) == by_key(wanted.iter(), whole));
    let changes = |reply: &Value| reply["alerts"].clone();
    assert!(alerts.len() > 100);
    assert!(
        by_key(alerts.iter(), changes)
            == by_key(wanted.iter().filter(|r| r["alerts"].is_array()), changes)
    );
    for seqs in by_key(replies.iter(), |reply| reply["seq"].clone()).values() {
        assert!(seqs.is_sorted_by(|a, b| a.as_u64() < b.as_u64()));
    }
    let answers =
        outputs.iter().filter(|output| output.kind == "replies" && output.id.starts_with("single"));
    let ids = std::collections::BTreeSet::from_iter(answers.map(|output| &output.id));
    assert_eq!(ids.len(), single.len());
    workers.into_iter().for_each(|worker| drop(worker.stop()));
}

#[test]
#[ignore = "needs nats-server"]
fn late_labels_and_retractions_find_the_history_on_another_worker() {
    let (fleet, start) = (Fleet::new(1, MODEL), 1_700_000_000);
    let send = |line: &dyn Fn(u64) -> Value| {
        let lines = String::from_iter((0..400).map(|at| format!("{}\n", line(at))));
        let sent = beliefd(&["send", &fleet.servers.url()], &lines);
        assert_eq!(sent.status, 0, "{}", sent.stdout);
        (lines, sent.replies())
    };
    let first = fleet.worker(&[]);
    let (readings, _) =
        send(&|at| json!({"key": at % 7, "time": start + at, "heat": at % 90, "weather": "wet"}));
    first.stop();
    let second = fleet.worker(&[]);
    let (labels, _) = send(&|at| match (at % 2, at % 90 > 50) {
        (0, fault) => json!({"key": at % 7, "time": start + at, "fault": fault}),
        (_, fault) => {
            json!({"op": "label", "key": at % 7, "at": start + at, "readings": {"fault": fault}})
        }
    });
    second.signal(Signal::KILL);
    let third = fleet.worker(&[]);
    let (rest, got) = send(&|at| match at % 3 {
        0 => {
            json!({"op": "retract", "key": at % 7, "at": start + at, "nodes": ["heat", "weather"]})
        }
        _ => json!({"op": "query", "key": at % 7, "at": start + at, "nodes": ["fault", "heat"]}),
    });
    let folder = Folder::new();
    let want =
        beliefd(&["run", &folder.file("model.toml", MODEL)], readings + &labels + &rest).replies();
    assert!(got.into_iter().map(comparable).eq(want.into_iter().skip(800).map(comparable)));
    third.stop();
}

#[test]
#[ignore = "needs nats-server"]
fn normal_rows_add_up_and_expressions_remember_on_another_worker() {
    let fleet =
        Fleet::new(1, "nodes.step = { family = 'normal', derive = 'change(x)', shared = true }");
    let send = |x: &dyn Fn(u64) -> u64| {
        let lines =
            String::from_iter((0..21).map(|key| format!("{}\n", json!({"key": key, "x": x(key)}))));
        assert_eq!(beliefd(&["send", &fleet.servers.url()], lines).status, 0);
    };
    let first = fleet.worker(&[]);
    send(&|key| 1000 * key);
    first.stop();
    let second = fleet.worker(&[]);
    send(&|key| 1001 * key);
    let row = eventually("every partition's values are in", || {
        Some(fleet.request("query.0", "")["estimates"][0].take()).filter(|row| row["count"] == 21)
    });
    // The whole numbers from 0 to 20.
    crate::support::assert_close(row["mle"]["mean"].clone(), 10.0, 1e-9);
    crate::support::assert_close(row["mle"]["variance"].clone(), 440.0 / 12.0, 1e-9);
    second.stop();
}

#[test]
#[ignore = "needs nats-server"]
fn pools_add_up_and_a_webhook_is_told_by_the_next_owner() {
    let model = "nodes.coin = { states = ['heads', 'tails'], pooled = true }
        alerts.up = { node = 'coin', state = 'heads', raise = 0.99 }";
    let (fleet, mut receiver) = (Fleet::new(1, model), crate::support::receiver::Receiver::down());
    let url = receiver.url();
    let first = fleet.worker(&["--webhook", &url]);
    let toss = |at: u32| json!({"key": at % 20, "coin": if at.is_multiple_of(20) && at > 140 { "heads" } else { "tails" }});
    let lines = String::from_iter((0..200).chain([0]).map(|at| format!("{}\n", toss(at))));
    assert_eq!(beliefd(&["send", &fleet.servers.url()], &lines).status, 0);
    let unanswered = receiver.next();
    first.signal(Signal::KILL);
    let second = fleet.worker(&["--webhook", &url]);
    assert_eq!(receiver.next().answer("200 OK"), unanswered.body);
    assert_eq!(receiver.next().answer("200 OK")["state"], "cleared");
    let want = beliefd(&["run", &fleet.model], lines + r#"{"op":"query","key":3}"#)
        .replies()
        .pop()
        .unwrap();
    let heads = |reply: &Value| reply["estimates"][0]["prior"]["heads"].as_f64().unwrap();
    eventually("the pools agree", || {
        ((heads(&fleet.request("query.3", "")) - heads(&want)).abs() < 1e-9).then_some(())
    });
    second.stop();
    let third = fleet.worker(&["--webhook", &url]);
    fleet.publish("7", "last", crate::fleet::HEADS);
    assert_eq!(receiver.next().answer("200 OK")["key"], "7");
    third.stop();
}
