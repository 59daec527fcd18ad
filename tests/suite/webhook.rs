//! Changes of alerts on their way to a person: by webhook, and to subscribers.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::receiver::Receiver;
use crate::support::server::Server;
use crate::support::{Folder, assert_close, assert_has, beliefd};

const MODEL: &str = "
nodes.fault = { states = ['yes', 'no'], table = [0.5, 0.5] }
nodes.noise = { parents = ['fault'], states = ['loud', 'quiet'], table = { yes = [0.95, 0.05], no = [0.05, 0.95] } }
alerts.failing = { node = 'fault', state = 'yes', raise = 0.9 }";

fn start(folder: &Folder, receiver: &Receiver) -> Server {
    let (model, url) =
        (folder.file("model.toml", MODEL), folder.file("url", receiver.url() + "\n"));
    Server::start(&[
        &model,
        "--listen",
        "tcp:127.0.0.1:0",
        "--state",
        &folder.path("state"),
        "--webhook-file",
        &url,
        "--log-level",
        "debug",
    ])
}

fn noise(key: &str, is_loud: bool) -> Value {
    json!({"key": key, "noise": if is_loud { "loud" } else { "quiet" }})
}

#[test]
fn each_change_arrives_in_order_through_outages_stalls_and_kills() {
    let (folder, mut receiver) = (Folder::new(), Receiver::down());
    let mut server = start(&folder, &receiver);
    let mut client = server.connect();
    [true, true, false].into_iter().for_each(|is_loud| _ = client.ask(noise("a", is_loud)));
    server.wait_for("cannot post to the webhook");
    let first = receiver.next().answer("503 Busy\r\nretry-after: 1");
    server.wait_for("503 Service Unavailable; trying again in 1s");
    assert_eq!(receiver.next().answer("307 Moved\r\nlocation: /elsewhere"), first);
    let stalled = receiver.next();
    assert_eq!(client.ask(noise("a", true))["alerts"][0]["state"], "raised");
    server.signal(Signal::KILL);
    let (_, log) = server.finish();
    drop(stalled);

    let server = start(&folder, &receiver);
    let taken = [(); 3].map(|()| receiver.next().answer("200 OK"));
    assert_eq!(taken[0], first);
    assert_eq!(
        taken
            .each_ref()
            .map(|body| (body["seq"].as_u64().unwrap(), body["state"].as_str().unwrap())),
        [(1, "raised"), (3, "cleared"), (4, "raised")]
    );
    assert_eq!(
        first["text"],
        "`failing` raised for `a`: `fault = yes` is 95.0% likely (`noise = loud`)"
    );
    assert_close(first["readings"][0]["shift"].clone(), 0.45, 1e-6);
    assert!(!(log + &server.stop()).contains("s3cret"));

    let server = start(&folder, &receiver);
    server.connect().ask(json!({"op": "forget", "key": "a"}));
    let last = receiver.next().answer("204 No Content");
    assert_eq!((&last["state"], &last["forgotten"]), (&json!("cleared"), &json!(true)));
}

#[test]
fn a_key_stays_text_and_a_body_that_is_refused_makes_way() {
    let (folder, mut receiver) = (Folder::new(), Receiver::down());
    let (mut server, key) = (start(&folder, &receiver), "`\n<!channel> @all [a](b)");
    [key, "b"].into_iter().for_each(|key| _ = server.connect().ask(noise(key, true)));
    let refused = [(); 6].map(|()| receiver.next().answer("400 Bad Request"));
    assert_eq!(refused[5]["key"], key);
    assert_has(refused[5]["text"].as_str().unwrap(), &["for `' ＜!channel＞ ＠all [a](b)`:"]);
    assert_eq!(receiver.next().answer("200 OK")["key"], "b");
    server.wait_for("dropped the change");
}

#[test]
#[cfg(feature = "metrics")]
fn a_full_queue_drops_its_oldest_and_counts_them() {
    let (folder, receiver) = (Folder::new(), Receiver::down());
    let mut server =
        Server::http(&folder.file("model.toml", MODEL), &["--webhook", &receiver.url()]);
    server.post(String::from_iter(
        (0..30_000).map(|at| format!("{}\n", noise(&"k".repeat(250), at % 2 == 0))),
    ));
    server.wait_for("queue is full");
    let metrics = server.get("/metrics").text;
    let value = |name| {
        metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.trim().parse::<u32>().ok())
            .unwrap()
    };
    let [queued, dropped] = ["beliefd_webhook_queued", "beliefd_webhook_dropped_total"].map(value);
    assert!(dropped > 0 && queued + dropped == 30_000, "{queued} {dropped}");
}

#[test]
fn a_mistyped_url_is_refused_without_being_shown() {
    let refused =
        beliefd(&["serve", "config/coin.toml", "--ephemeral", "--webhook", "htps://x/s3cret"], "");
    assert!(
        refused.status == 2
            && refused.stderr.contains("https://")
            && !refused.stderr.contains("s3cret")
    );
}

#[test]
fn a_subscriber_is_told_what_stands_and_what_goes_with_a_key() {
    let folder = Folder::new();
    let server = Server::ephemeral(&folder.file("model.toml", MODEL), &[]);
    let (mut client, mut subscriber) = (server.connect(), server.connect());
    [("a", true), ("b", false), ("c", true)]
        .into_iter()
        .for_each(|(key, is_loud)| _ = client.ask(noise(key, is_loud)));
    let standing = subscriber.ask(json!({"op": "subscribe", "keys": ["a", "b"]}));
    assert_eq!(
        standing["active"],
        json!([{"key": "a", "name": "failing", "state": "raised", "level": 0.95}])
    );
    assert_eq!(subscriber.ask(json!({"op": "subscribe"}))["active"][1]["key"], "c");
    client.ask(json!({"op": "forget", "key": "a"}));
    assert_eq!(subscriber.read()["alerts"][0]["state"], "cleared");
}

#[test]
#[ignore = "needs python3"]
fn the_manuals_python_client_works() {
    let folder = Folder::new();
    let server = Server::start(&[
        "config/room.toml",
        "--ephemeral",
        "--listen",
        &format!("unix:{}", folder.path("room.sock")),
    ]);
    let script = include_str!("../../docs/serving.md")
        .split("```python")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    let run = std::process::Command::new("python3")
        .args(["-c", script])
        .current_dir(folder.path(""))
        .output()
        .unwrap();
    let belief = server.connect().ask(json!({"op": "query", "key": "hall"}))["beliefs"]["occupied"]
        ["yes"]
        .to_string();
    assert_eq!(String::from_utf8_lossy(&run.stdout).trim(), belief);
}

#[test]
fn a_forgotten_key_leaves_the_disk_once_its_changes_are_delivered() {
    let (folder, mut receiver) = (Folder::new(), Receiver::down());
    let server = start(&folder, &receiver);
    let mut client = server.connect();
    client.ask(noise("zebra77", true));
    client.ask(json!({"op": "forget", "key": "zebra77"}));
    client.ask(noise("other", true));
    let states = [(); 2].map(|()| receiver.next().answer("200 OK")["state"].clone());
    assert_eq!(states, ["raised", "cleared"]);
    // The next is posted only once the last is settled.
    drop(receiver.next());
    server.stop();
    let bytes = std::fs::read(folder.path("state/state.redb")).unwrap();
    let has = |text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
    assert_eq!([has("zebra77"), has("other")], [false, true]);
    let _server = start(&folder, &receiver);
    assert_eq!(receiver.next().answer("200 OK")["key"], "other");
}
