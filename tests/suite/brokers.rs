//! MQTT brokers that refuse things, hide things or lack things.

use std::io::{Read, Write};
use std::net::TcpListener;

use serde_json::json;

use crate::support::mosquitto::Mosquitto;
use crate::support::programs::free_port;
use crate::support::server::Server;
use crate::support::{Folder, assert_has, beliefd};

const MODEL: &str = r#"
nodes.fault = { states = ["yes", "no"], table = [0.5, 0.5] }
alerts.failing = { node = "fault", state = "yes", raise = 0.85 }
"#;

fn start(folder: &Folder, url: &str, options: &[&str]) -> Server {
    let (model, state) = (folder.file("pump.toml", MODEL), folder.path("state"));
    Server::start(
        &[&[&model, "--state", &state, "--listen", "tcp:127.0.0.1:0", "--mqtt", url], options]
            .concat(),
    )
}

/// A broker, and the address of a second listener of it with some more settings.
fn restricted(settings: &str) -> (Mosquitto, String) {
    let port = free_port();
    let broker =
        Mosquitto::start(&format!("listener {port} 127.0.0.1\nallow_anonymous true\n{settings}"));
    (broker, format!("mqtt://127.0.0.1:{port}"))
}

#[test]
#[cfg(feature = "metrics")]
#[ignore = "needs mosquitto"]
fn a_message_that_is_refused_holds_up_no_other() {
    let (folder, broker) = (Folder::new(), Mosquitto::start("message_size_limit 200"));
    let mut server = start(&folder, &broker.url(), &["--http", "127.0.0.1:0"]);
    let (mut peer, mut out) = (server.connect(), broker.subscribe("beliefd/#"));
    for number in 0..30 {
        peer.ask(json!({"key": format!("{number:0150}"), "fault": "yes"}));
        peer.ask(json!({"key": number, "fault": "yes"}));
    }
    (0..30).for_each(|number| {
        _ = out.expect(&format!("beliefd/pump/alerts/failing/{number}"), "raised")
    });
    server.address = format!("http://{}", server.wait_for("listening on http://"));
    assert_has(&server.wait_for("cannot publish on"), &["too large"]);
    let metrics = server.get("/metrics").text;
    let refused = metrics.lines().find_map(|line| line.strip_prefix("beliefd_unpublished_total "));
    assert!(refused.unwrap().parse::<u32>().unwrap() >= 60);
}

#[test]
#[cfg(feature = "metrics")]
#[ignore = "needs mosquitto"]
fn a_server_that_may_not_publish_is_not_ready() {
    let folder = Folder::new();
    let (_broker, url) = restricted(&format!("acl_file {}", folder.file("acl", "topic read #")));
    let mut server = start(&folder, &url, &["--http", "127.0.0.1:0", "--mqtt-topic", "in/{node}"]);
    server.address = format!("http://{}", server.wait_for("listening on http://"));
    crate::support::programs::eventually("it says why", || {
        server.get("/readyz").text.contains("cannot publish on").then_some(())
    });
    assert_has(&server.get("/metrics").text, &["\nbeliefd_ready 0"]);
}

/// Under these settings mosquitto also hangs up after each refusal.
#[test]
#[ignore = "needs mosquitto"]
fn a_topic_that_is_forbidden_holds_up_no_other() {
    let folder = Folder::new();
    let acl = folder.file(
        "acl",
        "topic beliefd/#\ntopic deny beliefd/pump/+/+/secret\ntopic deny beliefd/pump/+/secret",
    );
    let (broker, url) = restricted(&format!("acl_file {acl}"));
    let (server, mut out) = (start(&folder, &url, &[]), broker.subscribe("beliefd/#"));
    for number in 0..10 {
        server
            .connect()
            .ask(json!({"key": "secret", "fault": if number % 2 == 0 { "yes" } else { "no" }}));
        server.connect().ask(json!({"key": number, "fault": "yes"}));
        out.expect(&format!("beliefd/pump/alerts/failing/{number}"), "raised");
    }
    assert!(server.stop().matches("no connection").count() < 6);
}

#[test]
#[ignore = "needs mosquitto"]
fn an_alert_is_cleared_on_a_broker_that_shows_nothing_or_only_a_part() {
    for readable in ["nothing", "beliefd/+/status"] {
        let folder = Folder::new();
        let acl = folder.file("acl", format!("topic write beliefd/#\ntopic read {readable}"));
        let (broker, url) = restricted(&format!("acl_file {acl}"));
        let (server, mut out) = (start(&folder, &url, &[]), broker.subscribe("beliefd/#"));
        for key in ["cools", "goes"] {
            server.connect().ask(json!({"key": key, "fault": "yes"}));
            out.expect(&format!("beliefd/pump/alerts/failing/{key}"), "raised");
        }
        drop(server);
        let unseen = "{\"op\":\"forget\",\"key\":\"goes\"}\n{\"key\":\"cools\",\"fault\":\"no\"}";
        beliefd(&["run", &folder.path("pump.toml"), "--state", &folder.path("state")], unseen);
        let _server = start(&folder, &url, &[]);
        out.expect("beliefd/pump/alerts/failing/cools", "cleared");
        out.expect("beliefd/pump/alerts/failing/goes", "");
    }
}

#[test]
#[ignore = "needs mosquitto"]
fn an_alert_that_another_state_raised_is_cleared_on_a_broker_that_shows_nothing() {
    let folder = Folder::new();
    let (broker, url) =
        restricted(&format!("acl_file {}", folder.file("acl", "topic write beliefd/#")));
    broker.publish("beliefd/pump/alerts/failing/p", &["-s", "-r"], r#"{"state":"raised"}"#);
    let server = start(&folder, &url, &[]);
    server.connect().ask(json!({"key": "p", "fault": "no"}));
    broker.subscribe("beliefd/#").expect("beliefd/pump/alerts/failing/p", "cleared");
}

#[test]
#[ignore = "needs mosquitto"]
fn a_broker_with_no_retained_messages_or_no_qos_is_used_as_it_is() {
    for (setting, lacks) in [
        ("retain_available false", &["retains no messages"][..]),
        ("max_qos 0", &["takes only QoS 0", "grants only QoS 0"]),
    ] {
        let (folder, (broker, url)) = (Folder::new(), restricted(setting));
        let mut out = broker.subscribe("beliefd/#");
        let mut server = start(&folder, &url, &["--mqtt-topic", "in/{key}/{node}"]);
        server.wait_for("subscribed to");
        broker.publish("in/p/fault", &["-s"], "yes");
        out.expect("beliefd/pump/alerts/failing/p", "raised");
        assert_has(&server.stop(), lacks);
    }
}

/// A broker that answers every connection with these bytes, and hangs up if they are a refusal.
fn answering(connack: &'static [u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mqtt://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            std::thread::spawn(move || {
                client.read_exact(&mut [0]).and_then(|()| client.write_all(connack))?;
                if connack[3] != 0 {
                    client.shutdown(std::net::Shutdown::Write)?;
                }
                std::io::copy(&mut client, &mut std::io::sink())
            });
        }
    });
    url
}

#[test]
fn an_earlier_protocol_is_named() {
    let folder = Folder::new();
    // MQTT 3.1.1's "unacceptable protocol version".
    let mut server = start(&folder, &answering(&[0x20, 2, 0, 1]), &[]);
    assert_has(&server.wait_for("mqtt://"), &["MQTT 5", "3.1.1"]);
}

#[test]
fn a_shorter_session_is_named() {
    // Success, with a Session Expiry Interval of 60 seconds.
    let url = answering(&[0x20, 8, 0, 0, 5, 0x11, 0, 0, 0, 60]);
    start(&Folder::new(), &url, &["--mqtt-topic", "in/{node}"]).wait_for("session for only 60 s");
}
