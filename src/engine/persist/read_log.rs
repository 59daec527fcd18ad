//! Restoring a history from its sections. Each function returns `None` for one that does not fit.
//!
//! A journal can start after some of the sections that a change builds on. The checkpoint that follows
//! then has the whole, so what is missing is not an error until the end.

use super::checks::{
    EntryChecker, check_alert, check_change, check_nodes, check_seals, to_log_position,
};
use super::write_stream::Schema;
use crate::engine::log::{
    History, LogPosition, OpenEpisode, ReplayCursor, RevokedEpisode, Segment,
};
use crate::engine::state::StreamState;
use crate::section::{LogHeader, Section};

/// Applies a `Log` section, and creates the history if the key has none.
pub fn restore_header(
    Schema { network, layout }: Schema,
    history: &mut Option<Box<History>>,
    header: &LogHeader,
) -> Option<()> {
    let first_start = to_log_position(header.first_start);
    let history = history.get_or_insert_with(|| {
        Box::new(History::new(Segment::new(first_start, None), first_start, layout))
    });
    if history.get_segment(history.find_segment(first_start)).start != first_start {
        history.upsert_segment(Segment::new(first_start, None), layout);
    }
    history.drop_first_segments(layout, |segment, _| segment.start < first_start);
    history.horizon = to_log_position(header.horizon).max(first_start);

    let check_episode = |&(alert, start, end)| {
        Some(RevokedEpisode { index: check_alert(network, alert)?, start, end })
    };
    let details = history.details_mut();
    details.first_raw_position = header.first_raw_position.map(to_log_position);
    details.replay_due = header.replay_due;
    details.seals = check_seals(network, &header.seals)?;
    details.trailing_alerts = header
        .trailing_alerts
        .iter()
        .map(|change| check_change(network, change))
        .collect::<Option<_>>()?;
    details.revoked_episodes =
        header.revoked_episodes.iter().map(check_episode).collect::<Option<_>>()?;
    details.cursor = None;
    // Most keys have no details, and millions of empty ones would add up before the end.
    if header.replay_due == 0 {
        history.trim_details();
    }
    Some(())
}

/// Applies any other section of a history. `nested_state` is the state that came before it, if any.
pub fn restore_log_section(
    Schema { network, layout }: Schema,
    history: &mut History,
    checker: &mut EntryChecker,
    nested_state: Option<StreamState>,
    section: &Section,
) -> Option<()> {
    match *section {
        Section::Segment { start, bytes } => {
            let mut segment = Segment::new(to_log_position(start), None);
            segment.checkpoint = nested_state.map(Box::new);
            segment.push_stored(bytes, |body| checker.is_valid(network, body))?;
            history.upsert_segment(segment, layout);
        }
        Section::SegmentBytes { start, offset, bytes } => {
            let Some(index) = find_exact_segment(history, to_log_position(start)) else {
                return Some(());
            };
            let mut segment = history.take_segment(index, layout);
            let overlap = segment.bytes().len().checked_sub(offset as usize);
            if let Some(new_bytes) = overlap.and_then(|overlap| bytes.get(overlap..)) {
                segment.push_stored(new_bytes, |body| checker.is_valid(network, body))?;
            }
            history.replace_segment(index, [segment], layout);
        }
        Section::DroppedSegment { start } => {
            if let Some(index) = find_exact_segment(history, to_log_position(start)) {
                history.remove_segment(index, layout);
            }
        }
        Section::Edit { position, body }
            if body.is_none_or(|body| checker.is_valid(network, body)) =>
        {
            history.put_edit(to_log_position(position), body.map(Box::from));
        }
        Section::AppliedEdit { position } => _ = history.take_edit(to_log_position(position)),
        Section::ReplayCursor { position, ref open_episodes } => {
            let check_episode = |(raise, blamed): &(_, Vec<u32>)| {
                Some(OpenEpisode {
                    raise: check_change(network, raise)?,
                    blamed_nodes: check_nodes(network, blamed)?,
                })
            };
            history.details_mut().cursor = Some(ReplayCursor {
                position: to_log_position(position),
                state: nested_state?,
                open_episodes: open_episodes.iter().map(check_episode).collect::<Option<_>>()?,
            });
        }
        _ => return None,
    }
    Some(())
}

fn find_exact_segment(history: &History, start: LogPosition) -> Option<usize> {
    Some(history.find_segment(start)).filter(|&index| history.get_segment(index).start == start)
}

/// Whether the segments, the edits and the cursor of a restored history fit together. No entry may
/// have a `seq` over the engine's.
pub fn is_consistent(history: &History, seq: u64) -> bool {
    let first_start = history.get_segment(0).start;
    let is_within_bounds = |index| {
        let segment = history.get_segment(index);
        let end = history.get_segment_end(index);
        segment.start.seq() <= seq + 1
            && segment.last_position().is_none_or(|last| last < end && last.seq() <= seq)
    };
    let cursor = history.details().cursor.as_ref();
    (0..history.segment_count()).all(is_within_bounds)
        && first_start <= history.horizon
        && history.horizon.seq() <= seq + 1
        && history.all_edits().all(|(position, _)| position >= first_start && position.seq() <= seq)
        && cursor.is_none_or(|cursor| find_exact_segment(history, cursor.position).is_some())
}
