//! MQTT, in and out.
//!
//! Each direction has a connection of its own. The one that takes events keeps its session, so the
//! broker queues for it while it is away. The one that publishes starts afresh each time, and
//! reads back what the broker retains. So it never delays intake. Since reading back can
//! fail, the topics of raised alerts are also kept with the state.

mod bridge;
mod broker;
mod discovery;
mod intake;
mod link;
mod outbox;
mod pattern;
mod publisher;
mod refusals;
mod sender;
mod topics;

use broker::Lost;
pub use broker::{Broker, Credentials, Location};
pub use link::Bridge;
use link::Link;
pub use pattern::Pattern;
pub use topics::{Prefix, Topics};
