//! The changes of alerts that wait for a webhook. They are stored with the events that made them.

use std::collections::VecDeque;
use std::sync::Arc;

/// One change, with the id that it has however often it is sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notification {
    pub id: u64,
    pub body: Arc<str>,
}

#[derive(Debug, Default)]
pub struct Notifications {
    queue: VecDeque<Notification>,
    bytes: usize,
    /// The most that the bodies may take. With none, nothing is queued.
    pub limit: usize,
    /// How many have been given up since start-up.
    pub dropped: u64,
    /// How many have been queued and which have gone since it was last stored, if anything stores it.
    pub changed: Option<(usize, Vec<u64>)>,
}

impl Notifications {
    pub const LIMIT: usize = 16 << 20;

    /// Oldest first.
    pub fn waiting(&self) -> impl ExactSizeIterator<Item = &Notification> {
        self.queue.iter()
    }

    /// Queues one, and drops the oldest for as long as they do not all fit.
    pub fn push(&mut self, notification: Notification) {
        self.add(notification);
        self.changed.iter_mut().for_each(|(added, _)| *added += 1);
        while self.bytes > self.limit && self.queue.len() > 1 {
            self.settle(self.queue[0].id, false);
        }
    }

    fn add(&mut self, notification: Notification) {
        self.bytes += notification.body.len();
        self.queue.push_back(notification);
    }

    /// Takes one out, if it is still there.
    pub fn settle(&mut self, id: u64, was_delivered: bool) {
        let Some(at) = self.queue.iter().position(|waiting| waiting.id == id) else { return };
        match &mut self.changed {
            // One that was never stored need not be told to go.
            Some((added, _)) if at + *added >= self.queue.len() => *added -= 1,
            changed => changed.iter_mut().for_each(|(_, gone)| gone.push(id)),
        }
        self.bytes -= self.queue.remove(at).map_or(0, |gone| gone.body.len());
        self.dropped += u64::from(!was_delivered);
    }

    /// Up to so many of the newest, as they are stored.
    pub fn last(&self, count: usize) -> impl Iterator<Item = (u64, &str)> {
        self.queue
            .range(self.queue.len().saturating_sub(count)..)
            .map(|waiting| (waiting.id, &*waiting.body))
    }

    pub fn restore(&mut self, whole: bool, queued: &[(u64, &str)], gone: &[u64]) {
        if whole {
            (self.queue, self.bytes) = Default::default();
        }
        gone.iter().for_each(|&id| self.settle(id, true));
        queued.iter().for_each(|&(id, body)| self.add(Notification { id, body: body.into() }));
    }
}
