//! A partition's output, stored once and in order for each key.

use std::collections::HashMap;

use async_nats::jetstream::message::PublishMessage;
use tokio::sync::watch;
use tracing::warn;

use super::Link;
use super::lease::Held;
use super::messages::Output;
use super::names::is_sender_token;
use super::reader::{Message, Reader};
use super::record::Record;
use super::retry::TIMEOUT;

/// The headers of an output: the sequence number and the id of the message that it answers, and
/// that the rest of the answer follows.
pub(super) const EVENT: &str = "Beliefd-Event";
pub(super) const ID: &str = "Beliefd-Id";
pub(super) const MORE: &str = "Beliefd-More";

/// The most messages that one partition has unacknowledged.
const WAVE: usize = 256;

struct Queued {
    id: String,
    subject: String,
    message: PublishMessage,
}

/// Stores output in *waves*: sets of messages that may be sent at once, each after the one before.
pub(super) struct OutputWriter {
    partition: usize,
    /// The ids that an earlier owner stored after it last wrote the record, with their events. The
    /// stream itself remembers ids for only two minutes.
    stored: HashMap<String, u64>,
    answered: u64,
    /// As in the record.
    pub output: u64,
    /// Each wave has at most one message for a key, so a lost one cannot be overtaken.
    waves: Vec<Vec<Queued>>,
    lanes: Lanes,
}

/// The first wave that is free for each key's updates, for its alerts, and for a batch's replies.
#[derive(Default)]
struct Lanes {
    keys: HashMap<(bool, String), usize>,
    /// A batch can have any key, so it goes after all earlier updates and before all later ones.
    after_updates: usize,
    after_batches: usize,
}

impl Lanes {
    fn place(&mut self, kind: &str, token: String) -> usize {
        if is_sender_token(&token) {
            self.after_updates += 1;
            self.after_batches = self.after_updates;
            return self.after_batches - 1;
        }
        let is_alert = kind == "alerts";
        let free = self.keys.entry((is_alert, token)).or_default();
        if is_alert {
            *free += 1;
        } else {
            *free = self.after_batches.max(*free) + 1;
            self.after_updates = self.after_updates.max(*free);
        }
        *free - 1
    }
}

impl OutputWriter {
    pub async fn new(link: &Link, partition: usize, record: &Record) -> Self {
        let (&Record { answered, output, .. }, (stored, waves, lanes)) =
            (record, Default::default());
        let mut writer = Self { partition, stored, answered, output, waves, lanes };
        writer.stored = writer.scan(link).await;
        writer
    }

    /// The ids of the output that is stored after `output`, with their events.
    async fn scan(&self, link: &Link) -> HashMap<String, u64> {
        let filter = link.names.subject(format!("*.{}.*", self.partition));
        let mut reader = Reader::new(&link.replies, filter, self.output).headers_only();
        let mut stored = HashMap::new();
        let mut has_more = reader.restart().await > 0;
        while has_more {
            let messages =
                tokio::time::timeout(TIMEOUT, reader.next_batch()).await.unwrap_or_default();
            for message in &messages {
                let event = message.header(EVENT).and_then(|event| event.parse().ok());
                let event = event.filter(|&event| event > self.answered);
                stored.extend(message.id().map(String::from).zip(event));
            }
            has_more = match messages.last() {
                Some(last) => last.has_more,
                None => reader.restart().await > 0,
            };
        }
        stored
    }

    /// The last message that is known to have been applied.
    pub fn last_event(&self) -> u64 {
        self.stored.values().copied().fold(self.answered, u64::max)
    }

    /// Whether no earlier owner has stored output that this one has yet to reach.
    pub fn is_ahead(&self) -> bool {
        self.stored.is_empty()
    }

    /// Queues what a message gave, unless it is stored already.
    pub fn add(&mut self, link: &Link, cause: &Message, outputs: Vec<Output>) {
        let given_id = cause.id().filter(|id| id.len() <= 1024);
        for Output { kind, token, part, has_more, text } in outputs {
            let id = format!("{}.{kind}.{token}.{part}", cause.sequence);
            if cause.sequence <= self.answered || self.stored.contains_key(&id) {
                continue;
            }
            let mut message = PublishMessage::build().message_id(&id).payload(text.into());
            let event = cause.sequence.to_string();
            for (name, value) in
                [(EVENT, Some(&*event)), (ID, given_id), (MORE, has_more.then_some("1"))]
            {
                if let Some(value) = value {
                    message = message.header(name, value);
                }
            }
            let subject = link.names.subject(format!("{kind}.{}.{token}", self.partition));
            let wave = self.lanes.place(kind, token);
            self.waves.resize_with(self.waves.len().max(wave + 1), Vec::new);
            self.waves[wave].push(Queued { id, subject, message });
        }
    }

    /// Stores all that is queued, which was for the messages up to `position`.
    pub async fn flush(&mut self, link: &Link, position: u64, held: &watch::Receiver<Held>) {
        let mut last = self.output;
        for wave in self.waves.iter().flat_map(|wave| wave.chunks(WAVE)) {
            let (mut unsure, mut tries) = (Vec::from_iter(wave), 0);
            while !unsure.is_empty() {
                // After a long freeze, the stream would have forgotten the new owner's ids.
                if held.clone().wait_for(Held::is_valid).await.is_err() {
                    return std::future::pending().await;
                }
                let stores =
                    unsure.iter().map(|queued| link.store(&queued.subject, &queued.message));
                let mut outcomes = futures_util::future::join_all(stores).await.into_iter();
                let mut failure = None;
                unsure.retain(|_| match outcomes.next().expect("each has one") {
                    Ok(sequence) => {
                        last = last.max(sequence);
                        false
                    }
                    Err(error) => {
                        failure = Some(error);
                        true
                    }
                });
                let Some(error) = failure else { break };
                tries += 1;
                if tries % 8 == 0 {
                    warn!("cannot store a reply, and will go on trying: {error}");
                }
                // One that got no answer may be stored, and an outage can outlast the stream's memory of it.
                tokio::time::sleep(TIMEOUT / 8).await;
                let stored = self.scan(link).await;
                unsure.retain(|queued| !stored.contains_key(&queued.id));
            }
        }
        (self.waves, self.lanes) = Default::default();
        self.stored.retain(|_, event| *event > position);
        if self.stored.is_empty() {
            self.output = last;
        }
    }
}
