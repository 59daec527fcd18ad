//! Writing what has changed, or everything.

use super::write_log::{write_edit, write_header, write_segment, write_segment_changes};
use super::write_stream::{
    Emit, Schema, to_stored_change, write_reading, write_readings, write_timeline,
};
use crate::engine::context::KeyStore;
use crate::engine::counts::{Counts, RowId};
use crate::engine::keys::{KeyId, KeyState, LateRun, Listening, Notice, Part};
use crate::engine::log::LogPosition;
use crate::section::{Row, RowGuard, Section};

/// A checkpoint writes at most this many bytes of one key's entries at a time.
const MAX_SLICE_BYTES: usize = 256 << 10;

/// How far a checkpoint has got: the next key, and where its history goes on if it has been started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CheckpointCursor {
    id: KeyId,
    next_segment: Option<LogPosition>,
}

/// Writes all that has changed since the last call, if changes are tracked.
pub fn write_changes(store: &mut KeyStore, emit: Emit) {
    let Some(mut changes) = store.fleet.changes.take() else { return };
    // A key that was forgotten may be back, so what it has now comes after.
    for key in changes.forgotten_keys.drain(..) {
        emit(Section::Forgotten { key: &key });
    }
    for key in changes.tombstones.drain(..) {
        write_tombstone(store, &key, emit);
    }
    let mut parts: Vec<_> =
        changes.parts.drain().filter(|(id, _)| store.keys.contains(*id)).collect();
    parts.sort_unstable();
    for parts in parts.chunk_by(|a, b| a.0 == b.0) {
        write_key_changes(store, parts, emit);
    }
    let fleet = &store.fleet;
    if std::mem::replace(&mut changes.listening, fleet.listening) != fleet.listening {
        write_listening(fleet.listening, emit);
    }
    for row in changes.shared_rows.drain() {
        write_row(fleet.shared.counts(), row, RowOwner::Fleet, emit);
    }
    if std::mem::replace(&mut changes.seq, fleet.seq) != fleet.seq {
        emit(Section::Totals { seq: fleet.seq, events: fleet.event_count });
    }
    store.fleet.changes = Some(changes);
}

/// Writes `parts`, which are sorted and belong to one key.
fn write_key_changes(store: &mut KeyStore, parts: &[(KeyId, Part)], emit: Emit) {
    let (id, first_part) = parts[0];
    if first_part == Part::Whole {
        write_key_header(store, id, true, emit);
        write_key_contents(store, id, LogPosition::MIN, usize::MAX, emit);
        return;
    }
    write_key_header(store, id, false, emit);
    let schema = Schema { network: &store.network, layout: &store.layout };
    let state = &mut store.keys[id];
    if first_part == Part::DroppedHistory {
        emit(Section::NoHistory);
    }
    if let Some(history) = &state.history {
        write_header(schema, history, emit);
    }
    for &(_, part) in parts {
        match (part, &mut state.history) {
            (Part::Reading(node), _) => write_reading(schema, &state.stream, node, emit),
            (Part::Row(row), _) => write_row(state.counts(), row, RowOwner::Key, emit),
            (Part::Segment(start), Some(history)) => {
                write_segment_changes(schema, history, start, emit)
            }
            (Part::Edit(position), Some(history)) => write_edit(history, position, emit),
            _ => {}
        }
    }
    if let Some(history) = &mut state.history {
        write_segment_changes(schema, history, history.tail().start, emit);
    }
}

/// Writes what belongs to no key. A checkpoint starts with this.
pub fn write_fleet(store: &KeyStore, emit: Emit) {
    let fleet = &store.fleet;
    emit(Section::Totals { seq: fleet.seq, events: fleet.event_count });
    write_listening(fleet.listening, emit);
    for (row, ..) in fleet.shared.counts().iter() {
        write_row(fleet.shared.counts(), row, RowOwner::Fleet, emit);
    }
    for key in fleet.tombstones.keys() {
        write_tombstone(store, key, emit);
    }
}

/// Writes the key at `cursor`, or the next slice of it if its history is long. Returns the next
/// cursor, or `None` if no key was left.
pub fn write_next_key(
    store: &KeyStore,
    cursor: CheckpointCursor,
    emit: Emit,
) -> Option<CheckpointCursor> {
    let id = store.keys.ids(cursor.id).next()?;
    let start = match cursor.next_segment {
        Some(start) if id == cursor.id => start,
        _ => LogPosition::MIN,
    };
    write_key_header(store, id, false, emit);
    let next_segment = write_key_contents(store, id, start, MAX_SLICE_BYTES, emit);
    Some(CheckpointCursor { id: if next_segment.is_some() { id } else { id + 1 }, next_segment })
}

/// Writes about `max_bytes` of a key's segments from `start` on, and with the first of them its
/// readings, rows and edits. Returns the start of the first segment that is left.
fn write_key_contents(
    store: &KeyStore,
    id: KeyId,
    start: LogPosition,
    max_bytes: usize,
    emit: Emit,
) -> Option<LogPosition> {
    let schema = Schema { network: &store.network, layout: &store.layout };
    let state = &store.keys[id];
    let is_first_slice = start == LogPosition::MIN;
    if is_first_slice {
        write_readings(schema, &state.stream, emit);
        for (row, ..) in state.counts().iter() {
            write_row(state.counts(), row, RowOwner::Key, emit);
        }
    }
    let history = state.history.as_ref()?;
    write_header(schema, history, emit);
    if is_first_slice {
        for (position, _) in history.all_edits() {
            write_edit(history, position, emit);
        }
    }
    let mut byte_count = 0;
    for segment in history.segments_from(history.find_segment(start)) {
        if byte_count >= max_bytes {
            return Some(segment.start);
        }
        write_segment(schema, segment, emit);
        byte_count += segment.bytes().len();
    }
    None
}

/// Names a key, and writes the small parts of it that are always written together.
fn write_key_header(store: &KeyStore, id: KeyId, whole: bool, emit: Emit) {
    let state @ &KeyState { last_event, next_sequence, .. } = &store.keys[id];
    emit(Section::Key { name: store.keys.get_name(id), whole, last_event, next_sequence });
    let schema = Schema { network: &store.network, layout: &store.layout };
    write_timeline(schema, &state.stream, state.arrived, emit);
    let details = state.details();
    if let Some((digest, time)) = details.last_packet {
        emit(Section::Packet { digest, time });
    }
    for (&index, detector) in &details.detectors {
        emit(Section::Detector { alert: index as u32, numbers: detector.numbers() });
    }
    if let Some(LateRun { event_count, offset, offset_count, offset_since, is_clock_wrong }) =
        details.late_run
    {
        emit(Section::LateRun { event_count, offset, offset_count, offset_since, is_clock_wrong });
    }
    for notice in &details.notices {
        emit(match notice {
            Notice::Alert(change) => {
                Section::Notice { change: to_stored_change(change), late: None }
            }
            Notice::LateAlert(change, episode) => {
                let blamed = episode.blamed_nodes.iter().map(|node| node.0).collect();
                Section::Notice {
                    change: to_stored_change(change),
                    late: Some((episode.until, blamed)),
                }
            }
            Notice::Expired(node) => Section::UnreportedExpiry { node: node.0 },
            Notice::Silence => Section::UnreportedSilence,
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RowOwner {
    Key,
    Fleet,
}

fn write_row(counts: &Counts, id: RowId, owner: RowOwner, emit: Emit) {
    let Some((data, gained_at)) = counts.get(id) else { return };
    let row = Row { node: id.0.0, row: id.1, gained_at, data: data.into() };
    emit(if owner == RowOwner::Key { Section::Row(row) } else { Section::SharedRow(row) });
    let Some(guard) = counts.get_guard(id) else { return };
    let partitions = guard.partitions.iter().map(|partition| {
        let bounds = partition.bounds.iter().map(|bounds| (bounds.centre, bounds.squares));
        (bounds.collect(), partition.data[..].into())
    });
    let before_jump = guard.before_jump.as_ref();
    let guard = RowGuard {
        partitions: partitions.collect(),
        before_jump: before_jump.map(|before| {
            (before.jump_time, before.later_weight, before.gained_at, before.data[..].into())
        }),
        recent_times: guard.recent_times.clone(),
    };
    emit(if owner == RowOwner::Key {
        Section::RowGuard(guard)
    } else {
        Section::SharedRowGuard(guard)
    });
}

fn write_listening(Listening { until, resumed }: Listening, emit: Emit) {
    if (until, resumed) != (0, 0) {
        emit(Section::Listening { until, resumed });
    }
}

fn write_tombstone(store: &KeyStore, key: &str, emit: Emit) {
    if let Some((sequence, seq)) = store.fleet.tombstones.get(key) {
        emit(Section::Tombstone { key, sequence, seq });
    }
}
