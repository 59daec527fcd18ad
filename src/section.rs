//! The sections of the stored format, as plain data. The engine and the service write and read them,
//! and the codec turns them into bytes.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// A section's tag is its place in this list. So none may ever move, go, or change its fields, and
/// new ones go at the end. Times are in nanoseconds, and indices are those of the stored model.
#[derive(Debug, Deserialize, Serialize, strum::EnumCount)]
pub enum Section<'a> {
    /// The engine's running totals.
    Totals {
        seq: u64,
        events: u64,
    },
    /// A row that all keys learn into.
    SharedRow(Row<'a>),
    /// A key that was forgotten.
    Forgotten {
        key: &'a str,
    },
    /// The sequence number that a forgotten key had reached.
    Tombstone {
        key: &'a str,
        sequence: u64,
        seq: u64,
    },
    /// The digests of a broker's messages. With a note they replace all earlier ones, and without
    /// they follow them.
    Receipts {
        note: Option<&'a str>,
        digests: &'a [u8],
    },
    /// Starts a cluster's snapshot: the log's clock, and the shared counts by who counted them.
    Partition {
        clock: u64,
        own: Cow<'a, [f64]>,
        others: Cow<'a, [f64]>,
    },
    /// The sections below are about the last key named. Its clock and timeline start again from nothing, and
    /// if it is `whole`, so do its readings, rows and history.
    Key {
        name: Option<&'a str>,
        whole: bool,
        last_event: u32,
        next_sequence: u64,
    },
    /// A state, a likelihood, a bin with the logarithms of a likelihood, or a normal node's value and
    /// regressors. With no state and no numbers, the reading is withdrawn.
    Reading {
        node: u32,
        seq: u64,
        time: Option<i64>,
        state: Option<u32>,
        numbers: Cow<'a, [f64]>,
    },
    /// One of its own rows.
    Row(Row<'a>),
    /// Its clock, the machine's time when it stood there, and when silence will next change it.
    Clock {
        clock: Option<i64>,
        arrived: i64,
        wake: Option<i64>,
    },
    /// Its last event, to know a repeat by.
    Packet {
        digest: u64,
        time: i64,
    },
    /// How far counting by time has got.
    CountedTo(i64),
    /// A label that stands.
    Label {
        node: u32,
        state: u32,
        time: i64,
    },
    /// Each number is a mantissa and an exponent.
    Dwell {
        prior: Vec<(f64, i64)>,
        belief: Vec<(f64, i64)>,
    },
    /// An alert whose level is high, but not yet for long enough.
    Holding {
        alert: u32,
        since: i64,
    },
    /// An alert that stands.
    Raised {
        alert: u32,
    },
    /// An alert's change that no update has told of.
    UnreportedAlert {
        alert: u32,
        raised: bool,
        level: f64,
    },
    /// The same for a reading that expired.
    UnreportedExpiry {
        node: u32,
    },
    /// The same for beliefs that silence has moved.
    UnreportedSilence,
    /// Whether a broker may retain a raised alert on this topic. It is about no key.
    Published {
        topic: &'a str,
        raised: bool,
    },
    /// Follows a snapshot's `Partition`: the second and the digest of each recent message's id.
    RecentIds(Vec<(u64, u64)>),
    /// Follows a label that ends at this time.
    LabelEnd(i64),
    /// The key's history was dropped.
    NoHistory,
    /// Format 2 only: the key has a history, which keeps the entries that it had. Each seal is a node, a time, a
    /// `seq`, and whether an edit made it.
    History {
        horizon: (i64, u64),
        remnant: u64,
        seals: Vec<Seal>,
    },
    /// Format 2 only: entries to put in it, in the history's own encoding. If they are a `chunk`, they follow all others.
    Entries {
        chunk: bool,
        bytes: &'a [u8],
    },
    /// When the engine last ran, and when it last started after a long outage. It is about no key.
    Listening {
        until: i64,
        resumed: i64,
    },
    /// What the model's expressions remember.
    Memory(Cow<'a, [f64]>),
    /// By alert, its recent surprise or its node's last value, and whether the present was accepted.
    Watches(Vec<(Option<f64>, bool)>),
    /// Follows an alert's change that came for want of evidence.
    ForWantOfEvidence,
    /// Follows `Watches`: what an alert on a change of rate remembers.
    Detector {
        alert: u32,
        numbers: Vec<f64>,
    },
    /// Changes of alerts for a webhook, by id: those that were queued, and earlier ones that have left the
    /// queue. If it is `whole`, the queue starts again from nothing. It is about no key.
    Notifications {
        whole: bool,
        queued: Vec<(u64, &'a str)>,
        gone: Vec<u64>,
    },

    // Format 3 adds the rest.
    /// The parts of a stream state that format 2 lacks.
    Progress {
        last_timer: i64,
        cleared_at: i64,
        is_excluded: bool,
    },
    /// Follows `Dwell`, if its belief is not from the time of the clock.
    BeliefTime(i64),
    /// An open interval of a label.
    Interval {
        node: u32,
        state: u32,
        until: i64,
        seq: u64,
        is_override: bool,
    },
    /// An alert's change that no update has reported. If a correction revealed it, `late` has the end
    /// of its episode and the responsible nodes.
    Notice {
        change: AlertChange,
        late: Option<(Option<i64>, Vec<u32>)>,
    },
    /// The key's consecutive late events.
    LateRun {
        event_count: u32,
        offset: i64,
        offset_count: u32,
        offset_since: i64,
        is_clock_wrong: bool,
    },
    /// Follows a `Row` that has a guard.
    RowGuard(RowGuard<'a>),
    /// The same for a `SharedRow`.
    SharedRowGuard(RowGuard<'a>),
    /// The key has a history, which keeps its segments from `first_start` on and its queued edits.
    Log(LogHeader),
    /// The sections up to the next `Segment` or `ReplayCursor` are the state in it, and not the key's.
    NestedState,
    /// A segment of the history, in place of any with the same start.
    Segment {
        start: Position,
        bytes: &'a [u8],
    },
    /// The bytes of a segment from `offset` on. If the bytes before are missing, a later `Segment` has all.
    SegmentBytes {
        start: Position,
        offset: u32,
        bytes: &'a [u8],
    },
    DroppedSegment {
        start: Position,
    },
    /// A queued edit: the new body of an entry, or `None` for its removal.
    Edit {
        position: Position,
        body: Option<&'a [u8]>,
    },
    /// An edit that is no longer queued.
    AppliedEdit {
        position: Position,
    },
    /// A suspended replay, with each open episode's raise and responsible nodes.
    ReplayCursor {
        position: Position,
        open_episodes: Vec<(AlertChange, Vec<u32>)>,
    },
}

/// A time, and the order among entries of that time.
pub type Position = (i64, u64);

#[derive(Debug, Deserialize, Serialize)]
pub struct AlertChange {
    pub alert: u32,
    pub is_raised: bool,
    pub is_expired: bool,
    pub level: f64,
    pub time: i64,
}

/// A node or `None` for all, a time, a `seq`, and whether an edit to the model made it.
pub type Seal = (Option<u32>, i64, u64, bool);

#[derive(Debug, Deserialize, Serialize)]
pub struct LogHeader {
    pub horizon: Position,
    pub first_start: Position,
    pub first_raw_position: Option<Position>,
    pub replay_due: i64,
    pub seals: Vec<Seal>,
    pub trailing_alerts: Vec<AlertChange>,
    /// Each is an alert, a start and an end.
    pub revoked_episodes: Vec<(u32, i64, i64)>,
}

/// Each variable's centre and sum of squares, and then the data.
pub type Partition<'a> = (Vec<(f64, f64)>, Cow<'a, [f64]>);

#[derive(Debug, Deserialize, Serialize)]
pub struct RowGuard<'a> {
    pub partitions: Vec<Partition<'a>>,
    /// The time of the jump, the weight since, and the time and the data from before.
    pub before_jump: Option<(i64, f64, i64, Cow<'a, [f64]>)>,
    pub recent_times: Vec<(i64, f64)>,
}

/// A learning row's data, and the latest time that it gained if it fades with time.
#[derive(Debug, Deserialize, Serialize)]
pub struct Row<'a> {
    pub node: u32,
    pub row: u32,
    pub gained_at: i64,
    pub data: Cow<'a, [f64]>,
}
