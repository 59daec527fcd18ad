//! Ways to drive beliefd, and independent answers to compare it with.

#[cfg(feature = "page")]
pub mod browser;
pub mod compare;
pub mod generate;
#[cfg(feature = "mqtt")]
pub mod mosquitto;
pub mod mutants;
pub mod oracle;
pub mod programs;
pub mod receiver;
pub mod server;
#[cfg(feature = "http")]
pub mod web;

use std::io::Write;
use std::process::{Child, Command, Stdio};

use beliefd::engine::{Engine, Limits};
use beliefd::wire::{Precision, Service};
use serde_json::{Value, json};

/// What a session takes the time to be, in seconds since the Unix epoch.
pub const NOW: u64 = 1_700_000_000;

/// How many times longer than usual to fuzz and to soak.
pub fn effort() -> usize {
    std::env::var("BELIEFD_EFFORT").map_or(1, |times| times.parse().unwrap())
}

/// The line protocol in this process, in double precision and with messages shown.
pub struct Session(Service);

impl Session {
    pub fn new(model: impl ToString) -> Self {
        Self::with_limits(model, Limits::default())
    }

    pub fn with_limits(model: impl ToString, limits: Limits) -> Self {
        let network = beliefd::formats::parse(&model.to_string()).unwrap();
        let mut engine = Engine::with_limits(network, limits);

        engine.set_time(std::time::Duration::from_secs(NOW));
        Self(Service::new(engine))
    }

    /// Makes each reply list the messages that were computed for it.
    pub fn traced(mut self) -> Self {
        self.0.engine_mut().show_messages();
        self
    }

    pub fn send(&mut self, line: impl ToString) -> Value {
        let mut out = Vec::new();
        self.0.answer(line.to_string().as_bytes(), Precision::Double, &mut out);
        serde_json::from_slice(&out).unwrap()
    }

    pub fn reload(&mut self, model: impl ToString) {
        self.0.reload(beliefd::formats::parse(&model.to_string()).unwrap(), &[]).unwrap();
    }

    pub fn service(&mut self) -> &mut Service {
        &mut self.0
    }

    /// Makes it the given number of seconds after [`NOW`].
    pub fn at(&mut self, seconds: f64) -> &mut Self {
        self.0.engine_mut().set_time(
            std::time::Duration::from_secs(NOW) + std::time::Duration::from_secs_f64(seconds),
        );
        self
    }

    /// The belief in `node` = `state` after a line.
    pub fn belief(&mut self, line: impl ToString, node: &str, state: &str) -> f64 {
        let reply = self.send(line);
        reply["beliefs"][node][state].as_f64().unwrap_or_else(|| panic!("{reply}"))
    }
}

pub const BINARY: &str = env!("CARGO_BIN_EXE_beliefd");

/// The real binary, started in the repository with all three streams piped.
pub fn command(arguments: &[&str]) -> Command {
    piped(Command::new(BINARY), arguments)
}

/// The same, after the shell has run `setup`.
pub fn command_after(setup: &str, arguments: &[&str]) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\""), BINARY]);
    piped(shell, arguments)
}

pub fn piped(mut command: Command, arguments: &[&str]) -> Command {
    command.args(arguments).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub struct Finished {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn wait(child: Child) -> Self {
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().expect("it was not killed by a signal");
        Self { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    pub fn replies(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// Runs the binary to its end on `input`.
pub fn beliefd(arguments: &[&str], input: impl AsRef<[u8]>) -> Finished {
    finish(&mut command(arguments), input)
}

pub fn finish(command: &mut Command, input: impl AsRef<[u8]>) -> Finished {
    let mut child = command.spawn().unwrap();
    let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
    std::thread::scope(|scope| {
        // A process that refuses to start closes its end early.
        scope.spawn(move || stdin.write_all(input));
        Finished::wait(child)
    })
}

/// A folder of files that goes away with the test.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn file(&self, name: &str, text: impl ToString) -> String {
        std::fs::write(self.path(name), text.to_string()).unwrap();
        self.path(name)
    }
}

/// Binary nodes `n0`, `n1`, ... of which each agrees with its parent with probability `agreement`.
pub fn tree(size: usize, parent: impl Fn(usize) -> usize, agreement: f64, watch: &[&str]) -> Value {
    let mut nodes = json!({"n0": {"states": ["yes", "no"], "table": [0.3, 0.7]}});
    let table = json!({"yes": [agreement, 1.0 - agreement], "no": [1.0 - agreement, agreement]});
    for node in 1..size {
        let parents = [format!("n{}", parent(node))];
        nodes[format!("n{node}")] =
            json!({"states": ["yes", "no"], "parents": parents, "table": table});
    }
    json!({"watch": watch, "nodes": nodes})
}

#[track_caller]
pub fn assert_close(got: impl Into<Value>, want: f64, tolerance: f64) {
    let got = got.into();
    assert!(got.as_f64().is_some_and(|got| (got - want).abs() <= tolerance), "{got}, not {want}");
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_error(reply: &Value, code: &str, parts: &[&str]) {
    assert_eq!(reply["error"]["code"], code, "{reply}");
    assert_has(reply["error"]["message"].as_str().unwrap(), parts);
}

/// The replies to some lines, from a new process on the same state for each few of them.
pub fn through_restarts(model: &Value, lines: &[Value], each: usize) -> Vec<Value> {
    let folder = Folder::new();
    let (model, state) = (folder.file("model.json", model), folder.path("state"));
    let arguments =
        ["run", &model, "--precision=double", "--state", &state, "--durability=unsynced"];
    let life = |lines: &[Value]| {
        beliefd(&arguments, String::from_iter(lines.iter().map(|line| format!("{line}\n"))))
            .replies()
    };
    lines.chunks(each).flat_map(life).collect()
}

/// Why a model is refused.
pub fn refusal(model: impl ToString) -> String {
    beliefd::formats::parse(&model.to_string()).map(drop).unwrap_err().to_string()
}

/// Each change of an alert, with its reply's place.
pub fn changes(replies: &[Value]) -> Vec<(usize, &Value)> {
    replies
        .iter()
        .enumerate()
        .filter_map(|(at, reply)| Some((at, reply["alerts"].get(0)?)))
        .collect()
}

/// The report of a `beliefd score` that rejects nothing.
pub fn score(arguments: &[&str]) -> Value {
    let run = beliefd(&[&["score", "--json"], arguments].concat(), "");
    assert_eq!(run.status, 0, "{}", run.stderr);
    run.replies().remove(0)
}
