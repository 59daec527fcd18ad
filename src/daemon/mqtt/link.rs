//! What the two directions have in common.

use super::{Broker, Lost, Pattern, Topics};
use crate::daemon::Stop;

/// Which broker to use, what to take from it, and what to publish there.
#[derive(Debug)]
pub struct Bridge {
    pub broker: Broker,
    /// The topics to take events from. No two may overlap.
    pub patterns: Vec<Pattern>,
    pub topics: Topics,
    /// How far a probability must move to be published again.
    pub min_change: f64,
}

/// One direction of the bridge.
pub(super) trait Link {
    /// What it is for, in messages.
    const JOB: &'static str;

    /// Connects, calls `ready` once it is working, and goes on until told to stop.
    async fn session(&mut self, stop: &mut Stop, ready: impl FnOnce()) -> Result<(), Lost>;
}
