//! The body of one log entry: some tagged items, and then the event's raw values.
//!
//! Bodies are stored as they are, so no tag may change its meaning.

use super::values::{NOT_A_VALUE, decode_values, encode_values, put_floats, take_floats};
use super::varint::{put_float, put_signed, put_varint, take_float, take_signed, take_varint};
use crate::engine::event::{Event, Evidence, Value};
use crate::engine::report::Span;
use crate::network::{Nanos, NodeId};

const fn make_tag(number: u8) -> u8 {
    number << 3 | NOT_A_VALUE as u8
}

const WEIGHT: u8 = make_tag(0);
const UNTIL: u8 = make_tag(1);
const SEQUENCE: u8 = make_tag(2);
const ALERT: u8 = make_tag(3);
const EXCLUDED: u8 = make_tag(4);
const UNSCORED: u8 = make_tag(5);
const FOLLOWS_OUTAGE: u8 = make_tag(6);
const OVERRIDES_LABELS: u8 = make_tag(7);
const DIRECT: u8 = make_tag(8);
const BEFORE_HISTORY: u8 = make_tag(9);
const CLEAR: u8 = make_tag(10);
const RESET: u8 = make_tag(11);
const ACCEPT: u8 = make_tag(12);
const REGISTERS: u8 = make_tag(13);

/// An operation that changes a key's stream state, and so must be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    Clear,
    Reset,
    Accept,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EntryKind {
    /// A raw event. One with no values was retracted, and only keeps its sequence number used.
    #[default]
    Event,
    /// An event from format 2, which has its derived readings in place of its fields.
    Direct,
    /// An event of this time, which was older than the history. It is filed at the horizon.
    BeforeHistory(Nanos),
    /// An operation at this time. It is filed at the key's clock, so that the next event follows it
    /// whatever its timestamp.
    Command(Command, Nanos),
    /// The expression registers at the end of the `Direct` entries, which cannot compute them.
    Registers,
}

/// What the step function needs to know of an event, besides its values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EntryMeta {
    pub kind: EntryKind,
    /// Whether it was excluded from learning, or `None` until its first step has decided that.
    /// The decision depends on the tables, so it is logged and never revised.
    pub is_excluded: Option<bool>,
    /// Nothing was listening just before it.
    pub follows_outage: bool,
    /// It comes from the `label` operation.
    pub overrides_labels: bool,
}

/// An alert that was raised or cleared, at an entry or in the silence before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AlertChange {
    pub index: usize,
    pub is_raised: bool,
    pub level: f64,
    /// It was cleared for lack of evidence.
    pub is_expired: bool,
    pub time: Nanos,
}

/// Replaces the contents of `out` with the body of an entry.
#[inline]
pub fn encode_entry(out: &mut Vec<u8>, meta: EntryMeta, event: Event, alerts: &[AlertChange]) {
    out.clear();
    let is_plain = meta == EntryMeta { is_excluded: Some(false), ..EntryMeta::default() }
        && event.get_counted_weight() == 1.0
        && event.until.is_none()
        && event.sequence.is_none()
        && alerts.is_empty();
    if !is_plain {
        encode_items(out, meta, event, alerts);
    }
    encode_values(out, event);
}

fn encode_items(out: &mut Vec<u8>, meta: EntryMeta, event: Event, alerts: &[AlertChange]) {
    let mut put_time = |tag, time| {
        out.push(tag);
        put_signed(out, time);
    };
    if let Some(until) = event.until {
        put_time(UNTIL, until);
    }
    match meta.kind {
        EntryKind::Event | EntryKind::Registers => {}
        EntryKind::BeforeHistory(time) => put_time(BEFORE_HISTORY, time),
        EntryKind::Command(Command::Clear, time) => put_time(CLEAR, time),
        EntryKind::Command(Command::Reset, time) => put_time(RESET, time),
        EntryKind::Command(Command::Accept, time) => put_time(ACCEPT, time),
        EntryKind::Direct => out.push(DIRECT),
    }
    for (tag, is_set) in [
        (EXCLUDED, meta.is_excluded == Some(true)),
        (UNSCORED, meta.is_excluded.is_none()),
        (FOLLOWS_OUTAGE, meta.follows_outage),
        (OVERRIDES_LABELS, meta.overrides_labels),
    ] {
        if is_set {
            out.push(tag);
        }
    }
    if event.get_counted_weight() != 1.0 {
        out.push(WEIGHT);
        put_float(out, event.get_counted_weight());
    }
    if let Some(sequence) = event.sequence {
        out.push(SEQUENCE);
        put_varint(out, sequence);
    }
    for alert in alerts {
        out.push(ALERT);
        let flags = u64::from(alert.is_raised) | u64::from(alert.is_expired) << 1;
        put_varint(out, (alert.index as u64) << 2 | flags);
        put_float(out, alert.level);
        put_signed(out, alert.time);
    }
}

/// A reusable buffer for one entry, in which it can also be edited.
#[derive(Debug)]
pub struct DecodedEntry {
    pub meta: EntryMeta,
    pub weight: f64,
    pub until: Option<Nanos>,
    pub sequence: Option<u64>,
    /// Oldest first.
    pub alerts: Vec<AlertChange>,
    /// Only for [`EntryKind::Registers`].
    pub registers: Vec<f64>,
    evidence: Evidence,
    values: Span,
}

impl Default for DecodedEntry {
    fn default() -> Self {
        Self::new(EntryKind::Event)
    }
}

impl DecodedEntry {
    /// An entry that has no values.
    pub fn new(kind: EntryKind) -> Self {
        Self {
            meta: EntryMeta { kind, is_excluded: Some(false), ..EntryMeta::default() },
            weight: 1.0,
            until: None,
            sequence: None,
            alerts: Vec::new(),
            registers: Vec::new(),
            evidence: Evidence::default(),
            values: Span::default(),
        }
    }

    /// Replaces the contents with those of `body`, which is in a history and so is well formed.
    #[inline]
    pub fn decode(&mut self, body: &[u8]) -> &mut Self {
        self.try_decode(body).expect("an entry is checked before it enters a history");
        self
    }

    /// The same for any bytes. Returns `None` if they are malformed.
    pub fn try_decode(&mut self, mut body: &[u8]) -> Option<()> {
        self.meta = EntryMeta { is_excluded: Some(false), ..EntryMeta::default() };
        self.weight = 1.0;
        self.until = None;
        self.sequence = None;
        self.alerts.clear();
        while let Some((&tag, rest)) = body.split_first()
            && u64::from(tag & 7) == NOT_A_VALUE
        {
            body = rest;
            self.decode_item(tag, &mut body)?;
        }
        self.evidence.clear();
        self.values = decode_values(body, &mut self.evidence)?;
        Some(())
    }

    fn decode_item(&mut self, tag: u8, bytes: &mut &[u8]) -> Option<()> {
        match tag {
            WEIGHT => self.weight = take_float(bytes)?,
            UNTIL => self.until = Some(take_signed(bytes)?),
            SEQUENCE => self.sequence = Some(take_varint(bytes)?),
            EXCLUDED => self.meta.is_excluded = Some(true),
            UNSCORED => self.meta.is_excluded = None,
            FOLLOWS_OUTAGE => self.meta.follows_outage = true,
            OVERRIDES_LABELS => self.meta.overrides_labels = true,
            DIRECT => self.meta.kind = EntryKind::Direct,
            BEFORE_HISTORY => self.meta.kind = EntryKind::BeforeHistory(take_signed(bytes)?),
            CLEAR => self.meta.kind = EntryKind::Command(Command::Clear, take_signed(bytes)?),
            RESET => self.meta.kind = EntryKind::Command(Command::Reset, take_signed(bytes)?),
            ACCEPT => self.meta.kind = EntryKind::Command(Command::Accept, take_signed(bytes)?),
            REGISTERS => {
                self.meta.kind = EntryKind::Registers;
                self.registers = take_floats(bytes)?.collect();
            }
            ALERT => {
                let header = take_varint(bytes)?;
                self.alerts.push(AlertChange {
                    index: (header >> 2) as usize,
                    is_raised: header & 1 != 0,
                    is_expired: header & 2 != 0,
                    level: take_float(bytes)?,
                    time: take_signed(bytes)?,
                });
            }
            _ => return None,
        }
        Some(())
    }

    /// Replaces the contents of `out` with its body.
    pub fn encode(&self, out: &mut Vec<u8>) {
        encode_entry(out, self.meta, self.event(), &self.alerts);
        if self.meta.kind == EntryKind::Registers {
            out.push(REGISTERS);
            put_floats(out, &self.registers);
        }
    }

    pub fn to_body(&self) -> Box<[u8]> {
        let mut body = Vec::new();
        self.encode(&mut body);
        body.into()
    }

    #[inline]
    pub fn event(&self) -> Event<'_> {
        Event {
            weight: self.weight,
            until: self.until,
            sequence: self.sequence,
            ..self.evidence.event(self.values)
        }
    }

    /// Whether it is an event within the history that still has a value.
    pub fn is_event(&self) -> bool {
        matches!(self.meta.kind, EntryKind::Event | EntryKind::Direct) && !self.values.is_empty()
    }

    /// The time at which it takes effect, if it is filed at `position_time`.
    pub fn get_effective_time(&self, position_time: Nanos) -> Nanos {
        match self.meta.kind {
            EntryKind::Command(_, time) => time,
            _ => position_time,
        }
    }

    /// Replaces its values with those that `write` gives. That is shown the old ones.
    pub fn rewrite_values(&mut self, write: impl FnOnce(Event, &mut Evidence)) {
        let mut evidence = Evidence::default();
        write(self.event(), &mut evidence);
        self.values = evidence.finish();
        self.evidence = evidence;
    }

    /// Removes each value for which `is_kept` is false, and returns whether there was any.
    pub(in crate::engine) fn retain_values(
        &mut self,
        is_kept: impl Fn(NodeId, Value) -> bool,
    ) -> bool {
        if self.event().all_values().all(|(id, value)| is_kept(id, value)) {
            return false;
        }
        self.rewrite_values(|event, evidence| {
            for (id, value) in event.all_values().filter(|&(id, value)| is_kept(id, value)) {
                evidence.push_value(id, value, event.likelihoods);
            }
        });
        true
    }

    /// Adds a value that is not a likelihood, in place of any that `id` has.
    pub(in crate::engine) fn set_value(&mut self, id: NodeId, value: Value) {
        self.rewrite_values(|event, evidence| {
            for (id, value) in event.all_values() {
                evidence.push_value(id, value, event.likelihoods);
            }
            evidence.push_value(id, value, &[]);
        });
    }
}
