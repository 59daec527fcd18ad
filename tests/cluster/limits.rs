//! Servers and accounts with limits of their own, and requests that take long.

use serde_json::json;

use crate::fleet::{COIN, FEW, Fleet, HEADS};
use crate::nats::Servers;
use crate::support::programs::eventually;
use crate::support::server::Server;
use crate::support::{Folder, assert_has, beliefd, command};

#[test]
#[ignore = "needs nats-server"]
fn a_message_counts_once_however_soon_the_server_forgets_its_id() {
    let fleet =
        Fleet::on(Servers::configured(1, "jetstream { limits { duplicate_window: 200ms } }"), COIN);
    for id in ["first", "second"] {
        let worker = fleet.worker(&FEW);
        for id in ["first", id, id] {
            fleet.publish("a", id, HEADS);
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        worker.stop();
    }
    let _worker = fleet.worker(&[]);
    fleet.publish("a", "last", HEADS);
    let ids = eventually("the last is answered", || {
        Some(Vec::from_iter(fleet.outputs().into_iter().map(|output| output.id)))
            .filter(|ids| ids.contains(&"last".into()))
    });
    assert_eq!(ids, ["first", "second", "last"]);
    assert_eq!(fleet.heads("a"), 4);
}

#[test]
#[ignore = "needs nats-server"]
fn limits_on_requests_and_on_sizes_are_kept_to() {
    for settings in [
        "jetstream { limits { max_request_batch: 1000 } }",
        "accounts { A { jetstream { max_file: 200MB, max_bytes_required: true }, users [{user: a}] } }\nno_auth_user: a",
    ] {
        let fleet = Fleet::on(Servers::configured(1, settings), COIN);
        let workers = std::thread::scope(|scope| {
            [(); 2]
                .map(|()| scope.spawn(|| fleet.worker(&FEW)))
                .map(|worker| worker.join().unwrap())
        });
        (0..300).for_each(|id| fleet.publish("a", &id.to_string(), HEADS));
        eventually("all are counted", || (fleet.heads("a") == 301).then_some(()));
        assert!(workers.into_iter().all(|worker| !worker.stop().contains("WARN")));
    }
}

#[test]
#[ignore = "needs nats-server"]
fn replies_never_fill_the_store() {
    let fleet = Fleet::on(Servers::configured(1, "jetstream { max_file_store: 64MB }"), COIN);
    fleet.worker(&FEW).stop();
    // As an earlier release left it.
    fleet.edit_stream("replies", |config| config.max_bytes = -1);
    let _worker = fleet.worker(&[]);
    assert_eq!(fleet.stream("replies").cached_info().config.max_bytes, 16 << 20);
    // Their replies have 100 MB.
    for _ in 0..10 {
        assert_eq!(
            beliefd(&["send", &fleet.servers.url()], format!("{HEADS}\n").repeat(40_000)).status,
            0
        );
    }
    assert_eq!(fleet.heads("_"), 400_001);
}

#[test]
#[ignore = "needs nats-server"]
fn a_long_request_is_worked_out_once_and_holds_up_no_other() {
    let parents = Vec::from_iter((0..18).map(|parent| format!("p{parent}")));
    let mut model = json!({"watch": [], "learn": "off", "nodes": {"child": {"states": ["a", "b"], "parents": parents}}});
    parents.iter().for_each(|parent| model["nodes"][parent] = json!({"states": ["a", "b"]}));
    let fleet = Fleet::new(1, &model.to_string());
    let _worker = fleet.worker(&["--nats-partitions", "1"]);
    let ask = |count| fleet.request_once("query.a", &"{\"op\":\"mpe\"}\n".repeat(count));
    fleet.request("stats", "");
    ask(1);
    // Enough to outlast the time that a worker waits for a word from the owner.
    let start = std::time::Instant::now();
    ask(3);
    let count = (40.0 / start.elapsed().as_secs_f64()) as usize;
    std::thread::scope(|scope| {
        let (long, mut others) = (scope.spawn(|| ask(count)), 0);
        while !long.is_finished() {
            assert_has(&fleet.request_once("query.b", ""), &["beliefs"]);
            others += 1;
        }
        assert_eq!(long.join().unwrap().matches("log_probability").count(), count);
        assert!(others > 10, "{others}");
    });
}

#[test]
#[ignore = "needs nats-server"]
fn a_password_in_the_url_is_decoded_and_never_logged() {
    let servers =
        Servers::configured(1, r#"authorization { user: "me@home", password: "p/w%d,secret" }"#);
    let (folder, url) =
        (Folder::new(), servers.url().replace("//", "//me%40home:p%2Fw%25d%2Csecret@"));
    let serve = ["serve", &folder.file("coin.toml", COIN), "--nats", &url];
    let worker = Server::awaiting(&mut command(&serve), "joined as");
    assert_eq!(beliefd(&["send", &url], HEADS).replies()[0]["seq"], 1);
    let refused = beliefd(&["send", &url.replace("%2F", "")], HEADS);
    assert_eq!(refused.status, 2);
    assert!(!(worker.stop() + &refused.stderr).contains("secret"));
}
