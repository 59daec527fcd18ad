//! Accepting an event: its key, its time, and whether it is appended to the log or inserted into it.

use super::clock::{self, EventTime};
use super::duplicates::{self, SequenceStatus};
use super::{edits, late, pending, present, reply, retention, warm_up};
use crate::engine::context::{KeyContext, KeyStore, Pass};
use crate::engine::event::Event;
use crate::engine::keys::{KeyId, KeyState};
use crate::engine::log::{EntryMeta, LogPosition};
use crate::engine::rejection::{Code, Limit, Rejection, Result};
use crate::engine::replay::ReplayMode;
use crate::engine::report::{Report, Update};
use crate::engine::step::{self, EventBuffers, EventInput};
use crate::network::{Nanos, Network, SECOND};
use crate::text::{listing, quoted};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventSource {
    Stream,
    /// The `label` operation, whose labels replace any that are there.
    LabelOperation,
}

/// The buffers that last from one event to the next.
#[derive(Debug)]
pub struct EventProcessor {
    buffers: EventBuffers,
    body: Vec<u8>,
    /// Whether `[input]` names the key.
    names_key: bool,
    /// Stands in for a key that does not exist yet.
    unknown_key: KeyState,
}

impl EventProcessor {
    pub fn new(network: &Network) -> Self {
        Self {
            buffers: EventBuffers::default(),
            body: Vec::new(),
            names_key: network.names_key(),
            unknown_key: KeyState::default(),
        }
    }

    /// Finds or creates the key `name`, and applies `event` to it, whole or not at all.
    #[inline(always)]
    pub fn apply_event(
        &mut self,
        store: &mut KeyStore,
        name: Option<&str>,
        event: Event,
        source: EventSource,
        report: &mut Report,
    ) -> Result<Update> {
        let known_id = store.keys.find_next(name);
        let sequence_status =
            event.sequence.map(|sequence| duplicates::check_sequence(store, name, event, sequence));
        if sequence_status == Some(SequenceStatus::Resent) {
            return Ok(Update { seq: store.fleet.seq, duplicate: true, ..Update::default() });
        }
        self.buffers.event.load(&store.network, event)?;
        // A label alone is learned against readings that the key has kept.
        if self.names_key
            && name.is_none()
            && (store.network.keeps_state_by_key() || self.buffers.event.has_only_labels)
        {
            return Err(reject_missing_key(&store.network));
        }
        let event_time = self.resolve_time(store, known_id, event)?;
        let id = match known_id {
            Some(id) => id,
            None => create_key(store, name.unwrap_or_default())?,
        };
        let program = &store.network.program;
        let nodes = event.nodes().chain(program.outputs.iter().map(|output| output.node));
        store.cache.cover_nodes(&store.network, nodes);

        let input = EventInput {
            event,
            time: event_time.map(|event_time| event_time.time),
            seq: store.fleet.seq + 1,
            meta: EntryMeta {
                follows_outage: event_time.is_some_and(|event_time| event_time.follows_outage),
                overrides_labels: source == EventSource::LabelOperation,
                ..EntryMeta::default()
            },
        };
        let result = match event_time {
            Some(event_time) if !self.can_append(store, id, &input, event_time) => {
                self.apply_out_of_line(store, id, &input, event_time, report)
            }
            _ => store.with_key(id, |key| self.append_event(key, &input, event_time, report)),
        };

        if let Ok(update) = &result {
            store.fleet.event_count += u64::from(!update.duplicate);
            store.fleet.seq = update.seq;
            if let Some(sequence) = event.sequence {
                let has_restarted = sequence_status == Some(SequenceStatus::Restarted);
                duplicates::record_sequence(store, name, sequence, has_restarted);
            }
        } else if known_id.is_none() {
            store.remove_key(id);
        }
        retention::enforce_history_limit(store);
        result
    }

    /// The time of `event`, which has been loaded. That is its arrival if its key's clock is wrong.
    #[inline]
    fn resolve_time(
        &self,
        store: &mut KeyStore,
        known_id: Option<KeyId>,
        event: Event,
    ) -> Result<Option<EventTime>> {
        let validated = &self.buffers.event;
        let resolve = |store: &mut KeyStore, event| {
            let state = known_id.map_or(&self.unknown_key, |id| &store.keys[id]);
            clock::resolve_event_time(
                &store.network,
                &store.settings,
                &mut store.fleet,
                state,
                event,
                validated,
            )
        };
        let event_time = resolve(store, event)?;
        // Labels often come late, whatever the clock.
        if store.settings.is_live
            && !validated.has_only_labels
            && let Some((id, event_time)) = known_id.zip(event_time)
        {
            if !is_late(&store.keys[id], event_time) {
                if store.keys[id].details().late_run.is_some() {
                    clock::end_late_run(store, id);
                }
            } else if clock::track_late_event(store, id, event_time.time) {
                return resolve(store, Event { time: None, ..event });
            }
        }
        Ok(event_time)
    }

    /// Whether an event follows everything that its key's state holds, so that one live step applies it.
    #[inline]
    fn can_append(
        &self,
        store: &KeyStore,
        id: KeyId,
        input: &EventInput,
        event_time: EventTime,
    ) -> bool {
        let state = &store.keys[id];
        let time = event_time.time;
        if event_time.sets_clock || Some(time) < state.stream.clock {
            return false;
        }
        let replaces_labels = input.meta.overrides_labels && Some(time) == state.stream.clock;
        let Some(history) = &state.history else { return !replaces_labels };
        let last_timer = state.stream.last_timer;
        let undoes_timers = last_timer != Nanos::MIN
            && (time <= last_timer
                || (store.network.count_per.is_some()
                    && step::is_outage(state.stream.clock, time, event_time.follows_outage)));
        !history.is_pending()
            && history.can_append(self.get_position(&store.network, input))
            && !undoes_timers
            && !replaces_labels
    }

    #[inline]
    fn get_position(&self, network: &Network, input: &EventInput) -> LogPosition {
        let time = input.time.unwrap_or_default();
        let validated = &self.buffers.event;
        if input.event.until.is_some() && validated.has_only_labels && network.count_per.is_none() {
            LogPosition::for_interval(time, input.seq)
        } else {
            LogPosition::new(time, input.seq)
        }
    }

    /// The digest and the time of an event, if the model drops repeated packets.
    #[inline]
    fn get_packet(&self, network: &Network, input: &EventInput) -> Option<(u64, Nanos)> {
        if network.repeats.is_none() || input.meta.overrides_labels {
            return None;
        }
        let time = input.time?;
        Some((self.buffers.event.compute_digest(input.event), time))
    }

    /// Applies an event with one live step, and appends it to the history.
    #[inline(always)]
    fn append_event(
        &mut self,
        key: &mut KeyContext,
        input: &EventInput,
        event_time: Option<EventTime>,
        report: &mut Report,
    ) -> Result<Update> {
        let network = key.network;
        let packet = self.get_packet(network, input);
        if duplicates::is_repeat(key, packet, input.event.retained) {
            return Ok(Update { seq: key.fleet.seq, duplicate: true, ..Update::default() });
        }
        let mut position = self.get_position(network, input);
        if input.time.is_some() && key.history().is_none() && key.settings.limits.history_bytes > 0
        {
            present::start_history(key, input.seq);
            position = LogPosition::new(position.time, input.seq);
        }
        let old_clock = key.stream().clock;
        let outcome = step::apply_event(key, &mut self.buffers, input, Some(report))?;
        record_arrival(key, event_time, packet);

        let mut update = Update {
            seq: input.seq,
            beliefs: outcome.beliefs,
            surprise: outcome.surprise,
            affected_events: input
                .meta
                .overrides_labels
                .then(|| edits::count_covered(input, old_clock)),
            ..Update::default()
        };
        let output = &mut key.scratch.output;
        if !output.withdrawn_nodes.is_empty() {
            update.withdrawn = report.add_nodes(output.withdrawn_nodes.iter().copied());
        }
        if network.learning_cells() > 0 {
            let observations = &mut output.observations.list;
            if !observations.is_sorted_by_key(|observation| observation.row) {
                observations.sort_unstable_by_key(|observation| observation.row);
            }
            update.estimates =
                reply::report_estimates(key, &key.scratch.output.observations.list, report);
        }
        present::queue_notices(key);
        update.alerts = reply::report_alert_changes(key, report);
        update.messages = reply::report_messages(key, report);

        if let Some(time) = input.time {
            present::advance_horizon(key, old_clock, time);
            let meta = EntryMeta { is_excluded: Some(outcome.is_excluded), ..input.meta };
            present::append_entry(key, position, meta, input.event, &mut self.body);
            if network.alerts_on_surprise {
                warm_up::review_live_step(key);
            }
        }
        Ok(update)
    }

    /// Applies an event that one live step cannot: its key's clock must move first, its key has a
    /// pending replay, or it belongs before something that the key's state holds.
    #[inline(never)]
    fn apply_out_of_line(
        &mut self,
        store: &mut KeyStore,
        id: KeyId,
        input: &EventInput,
        event_time: EventTime,
        report: &mut Report,
    ) -> Result<Update> {
        pending::cover_histories(store);
        let is_late = is_late(&store.keys[id], event_time);
        if !is_late && store.keys[id].is_pending() {
            pending::finish_replay(store, id);
            if self.can_append(store, id, input, event_time) {
                return store
                    .with_key(id, |key| self.append_event(key, input, Some(event_time), report));
            }
        }
        store.with_key(id, |key| {
            if event_time.sets_clock {
                self.check_possible_at_clock(key, input)?;
                clock::move_clock(key, event_time.time);
                return self.append_event(key, input, Some(event_time), report);
            }
            let position = self.get_position(key.network, input);
            let packet = self.get_packet(key.network, input);
            if duplicates::is_repeat(key, packet, input.event.retained)
                || (is_late
                    && packet.is_some()
                    && duplicates::is_late_repeat(key, input.event, position))
            {
                return Ok(Update { seq: key.fleet.seq, duplicate: true, ..Update::default() });
            }
            let insertion = late::Insertion {
                input,
                position,
                mode: if is_late { ReplayMode::Immediate } else { ReplayMode::InOrder },
            };
            let checked = late::check_insertion(key, &mut self.buffers, &insertion, report)?;
            if is_late {
                key.fleet.late_event_count += 1;
                record_arrival(key, None, key.state().details().last_packet);
            } else {
                record_arrival(key, Some(event_time), packet);
            }
            let update = late::insert_event(key, &mut self.buffers, &insertion, checked, report);
            Ok(Update { seq: input.seq, late: is_late, ..update })
        })
    }

    /// Rejects an event that would be impossible if it came at the key's clock.
    fn check_possible_at_clock(&mut self, key: &mut KeyContext, input: &EventInput) -> Result<()> {
        if !key.plan().has_zones() {
            return Ok(());
        }
        let meta = EntryMeta { is_excluded: Some(true), ..input.meta };
        let trial = EventInput { time: key.stream().clock, meta, ..*input };
        key.with_temporary_state(key.stream().clone(), Pass::Seek, |key| {
            step::apply_event(key, &mut self.buffers, &trial, None)
        })?;
        self.buffers.event.load(key.network, input.event)
    }
}

#[inline]
fn is_late(state: &KeyState, event_time: EventTime) -> bool {
    !event_time.sets_clock && Some(event_time.time) < state.stream.clock
}

/// Notes that an event has arrived. Only one with an `event_time` moves the key's present.
#[inline]
fn record_arrival(
    key: &mut KeyContext,
    event_time: Option<EventTime>,
    packet: Option<(u64, Nanos)>,
) {
    let time = event_time.map(|event_time| event_time.time);
    let now = key.settings.now.or(time).or(key.stream().clock).unwrap_or_default();
    let reads_time = key.network.reads_time();
    let state = key.state_mut();
    state.last_event = (now / SECOND).max(1) as u32;
    if reads_time && let Some(event_time) = event_time {
        state.arrived = event_time.arrived;
    }
    if packet.is_some() {
        state.details_mut().last_packet = packet;
    }
}

#[cold]
fn create_key(store: &mut KeyStore, name: &str) -> Result<KeyId> {
    let max_keys = store.settings.limits.keys;
    if store.keys.count() >= max_keys {
        let message = format!(
            "{} is a new key, and there are already {max_keys}, which is the limit; forget some keys, \
             or raise it",
            quoted(name),
        );
        return Err(Rejection { limit: Some(Limit::Keys), ..Code::TooMany.because(message) });
    }
    Ok(store.insert_key(name))
}

#[cold]
fn reject_missing_key(network: &Network) -> Rejection {
    Code::BadKey.because(format!(
        "the event has no {}, which [input] names as the key, so it would be merged with those of \
         other devices; correct `key` in [input], or give every event one",
        listing(network.input.key.0.iter()),
    ))
}
