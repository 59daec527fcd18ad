//! The operations `retract` and `label`, as edits to a key's log.

use std::ops::Range;

use super::commands::reject_unknown_key;
use super::corrections::{self, Correction, Edit};
use super::{pending, present, retention};
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::event::Value;
use crate::engine::log::{DecodedEntry, EntryKind, History, LogPosition, Seal, encode_entry};
use crate::engine::rejection::{Code, Result};
use crate::engine::replay::ReplayMode;
use crate::engine::report::{Report, Update};
use crate::engine::step::EventInput;
use crate::network::{Learn, Nanos, Network, NodeId};
use crate::text::{instant, listing};

/// The edits that an operation amounts to.
#[derive(Default)]
pub struct Edits {
    pub list: Vec<Edit>,
    /// The number of events that it applies to.
    pub affected_count: u32,
}

/// Which values to remove.
#[derive(Clone, Copy, Debug)]
pub struct Retraction<'a> {
    /// The timestamp of the events, or the start of the interval.
    pub at: Nanos,
    /// The exclusive end of an interval that starts at `at`. With `None`, only that instant counts.
    pub until: Option<Nanos>,
    /// Nodes or fields, by default all.
    pub nodes: Option<&'a [NodeId]>,
}

fn to_range(at: Nanos, until: Option<Nanos>) -> Range<LogPosition> {
    LogPosition::before(at)..until.map_or(LogPosition::after(at), LogPosition::before)
}

/// Removes values from the history of the key `name`.
pub fn retract_values(
    store: &mut KeyStore,
    name: Option<&str>,
    retraction: Retraction,
    report: &mut Report,
) -> Result<Update> {
    let id = store.keys.find(name).ok_or_else(|| reject_unknown_key(name))?;
    if retraction.until.is_some_and(|until| until <= retraction.at) {
        return Err(Code::BadTime.because(r#""until" must be after "at""#));
    }
    pending::cover_histories(store);
    let update = store.with_key(id, |key| {
        let edits = plan_retraction(key, retraction)?;
        present::advance_to_present(key);
        if key.state().details().last_packet.is_some() {
            key.state_mut().details_mut().last_packet = None;
        }
        let correction = Correction { edits: edits.list, ..Correction::new(ReplayMode::Immediate) };
        let update = corrections::apply_correction(key, correction, report);
        Ok(Update { seq: key.fleet.seq + 1, affected_events: Some(edits.affected_count), ..update })
    })?;
    store.fleet.seq = update.seq;
    retention::enforce_history_limit(store);
    Ok(update)
}

fn plan_retraction(key: &KeyContext, retraction: Retraction) -> Result<Edits> {
    const SUBJECT: &str = "\"retract\"";
    let network = key.network;
    let Retraction { at, until, nodes } = retraction;
    retention::check_reach(key, at, SUBJECT)?;
    let history = key.history().ok_or_else(|| retention::reject_too_late(key, at, SUBJECT))?;
    let mut edits = Edits::default();
    let mut decoded = DecodedEntry::default();
    for entry in history.edited_entries(to_range(at, until)) {
        if !decoded.decode(entry.body).is_event() {
            continue;
        }
        let removed = remove_values(network, &mut decoded, nodes);
        if removed.is_empty() {
            continue;
        }
        if entry.position < history.horizon {
            return Err(retention::reject_too_late(key, at, SUBJECT));
        }
        check_unsealed(network, history, entry.position, &removed)?;
        edits.list.push((entry.position, finish_entry(network, &mut decoded)));
        edits.affected_count += 1;
    }
    if edits.list.is_empty() && until.is_none() {
        let about = nodes.map_or(String::new(), |nodes| {
            format!(" about {}", listing(nodes.iter().map(|&id| network.get_name(id))))
        });
        return Err(Code::BadOp.because(format!(
            "the key was told nothing{about} at {}; \"at\" must be an event's very time, as the \
             operation \"history\" gives it, or the start of an interval that \"until\" ends",
            instant(at)
        )));
    }
    plan_clock_return(history, &mut edits.list);
    Ok(edits)
}

/// Removes the values of `nodes`, or all, from an event. Returns the nodes and fields that had one.
fn remove_values(
    network: &Network,
    entry: &mut DecodedEntry,
    nodes: Option<&[NodeId]>,
) -> Vec<NodeId> {
    let is_removed = |id, value| {
        nodes.is_none_or(|nodes| nodes.contains(&id)) && !matches!(value, Value::Retracted)
    };
    let event = entry.event();
    let mut removed: Vec<_> =
        event.all_values().filter(|&(id, value)| is_removed(id, value)).map(|(id, _)| id).collect();
    // A derived reading is not in the log, so a marker stands for its removal.
    let can_derive = entry.meta.kind == EntryKind::Event && !event.has_only_labels(network);
    let is_unmarked = |&node: &NodeId| {
        can_derive && network.program.is_derived(node) && event.get_value(node).is_none()
    };
    let derived: Vec<_> = nodes.into_iter().flatten().copied().filter(is_unmarked).collect();
    entry.retain_values(|id, value| !is_removed(id, value));
    for node in derived {
        entry.set_value(node, Value::Retracted);
        removed.push(node);
    }
    removed
}

/// The body of an event that has lost values, or `None` if nothing of it is left.
fn finish_entry(network: &Network, entry: &mut DecodedEntry) -> Option<Box<[u8]>> {
    if !entry.event().nodes().any(|node| network[node].label) {
        entry.until = None;
    }
    if entry.event().all_values().any(|(_, value)| !matches!(value, Value::Retracted)) {
        return Some(entry.to_body());
    }
    // Its number stays used, so that sending it again does not bring it back.
    let mut remnant = DecodedEntry::default();
    remnant.sequence = Some(entry.sequence?);
    Some(remnant.to_body())
}

/// The seals that a model edit has put on counts that depend on the values of `ids`.
pub fn list_edit_seals<'a>(
    network: &'a Network,
    history: &'a History,
    ids: &'a [NodeId],
) -> impl Iterator<Item = &'a Seal> {
    let feeds_expressions = !network.program.is_empty();
    let depends_on_ids = move |node: NodeId| {
        network[node].parents.iter().chain([&node]).any(|member| {
            ids.contains(member) || (feeds_expressions && network.program.output(*member).is_some())
        })
    };
    let seals = history.details().seals.iter();
    seals.filter(move |seal| seal.is_edit && seal.node.is_none_or(depends_on_ids))
}

/// Rejects a change to the values of `ids` at `position`, if they were counted under another model.
fn check_unsealed(
    network: &Network,
    history: &History,
    position: LogPosition,
    ids: &[NodeId],
) -> Result<()> {
    let mut seals = list_edit_seals(network, history, ids);
    if seals.any(|seal| position.seq() <= seal.seq) {
        return Err(Code::TooLate.because(
            "that event was counted before an edit to the model changed how it counts, so it cannot \
             be taken back; the history can be corrected only as far back as that edit",
        ));
    }
    Ok(())
}

/// If `edits`, which are sorted, remove the key's latest events, the clock returns to the latest one
/// that remains. This adds the edits that bring along the entries after that one.
fn plan_clock_return(history: &History, edits: &mut Vec<Edit>) {
    let mut decoded = DecodedEntry::default();
    let mut following = Vec::new();
    let mut clock = history.get_segment(0).start.time;
    'segments: for index in (0..history.segment_count()).rev() {
        let range = history.get_segment(index).start..history.get_segment_end(index);
        let entries: Vec<_> = history.edited_entries(range).collect();
        for entry in entries.into_iter().rev() {
            let body = match edits.binary_search_by_key(&entry.position, |(position, _)| *position)
            {
                Ok(edit_index) => edits[edit_index].1.as_deref(),
                Err(_) => Some(entry.body),
            };
            let Some(body) = body else { continue };
            if decoded.decode(body).is_event() {
                clock = entry.position.time;
                break 'segments;
            }
            following.push((entry.position, decoded.meta.kind, Box::from(body)));
        }
    }
    for (position, kind, body) in following.into_iter().filter(|entry| entry.0.time > clock) {
        let moved_body = match kind {
            // The remnant of a retracted event, which keeps its sequence number used.
            EntryKind::Event => Some(body),
            EntryKind::Command(command, _) => {
                Some(DecodedEntry::new(EntryKind::Command(command, clock)).to_body())
            }
            // The registers of format 2 hold values of the retracted events.
            EntryKind::Registers => None,
            EntryKind::Direct | EntryKind::BeforeHistory(_) => continue,
        };
        edits.push((position, None));
        let moved = LogPosition::new(clock, position.seq());
        if moved_body.is_some() && clock != Nanos::MIN && moved >= history.get_segment(0).start {
            edits.push((moved, moved_body));
        }
    }
}

/// The number of events that a `label` operation applies to, if the key has none from its time on.
/// A label for an instant is learned with the readings that stand from before `old_clock`.
pub fn count_covered(input: &EventInput, old_clock: Option<Nanos>) -> u32 {
    u32::from(input.event.until.is_none() && old_clock.is_some())
}

/// The edits that give the labels of `input` to its time or interval, in place of any that are there.
/// `position` is where an entry of their own would go, and is within the key's history.
pub fn plan_labels(key: &KeyContext, input: &EventInput, position: LogPosition) -> Result<Edits> {
    let history = key.history().expect("the position is within the history");
    let mut edits = Edits::default();
    let needs_entry = match input.event.until {
        Some(until) => plan_interval(key.network, history, input, until, &mut edits)?,
        None => plan_instant(key.network, history, input, &mut edits)?,
    };
    if needs_entry {
        let mut body = Vec::new();
        encode_entry(&mut body, input.meta, input.event, &[]);
        edits.list.push((position, Some(body.into())));
    }
    Ok(edits)
}

/// Returns whether the labels need an entry of their own, which for an interval they always do.
fn plan_interval(
    network: &Network,
    history: &History,
    input: &EventInput,
    until: Nanos,
    edits: &mut Edits,
) -> Result<bool> {
    let labels: Vec<_> = input.event.nodes().collect();
    let mut decoded = DecodedEntry::default();
    for entry in history.edited_entries(to_range(input.time.unwrap_or_default(), Some(until))) {
        if !decoded.decode(entry.body).is_event() {
            continue;
        }
        let has_only_labels = decoded.event().has_only_labels(network);
        let is_interval = has_only_labels && decoded.until.is_some();
        if !is_interval {
            check_unsealed(network, history, entry.position, &labels)?;
            edits.affected_count += 1;
        }
        let is_by_event = network.count_per.is_none();
        // One that ends later stays for the time after `until`. Up to then the new one takes precedence.
        if is_by_event && is_interval && decoded.until > Some(until) {
            continue;
        }
        let is_changed = if is_by_event && has_only_labels && !is_interval {
            overwrite_labels(&mut decoded, input)
        } else {
            !remove_values(network, &mut decoded, Some(&labels)).is_empty()
        };
        if is_changed {
            check_unsealed(network, history, entry.position, &labels)?;
            edits.list.push((entry.position, finish_entry(network, &mut decoded)));
        }
    }
    Ok(true)
}

/// Overwrites the labels that the events of the instant have. Any other label joins the last of those
/// events, if that can still be learned from. Returns whether they need an entry of their own.
fn plan_instant(
    network: &Network,
    history: &History,
    input: &EventInput,
    edits: &mut Edits,
) -> Result<bool> {
    let time = input.time.unwrap_or_default();
    let labels: Vec<_> = input.event.nodes().collect();
    let mut events = Vec::new();
    for entry in history.edited_entries(to_range(time, None)) {
        let mut decoded = DecodedEntry::default();
        decoded.decode(entry.body);
        if decoded.is_event()
            && !(decoded.until.is_some() && decoded.event().has_only_labels(network))
        {
            events.push((entry.position, decoded, entry.body));
        }
    }
    let is_present = |events: &[(_, DecodedEntry, _)], label| {
        events.iter().any(|(_, decoded, _)| decoded.event().get_value(label).is_some())
    };
    let missing: Vec<_> =
        input.event.all_values().filter(|&(label, _)| !is_present(&events, label)).collect();
    let is_learnable = |position: LogPosition| {
        network.learn != Learn::Inferred
            && history.details().seals.iter().all(|seal| seal.seq < position.seq())
    };
    let joins_last = events.last().is_some_and(|(position, ..)| is_learnable(*position));
    if joins_last && let Some((_, last, _)) = events.last_mut() {
        for &(label, value) in &missing {
            last.set_value(label, value);
        }
    }
    let mut needs_entry = !joins_last && !missing.is_empty();
    for (position, decoded, _) in &mut events {
        needs_entry |= overwrite_labels(decoded, input) && !is_learnable(*position);
    }
    for (position, mut decoded, old_body) in events {
        if needs_entry {
            remove_values(network, &mut decoded, Some(&labels));
        }
        let body = finish_entry(network, &mut decoded);
        if body.as_deref() != Some(old_body) {
            check_unsealed(network, history, position, &labels)?;
            edits.list.push((position, body));
        }
    }
    let first_entry = history.edited_entries(LogPosition::MIN..LogPosition::after(time)).next();
    edits.affected_count =
        u32::from(first_entry.is_some() || history.get_segment(0).checkpoint.is_some());
    Ok(needs_entry)
}

/// Gives each label that `entry` has the value that `input` has for it. Returns whether that changes it.
fn overwrite_labels(entry: &mut DecodedEntry, input: &EventInput) -> bool {
    let old_body = entry.to_body();
    for (label, value) in input.event.all_values() {
        if entry.event().get_value(label).is_some() {
            entry.set_value(label, value);
        }
    }
    entry.to_body() != old_body
}
