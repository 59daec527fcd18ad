//! Listing what a key has been told.

use crate::engine::context::{KeyContext, KeyStore, Pass};
use crate::engine::event::Value;
use crate::engine::log::{
    AlertChange, Command, DecodedEntry, EntryKind, History, LogPosition, Segment,
};
use crate::engine::process::reply::to_alert_level;
use crate::engine::process::{pending, retention};
use crate::engine::replay::{self, EntryRunner};
use crate::engine::report::{AlertLevel, Report};
use crate::network::expression::{is_none, is_text};
use crate::network::{Nanos, Network, NodeId};
use crate::propagate::Finding;

/// Which of a key's events are wanted. Both ends are included.
#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub from: Option<Nanos>,
    pub to: Option<Nanos>,
    pub limit: usize,
    /// Only those that have a label or change an alert.
    pub marks: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum HistoryValue {
    Absent,
    State(usize),
    Number(f64),
    Likelihood(Vec<f64>),
}

/// An event, a `clear`, or alerts that changed with neither.
#[derive(Clone, Debug)]
pub struct HistoryRow {
    pub time: Nanos,
    pub seq: u64,
    /// Those of its nodes, derived ones included, and then those of the fields that expressions read.
    pub values: Vec<(NodeId, HistoryValue)>,
    pub until: Option<Nanos>,
    /// For `clear`, when it came.
    pub cleared: Option<Nanos>,
    /// Zero if it was excluded from learning.
    pub weight: f64,
    pub withdrawn: Vec<NodeId>,
    pub alerts: Vec<AlertLevel>,
}

impl HistoryRow {
    fn new(time: Nanos, seq: u64) -> Self {
        Self {
            time,
            seq,
            values: Vec::new(),
            until: None,
            cleared: None,
            weight: 1.0,
            withdrawn: Vec::new(),
            alerts: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct HistoryPage {
    pub rows: Vec<HistoryRow>,
    /// The time of the first row that the limit left out.
    pub next: Option<Nanos>,
    /// How far back the history answers for, if that is bounded.
    pub reaches: Option<Nanos>,
}

/// A page while it is filled.
struct PageBuilder {
    period: Period,
    /// The first position that is listed.
    start: LogPosition,
    page: HistoryPage,
}

impl PageBuilder {
    /// Adds a row if it is in the period. The next page must start later than this one, so if all rows
    /// have one time, the page exceeds its limit.
    fn push_row(&mut self, row: HistoryRow) {
        let rows = &mut self.page.rows;
        if self.page.next.is_some()
            || row.time < self.start.time
            || self.period.to.is_some_and(|to| row.time > to)
        {
            return;
        }
        if rows.len() >= self.period.limit
            && rows.first().is_some_and(|first| first.time != row.time)
        {
            self.page.next = Some(row.time);
        } else {
            rows.push(row);
        }
    }

    /// Adds a row for each time at which some of `changes` happened.
    fn push_alert_rows(&mut self, changes: &[AlertChange], seq: u64) {
        for simultaneous in changes.chunk_by(|a, b| a.time == b.time) {
            let alerts = simultaneous.iter().copied().map(to_alert_level).collect();
            self.push_row(HistoryRow { alerts, ..HistoryRow::new(simultaneous[0].time, seq) });
        }
    }

    /// Adds the rows of the entry that `runner` has decoded. `withdrawn` is `None` unless it has also
    /// been stepped through, which gives its derived readings.
    fn push_entry(
        &mut self,
        network: &Network,
        position: LogPosition,
        runner: &EntryRunner,
        withdrawn: Option<&[NodeId]>,
    ) {
        let entry = &runner.entry;
        let time = entry.get_effective_time(position.time);
        let is_clear = matches!(entry.meta.kind, EntryKind::Command(Command::Clear, _));
        let own_start = if entry.is_event() || is_clear {
            entry.alerts.partition_point(|change| change.time < time)
        } else {
            entry.alerts.len()
        };
        let (earlier, own) = entry.alerts.split_at(own_start);
        self.push_alert_rows(earlier, position.seq());
        let is_listed = if self.period.marks {
            !own.is_empty() || (entry.is_event() && has_label(network, entry))
        } else {
            entry.is_event() || is_clear
        };
        if is_listed && position >= self.start {
            self.push_row(HistoryRow {
                values: list_values(network, runner, withdrawn.is_some()),
                until: entry.until,
                cleared: is_clear.then_some(time),
                weight: if entry.meta.is_excluded == Some(true) { 0.0 } else { entry.weight },
                withdrawn: withdrawn.unwrap_or_default().to_vec(),
                alerts: own.iter().copied().map(to_alert_level).collect(),
                ..HistoryRow::new(position.time, position.seq())
            });
        }
    }

    /// Adds the rows of a segment. Only derived readings and conflicts need its entries to be replayed.
    fn push_segment(&mut self, key: &mut KeyContext, segment: &Segment) {
        let network = key.network;
        let mut runner = EntryRunner::default();
        let is_mark =
            |decoded: &DecodedEntry| !decoded.alerts.is_empty() || has_label(network, decoded);
        if self.period.marks
            && !segment.entries().any(|entry| is_mark(runner.entry.decode(entry.body)))
        {
            return;
        }
        if network.program.is_empty() && !key.plan().has_zones() {
            for entry in segment.entries() {
                runner.entry.decode(entry.body);
                self.push_entry(network, entry.position, &runner, None);
            }
            return;
        }
        replay::with_checkpoint(key, segment, Pass::Seek, |key| {
            for entry in segment.entries() {
                let is_applied = runner.follow_entry(key, entry).is_some();
                let withdrawn = is_applied.then_some(&key.scratch.output.withdrawn_nodes[..]);
                self.push_entry(network, entry.position, &runner, withdrawn);
            }
        });
    }

    fn push_history(&mut self, key: &mut KeyContext, history: &History) {
        for segment in history.segments_from(history.find_segment(self.start)) {
            self.push_segment(key, segment);
            // The first entry after the period has the alerts of the silence before it.
            let is_past_end = self
                .period
                .to
                .is_some_and(|to| segment.last_position().is_some_and(|last| last.time > to));
            if self.page.next.is_some() || is_past_end {
                return;
            }
        }
        let last_seq = history.last_position().map_or(0, LogPosition::seq);
        self.push_alert_rows(&history.details().trailing_alerts, last_seq);
    }
}

fn has_label(network: &Network, entry: &DecodedEntry) -> bool {
    entry.event().nodes().any(|node| network[node].label)
}

/// The values of the runner's entry and, if it `is_stepped`, its derived readings.
fn list_values(
    network: &Network,
    runner: &EntryRunner,
    is_stepped: bool,
) -> Vec<(NodeId, HistoryValue)> {
    let event = runner.entry.event();
    let mut values = Vec::new();
    for (id, value) in event.all_values() {
        let value = match value {
            Value::Absent => HistoryValue::Absent,
            Value::Number(number) if is_none(number) => HistoryValue::Absent,
            // Of a field's text, the log has only a digest.
            Value::Number(number) if is_text(number) || number.is_infinite() => continue,
            Value::Number(number) => HistoryValue::Number(number),
            Value::Retracted => continue,
            _ if id.field().is_some() => continue,
            Value::State(state) => HistoryValue::State(state as usize),
            Value::Likelihood(span) if network[id].is_normal() => {
                HistoryValue::Number(event.likelihoods[span.range().start])
            }
            Value::Likelihood(span) => {
                HistoryValue::Likelihood(event.likelihoods[span.range()].to_vec())
            }
        };
        values.push((id, value));
    }
    if is_stepped {
        let validated = &runner.buffers.event;
        for (node, finding) in
            validated.findings().filter(|(node, _)| event.get_value(*node).is_none())
        {
            let value = match (validated.get_number(node), finding) {
                (Some(number), _) => HistoryValue::Number(number),
                (None, Finding::State(state)) => HistoryValue::State(state),
                _ => HistoryValue::Absent,
            };
            values.push((node, value));
        }
        values.sort_by_key(|(id, _)| *id);
    }
    values
}

/// One page of the history of the key `name`, oldest first.
pub fn list_history(
    store: &mut KeyStore,
    name: Option<&str>,
    period: Period,
    report: &mut Report,
) -> HistoryPage {
    let Some(id) = store.keys.find(name) else { return HistoryPage::default() };
    pending::finish_replay(store, id);
    pending::cover_histories(store);
    let page = store.with_key(id, |key| {
        let reaches = Some(retention::get_reach(key)).filter(|&time| time > Nanos::MIN);
        let page = HistoryPage { reaches, ..HistoryPage::default() };
        let mut builder = PageBuilder {
            period,
            start: period.from.map_or(LogPosition::MIN, LogPosition::before),
            page,
        };
        key.read_history(|key, history| {
            builder.start = builder.start.max(history.horizon);
            builder.push_history(key, history);
        });
        builder.page
    });
    report.charge(page.rows.iter().map(|row| 8 + 2 * (row.values.len() + row.alerts.len())).sum());
    page
}
