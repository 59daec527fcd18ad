//! HTTP, against the real binary.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::server::{Peer, Server};
use crate::support::web::{agent, call};
use crate::support::{Folder, assert_close, assert_error, assert_has, beliefd};

const ROOM: &str = "config/room.toml";

/// The belief in a fault is 1/2 with no reading, 9/10 when it is hot, and 1/10 when it is not.
pub const PUMP: &str = r#"
watch = ["fault"]
nodes.fault = { states = ["yes", "no"], table = [0.5, 0.5], label = true }
nodes.hot = { parents = ["fault"], states = ["on", "off"], table = { yes = [0.9, 0.1], no = [0.1, 0.9] } }
alerts.failing = { node = "fault", state = "yes", raise = 0.85 }
"#;

fn raw(server: &Server) -> Peer {
    Peer::connect(&server.address.replace("http://", "tcp:"))
}

#[test]
fn a_body_gets_the_replies_that_a_pipe_would() {
    let server = Server::http(ROOM, &[]);
    let stream =
        beliefd(&["simulate", ROOM, "--events", "60000", "--keys", "50"], "").stdout + "\nnonsense";
    let url = format!("{}/events", server.address);
    let answer =
        call(&url, &[("content-type", "application/x-www-form-urlencoded")], Some(&stream));
    assert!(answer.text.len() > 32 << 20, "the replies are too many to hold back");
    assert!(answer.status == 200 && answer.text == beliefd(&["run", ROOM], &stream).stdout);
    assert_eq!(server.post("{}\n{\"door\":\"open\"}").headers["beliefd-rejected"], "1");
    assert_error(&server.post(json!({"op": "subscribe"})).json(), "bad_op", &["/stream"]);
    server.stop();
}

#[test]
fn reads_are_by_key_and_store_nothing() {
    let server = Server::http(ROOM, &[]);
    server.post(json!({"key": "a/b c", "occupied": "yes", "motion": true}));
    let query =
        server.post(json!({"op": "query", "key": "a/b c", "nodes": ["motion", "door"]})).json();
    assert_eq!(server.get("/estimates?key=a%2Fb+c&nodes=motion,door").json(), query);
    let beliefs = server.get("/beliefs?key=a%2Fb+c&nodes=motion,door").json();
    assert!(beliefs["beliefs"] == query["beliefs"] && beliefs.get("estimates").is_none());
    assert_close(
        server.get("/beliefs?key=new").json()["beliefs"]["occupied"]["yes"].clone(),
        0.25,
        0.0,
    );
    assert_eq!(server.post(json!({"op": "stats"})).json()["keys"], 1);
    for (path, status, code, part) in [
        ("/beliefs?nodes=dor", 400, "unknown_node", "door"),
        ("/beliefs?kye=a", 400, "bad_request", "kye"),
        ("/keys?limit=0", 400, "bad_request", "limit"),
        ("/stream?nodes=door", 400, "bad_op", "watch"),
        ("/events", 405, "bad_request", "POST"),
        ("/nothing", 404, "bad_request", "openapi"),
    ] {
        let answer = server.get(path);
        assert_eq!(answer.status, status, "{path}");
        assert_error(&answer.json(), code, &[part]);
    }
}

#[test]
fn keys_are_ranked_and_alerts_listed_across_slices_and_restarts() {
    let folder = Folder::new();
    let (model, state) = (folder.file("pump.toml", PUMP), folder.path("state"));
    let start = || Server::start(&[&model, "--state", &state, "--http", "127.0.0.1:0"]);
    // Key n has a likelihood of m to 5000 - m, where m is a shuffle of n.
    let share = |n: usize| 1 + n * 1237 % 4999;
    let line =
        |n| format!("{}\n", json!({"key": format!("p{n}"), "hot": [share(n), 5000 - share(n)]}));
    start().post(String::from_iter((0..4999).map(line)));
    let (server, mut order) = (start(), Vec::from_iter(0..4999));
    order.sort_by_key(|&n| std::cmp::Reverse(share(n)));
    let names =
        |list: &Value| Vec::from_iter(list.as_array().unwrap().iter().map(|k| k["key"].clone()));
    let top = server.get("/keys").json();
    assert_eq!(
        names(&top["keys"]),
        Vec::from_iter(order[..10].iter().map(|n| json!(format!("p{n}"))))
    );
    assert_close(top["keys"][0]["belief"].clone(), 0.1 + 0.8 * 4999.0 / 5000.0, 1e-6);
    assert_eq!(top["total"], 4999);
    assert_eq!(
        names(&server.get("/keys?state=no&order=lowest").json()["keys"]),
        names(&top["keys"])
    );
    assert_eq!(
        names(&server.get("/keys?order=key&contains=p499&limit=2").json()["keys"]),
        ["p499", "p4990"]
    );

    let raised = (0..4999).filter(|&n| 0.1 + 0.8 * share(n) as f64 / 5000.0 >= 0.85).count();
    assert_eq!(server.get("/alerts").json()["alerts"].as_array().unwrap().len(), raised);
    server.post(json!({"op": "forget", "key": top["keys"][0]["key"]}));
    server.post(json!({"key": top["keys"][1]["key"], "hot": false}));
    assert_eq!(server.get("/alerts?limit=1").json()["total"], raised - 2);
}

#[test]
fn updates_come_as_server_sent_events_until_a_stop() {
    let server = Server::http(ROOM, &[]);
    let response = agent().get(format!("{}/stream?key=hall", server.address)).call().unwrap();
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    server.post(json!({"key": "attic", "motion": true}));
    let reply = server.post("{\"key\":\"hall\",\"motion\":true,\"time\":[1,\r2]}").text;
    server.stop();
    let lines = Vec::from_iter(
        BufReader::new(response.into_body().into_reader()).lines().map(Result::unwrap),
    );
    let update = format!("data: {}", reply.trim_end().replace('\r', " "));
    assert_eq!(lines, [r#"data: {"seq":0,"key":"hall","subscribed":true}"#, "", &update, ""]);
}

#[test]
fn another_site_cannot_read_or_write() {
    let server = Server::http(ROOM, &["--http-host", "beliefs.example"]);
    let post = |headers: &[(&str, &str)]| {
        call(&format!("{}/events", server.address), headers, Some(r#"{"motion":true}"#)).status
    };
    for headers in [
        &[("origin", "http://other.example")][..],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[("host", "other.example")],
        &[("host", "localhost.other.example"), ("origin", "http://localhost.other.example")],
        &[("sec-fetch-site", "cross-site")],
    ] {
        assert_eq!(post(headers), 403, "{headers:?}");
    }
    assert_eq!(server.post(json!({"op": "stats"})).json()["events"], 0);
    assert_eq!(post(&[("origin", &server.address), ("sec-fetch-site", "same-origin")]), 200);
    assert_eq!(post(&[("origin", "https://beliefs.example")]), 200);
    assert_eq!(post(&[("host", "beliefs.example:8080")]), 200);
}

#[test]
fn the_token_guards_all_that_has_data() {
    let folder = Folder::new();
    let server = Server::http(ROOM, &["--token-file", &folder.file("token", "0123456789abcdef\n")]);
    let description = server.get("/openapi.json").json();
    for (path, methods) in description["paths"].as_object().unwrap() {
        let (body, url) = (methods.get("post").map(|_| ""), format!("{}{path}", server.address));
        let is_public = methods["get"]["security"] == json!([]);
        for headers in [&[][..], &[("authorization", "Bearer 0123456789abcdeg")]] {
            assert_eq!(
                call(&url, headers, body).status,
                if is_public { 200 } else { 401 },
                "{path}"
            );
        }
        if path != "/stream" {
            assert_eq!(
                call(&url, &[("authorization", "Bearer 0123456789abcdef")], body).status,
                200
            );
        }
    }
}

#[test]
fn limits_hold_and_a_broken_body_changes_nothing() {
    let server = Server::http(ROOM, &["--max-line-bytes", "100", "--max-connections", "8"]);
    let status = |request: &str| {
        let mut peer = raw(&server);
        peer.write(&format!("POST /events HTTP/1.1\r\nhost: localhost\r\n{request}"));
        peer.line().unwrap()
    };
    assert_has(&status("content-length: 67108865\r\n\r\n"), &["413"]);
    assert_has(&status("content-encoding: gzip\r\ncontent-length: 0\r\n\r\n"), &["415"]);
    assert_has(
        &status("transfer-encoding: chunked\r\n\r\n10\r\n{\"motion\":true}\n\r\nzz\r\n"),
        &["400"],
    );
    assert_error(&server.post("x".repeat(101)).json(), "too_large", &["100"]);
    assert_eq!(server.post(json!({"op": "stats"})).json()["events"], 0);
    let mut crowd = Vec::from_iter((0..16).map(|_| raw(&server)));
    assert_has(&crowd[15].line().unwrap(), &["503"]);
}

#[cfg(feature = "metrics")]
fn scrape() -> String {
    let folder = Folder::new();
    let (model, state) = (folder.file("pump.toml", PUMP), folder.path("state"));
    let server =
        Server::start(&[&model, "--state", &state, "--http=127.0.0.1:0", "--metrics-beliefs=5"]);
    server.post(json!({"key": "a\"} 1\nx\\", "hot": true, "fault": "yes"}));
    server.post(json!({"key": "b", "hot": false, "fault": "yes"}));
    server.post("{\"key\":\"c\",\"hot\":true}\n{\"hot\":\"warm\"}\n");
    server.get("/metrics").text
}

#[test]
#[cfg(feature = "metrics")]
fn metrics_count_what_happened() {
    let text = scrape();
    let value = |name: &str| -> f64 {
        let found = text.lines().find_map(|line| line.strip_prefix(&format!("beliefd_{name} ")));
        found.unwrap_or_else(|| panic!("no {name} in {text}")).parse().unwrap()
    };
    for (name, wanted) in [
        ("events_total", 3.0),
        ("keys", 3.0),
        ("rejected_total{code=\"unknown_state\"}", 1.0),
        ("active_alerts{alert=\"failing\"}", 2.0),
        ("mean_log_loss{node=\"fault\"}", -(0.9f64.ln() + 0.1f64.ln()) / 2.0),
        ("latency_seconds_count", 3.0),
        ("sync_seconds_count", 3.0),
        (r#"belief{key="a\"} 1\nx\\",node="fault",state="yes"}"#, 0.9),
        ("beliefs_truncated", 1.0),
    ] {
        assert_close(value(name), wanted, 1e-12);
    }
    assert_eq!(text.matches("beliefd_belief{").count(), 4);
    assert!(!Server::http(ROOM, &[]).get("/metrics").text.contains("beliefd_belief"));
}

#[test]
#[cfg(feature = "metrics")]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_rules() {
    let (text, rules) = (scrape(), "config/prometheus-rules.yml");
    for arguments in [&["check", "metrics"][..], &["check", "rules", rules]] {
        let mut promtool = crate::support::piped(std::process::Command::new("promtool"), arguments);
        let checked = crate::support::finish(&mut promtool, &text);
        assert_eq!((checked.status, checked.stderr.as_str()), (0, ""));
    }
    let rules = std::fs::read_to_string(rules).unwrap();
    let words = rules.split(|letter: char| letter != '_' && !letter.is_alphanumeric());
    assert_has(&text, &Vec::from_iter(words.filter(|word| word.starts_with("beliefd_"))));
}

#[test]
fn a_weak_tag_or_a_list_finds_the_model_unchanged() {
    let server = Server::http(ROOM, &[]);
    let url = format!("{}/model", server.address);
    let tag = crate::support::web::agent().get(&url).call().unwrap().headers()["etag"]
        .to_str()
        .unwrap()
        .to_owned();
    let status =
        |tags: &str| crate::support::web::call(&url, &[("if-none-match", tags)], None).status;
    assert_eq!([status(&format!("\"x\", W/{tag}")), status("\"x\"")], [304, 200]);
}

#[test]
fn a_label_needs_no_mapping_and_marks_list_only_labels_and_alerts() {
    let folder = Folder::new();
    let model = "input = { key = 'topic[1]', only.kind = 'x' }\nnodes.y = { states = ['a', 'b'], label = true }\n\
nodes.s = { parents = ['y'], states = ['on', 'off'] }";
    let server = Server::http(&folder.file("model.toml", model), &[]);
    for time in [100, 200, 300] {
        server.post(json!({"topic": "in/k", "kind": "x", "time": 1_700_000_000 + time, "s": "on"}));
    }
    let label = |readings| json!({"op": "label", "key": "k", "at": 1_700_000_150, "until": 1_700_000_301, "readings": readings});
    assert_eq!(server.post(label(json!({"s": "on"}))).json()["error"]["code"], "bad_op");
    server.post(label(json!({"y": "a"})));
    assert_eq!(server.get("/estimates?key=k&nodes=s").json()["estimates"][0]["counts"]["on"], 3);
    let marks =
        server.post(json!({"op": "history", "key": "k", "marks": true})).json()["history"].take();
    assert_eq!((&marks[0]["readings"], &marks[1]), (&json!({"y": "a"}), &json!(null)));
    server.post(json!({"kind": "z"}));
    #[cfg(feature = "metrics")]
    assert_has(&server.get("/metrics").text, &["beliefd_skipped_total 1"]);
}
