//! The connection to NATS, and the streams and buckets that a cluster keeps there.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, ensure};
use async_nats::jetstream::context::ContextBuilder;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::Stream;
use async_nats::jetstream::{Context, kv};
use async_nats::{ConnectErrorKind, ConnectOptions, ServerAddr};
use futures_util::TryStreamExt;
use percent_encoding::percent_decode_str;

use super::retry::{TIMEOUT, retry_at_start, retry_for, retry_forever};
use super::snapshots::Snapshots;
use super::{ClusterConfig, MESSAGE_BYTES, Names};
use crate::network::Network;

/// How long a server or a first worker is waited for, since they are often started together.
const START_GRACE: Duration = Duration::from_secs(3);

/// Where the `ClusterConfig` is among the records. Existing clusters have it under this name.
pub(super) const CONFIG_KEY: &str = "charter";

// How to reach a cluster, besides the URLs of its servers.
#[derive(Clone, Debug, clap::Args)]
pub struct Access {
    /// The name that the cluster's subjects and streams start with
    #[arg(long, value_name = "NAME", default_value = "beliefd", help_heading = "Cluster")]
    pub(super) nats_name: Names,
    /// A NATS credentials file
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    nats_creds: Option<PathBuf>,
    /// Use TLS, and trust these PEM certificates
    #[arg(long, value_name = "FILE", help_heading = "Cluster")]
    nats_ca: Option<PathBuf>,
}

pub struct Link {
    pub(super) names: Names,
    pub(super) config: ClusterConfig,
    /// The revision of the record that the config is in.
    pub(super) revision: u64,
    pub(super) client: async_nats::Client,
    pub(super) jetstream: Context,
    pub(super) events: Stream,
    pub(super) replies: Stream,
    /// The config, and a record for each partition.
    pub(super) records: kv::Store,
    pub(super) workers: kv::Store,
    pub(super) snapshots: Snapshots,
}

/// Whether an error says that a stream does not exist.
pub(super) fn is_missing(error: &impl ToString) -> bool {
    error.to_string().contains("stream not found")
}

impl Access {
    pub(super) async fn connect(&self, servers: &str) -> Result<Context> {
        let servers = servers.split(',').map(|url| url.trim().parse::<ServerAddr>());
        let servers =
            servers.collect::<Result<Vec<_>, _>>().context("a server is nats://HOST:PORT")?;
        // A server that has frozen is left after a few pings.
        let mut options = ConnectOptions::new().name("beliefd").ping_interval(TIMEOUT);
        options = options.connection_timeout(TIMEOUT).request_timeout(Some(TIMEOUT));
        let plain = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        match (servers[0].username(), servers[0].password()) {
            (Some(user), Some(password)) => {
                options = options.user_and_password(plain(user), plain(password))
            }
            (Some(token), None) => options = options.token(plain(token)),
            _ => {}
        }
        if let Some(path) = &self.nats_creds {
            let read = options.credentials_file(path).await;
            options = read.with_context(|| format!("cannot read {}", path.display()))?;
        }
        if let Some(path) = &self.nats_ca {
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        let place = format!("{}:{}", servers[0].host(), servers[0].port());
        let connect = async || match options.clone().connect(&servers).await {
            Err(error) if error.kind() == ConnectErrorKind::Io => Err(error),
            settled => Ok(settled),
        };
        let what = format!("connect to NATS at {place}");
        let client = retry_for(START_GRACE, &what, connect).await?.map_err(|error| match error
            .to_string()
        {
            cause if cause.contains("require_tls") => {
                anyhow!("cannot {what}: it has no TLS, which --nats-ca asks for")
            }
            cause => anyhow!("cannot {what}: {cause}"),
        })?;
        let server = client.server_info();
        let numbers = server.version.split(['.', '-']).take(3).map(|n| n.parse().unwrap_or(0));
        let (version, is_recent) = (&server.version, numbers.ge([2, 10, 23]));
        ensure!(is_recent, "the NATS server is {version}, and a cluster needs 2.10.23 or later");
        ensure!(server.jetstream, "the NATS server has no JetStream; start it with -js");
        let fits = server.max_payload >= MESSAGE_BYTES + 4096;
        ensure!(fits, "NATS's max_payload must be 1 MiB or more");
        Ok(ContextBuilder::new().timeout(TIMEOUT).ack_timeout(TIMEOUT).build(client))
    }

    /// Reaches a cluster that a worker has set up.
    pub async fn open(self, servers: &str) -> Result<Link> {
        let jetstream = self.connect(servers).await?;
        let bucket = format!("KV_{}", self.nats_name.store("partitions"));
        let start = tokio::time::Instant::now();
        let exists = async || match jetstream.get_stream(&bucket).await {
            Err(error) if is_missing(&error) && start.elapsed() > START_GRACE => Ok(false),
            other => other.map(|_| true),
        };
        ensure!(
            retry_at_start("reach JetStream", exists).await?,
            "NATS has no cluster of this name; start `beliefd serve MODEL --nats URL` first"
        );
        Link::attach(self.nats_name, jetstream).await
    }
}

impl Link {
    /// Opens the stores of a cluster that has been set up, with its config as it is now.
    pub(super) async fn attach(names: Names, jetstream: Context) -> Result<Self> {
        let what = "open the cluster's streams";
        let records =
            retry_at_start(what, || jetstream.get_key_value(names.store("partitions"))).await?;
        let config = retry_at_start(what, async || {
            records.entry(CONFIG_KEY).await?.context("it has no configuration")
        })
        .await?;
        Ok(Self {
            config: ClusterConfig::read(&config.value)?,
            revision: config.revision,
            events: retry_at_start(what, || jetstream.get_stream(names.store("events"))).await?,
            replies: retry_at_start(what, || jetstream.get_stream(names.store("replies"))).await?,
            workers: retry_at_start(what, || jetstream.get_key_value(names.store("workers")))
                .await?,
            snapshots: Snapshots(
                retry_at_start(what, || jetstream.get_object_store(names.store("snapshots")))
                    .await?,
            ),
            client: jetstream.client(),
            jetstream,
            records,
            names,
        })
    }

    /// Whether the model or the settings have changed since it was opened.
    pub(super) async fn is_outdated(&self) -> Result<bool> {
        let latest =
            self.records.entry(CONFIG_KEY).await?.filter(|entry| entry.revision > self.revision);
        Ok(latest.is_some_and(|entry| {
            !ClusterConfig::read(&entry.value).is_ok_and(|config| config == self.config)
        }))
    }

    pub(super) async fn model(&self) -> Result<Network> {
        Ok(Network::new(&serde_json::from_slice(
            &self.snapshots.read(&self.config.model, &[]).await?,
        )?)?)
    }

    /// The names of the workers that are alive.
    pub(super) async fn live_workers(&self) -> Result<Vec<String>> {
        let kv::Store { stream, prefix, .. } = &self.workers;
        let subjects = stream.info_with_subjects(format!("{prefix}>")).await?;
        Ok(subjects.map_ok(|(subject, _)| subject.replace(prefix, "")).try_collect().await?)
    }

    /// Retention drops the oldest messages first. So if the one after `position` is there after a
    /// read, that read missed nothing.
    pub(super) async fn check_retention(&self, position: u64) -> Result<()> {
        let state =
            retry_forever("look at the log", || async { Ok(self.events.get_info().await?.state) })
                .await;
        ensure!(
            state.first_sequence <= position + 1,
            "retention has dropped the messages {} to {} of the stream {}, which no snapshot \
 covers; restore them, or start another cluster with --nats-name",
            position + 1,
            state.first_sequence - 1,
            self.events.cached_info().config.name
        );
        Ok(())
    }
    /// Stores a message, and returns its place in its stream.
    pub(super) async fn store(&self, subject: &str, message: &PublishMessage) -> Result<u64> {
        let stored =
            self.jetstream.send_publish(subject.to_owned(), message.clone()).await?.await?;
        // This answers a duplicate whose first copy may yet be lost.
        ensure!(stored.sequence > 0, "the message is still on its way");
        Ok(stored.sequence)
    }
}
