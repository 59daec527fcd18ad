//! Other people's servers, started on loopback for the length of a test.

#![cfg_attr(not(feature = "mqtt"), allow(dead_code))]

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// A process that is killed when this is dropped.
pub struct Program(pub Child);

impl Program {
    /// Starts it with nothing in, and its output thrown away.
    pub fn start(command: &mut Command) -> std::io::Result<Self> {
        command.stdin(Stdio::null()).stdout(Stdio::null()).spawn().map(Self)
    }

    /// The same, quietly, and waits until it listens on `port`.
    pub fn listening(command: &mut Command, port: u16) -> Self {
        let started = Self::start(command.stderr(Stdio::null()));
        let program = started.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        eventually("it listens", || TcpStream::connect(("127.0.0.1", port)).ok());
        program
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        _ = self.0.kill().and(self.0.wait());
    }
}

/// A port that no other test is given, below those that the kernel picks for clients.
pub fn free_port() -> u16 {
    static NEXT: AtomicU16 = AtomicU16::new(0);
    let first = 10_000 + (std::process::id() % 100) as u16 * 200;
    let mut ports = std::iter::repeat_with(|| first + NEXT.fetch_add(1, Relaxed));
    ports.find(|&port| TcpListener::bind(("127.0.0.1", port)).is_ok()).unwrap()
}

/// Tries until it gives something. Only a fault takes as long as the limit.
#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(result) = attempt() {
            return result;
        }
        assert!(start.elapsed() < Duration::from_secs(90), "never true: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
