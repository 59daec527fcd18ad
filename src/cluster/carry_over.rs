//! Carrying a stopped cluster's state over to another model, or other settings.
//!
//! Each partition is replayed on the old model as far as it has been answered, and is stored again
//! under a new *epoch*. One write of the config then switches them all, so a failure changes nothing.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::info;

use super::lease::{Held, LEASE_TERM};
use super::link::CONFIG_KEY;
use super::machine::Machine;
use super::output::OutputWriter;
use super::reader::Reader;
use super::record::Record;
use super::retry::{TIMEOUT, retry_at_start};
use super::snapshots::Snapshots;
use super::stores::WORKER_TTL;
use super::{ClusterConfig, Link};
use crate::engine::Invalidated;
use crate::network::Network;
use crate::store::Model;

async fn records(link: &Link) -> Result<Vec<(u64, Record)>> {
    let all = || try_join_all((0..link.config.partitions).map(|partition| link.record(partition)));
    retry_at_start("read the partitions' records", all).await
}

/// Whether no worker is running. One that was killed is waited out.
pub(super) async fn is_stopped(link: &Link) -> Result<bool> {
    let is_empty = async || {
        retry_at_start("list the workers", || link.live_workers()).await.map(|all| all.is_empty())
    };
    let before = records(link).await?;
    if before.iter().all(|(_, record)| record.owner.is_none()) && is_empty().await? {
        return Ok(true);
    }
    tokio::time::sleep(LEASE_TERM.max(WORKER_TTL) + Duration::from_secs(1)).await;
    let after = records(link).await?;
    let mut pairs = before.iter().zip(&after);
    Ok(pairs.all(|(before, after)| before.0 == after.0 || after.1.owner.is_none())
        && is_empty().await?)
}

/// Does some work, unless another worker changes the cluster first and so takes its records away.
pub(super) async fn unless_outdated<T>(
    link: &Link,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let changed = async {
        while !link.is_outdated().await.unwrap_or(false) {
            tokio::time::sleep(TIMEOUT / 8).await;
        }
    };
    tokio::select! {
        done = work => done,
        () = changed => anyhow::bail!("another worker has changed the cluster's model"),
    }
}

pub(super) async fn carry_over(
    link: &Link,
    mut config: ClusterConfig,
    model: &Model,
) -> Result<()> {
    config.epoch = format!("{:08x}", fastrand::u32(..));
    let (old, mut new) = (unless_outdated(link, records(link)).await?, Vec::new());
    let prepare = async {
        let (network, mut invalidated) = (link.model().await?, Invalidated::default());
        for (partition, (_, record)) in old.iter().enumerate() {
            let (mut machine, mut record) = replay(link, partition, record, &network).await?;
            match machine.reload(&model.network, &model.reset) {
                Err(more) => invalidated.0.extend(more.0),
                Ok(()) if invalidated.0.is_empty() => {
                    let name = Snapshots::next_name(partition, &config.epoch, None);
                    (record.events, record.keys, record.shared) = machine.totals();
                    record.seal = link.snapshots.write(&name, machine.snapshot()).await?;
                    let text =
                        serde_json::to_vec(&Record { snapshot: Some(name.clone()), ..record })?;
                    new.push(name);
                    retry_at_start("store a record", || {
                        link.records.put(config.record_key(partition), text.clone().into())
                    })
                    .await?;
                }
                Ok(()) => {}
            }
        }
        let names = invalidated.0.keys().join(",");
        ensure!(
            names.is_empty(),
            "{invalidated}; undo the edit, or give that up with --reset {}",
            names.escape_debug()
        );
        let is_unchanged =
            records(link).await?.iter().map(|now| now.0).eq(old.iter().map(|then| then.0));
        ensure!(
            is_unchanged,
            "a worker started on the old model meanwhile; stop it, and try again"
        );
        Ok(serde_json::to_vec(&config)?)
    };
    let text = match unless_outdated(link, prepare).await {
        Ok(text) => text,
        Err(error) => {
            remove(link, &config, new.into_iter().map(Some)).await;
            return Err(error);
        }
    };

    // A write that got no answer may still have happened, so the config that is there decides.
    let switch = async || {
        _ = link.records.update(CONFIG_KEY, text.clone().into(), link.revision).await;
        let entry =
            link.records.entry(CONFIG_KEY).await?.filter(|entry| entry.revision > link.revision);
        entry.context("no answer yet")
    };
    if retry_at_start("change the cluster's model", switch).await?.value == text {
        info!(
            "carried the state of {} keys over to this model and these settings",
            old.iter().map(|(_, record)| record.keys).sum::<usize>()
        );
        remove(link, &link.config, old.into_iter().map(|(_, record)| record.snapshot)).await;
    } else {
        remove(link, &config, new.into_iter().map(Some)).await;
    }
    Ok(())
}

/// A partition on the old model, once every message that has any output stored has all of it.
async fn replay(
    link: &Link,
    partition: usize,
    record: &Record,
    network: &Network,
) -> Result<(Machine, Record)> {
    let snapshot = link.snapshots.of(record).await?;
    let mut machine = Machine::new(partition, &link.config, network.clone(), snapshot.as_deref())?;
    let mut writer = OutputWriter::new(link, partition, record).await;
    let end = writer.last_event().max(record.covered);
    let held = watch::Sender::new(Held {
        record: record.clone(),
        until: Instant::now() + Duration::from_secs(1 << 20),
    });

    let filter = link.names.log_filter(partition);
    let mut reader = Reader::new(&link.events, filter.clone(), record.covered);
    let mut position = record.covered;
    while position < end {
        reader.prepare().await;
        let messages = match tokio::time::timeout(TIMEOUT / 20, reader.next_batch()).await {
            Ok(messages) => messages,
            Err(_) => {
                let Some(next) =
                    retry_at_start("read the log", || link.peek(&filter, position)).await?
                else {
                    break;
                };
                reader.pass(next.sequence).await;
                vec![next]
            }
        };
        for message in &messages {
            position = message.sequence;
            if position <= end {
                writer.add(link, message, machine.apply(message));
            }
        }
        writer.flush(link, position, &held.subscribe()).await;
    }
    link.check_retention(record.covered).await?;
    Ok((
        machine,
        Record { covered: end, answered: end, output: writer.output, ..Record::default() },
    ))
}

/// Deletes an epoch's records and snapshots. Any that is left behind costs only space.
async fn remove(
    link: &Link,
    config: &ClusterConfig,
    snapshots: impl Iterator<Item = Option<String>>,
) {
    for (partition, snapshot) in snapshots.enumerate() {
        _ = link.records.delete(config.record_key(partition)).await;
        if let Some(name) = snapshot {
            link.snapshots.retire(&name, "").await;
        }
    }
}
