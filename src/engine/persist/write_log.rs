//! A history as sections.

use super::write_stream::{Emit, Schema, to_stored_change, write_nested_state};
use crate::engine::log::{History, LogPosition, OpenEpisode, Segment};
use crate::section::{self, LogHeader, Section};

fn to_stored_position(position: LogPosition) -> section::Position {
    (position.time, position.order)
}

/// Writes all of `history` but its segments and its queued edits. It must come before those.
pub fn write_header(schema: Schema, history: &History, emit: Emit) {
    let details = history.details();
    let seals = details.seals.iter();
    let revoked = details.revoked_episodes.iter();
    emit(Section::Log(LogHeader {
        horizon: to_stored_position(history.horizon),
        first_start: to_stored_position(history.get_segment(0).start),
        first_raw_position: details.first_raw_position.map(to_stored_position),
        replay_due: details.replay_due,
        seals: seals
            .map(|seal| (seal.node.map(|node| node.0), seal.time, seal.seq, seal.is_edit))
            .collect(),
        trailing_alerts: details.trailing_alerts.iter().map(to_stored_change).collect(),
        revoked_episodes: revoked
            .map(|episode| (episode.index as u32, episode.start, episode.end))
            .collect(),
    }));
    if let Some(cursor) = &details.cursor {
        let describe = |episode: &OpenEpisode| {
            (
                to_stored_change(&episode.raise),
                episode.blamed_nodes.iter().map(|node| node.0).collect(),
            )
        };
        write_nested_state(schema, &cursor.state, emit);
        emit(Section::ReplayCursor {
            position: to_stored_position(cursor.position),
            open_episodes: cursor.open_episodes.iter().map(describe).collect(),
        });
    }
}

pub fn write_segment(schema: Schema, segment: &Segment, emit: Emit) {
    if let Some(checkpoint) = &segment.checkpoint {
        write_nested_state(schema, checkpoint, emit);
    }
    emit(Section::Segment { start: to_stored_position(segment.start), bytes: segment.bytes() });
}

/// Writes what the journal lacks of the segment at `start`, or that there is none.
pub fn write_segment_changes(
    schema: Schema,
    history: &mut History,
    start: LogPosition,
    emit: Emit,
) {
    let segment = history.get_segment_mut(history.find_segment(start));
    if segment.start != start {
        return emit(Section::DroppedSegment { start: to_stored_position(start) });
    }
    let length = segment.bytes().len() as u32;
    match segment.stored_length.replace(length) {
        None => write_segment(schema, segment, emit),
        Some(offset) if offset < length => emit(Section::SegmentBytes {
            start: to_stored_position(start),
            offset,
            bytes: &segment.bytes()[offset as usize..],
        }),
        Some(_) => {}
    }
}

/// Writes the queued edit at `position`, or that there is none.
pub fn write_edit(history: &History, position: LogPosition, emit: Emit) {
    let stored_position = to_stored_position(position);
    emit(match history.edits(position..position.successor()).next() {
        Some((_, body)) => Section::Edit { position: stored_position, body },
        None => Section::AppliedEdit { position: stored_position },
    });
}
