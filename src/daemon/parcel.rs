//! A batch on its way to the engine and back.

use std::time::Instant;

use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::budget::{ALLOWANCE, Lease};
use super::hub::{ClientId, Hub};
use super::meters::Meter;
use crate::wire::{Batch, Bounds, Service};

/// What a batch with large bounds takes, with a piece of its text.
const LARGE_BYTES: usize = 4 << 20;

/// A batch, with the memory that it has leased.
#[derive(Debug)]
pub(super) struct Parcel {
    pub batch: Batch,
    /// Where its replies are rendered.
    pub text: Vec<u8>,
    pub client: Option<ClientId>,
    /// Held until its last line is applied. A stream has only one, so its batches keep their order,
    /// and the engine's queue gives each stream a turn before any has a second.
    pub turn: Option<OwnedSemaphorePermit>,
    pub submitted: Instant,
    lease: Lease,
}

impl Parcel {
    /// One that is small enough to need no lease.
    pub fn new(mut batch: Batch, client: Option<ClientId>, lease: Lease) -> Box<Self> {
        batch.bounds = Bounds::SMALL;
        Box::new(Self {
            batch,
            text: Vec::new(),
            client,
            turn: None,
            submitted: Instant::now(),
            lease,
        })
    }

    pub fn is_large(&self) -> bool {
        self.batch.bounds == Bounds::LARGE
    }

    /// Gives it large bounds, if the budget can spare that for a stream that has `others`.
    pub fn enlarge(&mut self, others: usize) -> bool {
        if self.lease.want(LARGE_BYTES, others * LARGE_BYTES) {
            self.batch.bounds = Bounds::LARGE;
        }
        self.is_large()
    }

    /// Whether its last use neither outgrew its bounds nor wasted a lease.
    pub fn is_worth_keeping(&self) -> bool {
        match self.is_large() {
            true => self.lease.bytes() == LARGE_BYTES && self.batch.bytes() > ALLOWANCE,
            false => self.lease.bytes() == 0,
        }
    }

    /// Answers the next round.
    pub fn answer(&mut self, service: &mut Service) {
        service.dispatcher.room = self.lease.room();
        service.apply(&mut self.batch);
        self.lease.set(self.lease.bytes().max(self.batch.bytes().saturating_sub(ALLOWANCE)));
        self.turn.take_if(|_| self.batch.is_finished());
    }

    /// Tells subscribers of a round that is stored, and hands it back to its stream.
    pub fn release(self: Box<Self>, hub: &Hub, done: oneshot::Sender<Box<Self>>) {
        hub.publish(&self.batch, self.client);
        Meter::Latency.since(self.submitted);
        _ = done.send(self);
    }
}

/// Where a parcel comes back, once what it changed is stored.
pub(super) type Pending = oneshot::Receiver<Box<Parcel>>;
