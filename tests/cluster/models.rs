//! Changing a cluster's model, against one process that is given the same edit.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fleet::{COIN, FEW, Fleet, HEADS};
use crate::support::programs::eventually;
use crate::support::{assert_has, beliefd};

const OLD: &str = r#"
nodes.coin.states = ["heads", "tails"]
nodes.weather = { states = ["wet", "dry"], shared = true }
nodes.heat.edges = [50]
"#;
const NEW: &str = r#"
nodes.door.states = ["open", "shut"]
nodes.weather = { states = ["snow", "dry", "wet"], shared = true }
nodes.coin = { states = ["tails", "heads"], counts = [7, 9] }
nodes.heat.edges = [80]
"#;

/// They have times, since `run` otherwise keeps no history to relearn from.
fn events(range: std::ops::Range<usize>, more: &str) -> String {
    let event = |n: usize| {
        let (coin, weather) = (["heads", "tails"][n % 3 / 2], ["wet", "dry"][n % 5 / 4]);
        format!(
            "{{\"key\":{},\"coin\":\"{coin}\",\"weather\":\"{weather}\",\"heat\":{n},\"time\":{}{more}}}\n",
            n % 7,
            1_700_000_000 + n
        )
    };
    range.map(event).collect()
}

#[test]
#[ignore = "needs nats-server"]
fn what_was_learned_is_carried_over_by_the_rules_of_one_server() {
    let fleet = Fleet::new(3, OLD);
    let (url, state) = (fleet.servers.url(), fleet.folder.path("state"));
    let alone = |text: &str| {
        beliefd(&["run", &fleet.model, "--state", &state, "--reset", "heat"], text).replies()
    };
    let both =
        |text: &str| assert_eq!(beliefd(&["send", &url], text).replies().len(), alone(text).len());
    let worker = fleet.worker(&FEW);
    both(&events(0..50, ""));
    worker.stop();
    // These are in no snapshot when their worker dies.
    let worker = fleet.worker(&[]);
    both(&events(50..100, ""));
    worker.signal(Signal::KILL);

    fleet.folder.file("model.toml", NEW);
    let refused = beliefd(&["serve", &fleet.model, "--nats", &url], "");
    assert_eq!(refused.status, 2);
    assert_has(&refused.stderr, &["\"heat\" has other bins", "--reset heat"]);
    // An event that waits in the log is for the new model.
    fleet.publish("0", "waiting", r#"{"door":"open","time":1700000100}"#);
    alone(r#"{"key":0,"door":"open","time":1700000100}"#);
    let start = || fleet.worker(&["--reset", "heat"]);
    let workers = std::thread::scope(|scope| {
        [(); 2].map(|()| scope.spawn(start)).map(|worker| worker.join().unwrap())
    });
    both(&events(100..130, r#","door":"shut""#));

    let agree = || {
        for key in 0..7 {
            let mut wanted = alone(&json!({"op": "query", "key": key}).to_string()).remove(0);
            eventually(&format!("{key} is as in one process"), || {
                let reply: Value = fleet.request(&format!("query.{key}"), "");
                wanted["seq"] = reply["seq"].clone();
                (reply == wanted).then_some(())
            });
        }
    };
    agree();
    workers.into_iter().for_each(|worker| drop(worker.stop()));
    let _worker = fleet.worker(&["--max-keys", "100"]);
    agree();
    assert_eq!(fleet.outputs().iter().map(|output| output.lines.len()).sum::<usize>(), 131);
}

#[test]
#[ignore = "needs nats-server"]
fn a_worker_that_slept_through_a_change_stops() {
    let fleet = Fleet::new(1, COIN);
    let mut old = fleet.worker(&FEW);
    fleet.publish("a", "1", HEADS);
    eventually("it is counted", || (fleet.heads("a") == 2).then_some(()));
    old.signal(Signal::STOP);
    fleet.folder.file("model.toml", format!("{COIN}\nnodes.coin.counts = [10, 10]"));
    let _new = fleet.worker(&[]);
    fleet.publish("a", "2", HEADS);
    old.signal(Signal::CONT);
    old.wait_for("changed while this worker was away");
    assert_eq!(old.finish().0, Some(2));
    eventually("both are counted", || (fleet.heads("a") == 12).then_some(()));
    assert_eq!(fleet.outputs()[1].lines[0]["estimates"][0]["counts"]["heads"], 12);
}
