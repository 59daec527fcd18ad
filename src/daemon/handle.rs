//! How tasks hand work to the engine's thread, and how that thread starts and ends.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Context;
use crossbeam_channel::Sender;
use tokio::sync::{Semaphore, oneshot, watch};

use super::budget::Budget;
use super::hub::{ClientId, Delivery, Hub, Mailbox};
use super::parcel::{Parcel, Pending};
use super::worker::{self, Core, Job, QUEUE, Queued};
use crate::clock;
use crate::engine::{Invalidated, Rejection};
use crate::network::{Nanos, Network};
use crate::service::Operation;
use crate::store::{Journal, Model, Store};
use crate::wire::{Batch, Schema, Service};

/// The engine has stopped, and answers nothing more.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("the engine has stopped")]
pub struct Stopped;

impl From<Stopped> for std::io::Error {
    fn from(stopped: Stopped) -> Self {
        Self::other(stopped)
    }
}

/// Turns true when it is time to stop.
pub type Stop = watch::Receiver<bool>;

/// Waits until intake is to stop, which with no sender left is never.
pub async fn stopped(stop: &mut Stop) {
    if stop.wait_for(|stop| *stop).await.is_err() {
        std::future::pending().await
    }
}

/// A way to reach the engine.
#[derive(Clone, Debug)]
pub struct EngineHandle {
    /// `None` tells the thread to end.
    jobs: Sender<Option<Queued>>,
    /// One permit for each place in the queue, so that a task waits here and a send never blocks.
    places: Arc<Semaphore>,
    /// The core itself, unless replies must wait for a store.
    shortcut: Option<Arc<Mutex<Core>>>,
    schema: watch::Receiver<Arc<Schema>>,
    next_tick: watch::Receiver<Option<Nanos>>,
    pub(super) has_notifications: watch::Receiver<bool>,
    pub(super) hub: Arc<Hub>,
    pub(super) budget: Arc<Budget>,
}

/// The engine's thread, and the store's.
#[derive(Debug)]
pub struct Threads {
    jobs: Sender<Option<Queued>>,
    ended: oneshot::Receiver<anyhow::Result<()>>,
}

impl EngineHandle {
    /// Moves `service` to a thread of its own, and the store, if any, to another.
    pub fn spawn(
        service: Service,
        state: Option<(Journal, Store)>,
        line_limit: usize,
    ) -> std::io::Result<(Self, Threads)> {
        let (jobs, queue) = crossbeam_channel::bounded(QUEUE + 1);
        let (schema_sender, schema) = watch::channel(service.schema().clone());
        let (tick_sender, next_tick) = watch::channel(Some(0));
        let (tell, has_notifications) = watch::channel(true);
        let (core, hub) = (
            Arc::new(Mutex::new(Core {
                service,
                schema: schema_sender,
                next_tick: tick_sender,
                has_notifications: tell,
            })),
            Arc::<Hub>::default(),
        );
        let shortcut = state.is_none().then(|| core.clone());
        let ended = worker::spawn(core, queue, hub.clone(), state)?;
        let places = Arc::new(Semaphore::new(QUEUE));
        let threads = Threads { jobs: jobs.clone(), ended };
        let budget = Budget::new(line_limit);
        Ok((
            Self { jobs, places, shortcut, schema, next_tick, has_notifications, hub, budget },
            threads,
        ))
    }

    pub(super) fn new_parcel(&self, client: ClientId) -> Box<Parcel> {
        Parcel::new(Batch::new(self.schema()), Some(client), self.budget.lease())
    }

    pub fn schema(&self) -> Arc<Schema> {
        self.schema.borrow().clone()
    }

    /// Tells of each later change to the model.
    pub fn models(&self) -> watch::Receiver<Arc<Schema>> {
        let mut models = self.schema.clone();
        models.mark_unchanged();
        models
    }

    /// How many jobs are with the engine or the store.
    pub fn queue_depth(&self) -> usize {
        QUEUE - self.places.available_permits()
    }

    pub(super) async fn submit(&self, mut parcel: Box<Parcel>) -> Result<Pending, Stopped> {
        parcel.submitted = Instant::now();
        // Waking another thread would take many times longer than answering a lone event here.
        if let Some(core) = self.shortcut.as_ref().filter(|_| parcel.batch.is_slight())
            && let Ok(mut core) = core.try_lock()
            && Arc::ptr_eq(core.service.schema(), parcel.batch.schema())
        {
            let (done, pending) = oneshot::channel();
            let outcome = core.perform(Job::Answer(parcel, done));
            (outcome.release)(&self.hub);
            return Ok(pending);
        }
        self.queue(|done| Job::Answer(parcel, done)).await
    }

    /// Carries the state over to an edited model, or says why the old one goes on.
    pub async fn reload(&self, model: Model) -> Result<Result<(), Invalidated>, Stopped> {
        self.ask(|done| Job::Reload(Box::new(model), done)).await
    }

    /// Forgets the keys that have had no event for `idle`, a slice at a time between other work.
    pub async fn forget_idle(&self, idle: Duration) -> Result<(), Stopped> {
        let mut next = Some(0);
        while let Some(cursor) = next {
            next = self.visit_and_publish(move |service| service.forget_idle(idle, cursor)).await?;
        }
        Ok(())
    }

    /// Moves keys on as silence changes them, for ever. With none due, it sleeps.
    pub async fn keep_time(mut self) -> Result<(), Stopped> {
        // The wall clock can be stepped, which a sleep does not notice.
        const LONGEST_SLEEP: Duration = Duration::from_secs(10);
        loop {
            let left =
                |due: Nanos| Duration::from_nanos(due.saturating_sub(clock::nanos()).max(0) as u64);
            let due = *self.next_tick.borrow_and_update();
            let wait = due.map_or(Duration::MAX, |due| left(due).min(LONGEST_SLEEP));
            if wait.is_zero() {
                self.visit_and_publish(|service| (service.tick(), ())).await?;
            } else if let Ok(changed) = tokio::time::timeout(wait, self.next_tick.changed()).await {
                changed.map_err(|_| Stopped)?;
            }
        }
    }

    /// Waits until all that has been submitted is stored and published.
    pub async fn flush(&self) -> Result<(), Stopped> {
        self.visit(|_| ()).await
    }

    /// Runs `work` on the engine's thread, and gives its result once its changes are stored.
    pub async fn visit<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Service) -> T + Send + 'static,
    ) -> Result<T, Stopped> {
        self.visit_and_publish(|service| (Batch::new(service.schema().clone()), work(service)))
            .await
    }

    /// Answers an operation whose names are resolved on the engine's thread, so against its model.
    pub(super) async fn request(
        &self,
        key: Option<String>,
        client: Option<ClientId>,
        operation: impl FnOnce(&Network) -> Result<Operation, Rejection> + Send + 'static,
    ) -> Result<Box<Parcel>, Stopped> {
        let lease = self.budget.lease();
        self.ask(|done| {
            Job::Visit(Box::new(move |service| {
                let mut parcel = Parcel::new(Batch::new(service.schema().clone()), client, lease);
                parcel.batch.ask(key.as_deref(), operation(&service.schema().network));
                parcel.answer(service);
                Box::new(move |hub| {
                    hub.publish(&parcel.batch, client);
                    _ = done.send(parcel);
                })
            }))
        })
        .await
    }

    /// What a subscriber is to be sent next, until there is a stop and it has had all that is stored.
    pub(super) async fn next_update(&self, mailbox: &Mailbox, stop: &mut Stop) -> Option<Delivery> {
        tokio::select! {
            biased;
            delivery = mailbox.next() => Some(delivery),
            () = stopped(stop) => self.flush().await.ok().and_then(|()| mailbox.try_next()),
        }
    }

    /// Runs work that also has updates for subscribers.
    async fn visit_and_publish<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Service) -> (Batch, T) + Send + 'static,
    ) -> Result<T, Stopped> {
        self.ask(|done| {
            Job::Visit(Box::new(|service| {
                let (updates, result) = work(service);
                Box::new(move |hub| {
                    hub.publish(&updates, None);
                    _ = done.send(result);
                })
            }))
        })
        .await
    }

    async fn ask<T>(&self, job: impl FnOnce(oneshot::Sender<T>) -> Job) -> Result<T, Stopped> {
        self.queue(job).await?.await.map_err(|_| Stopped)
    }

    async fn queue<T>(
        &self,
        job: impl FnOnce(oneshot::Sender<T>) -> Job,
    ) -> Result<oneshot::Receiver<T>, Stopped> {
        let place = self.places.clone().acquire_owned().await.map_err(|_| Stopped)?;
        let (done, pending) = oneshot::channel();
        self.jobs.try_send(Some((job(done), place))).map_err(|_| Stopped)?;
        Ok(pending)
    }
}

impl Threads {
    /// Runs `work`, then lets the threads finish what is queued and close the store. If they fail
    /// first, `work` is dropped and their error is returned.
    pub async fn run_until<T>(
        mut self,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let outcome = tokio::select! {
            outcome = work => outcome,
            ended = &mut self.ended => Err(ended.ok().and_then(Result::err).unwrap_or_else(|| anyhow::anyhow!(LOST)))?,
        };
        _ = self.jobs.try_send(None);
        self.ended.await.context(LOST)??;
        outcome
    }
}

const LOST: &str = "the engine ended unexpectedly";
