//! The real binary, killed at random points, against a run that was never interrupted.

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::generate::{Alert, HalfLife, Line, Model};
use crate::support::server::Server;
use crate::support::{Folder, beliefd};

/// Lines of which every one that is accepted changes the state, each with a sequence number.
fn stream(random: &mut Rng, model: &mut Model, length: usize, keys: u32) -> Vec<String> {
    let (mut lines, original) = (Vec::new(), model.nodes.len());
    while lines.len() < length {
        let (line, key) = (model.line(random), random.u32(..=keys).checked_sub(1));
        let mut text = model.line_json(&line, key);
        match line {
            Line::Add(node) if model.nodes.len() < original + 3 && random.u8(..100) == 0 => {
                model.nodes.push(node)
            }
            Line::Query(_) if model.alerts.is_empty() && random.u8(..10) == 0 => {
                text = json!({"op": "reset", "key": key})
            }
            Line::Explain(_) if random.u8(..10) == 0 => {
                text = json!({"op": "forget", "key": random.u32(..keys)})
            }
            Line::Event(_) => {}
            Line::Clear if model.alerts.is_empty() => {}
            _ => continue,
        }
        text["n"] = lines.len().into();
        text["time"] = (1_000_000_000 + 600 * lines.len()).into();
        lines.push(format!("{text}\n"));
    }
    lines
}

fn seq(reply: &str) -> Option<u64> {
    reply.strip_prefix("{\"seq\":")?.split([',', '}']).next()?.parse().ok()
}

/// After each kill the stream goes on from the stored `seq`. Every later reply, and at the end a
/// query of every key, must equal the uninterrupted run's to the last digit.
fn survives(seed: u64, length: usize, keys: u32, durability: &str, timed: bool) {
    let (mut random, folder) = (Rng::with_seed(seed), Folder::new());
    let mut model = Model::network(&mut random, 40.0, 1 + seed as usize / 2 % 2);
    (model.learn, model.watch) = (["observed", "inferred"][seed as usize % 2], Some(vec![0]));
    if timed {
        model = model.with_time(&mut random);
        // A server's keys run on with the machine's clock, so nothing may depend on a few seconds.
        model.dwell = None;
        model.alerts.push(Alert { node: 0, raise: 0.5, hold: Some(1) });
        model.alerts.iter_mut().for_each(|alert| alert.hold = alert.hold.map(|hold| 600 * hold));
        for node in &mut model.nodes {
            node.ttl = node.ttl.map(|ttl| 600 * ttl);
            node.half_life.take_if(|half_life| matches!(half_life, HalfLife::Time(_)));
        }
    }
    let mut spec = model.json();
    spec["input"] = json!({"sequence": "n"});
    let file = folder.file("model.json", spec);
    let mut lines = stream(&mut random, &mut model, length, keys);
    let nodes: Vec<_> = (0..model.nodes.len()).map(crate::support::generate::name).collect();
    let query = |key| {
        format!(
            "{}\n",
            match timed {
                true => json!({"op": "query", "key": key, "nodes": nodes}),
                false =>
                    json!({"op": "explain", "key": key, "node": nodes[key as usize % nodes.len()]}),
            }
        )
    };
    lines.extend((0..keys).map(query));
    let expected = beliefd(&["run", &file, "--precision", "double"], lines.concat()).stdout;
    let expected: Vec<_> = expected.lines().collect();

    let (state, listen) = (folder.path("state"), format!("unix:{}", folder.path("socket")));
    let options = [
        &file,
        "--precision",
        "double",
        "--state",
        &state,
        "--durability",
        durability,
        "--listen",
        &listen,
    ];
    let (mut answered, mut kills) = (0, 0);
    while answered < lines.len() {
        let server = Server::start(&options);
        let stored =
            server.connect().ask(json!({"op": "stats"}))["seq"].as_u64().filter(|&seq| seq > 0);
        let acknowledged = expected[..answered].iter().filter_map(|reply| seq(reply)).next_back();
        assert!(stored >= acknowledged.filter(|&seq| seq > 0), "an acknowledged event was lost");
        let resume = expected.iter().position(|reply| stored.is_some() && seq(reply) == stored);
        let mut next = resume.map_or(0, |at| at + 1);

        let last_event =
            lines[..next].iter().zip(&expected).rfind(|(_, reply)| seq(reply).is_some());
        if let Some((line, _)) = last_event.filter(|(line, _)| !line.contains("\"op\"")) {
            assert_eq!(server.connect().ask(line.trim())["duplicate"], true);
        }
        let kill_at = next + random.usize(1..length / 5);
        server.connect().pipeline(&lines[next..].concat(), |reply| {
            let [got, want] =
                [&reply, expected[next]].map(|reply| reply.split(",\"line\":").next());
            assert_eq!(got, want, "seed {seed}, line {next}");
            next += 1;
            if next == kill_at && next < length {
                std::thread::sleep(std::time::Duration::from_micros(random.u64(..3000)));
                server.signal(Signal::KILL);
                kills += 1;
            }
        });
        answered = next;
    }
    assert!(kills > 0);
}

#[test]
fn a_few_busy_keys() {
    (0..4).for_each(|seed| survives(seed, 60_000, 5, "synced", false));
}

/// The state is several slices of a checkpoint, and one is under way most of the time.
#[test]
fn many_keys_and_checkpoints() {
    (10..12).for_each(|seed| survives(seed, 150_000, 20_000, "synced", false));
}

/// There are more keys than cached workspaces.
#[test]
fn expiry_forgetting_and_alerts() {
    (30..34).for_each(|seed| survives(seed, 30_000, 100, "synced", true));
}

#[test]
fn without_syncing() {
    survives(21, 80_000, 3000, "unsynced", false);
}

#[test]
fn a_kill_while_starting_leaves_a_state_that_opens() {
    let (folder, mut random) = (Folder::new(), Rng::with_seed(5));
    for attempt in 0..30 {
        let arguments =
            ["run", "config/coin.toml", "--state", &folder.path(&format!("{}", attempt / 3))];
        let mut child = crate::support::command(&arguments).spawn().unwrap();
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..8000)));
        child.kill().and(child.wait()).unwrap();
        let run = beliefd(&arguments, r#"{"coin":"heads"}"#);
        assert_eq!(
            run.replies().first().map(|reply| &reply["seq"]),
            Some(&Value::from(attempt % 3 + 1)),
            "{}",
            run.stderr
        );
    }
}
