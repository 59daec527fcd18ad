//! The reading half of a conversation: from bytes to parcels for the engine.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::{Semaphore, mpsc};

use super::budget::{ALLOWANCE, Lease};
use super::hub::ClientId;
use super::parcel::{Parcel, Pending};
use super::{EngineHandle, Stop, stopped};
use crate::wire::{Bounds, Decoder, Lines, Rights};

/// The most batches that one stream may have between its reader and its writer.
const IN_FLIGHT: usize = 8;
/// The most that is read at a time, with a lease and without.
const LARGE_READ: usize = 256 << 10;
const SMALL_READ: usize = Bounds::SMALL.text;
/// How many times its own length a long line can take while it is parsed.
const PARSED: usize = 4;
/// How long a stream that has gone quiet keeps its leases.
const LINGER: Duration = Duration::from_millis(250);

/// Where lines come from.
pub(super) struct Intake<R> {
    input: R,
    decoder: Decoder,
    /// Turns true when no more is to be read. Whole lines already read are still answered.
    pub stop: Stop,
    /// Whether much is likely to be waiting.
    pub is_busy: bool,
}

/// One stream's parcels, which the writer hands back for reuse.
pub(super) struct Parcels {
    engine: EngineHandle,
    client: ClientId,
    rights: Rights,
    used: mpsc::UnboundedReceiver<Box<Parcel>>,
    #[expect(clippy::vec_box, reason = "they travel in their boxes")]
    spare: Vec<Box<Parcel>>,
    in_flight: usize,
}

impl Parcels {
    pub fn new(
        engine: EngineHandle,
        client: ClientId,
        rights: Rights,
        used: mpsc::UnboundedReceiver<Box<Parcel>>,
    ) -> Self {
        Self { engine, client, rights, used, spare: Vec::new(), in_flight: 0 }
    }

    /// One for the decoder's next lines, unless the writer has gone. A stream can always have a small one,
    /// once it has no other in flight.
    async fn next(&mut self, decoder: &Decoder) -> Option<Box<Parcel>> {
        loop {
            self.collect();
            let mut parcel =
                self.spare.pop().unwrap_or_else(|| self.engine.new_parcel(self.client));
            parcel.batch.rights = self.rights;
            let may_grow = || self.in_flight < IN_FLIGHT && decoder.exceeds(Bounds::SMALL);
            if parcel.is_large()
                || (may_grow() && parcel.enlarge(self.in_flight))
                || self.in_flight == 0
            {
                return Some(parcel);
            }
            let used = self.used.recv().await?;
            self.take_back(used);
        }
    }

    fn collect(&mut self) {
        while let Ok(used) = self.used.try_recv() {
            self.take_back(used);
        }
    }

    fn take_back(&mut self, parcel: Box<Parcel>) {
        self.in_flight -= 1;
        self.spare.extend(Some(parcel).filter(|parcel| parcel.is_worth_keeping()));
    }
}

impl<R: AsyncRead + Unpin> Intake<R> {
    /// `lines` holds anything that has been read already.
    pub fn new(input: R, lines: Lines, stop: Stop) -> Self {
        Self { input, decoder: Decoder::new(lines, None), stop, is_busy: false }
    }

    /// Submits parcels until the input ends, and tells `pending` where each will come back.
    pub async fn read(
        self,
        mut parcels: Parcels,
        pending: mpsc::UnboundedSender<Pending>,
    ) -> io::Result<R> {
        let Self { mut input, mut decoder, mut stop, mut is_busy } = self;
        let (turn, mut lease) = (Arc::new(Semaphore::new(1)), parcels.engine.budget.lease());
        let mut stopped = std::pin::pin!(stopped(&mut stop));
        loop {
            while decoder.has_line() {
                let Some(mut parcel) = parcels.next(&decoder).await else {
                    return Ok(input);
                };
                if decoder.fill(&mut parcel.batch, crate::clock::nanos())? {
                    parcel.turn = turn.clone().acquire_owned().await.ok();
                    parcels.in_flight += 1;
                    _ = pending.send(parcels.engine.submit(parcel).await?);
                }
            }
            if decoder.ended {
                return Ok(input);
            }
            let Some(size) = make_room(&mut decoder, &mut lease, is_busy) else {
                decoder.refuse_line();
                continue;
            };
            let mut limited = (&mut input).take(size as u64);
            let has_leases = is_busy || parcels.spare.iter().any(|parcel| parcel.is_large());
            tokio::select! {
                biased;
                () = &mut stopped => return Ok(input),
                read = limited.read_buf(decoder.room_for(size)) => {
                    let read = read?;
                    decoder.arrived(read);
                    is_busy = read >= SMALL_READ;
                }
                Some(used) = parcels.used.recv() => parcels.take_back(used),
                () = async { tokio::time::sleep(LINGER).await }, if has_leases => {
                    parcels.spare.clear();
                    is_busy = false;
                }
            }
        }
    }
}

/// Leases what the next read takes, and says how large it may be. With `None`, the line that has
/// begun to arrive cannot be had.
fn make_room(decoder: &mut Decoder, lease: &mut Lease, is_busy: bool) -> Option<usize> {
    let before = lease.bytes();
    let size = if decoder.pending() > ALLOWANCE / 2 {
        return lease.need(PARSED * (decoder.pending() + LARGE_READ)).then_some(LARGE_READ);
    } else if is_busy && lease.want(2 * LARGE_READ, 0) {
        LARGE_READ
    } else {
        lease.set(0);
        SMALL_READ
    };
    if lease.bytes() < before {
        decoder.shrink();
    }
    Some(size)
}
