//! Messages of a stream in order, each once, whatever happens to the servers.
//!
//! Its consumer holds nothing that matters. At any doubt it is replaced by one that starts after
//! the last message that was taken.

use std::time::Duration;

use async_nats::Message as NatsMessage;
use async_nats::jetstream::ErrorCode;
use async_nats::jetstream::consumer::pull::MessagesErrorKind;
use async_nats::jetstream::consumer::{AckPolicy, DeliverPolicy, pull};
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::{RawMessage, Stream};
use futures_util::{FutureExt, StreamExt};
use tokio::time::Instant;
use tracing::{debug, warn};

use super::Link;
use super::retry::{TIMEOUT, retry_forever};

/// About the most that is taken at a time, and asked for ahead. A server drops a client for which
/// it has 64 MB waiting, and all of a worker's partitions can be behind at once.
const BATCH_MESSAGES: usize = 2048;
const BATCH_BYTES: usize = 3 << 19;

pub(super) struct Message {
    pub sequence: u64,
    /// When the stream stored it, since the Unix epoch.
    pub time: Duration,
    /// Whether more were waiting behind it.
    pub has_more: bool,
    pub inner: NatsMessage,
}

impl Message {
    /// The id that its publisher gave it.
    pub fn id(&self) -> Option<&str> {
        self.header(async_nats::header::NATS_MESSAGE_ID.as_ref())
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        Some(self.inner.headers.as_ref()?.get(name)?.as_str())
    }
}

impl Link {
    /// The first message of the log after `position` that matches `filter`, with no consumer. It
    /// comes wrapped in JSON, so even one whose subject or headers are not UTF-8 can be had.
    pub(super) async fn peek(
        &self,
        filter: &str,
        position: u64,
    ) -> anyhow::Result<Option<Message>> {
        #[derive(serde::Deserialize)]
        struct Found {
            message: RawMessage,
        }
        let subject = format!("STREAM.MSG.GET.{}", self.events.cached_info().config.name);
        let request = serde_json::json!({"seq": position + 1, "next_by_subj": filter});
        let raw = match self.jetstream.request(subject, &request).await? {
            Response::Ok(Found { message }) => message,
            Response::Err { error } if error.error_code() == ErrorCode::NO_MESSAGE_FOUND => {
                return Ok(None);
            }
            Response::Err { error } => return Err(error.into()),
        };
        let bare = RawMessage { headers: None, ..raw.clone() };
        let found = StreamMessage::try_from(raw)
            .or_else(|_| bare.try_into())
            .map_err(|e| anyhow::anyhow!("{e}"))?;
        let StreamMessage { subject, sequence, headers, payload, time } = found;
        let (headers, length) = (Some(headers), payload.len());
        let (reply, status, description) = (None, None, None);
        let inner = NatsMessage { subject, payload, headers, length, reply, status, description };
        let time = Duration::from_nanos(time.unix_timestamp_nanos() as u64);
        Ok(Some(Message { sequence, time, has_more: true, inner }))
    }
}

pub(super) struct Reader {
    stream: Stream,
    config: pull::Config,
    /// With how many messages it has delivered.
    consumer: Option<(pull::Stream, u64)>,
    position: u64,
    started: Instant,
}

impl Reader {
    /// Reads the messages after `position` whose subjects match `filter`.
    pub fn new(stream: &Stream, filter: String, position: u64) -> Self {
        let config = pull::Config {
            filter_subject: filter,
            ack_policy: AckPolicy::None,
            inactive_threshold: 5 * TIMEOUT,
            memory_storage: true,
            num_replicas: 1,
            ..Default::default()
        };
        Self {
            stream: stream.clone(),
            config,
            consumer: None,
            position,
            started: Instant::now() - TIMEOUT,
        }
    }

    pub fn headers_only(mut self) -> Self {
        self.config.headers_only = true;
        self
    }

    /// Replaces the consumer, and says how many messages are waiting.
    pub async fn restart(&mut self) -> u64 {
        self.consumer = None;
        let deliver_policy = DeliverPolicy::ByStartSequence { start_sequence: self.position + 1 };
        let (stream, config) =
            (&self.stream, &pull::Config { deliver_policy, ..self.config.clone() });
        let (messages, waiting) = retry_forever("read a stream", || async move {
            let consumer = stream.create_consumer(config.clone()).await?;
            let messages = consumer.stream().heartbeat(TIMEOUT / 2).expires(2 * TIMEOUT);
            // The server puts its own limit on a request in each consumer's config.
            let limit = usize::try_from(consumer.cached_info().config.max_batch)
                .ok()
                .filter(|&limit| limit > 0);
            let most = limit.map_or(BATCH_MESSAGES, |limit| limit.min(BATCH_MESSAGES));
            let messages = messages.max_messages_per_batch(most).max_bytes_per_batch(BATCH_BYTES);
            Ok((messages.messages().await?, consumer.cached_info().num_pending))
        })
        .await;
        (self.consumer, self.started) = (Some((messages, 0)), Instant::now());
        waiting
    }

    /// Starts again after a message that was had in another way.
    pub async fn pass(&mut self, sequence: u64) {
        self.position = sequence;
        self.restart().await;
    }

    /// Makes sure that there is a consumer, so that [`next_batch`](Self::next_batch) has only to wait.
    pub async fn prepare(&mut self) {
        if self.consumer.is_none() {
            // A server that refuses every request is then not asked as fast as it can answer.
            tokio::time::sleep_until(self.started + TIMEOUT / 8).await;
            self.restart().await;
        }
    }

    /// The messages that have arrived, once there is one. It gives none if it needs to be
    /// [prepared](Self::prepare) again. Dropping it loses nothing.
    pub async fn next_batch(&mut self) -> Vec<Message> {
        let (mut messages, mut bytes) = (Vec::new(), 0);
        while messages.len() < BATCH_MESSAGES && bytes < BATCH_BYTES {
            let Some((consumer, delivered)) = &mut self.consumer else { break };
            let next = match messages.is_empty() {
                true => Some(consumer.next().await),
                false => consumer.next().now_or_never(),
            };
            let Some(next) = next else { break };
            *delivered += 1;
            if let Some(Err(error)) = &next {
                match error.kind() {
                    MessagesErrorKind::RequestLimitExceeded | MessagesErrorKind::Other => {
                        warn!("NATS refused a read: {error}")
                    }
                    _ => debug!("a read failed: {error}"),
                }
            }
            let message = next.and_then(Result::ok).and_then(|message| {
                let info =
                    message.info().ok().filter(|info| info.consumer_sequence == *delivered)?;
                let time = Duration::from_nanos(info.published.unix_timestamp_nanos() as u64);
                let (sequence, has_more) = (info.stream_sequence, info.pending > 0);
                Some(Message { sequence, time, has_more, inner: message.message })
            });
            match message {
                Some(message) if message.sequence <= self.position => {}
                Some(message) => {
                    (self.position, bytes) = (message.sequence, bytes + message.inner.length);
                    messages.push(message);
                }
                None => self.consumer = None,
            }
        }
        messages
    }
}
