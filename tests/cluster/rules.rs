//! What a cluster refuses, and what it makes of time and of bad messages.

use std::io::Write;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::fleet::{COIN, FEW, Fleet, HEADS};
use crate::support::programs::eventually;
use crate::support::{Folder, assert_error, assert_has, beliefd};

#[test]
#[ignore = "needs nats-server"]
fn a_worker_that_differs_is_refused() {
    let fleet = Fleet::new(1, COIN);
    let url = fleet.servers.url();
    assert_has(&beliefd(&["send", &url], HEADS).stderr, &["no cluster"]);
    let _worker = fleet.worker(&FEW);
    let other = fleet.folder.file("other.toml", COIN.replace("tails", "edge"));
    for (model, option, cause) in [
        (&other, "--log-level=info", "different model"),
        (&fleet.model, "--learn=off", "different model"),
        (&fleet.model, "--nats-partitions=3", "has 2 partitions"),
        (&fleet.model, "--precision=double", "--precision \"single\""),
    ] {
        let refused = beliefd(&["serve", model, "--nats", &url, option], "");
        assert_eq!(refused.status, 2);
        assert_has(&refused.stderr, &[cause]);
    }
}

#[test]
fn what_cannot_be_merged_and_an_old_server_are_refused_at_start_up() {
    let (folder, old) = (Folder::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let url = format!("nats://{}", old.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = old.accept().unwrap();
        let info = json!({"version": "2.10.9", "jetstream": true, "headers": true, "max_payload": 1 << 20});
        write!(client, "INFO {info}\r\nPONG\r\n").unwrap();
        std::io::copy(&mut client, &mut std::io::sink())
    });
    let fading =
        folder.file("fading.toml", format!("shared = true\n{COIN}\nnodes.coin.half_life = 50"));
    let coin = folder.file("coin.toml", COIN);
    for (model, option, cause) in [
        (&fading, "--emit=all", "half_life"),
        (&coin, "--emit=changes", "--emit"),
        (&coin, "--ephemeral", "cannot be used with"),
        (&coin, "--emit=all", "2.10.23"),
    ] {
        let refused = beliefd(&["serve", model, "--nats", &url, option], "");
        assert_eq!(refused.status, 2);
        assert_has(&refused.stderr, &[cause]);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn a_bad_message_is_reported_once_and_blocks_nothing() {
    let fleet = Fleet::new(1, COIN);
    let worker = fleet.worker(&["--nats-partitions", "1"]);
    let long = "k".repeat(3500);
    let bad = [
        ("a", "nonsense", "bad_json"),
        ("a", r#"{"key":"b","coin":"heads"}"#, "bad_key"),
        ("%61", HEADS, "bad_key"),
        (&long, HEADS, "too_large"),
        ("a", r#"{"op":"reset","all":true}"#, "bad_op"),
    ];
    for (at, (token, text, _)) in bad.iter().enumerate() {
        fleet.publish(token, &at.to_string(), text);
    }
    // The client library cannot even read a header that is not UTF-8.
    let mut raw = std::net::TcpStream::connect(("127.0.0.1", fleet.servers.ports[0])).unwrap();
    let header = b"NATS/1.0\r\nPlace: K\xf6ln\r\n\r\n";
    write!(
        raw,
        "CONNECT {{\"headers\":true}}\r\nHPUB beliefd.events.a {} {}\r\n",
        header.len(),
        header.len() + HEADS.len()
    )
    .unwrap();
    raw.write_all(&[header, HEADS.as_bytes(), b"\r\n"].concat()).unwrap();
    fleet.publish("a", "good", HEADS);
    let heads = || fleet.request("query.a", "")["estimates"][0]["counts"]["heads"].clone();
    eventually("both are counted", || (heads() == 3).then_some(()));
    assert_error(&fleet.request("query.a", HEADS), "bad_op", &["only ask"]);
    assert_has(&fleet.request("events.10.0.0.1", HEADS).to_string(), &["%2E"]);

    // A new owner must know what was stored even when the stream has forgotten the ids.
    fleet.edit_stream("replies", |config| config.duplicate_window = Duration::from_millis(100));
    fleet.publish("a", "last", HEADS);
    eventually("it is counted", || (heads() == 4).then_some(()));
    worker.signal(Signal::KILL);
    let _worker = fleet.worker(&[]);
    eventually("it is taken over", || (heads() == 4).then_some(()));
    let outputs = fleet.outputs();
    assert_eq!(outputs.len(), bad.len() + 3);
    for (at, (.., code)) in bad.iter().enumerate() {
        let output = outputs.iter().find(|output| output.id == at.to_string()).unwrap();
        assert_error(&output.lines[0], code, &[]);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn silence_is_told_once_and_a_replay_does_not_read_the_clock() {
    let model = format!(
        "{COIN}\nnodes.coin.ttl = '1s'\nalerts.up = {{ node = 'coin', state = 'heads', raise = 0.95 }}"
    );
    let fleet = Fleet::new(1, &model);
    let worker = fleet.worker(&FEW);
    let told = |count: usize| {
        eventually("silence is told", || Some(fleet.outputs()).filter(|all| all.len() >= count))
    };
    fleet.publish("a", "first", HEADS);
    told(4);
    fleet.publish("a", "second", HEADS);
    told(6);
    worker.signal(Signal::KILL);
    let _worker = fleet.worker(&[]);
    let outputs = told(8);
    let lines = |kind| {
        outputs.iter().filter(move |output| output.kind == kind).map(|output| &output.lines[0])
    };
    assert_eq!(
        Vec::from_iter(lines("alerts").map(|line| &line["alerts"][0]["state"])),
        ["raised", "cleared", "raised", "cleared"]
    );
    assert_eq!(lines("silence").filter(|line| line["expired"] == json!(["coin"])).count(), 2);
    assert_eq!(fleet.request("query.a", "")["beliefs"]["coin"]["heads"], 0.75);
}

#[test]
#[ignore = "needs nats-server"]
fn retention_may_drop_only_what_snapshots_cover() {
    let fleet = Fleet::new(1, COIN);
    let (worker, url) = (fleet.worker(&FEW), fleet.servers.url());
    let events = String::from_iter(
        (0..30_000).map(|n| format!("{}\n", json!({"key": n % 7, "coin": "heads"}))),
    );
    assert_eq!(beliefd(&["send", &url], events).stdout.lines().count(), 30_000);
    worker.stop();
    fleet.edit_stream("events", |config| config.max_messages = 1);
    let worker = fleet.worker(&[]);
    assert_eq!(
        fleet.request("query.0", "")["estimates"][0]["counts"]["heads"],
        1 + 30_000_usize.div_ceil(7)
    );
    worker.stop();

    ["lost", "kept"].iter().for_each(|id| fleet.publish("0", id, HEADS));
    let stopped = beliefd(&["serve", &fleet.model, "--nats", &url], "");
    assert_eq!(stopped.status, 2);
    assert_has(&stopped.stderr, &["retention has dropped", "no snapshot covers"]);
}
