//! The state directory: its safety, its size, and getting things out of it.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::server::Server;
use crate::support::{Finished, Folder, assert_has, beliefd, command, command_after, finish};

const COIN: &str = "config/coin.toml";
const HEADS: &str = "{\"coin\":\"heads\"}\n";
const STATS: &str = "{\"op\":\"stats\"}\n";

fn run(state: &str, input: &str) -> Finished {
    beliefd(&["run", COIN, "--state", state], input)
}

fn serve(model: &str, state: &str) -> Server {
    Server::start(&[model, "--state", state, "--listen", "tcp:127.0.0.1:0"])
}

fn keyed(keys: impl Iterator<Item = usize>) -> String {
    keys.map(|key| format!("{{\"coin\":\"heads\",\"key\":{key}}}\n")).collect()
}

#[test]
fn the_directory_is_private_and_has_one_writer() {
    let folder = Folder::new();
    let state = folder.path("deep/state");
    let _server = serve(COIN, &state);
    let mode = |path: &str| std::fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode(&state), mode(&format!("{state}/state.redb"))], [0o700, 0o600]);
    let second = run(&state, HEADS);
    assert_eq!(second.status, 2);
    assert_has(&second.stderr, &["in use", &state]);
}

#[test]
fn each_model_has_a_default_directory_of_its_own() {
    let folder = Folder::new();
    let in_home = |arguments: &[&str]| {
        let mut command = command(arguments);
        command.env("HOME", folder.path("home")).env_remove("XDG_STATE_HOME");
        command
    };
    std::fs::create_dir(folder.path("other")).unwrap();
    let text = std::fs::read_to_string(COIN).unwrap();
    let (first, second) = (folder.file("coin.toml", &text), folder.file("other/coin.toml", &text));
    for (model, seq) in [(&first, 1), (&second, 1), (&folder.path("other/../coin.toml"), 2)] {
        let server = Server::spawn(&mut in_home(&["serve", model, "--listen", "tcp:127.0.0.1:0"]));
        assert_eq!(server.connect().ask(HEADS)["seq"], seq);
        server.stop();
    }
    assert_has(&finish(&mut in_home(&["export", &first]), "").stdout, &["seen = [2.0, 0.0]"]);
    assert_eq!(finish(&mut in_home(&["backup", &second, &folder.path("copy")]), "").status, 0);
}

#[test]
fn a_full_disk_acknowledges_nothing_further() {
    let folder = Folder::new();
    let state = folder.path("state");
    let arguments = ["serve", COIN, "--state", &state, "--listen", "tcp:127.0.0.1:0"];
    let (server, mut acknowledged) =
        (Server::spawn(&mut command_after("ulimit -f 8000", &arguments)), 0);
    server.connect().pipeline(&keyed(0..500_000), |_| acknowledged += 1);
    let (status, log) = server.finish();
    assert_eq!(status, Some(2));
    assert_has(&log, &["cannot write the state", &state]);
    let stored = run(&state, STATS).replies()[0]["keys"].as_u64().unwrap();
    assert!(
        0 < acknowledged && acknowledged <= stored && stored < 500_000,
        "{acknowledged} {stored}"
    );
}

#[test]
fn damage_is_refused_by_name_and_left_alone() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(6));
    let (state, file) = (folder.path("state"), folder.path("state/state.redb"));
    let queries =
        String::from_iter((0..2000).map(|key| format!("{{\"op\":\"query\",\"key\":{key}}}\n")));
    for ending in [Signal::TERM, Signal::KILL] {
        let server = serve(COIN, &state);
        server.connect().pipeline(&keyed(0..2000), drop);
        server.signal(ending);
        server.finish();
        let whole = std::fs::read(&file).unwrap();
        let expected = run(&state, &queries).stdout;
        let used: Vec<_> = (0..whole.len()).filter(|&at| whole[at] != 0).collect();
        let flip = |attempt: usize| {
            let (mut bytes, among) =
                (whole.clone(), if attempt.is_multiple_of(4) { 60 } else { used.len() });
            bytes[used[random.usize(..among)]] ^= 1 << random.u8(..8);
            bytes
        };
        let cut = [Vec::new(), whole[..whole.len() / 3].to_vec(), b"not a database".to_vec()];
        let mut refused = 0;
        for damaged in cut.into_iter().chain((0..40).map(flip)) {
            std::fs::write(&file, &damaged).unwrap();
            let run = run(&state, &queries);
            if run.status == 0 {
                assert!(run.stdout == expected, "damage changed the state unnoticed");
                continue;
            }
            assert_has(&run.stderr, &["damaged", &file]);
            assert!(run.status == 2 && std::fs::read(&file).unwrap() == damaged, "{}", run.stderr);
            refused += 1;
        }
        assert!(refused > 3, "more than the cuts were refused");
        std::fs::write(&file, whole).unwrap();
    }
}

#[test]
fn disk_use_follows_the_state_and_not_the_history() {
    let folder = Folder::new();
    let state = folder.path("state");
    // The state is 2,000 keys of 40 bytes, and the history is 400 times that.
    assert_eq!(run(&state, &keyed((0..800_000).map(|at| at % 2000))).status, 0);
    let size = std::fs::metadata(folder.path("state/state.redb")).unwrap().len();
    assert!(size < 8 << 20, "{size} bytes");
    assert_has(&run(&state, &keyed(7..8)).stdout, &[r#"{"heads":402,"tails":1}"#]);
}

#[test]
fn backups_taken_under_load_are_each_one_moment() {
    let folder = Folder::new();
    let (state, mut replies) = (folder.path("state"), 0);
    let server = serve(COIN, &state);
    server.connect().pipeline(&keyed(0..150_000), |_| {
        replies += 1;
        if replies % 40_000 == 0 {
            let copy = folder.path(&format!("copy-{replies}"));
            assert_eq!(beliefd(&["backup", &state, &copy], "").status, 0);
            let stats = &run(&copy, STATS).replies()[0];
            assert!(
                stats["seq"].as_u64() >= Some(replies) && stats["keys"] == stats["seq"],
                "{stats}"
            );
        }
    });
    assert_has(
        &beliefd(&["backup", &state, &folder.path("copy-40000")], "").stderr,
        &["already has"],
    );
}

#[test]
fn an_exported_model_starts_where_the_state_left_off() {
    let (folder, fixture) = (Folder::new(), "tests/states/1/model.toml");
    let state = folder.path("state");
    let server = serve(fixture, &state);
    server
        .connect()
        .pipeline(&std::fs::read_to_string("tests/states/1/events.jsonl").unwrap(), drop);
    let query =
        json!({"op": "query", "key": "north", "nodes": ["fault", "noise", "heat", "smell"]});
    let counts = |reply: &Value| {
        let rows = reply["estimates"].as_array().unwrap().iter();
        let counts = rows.flat_map(|row| row["counts"].as_object().unwrap().values());
        Vec::from_iter(counts.map(|count| format!("{:.12}", count.as_f64().unwrap())))
    };
    let replayed =
        beliefd(&["run", fixture, "tests/states/1/events.jsonl", "-"], query.to_string());
    let learned = counts(replayed.replies().last().unwrap());
    for format in ["toml", "json"] {
        let text = beliefd(
            &["export", fixture, "--state", &state, "--key", "north", "--format", format],
            "",
        )
        .stdout;
        let fresh = beliefd(&["run", &folder.file("exported", text)], query.to_string());
        assert_eq!(counts(&fresh.replies()[0]), learned);
    }
    assert_has(&beliefd(&["export", fixture, "--state", &state], "").stderr, &["--key"]);
    assert_eq!(beliefd(&["export", fixture, "--state", &state, "--key", "nobody"], "").status, 2);
}
