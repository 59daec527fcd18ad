//! Some files' events in memory, in order of time. Of long files, even stretches are kept.

use std::collections::HashMap;

use crate::engine::Event;
use crate::network::expression::is_none;
use crate::network::{Nanos, Network};
use crate::text::Name;

/// A stretch is full at so many values, and there are at most so many stretches.
const STRETCH_VALUES: usize = 100_000;
const MOST_STRETCHES: usize = 64;

#[derive(Clone, Debug)]
struct Head {
    key: u32,
    time: Option<Nanos>,
    until: Option<Nanos>,
    values: std::ops::Range<u32>,
}

#[derive(Debug, Default)]
struct Stretch {
    /// Its place among all, also those that were not kept.
    number: usize,
    heads: Vec<Head>,
    columns: Vec<u16>,
    data: Vec<f64>,
}

/// One event of a log.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry<'a> {
    pub key: u32,
    pub time: Option<Nanos>,
    pub until: Option<Nanos>,
    /// Which run of events that has no gap it is in.
    pub run: usize,
    columns: &'a [u16],
    data: &'a [f64],
}

impl Entry<'_> {
    /// Each column that it names, with its value as an expression has it.
    pub fn values(self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.columns.iter().map(|&column| usize::from(column)).zip(self.data.iter().copied())
    }

    pub fn readings(self) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.values().filter(|(_, datum)| !is_none(*datum))
    }
}

#[derive(Debug, Default)]
pub struct Log {
    stretches: Vec<Stretch>,
    open: Stretch,
    /// One stretch in two to the power of this is kept.
    halvings: u32,
    /// Each key's number, and its last line.
    keys: HashMap<Option<Name>, (u32, u64)>,
    /// How often a key's next event was on a later line, and on an earlier one.
    steps: [usize; 2],
    pub(super) events: usize,
}

impl Log {
    /// Takes the next event, as the [layout's network](super::Layout::network) reads it.
    pub fn add(&mut self, network: &Network, line: u64, key: Option<&str>, event: Event) {
        let (count, open) = (self.keys.len() as u32, &mut self.open);
        let (key, last) = self.keys.entry(key.map(Name::from)).or_insert((count, line));
        let start = open.data.len() as u32;
        if !event.has_only_labels(network) && line != *last {
            self.steps[usize::from(line < std::mem::replace(last, line))] += 1;
        }
        for node in event.nodes() {
            open.columns.push(node.index() as u16);
            open.data.extend(event.datum(network, node));
        }
        open.heads.push(Head {
            key: *key,
            time: event.time,
            until: event.until,
            values: start..open.data.len() as u32,
        });
        self.events += 1;
        if open.data.len() + 5 * open.heads.len() >= STRETCH_VALUES {
            let next = Stretch { number: open.number + 1, ..Stretch::default() };
            self.stretches.push(std::mem::replace(open, next));
            self.halvings += u32::from(self.stretches.len() > MOST_STRETCHES);
            self.stretches.retain(|stretch| stretch.number.trailing_zeros() >= self.halvings);
        }
    }

    pub(super) fn entries(&self) -> Vec<Entry<'_>> {
        let all = self
            .stretches
            .iter()
            .chain([&self.open])
            .flat_map(|stretch| stretch.heads.iter().map(move |head| (stretch, head)));
        let entries = all.map(
            |(Stretch { number, columns, data, .. }, Head { key, time, until, values })| {
                let (values, run) = (
                    values.start as usize..values.end as usize,
                    if self.halvings > 0 { *number } else { 0 },
                );
                Entry {
                    key: *key,
                    time: *time,
                    until: *until,
                    run,
                    columns: &columns[values.clone()],
                    data: &data[values],
                }
            },
        );
        entries.collect()
    }

    pub(super) fn keys(&self) -> usize {
        self.keys.len()
    }

    /// Whether the files had nearly all of each key's events in order of time, or else in reverse.
    pub(super) fn was_in_order(&self) -> bool {
        10 * self.steps[0].min(self.steps[1]) <= self.steps[0].max(self.steps[1])
    }
}
