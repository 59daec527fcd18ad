//! Who owns a partition, and where its state is.
//!
//! Both are one record, which is only ever changed by compare-and-set. So a worker that has lost
//! its lease cannot move the pointer. A lease has lapsed when others have seen the record stay the
//! same for [`LEASE_TERM`], each by its own clock.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

use super::Link;
use super::record::Record;

pub(super) const LEASE_TERM: Duration = Duration::from_secs(4);
const RENEWAL: Duration = Duration::from_secs(1);

/// A record as it was read, with its revision. One that was never written has revision 0.
pub(super) type Revision = (u64, Record);

/// The last record that the owner is sure it wrote, and until when nobody will take over.
pub(super) struct Held {
    pub record: Record,
    pub until: Instant,
}

impl Held {
    pub fn is_valid(&self) -> bool {
        Instant::now() < self.until
    }
}

pub(super) struct Lease {
    link: Arc<Link>,
    pub partition: usize,
    revision: u64,
    pub held: watch::Sender<Held>,
}

impl Link {
    pub(super) async fn record(&self, partition: usize) -> anyhow::Result<Revision> {
        match self.records.entry(self.config.record_key(partition)).await? {
            Some(entry) => Ok((entry.revision, serde_json::from_slice(&entry.value)?)),
            None => Ok(Revision::default()),
        }
    }
}

impl Lease {
    /// Takes a partition, unless its record has changed since it was seen.
    pub async fn take(
        link: Arc<Link>,
        partition: usize,
        seen: Revision,
        worker: &str,
    ) -> Option<Self> {
        let (revision, record) = (seen.0, Record { owner: Some(worker.into()), ..seen.1 });
        let held = watch::Sender::new(Held { record: record.clone(), until: Instant::now() });
        let mut lease = Self { link, partition, revision, held };
        lease.write(record).await.then_some(lease)
    }

    async fn write(&mut self, record: Record) -> bool {
        let (until, text) =
            (Instant::now() + LEASE_TERM, serde_json::to_vec(&record).expect("it is plain data"));
        let written = self.link.records.update(
            self.link.config.record_key(self.partition),
            text.into(),
            self.revision,
        );
        let Ok(revision) = written.await else { return false };
        self.revision = revision;
        self.held.send_replace(Held { record, until });
        true
    }

    /// Renews the lease with the latest `wanted`, until it has been given up or another has it.
    /// Says whether it was given up.
    pub async fn keep(mut self, mut wanted: watch::Receiver<Record>) -> bool {
        let worker = self.held.borrow().record.owner.clone();
        let mut pause = RENEWAL;
        loop {
            let stored = self.held.borrow().record.snapshot.clone();
            let is_urgent = |record: &Record| record.snapshot != stored || record.owner.is_none();
            _ = tokio::time::timeout(pause, async { wanted.wait_for(is_urgent).await.is_ok() })
                .await;
            let record = wanted.borrow().clone();
            let is_leaving = record.owner.is_none();
            pause = RENEWAL;
            if self.write(record).await {
                match is_leaving {
                    true => return true,
                    false => continue,
                }
            }
            // A write that got no answer may still have happened.
            match self.link.record(self.partition).await {
                Ok((revision, _)) if revision <= self.revision => {}
                Ok((revision, record)) if record.owner == worker => self.revision = revision,
                Ok(_) => return is_leaving,
                Err(_) => {}
            }
            tokio::time::sleep(RENEWAL / 5).await;
            pause = Duration::ZERO;
        }
    }
}
