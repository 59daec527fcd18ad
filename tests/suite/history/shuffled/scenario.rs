//! A complete test case: a model, its requests with their expected outcomes, and the event logs.

use std::fmt;
use std::ops::RangeInclusive;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use serde_json::{Value, json};

use super::event_log::{Event, EventLog, FieldValue, KEYS, Target, Time};
use super::feature::{Feature, FeatureSet};
use super::model::{Model, ROOT, STATES, generate_model_parameters};
use super::oracle;
use super::stream::{ArrivalOrder, Line, build_lines, generate_step};

/// The most optional features in one scenario.
const MAX_OPTIONAL_FEATURES: usize = 8;
/// How far before the latest timestamp a query with `at` can be, in seconds.
const MAX_QUERY_AGE: Time = 1500;

/// The bounds within which scenarios are generated.
#[derive(Clone, Debug)]
pub struct ScenarioConfig {
    pub required_features: Vec<Feature>,
    pub optional_features: Vec<Feature>,
    pub arrival_orders: Vec<ArrivalOrder>,
    pub step_count: RangeInclusive<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    InOrder,
    Late,
    Duplicate,
    Impossible,
    Retracted { affected_events: usize },
    Labelled,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub line: Value,
    pub expected_outcome: Outcome,
}

#[derive(Clone)]
pub struct Scenario {
    pub model: Model,
    /// The input, in arrival order.
    pub requests: Vec<Request>,
    /// The corrected stream of each key.
    pub logs: [EventLog; KEYS.len()],
    /// The targets of the `label` operations among `requests`.
    label_targets: Vec<Target>,
    query_ages: Vec<Time>,
}

/// Prints the input of `beliefd run` that reproduces the scenario.
impl fmt::Debug for Scenario {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "{:?}\n{}", self.model.features, self.model.to_json())?;
        for request in &self.requests {
            writeln!(formatter, "{}", request.line)?;
        }
        Ok(())
    }
}

pub fn generate_scenario(config: ScenarioConfig) -> impl Strategy<Value = Scenario> {
    let max_optional = config.optional_features.len().min(MAX_OPTIONAL_FEATURES);
    let parts = (
        subsequence(config.optional_features, 0..=max_optional).prop_shuffle(),
        generate_model_parameters(),
        prop::collection::vec(generate_step(), config.step_count),
        select(config.arrival_orders),
        prop::collection::vec(0..MAX_QUERY_AGE, 0..=3),
    );
    parts.prop_map(move |(optional_features, parameters, steps, order, query_ages)| {
        let features = FeatureSet::new(&config.required_features, &optional_features);
        let model = Model::new(features, &parameters);
        let lines = build_lines(&model, &steps, order);
        Scenario::new(model, lines, query_ages)
    })
}

impl Scenario {
    /// Builds a scenario from those of `lines` whose effect is specified.
    fn new(model: Model, lines: Vec<Line>, query_ages: Vec<Time>) -> Self {
        let mut scenario = Self {
            model,
            requests: Vec::new(),
            logs: Default::default(),
            label_targets: Vec::new(),
            query_ages,
        };
        let mut latest_time = 0;
        for line in lines {
            match line {
                Line::Event(event) => {
                    latest_time = latest_time.max(event.time);
                    scenario.add_event(event);
                }
                Line::Resend(event) => scenario.add_duplicate(&event),
                Line::Retract { target, node } => scenario.add_retraction(target, node),
                Line::SetLabel { target, state } => scenario.add_label(target, state),
            }
        }
        // A key reads a shared row as of the row's latest update if that is after its own clock.
        // Equal clocks make the expected value independent of updates that were retracted.
        if scenario.model.nodes.iter().any(|node| node.is_shared && node.has_half_life) {
            scenario.advance_clocks(latest_time + 1);
        }
        scenario
    }

    /// Appends an event at `time` for each key. It withdraws the value of the root.
    pub fn advance_clocks(&mut self, time: Time) {
        for key_index in 0..KEYS.len() {
            let event = Event::from_root_value(key_index, time, FieldValue::Null);
            self.add_event(event);
        }
    }

    /// Returns the times to query the key `key_index` at, in seconds after the start. Each is the
    /// timestamp of an event, or half a second after a whole second, when no timer is due.
    pub fn list_query_times(&self, key_index: usize) -> Vec<f64> {
        let log = &self.logs[key_index];
        let latest_time = self.logs.iter().filter_map(EventLog::get_clock).max().unwrap_or(0);
        let mut times = Vec::new();
        for &age in &self.query_ages {
            let time = latest_time - age % (latest_time + 1);
            let next_index = log.events.partition_point(|event| event.time <= time);
            if next_index > 0 && next_index < log.events.len() {
                times.push(time as f64 + 0.5);
                times.push(log.events[next_index].time as f64);
            }
        }
        times
    }

    fn push_request(&mut self, line: Value, expected_outcome: Outcome) {
        self.requests.push(Request { line, expected_outcome });
    }

    fn list_label_targets(&self, key_index: usize) -> impl Iterator<Item = &Target> {
        self.label_targets.iter().filter(move |target| target.key_index == key_index)
    }

    fn add_event(&mut self, event: Event) {
        // Whether a `label` operation also replaces labels that arrive after it is unspecified.
        let conflicts_with_label = self.list_label_targets(event.key_index).any(|target| {
            target.at == event.time
                || (event.values.contains_key(ROOT) && target.to_range().contains(&event.time))
        });
        if conflicts_with_label {
            return;
        }
        if !oracle::is_event_possible(&self.model, &event) {
            self.push_request(event.to_json(), Outcome::Impossible);
            return;
        }
        let is_late = self.logs[event.key_index].get_clock() > Some(event.time);
        self.push_request(event.to_json(), if is_late { Outcome::Late } else { Outcome::InOrder });
        self.logs[event.key_index].insert_event(event);
    }

    /// Sends `event` again, unless it was rejected or has been corrected since.
    fn add_duplicate(&mut self, event: &Event) {
        if self.logs[event.key_index].events.contains(event) {
            self.push_request(event.to_json(), Outcome::Duplicate);
        }
    }

    fn add_retraction(&mut self, target: Target, node: Option<&'static str>) {
        // It is unspecified whether retracting a `label` operation restores the labels that it
        // replaced, and whether the clock can return to the time of such an operation.
        let range = target.to_range();
        let clock = self.logs[target.key_index].get_clock();
        let covers_clock = clock.is_some_and(|clock| range.contains(&clock));
        let conflicts_with_label = self.list_label_targets(target.key_index).any(|label| {
            covers_clock || (label.at < range.end && range.start < label.to_range().end)
        });
        if conflicts_with_label {
            return;
        }
        let affected_events = self.logs[target.key_index].retract_values(target, node);
        if affected_events > 0 {
            let mut line = target.to_request("retract");
            if let Some(node) = node {
                line["nodes"] = json!([node]);
            }
            self.push_request(line, Outcome::Retracted { affected_events });
        }
    }

    /// Sends a `label` operation twice, since it is idempotent.
    fn add_label(&mut self, target: Target, state: usize) {
        if !self.is_label_specified(target) {
            return;
        }
        self.logs[target.key_index].set_label(target, state);
        self.label_targets.push(target);
        let mut line = target.to_request("label");
        line["readings"] = json!({ROOT: STATES[state]});
        self.push_request(line.clone(), Outcome::Labelled);
        self.push_request(line, Outcome::Labelled);
    }

    /// Returns whether a `label` operation at `target` has only one valid result.
    fn is_label_specified(&self, target: Target) -> bool {
        let log = &self.logs[target.key_index];
        if log.get_clock() < Some(target.at) {
            return false;
        }
        let range = target.to_range();
        let mut replaced_events = log
            .events
            .iter()
            .filter(|event| range.contains(&event.time) && event.values.contains_key(ROOT));
        replaced_events.all(|event| match (event.until, target.until) {
            (None, None) => true,
            // Part of the replaced interval could remain.
            (Some(until), _) => event.time == target.at && Some(until) <= target.until,
            // An event with only a label could be removed or relabelled. Under `count_per`, a
            // replaced label could still apply after the interval.
            (None, Some(_)) => event.values.len() > 1 && !self.model.has_feature(Feature::CountPer),
        })
    }
}
