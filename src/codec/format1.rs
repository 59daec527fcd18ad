//! Format 1, which release 0.1.0 wrote, and its upgrader. These types are its layout in postcard's
//! encoding, and must never change.

use std::time::Duration;

use serde::Deserialize;

use super::framing::Unreadable;
use crate::section::{Row, Section};

#[derive(Deserialize)]
enum Record<'a> {
    Totals(u64, u64),
    Shared(&'a [u8]),
    Key(Option<&'a str>, bool, u32, u64, &'a [u8]),
    Forgotten(&'a str),
    Tombstone(&'a str, u64, u64),
    Receipts(Option<&'a str>, &'a [u8]),
}

#[derive(Deserialize)]
enum Item<'a> {
    State(u32, u64, u32),
    Likelihood(u32, u64, &'a [u8]),
    Withdrawn(u32),
    Row(u32, u32, &'a [u8]),
    Measured(u32, u64, u32, &'a [u8]),
    /// These two follow the reading or row that they give the time of.
    ReadAt(u32, i64),
    GainedAt(u32, #[expect(dead_code, reason = "it is the row just before")] u32, i64),
    Timeline(&'a [u8]),
}

#[derive(Deserialize)]
struct Timeline {
    clock: Option<i64>,
    arrived: i64,
    wake: Option<i64>,
    packet: u64,
    counted_to: i64,
    labels: Vec<(u32, u32, i64)>,
    prior: Vec<(f64, i64)>,
    belief: Vec<(f64, i64)>,
    alerts: Vec<Alert>,
}

#[derive(Deserialize)]
enum Alert {
    Quiet,
    Holding(i64),
    Raised,
}

pub fn upgrade_snapshot(snapshot: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let ((clock, own, others), records) = postcard::take_from_bytes::<(Duration, _, _)>(snapshot)?;
    let mut out = Vec::new();
    Section::Partition { clock: clock.as_nanos() as u64, own, others }.put(&mut out);
    Ok([out, upgrade(records)?].concat())
}

pub fn upgrade(mut records: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let out = &mut Vec::with_capacity(records.len());
    while !records.is_empty() {
        let record;
        (record, records) = postcard::take_from_bytes(records)?;
        match record {
            Record::Totals(seq, events) => Section::Totals { seq, events }.put(out),
            Record::Shared(items) => upgrade_items(items, Section::SharedRow, out)?,
            Record::Key(name, whole, last_event, next_sequence, items) => {
                Section::Key { name, whole, last_event, next_sequence }.put(out);
                upgrade_items(items, Section::Row, out)?;
            }
            Record::Forgotten(key) => Section::Forgotten { key }.put(out),
            Record::Tombstone(key, sequence, seq) => {
                Section::Tombstone { key, sequence, seq }.put(out)
            }
            Record::Receipts(note, digests) => Section::Receipts { note, digests }.put(out),
        }
    }
    Ok(std::mem::take(out))
}

fn upgrade_items<'a>(
    mut items: &'a [u8],
    owner: fn(Row<'a>) -> Section<'a>,
    out: &mut Vec<u8>,
) -> Result<(), Unreadable> {
    let numbers =
        |bytes: &[u8]| bytes.as_chunks().0.iter().map(|b| f64::from_le_bytes(*b)).collect();
    while !items.is_empty() {
        let (item, rest) = postcard::take_from_bytes(items)?;
        let time;
        (time, items) = match postcard::take_from_bytes(rest) {
            Ok((Item::ReadAt(_node, at) | Item::GainedAt(_node, _, at), rest)) => (Some(at), rest),
            _ => (None, rest),
        };
        let reading = |node, seq, state, values| {
            let numbers = numbers(values);
            Section::Reading { node, seq, time, state, numbers }
        };
        match item {
            Item::State(node, seq, state) => reading(node, seq, Some(state), &[]).put(out),
            Item::Likelihood(node, seq, values) => reading(node, seq, None, values).put(out),
            Item::Measured(node, seq, state, logs) => {
                reading(node, seq, Some(state), logs).put(out)
            }
            Item::Withdrawn(node) => reading(node, 0, None, &[]).put(out),
            Item::Row(node, row, data) => {
                owner(Row { node, row, gained_at: time.unwrap_or(0), data: numbers(data) }).put(out)
            }
            Item::Timeline(encoded) => upgrade_timeline(postcard::from_bytes(encoded)?, out),
            Item::ReadAt(node, _) | Item::GainedAt(node, ..) => {
                return Err(Unreadable::Damaged(format!("node {node} has a time but no value")));
            }
        }
    }
    Ok(())
}

fn upgrade_timeline(timeline: Timeline, out: &mut Vec<u8>) {
    let Timeline { clock, arrived, wake, packet, counted_to, labels, prior, belief, alerts } =
        timeline;
    Section::Clock { clock, arrived, wake }.put(out);
    if let Some(time) = clock.filter(|_| packet != 0) {
        Section::Packet { digest: packet, time }.put(out);
    }
    Section::CountedTo(counted_to).put(out);
    for (node, state, time) in labels {
        Section::Label { node, state, time }.put(out);
    }
    Section::Dwell { prior, belief }.put(out);
    for (alert, state) in (0..).zip(alerts) {
        match state {
            Alert::Quiet => {}
            Alert::Holding(since) => Section::Holding { alert, since }.put(out),
            Alert::Raised => Section::Raised { alert }.put(out),
        }
    }
}
