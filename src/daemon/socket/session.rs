//! One client, from its first bytes to the close.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tracing::{debug, warn};

use super::{Connection, Input, Output, Token};
use crate::daemon::discard_on_close::DiscardOnClose;
use crate::daemon::intake::Intake;
use crate::daemon::{Conversation, Stop, Tally};
use crate::wire::{Lines, Renderer};

/// How long a client has to present the token, and the longest line that can hold one.
const GREETING_TIME: Duration = Duration::from_secs(5);
const GREETING_BYTES: usize = 4096;

/// How long unread input is drained before a close.
const LINGER: Duration = Duration::from_millis(500);

/// Checks a new client, and answers it until either side ends.
pub async fn serve_client(
    mut connection: Connection,
    conversation: Conversation,
    token: Option<Token>,
    mut stop: Stop,
    place: OwnedSemaphorePermit,
) {
    let mut lines = Lines::new(GREETING_BYTES);
    if connection.is_tcp {
        let admission = tokio::select! {
            admission = admit(&mut connection, &mut lines, token.as_ref()) => admission,
            _ = stop.wait_for(|stop| *stop) => return,
        };
        match admission {
            Ok(Admission::Granted) => {}
            Ok(Admission::Web) => {
                return warn!("closed a connection that opened with HTTP or TLS; see --http");
            }
            Ok(Admission::Denied) => {
                warn!("refused a TCP client whose token was missing or wrong");
                let message = r#"the token is missing or wrong; pass --token-file, or start with {"op":"auth","token":"..."}"#;
                return refuse(connection, Renderer::refusal("unauthorized", message), place).await;
            }
            Err(error) => return debug!("a client went away: {error}"),
        }
    }
    lines.limit = conversation.line_limit;
    let intake = Intake::new(connection.input, lines, stop);
    let mut output = DiscardOnClose::new(connection.output);
    match conversation.hold(intake, &mut output, &mut Tally::default()).await {
        Ok(input) => close(input, output.output).await,
        Err(error) => debug!("a client went away: {error}"),
    }
}

pub async fn refuse(mut connection: Connection, text: Vec<u8>, _place: OwnedSemaphorePermit) {
    if connection.output.write_all(&text).await.is_ok() {
        close(connection.input, connection.output).await;
    }
}

/// Closing a socket with input unread resets it, which can destroy replies still on their way.
pub async fn close(mut input: Input, mut output: Output) {
    _ = output.shutdown().await;
    _ = timeout(LINGER, tokio::io::copy(&mut input, &mut tokio::io::sink())).await;
}

enum Admission {
    Granted,
    Web,
    Denied,
}

async fn admit(
    connection: &mut Connection,
    lines: &mut Lines,
    token: Option<&Token>,
) -> io::Result<Admission> {
    let Connection { input, output, .. } = connection;
    let greeting = async {
        while is_web(lines.pending()).is_none() && input.read_buf(lines.room()).await? > 0 {}
        if is_web(lines.pending()) == Some(true) {
            return Ok(Admission::Web);
        }
        let Some(token) = token else { return Ok(Admission::Granted) };
        loop {
            if let Some((_, line)) = lines.next_line() {
                if !line.is_ok_and(|line| token.is_in(line)) {
                    return Ok(Admission::Denied);
                }
                output.write_all(b"{\"authenticated\":true}\n").await?;
                return Ok(Admission::Granted);
            }
            if input.read_buf(lines.room()).await? == 0 {
                return Ok(Admission::Denied);
            }
        }
    };
    let wait = if token.is_some() { GREETING_TIME } else { Duration::MAX };
    timeout(wait, greeting).await.unwrap_or(Ok(Admission::Denied))
}

/// Whether a stream starts as a browser's would, once that can be told. A page can make a browser
/// post lines of its choosing to a local port, but only after a method or a TLS handshake.
fn is_web(start: &[u8]) -> Option<bool> {
    const TLS_HANDSHAKE: u8 = 0x16;
    match start.iter().take(16).position(|byte| !byte.is_ascii_uppercase()) {
        Some(0) => Some(start[0] == TLS_HANDSHAKE),
        Some(end) => Some(start[end] == b' '),
        None => (start.len() >= 16).then_some(false),
    }
}
