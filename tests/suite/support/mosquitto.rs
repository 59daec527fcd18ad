//! A real broker, with its own clients to talk to it.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use super::programs::{Program, free_port};
use super::{Folder, finish};

pub struct Mosquitto {
    process: Option<Program>,
    pub port: u16,
    folder: Folder,
}

impl Mosquitto {
    /// `more` is added to its configuration, after a listener that is open to all.
    pub fn start(more: &str) -> Self {
        let (folder, port) = (Folder::new(), free_port());
        let settings = format!(
            "per_listener_settings true\nuser root\nmax_queued_messages 0\npersistence true\n\
             persistence_location {}\nlistener {port} 127.0.0.1\nallow_anonymous true\n{more}\n",
            folder.path("")
        );
        folder.file("mosquitto.conf", settings);
        let mut broker = Self { process: None, port, folder };
        broker.resume();
        broker
    }

    pub fn resume(&mut self) {
        let mut command = Command::new("mosquitto");
        command.args(["-c", &self.folder.path("mosquitto.conf")]);
        self.process = Some(Program::listening(&mut command, self.port));
    }

    /// Stops it in the orderly way, in which it saves its sessions unless told to `forget` them.
    pub fn stop(&mut self, forget: bool) {
        let mut process = self.process.take().unwrap();
        kill_process(Pid::from_child(&process.0), Signal::TERM).unwrap();
        process.0.wait().unwrap();
        if forget {
            std::fs::remove_file(self.folder.path("mosquitto.db")).unwrap();
        }
    }

    pub fn url(&self) -> String {
        format!("mqtt://127.0.0.1:{}", self.port)
    }

    fn client(&self, program: &str, topic: &str) -> Command {
        let mut command = Command::new(program);
        command.args(["-h", "127.0.0.1", "-p", &self.port.to_string(), "-q", "1", "-t", topic]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// `how` is `-s` for one message, `-l` for one a line, and may add `-r`.
    pub fn publish(&self, topic: &str, how: &[&str], text: &str) {
        let sent = finish(self.client("mosquitto_pub", topic).args(how), text);
        assert_eq!(sent.status, 0, "{}", sent.stderr);
    }

    pub fn subscribe(&self, filter: &str) -> Subscriber {
        let mut command = self.client("mosquitto_sub", filter);
        command.args(["-V", "5"]);
        let mut process = Program(command.args(["-F", "%t\t%p"]).spawn().unwrap());
        let (output, (sender, lines)) =
            (BufReader::new(process.0.stdout.take().unwrap()), channel());
        std::thread::spawn(move || output.lines().try_for_each(|line| sender.send(line.unwrap())));
        Subscriber { _process: process, lines, seen: Vec::new() }
    }
}

pub struct Subscriber {
    _process: Program,
    lines: Receiver<String>,
    pub seen: Vec<(String, String)>,
}

impl Subscriber {
    /// Waits for a payload with `text` in it on a topic, which may have come already.
    pub fn expect(&mut self, topic: &str, text: &str) -> String {
        loop {
            let matches =
                |payload: &str| payload.contains(text) && payload.is_empty() == text.is_empty();
            if let Some((_, payload)) = self.seen.iter().find(|(t, p)| t == topic && matches(p)) {
                return payload.clone();
            }
            let line = self.lines.recv_timeout(Duration::from_secs(60));
            let line =
                line.unwrap_or_else(|_| panic!("no {text:?} on {topic} in {:#?}", self.seen));
            self.seen.extend(line.split_once('\t').map(|(t, p)| (t.into(), p.into())));
        }
    }
}
