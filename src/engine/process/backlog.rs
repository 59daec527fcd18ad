//! Withholding the alerts that only the missing rest of a backlog causes.
//!
//! While a device uploads oldest first, its log has a gap from the latest uploaded event to the live
//! one. A `hold` runs out in that gap, and a sensor looks stuck across it, until the next event
//! arrives. So an alert that is raised in the gap stays in the key's notices, where the next replay
//! can recall it. It is reported once the backlog has passed its time, or has ended.

use crate::engine::context::KeyContext;
use crate::engine::keys::{Notice, RevealedEpisode};
use crate::engine::log::{AlertChange, History, LogPosition, Segment};
use crate::network::Nanos;

/// A backlog is recognised from this many consecutive late events.
const MIN_BACKLOG_EVENTS: usize = 5;
/// It is unfinished while the gap after it is over this multiple of their longest interval.
const MIN_GAP_RATIO: Nanos = 4;

/// The time of the entry after `position`, if an unfinished backlog ends at `position`.
fn find_gap_end(history: &History, position: LogPosition) -> Option<Nanos> {
    let next = history.edited_entries(position.successor()..LogPosition::MAX).next()?.position;
    let first_index = history.find_segment(position).saturating_sub(1);
    let entries = history.segments_from(first_index).flat_map(Segment::entries);
    let positions: Vec<_> =
        entries.map(|entry| entry.position).take_while(|&other| other <= position).collect();
    let latest = positions.last_chunk::<MIN_BACKLOG_EVENTS>()?;
    let intervals = latest.windows(2).map(|pair| pair[1].time.saturating_sub(pair[0].time));
    let min_gap = intervals.max()?.saturating_mul(MIN_GAP_RATIO);
    let is_backlog = next.seq() < latest[0].seq() && latest.is_sorted_by_key(|late| late.seq());
    (is_backlog && next.time.saturating_sub(position.time) > min_gap).then_some(next.time)
}

fn get_alert_change(notice: &Notice) -> Option<AlertChange> {
    match notice {
        Notice::Alert(change) | Notice::LateAlert(change, _) => Some(*change),
        Notice::Expired(_) | Notice::Silence => None,
    }
}

/// Takes the notices that must not be reported with the late event at `position`:
///
/// - each revealed episode that starts in the gap after it, with the later notices of its alert;
/// - each change that the gap causes to a present alert. Two opposite ones cancel.
pub fn take_provisional_notices(key: &mut KeyContext, position: LogPosition) -> Vec<Notice> {
    if key.state().details().notices.is_empty() {
        return Vec::new();
    }
    let Some(gap_end) = key.history().and_then(|history| find_gap_end(history, position)) else {
        return Vec::new();
    };
    let notices = &mut key.state_mut().details_mut().notices;
    let mut withheld: Vec<Notice> = Vec::new();
    let mut withheld_indices = Vec::new();
    for notice in std::mem::take(notices) {
        let Some(change) = get_alert_change(&notice) else {
            notices.push(notice);
            continue;
        };
        let is_same_alert = |other: &Notice| {
            get_alert_change(other).is_some_and(|other| other.index == change.index)
        };
        let is_in_gap =
            position.time < change.time && (change.time <= gap_end || !change.is_raised);
        match notice {
            _ if withheld_indices.contains(&change.index) => withheld.push(notice),
            Notice::LateAlert(..) if is_in_gap && change.is_raised => {
                withheld_indices.push(change.index);
                withheld.push(notice);
            }
            Notice::Alert(_) | Notice::LateAlert(_, RevealedEpisode { until: None, .. })
                if is_in_gap =>
            {
                // The changes of a present alert alternate, so an earlier one is the opposite.
                match withheld.iter().rposition(is_same_alert) {
                    Some(index) => drop(withheld.remove(index)),
                    None => withheld.push(notice),
                }
            }
            _ => {
                notices.extend(withheld.extract_if(.., |other| is_same_alert(other)));
                notices.push(notice);
            }
        }
    }
    withheld
}

/// Puts `notices` back. In a live engine, a timer reports them after the machine's time `due`.
pub fn withhold_notices(key: &mut KeyContext, notices: Vec<Notice>, due: Nanos) {
    if !notices.is_empty() {
        let details = key.state_mut().details_mut();
        details.notices = notices;
        details.notices_due = due;
    }
}
