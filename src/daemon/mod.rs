//! Threads, tasks, I/O and shutdown.
//!
//! Files and stdin go through a [`Pipe`]. A server's clients share one engine, like this:
//!
//! ```text
//! reader task  ->  engine thread  ->  store thread  ->  writer task
//! read, parse      apply              commit            render, write
//!                                        `-> subscribers
//! ```
//!
//! Each stream has a reader and a writer. Its batches travel round this ring and are reused, and
//! only a few are in it at once, so a slow reader of replies slows its own intake and nothing else.
//! Streams take turns at the engine by time, and all their buffers share one [budget].
//! With no state to keep, there is no store thread.

mod budget;
mod commit;
mod conversation;
mod discard_on_close;
mod feed;
mod handle;
mod health;
#[cfg(feature = "http")]
pub mod http;
mod hub;
mod intake;
pub mod logging;
mod meters;
#[cfg(feature = "mqtt")]
pub mod mqtt;
mod overwrite;
mod parcel;
mod pipe;
pub mod sampling;
mod serve;
pub mod socket;
mod sorter;
mod source;
#[cfg(any(feature = "http", feature = "mqtt"))]
mod survey;
pub mod systemd;
mod tally;
mod text;
mod webhook;
mod worker;

pub use conversation::Conversation;
pub use feed::Feed;
pub use handle::{EngineHandle, Stop, Stopped, stopped};
pub use health::{Figures, Health};
pub use overwrite::check_apart;
pub use pipe::Pipe;
pub use serve::{Control, Server};
pub use source::{Reading, Source, sources};
pub use tally::Tally;
pub use webhook::Webhook;
