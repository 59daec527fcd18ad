//! Choosing a model that has no label, and finds what is unusual.

use foldhash::HashMap;
use itertools::Itertools;

use super::draft::{Draft, Prior};
use super::features::{can_be_named, name};
use super::log::Entry;
use super::{Layout, Log};
use crate::engine::SURPRISE_SMOOTHING;
use crate::network::{AlertSpec, FamilySpec, Named, NodeSpec, Words};
use crate::posterior::NormalRow;
use crate::posterior::normal::{self, LARGEST};
use crate::text::Name;
use crate::wire::Batch;

/// What a slope, or a row for each key, must gain for each value, in nats.
const LEAST_GAIN: f64 = 0.05;
/// So many of a column's values are enough to choose by.
const MOST_VALUES: usize = 20_000;

/// A key's first events are judged by too little data to say what is usual.
const WARM_UP: u32 = 40;
/// The threshold lies this many deviations over the mean of recent surprise, and over nearly all of it.
const DEVIATIONS: f64 = 6.0;
const NEARLY_ALL: f64 = 0.999;

/// The mean surprise of some values with their keys, each predicted and then learned.
fn mean_surprise(values: &[(u32, f64)], follows: bool, shared: bool) -> Option<f64> {
    let (mut rows, mut last) = (HashMap::default(), HashMap::<u32, (f64, u32)>::default());
    let (mut total, mut count) = (0.0, 0.0);
    for &(key, value) in values {
        let (before, seen) = last.get(&key).copied().unwrap_or_default();
        last.insert(key, (value, seen + 1));
        let (point, row) =
            (&[value, before][..=usize::from(follows)], rows.entry(if shared { 0 } else { key }));
        let data = row.or_insert_with(|| vec![0.0; normal::cells(follows.into())]);
        if let Some(next) =
            NormalRow::new(Default::default(), data).around(point).filter(|_| seen >= 8)
        {
            let (peak, drop) = next.log_density(0.0);
            (total, count) = (total + drop.min(20.0) - peak, count + 1.0);
        }
        if seen > 0 {
            normal::observe(data, point, 1.0);
        }
    }
    (count > 0.0).then(|| total / count)
}

impl Draft {
    pub fn unlabelled(layout: &Layout, log: &Log) -> Self {
        let (mut draft, mut columns) =
            (Self::new(layout, Vec::new()), vec![Vec::new(); layout.columns.len()]);
        for entry @ Entry { key, .. } in log.entries() {
            for (column, value) in entry.readings().filter(|(_, value)| value.abs() <= LARGEST) {
                let values = &mut columns[column];
                values.extend((values.len() < MOST_VALUES).then_some((key, value)));
            }
        }
        (draft.spec.surprise, draft.spec.estimates) = (true, Some(false));
        for (column, values) in layout.columns.iter().zip(columns) {
            if !column.is_number() {
                draft.add(
                    column.name.clone(),
                    column.spec.clone(),
                    Prior::default(),
                    String::new(),
                );
                continue;
            }
            let can_follow = (log.was_in_order() || layout.is_long) && can_be_named(column);
            let options = [(false, true), (true, true), (false, false), (true, false)].into_iter();
            let options = options.filter(|&(follows, shared)| {
                (can_follow || !follows) && (shared || log.keys() > 1)
            });
            let charged = options.filter_map(|(follows, shared)| {
                Some((
                    mean_surprise(&values, follows, shared)?
                        + LEAST_GAIN * (f64::from(follows) + f64::from(!shared)),
                    follows,
                    shared,
                ))
            });
            let (_, follows, shared) =
                charged.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or((0.0, false, true));
            let note = [
                (follows, "Its last value helps to predict it."),
                (!shared, "Keys differ, so each learns its own."),
            ];
            let note = note.iter().filter(|(applies, _)| *applies).map(|(_, text)| *text).join(" ");
            let follows =
                follows.then(|| Words(vec![format!("previous({})", name(column)).into()]));
            let spec = NodeSpec {
                family: Some(FamilySpec::Normal),
                follows,
                shared: (!shared).then_some(false),
                ..column.spec.clone()
            };
            draft.add(column.name.clone(), spec, Prior::default(), note);
        }
        draft
    }

    /// Adds an alert on surprise that the training rows would not have raised.
    pub fn add_alert(&mut self, Surprises { mut levels, .. }: Surprises) {
        levels.sort_by(f32::total_cmp);
        let Some(&high) =
            levels.get((levels.len() as f64 * NEARLY_ALL) as usize).filter(|_| levels.len() >= 20)
        else {
            return self.warnings.push(format!(
                "there is no alert, because what is usual needs {} rows of a key",
                WARM_UP + 20
            ));
        };
        let usual = || levels.iter().map(|&level| f64::from(level.min(high)));
        let mean = usual().sum::<f64>() / levels.len() as f64;
        let deviation =
            (usual().map(|level| (level - mean).powi(2)).sum::<f64>() / levels.len() as f64).sqrt();
        let margin = (DEVIATIONS * deviation).max(f64::from(high) - mean + deviation).max(1.0);
        let [raise, clear] =
            [1.0, 0.5].map(|share| Some(((mean + share * margin) * 10.0).round() / 10.0));
        self.spec.alerts = Some(Named(vec![(
            "unusual".into(),
            AlertSpec { surprise_over: raise, clear, ..AlertSpec::default() },
        )]));
        self.alert_note = format!(
            "On these rows, recent surprise was {mean:.1} ± {deviation:.1}, and up to {high:.1}."
        );
    }
}

/// The recent surprise that a model had on its training rows, each predicted before it was learned.
#[derive(Debug, Default)]
pub struct Surprises {
    /// By key, its recent surprise and how many events it has had.
    keys: std::collections::HashMap<Option<Name>, (f64, u32)>,
    /// An even sample, which has one in two to the power of `halvings`.
    levels: Vec<f32>,
    halvings: u32,
    count: u64,
}

impl Surprises {
    pub fn add(&mut self, batch: &Batch) {
        for (key, surprise) in
            batch.outcomes().filter_map(|outcome| Some((outcome.key, outcome.update.surprise?)))
        {
            let (recent, events) = self.keys.entry(key.map(Name::from)).or_default();
            // One wild value counts for only so much, as it does for the alert.
            *recent += SURPRISE_SMOOTHING
                * if *events < WARM_UP {
                    surprise.clamp(-1e3, 1e3) - *recent
                } else {
                    (surprise - *recent).min(24.0)
                };
            (*events, self.count) = (events.saturating_add(1), self.count + 1);
            if *events > WARM_UP && self.count.trailing_zeros() >= self.halvings {
                self.levels.push(*recent as f32);
            }
            if self.levels.len() > 1 << 20 {
                (self.levels, self.halvings) =
                    (self.levels.drain(..).step_by(2).collect(), self.halvings + 1);
            }
        }
    }
}
