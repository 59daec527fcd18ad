//! The options for a cluster, of `serve`, `send` and `watch`.

use clap::{Args, value_parser};

use crate::cluster::Access;

/// What belongs to one process, and so has no meaning for a worker.
const NOT_FOR_WORKERS: &[&str] = &[
    "listen",
    "state",
    "ephemeral",
    "durability",
    "messages",
    #[cfg(feature = "metrics")]
    "metrics_beliefs",
    #[cfg(feature = "metrics")]
    "metrics_rates",
    #[cfg(feature = "mqtt")]
    "mqtt",
];

#[derive(Debug, Args)]
#[command(next_help_heading = "Cluster")]
pub(super) struct WorkerOptions {
    /// Be one of several workers, with the log and the state in NATS JetStream at these servers
    #[arg(long, value_name = "URL,URL", conflicts_with_all = NOT_FOR_WORKERS)]
    pub nats: Option<String>,
    /// How many partitions a new cluster has, and so the most workers [default: 16]
    #[arg(long, value_name = "N", requires = "nats", value_parser = value_parser!(u16).range(1..=1024))]
    pub nats_partitions: Option<u16>,
    /// How many servers keep a new cluster's data [default: 3, or 1 for a lone server]
    #[arg(long, value_name = "N", requires = "nats", value_parser = value_parser!(u8).range(1..=5))]
    pub nats_replicas: Option<u8>,
    #[command(flatten)]
    pub access: Access,
}
