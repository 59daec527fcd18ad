//! The engine's thread, and the store's.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use tokio::sync::{OwnedSemaphorePermit, oneshot, watch};

use super::commit::{
    Changes, Commit, PAUSE, REWRITE_CAPACITY, RewriteMessage, commit_all, send_rewrite,
};
use super::hub::Hub;
use super::parcel::Parcel;
use crate::engine::Invalidated;
use crate::network::{ModelSpec, Nanos};
use crate::store::{Journal, Model, Store};
use crate::wire::{Schema, Service};

/// The most jobs that may be with the engine or the store, from all streams together.
pub(super) const QUEUE: usize = 64;

/// Tells the world of something, which must wait until it is stored.
pub(super) type Release = Box<dyn FnOnce(&Hub) + Send>;

pub(super) enum Job {
    Answer(Box<Parcel>, oneshot::Sender<Box<Parcel>>),
    Reload(Box<Model>, oneshot::Sender<Result<(), Invalidated>>),
    /// Anything else that needs the service.
    Visit(Box<dyn FnOnce(&mut Service) -> Release + Send>),
}

/// A job holds its place in the queue until it is done.
pub(super) type Queued = (Job, OwnedSemaphorePermit);

/// The result of [`Core::perform`].
pub(super) struct JobOutcome {
    pub release: Release,
    /// The new model after a successful reload, which requires a rewrite of the stored state.
    pub reloaded_model: Option<ModelSpec>,
}

/// What only one thread may use at a time.
#[derive(Debug)]
pub(super) struct Core {
    pub service: Service,
    /// Tells new streams which model to parse with.
    pub schema: watch::Sender<Arc<Schema>>,
    /// Tells the task that keeps time when silence will next change a key.
    pub next_tick: watch::Sender<Option<Nanos>>,
    /// Tells a webhook's task whether anything waits for it.
    pub has_notifications: watch::Sender<bool>,
}

impl Core {
    /// Whoever has gone away no longer wants an answer, so a failure to send one is ignored.
    pub fn perform(&mut self, job: Job) -> JobOutcome {
        self.service.engine_mut().set_time(crate::clock::now());
        let mut reloaded_model = None;
        let release: Release = match job {
            Job::Answer(mut parcel, done) => {
                parcel.answer(&mut self.service);
                Box::new(|hub| parcel.release(hub, done))
            }
            Job::Reload(model, done) => {
                let Model { spec, network, reset } = *model;
                let outcome = self.service.reload(network, &reset);
                reloaded_model = outcome.is_ok().then_some(spec);
                Box::new(|_| _ = done.send(outcome))
            }
            Job::Visit(work) => work(&mut self.service),
        };
        let next = self.service.engine_mut().next_tick();
        self.next_tick.send_if_modified(|known| std::mem::replace(known, next) != next);
        let any = self.service.dispatcher.notifications.waiting().len() > 0;
        if any != *self.has_notifications.borrow() {
            self.has_notifications.send_replace(any);
        }
        if !Arc::ptr_eq(&self.schema.borrow(), self.service.schema()) {
            self.schema.send_replace(self.service.schema().clone());
        }
        JobOutcome { release, reloaded_model }
    }
}

/// Starts the threads, and returns where the last of them reports its end.
pub(super) fn spawn(
    core: Arc<Mutex<Core>>,
    queue: Receiver<Option<Queued>>,
    hub: Arc<Hub>,
    state: Option<(Journal, Store)>,
) -> std::io::Result<oneshot::Receiver<anyhow::Result<()>>> {
    let thread = |name: &str| std::thread::Builder::new().name(name.into());
    let (end, ended) = oneshot::channel();
    let Some((journal, store)) = state else {
        thread("engine").spawn(move || {
            while let Ok(Some((job, _place))) = queue.recv() {
                // Publishing before the core is let go keeps updates in order.
                let mut core = core.lock().expect("no holder panics");
                let outcome = core.perform(job);
                (outcome.release)(&hub);
            }
            _ = end.send(Ok(()));
        })?;
        return Ok(ended);
    };
    let (commits, waiting) = crossbeam_channel::bounded(QUEUE);
    let (rewrite_sender, rewrite_receiver) = crossbeam_channel::bounded(REWRITE_CAPACITY);
    let release = move |(release, _place): (Release, _)| {
        release(&hub);
        Ok(())
    };
    thread("store")
        .spawn(move || end.send(commit_all(store, &waiting, rewrite_receiver, release)))?;
    thread("engine").spawn(move || {
        follow(
            &mut core.lock().expect("no holder panics"),
            &queue,
            journal,
            &commits,
            &rewrite_sender,
        );
    })?;
    Ok(ended)
}

/// Does jobs and passes their changes on, until told to end or the store has failed.
fn follow(
    core: &mut Core,
    queue: &Receiver<Option<Queued>>,
    mut journal: Journal,
    commits: &Sender<Commit<(Release, Option<OwnedSemaphorePermit>)>>,
    rewrites: &Sender<RewriteMessage>,
) {
    loop {
        let wait = if journal.is_checkpointing() { PAUSE } else { Duration::MAX };
        let (job, place) = match queue.recv_timeout(wait) {
            Ok(Some((job, place))) => (job, Some(place)),
            Err(RecvTimeoutError::Timeout) if !commits.is_empty() => continue,
            Err(RecvTimeoutError::Timeout) => (Job::Visit(Box::new(|_| Box::new(|_| ()))), None),
            Ok(None) | Err(RecvTimeoutError::Disconnected) => return,
        };
        let JobOutcome { release, reloaded_model } = core.perform(job);
        let state = &mut core.service.dispatcher;
        if let Some(spec) = reloaded_model {
            // The commit goes first, because the store thread reads `rewrites` only on reaching it.
            if commits.send((Changes::Rewrite, (release, place))).is_err() {
                return;
            }
            if send_rewrite(rewrites, journal.rewrite(state, spec)).is_err() {
                return;
            }
        } else {
            let changes = Changes::Entries(journal.entries(state));
            if commits.send((changes, (release, place))).is_err() {
                return;
            }
        }
    }
}
