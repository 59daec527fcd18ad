//! How far back histories reach: the rejection of what they no longer have, and the one limit on the
//! memory of all of them.

use super::pending;
use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::keys::Part;
use crate::engine::rejection::{Code, Limit, Rejection, Result};
use crate::network::{Nanos, format_duration};
use crate::text::instant;

/// At the limit, one part in this many is freed, so that the pass over all keys is rare.
const EVICTED_FRACTION: usize = 16;

/// The earliest time that a key's history answers for. With no history, that is its clock.
pub fn get_reach(key: &KeyContext) -> Nanos {
    key.history().map(|history| history.horizon.time).or(key.stream().clock).unwrap_or(Nanos::MIN)
}

/// Rejects a `time` that the key's history does not reach. `subject` names what needs it.
pub fn check_reach(key: &KeyContext, time: Nanos, subject: &str) -> Result<()> {
    if key.stream().clock.is_none() && key.history().is_none() && key.state().has_had_event() {
        return Err(Code::TooLate.because(format!(
            "{subject} needs the key's history, and it has none, because its events had no time"
        )));
    }
    if time < get_reach(key) {
        return Err(reject_too_late(key, time, subject));
    }
    Ok(())
}

#[cold]
pub fn reject_too_late(key: &KeyContext, time: Nanos, subject: &str) -> Rejection {
    let reach = get_reach(key);
    let message = format!(
        "{subject} needs the key's history at {}, and that goes back only to {}{}; the retention is {}; \
         to keep more, raise `history` in the model, or the limit on its memory",
        instant(time),
        instant(reach),
        if time == reach { ", not included" } else { "" },
        format_duration(key.network.history),
    );
    Rejection { limit: Some(Limit::HistoryBytes), ..Code::TooLate.because(message) }
}

/// Keeps the histories within their memory limit. The oldest segments go first, whatever their key.
#[inline]
pub fn enforce_history_limit(store: &mut KeyStore) {
    if store.fleet.history_usage.bytes > store.settings.limits.history_bytes {
        evict_oldest_segments(store);
    }
}

#[cold]
fn evict_oldest_segments(store: &mut KeyStore) {
    // A queued edit needs the segment that it lies in.
    pending::finish_all_replays(store);
    let limit = store.settings.limits.history_bytes;
    let target = limit.saturating_sub((limit / EVICTED_FRACTION).max(8 * store.keys.count()));
    store.measure_histories();
    while store.fleet.history_usage.bytes > target {
        let cutoff = find_cutoff_time(store, store.fleet.history_usage.bytes - target);
        for id in store.list_ids() {
            let state = &mut store.keys[id];
            let Some(history) = &mut state.history else { continue };
            let segment_count = history.segment_count();
            if history.last_position().is_none_or(|last| last.time <= cutoff) {
                state.history = None;
                store.fleet.mark_part(id, Part::DroppedHistory);
                continue;
            }
            history.drop_first_segments(&store.layout, |segment, _| {
                segment.last_position().is_none_or(|last| last.time <= cutoff)
            });
            if history.segment_count() < segment_count {
                store.fleet.mark_part(id, Part::Rest);
            }
        }
        store.measure_histories();
    }
}

/// The earliest time such that the segments which end by then take `byte_count` bytes.
fn find_cutoff_time(store: &KeyStore, byte_count: usize) -> Nanos {
    let mut sizes = Vec::new();
    for history in store.keys.ids(0).filter_map(|id| store.keys[id].history.as_deref()) {
        history.list_segment_sizes(&store.layout, &mut sizes);
    }
    sizes.sort_unstable();
    let mut total = 0;
    for (time, size) in sizes {
        total += size;
        if total >= byte_count {
            return time;
        }
    }
    Nanos::MAX
}
