//! Making the streams and buckets that a cluster keeps in NATS, in sizes that fit its account.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use async_nats::jetstream::stream::{self, DiscardPolicy, RetentionPolicy, SubjectTransform};
use async_nats::jetstream::{Context, kv, object_store};
use futures_util::TryFutureExt;
use tokio::sync::OnceCell;
use tracing::info;

use super::Names;
use super::link::is_missing;
use super::recent_ids::REMEMBERED;
use super::retry::retry_at_start;

/// How long a worker counts as alive after it has said so.
pub(super) const WORKER_TTL: Duration = Duration::from_secs(4);
/// How long replies are kept, unless the stream has been edited.
const REPLIES_KEPT: Duration = Duration::from_secs(24 * 3600);
/// A store that is given a size gets a quarter of the room that NATS has, or of this.
const MOST_ROOM: i64 = 16 << 30;
const LEAST_ROOM: i64 = 8 << 20;

pub(super) struct Stores<'a> {
    jetstream: &'a Context,
    names: &'a Names,
    replicas: usize,
    /// Whether the account takes only stores that have a size.
    needs_sizes: bool,
    room: OnceCell<i64>,
}

impl<'a> Stores<'a> {
    pub async fn new(
        jetstream: &'a Context,
        names: &'a Names,
        replicas: Option<usize>,
    ) -> Result<Self> {
        let is_clustered = jetstream.client().server_info().cluster.is_some();
        let replicas = replicas.unwrap_or(if is_clustered { 3 } else { 1 });
        ensure!(is_clustered || replicas == 1, "--nats-replicas must be 1 for a lone server");
        let account =
            retry_at_start("ask for the account's limits", || jetstream.query_account()).await?;
        let tier = account.tiers.get(&format!("R{replicas}"));
        let needs_sizes = tier.map_or(account.limits, |tier| tier.limits).max_bytes_required;
        Ok(Self { jetstream, names, replicas, needs_sizes, room: OnceCell::new() })
    }

    /// How much NATS will set aside. It tells a client that only by refusing more.
    async fn room(&self) -> Result<i64> {
        let name = self.names.store("probe");
        let probe = async || {
            let (mut max_bytes, num_replicas) = (MOST_ROOM, self.replicas);
            loop {
                let config = stream::Config {
                    name: name.clone(),
                    max_bytes,
                    num_replicas,
                    ..Default::default()
                };
                match self.jetstream.get_or_create_stream(config).await {
                    Ok(stream) => {
                        _ = self.jetstream.delete_stream(&name).await;
                        return Ok(stream.cached_info().config.max_bytes);
                    }
                    Err(error) if max_bytes > LEAST_ROOM && is_over_a_limit(&error) => {
                        max_bytes /= 2
                    }
                    Err(error) => bail!(error),
                }
            }
        };
        self.room.get_or_try_init(probe).await.copied()
    }

    /// A share of the room, or no limit if the account allows that.
    async fn size(&self, parts: i64) -> Result<i64> {
        Ok(if self.needs_sizes { self.room().await? / parts } else { -1 })
    }

    pub async fn bucket(&self, role: &str, max_age: Duration) -> Result<kv::Store> {
        let (bucket, num_replicas) = (self.names.store(role), self.replicas);
        let create = |_| async {
            let (bucket, max_bytes) = (bucket.clone(), self.size(32).await?);
            let config = kv::Config {
                bucket,
                history: 1,
                max_age,
                max_bytes,
                num_replicas,
                ..Default::default()
            };
            anyhow::Ok(self.jetstream.create_key_value(config).await?)
        };
        retry_at_start("create a bucket", || self.jetstream.get_key_value(&bucket).or_else(create))
            .await
    }

    pub async fn objects(&self) -> Result<object_store::ObjectStore> {
        let (bucket, num_replicas) = (self.names.store("snapshots"), self.replicas);
        let create = |_| async {
            let (bucket, max_bytes) = (bucket.clone(), self.size(4).await?);
            let config =
                object_store::Config { bucket, max_bytes, num_replicas, ..Default::default() };
            anyhow::Ok(self.jetstream.create_object_store(config).await?)
        };
        retry_at_start("create a bucket", || {
            self.jetstream.get_object_store(&bucket).or_else(create)
        })
        .await
    }

    /// A log that is full refuses new events, and drops none that it has.
    pub async fn events(&self, partitions: usize) -> Result<()> {
        let destination = self
            .names
            .subject(format!("log.{{{{partition({partitions},1)}}}}.key.{{{{wildcard(1)}}}}"));
        let subject_transform =
            Some(SubjectTransform { source: self.names.subject("events.*"), destination });
        let config = self.config("events", &["events.*", "log.>"]);
        let discard = if self.needs_sizes { DiscardPolicy::New } else { DiscardPolicy::Old };
        let found = self.stream(stream::Config { subject_transform, discard, ..config }).await?;
        if found.config.duplicate_window < REMEMBERED {
            let window = found.config.duplicate_window;
            info!(
                "NATS knows a message that is sent again for only {window:?}; after that it is stored, and the workers pass over it"
            );
        }
        Ok(())
    }

    /// Replies are never trimmed by the workers, so they always have a size.
    pub async fn replies(&self) -> Result<()> {
        let config = self.config("replies", &["replies.>", "alerts.>", "silence.>"]);
        let found = self.stream(stream::Config { max_age: REPLIES_KEPT, ..config }).await?;
        if found.config.max_bytes <= 0 {
            let limit = async || {
                let max_bytes = (self.room().await? / 4).max(found.state.bytes as i64);
                self.jetstream
                    .update_stream(stream::Config { max_bytes, ..found.config.clone() })
                    .await?;
                anyhow::Ok(max_bytes)
            };
            let size = retry_at_start("limit the stream of replies", limit).await? >> 20;
            info!("the stream {} keeps the latest {size} MiB of replies", found.config.name);
        }
        Ok(())
    }

    fn config(&self, role: &str, subjects: &[&str]) -> stream::Config {
        let subjects = subjects.iter().map(|subject| self.names.subject(subject)).collect();
        stream::Config {
            name: self.names.store(role),
            subjects,
            num_replicas: self.replicas,
            ..Default::default()
        }
    }

    /// Makes a stream, or checks the one that is there.
    async fn stream(&self, config: stream::Config) -> Result<stream::Info> {
        let open = async || match self.jetstream.get_stream(&config.name).await {
            Err(error) if is_missing(&error) => {
                let sized = stream::Config { max_bytes: self.size(4).await?, ..config.clone() };
                anyhow::Ok(self.jetstream.create_stream(sized).await?)
            }
            found => Ok(found?),
        };
        let info = retry_at_start("create a stream", open).await?.cached_info().clone();
        let found = &info.config;
        ensure!(
            found.subject_transform == config.subject_transform
                && found.retention == RetentionPolicy::Limits
                && found.max_messages_per_subject <= 0
                && found.max_message_size <= 0,
            "the stream {} must keep its subject transform and `limits` retention, and have no \
             max_msgs_per_subject or max_msg_size",
            config.name
        );
        Ok(info)
    }
}

/// Whether NATS refused a stream for its size: on one server, on each of several, or in the account.
fn is_over_a_limit(error: &impl ToString) -> bool {
    let text = error.to_string();
    ["insufficient", "exceeds", "limits exceeded"].iter().any(|words| text.contains(words))
}
