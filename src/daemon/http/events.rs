//! Lines in a request's body.

use std::io::{self, Cursor};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::Response;
use tokio::io::DuplexStream;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_stream::StreamExt;
use tokio_util::io::ReaderStream;

use super::refusal::{Answer, Refusal};
use super::shared::Context;
use crate::daemon::budget::{ALLOWANCE, Lease};
use crate::daemon::discard_on_close::DiscardOnClose;
use crate::daemon::intake::Intake;
use crate::daemon::{Conversation, Tally};
use crate::engine::Code;
use crate::wire::{Bounds, Lines, Rights};

/// Replies up to this size are sent only once every line is answered, so that the status alone
/// says that all is stored.
const HELD_BYTES: usize = 32 << 20;
/// How long they, or a body, wait for memory. A body that holds much already does not wait.
const MEMORY_WAIT: Duration = Duration::from_secs(10);
const LARGE_BODY: usize = 16 << 20;
/// The most text that goes from the replies to the response at a time.
const PIECE_BYTES: usize = 256 << 10;
/// How long a body may pause or, once it has a lease, take over each further allowance of bytes.
const BODY_TIME: Duration = Duration::from_secs(30);

/// The body is read whole first: most clients read nothing until they have sent everything, and a
/// request that breaks off has then changed nothing.
pub(super) async fn post(State(shared): Context, request: Request) -> Answer {
    if request.uri().query().is_some_and(|query| !query.is_empty()) {
        return Err(Refusal::bad_request("/events takes no parameters; put the key in each line"));
    }
    if request.headers().get(header::CONTENT_ENCODING).is_some_and(|coding| coding != "identity") {
        let message = "the body is compressed; send it as plain text".into();
        return Err(Refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, "bad_request", message));
    }
    let conversation = Conversation { rights: Rights::Operations, ..shared.conversation.clone() };
    let [mut for_body, mut lease] = [(); 2].map(|()| conversation.engine.budget.lease());
    let limit = (conversation.line_limit + 2).max(64 << 20);
    let body = read(request.into_body(), limit, &mut for_body).await?;

    // Asking for all that is likely at once keeps requests from each holding a part, and waiting.
    let likely = body.len().saturating_mul(32);
    let piece = (2 * body.len()).clamp(ALLOWANCE, PIECE_BYTES);
    let (output, replies) = tokio::io::duplex(piece);
    let answering = tokio::spawn(converse(conversation, body, for_body, output));
    let answered = async { answering.await.map_err(io::Error::other)? };
    let (mut pieces, mut held, mut bytes) =
        (ReaderStream::with_capacity(replies, piece), Vec::new(), 0);
    let is_whole = loop {
        let Some(piece) = pieces.try_next().await? else { break true };
        bytes += piece.len();
        held.push(Ok(piece));
        let wanted = HELD_BYTES.min(likely.max(2 * bytes));
        let has_room = bytes <= lease.bytes().max(ALLOWANCE);
        if bytes > HELD_BYTES
            || !(has_room || timeout(MEMORY_WAIT, lease.wait_for(wanted)).await.is_ok())
        {
            break false;
        }
    };
    lease.set(bytes);
    let held = tokio_stream::iter(held).map(move |piece: io::Result<Bytes>| {
        lease.set(lease.bytes() - piece.as_ref().map_or(0, Bytes::len));
        piece
    });

    let head = Response::builder().header(header::CONTENT_TYPE, "application/x-ndjson");
    let response = if is_whole {
        let head = head.header("beliefd-rejected", answered.await?.rejected);
        head.header(header::CONTENT_LENGTH, bytes).body(Body::from_stream(held))
    } else {
        let end = futures_util::stream::once(answered).map(|tally| tally.map(|_| Bytes::new()));
        head.body(Body::from_stream(held.chain(pieces).chain(end)))
    };
    Ok(response.expect("the headers are valid"))
}

async fn read(body: Body, limit: usize, lease: &mut Lease) -> Result<Vec<u8>, Refusal> {
    let too_large =
        || Code::TooLarge.because(format!("a body may have {limit} bytes; send it in parts"));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large().into());
    }
    let (mut text, mut arriving) = (Vec::new(), body.into_data_stream());
    let mut deadline = Instant::now() + BODY_TIME;
    let broken = |how| Refusal::bad_request(format!("the body {how}, and none of it was applied"));
    while let Some(piece) =
        timeout_at(deadline, arriving.next()).await.map_err(|_| broken("came too slowly"))?
    {
        let piece = piece.map_err(|_| broken("broke off"))?;
        let bytes = text.len() + piece.len();
        let patience = if bytes < LARGE_BODY { MEMORY_WAIT } else { Duration::ZERO };
        if bytes > limit {
            return Err(too_large().into());
        } else if timeout(patience, lease.wait_for(bytes.saturating_sub(ALLOWANCE))).await.is_err()
        {
            return Err(Refusal::no_room("so large a body"));
        } else if bytes < ALLOWANCE || bytes / ALLOWANCE > text.len() / ALLOWANCE {
            deadline = Instant::now() + BODY_TIME;
        }
        text.extend_from_slice(&piece);
    }
    Ok(text)
}

/// Writes the replies to some text, and goes on to its last line even if nobody takes them.
async fn converse(
    conversation: Conversation,
    text: Vec<u8>,
    _lease: Lease,
    output: DuplexStream,
) -> io::Result<Tally> {
    let (lines, mut tally) = (Lines::new(conversation.line_limit), Tally::default());
    let is_busy = text.len() > Bounds::SMALL.text;
    let mut intake = Intake::new(Cursor::new(text), lines, watch::channel(false).1);
    intake.is_busy = is_busy;
    conversation.hold(intake, &mut DiscardOnClose::new(output), &mut tally).await.map(|_| tally)
}
