//! HTTP: events in, reads, a stream of updates, metrics and the live page.

mod events;
mod fleet;
mod guard;
#[cfg(feature = "metrics")]
mod metrics;
#[cfg(feature = "nats")]
mod monitor;
#[cfg(feature = "page")]
mod page;
mod reads;
mod refusal;
mod shared;
mod site;
mod stream;

#[cfg(feature = "nats")]
pub use monitor::monitor;
pub(super) use refusal::busy;
pub use shared::Settings;
pub(super) use site::Site;
