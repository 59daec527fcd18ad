//! Signals, systemd, logs and the settings file.

use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixListener};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Folder, assert_has, beliefd, command, command_after};

const COIN: &str = "config/coin.toml";
const HEADS: &str = "{\"coin\":\"heads\"}\n";

#[test]
fn a_stop_under_load_answers_exactly_what_it_keeps() {
    for signal in [Signal::TERM, Signal::INT] {
        let (folder, mut replies) = (Folder::new(), 0);
        let state = folder.path("state");
        let server = Server::start(&[COIN, "--state", &state, "--listen", "tcp:127.0.0.1:0"]);
        let _idle = server.connect();
        server.connect().pipeline(&HEADS.repeat(2_000_000), |reply| {
            replies += 1;
            assert!(!reply.contains("error"), "a line that was cut short is not an event");
            if replies == 10_000 {
                server.signal(signal);
            }
        });
        assert_eq!(server.finish().0, Some(0));
        let stats = beliefd(&["run", COIN, "--state", &state], r#"{"op":"stats"}"#);
        assert_eq!(stats.replies()[0]["events"], replies);
    }
}

#[test]
fn systemd_hears_of_readiness_life_reloads_and_the_end() {
    let folder = Folder::new();
    let manager = UnixDatagram::bind(folder.path("notify")).unwrap();
    let mut command = command_after(
        "export WATCHDOG_PID=$$",
        &["serve", COIN, "--ephemeral", "--listen", "tcp:127.0.0.1:0"],
    );
    let server = Server::spawn(
        command.env("NOTIFY_SOCKET", folder.path("notify")).env("WATCHDOG_USEC", "300000"),
    );
    let hear = |word: &str| {
        let mut message = [0; 256];
        while !message.starts_with(word.as_bytes()) {
            manager.recv(&mut message).unwrap();
        }
    };
    ["READY=1", "WATCHDOG=1", "WATCHDOG=1"].into_iter().for_each(hear);
    server.signal(Signal::HUP);
    ["RELOADING=1\nMONOTONIC_USEC=", "READY=1"].into_iter().for_each(hear);
    server.signal(Signal::TERM);
    hear("STOPPING=1");
    assert_eq!(server.finish().0, Some(0));
}

#[test]
fn a_socket_from_systemd_is_served_and_left_in_place() {
    let folder = Folder::new();
    let socket = OwnedFd::from(UnixListener::bind(folder.path("socket")).unwrap());
    let setup = "exec 3<&0 0</dev/null; export LISTEN_FDS=1 LISTEN_PID=$$";
    let server = Server::spawn(command_after(setup, &["serve", COIN, "--ephemeral"]).stdin(socket));
    assert_eq!(server.connect().ask(HEADS)["seq"], 1);
    server.stop();
    assert!(std::fs::exists(folder.path("socket")).unwrap());
}

#[test]
fn settings_fill_in_what_the_command_line_leaves_out() {
    let folder = Folder::new();
    let settings = format!(
        "model = '{COIN}'\nlisten = ['tcp:127.0.0.1:0']\nstate = '{}'\nlog-format = 'json'\n\
         max-keys = 0\nmessages = true\nprecision = 'single'",
        folder.path("state")
    );
    let settings = folder.file("serve.toml", settings);
    let server = Server::spawn(&mut command(&[
        "serve",
        "--settings",
        &settings,
        "--ephemeral",
        "--precision",
        "double",
    ]));
    let reply = server.connect().ask(HEADS);
    assert_eq!(
        (&reply["estimates"][0]["mean"]["heads"], &reply["messages"]),
        (&json!(2.0 / 3.0), &json!([]))
    );
    assert_eq!(
        server.connect().ask(json!({"coin": "heads", "key": 1}))["error"]["code"],
        "too_many"
    );
    for line in server.stop().lines() {
        assert!(serde_json::from_str::<Value>(line).unwrap()["timestamp"].is_string());
    }
    assert!(!std::fs::exists(folder.path("state")).unwrap());

    let wrong =
        beliefd(&["serve", COIN, "--settings", &folder.file("wrong.toml", "lisen = 'x'")], "");
    assert_has(&wrong.stderr, &["wrong.toml", "did you mean \"listen\""]);
}

#[test]
fn the_example_settings_name_every_flag_and_work() {
    let example = std::fs::read_to_string("config/serve.toml").unwrap();
    let help = beliefd(&["serve", "--help"], "").stdout;
    let flags =
        help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split([' ', '[']).next());
    for flag in flags.filter(|&flag| flag != "settings") {
        assert_has(&example, &[&format!("{flag} = ")]);
    }
    let server = Server::ephemeral(COIN, &["--settings", "config/serve.toml"]);
    assert_eq!(server.connect().ask(HEADS)["seq"], 1);
}

#[test]
fn the_watchdog_is_fed_while_many_keys_are_carried_over() {
    let folder = Folder::new();
    let manager = UnixDatagram::bind(folder.path("notify")).unwrap();
    let model = "nodes.c = { states = ['h', 't'], ttl = '1d' }\nalerts.a = { node = 'c', state = 'h', raise = 0.9 }";
    let (model, state) = (folder.file("model.toml", model), folder.path("state"));
    let events =
        String::from_iter((0..500_000).map(|key| format!("{{\"c\":\"h\",\"key\":{key}}}\n")));
    assert_eq!(beliefd(&["run", &model, "--state", &state, "--emit", "none"], events).status, 0);
    let mut command = command_after(
        "export WATCHDOG_PID=$$",
        &["serve", &model, "--state", &state, "--listen", "tcp:127.0.0.1:0"],
    );
    let server = Server::spawn(
        command.env("NOTIFY_SOCKET", folder.path("notify")).env("WATCHDOG_USEC", "60000"),
    );
    // How many other messages come before one with this word.
    let before = |word: &str| {
        let messages = std::iter::repeat_with(|| {
            let mut message = [0; 256];
            manager.recv(&mut message).map(|_| message).unwrap()
        });
        messages.take_while(|message| !message.starts_with(word.as_bytes())).count()
    };
    before("WATCHDOG=1");
    server.signal(Signal::HUP);
    before("RELOADING=1");
    assert!(before("READY=1") > 5);
}
