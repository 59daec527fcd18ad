//! Events, and the operations that change keys.

use std::time::Duration;

use super::engine::Engine;
use crate::engine::event::Event;
use crate::engine::process::clock::validate_timestamp;
use crate::engine::process::edits::{self, Retraction};
use crate::engine::process::{self, EventSource, commands, retention};
use crate::engine::query::KeyPage;
use crate::engine::rejection::{Code, Result};
use crate::engine::report::{Report, Span, Update};
use crate::network::{Learn, Nanos, NodeId};
use crate::text::Name;

impl Engine {
    /// Applies an event to one key, whole or not at all.
    ///
    /// The beliefs are those of the watched nodes, under the tables as they were before the event.
    /// The estimates are the rows that gained, and those of watched roots, as they are after it.
    /// A late event has neither if its update is [`pending`](Update::pending).
    #[inline]
    pub fn apply(
        &mut self,
        key: Option<&str>,
        event: Event,
        report: &mut Report,
    ) -> Result<Update> {
        self.processor.apply_event(&mut self.store, key, event, EventSource::Stream, report)
    }

    /// Sets the `labels` at their `time`, or from then up to their `until`, in place of any that are
    /// there. Doing it twice is the same as doing it once.
    pub fn set_labels(
        &mut self,
        key: Option<&str>,
        labels: Event,
        report: &mut Report,
    ) -> Result<Update> {
        let network = &self.store.network;
        if labels.is_empty() || !labels.has_only_labels(network) {
            return Err(Code::BadOp.because("\"readings\" must name labels, and no other node"));
        }
        if labels.until.is_some() && network.learn == Learn::Inferred {
            return Err(Code::BadOp.because("a label for an interval needs `learn = \"observed\"`"));
        }
        // An event with such a timestamp takes its arrival time, where this would replace other labels.
        if validate_timestamp(labels.time, self.get_clock(key), self.get_time()).is_err() {
            return Err(Code::BadTime.because(
                "\"at\" is in the future, or is too early to come from a clock that has been set",
            ));
        }
        self.processor.apply_event(
            &mut self.store,
            key,
            labels,
            EventSource::LabelOperation,
            report,
        )
    }

    /// Removes what a key was told at `time` about `nodes`, or about all. Its state becomes what it
    /// would be had that never come.
    pub fn retract(
        &mut self,
        key: Option<&str>,
        time: Nanos,
        nodes: Option<&[NodeId]>,
        report: &mut Report,
    ) -> Result<Update> {
        self.retract_values(key, Retraction { at: time, until: None, nodes }, report)
    }

    /// The same for an instant or an interval.
    pub fn retract_values(
        &mut self,
        key: Option<&str>,
        retraction: Retraction,
        report: &mut Report,
    ) -> Result<Update> {
        edits::retract_values(&mut self.store, key, retraction, report)
    }

    /// Withdraws all of a key's readings, and anything carried or standing. Keeps its counts.
    pub fn clear(&mut self, key: Option<&str>, report: &mut Report) -> Update {
        let update = commands::clear_key(&mut self.store, key, report);
        retention::enforce_history_limit(&mut self.store);
        update
    }

    /// Returns one key's own counts to their priors, for `nodes` or for all. Readings stay.
    pub fn reset(
        &mut self,
        key: Option<&str>,
        nodes: Option<&[NodeId]>,
        report: &mut Report,
    ) -> Result<Update> {
        let update = commands::reset_key(&mut self.store, key, nodes, report)?;
        retention::enforce_history_limit(&mut self.store);
        Ok(update)
    }

    /// The same for every key, and for the shared counts.
    pub fn reset_all(&mut self, nodes: Option<&[NodeId]>) {
        commands::reset_all_keys(&mut self.store, nodes);
        retention::enforce_history_limit(&mut self.store);
    }

    /// Takes a key's present as its new normal: clears its alerts on surprise and on changed rates, and
    /// lets `nodes`, or else those to blame, learn afresh.
    pub fn accept(
        &mut self,
        key: Option<&str>,
        nodes: Option<&[NodeId]>,
        report: &mut Report,
    ) -> Result<Update> {
        let update = commands::accept_present(&mut self.store, key, nodes, report)?;
        retention::enforce_history_limit(&mut self.store);
        Ok(update)
    }

    /// Removes a key with its readings, its history and its own counts, and says whether there was one.
    pub fn forget(&mut self, key: &str) -> bool {
        self.forget_with_alerts(key, &mut Report::default()).is_some()
    }

    /// The same, with the alerts that are cleared if there was one.
    pub(crate) fn forget_with_alerts(&mut self, key: &str, report: &mut Report) -> Option<Span> {
        commands::forget_key(&mut self.store, key, report)
    }

    /// Forgets those of the next `limit` keys from `cursor` that have had no event for `idle`.
    pub fn forget_idle(&mut self, idle: Duration, cursor: u32, limit: usize) -> KeyPage {
        let (keys, next) =
            self.forget_idle_with_alerts(idle, cursor, limit, &mut Report::default());
        KeyPage { keys: keys.into_iter().map(|(key, _)| key).collect(), next }
    }

    /// The same, with the alerts that are cleared for each key.
    pub(crate) fn forget_idle_with_alerts(
        &mut self,
        idle: Duration,
        cursor: u32,
        limit: usize,
        report: &mut Report,
    ) -> (Vec<(Name, Span)>, Option<u32>) {
        commands::forget_idle_keys(&mut self.store, idle, cursor, limit, report)
    }

    /// Does something to a key, unless it has had this [sequence number](Event::sequence) already.
    pub fn once<T>(
        &mut self,
        key: Option<&str>,
        sequence: Option<u64>,
        work: impl FnOnce(&mut Self) -> T,
    ) -> Option<T> {
        if sequence.is_some_and(|sequence| process::is_sequence_used(&self.store, key, sequence)) {
            return None;
        }
        let old_seq = self.seq();
        let result = work(self);
        if let Some(sequence) = sequence
            && self.seq() != old_seq
        {
            process::record_sequence(&mut self.store, key, sequence, false);
        }
        Some(result)
    }
}
