//! Updates on their way to subscribers.
//!
//! All subscribers read one backlog, each at its own pace. It has a fixed size, so one that falls
//! behind costs no memory and delays nobody: it only has the updates that it lost counted.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::Notify;

use crate::service::Subscription;
use crate::wire::{Batch, Renderer};

/// How far a subscriber may fall behind, in bytes of unrendered updates.
const BACKLOG_BYTES: usize = 32 << 20;

pub(super) type ClientId = u64;

#[derive(Debug, Default)]
pub(super) struct Hub {
    state: Mutex<State>,
    clients: AtomicU64,
}

#[derive(Debug, Default)]
struct State {
    backlog: VecDeque<Entry>,
    /// The number of the backlog's first entry.
    first: u64,
    bytes: usize,
    /// How to wake each client, whether or not it has subscribed.
    clients: HashMap<ClientId, Arc<Notify>>,
    subscribers: HashMap<ClientId, Subscriber>,
}

#[derive(Debug)]
struct Entry {
    batch: Arc<Batch>,
    bytes: usize,
    /// That client has these as replies already.
    author: Option<ClientId>,
}

#[derive(Debug)]
struct Subscriber {
    subscription: Arc<Subscription>,
    /// Whether it takes each entry whole, and not a small piece at a time.
    whole: bool,
    /// The entry that it is up to, and the update in that.
    next: u64,
    offset: usize,
    missed: u64,
}

/// What a subscriber is to be sent next.
pub(super) enum Delivery {
    Missed(u64),
    Updates(Arc<Batch>, Range<usize>, Arc<Subscription>),
}

impl Delivery {
    /// Its lines. It lets go of its batch, so a subscriber that stalls holds only these.
    pub fn text(self, renderer: &mut Renderer) -> Vec<u8> {
        let mut text = Vec::new();
        match self {
            Self::Missed(updates) => Renderer::missed(updates, &mut text),
            Self::Updates(batch, mut rest, wanted) => {
                while !rest.is_empty() {
                    rest.start =
                        renderer.render_from(&batch, rest.clone(), Some(&wanted), &mut text);
                }
            }
        }
        text
    }
}

/// One client's place at the hub, which it gives up when this is dropped.
#[derive(Debug)]
pub(super) struct Mailbox {
    pub client: ClientId,
    hub: Arc<Hub>,
    wake: Arc<Notify>,
}

impl Hub {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }

    pub fn join(self: &Arc<Self>) -> Mailbox {
        let (client, wake) = (self.clients.fetch_add(1, Relaxed), Arc::new(Notify::new()));
        self.state().clients.insert(client, wake.clone());
        Mailbox { client, hub: self.clone(), wake }
    }

    /// The same for a client that wants every update from now on.
    #[cfg(feature = "mqtt")]
    pub fn join_for_all(self: &Arc<Self>) -> Mailbox {
        let mailbox = self.join();
        self.state().subscribe(mailbox.client, &Arc::default(), true);
        mailbox
    }

    /// Passes on a round of replies, in the engine's order, and starts any subscription in it.
    pub fn publish(&self, batch: &Batch, author: Option<ClientId>) {
        let state = &mut *self.state();
        if state.subscribers.keys().any(|&client| Some(client) != author) && batch.has_changes() {
            let (batch, bytes) = batch.copy_of_round();
            state.backlog.push_back(Entry { batch: Arc::new(batch), bytes, author });
            state.bytes += bytes;
            state.subscribers.keys().for_each(|client| state.clients[client].notify_one());
        }
        if let Some(client) = author.filter(|client| state.clients.contains_key(client))
            && let Some(subscription) = batch.subscription()
        {
            state.subscribe(client, subscription, false);
        }
        state.trim();
    }
}

impl State {
    fn subscribe(&mut self, client: ClientId, subscription: &Arc<Subscription>, whole: bool) {
        let next = self.first + self.backlog.len() as u64;
        let new =
            Subscriber { subscription: subscription.clone(), whole, next, offset: 0, missed: 0 };
        self.subscribers.entry(client).or_insert(new).subscription = subscription.clone();
    }

    /// Drops the entries that everyone has had, and those that no longer fit.
    fn trim(&mut self) {
        let wanted =
            self.subscribers.values().map(|subscriber| subscriber.next).min().unwrap_or(u64::MAX);
        while self.first < wanted || (self.bytes > BACKLOG_BYTES && self.backlog.len() > 1) {
            let Some(entry) = self.backlog.pop_front() else { return };
            self.bytes -= entry.bytes;
            self.first += 1;
            for (&client, behind) in
                self.subscribers.iter_mut().filter(|(_, s)| s.next < self.first)
            {
                behind.next = self.first;
                let offset = std::mem::take(&mut behind.offset);
                if entry.author != Some(client) {
                    behind.missed += entry.batch.count_for(&behind.subscription, offset) as u64;
                }
            }
        }
    }
}

impl Mailbox {
    pub async fn next(&self) -> Delivery {
        // Updates that a filter leaves out cause no write, and so no other chance to yield.
        tokio::task::coop::consume_budget().await;
        loop {
            match self.try_next() {
                Some(delivery) => return delivery,
                None => self.wake.notified().await,
            }
        }
    }

    pub fn try_next(&self) -> Option<Delivery> {
        let State { backlog, first, subscribers, .. } = &mut *self.hub.state();
        let subscriber = subscribers.get_mut(&self.client)?;
        if subscriber.missed > 0 {
            return Some(Delivery::Missed(std::mem::take(&mut subscriber.missed)));
        }
        loop {
            let entry = backlog.get((subscriber.next - *first) as usize)?;
            let (is_own, start, all) =
                (entry.author == Some(self.client), subscriber.offset, entry.batch.answered());
            let end =
                if is_own || subscriber.whole { all } else { entry.batch.end_of_piece(start) };
            (subscriber.next, subscriber.offset) =
                if end < all { (subscriber.next, end) } else { (subscriber.next + 1, 0) };
            if !is_own {
                return Some(Delivery::Updates(
                    entry.batch.clone(),
                    start..end,
                    subscriber.subscription.clone(),
                ));
            }
        }
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        let mut state = self.hub.state();
        state.clients.remove(&self.client);
        if state.subscribers.remove(&self.client).is_some() {
            state.trim();
        }
    }
}
