//! MQTT, against a real mosquitto.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use serde_json::{Value, json};

use crate::support::mosquitto::Mosquitto;
use crate::support::programs::{eventually, free_port};
use crate::support::server::Server;
use crate::support::{Folder, assert_close, assert_has, beliefd, finish, piped};

const MODEL: &str = r#"
watch = ["fault"]
nodes.fault = { states = ["yes", "no"], table = [0.5, 0.5] }
nodes.heat = { parents = ["fault"], edges = [60], table = { yes = [0.1, 0.9], no = [0.9, 0.1] } }
nodes.coin.states = ["on", "off"]
alerts.failing = { node = "fault", state = "yes", raise = 0.85 }
"#;

struct Daemon {
    folder: Folder,
}

impl Daemon {
    fn new(model: &str) -> Self {
        let folder = Folder::new();
        folder.file("pump.toml", model);
        Self { folder }
    }

    fn start(&self, url: &str, options: &[&str]) -> Server {
        let (model, state) = (self.folder.path("pump.toml"), self.folder.path("state"));
        let usual = [&model, "--state", &state, "--listen", "tcp:127.0.0.1:0", "--mqtt", url];
        let mut server = Server::start(&[&usual, options].concat());
        server.wait_for("subscribed to");
        server
    }
}

/// Publishes a marker and waits for it, so that all before it has been applied. Returns what the
/// coin of `key` has counted.
fn settle(broker: &Mosquitto, server: &Server, key: &str) -> f64 {
    let (marker, mut peer) = (format!("marker{}", free_port()), server.connect());
    broker.publish(&format!("in/{marker}/heat"), &["-s"], "99");
    eventually("the marker arrives", || {
        (peer.ask(json!({"op": "query", "key": marker}))["active"].is_array()).then_some(())
    });
    let reply = peer.ask(json!({"op": "query", "key": key, "nodes": ["coin"]}));
    reply["estimates"][0]["counts"]["on"].as_f64().unwrap() - 1.0
}

const READINGS: [&str; 2] = ["--mqtt-topic", "in/{key}/{node}"];

#[test]
#[ignore = "needs mosquitto"]
fn payloads_come_in_and_beliefs_and_alerts_go_out() {
    let (broker, daemon) = (Mosquitto::start(""), Daemon::new(MODEL));
    let more = ["--mqtt-topic", "json/{key}", "--mqtt-topic", "beliefd/#", "--mqtt-discovery"];
    let server = daemon.start(&broker.url(), &[&READINGS[..], &more].concat());
    let mut out = broker.subscribe("#");
    out.expect("beliefd/pump/status", "online");
    for payload in ["ON", " true\n", "1", "\"on\"", r#"{"value": "on"}"#, r#"{"coin": true}"#] {
        broker.publish("in/p 1/coin", &["-s"], payload);
    }
    broker.publish(
        "json/p 1",
        &["-s"],
        "{\n \"coin\": \"on\",\n \"key\": \"other\"\n}\n{\"coin\":1}",
    );
    for attempt in [r#"{"op":"forget","key":"p 1"}"#, r#"{"\u006fp":"reset","all":true}"#] {
        broker.publish("json/p 1", &["-s"], attempt);
        broker.publish("in/p 1/coin", &["-s"], &format!("off\"}}\n{attempt}"));
    }
    assert_eq!(settle(&broker, &server, "p 1"), 8.0);

    broker.publish("in/p 1/heat", &["-s"], "71.5");
    out.expect("beliefd/pump/beliefs/p 1", r#""fault":{"yes":0.9,"#);
    out.expect("beliefd/pump/alerts/failing/p 1", r#""state":"raised""#);
    let topic = "homeassistant/binary_sensor/beliefd-pump/kp_201-alert-failing/config";
    let entity: Value = serde_json::from_str(&out.expect(topic, "problem")).unwrap();
    assert_eq!(entity["state_topic"], "beliefd/pump/alerts/failing/p 1");
    assert_eq!(entity["availability_topic"], "beliefd/pump/status");

    let mut peer = server.connect();
    peer.ask(json!({"key": "a/+/#%\u{0}\u{ffff}é", "heat": 20}));
    out.expect("beliefd/pump/beliefs/a%2F%2B%2F%23%25%00%EF%BF%BFé", "0.1");
    peer.ask(json!({"op": "forget", "key": "p 1"}));
    out.expect(topic, "");
    out.expect("beliefd/pump/beliefs/p 1", "");
    settle(&broker, &server, "p 1");
    let stats = peer.ask(json!({"op": "stats"}));
    assert_eq!((&stats["events"], &stats["rejected"]), (&json!(12), &json!(4)), "nothing fed back");
    assert_has(&server.stop(), &["rejected a message on \"json/p 1\"", "cannot have the field"]);
    out.expect("beliefd/pump/status", "offline");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_model_for_mosquitto_sub_works_as_it_is() {
    let broker = Mosquitto::start("");
    let daemon = Daemon::new(include_str!("../../config/sources/zigbee2mqtt.toml"));
    let _server = daemon.start(&broker.url(), &["--mqtt-topic", "zigbee2mqtt/#"]);
    broker.publish("zigbee2mqtt/bridge/state", &["-s"], "online");
    broker.publish("zigbee2mqtt/Hall/Left", &["-s"], r#"{"occupancy":true,"op":"clear"}"#);
    broker.subscribe("beliefd/#").expect("beliefd/pump/beliefs/Hall%2FLeft", r#""motion":"on""#);
}

#[test]
#[ignore = "needs mosquitto"]
fn the_very_first_session_outlives_a_broker_restart() {
    let (mut broker, daemon) = (Mosquitto::start(""), Daemon::new(MODEL));
    daemon.start(&broker.url(), &READINGS).stop();
    broker.stop(false);
    broker.resume();
    broker.publish("in/p/coin", &["-l"], &"ON\n".repeat(10));
    assert_eq!(settle(&broker, &daemon.start(&broker.url(), &READINGS), "p"), 10.0);
}

#[test]
#[ignore = "needs mosquitto"]
fn kills_and_broker_restarts_lose_nothing_and_count_nothing_twice() {
    let (mut broker, daemon) = (Mosquitto::start(""), Daemon::new(MODEL));
    let (mut server, mut sent) = (daemon.start(&broker.url(), &READINGS), 0.0);
    let mut status = broker.subscribe("beliefd/pump/status");
    status.expect("beliefd/pump/status", "online");
    for _ in 0..3 {
        std::thread::scope(|scope| {
            scope.spawn(|| broker.publish("in/p/coin", &["-l"], &"ON\n".repeat(5000)));
            let mut peer = server.connect();
            eventually("some arrive", || {
                (peer.ask(json!({"op": "stats"}))["events"].as_f64()? > sent + 5.0).then_some(())
            });
            server.signal(rustix::process::Signal::KILL);
        });
        server.finish();
        server = daemon.start(&broker.url(), &READINGS);
        sent += 5000.0;
        assert_eq!(settle(&broker, &server, "p"), sent);
    }
    status.expect("beliefd/pump/status", "offline");

    broker.stop(false);
    server.connect().ask(json!({"key": "blip", "heat": 90}));
    broker.resume();
    broker.publish("in/p/coin", &["-l"], &"ON\n".repeat(100));
    assert_eq!(settle(&broker, &server, "p"), sent + 100.0);
    broker.subscribe("beliefd/#").expect("beliefd/pump/alerts/failing/blip", "raised");

    // A broker that has lost everything is subscribed to again, and told everything again.
    broker.stop(true);
    broker.resume();
    server.wait_for("lost the session");
    server.wait_for("subscribed to");
    broker.publish("in/p/coin", &["-s"], "ON");
    assert_eq!(settle(&broker, &server, "p"), sent + 101.0);
    broker.subscribe("beliefd/#").expect("beliefd/pump/alerts/failing/blip", "raised");
}

#[test]
#[ignore = "needs mosquitto"]
fn the_broker_is_brought_into_line_and_told_of_no_alert_twice() {
    let (broker, daemon) = (Mosquitto::start(""), Daemon::new(MODEL));
    let (server, mut out) = (daemon.start(&broker.url(), &READINGS), broker.subscribe("beliefd/#"));
    for key in ["stays", "goes", "cools"] {
        broker.publish(&format!("in/{key}/heat"), &["-s"], "90");
        out.expect(&format!("beliefd/pump/alerts/failing/{key}"), "raised");
    }
    server.stop();
    let unseen = "{\"op\":\"forget\",\"key\":\"goes\"}\n{\"key\":\"cools\",\"heat\":1}";
    beliefd(
        &["run", &daemon.folder.path("pump.toml"), "--state", &daemon.folder.path("state")],
        unseen,
    );
    let server = daemon.start(&broker.url(), &READINGS);
    out.expect("beliefd/pump/alerts/failing/cools", "cleared");
    out.expect("beliefd/pump/alerts/failing/goes", "");
    assert_eq!(out.seen.iter().filter(|(topic, _)| topic.ends_with("failing/stays")).count(), 1);
    daemon.folder.file("pump.toml", MODEL.replace("failing", "renamed"));
    server.signal(rustix::process::Signal::HUP);
    out.expect("beliefd/pump/alerts/failing/stays", "");
}

/// Passes bytes to and from a port, but none towards it once the flag is set.
fn lossy_proxy(port: u16) -> (String, Arc<AtomicBool>) {
    let (listener, mute) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
    let (url, muted) = (format!("mqtt://{}", listener.local_addr().unwrap()), mute.clone());
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let (far, muted) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), muted.clone());
            let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
            std::thread::spawn(move || std::io::copy(&mut from, &mut to));
            std::thread::spawn(move || {
                let mut buffer = [0; 4096];
                while let Ok(read @ 1..) = (&near).read(&mut buffer) {
                    _ = (&far).write_all(&buffer[..if muted.load(Relaxed) { 0 } else { read }]);
                }
                far.shutdown(std::net::Shutdown::Both)
            });
        }
    });
    (url, mute)
}

#[test]
#[ignore = "needs mosquitto"]
fn what_was_stored_but_not_acknowledged_is_known_when_it_comes_again() {
    let (broker, daemon) = (Mosquitto::start(""), Daemon::new(MODEL));
    let (url, mute) = lossy_proxy(broker.port);
    let server = daemon.start(&url, &READINGS);
    mute.store(true, Relaxed);
    broker.publish("in/p/coin", &["-l"], &"ON\n".repeat(15));
    assert_eq!(settle(&broker, &server, "p"), 15.0);
    drop(server);
    broker.publish("in/p/coin", &["-l"], &"ON\n".repeat(7));
    // The old filter would overlap this one, and deliver everything twice, if it were left.
    let server = daemon.start(
        &broker.url(),
        &[
            "--mqtt-topic",
            "+/{key}/{node}",
            "--mqtt-prefix",
            "a/b/c",
            "--mqtt-client-id",
            "beliefd-pump",
        ],
    );
    broker.publish("in/p/coin", &["-s"], "ON");
    assert_eq!(settle(&broker, &server, "p"), 23.0);
}

#[test]
#[ignore = "needs mosquitto"]
fn a_retained_message_is_a_reading_but_is_not_counted() {
    let (broker, daemon) = (Mosquitto::start(""), Daemon::new(MODEL));
    broker.publish("in/p/coin", &["-s", "-r"], "ON");
    broker.publish("in/p/heat", &["-s", "-r"], "80");
    let server = daemon.start(&broker.url(), &READINGS);
    assert_eq!(settle(&broker, &server, "p"), 0.0);
    let reply = server.connect().ask(json!({"op": "query", "key": "p"}));
    assert_close(reply["beliefs"]["fault"]["yes"].clone(), 0.9, 1e-7);
    broker.publish("in/p/coin", &["-s", "-r"], "ON");
    assert_eq!(settle(&broker, &server, "p"), 1.0);
    server.stop();
    assert_eq!(settle(&broker, &daemon.start(&broker.url(), &READINGS), "p"), 1.0);
}

#[test]
#[ignore = "needs mosquitto and openssl"]
fn tls_and_a_password_are_checked() {
    let (daemon, port) = (Daemon::new(MODEL), free_port());
    let path = |name| daemon.folder.path(name);
    let script = "new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
        $new -subj /CN=ca -keyout ca.key -out ca.pem && $new -subj /CN=other -keyout other.key -out other.pem &&
        $new -subj /CN=broker -keyout key.pem -out cert.pem -CA ca.pem -CAkey ca.key \
          -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE &&
        mosquitto_passwd -b -c users pump secret";
    let made = finish(piped(Command::new("sh"), &["-c", script]).current_dir(path("")), "");
    assert_eq!(made.status, 0, "{}", made.stderr);
    let [ca, other, cert, key, users] =
        ["ca.pem", "other.pem", "cert.pem", "key.pem", "users"].map(path);
    let broker = Mosquitto::start(&format!(
        "listener {port} 127.0.0.1\ncafile {ca}\ncertfile {cert}\nkeyfile {key}\n\
         require_certificate true\npassword_file {users}"
    ));
    let url = format!("mqtts://127.0.0.1:{port}");
    let [right, wrong] = ["secret\n", "guess"].map(|word| daemon.folder.file(word.trim(), word));
    let identity =
        ["--mqtt-cert", &cert, "--mqtt-key", &key, "--mqtt-user=pump", READINGS[0], READINGS[1]];
    for (ca, password, cause) in
        [(&ca, &wrong, "refused the login"), (&other, &right, "certificate")]
    {
        let options = ["serve", &path("pump.toml"), "--ephemeral", "--mqtt", &url, "--mqtt-ca", ca];
        let refused =
            beliefd(&[&options[..], &identity, &["--mqtt-password-file", password]].concat(), "");
        assert_eq!(refused.status, 2);
        assert_has(&refused.stderr, &[cause]);
    }
    let server = daemon.start(
        &url,
        &[&identity[..], &["--mqtt-ca", &ca, "--mqtt-password-file", &right]].concat(),
    );
    broker.publish("in/p/coin", &["-s"], "ON");
    assert_eq!(settle(&broker, &server, "p"), 1.0);
}

#[test]
fn settings_that_could_count_twice_or_leak_are_refused() {
    for (options, cause) in [
        ("--mqtt mqtt://127.0.0.1:1 --mqtt-topic a/# --mqtt-topic +/{node}", "overlap"),
        ("--mqtt mqtt://127.0.0.1:1 --mqtt-topic a/x{key}", "whole level"),
        ("--mqtt mqtt://127.0.0.1:1 --mqtt-prefix a/+", "prefix"),
        ("--mqtt mqtt://me:secret@127.0.0.1:1", "--mqtt-password-file"),
    ] {
        let arguments =
            ["serve", "config/coin.toml", "--ephemeral"].into_iter().chain(options.split(' '));
        let refused = beliefd(&Vec::from_iter(arguments), "");
        assert_eq!(refused.status, 2);
        assert_has(&refused.stderr, &[cause]);
    }
}
