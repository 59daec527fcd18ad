//! Clients that are many, slow or greedy.

use serde_json::json;

use crate::support::programs::eventually;
use crate::support::server::{Peer, Server};
use crate::support::{Folder, assert_error};

const ROOM: &str = "config/room.toml";
const MOTION: &str = "{\"motion\":true}\n";

/// A server on HTTP, and the address of its Unix socket.
fn start(folder: &Folder, model: &str) -> (Server, String) {
    let mut files = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    files.current = Some(files.maximum.unwrap_or(u64::MAX).min(8192));
    rustix::process::setrlimit(rustix::process::Resource::Nofile, files).unwrap();
    let socket = format!("unix:{}", folder.path("socket"));
    let mut server = Server::http(model, &["--listen", &socket]);
    server.address = format!("http://{}", server.wait_for("listening on http://"));
    (server, socket)
}

/// Waits until the server has taken all that it will of what clients have sent.
fn settle(socket: &str) {
    let (mut peer, mut last) = (Peer::connect(socket), json!(null));
    eventually("it comes to rest", || {
        std::thread::sleep(std::time::Duration::from_millis(300));
        let stats = peer.ask(json!({"op": "stats"}));
        (std::mem::replace(&mut last, stats) == last).then_some(())
    });
}

fn raw(server: &Server) -> Peer {
    Peer::connect(&server.address.replace("http://", "tcp:"))
}

#[test]
fn clients_that_never_read_share_one_budget_and_stop_nobody() {
    let (folder, text) = (Folder::new(), MOTION.repeat(20_000));
    let ((server, socket), mut deaf) = (start(&folder, ROOM), Vec::new());
    for (count, megabytes) in [(200, 400), (4000, 1000)] {
        deaf.resize_with(count, || Peer::connect(&socket));
        for _ in 0..3 {
            deaf.iter_mut().for_each(|peer| _ = peer.offer(&text));
        }
        settle(&socket);
        assert!(server.peak_memory() < megabytes, "{count} take {} MB", server.peak_memory());
        let mut replies = 0;
        Peer::connect(&socket).pipeline(&text, |_| replies += 1);
        assert_eq!((replies, server.post(&text).text.lines().count()), (20_000, 20_000));
    }
}

#[test]
fn long_lines_that_never_end_share_it_too() {
    let (folder, start_of_line) =
        (Folder::new(), format!("{{\"motion\":true,\"note\":\"{}", "x".repeat(900_000)));
    let (server, socket) = start(&folder, ROOM);
    let mut peers = Vec::from_iter((0..600).map(|_| Peer::connect(&socket)));
    peers.iter_mut().for_each(|peer| peer.write(&start_of_line));
    assert_eq!(Peer::connect(&socket).ask(MOTION.trim())["seq"], 1);
    assert!(server.peak_memory() < 400, "{} MB", server.peak_memory());

    let replies =
        Vec::from_iter(peers.iter_mut().map(|peer| [peer.ask("\"}"), peer.ask(MOTION.trim())]));
    assert!(replies[0][0]["seq"].is_u64() && replies.iter().all(|pair| pair[1]["seq"].is_u64()));
    assert_error(&replies[599][0], "too_many", &["send it again"]);
    assert!(peers[599].ask(start_of_line + "\"}")["seq"].is_u64(), "the memory has come back");
}

#[test]
fn many_large_posts_at_once_are_all_answered_within_the_budget() {
    let (folder, body) = (Folder::new(), MOTION.repeat(118_750));
    let (server, _) = start(&folder, ROOM);
    let url = format!("{}/events", server.address);
    std::thread::scope(|scope| {
        for _ in 0..80 {
            scope.spawn(|| {
                let mut response = crate::support::web::agent().post(&url).send(&body).unwrap();
                assert_eq!(response.status(), 200);
                std::io::copy(&mut response.body_mut().as_reader(), &mut std::io::sink()).unwrap();
            });
        }
    });
    let stats = server.post(json!({"op": "stats"})).json();
    assert_eq!(stats["events"], 9_500_000);
    // The history has its own limit.
    let history_mb = stats["history_bytes"].as_u64().unwrap() >> 20;
    assert!(server.peak_memory() < 320 + history_mb, "{} MB: {stats}", server.peak_memory());
}

#[test]
fn bodies_that_trickle_leave_room_for_others() {
    let (folder, blank) = (Folder::new(), "\n".repeat(1 << 20));
    let (server, _) = start(&folder, ROOM);
    let mut peers = Vec::from_iter((0..5).map(|_| raw(&server)));
    for peer in &mut peers {
        peer.write("POST /events HTTP/1.1\r\nhost: localhost\r\ncontent-length: 60000000\r\n\r\n");
        // One that has been refused takes no more.
        let (mut left, mut idle) = ((256 << 20) / 5, 0);
        while left > 0 && idle < 100 {
            let written = peer.offer(&blank[..blank.len().min(left)]);
            (left, idle) = (left - written, if written > 0 { 0 } else { idle + 1 });
            std::thread::sleep(std::time::Duration::from_millis(idle.min(5)));
        }
    }
    std::thread::sleep(std::time::Duration::from_millis(500));
    let answer = server.post(MOTION.repeat(50_000));
    assert!(answer.status == 200 && answer.headers["beliefd-rejected"] == "0", "{}", answer.status);
}

#[test]
fn a_client_with_slow_questions_has_only_its_turn() {
    let (folder, parents) =
        (Folder::new(), Vec::from_iter((0..16).map(|parent| format!("p{parent}"))));
    let mut model = json!({"watch": [], "learn": "off", "nodes": {"child": {"states": ["a", "b"], "parents": parents}}});
    parents.iter().for_each(|parent| model["nodes"][parent] = json!({"states": ["a", "b"]}));
    let (_server, socket) = start(&folder, &folder.file("model.json", model));
    // The events show how many questions have been answered.
    let (mut greedy, mut other, mut seen) =
        (Peer::connect(&socket), Peer::connect(&socket), vec![0]);
    greedy.write(&"{\"op\":\"mpe\"}\n{\"p0\":\"a\"}\n".repeat(100));
    std::thread::spawn(move || while greedy.line().is_some() {});
    while seen.last() != Some(&100) {
        seen.push(other.ask(json!({"op": "stats"}))["events"].as_u64().unwrap());
    }
    seen.dedup();
    assert!(seen.len() > 10, "the other client was answered only at {seen:?}");
}
