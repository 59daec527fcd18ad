//! `send` and `watch` for a cluster.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use async_nats::jetstream::message::PublishMessage;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tracing::{info, warn};

use super::Link;
use super::names::{LogEntry, sender_token};
use super::output::{ID, MORE};
use super::reader::Reader;
use super::retry::retry_forever;
use super::route::{Chunk, LINE_BYTES};
use crate::daemon::{Source, Tally};
use crate::wire::{Batch, Decoder, Lines, ReplyLine, Schema, readable};

/// How many chunks may be stored and not yet answered.
const AHEAD: usize = 4;

/// A batch is sent again under its id for at most this long. Workers forget ids after two minutes.
const RETRYING: Duration = Duration::from_secs(90);

/// A batch's id and its place in the log, for a partition that has one in a chunk.
type Stored = Option<(String, u64)>;

pub struct Client {
    link: Link,
    name: String,
    readable: bool,
}

impl Client {
    /// With `readable`, replies are printed for people.
    pub fn new(link: Link, readable: bool) -> Self {
        Self { link, name: format!("{:016x}", fastrand::u64(..)), readable }
    }

    fn replies(&self, filter: String) -> Reader {
        Reader::new(&self.link.replies, filter, self.link.replies.cached_info().state.last_sequence)
    }

    async fn print(&self, text: Vec<u8>) -> std::io::Result<()> {
        let mut stdout = tokio::io::stdout();
        stdout.write_all(&if self.readable { readable(&text) } else { text }).await?;
        stdout.flush().await
    }

    /// Publishes every line in batches, and copies the replies to stdout in the lines' order.
    pub async fn send(self, sources: &[Source]) -> Result<Tally> {
        let schema = Schema::new(Arc::new(self.link.model().await?));
        let ((routed, to_store), (stored, to_answer)) = (mpsc::channel(1), mpsc::channel(AHEAD));
        let routing =
            tokio::spawn(route(sources.into(), schema, self.link.config.partitions, routed));
        let ((), tally) = tokio::try_join!(self.store(to_store, stored), self.collect(to_answer))?;
        routing.await?.map(|()| tally)
    }

    /// A partition's next batch goes only once its last is stored, so no event overtakes another.
    async fn store(
        &self,
        mut chunks: mpsc::Receiver<Chunk>,
        stored: mpsc::Sender<(Vec<Stored>, Chunk)>,
    ) -> Result<()> {
        for number in 0_u64.. {
            let Some(mut chunk) = chunks.recv().await else { break };
            let batches = std::mem::take(&mut chunk.batches).into_iter().enumerate();
            let stores = batches.map(|(partition, lines)| async move {
                if lines.is_empty() {
                    return None;
                }
                let id = format!("{}.{number}.{partition}", self.name);
                let message = PublishMessage::build().message_id(&id).payload(lines.into());
                let subject = self.link.names.log(partition, LogEntry::Batch(&self.name));
                Some((
                    id,
                    retry_forever("store events", || self.link.store(&subject, &message)).await,
                ))
            });
            let ids = tokio::time::timeout(RETRYING, futures_util::future::join_all(stores)).await;
            let ids = ids.context(
                "NATS does not answer, so lines that have no reply may or may not be stored",
            )?;
            _ = stored.send((ids, chunk)).await;
        }
        Ok(())
    }

    async fn collect(&self, mut chunks: mpsc::Receiver<(Vec<Stored>, Chunk)>) -> Result<Tally> {
        let mut reader = self
            .replies(self.link.names.subject(format!("replies.*.{}", sender_token(&self.name))));
        // By the id of a batch, its replies so far and whether those are all.
        let (mut answers, mut tally) =
            (HashMap::<String, (Vec<u8>, bool)>::new(), Tally::default());
        reader.prepare().await;
        while let Some((ids, chunk)) = chunks.recv().await {
            while let Some((partition, sequence)) =
                ids.iter().enumerate().find_map(|(at, stored)| {
                    let (id, sequence) = stored.as_ref()?;
                    answers.get(id).is_none_or(|answer| !answer.1).then_some((at, *sequence))
                })
            {
                reader.prepare().await;
                let Ok(messages) =
                    tokio::time::timeout(Duration::from_secs(15), reader.next_batch()).await
                else {
                    let record = self.link.record(partition).await;
                    let is_answered = record.is_ok_and(|(_, record)| record.answered >= sequence);
                    ensure!(
                        reader.restart().await > 0 || !is_answered,
                        "some events were applied, but the limits of the stream of replies dropped \
                         their replies before they were read; {} lines were answered in full",
                        tally.lines
                    );
                    if !is_answered {
                        warn!("the events are stored, but no worker has answered them yet");
                    }
                    continue;
                };
                for message in messages {
                    let answer =
                        answers.entry(message.header(ID).unwrap_or_default().into()).or_default();
                    answer.0.extend_from_slice(&message.inner.payload);
                    answer.1 = message.header(MORE).is_none();
                }
            }
            let replies = Vec::from_iter(ids.iter().map(|stored| {
                stored.as_ref().and_then(|(id, _)| answers.remove(id)).unwrap_or_default().0
            }));
            self.print(chunk.merge(&replies, &mut tally)).await?;
        }
        Ok(tally)
    }

    /// Copies the replies that are stored from now on, for `keys` or for all, to stdout.
    pub async fn watch(self, keys: Option<&[String]>) -> Result<()> {
        let mut reader = self.replies(self.link.names.subject("*.*.*"));
        let is_wanted = |line: &&[u8]| match keys {
            Some(keys) => ReplyLine::read(line).key.is_some_and(|key| keys.contains(&key)),
            None => ReplyLine::read_errors(line).error.is_none(),
        };
        info!("subscribed");
        loop {
            reader.prepare().await;
            let messages = reader.next_batch().await;
            // An alert is in a reply as well.
            let replies =
                messages.iter().filter(|m| m.inner.subject.split('.').nth(1) != Some("alerts"));
            let lines =
                replies.flat_map(|m| m.inner.payload.split_inclusive(|&byte| byte == b'\n'));
            self.print(Vec::from_iter(lines.filter(is_wanted)).concat()).await?;
        }
    }
}

/// Reads and sorts lines. A chunk goes as soon as there is room for it, so a lone line does not
/// wait, and a busy stream has large ones.
async fn route(
    sources: Vec<Source>,
    schema: Arc<Schema>,
    partitions: usize,
    chunks: mpsc::Sender<Chunk>,
) -> Result<()> {
    let (mut batch, mut chunk) = (Batch::new(schema), Chunk::new(partitions));
    let mut lines = Lines::new(LINE_BYTES);
    lines.remedy = "";
    let mut decoder = Decoder::new(lines, None);
    let next = |chunk: &mut Chunk| std::mem::replace(chunk, Chunk::new(partitions));
    for source in sources {
        let mut input = tokio::fs::File::from_std(source.open()?);
        let mut read = 1;
        while read > 0 {
            read = tokio::select! {
                biased;
                read = input.read_buf(decoder.room()) => read?,
                place = chunks.reserve(), if !chunk.is_empty() => {
                    place?.send(next(&mut chunk));
                    continue;
                }
            };
            decoder.arrived(read);
            while decoder.fill(&mut batch, crate::clock::nanos())? {
                let mut start = 0;
                while let Some(rest) = chunk.add(&batch, start) {
                    chunks.reserve().await?.send(next(&mut chunk));
                    start = rest;
                }
            }
        }
    }
    chunks.reserve().await?.send(chunk);
    Ok(())
}
