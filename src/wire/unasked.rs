//! Batches of updates that answer no line.

use std::time::Duration;

use tracing::info;

use super::{Batch, Service};
use crate::engine::Survey;
use crate::service::Reply;
use crate::text::{listing, quoted};

/// How often to look for keys that have had no event for `idle`.
pub fn sweep_period(idle: Duration) -> Duration {
    (idle / 10).clamp(Duration::from_millis(100), Duration::from_secs(60))
}

impl Service {
    /// Forgets some of the keys that have been idle, as the engine does. Returns an
    /// answered batch with an update for each, and where to go on.
    pub(crate) fn forget_idle(&mut self, idle: Duration, cursor: u32) -> (Batch, Option<u32>) {
        const SLICE: usize = 20_000;
        let (mut batch, engine) = (Batch::new(self.schema().clone()), self.engine_mut());
        let (keys, next) = engine.forget_idle_with_alerts(idle, cursor, SLICE, &mut batch.report);
        keys.iter().for_each(|(key, cleared)| {
            batch.announce(Some(key), Reply::Idle(engine.seq(), *cleared))
        });
        if !keys.is_empty() {
            info!("forgot the idle keys {}", listing(keys.iter().map(|(key, _)| key)));
        }
        self.queue_notifications(&batch);
        (batch, next)
    }

    /// An answered batch with updates for some of the keys that silence has changed.
    pub(crate) fn tick(&mut self) -> Batch {
        const SLICE: usize = 2048;
        let mut batch = Batch::new(self.schema().clone());
        while batch.len() < SLICE
            && batch.report.size() < batch.bounds.numbers
            && let Some((key, update)) = self.engine_mut().tick(&mut batch.report)
        {
            for alert in batch
                .report
                .alerts(update.alerts)
                .iter()
                .filter(|alert| alert.raised && !update.late)
            {
                let name = quoted(&self.engine_mut().network().alerts()[alert.index].name);
                let key = quoted(key.as_deref().unwrap_or_default());
                info!("the alert {name} was raised in silence, for the key {key}");
            }
            batch.announce(key.as_deref(), Reply::Silence(update));
        }
        self.queue_notifications(&batch);
        batch
    }

    /// Runs every deferred replay. Returns an answered batch with an update for each key that has
    /// revealed alerts to report.
    pub(crate) fn report_revealed_alerts(&mut self) -> Batch {
        let mut batch = Batch::new(self.schema().clone());
        let mut cursor = 0;
        while let Some((key, update)) =
            self.engine_mut().report_revealed_alerts(&mut cursor, &mut batch.report)
        {
            batch.announce(key.as_deref(), Reply::Silence(update));
        }
        batch
    }

    /// An answered batch with what is `wanted` of some keys from `cursor` on, and where to go on.
    pub(crate) fn survey(&mut self, wanted: &Survey, mut cursor: u32) -> (Batch, Option<u32>) {
        /// About how many cells of tables one call may have to go through.
        const WORK: usize = 1 << 17;
        let (mut batch, network) =
            (Batch::new(self.schema().clone()), self.engine_mut().network().clone());
        let named = wanted
            .nodes
            .as_ref()
            .map(|names| Vec::from_iter(names.iter().flat_map(|n| network.id(n))));
        let nodes = named.as_deref().unwrap_or(network.watched());
        let work_per_key = (network.cells() + network.junction().bytes as usize / 8).max(1);
        for _ in 0..(WORK / work_per_key).clamp(1, 2048) {
            match self.engine_mut().survey_next_key(wanted, &mut cursor, nodes, &mut batch.report) {
                Some((key, update)) => batch.announce(key.as_deref(), Reply::Surveyed(update)),
                None => return (batch, None),
            }
        }
        (batch, Some(cursor))
    }
}
