//! The cases that a model is chosen on: which readings go with which label, and for how much they count.

use anyhow::Result;
use itertools::Itertools;

use super::Layout;
use super::log::Entry;
use crate::network::expression::{Moment, NONE, is_same};
use crate::network::{Nanos, NodeId, SECOND};

/// What `count_per` may be, in seconds.
const UNITS: [(i64, &str); 6] =
    [(1, "1s"), (10, "10s"), (60, "1m"), (600, "10m"), (3600, "1h"), (86_400, "1d")];

#[derive(Clone, Copy, Debug)]
pub(super) struct Case {
    /// The last event that gave its key readings.
    pub source: usize,
    pub key: u32,
    pub class: usize,
    pub weight: f64,
}

pub(super) struct Cases<'a> {
    pub layout: &'a Layout,
    pub entries: &'a [Entry<'a>],
    /// In order of time, with weights whose mean is 1.
    pub list: Vec<Case>,
    pub classes: usize,
    /// If states last, the time that is one observation.
    pub count_per: Option<&'static str>,
    /// How many observations each stands for.
    pub scale: f64,
}

/// The share of some entries' readings of the `chosen` columns that differ from their last.
fn share_of_changes(entries: &[Entry], is_chosen: impl Fn(usize) -> bool) -> (f64, usize) {
    let (mut last, mut changes, mut repeats) = (foldhash::HashMap::default(), 0, 0);
    for (key, (column, datum)) in
        entries.iter().flat_map(|entry| entry.values().map(|value| (entry.key, value)))
    {
        match is_chosen(column).then(|| last.insert((key, column), datum)).flatten() {
            Some(before) if is_same(before, datum) => repeats += 1,
            Some(_) => changes += 1,
            None => {}
        }
    }
    (changes as f64 / (changes + repeats).max(1) as f64, changes + repeats)
}

/// Whether a label stands until the next, as it does where it or the sensors report only on change.
fn states_last(layout: &Layout, entries: &[Entry]) -> bool {
    if entries.iter().any(|entry| entry.time.is_none()) {
        return false;
    }
    let [(of_labels, labels), (of_sensors, readings)] =
        [true, false].map(|is_label| share_of_changes(entries, |column| (column == 0) == is_label));
    if !layout.is_long {
        let is_beside_readings = |entry: &Entry| {
            entry.readings().any(|(column, _)| column == 0) && entry.readings().nth(1).is_some()
        };
        return layout.input.until.is_none()
            && of_labels > 0.9
            && !entries.iter().any(is_beside_readings);
    }
    layout.input.until.is_some() || of_labels > 0.8 || (of_sensors > 0.8 && 10 * labels >= readings)
}

impl<'a> Cases<'a> {
    /// At most about `most` of them, for the first column as the label. The files had so many `events`.
    pub fn new(
        layout: &'a Layout,
        entries: &'a [Entry<'a>],
        events: usize,
        most: usize,
    ) -> Result<Self> {
        let network = layout.network(&[])?;
        let (domain, lasts) = (&network[NodeId(0)].domain, states_last(layout, entries));
        // By key: its last event, its last with readings, and the label that stands with its end.
        let mut keys = foldhash::HashMap::<
            u32,
            (Option<&Entry>, Option<usize>, Option<(usize, Nanos)>),
        >::default();
        let mut list = Vec::new();
        for (at, entry) in entries.iter().enumerate() {
            let ((last, source, standing), time) =
                (keys.entry(entry.key).or_default(), entry.time.unwrap_or_default());
            let mut add = |source: Option<usize>, class, weight: f64| {
                list.extend(source.filter(|_| weight > 0.0).map(|source| Case {
                    source,
                    key: entry.key,
                    class,
                    weight,
                }))
            };
            match (last.replace(entry), *standing) {
                (Some(last), _) if last.run != entry.run => (*source, *standing) = (None, None),
                (Some(last), Some((class, end))) if lasts => add(
                    *source,
                    class,
                    time.min(end).saturating_sub(last.time.unwrap_or_default()) as f64,
                ),
                _ => {}
            }
            let has_readings = entry.values().any(|(column, _)| column > 0);
            *source = if has_readings { Some(at) } else { *source };
            let label = entry
                .values()
                .find(|(column, _)| *column == 0)
                .map(|(_, datum)| domain.state_of(datum));
            if let Some(label) =
                label.filter(|label| lasts || entry.until.is_some() && label.is_some())
            {
                *standing = label.map(|class| (class, entry.until.unwrap_or(Nanos::MAX)));
            }
            let carried =
                standing.filter(|(_, end)| has_readings && time < *end).map(|(class, _)| class);
            if let Some(class) =
                label.flatten().filter(|_| entry.until.is_none()).or(carried).filter(|_| !lasts)
            {
                add(*source, class, 1.0);
            }
        }
        let (count, total) = (list.len() as f64, list.iter().map(|case| case.weight).sum::<f64>());
        let unit = UNITS
            .iter()
            .rfind(|(seconds, _)| (seconds * SECOND) as f64 <= total / count)
            .unwrap_or(&UNITS[0]);
        let observations = total * events as f64
            / entries.len().max(1) as f64
            / if lasts { (unit.0 * SECOND) as f64 } else { 1.0 };
        // Even steps could keep to one key, or to one hour of the day.
        let mut random = fastrand::Rng::with_seed(0);
        list.retain(|_| random.f64() * count < most as f64);
        let mean = list.iter().map(|case| case.weight).sum::<f64>() / list.len() as f64;
        list.iter_mut().for_each(|case| case.weight /= mean);
        let (scale, count_per) = (observations / list.len().max(1) as f64, lasts.then_some(unit.1));
        Ok(Self { layout, entries, list, classes: domain.states().len(), count_per, scale })
    }

    /// For each expression, its value in each case, as the engine would work it out.
    pub fn evaluate(&self, expressions: &[&str]) -> Result<Vec<Vec<f64>>> {
        let (Self { layout, entries, list, .. }, network) =
            (self, self.layout.network(expressions)?);
        let (program, zone) = (&network.program, crate::input::zone(&layout.input)?);
        let mut values = vec![vec![NONE; list.len()]; expressions.len()];
        let mut wanted =
            (0..list.len()).sorted_by_key(|&case| (list[case].key, list[case].source)).peekable();
        let (mut given, mut memory, mut slots) =
            (vec![None; layout.columns.len()], Vec::new(), Vec::new());
        let order = Vec::from_iter((0..entries.len()).sorted_by_key(|&at| entries[at].key));
        for events in order.chunk_by(|&a, &b| entries[a].key == entries[b].key) {
            memory.clear();
            memory.resize(program.cells(), NONE);
            for (&at, entry) in events.iter().map(|at| (at, entries[*at])) {
                if !program.remembers
                    && !layout.is_long
                    && wanted.peek().is_none_or(|&case| list[case].source != at)
                {
                    continue;
                }
                let fields_stand = layout.is_long || entry.values().all(|(column, _)| column == 0);
                let moment = Moment {
                    time: entry.time.unwrap_or_default(),
                    zone: &zone,
                    fields_stand,
                    is_stateless: false,
                };
                entry.values().for_each(|(column, datum)| given[column] = Some(datum));
                program.run(|id| *given.get(id.index())?, moment, &mut memory, &mut slots);
                entry.values().for_each(|(column, _)| given[column] = None);
                for case in wanted.peeking_take_while(|&case| list[case].source == at) {
                    values
                        .iter_mut()
                        .zip(&program.outputs)
                        .for_each(|(values, output)| values[case] = slots[output.value].value);
                }
            }
        }
        Ok(values)
    }

    /// How often each column's value changes.
    pub fn changes(&self) -> Vec<usize> {
        let (mut last, mut changes) =
            (foldhash::HashMap::default(), vec![0; self.layout.columns.len()]);
        for (key, (column, datum)) in self
            .entries
            .iter()
            .take(200_000)
            .flat_map(|entry| entry.readings().map(|value| (entry.key, value)))
        {
            if !self.layout.columns[column].is_number() {
                changes[column] += usize::from(
                    last.insert((key, column), datum).is_none_or(|before| !is_same(before, datum)),
                );
            }
        }
        changes
    }
}
