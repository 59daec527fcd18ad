//! Posting one partition's changes of alerts, beside its other work.
//!
//! The queue is part of the partition's state, and a change leaves it only once the log says that it
//! was posted. So a new owner posts whatever the last one may not have.

use foldhash::HashMap;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use super::lease::Held;
use super::machine::Machine;
use crate::daemon::Webhook;
use crate::service::Notification;

/// How many changes are handed to its task ahead of time.
const AHEAD: usize = 256;

pub(super) struct Poster {
    changes: mpsc::UnboundedSender<Notification>,
    outcomes: mpsc::UnboundedReceiver<(u64, bool)>,
    /// Those that were handed over and are still queued, each with whether it was delivered, once known.
    handed: HashMap<u64, Option<bool>>,
    _task: JoinSet<Option<()>>,
}

impl Poster {
    pub fn new(webhook: Webhook, held: watch::Receiver<Held>) -> Self {
        let ((changes, mut waiting), (report, outcomes)) =
            (mpsc::unbounded_channel::<Notification>(), mpsc::unbounded_channel());
        // A worker that has lost its lease must not post an old change after the new owner's.
        let pause = move |time| {
            let mut held = held.clone();
            async move {
                tokio::time::sleep(time).await;
                held.wait_for(Held::is_valid).await.ok().map(drop)
            }
        };
        let mut task = JoinSet::new();
        task.spawn(async move {
            loop {
                let change = waiting.recv().await?;
                pause(Default::default()).await?;
                report.send((change.id, webhook.deliver(&change, &pause).await?)).ok()?;
            }
        });
        Self { changes, outcomes, handed: HashMap::default(), _task: task }
    }

    /// Hands over more changes.
    pub fn feed(&mut self, machine: &Machine) {
        for change in machine.notifications().take(AHEAD) {
            if self.handed.len() < 2 * AHEAD && !self.handed.contains_key(&change.id) {
                self.handed.insert(change.id, None);
                _ = self.changes.send(change.clone());
            }
        }
    }

    /// What has been posted or given up, and is still in the queue.
    pub fn settled(&mut self, machine: &Machine) -> Vec<(u64, bool)> {
        while let Ok((id, was_delivered)) = self.outcomes.try_recv() {
            self.handed.insert(id, Some(was_delivered));
        }
        let queued = machine.notifications().take(2 * AHEAD);
        let settled = Vec::from_iter(
            queued.filter_map(|change| Some((change.id, (*self.handed.get(&change.id)?)?))),
        );
        self.handed.retain(|id, outcome| {
            outcome.is_none() || settled.iter().any(|(other, _)| other == id)
        });
        settled
    }
}
