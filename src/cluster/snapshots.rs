//! Large values in the object store: the partitions' snapshots, and the model.

use anyhow::{Context, Result};
use async_nats::jetstream::object_store::{GetErrorKind, ObjectMetadata, ObjectStore};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::MESSAGE_BYTES;
use super::record::Record;
use super::retry::{TIMEOUT, retry_forever};

/// A replica that is behind can deny having an object, or give an old one, but not for this many tries.
const READ_TRIES: usize = 40;

pub(super) struct Snapshots(pub ObjectStore);

impl Snapshots {
    /// The object that ends with `seal`, without it.
    pub async fn read(&self, name: &str, seal: &[u8]) -> Result<Vec<u8>> {
        for _ in 0..READ_TRIES {
            let found = retry_forever("read a snapshot", || self.try_read(name)).await;
            if let Some(mut bytes) = found.filter(|bytes| bytes.ends_with(seal)) {
                bytes.truncate(bytes.len() - seal.len());
                return Ok(bytes);
            }
            tokio::time::sleep(TIMEOUT / 8).await;
        }
        anyhow::bail!("{name} has gone from the object store")
    }

    /// The snapshot that a record names, if it has one.
    pub async fn of(&self, record: &Record) -> Result<Option<Vec<u8>>> {
        let Some(name) = &record.snapshot else { return Ok(None) };
        self.read(name, &record.seal.to_le_bytes()).await.map(Some)
    }

    /// The library checks the digest.
    async fn try_read(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let mut object = match self.0.get(name).await {
            Err(error) if error.kind() == GetErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        let mut bytes = Vec::with_capacity(object.info().size + 1);
        while timeout(2 * TIMEOUT, object.read_buf(&mut bytes)).await.context("it stalled")?? > 0 {}
        Ok(Some(bytes))
    }

    /// Stores a snapshot, and returns the seal that it ends with.
    pub async fn write(&self, name: &str, mut bytes: Vec<u8>) -> Result<u64> {
        let (about, seal) = (
            ObjectMetadata { chunk_size: Some(MESSAGE_BYTES / 2), ..name.into() },
            fastrand::u64(..),
        );
        bytes.extend(seal.to_le_bytes());
        self.0.put(about, &mut &bytes[..]).await?;
        Ok(seal)
    }

    /// The name for a worker's next snapshot. It alternates between two, so it never writes over
    /// the one in use, and no other worker ever writes to either.
    pub fn next_name(partition: usize, worker: &str, in_use: Option<&str>) -> String {
        let [first, second] = ["a", "b"].map(|slot| format!("{partition}-{worker}-{slot}"));
        if in_use == Some(&first) { second } else { first }
    }

    /// Deletes an earlier owner's snapshots, once `in_use` has taken the place of `old`.
    pub async fn retire(&self, old: &str, in_use: &str) {
        let stem = old.trim_end_matches(['a', 'b']);
        for slot in ["a", "b"].into_iter().filter(|_| !in_use.starts_with(stem)) {
            // One that is left behind costs only space.
            _ = self.0.delete(format!("{stem}{slot}")).await;
        }
    }
}
