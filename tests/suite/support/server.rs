//! A real server, and plain blocking clients for it.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use socket2::Socket;

use super::command;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Server {
    child: Child,
    lines: Receiver<String>,
    pub log: String,
    /// The first address that it listens on.
    pub address: String,
}

impl Server {
    /// Runs `serve` with these arguments, and waits until it listens.
    pub fn start(arguments: &[&str]) -> Self {
        Self::spawn(&mut command(&[&["serve"], arguments].concat()))
    }

    pub fn ephemeral(model: &str, options: &[&str]) -> Self {
        Self::start(&[&[model, "--ephemeral", "--listen", "tcp:127.0.0.1:0"], options].concat())
    }

    pub fn spawn(command: &mut Command) -> Self {
        Self::awaiting(command, "listening on ")
    }

    /// Takes what follows `text` in its log as its address.
    pub fn awaiting(command: &mut Command, text: &str) -> Self {
        let mut child = command.spawn().unwrap();
        let (log, (sender, lines)) = (BufReader::new(child.stderr.take().unwrap()), channel());
        std::thread::spawn(move || log.lines().try_for_each(|line| sender.send(line.unwrap())));
        let mut server = Self { child, lines, log: String::new(), address: String::new() };
        server.address = server.wait_for(text).trim_end_matches(['"', '}']).into();
        server
    }

    /// Waits for a log line with `text` in it, and returns the rest of that line.
    pub fn wait_for(&mut self, text: &str) -> String {
        loop {
            let line = self.lines.recv_timeout(PATIENCE);
            let line = line.unwrap_or_else(|_| panic!("no {text:?} in:\n{}", self.log));
            self.log += &format!("{line}\n");
            if let Some((_, rest)) = line.split_once(text) {
                return rest.into();
            }
        }
    }

    pub fn connect(&self) -> Peer {
        Peer::connect(&self.address)
    }

    /// The most memory that it has had, in megabytes.
    #[cfg(all(feature = "http", target_os = "linux"))]
    pub fn peak_memory(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with("VmHWM")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1000
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for it to end, and returns its status and its whole log.
    pub fn finish(mut self) -> (Option<i32>, String) {
        let status = self.child.wait().unwrap().code();
        (status, self.log.clone() + &self.lines.iter().collect::<Vec<_>>().join("\n"))
    }

    /// Ends it in the orderly way, and returns its log.
    pub fn stop(self) -> String {
        self.signal(Signal::TERM);
        let (status, log) = self.finish();
        assert_eq!(status, Some(0), "{log}");
        log
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("its log:\n{}{}", self.log, Vec::from_iter(self.lines.try_iter()).join("\n"));
        }
    }
}

pub struct Peer(BufReader<Socket>);

impl Peer {
    pub fn connect(address: &str) -> Self {
        let socket: Socket = match address.split_once(':').unwrap() {
            ("unix", path) => UnixStream::connect(path).unwrap().into(),
            (_, address) => TcpStream::connect(address).unwrap().into(),
        };
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        Self(BufReader::with_capacity(1 << 16, socket))
    }

    pub fn write(&mut self, text: &str) {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
    }

    /// Writes as much as the other end has room for.
    #[cfg(all(feature = "http", target_os = "linux"))]
    pub fn offer(&mut self, text: &str) -> usize {
        self.0.get_ref().set_nonblocking(true).unwrap();
        let written = self.0.get_mut().write(text.as_bytes()).unwrap_or(0);
        self.0.get_ref().set_nonblocking(false).unwrap();
        written
    }

    /// The next whole line, unless the connection has ended.
    pub fn line(&mut self) -> Option<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => panic!("no reply came"),
            _ => line.strip_suffix('\n').map(String::from),
        }
    }

    pub fn read(&mut self) -> Value {
        serde_json::from_str(&self.line().expect("the connection is open")).unwrap()
    }

    pub fn ask(&mut self, line: impl ToString) -> Value {
        self.write(&(line.to_string() + "\n"));
        self.read()
    }

    pub fn half_close(&self) {
        self.0.get_ref().shutdown(Shutdown::Write).unwrap();
    }

    /// Sends `text` without waiting, half-closes, and shows each reply to `each`.
    pub fn pipeline(mut self, text: &str, mut each: impl FnMut(String)) {
        let mut socket = self.0.get_ref().try_clone().unwrap();
        std::thread::scope(|scope| {
            // A server that is stopped or killed leaves some of it unsent.
            scope.spawn(move || {
                socket.write_all(text.as_bytes()).and(socket.shutdown(Shutdown::Write))
            });
            std::iter::from_fn(|| self.line()).for_each(&mut each);
        });
    }
}
