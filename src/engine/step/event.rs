//! What an event does. The numbers are those of "What an event does" in docs/events.md.

use super::derive::{self, Derivation, EventBuffers};
use super::{alerts, beliefs, conflicts, dwell, health, intervals, learn, surprise, time};
use crate::engine::context::{KeyContext, Pass};
use crate::engine::event::Event;
use crate::engine::log::{EntryKind, EntryMeta};
use crate::engine::rejection::Result;
use crate::engine::report::{Report, Span};
use crate::engine::state::StandingLabel;
use crate::engine::validated::ValidatedEvent;
use crate::network::{Learn, Nanos, Readings};
use crate::propagate::Finding;

/// An event with its place in the key's stream.
#[derive(Clone, Copy, Debug)]
pub struct EventInput<'a> {
    pub event: Event<'a>,
    /// `None` if neither it nor its key has a time, and the model needs none.
    pub time: Option<Nanos>,
    pub seq: u64,
    pub meta: EntryMeta,
}

impl EventInput<'_> {
    /// Whether this is its first step. What a replay does not revise happens only then.
    fn is_new(&self) -> bool {
        self.meta.is_excluded.is_none()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct EventOutcome {
    /// The beliefs of the watched nodes, if a report was given.
    pub beliefs: Span,
    /// If the model asks for it.
    pub surprise: Option<f64>,
    pub is_excluded: bool,
}

/// Applies an event that is not before the key's clock. `buffers.event` must have been loaded from
/// it, and ends with its derived readings.
///
/// The only error is an impossible event, which leaves the state and the counts unchanged.
#[inline(always)]
pub fn apply_event(
    key: &mut KeyContext,
    buffers: &mut EventBuffers,
    input: &EventInput,
    report: Option<&mut Report>,
) -> Result<EventOutcome> {
    let network = key.network;
    let now = input.time.unwrap_or_default();
    debug_assert!(input.time.is_none() || input.time >= key.stream().clock);

    let is_case = intervals::resolve_labels(key, buffers, input.event, input.time);
    let derives = !network.program.is_empty() && is_case && input.meta.kind != EntryKind::Direct;
    if derives {
        let is_old = matches!(input.meta.kind, EntryKind::BeforeHistory(_));
        let derivation = if is_old { Derivation::Stateless } else { Derivation::InOrder };
        derive::derive_readings(key, buffers, input.event, now, derivation);
    }
    let event = &buffers.event;

    // 2. Time, and 3. conflicts. Nothing after those can fail.
    if network.reads_time() {
        time::advance_to_event(key, event, now, input.meta.follows_outage)?;
    }
    let mut withdrawn = Vec::new();
    if conflicts::may_arise(key, event) {
        withdrawn = conflicts::resolve(key, event)?;
    }

    // 4. Readings, once the time that the old ones stood has been counted.
    if network.count_per.is_some() {
        learn::credit_time(key, now);
    }
    for node in withdrawn {
        key.withdraw_node(node);
        key.scratch.output.withdrawn_nodes.push(node);
    }
    take_readings(key, event, input);
    intervals::update_intervals(
        key,
        &buffers.interval_labels,
        input.event,
        now,
        input.seq,
        input.meta,
    );
    let layout = key.layout;
    let stream = key.stream_mut();
    stream.clock = input.time;
    if derives {
        stream.registers_mut(layout).copy_from_slice(&buffers.registers);
    }

    // 5. Beliefs.
    let mut outcome = EventOutcome::default();
    let mut surprise = None;
    if network.alerts_on_surprise || (network.surprise && input.is_new()) {
        surprise = surprise::compute_event_surprise(key, event);
        outcome.surprise = network.surprise.then(|| surprise.unwrap_or(0.0));
    }
    let mut reported = None;
    if let Some(report) = report {
        outcome.beliefs = beliefs::report_beliefs(key, network.watched(), report);
        reported = Some((&*report, outcome.beliefs));
    }
    if input.is_new() {
        key.fleet.notices.check_readings(network, event);
        beliefs::record_losses(key, event);
    }
    if !network.alerts().is_empty() {
        alerts::measure_stream_levels(key, reported, keeps_past_beliefs(key, event));
    }
    if is_case && network.dwelling().is_some() {
        dwell::carry_out(key, event, now);
    }

    // 6. Counts, unless the event or the key's recent events are too surprising to learn from.
    let is_anomalous =
        network.alerts_on_health && health::observe_event(key, input.event, event, surprise, now);
    outcome.is_excluded = input.meta.is_excluded.unwrap_or(is_anomalous);
    if network.learning_cells() > 0 && !outcome.is_excluded {
        learn::observe_event(key, event, input.event.get_counted_weight(), now, input.is_new());
    }

    // 7. Alerts.
    if !network.alerts().is_empty() {
        alerts::update_alerts(key, now, event.fresh_nodes().next().is_none());
    }
    if network.reads_time() {
        time::plan_timer(key, now);
    }
    let stream = key.stream_mut();
    stream.is_excluded = outcome.is_excluded;
    stream.last_timer = Nanos::MIN;
    Ok(outcome)
}

/// Whether a replay must leave the alerts on beliefs as they are at `event`. A label moves no belief,
/// so under tables that have learned since, any change there would come from those tables alone.
#[inline]
fn keeps_past_beliefs(key: &KeyContext, event: &ValidatedEvent) -> bool {
    let network = key.network;
    key.pass != Pass::Live
        && event.has_only_labels
        && network.learn != Learn::Off
        && network.learning_cells() > 0
}

/// Replaces readings as the model's `readings` says. A label is never one, though under `count_per`
/// it stands for counting until the next.
#[inline(always)]
fn take_readings(key: &mut KeyContext, event: &ValidatedEvent, input: &EventInput) {
    let network = key.network;
    let time = input.time.unwrap_or_default();
    if event.replaces_all {
        withdraw_other_readings(key, event, time);
    }
    for (node, finding) in event.findings() {
        if !network[node].label {
            // Under "per_event", `cleared_at` already has the time of a withdrawal.
            let keeps_time = !(event.replaces_all && matches!(finding, Finding::Nothing));
            key.set_reading(node, finding, input.seq, if keeps_time { time } else { 0 });
        } else if network.count_per.is_some() {
            let until = input.event.until;
            key.set_label(node, finding.state().map(|state| StandingLabel { state, time, until }));
        }
    }
}

/// Withdraws each reading that `event` does not name.
#[inline]
fn withdraw_other_readings(key: &mut KeyContext, event: &ValidatedEvent, time: Nanos) {
    let (readings, scratch) = key.split_readings();
    scratch.nodes.clear();
    scratch.nodes.extend(readings.nodes().filter(|&node| !event.has_node(node)));
    while let Some(node) = key.scratch.nodes.pop() {
        key.withdraw_node(node);
    }
    key.stream_mut().cleared_at = time;
}

/// Applies the readings of an event of `event_time`, which is older than the history, to the state
/// at `input.time`. Each stands if it has not expired and nothing newer has replaced it. Returns
/// whether any does. `buffers.event` must have been loaded from the event.
pub fn apply_old_event(
    key: &mut KeyContext,
    buffers: &mut EventBuffers,
    input: &EventInput,
    event_time: Nanos,
) -> bool {
    let network = key.network;
    let now = input.time.unwrap_or_default();
    // A carried belief cannot take evidence from before its history.
    if network.dwelling().is_some() || key.stream().cleared_at > event_time {
        return false;
    }
    if !network.program.is_empty() {
        derive::derive_readings(key, buffers, input.event, event_time, Derivation::Stateless);
    }
    let event = &buffers.event;
    let stands = |key: &KeyContext, node| {
        let deadline = network[node].timing().ttl.map(|ttl| event_time.saturating_add(ttl));
        !network[node].label
            && key.readings().get_time(node) <= event_time
            && deadline.is_none_or(|deadline| deadline > now)
    };
    if !event.nodes().any(|node| stands(key, node)) {
        return false;
    }

    time::advance_time(key, now);
    learn::credit_time(key, now);
    if network.readings == Readings::PerEvent {
        withdraw_other_readings(key, event, event_time);
    }
    for (node, finding) in event.findings() {
        if stands(key, node) {
            key.set_reading(node, finding, input.seq, event_time);
        }
    }
    conflicts::reconcile(key);
    alerts::evaluate_alerts(key, now, false);
    time::plan_timer(key, now);
    key.stream_mut().last_timer = Nanos::MIN;
    true
}
