//! Everything about one key that must outlive the process.

use std::collections::BTreeMap;

use crate::engine::counts::Counts;
use crate::engine::log::{AlertChange, History};
use crate::engine::state::{KeyLayout, StreamState};
use crate::network::{Nanos, NodeId, SECOND};
use crate::posterior::change::Detector;

/// An alert episode that a correction has revealed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RevealedEpisode {
    /// The time at which it was cleared, if it is over.
    pub until: Option<Nanos>,
    /// For an alert on surprise, the nodes that were responsible when it was raised.
    pub blamed_nodes: Vec<NodeId>,
}

/// Something for the key's next update to report.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    Alert(AlertChange),
    LateAlert(AlertChange, RevealedEpisode),
    Expired(NodeId),
    /// A timer or a deferred replay may have changed its beliefs.
    Silence,
}

/// Consecutive late events of a key in a live engine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LateRun {
    /// The number of events in the run.
    pub event_count: u32,
    /// Arrival minus timestamp, for the first of the latest events that agree on that.
    pub offset: Nanos,
    /// How many events agree on `offset`, and when the first of them arrived.
    pub offset_count: u32,
    pub offset_since: Nanos,
    /// They are enough to show that the device's clock is wrong.
    pub is_clock_wrong: bool,
}

/// The parts of a key that most keys never use. They follow arrival order, and are not replayed.
#[derive(Clone, Debug, Default)]
pub struct KeyDetails {
    /// Oldest first.
    pub notices: Vec<Notice>,
    /// The machine's time after which a timer reports `notices`. Zero means at once. It is not stored.
    pub notices_due: Nanos,
    /// The digest and the time of its latest event, for `repeats`.
    pub last_packet: Option<(u64, Nanos)>,
    /// The statistic of each alert on a `changed` rate, by alert index.
    pub detectors: BTreeMap<usize, Detector>,
    pub late_run: Option<LateRun>,
}

#[derive(Clone, Debug, Default)]
pub struct KeyState {
    /// The state after every entry of its history, and after the timers that have fired since.
    pub stream: StreamState,
    pub history: Option<Box<History>>,
    /// When by the machine's clock its present was at its clock. Zero if the model has no duration.
    pub arrived: Nanos,
    /// When its last event arrived, in seconds since the Unix epoch. Zero if it has had none.
    pub last_event: u32,
    /// One more than the highest sequence number that it has had.
    pub next_sequence: u64,
    counts: Option<Box<Counts>>,
    details: Option<Box<KeyDetails>>,
}

impl KeyState {
    pub fn new(layout: &KeyLayout) -> Self {
        Self { stream: StreamState::new(layout), ..Self::default() }
    }

    #[inline]
    pub fn counts(&self) -> &Counts {
        static EMPTY: Counts = Counts::EMPTY;
        self.counts.as_deref().unwrap_or(&EMPTY)
    }

    #[inline]
    pub fn counts_mut(&mut self) -> &mut Counts {
        self.counts.get_or_insert_default()
    }

    #[inline]
    pub fn details(&self) -> &KeyDetails {
        static EMPTY: KeyDetails = KeyDetails {
            notices: Vec::new(),
            notices_due: 0,
            last_packet: None,
            detectors: BTreeMap::new(),
            late_run: None,
        };
        self.details.as_deref().unwrap_or(&EMPTY)
    }

    pub fn details_mut(&mut self) -> &mut KeyDetails {
        self.details.get_or_insert_default()
    }

    pub fn clear_details(&mut self) {
        self.details = None;
    }

    /// Takes the notices, and frees the details if they hold nothing else.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        let notices = std::mem::take(&mut self.details_mut().notices);
        self.details_mut().notices_due = 0;
        self.details.take_if(|details| {
            details.last_packet.is_none()
                && details.detectors.is_empty()
                && details.late_run.is_none()
        });
        notices
    }

    pub fn has_had_event(&self) -> bool {
        self.last_event > 0
    }

    /// Whether corrections wait for a replay.
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.history.as_ref().is_some_and(|history| history.is_pending())
    }

    /// When by the machine's clock its present was at its clock.
    #[inline]
    pub fn get_arrival_time(&self) -> Nanos {
        if self.arrived == 0 { Nanos::from(self.last_event) * SECOND } else { self.arrived }
    }

    /// Its present when the machine's time is `now`. That runs on from its clock.
    pub fn get_present(&self, now: Nanos) -> Nanos {
        let silence = now.saturating_sub(self.get_arrival_time()).max(0);
        self.stream.clock.map_or(now, |clock| clock.saturating_add(silence))
    }

    /// The machine's time after which it has work to do or an update to give.
    #[inline]
    pub fn get_due_time(&self) -> Option<Nanos> {
        if let Some(history) = self.history.as_ref().filter(|history| history.is_pending()) {
            return Some(history.details().replay_due);
        }
        if !self.details().notices.is_empty() {
            return Some(self.details().notices_due);
        }
        let timer = Some(self.stream.next_timer).filter(|&timer| timer != Nanos::MAX)?;
        Some(self.arrived.saturating_add(timer.saturating_sub(self.stream.clock?)))
    }

    #[inline]
    pub fn estimate_history_bytes(&self) -> usize {
        self.history.as_ref().map_or(0, |history| history.estimate_bytes())
    }

    /// Whether the last update that mentioned the alert at `index` reported it as raised.
    pub fn is_reported_raised(&self, index: usize) -> bool {
        let first_unreported = self.details().notices.iter().find_map(|notice| match notice {
            Notice::Alert(change)
            | Notice::LateAlert(change, RevealedEpisode { until: None, .. })
                if change.index == index =>
            {
                Some(change.is_raised)
            }
            _ => None,
        });
        first_unreported.map_or(self.stream.is_raised(index), |is_raised| !is_raised)
    }
}
