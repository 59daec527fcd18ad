//! The work of owning one partition.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::message::PublishMessage;
use futures_util::StreamExt;
use tokio::sync::watch;
use tokio::task::{JoinSet, block_in_place};
use tokio::time::{Instant, MissedTickBehavior};
use tracing::{debug, info, warn};

use super::Link;
use super::lease::{Held, Lease};
use super::machine::Machine;
use super::names::LogEntry;
use super::output::OutputWriter;
use super::pending::PendingRequests;
use super::poster::Poster;
use super::reader::{Message, Reader};
use super::record::Record;
use super::snapshots::Snapshots;
use crate::clock::now;
use crate::daemon::{Health, Stop, Webhook, stopped};
use crate::network::Network;

/// How often it looks for what is due, and every how many ticks it also merges and takes snapshots.
const TICK: Duration = Duration::from_millis(250);
const TICKS_PER_UPKEEP: u32 = 4;

/// A snapshot is due after this much work, which is what a new owner would have to do again...
const SNAPSHOT_WORK: Duration = Duration::from_millis(500);
/// ...or this long after a change, so that the log can be trimmed.
const SNAPSHOT_AGE: Duration = Duration::from_secs(10);

/// What the worker has last seen of the whole cluster.
#[derive(Debug, Default)]
pub(super) struct View {
    pub records: Vec<Record>,
    /// The last sequence number of the stream of events.
    pub end: u64,
}

/// What an owner is given.
#[derive(Clone)]
pub(super) struct Assignment {
    pub link: Arc<Link>,
    pub network: Arc<Network>,
    pub view: watch::Receiver<View>,
    pub health: watch::Sender<Health>,
    pub webhook: Option<Webhook>,
}

struct Owner {
    assignment: Assignment,
    partition: usize,
    machine: Machine,
    reader: Reader,
    writer: OutputWriter,
    pending: PendingRequests,
    poster: Option<Poster>,
    /// Every message of the partition up to here has been applied.
    position: u64,
    /// A message that the log had, at the last look, and the reader had not brought.
    awaited: Option<u64>,
    /// How far the last look at the log found none.
    clear: u64,
    is_behind: bool,
    has_caught_up: bool,
    wanted: watch::Sender<Record>,
    held: watch::Receiver<Held>,
    /// The work since the last snapshot, if there has been any; when that was, and what it took.
    unsaved: Option<Duration>,
    saved: (Instant, Duration),
}

/// Works on a partition until told to leave it, or until another worker has it. An error means that
/// no worker could go on.
pub(super) async fn own(assignment: Assignment, lease: Lease, leave: Stop) -> Result<()> {
    let (partition, held) = (lease.partition, lease.held.subscribe());
    let wanted = watch::Sender::new(held.borrow().record.clone());
    // A task of its own renews the lease however long a step takes here.
    let mut keeper = JoinSet::new();
    keeper.spawn(lease.keep(wanted.subscribe()));
    let work =
        async { Owner::load(assignment, partition, wanted.clone(), held).await?.run(leave).await };
    let outcome = tokio::select! {
        outcome = work => outcome,
        _ = keeper.join_next() => {
            warn!("lost partition {partition} to another worker");
            return Ok(());
        }
    };
    wanted.send_modify(|record| record.owner = None);
    // An owner that has been replaced can find the log trimmed or its snapshot gone, and no harm.
    if keeper.join_next().await.is_some_and(|kept| kept.unwrap_or(true)) {
        outcome.with_context(|| format!("cannot go on with partition {partition}"))?;
        info!("gave up partition {partition}");
    }
    Ok(())
}

impl Owner {
    async fn load(
        assignment: Assignment,
        partition: usize,
        wanted: watch::Sender<Record>,
        held: watch::Receiver<Held>,
    ) -> Result<Self> {
        let (link, record) = (&assignment.link, wanted.borrow().clone());
        let filter = link.names.log_filter(partition);
        let mut reader = Reader::new(&link.events, filter, record.covered);
        let restoring = async {
            let snapshot = link.snapshots.of(&record).await?;
            let network = Network::clone(&assignment.network);
            block_in_place(|| Machine::new(partition, &link.config, network, snapshot.as_deref()))
        };
        let (machine, writer, waiting) =
            tokio::join!(restoring, OutputWriter::new(link, partition, &record), reader.restart());
        let (machine, saved) = (machine?, (Instant::now(), Duration::ZERO));
        let (position, is_behind) = (record.covered, waiting > 0);
        let poster = assignment.webhook.clone().map(|webhook| Poster::new(webhook, held.clone()));
        let owner = Self {
            poster,
            assignment,
            partition,
            machine,
            reader,
            writer,
            pending: PendingRequests::default(),
            position,
            awaited: None,
            clear: 0,
            has_caught_up: false,
            is_behind,
            wanted,
            held,
            unsaved: None,
            saved,
        };
        owner.check_retention().await?;
        info!("took partition {partition}, with {} keys", record.keys);
        Ok(owner)
    }

    async fn run(mut self, mut leave: Stop) -> Result<()> {
        let link = self.assignment.link.clone();
        let subject = link.names.subject(format!("owner.{}.*", self.partition));
        let mut questions = link.client.subscribe(subject).await?;
        let (mut timer, mut ticks, mut has_read) = (tokio::time::interval(TICK), 0_u32, false);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            self.reader.prepare().await;
            // An answer must not be older than a reply that the asker may have seen.
            let is_current =
                self.position >= self.wanted.borrow().answered && self.writer.is_ahead();
            tokio::select! {
                () = stopped(&mut leave) => break,
                messages = self.reader.next_batch() => {
                    has_read |= !messages.is_empty();
                    self.apply(messages).await?;
                }
                Some(question) = questions.next(), if is_current => {
                    if let Some(inbox) = self.pending.take(question, &self.machine) {
                        _ = link.client.publish(inbox, Default::default()).await;
                    }
                }
                () = tokio::task::yield_now(), if is_current && self.pending.any() => self.answer().await,
                _ = timer.tick() => {
                    ticks = (ticks + 1) % TICKS_PER_UPKEEP;
                    self.tick().await; self.post(true).await;
                    self.show_figures();
                    if ticks == 0 {
                        let end = self.assignment.view.borrow().end;
                        if !std::mem::take(&mut has_read) {
                            self.skip_to(end).await?;
                        }
                        self.merge().await;
                        self.save(false).await;
                    }
                }
            }
        }
        self.post(false).await;
        if let Ok(info) = link.events.get_info().await {
            for _look in 0..2 {
                self.skip_to(info.state.last_sequence).await?;
            }
        }
        self.save(true).await;
        Ok(())
    }

    async fn apply(&mut self, messages: Vec<Message>) -> Result<()> {
        let Some(last) = messages.last() else { return Ok(()) };
        if last.sequence - self.position > messages.len() as u64 {
            self.check_retention().await?;
        }
        let mut rest = &messages[..];
        while !rest.is_empty() {
            let start = Instant::now();
            block_in_place(|| {
                // Output can be far larger than input, so it is stored before much has piled up.
                while let [message, later @ ..] = rest
                    && start.elapsed() < TICK / 10
                {
                    let outputs = self.machine.apply(message);
                    self.writer.add(&self.assignment.link, message, outputs);
                    (self.position, rest) = (message.sequence, later);
                }
            });
            *self.unsaved.get_or_insert_default() += start.elapsed();
            self.writer.flush(&self.assignment.link, self.position, &self.held).await;
            self.report();
        }
        self.is_behind = last.has_more;
        Ok(())
    }

    /// Puts how far it has got in the record that the lease is next renewed with.
    fn report(&mut self) {
        self.wanted.send_modify(|record| {
            if self.position >= record.answered {
                (record.events, record.keys, record.shared) = self.machine.totals();
                (record.answered, record.output) = (self.position, self.writer.output);
            }
            if self.unsaved.is_none() {
                record.covered = self.position;
            }
        });
    }

    async fn check_retention(&self) -> Result<()> {
        self.assignment.link.check_retention(self.position).await
    }

    /// Moves past other partitions' messages, so that a quiet one does not hold the log back. A
    /// message of its own that the reader cannot bring is fetched, so that it blocks nothing.
    async fn skip_to(&mut self, end: u64) -> Result<()> {
        if end <= self.position {
            return Ok(());
        }
        let Assignment { link, .. } = &self.assignment;
        let filter = link.names.log_filter(self.partition);
        match link.peek(&filter, self.position).await {
            Ok(Some(next)) if self.awaited.replace(next.sequence) == Some(next.sequence) => {
                debug!("the reader of partition {} has stalled", self.partition);
                self.apply(vec![next]).await?;
                self.reader.pass(self.position).await;
            }
            // A server that has just become the leader may not yet show all that was stored. So
            // this goes only as far as the last look did, which also found nothing.
            Ok(None) => {
                let end = std::mem::replace(&mut self.clear, end).max(self.position);
                self.check_retention().await?;
                (self.position, self.is_behind) = (end, false);
                self.report();
            }
            _ => {}
        }
        Ok(())
    }

    /// Writes to its own log. One that is lost is simply written again when it is still needed.
    async fn log(&self, entry: LogEntry<'_>, payload: Vec<u8>) {
        let (link, message) =
            (&self.assignment.link, PublishMessage::build().payload(payload.into()));
        if let Err(error) = link.store(&link.names.log(self.partition, entry), &message).await {
            debug!("cannot write to the log: {error}");
        }
    }

    async fn tick(&mut self) {
        if !self.is_behind && self.machine.due().is_some_and(|due| due <= now()) {
            self.log(LogEntry::Tick, Vec::new()).await;
        }
    }

    /// Logs what has been posted. It posts `more` only once it has read what earlier owners logged.
    async fn post(&mut self, more: bool) {
        let Some(poster) = &mut self.poster else { return };
        self.has_caught_up |= !self.is_behind;
        if more && self.has_caught_up {
            poster.feed(&self.machine);
        }
        let settled = poster.settled(&self.machine);
        if !settled.is_empty() {
            self.log(LogEntry::Posted, serde_json::to_vec(&settled).expect("it is plain data"))
                .await;
        }
    }

    async fn merge(&mut self) {
        let records = self.assignment.view.borrow().records.clone();
        let others = records.iter().enumerate().filter(|(at, _)| *at != self.partition);
        let others = self.machine.sum(others.map(|(_, record)| &record.shared[..]));
        if others != self.machine.others() {
            self.log(LogEntry::Merge, serde_json::to_vec(&others).expect("counts are finite"))
                .await;
        }
    }

    /// Gives a turn to the request that has waited longest for one.
    async fn answer(&mut self) {
        // With no answer, whoever passed the question on asks again.
        if !self.held.borrow().is_valid() {
            return self.pending = PendingRequests::default();
        }
        if let Some((inbox, reply)) = block_in_place(|| self.pending.answer(&mut self.machine)) {
            _ = self.assignment.link.client.publish(inbox, reply.into()).await;
        } else if self.machine.has_pending_replays() {
            // The request may be waiting for one, which must not become a busy loop.
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }

    fn show_figures(&self) {
        let Assignment { view, health, .. } = &self.assignment;
        let figures = (self.machine.figures(), view.borrow().end.saturating_sub(self.position));
        health.send_modify(|health| _ = health.partitions.insert(self.partition, figures));
    }

    /// Takes a snapshot if one is due. They take at most a fifth of the work, and a fiftieth of the time.
    async fn save(&mut self, is_leaving: bool) {
        let (Some(work), (when, cost)) = (self.unsaved, self.saved) else { return };
        if !(is_leaving
            || work > SNAPSHOT_WORK.max(4 * cost)
            || when.elapsed() > SNAPSHOT_AGE.max(50 * cost))
        {
            return;
        }
        let (start, record) = (Instant::now(), self.wanted.borrow().clone());
        let (snapshots, worker) =
            (&self.assignment.link.snapshots, record.owner.unwrap_or_default());
        let name = Snapshots::next_name(self.partition, &worker, record.snapshot.as_deref());
        let seal = match snapshots.write(&name, block_in_place(|| self.machine.snapshot())).await {
            Ok(seal) => seal,
            Err(error) => {
                return warn!("cannot store a snapshot of partition {}: {error}", self.partition);
            }
        };
        let saved = (Some(name.clone()), self.position, seal);
        self.wanted.send_modify(|record| (record.snapshot, record.covered, record.seal) = saved);
        if self.held.wait_for(|held| held.record.snapshot.as_ref() == Some(&name)).await.is_err() {
            return;
        }
        if let Some(old) = record.snapshot {
            snapshots.retire(&old, &name).await;
        }
        (self.unsaved, self.saved) = (None, (Instant::now(), start.elapsed()));
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.assignment.health.send_modify(|health| _ = health.partitions.remove(&self.partition));
    }
}
