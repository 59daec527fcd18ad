//! Labels for an interval. Each event within one is learned as if it had carried the label.
//!
//! Under `count_per` there are none: a label stands for counting, and its `until` ends that.

use super::derive::EventBuffers;
use crate::engine::context::KeyContext;
use crate::engine::event::Event;
use crate::engine::log::EntryMeta;
use crate::engine::state::LabelInterval;
use crate::network::{Nanos, NodeId};

/// Copies the labels of an event that opens an interval to `buffers.interval_labels`, and gives the
/// event the labels of the intervals that are open at `time`.
///
/// Returns whether it is a case. One that only opens an interval is not, and is left with no values.
#[inline]
pub fn resolve_labels(
    key: &KeyContext,
    buffers: &mut EventBuffers,
    event: Event,
    time: Option<Nanos>,
) -> bool {
    buffers.interval_labels.clear();
    let Some(time) = time else { return true };
    if event.until.is_some() && key.network.count_per.is_none() && !buffers.event.labels.is_empty()
    {
        buffers.interval_labels.extend_from_slice(&buffers.event.labels);
        if buffers.event.has_only_labels {
            buffers.event.clear();
            return false;
        }
    }
    for interval in key.stream().intervals().iter().rev() {
        if time < interval.until {
            buffers.event.imply_label(interval.node, interval.state);
        }
    }
    true
}

/// Drops the intervals that have ended by `now`, and opens one for each of `labels`.
#[inline]
pub fn update_intervals(
    key: &mut KeyContext,
    labels: &[(NodeId, usize)],
    event: Event,
    now: Nanos,
    seq: u64,
    meta: EntryMeta,
) {
    if labels.is_empty() && key.stream().intervals().is_empty() {
        return;
    }
    let intervals = key.stream_mut().intervals_mut();
    intervals.retain(|interval| now < interval.until);
    let Some(until) = event.until else { return };
    for &(node, state) in labels {
        // The interval that starts last wins, unless a later `label` operation has replaced it.
        let replaces_it =
            |open: &LabelInterval| open.node == node && open.is_override && open.seq > seq;
        let index = intervals.iter().position(replaces_it).unwrap_or(intervals.len());
        let is_override = meta.overrides_labels;
        intervals.insert(index, LabelInterval { node, state, until, seq, is_override });
        // Drop what the new interval hides to its end, so that the list stays short. An override can
        // still replace an interval that starts later.
        let mut open_index = 0;
        intervals.retain(|open| {
            open_index += 1;
            let is_hidden = open_index <= index && open.node == node && open.until <= until;
            !is_hidden || (open.is_override && !is_override)
        });
    }
}
