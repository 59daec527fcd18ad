//! Derived inputs, computed from the full list of each field's past values.

use std::collections::BTreeMap;

use crate::history::shuffled::event_log::{Event, FieldValue};
use crate::history::shuffled::model::{
    Expression, FIELD_U, FIELD_V, MEAN_HALF_LIFE, MEASURED, ROOT, Regressor,
};
use crate::history::{DAY, HOUR, T0};

/// The count in `mean(u, 3)` and in `baseline(u, 3)`.
const WINDOW: usize = 3;

#[derive(Clone, Copy)]
struct TimedValue {
    time: f64,
    value: f64,
}

/// One key's input fields, up to and including the current event.
#[derive(Default)]
pub struct FieldHistory {
    /// Every number that each field has had, oldest first.
    series: BTreeMap<&'static str, Vec<TimedValue>>,
    /// The number that each field has now.
    current: BTreeMap<&'static str, f64>,
    /// The index in `[u, v]` of the field that changed last. `v` wins within one event.
    last_changed: Option<usize>,
    previous_label: Option<usize>,
    latest_label: Option<usize>,
}

impl FieldHistory {
    /// Removes the current values, as each case does under `per_event`.
    pub fn clear_current(&mut self) {
        self.current.clear();
    }

    pub fn record_event(&mut self, event: &Event) {
        self.previous_label = self.latest_label;
        if let Some(&FieldValue::State(state)) = event.values.get(ROOT) {
            self.latest_label = Some(state);
        }
        for (index, name) in [FIELD_U, FIELD_V, MEASURED].into_iter().enumerate() {
            match event.values.get(name) {
                Some(&FieldValue::Number(value)) => {
                    let series = self.series.entry(name).or_default();
                    if name != MEASURED && series.last().is_none_or(|last| last.value != value) {
                        self.last_changed = Some(index);
                    }
                    series.push(TimedValue { time: event.time as f64, value });
                    self.current.insert(name, value);
                }
                Some(_) => {
                    self.current.remove(name);
                }
                None => {}
            }
        }
    }

    /// Returns the value of `expression` at `event`, or `None` if the event does not evaluate it.
    pub fn evaluate_expression(&self, expression: Expression, event: &Event) -> Option<FieldValue> {
        let is_due = matches!(expression, Expression::Since | Expression::PreviousLabel)
            || expression.get_fields().iter().any(|field| event.values.contains_key(field));
        if !is_due {
            return None;
        }
        let value = match expression {
            Expression::PreviousLabel => self.previous_label.map(FieldValue::State),
            Expression::LastChanged => self.last_changed.map(FieldValue::State),
            _ => {
                let number = self.compute_number(expression, event);
                number.filter(|number| number.is_finite()).map(FieldValue::Number)
            }
        };
        Some(value.unwrap_or(FieldValue::Null))
    }

    pub fn evaluate_regressor(&self, regressor: Regressor) -> Option<f64> {
        match regressor {
            Regressor::FieldV => self.current.get(FIELD_V).copied(),
            Regressor::PreviousValue => self.get_previous(MEASURED).map(|previous| previous.value),
        }
    }

    fn get_previous(&self, name: &str) -> Option<TimedValue> {
        self.series.get(name)?.iter().nth_back(1).copied()
    }

    fn compute_number(&self, expression: Expression, event: &Event) -> Option<f64> {
        let now = event.time as f64;
        let series = self.series.get(FIELD_U)?;
        if expression == Expression::Since {
            let latest = series.last()?.value;
            let change = series.iter().rev().take_while(|past| past.value == latest).last()?;
            return Some((now - change.time) / 60.0);
        }
        let u = *self.current.get(FIELD_U)?;
        let v = self.current.get(FIELD_V).copied();
        let previous = self.get_previous(FIELD_U);
        let hour = ((T0 + event.time) % DAY) as f64 / HOUR as f64;
        Some(match expression {
            Expression::Difference => u - v?,
            Expression::Quotient => u.abs() / v?,
            Expression::MaximumPlusHour => u.max(v?) + hour / 24.0,
            Expression::Previous => previous?.value,
            Expression::Change => u - previous?.value,
            Expression::Rate => 30.0 * (u - previous?.value) / (now - previous?.time),
            Expression::MeanByCount => compute_mean(series, |index| {
                (-((series.len() - 1 - index) as f64) / WINDOW as f64).exp2()
            }),
            Expression::MeanByTime => {
                compute_mean(series, |index| ((series[index].time - now) / MEAN_HALF_LIFE).exp2())
            }
            Expression::BaselineDeviation => {
                u - compute_mean(&series[..series.len().min(WINDOW)], |_| 1.0)
            }
            Expression::Since | Expression::LastChanged | Expression::PreviousLabel => {
                unreachable!("{expression:?} does not depend on the current value of u")
            }
        })
    }
}

/// Returns the weighted mean of `series`, where `get_weight` maps an index to its weight.
fn compute_mean(series: &[TimedValue], get_weight: impl Fn(usize) -> f64) -> f64 {
    let mut weighted_sum = 0.0;
    let mut total_weight = 0.0;
    for (index, past) in series.iter().enumerate() {
        let weight = get_weight(index);
        weighted_sum += weight * past.value;
        total_weight += weight;
    }
    weighted_sum / total_weight
}
