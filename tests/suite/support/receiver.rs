//! A webhook's receiver on loopback, which answers as a test tells it to.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::Value;

use super::programs::{eventually, free_port};

pub struct Receiver {
    listener: Option<TcpListener>,
    port: u16,
}

/// A request that has not been answered. Dropping it hangs up.
pub struct Post {
    pub body: Value,
    stream: TcpStream,
}

impl Receiver {
    /// One that is not yet listening.
    pub fn down() -> Self {
        Self { listener: None, port: free_port() }
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hooks/s3cret", self.port)
    }

    /// Listens, if it was not, and waits for a request.
    pub fn next(&mut self) -> Post {
        let listener = self
            .listener
            .get_or_insert_with(|| TcpListener::bind(("127.0.0.1", self.port)).unwrap());
        listener.set_nonblocking(true).unwrap();
        let (stream, _) = eventually("a change is posted", || listener.accept().ok());
        stream.set_nonblocking(false).unwrap();
        let mut input = BufReader::new(&stream);
        let head = Vec::from_iter(
            input.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
        );
        assert_eq!(head[0], "POST /hooks/s3cret HTTP/1.1");
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        Post { body: serde_json::from_reader(input.take(length.parse().unwrap())).unwrap(), stream }
    }
}

impl Post {
    /// Answers with a status, and any headers after it.
    pub fn answer(mut self, status: &str) -> Value {
        _ = write!(
            self.stream,
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
        );
        self.body
    }
}
