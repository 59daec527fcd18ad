//! The client's side: sending lines, and following updates.

use anyhow::{Context, Result, bail, ensure};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use super::{Address, Connection, Input, Output, Token};
use crate::daemon::{Source, Tally};
use crate::wire::{Lines, ReplyLine};

/// A connection to a server, past any token.
pub struct Client {
    replies: Replies,
    output: Output,
}

struct Replies {
    input: Input,
    lines: Lines,
    readable: bool,
}

impl Client {
    /// Connects, and presents the token if there is one.
    pub async fn connect(address: &Address, token: Option<&Token>) -> Result<Self> {
        let connection = match address {
            Address::Unix(path) => UnixStream::connect(path).await.map(Connection::unix),
            Address::Tcp(name) => TcpStream::connect(name).await.map(Connection::tcp),
        };
        let Connection { input, output, .. } = connection
            .with_context(|| format!("cannot connect to a `beliefd serve` at {address}"))?;
        let mut client = Self {
            replies: Replies { input, lines: Lines::new(usize::MAX), readable: false },
            output,
        };
        if let Some(token) = token {
            client.request(&token.greeting()).await?;
        }
        Ok(client)
    }

    pub fn readable(mut self, readable: bool) -> Self {
        self.replies.readable = readable;
        self
    }

    /// Sends a line and waits for it to be granted.
    async fn request(&mut self, line: &str) -> Result<Vec<u8>> {
        self.output.write_all(line.as_bytes()).await.context(LOST)?;
        let Replies { input, lines, .. } = &mut self.replies;
        loop {
            match lines.next_line() {
                Some((_, reply)) => {
                    let (reply, mut text) = (reply?, Vec::new());
                    text.extend(reply.iter().chain(b"\n"));
                    return ReplyLine::read(reply)
                        .error
                        .map_or(Ok(text), |error| bail!("{REFUSED}: {}", error.message));
                }
                None => ensure!(input.read_buf(lines.room()).await.context(LOST)? > 0, LOST),
            }
        }
    }

    /// Sends every line of the sources without waiting, and copies the replies to stdout. It is an
    /// error if some line gets no reply.
    pub async fn send(mut self, sources: &[Source]) -> Result<Tally> {
        let (mut tally, mut sent, mut sent_all) = (Tally::default(), 0, false);
        let sending = async {
            for source in sources {
                let input = File::from_std(source.open()?);
                // A server that has gone still has its last replies read.
                if !forward(input, &mut self.output, &mut sent).await? {
                    return std::future::pending().await;
                }
            }
            sent_all = true;
            _ = self.output.shutdown().await;
            std::future::pending().await
        };
        tokio::select! {
            biased;
            failed = sending => return failed,
            printed = self.replies.print(&mut tally) => printed?,
        }
        ensure!(sent_all && tally.lines >= sent, "{LOST} after answering {} lines", tally.lines);
        Ok(tally)
    }

    /// Sends a subscription, and copies any alerts that stand and then the updates to stdout, for as long as the server runs.
    pub async fn watch(mut self, subscription: &str) -> Result<()> {
        let granted = self.request(subscription).await?;
        if serde_json::from_slice::<serde_json::Value>(&granted)?["active"].is_array() {
            let text =
                if self.replies.readable { crate::wire::readable(&granted) } else { granted };
            std::io::Write::write_all(&mut std::io::stdout(), &text)?;
        }
        tracing::info!("subscribed");
        self.replies.print(&mut Tally::default()).await?;
        bail!(LOST)
    }
}

const REFUSED: &str = "the server refused";
const LOST: &str = "the server closed the connection";

/// Copies a source to the server, counting the lines that will get a reply. False if it has gone.
async fn forward(mut input: File, output: &mut Output, sent: &mut usize) -> Result<bool> {
    // Only blank lines go unanswered, and a line this long is not held just to see if it is blank.
    let (mut lines, mut last) = (Lines::new(1 << 20), b'\n');
    loop {
        let room = lines.room();
        let start = room.len();
        let ended = input.read_buf(room).await? == 0;
        if ended && last != b'\n' {
            room.push(b'\n');
        }
        last = room[start..].last().copied().unwrap_or(last);
        if output.write_all(&room[start..]).await.is_err() {
            return Ok(false);
        }
        *sent += std::iter::from_fn(|| lines.next_line().map(drop)).count();
        if ended {
            return Ok(true);
        }
    }
}

impl Replies {
    /// Copies whole lines to stdout until the connection ends.
    async fn print(&mut self, tally: &mut Tally) -> Result<()> {
        let (mut stdout, mut text) = (tokio::io::stdout(), Vec::new());
        loop {
            while let Some((_, Ok(reply))) = self.lines.next_line() {
                let read = ReplyLine::read_errors(reply);
                if let Some(error) =
                    read.error.as_ref().filter(|error| tally.lines == 0 && error.line.is_none())
                {
                    bail!("{REFUSED}: {}", error.message);
                }
                tally.lines += 1;
                tally.rejected += read.errors();
                text.extend_from_slice(reply);
                text.push(b'\n');
            }
            if self.readable {
                text = crate::wire::readable(&text);
            }
            stdout.write_all(&text).await?;
            text.clear();
            let (read, flushed) =
                tokio::join!(self.input.read_buf(self.lines.room()), stdout.flush());
            flushed?;
            if read.unwrap_or(0) == 0 {
                return Ok(());
            }
        }
    }
}
