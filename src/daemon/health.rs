//! What health checks and metrics are told, by the parts that know.

use std::collections::BTreeMap;

use crate::engine::Losses;
use crate::engine::{Code, Stats};
use crate::service::Dispatcher;
use crate::text::Name;

#[derive(Debug, Default)]
pub struct Health {
    /// Why the process is not ready, by the part that says so.
    pub obstacles: BTreeMap<&'static str, String>,
    /// How many messages the MQTT broker has refused.
    pub unpublished: u64,
    /// In a cluster: when the worker last did its rounds, and each partition that it holds with how
    /// far that is from the end of the log.
    pub last_round: Option<std::time::Instant>,
    pub partitions: BTreeMap<usize, (Figures, u64)>,
}

impl Health {
    pub fn set_obstacle(&mut self, part: &'static str, obstacle: Option<String>) {
        match obstacle {
            Some(obstacle) => self.obstacles.insert(part, obstacle),
            None => self.obstacles.remove(part),
        };
    }
}

/// One engine's totals.
#[derive(Debug)]
pub struct Figures {
    pub stats: Stats,
    pub rejected: BTreeMap<Code, u64>,
    pub skipped: u64,
    /// Each alert, with for how many keys it stands raised.
    pub alerts: Vec<(Name, usize)>,
    pub losses: Losses,
    /// How many changes wait for the webhook and how many were dropped, if there is one.
    pub webhook: Option<(usize, u64)>,
}

impl Figures {
    pub fn of(
        Dispatcher { engine, rejected, skipped, notifications: queue, .. }: &Dispatcher,
    ) -> Self {
        let names = engine.network().alerts().iter().map(|alert| alert.name.clone());
        Self {
            stats: engine.stats(),
            rejected: rejected.clone(),
            skipped: *skipped,
            webhook: (queue.limit > 0).then(|| (queue.waiting().len(), queue.dropped)),
            alerts: names.zip(engine.count_raised_keys()).collect(),
            losses: engine.get_losses().cloned().unwrap_or_default(),
        }
    }
}
