//! Converting a history of format 2, which has no checkpoints, and derived readings in place of fields.
//!
//! Its events become [`EntryKind::Direct`] entries. The tags below are that format's, and must never change.

use super::checks::EntryChecker;
use super::read_stream::{UNKNOWN_TIME, check_distribution};
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::event::Evidence;
use crate::engine::keys::KeyId;
use crate::engine::log::{
    AlertChange, Command, DecodedEntry, Entry, EntryKind, History, LogPosition, Seal, Segment,
    take_float, take_signed, take_varint,
};
use crate::engine::replay;
use crate::engine::state::{Distribution, KeyLayout, StreamState};
use crate::engine::step::health;
use crate::network::{Nanos, Network, NodeId};
use crate::propagate::Wide;

/// The low three bits of an item's tag. The others are its node or its alert.
const ABSENT: u64 = 0;
const STATE: u64 = 1;
const DECIMAL: u64 = 2;
const FLOAT: u64 = 3;
const LIKELIHOOD: u64 = 4;
const WITHDRAWN: u64 = 5;
const ALERT: u64 = 6;
/// Whole tags.
const REPLACES: u64 = 7;
const CLEARED: u64 = 15;
const WEIGHT: u64 = 23;
const UNTIL: u64 = 31;
const SEQUENCE: u64 = 39;
const CARRIED: u64 = 47;
const RESUMES: u64 = 55;

const TIME_UNITS: [Nanos; 4] = [1, 1000, 1_000_000, 1_000_000_000];

/// A time and a `seq`.
type Stamp = (Nanos, u64);

/// A history of format 2 while its sections are read.
#[derive(Debug, Default)]
pub struct OldHistory {
    pub horizon: Stamp,
    pub seals: Vec<Seal>,
    /// Each entry's stamp and where its body is, in the order that they were stored.
    entries: Vec<(Stamp, std::ops::Range<usize>)>,
    bodies: Vec<u8>,
}

impl OldHistory {
    /// Adds the entries of one section. Each replaces any earlier one with its stamp.
    pub fn push_entries(&mut self, mut bytes: &[u8]) -> Option<()> {
        let mut time: Nanos = 0;
        let mut seq: u64 = 0;
        while !bytes.is_empty() {
            let header = take_varint(&mut bytes)? as usize;
            time = time.wrapping_add(take_signed(&mut bytes)?.wrapping_mul(TIME_UNITS[header & 3]));
            seq = seq.wrapping_add_signed(take_signed(&mut bytes)?);
            let start = self.bodies.len();
            self.bodies.extend_from_slice(bytes.split_off(..header >> 2)?);
            self.entries.push(((time, seq), start..self.bodies.len()));
        }
        Some(())
    }
}

/// The entries of an old history in the new encoding.
#[derive(Default)]
struct Converted {
    /// Sorted by position, and with no alerts yet.
    entries: Vec<(LogPosition, Box<[u8]>)>,
    /// Each alert change with the `seq` of its entry, sorted by time and then by that.
    alerts: Vec<(AlertChange, u64)>,
    /// The time of the first event, and the prior that `dwell` carried into it.
    first_prior: Option<(Nanos, Vec<f64>)>,
}

/// Gives the key with this `id` the history `old`. Returns `None` if that does not fit the model.
pub fn convert_history(
    store: &mut KeyStore,
    id: KeyId,
    old: OldHistory,
    checker: &mut EntryChecker,
) -> Option<()> {
    let network = store.network.clone();
    let (horizon_time, horizon_seq) = old.horizon;
    let seals = old.seals.clone();
    let converted = convert_entries(&network, old, checker, store.fleet.seq)?;
    let mut history =
        build_history(&network, &store.layout, &store.keys[id].stream, converted, store.fleet.seq);
    history.horizon = match horizon_seq {
        0 => LogPosition::before(horizon_time),
        seq => LogPosition::new(horizon_time, seq.min(store.fleet.seq + 1)),
    };
    for seal in seals {
        history.add_seal(seal);
    }
    history.trim_details();

    let mut decoded = DecodedEntry::default();
    for entry in history.segments_from(0).flat_map(Segment::entries) {
        store.cover_nodes(decoded.decode(entry.body).event().nodes());
    }
    store.with_key(id, |key| {
        let rebuilt = replay::rebuild_checkpoints(key, &mut history, &[]);
        history.drop_expired_segments(key.layout);
        key.set_history(Some(history));
        complete_present(key, &rebuilt);
    });
    Some(())
}

fn convert_entries(
    network: &Network,
    old: OldHistory,
    checker: &mut EntryChecker,
    max_seq: u64,
) -> Option<Converted> {
    let OldHistory { mut entries, bodies, horizon, .. } = old;
    entries.sort_by_key(|(stamp, _)| *stamp);
    let mut converted = Converted::default();
    for same_stamp in entries.chunk_by(|a, b| a.0 == b.0) {
        let (stamp @ (time, seq), ref range) = same_stamp[same_stamp.len() - 1];
        let (mut entry, carried) = convert_entry(network, &bodies[range.clone()], stamp < horizon)?;
        if !checker.is_valid(network, &entry.to_body()) {
            return None;
        }
        converted.alerts.extend(entry.alerts.drain(..).map(|change| (change, seq)));
        if entry.is_event() {
            converted.first_prior.get_or_insert((time, carried));
        } else if entry.meta.kind == EntryKind::Direct && entry.sequence.is_none() {
            continue;
        }
        let is_interval = entry.until.is_some()
            && entry.event().has_only_labels(network)
            && network.count_per.is_none();
        // An entry that stands for a label from before the history has its node's index for a `seq`.
        let seq = seq.min(max_seq);
        let position = if is_interval {
            LogPosition::for_interval(time, seq)
        } else {
            LogPosition::new(time, seq)
        };
        converted.entries.push((position, entry.to_body()));
    }
    converted.entries.sort_by_key(|(position, _)| *position);
    converted.entries.dedup_by_key(|(position, _)| *position);
    converted.alerts.sort_by_key(|(change, seq)| (change.time, *seq));
    Some(converted)
}

/// Returns an entry and the prior that was carried into it. An entry that `is_before_horizon` only
/// tells what stood there, so it keeps its withdrawals. A replay finds those of any other.
fn convert_entry(
    network: &Network,
    mut body: &[u8],
    is_before_horizon: bool,
) -> Option<(DecodedEntry, Vec<f64>)> {
    let mut entry = DecodedEntry::new(EntryKind::Direct);
    let mut evidence = Evidence::default();
    let mut carried = Vec::new();
    let bytes = &mut body;
    while !bytes.is_empty() {
        let tag = take_varint(bytes)?;
        let node = NodeId::from_stored(tag >> 3, false)?;
        match (tag & 7, tag) {
            (ABSENT, _) => _ = evidence.absent(node),
            (WITHDRAWN, _) if is_before_horizon => _ = evidence.absent(node),
            (WITHDRAWN, _) | (_, REPLACES) => {}
            (STATE, _) => _ = evidence.state(node, take_varint(bytes)? as usize),
            (DECIMAL, _) => _ = evidence.number(node, take_signed(bytes)? as f64 / 1e4),
            (FLOAT, _) => _ = evidence.number(node, take_float(bytes)?),
            (LIKELIHOOD, _) => {
                let bin = (take_varint(bytes)? as usize).checked_sub(1);
                let numbers = take_numbers(bytes)?;
                let is_normal = node.index() < network.ids().len() && network[node].is_normal();
                let bin = if is_normal { None } else { bin };
                match bin {
                    // A noisy measurement whose number was not kept.
                    Some(bin) => evidence.state(node, bin),
                    None => evidence.likelihood(node, &numbers),
                };
            }
            (ALERT, _) => {
                let flags = take_varint(bytes)?;
                entry.alerts.push(AlertChange {
                    index: node.index(),
                    is_raised: flags & 1 != 0,
                    is_expired: flags & 2 != 0,
                    level: take_float(bytes)?,
                    time: take_signed(bytes)?,
                });
            }
            (_, CLEARED) => {
                entry.meta.kind = EntryKind::Command(Command::Clear, take_signed(bytes)?)
            }
            (_, WEIGHT) => entry.weight = take_float(bytes)?,
            (_, UNTIL) => entry.until = Some(take_signed(bytes)?),
            (_, SEQUENCE) => entry.sequence = Some(take_varint(bytes)?),
            (_, CARRIED) => carried = take_numbers(bytes)?,
            (_, RESUMES) => entry.meta.follows_outage = true,
            _ => return None,
        }
    }
    let values = evidence.finish();
    let event = evidence.event(values);
    entry.rewrite_values(|_, converted| {
        for (node, value) in event.all_values() {
            converted.push_value(node, value, event.likelihoods);
        }
    });
    Some((entry, carried))
}

fn take_numbers(bytes: &mut &[u8]) -> Option<Vec<f64>> {
    (0..take_varint(bytes)?).map(|_| take_float(bytes)).collect()
}

/// Files the entries in segments, each with the alert changes up to its time. Only the first
/// checkpoint is valid. `present` is the key's state, and `seq` the engine's.
fn build_history(
    network: &Network,
    layout: &KeyLayout,
    present: &StreamState,
    converted: Converted,
    seq: u64,
) -> History {
    let first = Segment::new(
        LogPosition::MIN,
        Some(&build_first_checkpoint(network, layout, present, &converted)),
    );
    let mut history = History::new(first, LogPosition::MIN, layout);
    let mut alerts = converted.alerts.into_iter().peekable();
    let mut decoded = DecodedEntry::default();
    let mut body = Vec::new();
    for (position, old_body) in converted.entries {
        let time = decoded.decode(&old_body).get_effective_time(position.time);
        while let Some((change, _)) =
            alerts.next_if(|(change, seq)| (change.time, *seq) <= (time, position.seq()))
        {
            decoded.alerts.push(change);
        }
        decoded.encode(&mut body);
        history.append(Entry { position, body: &body }, present, layout);
    }
    history.push_trailing_alerts(&alerts.map(|(change, _)| change).collect::<Vec<_>>());

    if !network.program.is_empty()
        && let Some(last) = history.last_position()
    {
        let mut entry = DecodedEntry::new(EntryKind::Registers);
        entry.registers = present.registers(layout).to_vec();
        let position = LogPosition::after_line(last.time, seq);
        history.append(Entry { position, body: &entry.to_body() }, present, layout);
        history.details_mut().first_raw_position = Some(position);
    }
    history
}

/// The state before the first entry: each alert as it was before its first change, and what `dwell`
/// had carried so far.
fn build_first_checkpoint(
    network: &Network,
    layout: &KeyLayout,
    present: &StreamState,
    converted: &Converted,
) -> StreamState {
    let mut state = StreamState::new(layout);
    for index in 0..network.alerts().len() {
        let first_change = converted.alerts.iter().find(|(change, _)| change.index == index);
        state.set_raised(
            index,
            first_change.map_or(present.is_raised(index), |(change, _)| !change.is_raised),
        );
    }
    if let Some((time, numbers)) = &converted.first_prior {
        // A probability too small for an `f64` was stored as its logarithm.
        let to_parts = |&number: &f64| {
            let is_log = (-1e12..0.0).contains(&number);
            let probability = if number.is_nan() { 0.0 } else { number.clamp(0.0, 1.0) };
            if is_log { Wide::exp(number) } else { Wide::from(probability) }.parts()
        };
        let parts: Vec<_> = numbers.iter().map(to_parts).collect();
        if let Some(prior) = check_distribution(network, Distribution::Prior, &parts)
            .filter(|prior| !prior.is_empty())
        {
            state.set_distribution(layout, Distribution::Belief, &prior);
            state.set_belief_time(layout, *time);
        }
    }
    state
}

/// Adds to the key's stored state what format 2 kept only in its history, and `rebuilt` has.
fn complete_present(key: &mut KeyContext, rebuilt: &StreamState) {
    let layout = key.layout;
    let stored = key.stream().clone();
    let mut present = stored.clone();
    present.cleared_at = rebuilt.cleared_at;
    present.is_excluded = health::is_learning_paused(key);
    if !rebuilt.intervals().is_empty() {
        *present.intervals_mut() = rebuilt.intervals().to_vec();
    }
    let readings = stored.readings(layout);
    for node in rebuilt.readings(layout).mentioned_nodes() {
        if matches!(readings.get_time(node), 0 | UNKNOWN_TIME) {
            let time = rebuilt.readings(layout).get_time(node);
            present.set_reading(
                layout,
                node,
                readings.get_finding(node),
                readings.get_seq(node).unwrap_or(0),
                time,
            );
        }
    }
    key.replace_stream(present);
}
