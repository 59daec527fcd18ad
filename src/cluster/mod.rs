//! Workers that share a fleet's keys through NATS JetStream.
//!
//! ```text
//! NAME.events.KEY -> log, by partition -> owner's machine -> NAME.replies, .alerts, .silence
//!                                              |
//!                      lease and pointer  <-  snapshot
//! ```
//!
//! A partition's state and output are a function of its log alone. The time of an event is the
//! log's stamp, and whatever else could change a result, such as silence or the other partitions'
//! shared counts, is written to the log first. So any owner that replays from a snapshot makes the
//! same messages under the same ids, and two owners at once do no harm.

mod carry_over;
mod client;
mod config;
mod inquiry;
mod join;
mod lease;
mod link;
mod machine;
mod messages;
mod names;
mod output;
mod owner;
mod pending;
mod poster;
mod questions;
mod reader;
mod recent_ids;
mod record;
mod retry;
mod route;
mod shared_counts;
mod snapshots;
mod stores;
mod worker;

pub use client::Client;
pub use config::{ClusterConfig, Rules};
pub use join::JoinRequest;
pub use link::{Access, Link};
use names::MESSAGE_BYTES;
pub use names::Names;
pub use worker::Worker;
