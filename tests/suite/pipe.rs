//! How `run` behaves in a pipeline.

use std::io::{BufRead, BufReader, Write};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::json;

use crate::support::{Finished, Folder, assert_has, beliefd, command, tree};

const HEADS: &str = "{\"coin\":\"heads\"}\n";

#[test]
fn a_lone_line_is_answered_while_stdin_stays_open() {
    let mut child = command(&["run", "config/coin.toml"]).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let mut replies = BufReader::new(child.stdout.take().unwrap()).lines();
    for seq in 1..=3 {
        stdin.write_all(HEADS.as_bytes()).unwrap();
        assert_has(&replies.next().unwrap().unwrap(), &[&format!("\"seq\":{seq},")]);
    }
    drop(stdin);
    assert_eq!(Finished::wait(child).status, 0);
}

#[test]
fn an_idle_reader_stops_intake_and_a_closed_one_ends_it_quietly() {
    let mut child = command(&["run", "config/coin.toml"]).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take());
    let (block, written) = (HEADS.repeat(1000), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while stdin.write_all(block.as_bytes()).is_ok() {
                written.fetch_add(block.len(), Relaxed);
            }
        });
        let mut seen = 0;
        while seen == 0 || seen < written.load(Relaxed) {
            seen = written.load(Relaxed);
            assert!(seen < 4 << 20, "it took {seen} bytes while nobody read");
            std::thread::sleep(Duration::from_millis(200));
        }
        drop(stdout);
    });
    let run = Finished::wait(child);
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
}

#[test]
fn replies_far_larger_than_their_events_stay_in_order() {
    let (folder, mut model) = (Folder::new(), tree(40, |_| 0, 0.8, &[]));
    model["watch"] = json!(null);
    let events = String::from_iter((0..20_000).map(|at| format!("{{\"n1\":1,\"time\":{at}}}\n")));
    let run = beliefd(&["run", &folder.file("model.json", model)], events);
    assert_eq!(run.stdout.lines().count(), 20_000);
    for (at, reply) in run.stdout.lines().enumerate() {
        assert!(reply.starts_with(&format!("{{\"seq\":{},\"time\":{at},", at + 1)));
    }
}

#[test]
fn lines_read_ahead_see_a_node_that_was_added_before_them() {
    let add = json!({"op": "add_node", "name": "rain", "spec": {"states": ["yes", "no"]}});
    let events = format!("{add}\n{}", "{\"coin\":\"heads\",\"rain\":true}\n".repeat(30_000));
    let run = beliefd(&["run", "config/coin.toml"], events);
    assert_eq!((run.status, run.stderr.as_str()), (0, ""));
    assert_has(run.stdout.lines().last().unwrap(), &[r#"{"yes":30001,"no":1}"#]);
}

#[test]
fn files_are_read_in_turn_and_errors_name_theirs() {
    let folder = Folder::new();
    let (first, last) = (folder.file("first", HEADS.trim()), folder.file("last", "\n{?\n"));
    let replies = beliefd(&["run", "config/coin.toml", &first, "-", &last], HEADS).replies();
    assert_eq!(replies[1]["seq"], 2);
    assert_eq!(
        (&replies[2]["error"]["file"], &replies[2]["error"]["line"]),
        (&json!(last), &json!(2))
    );
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let mut command = command(&["run", "config/coin.toml", "config/coin.jsonl"]);
    let full = std::fs::File::options().write(true).open("/dev/full").unwrap();
    let run = Finished::wait(command.stdout(full).spawn().unwrap());
    assert_eq!(run.status, 2);
    assert_has(&run.stderr, &["No space left"]);
}

#[test]
fn a_reader_that_leaves_early_is_an_error_if_state_is_kept() {
    let folder = Folder::new();
    let events =
        folder.file("events", "bad\n".to_owned() + &"{\"coin\":\"heads\"}\n".repeat(100_000));
    for (options, status) in [(&[][..], 1), (&["--state", &folder.path("state")], 2)] {
        let mut child =
            command(&[&["run", "config/coin.toml", &events], options].concat()).spawn().unwrap();
        drop(child.stdout.take());
        assert_eq!(Finished::wait(child).status, status);
    }
}

#[test]
fn send_counts_the_errors_inside_a_batch() {
    let folder = Folder::new();
    let model = folder.file("m.toml", "input.batch = 'all'\nnodes.c.states = ['a', 'b']");
    let server = crate::support::server::Server::ephemeral(&model, &[]);
    assert_eq!(beliefd(&["send", &server.address], r#"{"all":[{"c":"a"},{"c":"z"}]}"#).status, 1);
}
