//! NATS going away, and coming back with less than it had.

use std::io::Write;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::fleet::{COIN, FEW, Fleet, HEADS};
use crate::nats::Servers;
use crate::support::programs::eventually;
use crate::support::{Finished, assert_has, beliefd, command};

const ONE: [&str; 2] = ["--nats-partitions", "1"];

#[test]
#[ignore = "needs nats-server"]
fn an_outage_that_outlasts_the_duplicate_window_counts_and_answers_each_event_once() {
    let mut fleet =
        Fleet::on(Servers::configured(1, "jetstream { limits { duplicate_window: 10s } }"), COIN);
    let (worker, mut sender) =
        (fleet.worker(&[]), command(&["send", &fleet.servers.url()]).spawn().unwrap());
    let (mut stdin, lines) = (sender.stdin.take().unwrap(), 400_000);
    let sent = std::thread::scope(|scope| {
        let sending = scope.spawn(|| Finished::wait(sender));
        scope.spawn(move || {
            (0..lines).for_each(|n| {
                writeln!(stdin, "{{\"key\":{},\"coin\":\"heads\"}}", n % 100).unwrap()
            })
        });
        eventually("some are answered", || {
            (fleet.stream("replies").cached_info().state.messages > 50).then_some(())
        });
        fleet.servers.nodes.clear();
        std::thread::sleep(Duration::from_secs(14));
        fleet.servers.restart(false);
        sending.join().unwrap()
    });
    assert_eq!((sent.status, sent.stdout.lines().count()), (0, lines), "{}", sent.stderr);
    assert!((0..100).all(|key| fleet.heads(&key.to_string()) == 4001));
    assert_eq!(fleet.outputs().iter().map(|output| output.lines.len()).sum::<usize>(), lines);
    worker.stop();
}

#[test]
#[cfg(feature = "metrics")]
#[ignore = "needs nats-server"]
fn a_worker_reports_its_health_through_an_outage() {
    let mut fleet = Fleet::new(1, COIN);
    let mut worker = fleet.worker(&["--nats-partitions", "1", "--http", "127.0.0.1:0"]);
    if !worker.log.contains("listening on") {
        worker.wait_for("listening on");
    }
    worker.address =
        worker.log.split("listening on ").nth(1).unwrap().lines().next().unwrap().into();
    fleet.publish("a", "1", HEADS);
    let has = |line: &str| worker.get("/metrics").text.contains(line).then_some(());
    eventually("it is counted", || has("beliefd_events_total{partition=\"0\"} 1"));
    eventually("it is ready", || has("\nbeliefd_ready 1"));
    assert_eq!(
        ["/healthz", "/readyz", "/beliefs"].map(|path| worker.get(path).status),
        [200, 200, 404]
    );

    fleet.servers.nodes.clear();
    eventually("it is not ready", || has("\nbeliefd_ready 0"));
    assert_eq!(["/healthz", "/readyz"].map(|path| worker.get(path).status), [200, 503]);
    fleet.servers.restart(false);
    eventually("it is ready again", || has("\nbeliefd_ready 1"));
}

#[test]
#[ignore = "needs nats-server"]
fn an_alert_that_fell_due_with_no_worker_stands() {
    let alert =
        "alerts.up = { node = 'coin', state = 'heads', raise = 0.9, clear = 0.2, hold = '1s' }";
    let fleet = Fleet::new(1, &format!("{COIN}\nnodes.coin.ttl = '3s'\n{alert}"));
    let worker = fleet.worker(&ONE);
    fleet.publish("a", "1", HEADS);
    eventually("it is answered", || fleet.outputs().pop());
    worker.signal(Signal::KILL);
    let _worker = fleet.worker(&[]);
    eventually("it is told", || fleet.outputs().into_iter().find(|output| output.kind == "alerts"));
    assert_eq!(fleet.request("query.a", "")["active"][0]["name"], "up");
}

#[test]
#[ignore = "needs nats-server"]
fn workers_stop_when_nats_has_lost_its_store() {
    let mut fleet = Fleet::new(1, COIN);
    let mut worker = fleet.worker(&FEW);
    assert_eq!(beliefd(&["send", &fleet.servers.url()], HEADS).status, 0);
    fleet.servers.restart(true);
    worker.wait_for("NATS has lost the cluster's events");
    assert_eq!(worker.finish().0, Some(2));
}

#[test]
#[ignore = "needs nats-server"]
fn the_log_keeps_what_snapshots_cover_for_as_long_as_its_id_must_be_known() {
    let mut fleet = Fleet::new(1, COIN);
    let worker = fleet.worker(&ONE);
    fleet.publish("a", "once", HEADS);
    eventually("a snapshot covers it", || (fleet.record("0")["covered"] == 1).then_some(()));
    std::thread::sleep(Duration::from_secs(12));
    fleet.servers.restart(false);
    fleet.publish("a", "once", HEADS);
    let log = fleet.stream("events").cached_info().state.clone();
    assert_eq!((log.first_sequence, log.last_sequence, fleet.heads("a")), (1, 1, json!(2)));
    worker.stop();
}

#[test]
#[ignore = "needs nats-server"]
fn an_earlier_snapshot_of_the_same_name_is_not_taken_for_the_latest() {
    let fleet = Fleet::new(1, COIN);
    let [(_, stale), (name, latest)] = [2, 3].map(|heads| {
        let worker = fleet.worker(&ONE);
        fleet.publish("a", &heads.to_string(), HEADS);
        eventually("it is counted", || (fleet.heads("a") == heads).then_some(()));
        worker.stop();
        let name = fleet.record("0")["snapshot"].as_str().unwrap().to_owned();
        (name.clone(), fleet.object(&name))
    });
    // As a replica that is behind would give it.
    fleet.put_object(&name, &stale);
    let _worker = fleet.worker(&[]);
    eventually("it is taken", || fleet.record("0")["owner"].as_str().map(drop));
    std::thread::sleep(Duration::from_secs(1));
    fleet.put_object(&name, &latest);
    let reply = eventually("it answers", || Some(fleet.heads("a")).filter(Value::is_u64));
    assert_eq!(reply, 3);
}

#[test]
#[ignore = "needs nats-server"]
fn send_says_when_its_replies_were_dropped() {
    let fleet = Fleet::new(1, COIN);
    fleet.worker(&ONE).stop();
    let mut sender = command(&["send", &fleet.servers.url()]).spawn().unwrap();
    writeln!(sender.stdin.take().unwrap(), "{HEADS}").unwrap();
    eventually("it is stored", || {
        (fleet.stream("events").cached_info().state.messages == 1).then_some(())
    });
    // It is away for longer than its consumer lasts, and the reply.
    kill_process(Pid::from_child(&sender), Signal::STOP).unwrap();
    eventually("its consumer has gone", || {
        (fleet.stream("replies").cached_info().state.consumer_count == 0).then_some(())
    });
    fleet.edit_stream("replies", |config| {
        (config.max_age, config.duplicate_window) =
            (Duration::from_millis(200), Duration::from_millis(200))
    });
    let _worker = fleet.worker(&[]);
    eventually("the reply has gone", || {
        (fleet.stream("replies").cached_info().state.first_sequence == 2).then_some(())
    });
    kill_process(Pid::from_child(&sender), Signal::CONT).unwrap();
    let sent = Finished::wait(sender);
    assert_eq!(sent.status, 2);
    assert_has(&sent.stderr, &["dropped their replies"]);
}
