//! The corrected stream: a key's events in timestamp order, with retractions and labels applied.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::{Value, json};

use super::model::{ROOT, STATES};
use crate::history::T0;

pub const KEYS: [&str; 3] = ["j", "k", "l"];

/// Seconds after [`T0`].
pub type Time = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldValue {
    Null,
    State(usize),
    Likelihood([f64; 2]),
    Number(f64),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Event {
    pub key_index: usize,
    pub time: Time,
    pub values: BTreeMap<&'static str, FieldValue>,
    /// The exclusive end of a label interval. Such an event has only a value for [`ROOT`].
    pub until: Option<Time>,
    pub weight: Option<f64>,
    pub sequence: Option<usize>,
}

impl Event {
    /// Creates an event that has only `value` for [`ROOT`].
    pub fn from_root_value(key_index: usize, time: Time, value: FieldValue) -> Self {
        Self { key_index, time, values: BTreeMap::from([(ROOT, value)]), ..Self::default() }
    }

    pub fn to_json(&self) -> Value {
        let mut line = json!({"key": KEYS[self.key_index], "time": T0 + self.time});
        for (&name, &value) in &self.values {
            line[name] = match value {
                FieldValue::Null => Value::Null,
                FieldValue::State(state) => json!(STATES[state]),
                FieldValue::Likelihood(likelihood) => json!(likelihood),
                FieldValue::Number(number) => json!(number),
            };
        }
        if let Some(until) = self.until {
            line["end"] = json!(T0 + until);
        }
        if let Some(weight) = self.weight {
            line["w"] = json!(weight);
        }
        if let Some(sequence) = self.sequence {
            line["n"] = json!(sequence);
        }
        line
    }
}

/// The target of a correction: exactly `at`, or from `at` up to but not including `until`.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub key_index: usize,
    pub at: Time,
    pub until: Option<Time>,
}

impl Target {
    pub fn to_range(self) -> Range<Time> {
        self.at..self.until.unwrap_or(self.at + 1)
    }

    /// Returns a request for `operation` on this target.
    pub fn to_request(self, operation: &str) -> Value {
        let mut request = json!({"op": operation, "key": KEYS[self.key_index], "at": T0 + self.at});
        if let Some(until) = self.until {
            request["until"] = json!(T0 + until);
        }
        request
    }
}

/// One key's events, sorted by timestamp and then by arrival.
#[derive(Clone, Debug, Default)]
pub struct EventLog {
    pub events: Vec<Event>,
}

impl EventLog {
    pub fn get_clock(&self) -> Option<Time> {
        self.events.last().map(|event| event.time)
    }

    pub fn insert_event(&mut self, event: Event) {
        let index = self.events.partition_point(|other| other.time <= event.time);
        self.events.insert(index, event);
    }

    /// Removes the values of `node`, or all values, at `target`. An event that has no value left is
    /// removed. Returns the number of events that changed.
    pub fn retract_values(&mut self, target: Target, node: Option<&str>) -> usize {
        let range = target.to_range();
        let mut affected_count = 0;
        for event in self.events.iter_mut().filter(|event| range.contains(&event.time)) {
            let value_count = event.values.len();
            event.values.retain(|&name, _| node.is_some_and(|node| node != name));
            affected_count += usize::from(event.values.len() < value_count);
        }
        self.events.retain(|event| !event.values.is_empty());
        affected_count
    }

    /// Replaces the labels of [`ROOT`] at `target` with `state`.
    pub fn set_label(&mut self, target: Target, state: usize) {
        let value = FieldValue::State(state);
        self.retract_values(target, Some(ROOT));
        if target.until.is_none()
            && let Some(event) = self.events.iter_mut().find(|event| event.time == target.at)
        {
            event.values.insert(ROOT, value);
            return;
        }
        let label = Event::from_root_value(target.key_index, target.at, value);
        self.insert_event(Event { until: target.until, ..label });
    }
}
