//! One worker: being seen to be alive, and holding a fair share of the partitions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, MissedTickBehavior, timeout};
use tokio_stream::{Stream, StreamExt};
use tracing::{debug, info, warn};

use super::lease::{LEASE_TERM, Lease, Revision};
use super::link::is_missing;
use super::owner::{Assignment, View, own};
use super::retry::TIMEOUT;
use super::{Link, questions};
use crate::daemon::{Control, Health, Webhook, systemd};
use crate::network::Network;

/// How often a worker looks at the others.
const ROUND: Duration = Duration::from_millis(500);

/// How long a round may take. While NATS is away, a request can wait for ever to be queued.
const LONGEST_ROUND: Duration = Duration::from_secs(10);

/// How long events stay in the log after every snapshot covers them, at the least. A server that
/// restarts knows only the ids of the messages that it still has, and promises two minutes of them.
const TRIM: Duration = Duration::from_secs(120);

/// How long its partitions get to take their last snapshots.
const HAND_OVER: Duration = Duration::from_secs(20);

/// How long the log must be missing before that is believed.
const LOST: Duration = Duration::from_secs(10);

pub struct Worker {
    name: String,
    assignment: Assignment,
    view: watch::Sender<View>,
    /// Each partition's record, and since when it has been the same.
    seen: Vec<(Revision, Instant)>,
    /// How to tell each of its partitions to leave. One that has ended listens no more.
    owned: BTreeMap<usize, watch::Sender<bool>>,
    owners: JoinSet<Result<()>>,
    /// What every snapshot covered a while ago, and when that was.
    trim: (u64, Instant),
    /// Since when NATS has said that the log is gone, or shorter than it was.
    log_missing: Option<Instant>,
    is_outdated: bool,
}

impl Worker {
    /// `network` is the model that `link` was joined with.
    pub fn new(
        link: Link,
        network: Network,
        health: watch::Sender<Health>,
        webhook: Option<Webhook>,
    ) -> Self {
        let (view, now) = (watch::Sender::default(), Instant::now());
        Self {
            name: format!("{}-{:08x}", std::process::id(), fastrand::u32(..)),
            seen: vec![(Revision::default(), now); link.config.partitions],
            assignment: Assignment {
                link: Arc::new(link),
                network: Arc::new(network),
                view: view.subscribe(),
                health,
                webhook,
            },
            view,
            owned: BTreeMap::new(),
            owners: JoinSet::new(),
            trim: (0, now),
            log_missing: None,
            is_outdated: false,
        }
    }

    /// Works until told to stop, and then hands its partitions over.
    pub async fn run(mut self, mut controls: impl Stream<Item = Control> + Unpin) -> Result<()> {
        let mut background = JoinSet::new();
        background
            .spawn(questions::listen(self.assignment.link.clone(), self.view.subscribe()).await?);
        info!("joined as the worker {}, among {} partitions", self.name, self.seen.len());
        systemd::ready();
        let mut rounds = tokio::time::interval(ROUND);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut outcome = loop {
            tokio::select! {
                control = controls.next() => match control {
                    Some(Control::Reload) => warn!("a worker does not reload; to change the model, stop every worker, and start them with the new one"),
                    Some(Control::Stop) | None => break Ok(()),
                },
                Some(ended) = self.owners.join_next() => if let Err(error) = ended? {
                    break Err(error);
                },
                _ = rounds.tick() => {
                    let round = timeout(LONGEST_ROUND, self.round()).await;
                    let round = round.unwrap_or_else(|late| Err(late.into()));
                    self.report(round.err().map(|error| format!("cannot reach the other workers: {error}")));
                    ensure!(!self.is_outdated, "the cluster's model or settings were changed while this worker was away");
                    ensure!(
                        self.log_missing.is_none_or(|since| since.elapsed() < LOST),
                        "NATS has lost the cluster's events; restore its store, or start the workers again to begin afresh"
                    );
                    systemd::alive();
                }
            }
        };
        systemd::stopping();
        drop(background);
        self.owned.values().for_each(|leave| _ = leave.send_replace(true));
        let workers = &self.assignment.link.workers;
        let presence = format!("{}{}", workers.prefix, self.name);
        _ = timeout(TIMEOUT, workers.stream.purge().filter(presence)).await;
        let deadline = Instant::now() + HAND_OVER;
        while let Ok(Some(ended)) = tokio::time::timeout_at(deadline, self.owners.join_next()).await
        {
            outcome = outcome.and(ended?);
        }
        info!("stopped");
        outcome
    }

    fn report(&self, obstacle: Option<String>) {
        obstacle.iter().for_each(|obstacle| warn!("{obstacle}"));
        self.assignment.health.send_modify(|health| {
            health.last_round = Some(std::time::Instant::now());
            health.set_obstacle("NATS", obstacle);
        });
    }

    async fn round(&mut self) -> Result<()> {
        let link = self.assignment.link.clone();
        let records = join_all((0..self.seen.len()).map(|partition| link.record(partition)));
        let (records, workers, log, is_outdated) =
            tokio::join!(records, self.live_workers(), link.events.get_info(), link.is_outdated());
        self.is_outdated = is_outdated.unwrap_or(false);
        if self.is_outdated {
            return Ok(());
        }
        let (mut free, end) = (Vec::new(), self.view.borrow().end);
        let is_lost = log.as_ref().map_or_else(is_missing, |log| log.state.last_sequence < end);
        self.log_missing = is_lost.then(|| self.log_missing.unwrap_or_else(Instant::now));
        self.owned.retain(|_, leave| !leave.is_closed());
        for (partition, (seen, record)) in self.seen.iter_mut().zip(records).enumerate() {
            let Ok(latest) = record else { continue };
            if latest.0 > seen.0.0 {
                *seen = (latest, Instant::now());
            }
            let is_held = seen.0.1.owner.as_ref().is_some_and(|owner| *owner != self.name);
            if !self.owned.contains_key(&partition) && (!is_held || seen.1.elapsed() > LEASE_TERM) {
                free.push(partition);
            }
        }
        self.view.send_modify(|view| {
            view.records = self.seen.iter().map(|((_, record), _)| record.clone()).collect();
            view.end = log.map_or(end, |log| end.max(log.state.last_sequence));
        });
        let workers = workers.inspect_err(|_| {
            // Nobody could renew a lease either, so none has lapsed by its owner's fault.
            self.seen
                .iter_mut()
                .for_each(|seen| seen.1 = seen.1.max(Instant::now() - LEASE_TERM / 2));
        })?;
        let rank = workers.iter().filter(|other| **other < self.name).count();
        self.balance(share(self.seen.len(), workers.len().max(rank + 1), rank), free).await;
        if rank == 0 && self.trim.1.elapsed() > TRIM {
            let covered =
                self.seen.iter().map(|((_, record), _)| record.covered).min().unwrap_or(0);
            if let (settled @ 1.., _) = std::mem::replace(&mut self.trim, (covered, Instant::now()))
            {
                let purged = link.events.purge().sequence(settled + 1).await?.purged;
                debug!("trimmed {purged} messages from the log");
            }
        }
        Ok(())
    }

    /// Says that this worker is alive, and lists those that are.
    async fn live_workers(&self) -> Result<Vec<String>> {
        self.assignment.link.workers.put(&self.name, Default::default()).await?;
        self.assignment.link.live_workers().await
    }

    async fn balance(&mut self, share: usize, mut free: Vec<usize>) {
        self.owned.values().skip(share).for_each(|leave| _ = leave.send_replace(true));
        // Workers that start together then seldom reach for the same ones.
        fastrand::shuffle(&mut free);
        let wanted = free.into_iter().take(share.saturating_sub(self.owned.len()));
        let Self { assignment: Assignment { link, .. }, seen, name, .. } = &*self;
        let leases = wanted.map(|at| Lease::take(link.clone(), at, seen[at].0.clone(), name));
        for lease in join_all(leases).await.into_iter().flatten() {
            let (leave, leaving) = watch::channel(false);
            self.owned.insert(lease.partition, leave);
            self.owners.spawn(own(self.assignment.clone(), lease, leaving));
        }
    }
}

/// How many partitions the worker at `rank` is to hold. The shares add up to all of them.
fn share(partitions: usize, workers: usize, rank: usize) -> usize {
    partitions / workers + usize::from(rank < partitions % workers)
}
