//! The cost of sockets, stored state and many keys, each beside what it is compared with.
//!
//!     cargo bench --bench service [-- throughput | latency | keys | checkpoint | soak | http | mqtt | cluster]
//!
//! State goes in the temporary directory, so point `TMPDIR` at the disk to be measured.

mod cluster;
mod http;
mod mqtt;
#[path = "../../tests/cluster/nats.rs"]
mod nats;
#[path = "../../tests/suite/support/programs.rs"]
mod programs;
mod server;
#[path = "../support/mod.rs"]
mod support;

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::json;
use server::Server;
use support::{BINARY, best_of_three, events, run, tree, wanted, write};

/// The least that any server can do: a blocking read, and a write of the same bytes.
fn echo(socket: &str) {
    for mut client in UnixListener::bind(socket).unwrap().incoming().flatten() {
        let mut buffer = [0; 4096];
        while let Ok(read @ 1..) = client.read(&mut buffer) {
            client.write_all(&buffer[..read]).unwrap();
        }
    }
}

struct Bench {
    folder: tempfile::TempDir,
    /// A root with five sensors, fixed and learning.
    fixed: PathBuf,
    learning: PathBuf,
}

impl Bench {
    const EVENTS: usize = 4_000_000;

    /// Events spread at random over some keys, all of which come up.
    fn keyed(&self, keys: usize) -> PathBuf {
        let (lines, mut order) = (events(50_000, 1..6, 1), Vec::from_iter(0..Self::EVENTS));
        fastrand::Rng::with_seed(2).shuffle(&mut order);
        let line = |at: usize| {
            format!("{{\"key\":\"pump-{:07}\",{}\n", order[at] % keys, &lines[at % 50_000][1..])
        };
        write(
            self.folder.path(),
            &format!("keys-{keys}"),
            String::from_iter((0..Self::EVENTS).map(line)),
        )
    }

    fn state(&self, name: &str) -> String {
        self.folder.path().join(name).display().to_string()
    }

    fn compare(name: &str, seconds: f64, base: f64) {
        println!("{name:44}{:8.0} ns{:8.2}x", seconds * 1e9 / Self::EVENTS as f64, seconds / base);
    }

    fn throughput(&self) {
        for (name, model, keys) in [("fixed", &self.fixed, 1), ("learning", &self.learning, 10_000)]
        {
            let events = self.keyed(keys);
            let piped = best_of_three(|| {
                let mut command = Command::new(BINARY);
                command.args(["run", "--log-level", "error"]).arg(model).stdin(Stdio::piped());
                let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
                let (mut stdin, mut stdout) =
                    (child.stdin.take().unwrap(), child.stdout.take().unwrap());
                let (mut file, mut buffer) = (File::open(&events).unwrap(), vec![0; 1 << 18]);
                std::thread::spawn(move || std::io::copy(&mut file, &mut stdin));
                while stdout.read(&mut buffer).unwrap() > 0 {}
                child.wait().unwrap();
            });
            let served = |options: &[&str]| {
                let server = Server::beliefd(model, options);
                best_of_three(|| server.pipeline(&events, 1))
            };
            let (file, socket) =
                (best_of_three(|| run(model, &events, &[])), served(&["--ephemeral"]));
            let (state, case) = (self.state(name), format!("{name}, {keys} keys"));
            Self::compare(&format!("{case}: file to /dev/null"), file, file);
            Self::compare(&format!("{case}: pipes, against file"), piped, file);
            Self::compare(&format!("{case}: socket, against file"), socket, file);
            Self::compare(
                &format!("{case}: synced, against socket"),
                served(&["--state", &state]),
                socket,
            );
            let unsynced = served(&["--state", &state, "--durability", "unsynced"]);
            Self::compare(&format!("{case}: unsynced, likewise"), unsynced, socket);
        }
    }

    fn latency(&self) {
        let (lines, socket) = (events(50_000, 1..6, 1), self.folder.path().join("echo"));
        let show = |name: &str, server: Server, count: usize| {
            let times = server.round_trips(lines.iter().take(count));
            println!(
                "round trip, {name:12} p50 {:6.1} µs   p99 {:6.1} µs",
                times[count / 2],
                times[count * 99 / 100]
            );
        };
        let mut echo = Command::new(std::env::current_exe().unwrap());
        show("bare echo", Server::spawn(echo.env("ECHO_SOCKET", &socket), socket), 50_000);
        show("ephemeral", Server::beliefd(&self.fixed, &["--ephemeral"]), 50_000);
        for durability in ["unsynced", "synced"] {
            let options = ["--state", &self.state(durability), "--durability", durability];
            show(durability, Server::beliefd(&self.fixed, &options), 5000);
        }
    }

    fn keys(&self) {
        let (one, million) = (self.keyed(1), self.keyed(1_000_000));
        let base = best_of_three(|| run(&self.fixed, &one, &[]));
        Self::compare("one key", base, base);
        Self::compare("a million keys", best_of_three(|| run(&self.fixed, &million, &[])), base);
        let state = self.state("million");
        for options in [&["--ephemeral"][..], &["--state", &state]] {
            let server = Server::beliefd(&self.fixed, options);
            server.pipeline(&million, 2);
            println!(
                "a million keys, {}: at most {:.0} MB of memory",
                options[0],
                server.megabytes("VmHWM")
            );
        }
        let start = Instant::now();
        let server = Server::beliefd(&self.fixed, &["--state", &state]);
        server.round_trips([json!({"op": "stats"}).to_string()].iter());
        let disk = Path::new(&state).join("state.redb").metadata().unwrap().len() as f64 / 1e6;
        let memory = server.megabytes("VmHWM");
        println!(
            "restart after a kill: {:.2?}, {memory:.0} MB of memory, {disk:.0} MB on disk",
            start.elapsed()
        );
    }

    /// One client waits for each reply, while another floods a million keys through checkpoints.
    fn checkpoint(&self) {
        let (million, lines) = (self.keyed(1_000_000), events(1000, 1..6, 1));
        let server = Server::beliefd(&self.fixed, &["--state", &self.state("checkpoint")]);
        let times = std::thread::scope(|scope| {
            let flood = scope.spawn(|| server.pipeline(&million, 4));
            server.round_trips(lines.iter().cycle().take_while(|_| !flood.is_finished()))
        });
        let [median, longest] =
            [times[times.len() / 2], times[times.len() - 1]].map(|time| time / 1e3);
        println!(
            "replies during checkpoints of a million keys: p50 {median:.1} ms, longest {longest:.1} ms"
        );
    }

    fn soak(&self) {
        let events = self.keyed(10_000);
        let server = Server::beliefd(&self.learning, &["--state", &self.state("soak")]);
        for millions in (20..=100).step_by(20) {
            server.pipeline(&events, 20_000_000 / Self::EVENTS);
            println!(
                "after {millions:3} million events: {:.1} MB of memory",
                server.megabytes("VmRSS")
            );
        }
    }
}

fn main() {
    if let Ok(socket) = std::env::var("ECHO_SOCKET") {
        return echo(&socket);
    }
    let (folder, mut model) = (tempfile::tempdir().unwrap(), tree(6, |_| 0));
    let fixed = write(folder.path(), "fixed.json", model.to_string());
    (model["strength"], model["learn"]) = (json!(10), json!("inferred"));
    let bench =
        Bench { learning: write(folder.path(), "learning.json", model.to_string()), fixed, folder };
    let cases = [
        ("throughput", Bench::throughput as fn(&Bench)),
        ("latency", Bench::latency),
        ("keys", Bench::keys),
        ("checkpoint", Bench::checkpoint),
        ("soak", Bench::soak),
        ("http", Bench::http),
        ("mqtt", Bench::mqtt),
        ("cluster", Bench::cluster),
    ];
    for (name, case) in cases {
        if wanted(name) {
            case(&bench);
        }
    }
}
