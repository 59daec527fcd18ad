//! Following other clients' updates.

use std::io::{BufRead, BufReader};

use serde_json::json;

use crate::support::server::Server;
use crate::support::{Finished, Folder, assert_error, assert_has, beliefd, command};

#[test]
fn a_subscriber_gets_what_others_are_told_and_only_what_it_asked_for() {
    let server = Server::ephemeral("config/cat.toml", &["--watch", "cat,eyes"]);
    let (mut all, mut some, mut producer) = (server.connect(), server.connect(), server.connect());
    producer.ask(json!({"fur": "none", "key": "a"}));
    assert_eq!(all.ask(json!({"op": "subscribe"})), json!({"seq": 1, "subscribed": true}));
    assert_error(
        &some.ask(json!({"op": "subscribe", "nodes": ["fur"]})),
        "bad_op",
        &["not watched"],
    );
    some.ask(json!({"op": "subscribe", "keys": ["a", 7], "nodes": ["eyes"]}));
    some.half_close();

    producer.ask(json!({"op": "query"}));
    producer.ask("not an update");
    for line in [
        json!({"fur": "plain"}),
        json!({"fur": "plain", "key": "b"}),
        json!({"op": "clear", "key": "7"}),
    ] {
        assert_eq!(producer.ask(line), all.read());
    }
    let update = some.read();
    assert_eq!((&update["seq"], &update["estimates"]), (&json!(4), &json!([])));
    assert_eq!(Vec::from_iter(update["beliefs"].as_object().unwrap().keys()), ["eyes"]);

    // A subscriber's own event comes back once, as its reply.
    assert_eq!(all.ask(json!({"fur": "none"}))["seq"], 5);
    assert_eq!(producer.ask(json!({"op": "forget", "key": "a"})), all.read());
    assert_eq!(some.read()["forgotten"], true);
}

#[test]
fn a_subscriber_that_never_reads_delays_nobody_and_is_told_what_it_missed() {
    const PAIRS: u64 = 300_000;
    let server = Server::ephemeral("config/coin.toml", &[]);
    let mut slow = server.connect();
    slow.ask(json!({"op": "subscribe", "key": "a"}));
    let pair = "{\"coin\":\"heads\",\"key\":\"b\"}\n{\"coin\":\"heads\",\"key\":\"a\"}\n";
    let mut replies = 0;
    server.connect().pipeline(&pair.repeat(PAIRS as usize), |_| replies += 1);
    assert_eq!(replies, 2 * PAIRS);

    let (mut accounted, mut missed) = (0, 0);
    while accounted < PAIRS {
        let line = slow.line().unwrap();
        if let Some(count) = line.strip_prefix("{\"missed\":") {
            let count: u64 = count.trim_end_matches('}').parse().unwrap();
            (accounted, missed) = (accounted + count, missed + count);
        } else {
            accounted += 1;
            assert!(line.starts_with(&format!("{{\"seq\":{},", 2 * accounted)), "{line}");
        }
    }
    assert!(missed > 0 && accounted == PAIRS);
}

#[test]
fn watch_prints_updates_until_the_server_goes() {
    let server = Server::ephemeral("config/coin.toml", &[]);
    let mut watch = command(&["watch", &server.address, "--key", "a"]).spawn().unwrap();
    let mut log = BufReader::new(watch.stderr.take().unwrap()).lines();
    assert_has(&log.next().unwrap().unwrap(), &["subscribed"]);
    let sent = beliefd(
        &["send", &server.address],
        "{\"coin\":\"heads\",\"key\":\"a\"}\n{\"coin\":\"heads\"}",
    );
    server.stop();
    let watched = Finished::wait(watch);
    assert_eq!((watched.status, watched.replies()), (2, sent.replies()[..1].to_vec()));
}

#[test]
fn run_has_nobody_to_subscribe_to() {
    let run = beliefd(&["run", "config/coin.toml"], r#"{"op":"subscribe"}"#);
    assert_error(&run.replies()[0], "bad_op", &["serve"]);
}

#[test]
fn a_watched_normal_node_can_be_subscribed_to() {
    let folder = Folder::new();
    let model = folder.file("model.toml", "watch = ['heat']\nnodes.heat.family = 'normal'");
    let server = Server::ephemeral(&model, &[]);
    let mut subscriber = server.connect();
    assert_eq!(subscriber.ask(json!({"op": "subscribe", "nodes": ["heat"]}))["subscribed"], true);
    server.connect().ask(json!({"heat": 20}));
    assert_eq!(subscriber.read()["estimates"][0]["count"], 1);
}
