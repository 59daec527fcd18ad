//! One forward pass over a key's events, in timestamp order.
//!
//! The pass never reads learned rows. Conflicts depend only on the zeros of the tables, and models
//! with hidden state or belief alerts have fixed tables.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::alerts::AlertState;
use super::expression::FieldHistory;
use super::inference::{Evidence, Reading, Tables, compute_marginals, is_possible};
use crate::history::shuffled::event_log::{Event, EventLog, FieldValue};
use crate::history::shuffled::feature::Feature;
use crate::history::shuffled::model::{COUNT_PER, DWELL, Model, ROOT};

const ROOT_INDEX: usize = 0;
/// The elapsed time, in seconds, that `dwell` uses between events with equal timestamps.
const MIN_ELAPSED: f64 = 0.001;

/// A contribution to the data of one row.
pub struct Observation {
    pub node_index: usize,
    pub row: usize,
    pub reading: Reading,
    pub weight: f64,
    /// The period over which the weight accrued. It is empty unless the model has `count_per`.
    pub period: Range<f64>,
}

/// A reading, or under `count_per` a label, that persists after its event.
#[derive(Clone, Copy)]
struct StoredReading {
    reading: Reading,
    /// The position of its event in the log.
    event_index: usize,
    expiry_time: f64,
}

/// What one event says of each node that it names or derives. `None` withdraws a reading.
type Updates = BTreeMap<usize, Option<Reading>>;

pub struct Simulation<'a> {
    pub now: f64,
    pub observations: Vec<Observation>,
    pub alerts: Vec<AlertState>,
    model: &'a Model,
    clock: f64,
    stored: BTreeMap<usize, StoredReading>,
    fields: FieldHistory,
    /// With `dwell`, the root's prior at the last event, and its belief after that event.
    carried_prior: Option<Vec<f64>>,
    carried_belief: Option<Vec<f64>>,
}

impl<'a> Simulation<'a> {
    /// Returns the state at `end_time`, or else after the last event of `log`.
    pub fn run(model: &'a Model, log: &EventLog, end_time: Option<f64>) -> Self {
        let mut simulation = Self {
            now: 0.0,
            observations: Vec::new(),
            alerts: model
                .alerts
                .iter()
                .map(|&(name, alert)| AlertState::new(name, alert))
                .collect(),
            model,
            clock: 0.0,
            stored: BTreeMap::new(),
            fields: FieldHistory::default(),
            carried_prior: None,
            carried_belief: None,
        };
        let intervals: Vec<&Event> =
            log.events.iter().filter(|event| event.until.is_some()).collect();
        for (event_index, event) in log.events.iter().enumerate() {
            if end_time.is_some_and(|end_time| event.time as f64 > end_time) {
                break;
            }
            simulation.advance_time(event.time as f64);
            simulation.apply_event(event_index, event, &intervals);
        }
        if let Some(end_time) = end_time {
            simulation.advance_time(end_time);
        }
        simulation
    }

    /// Returns the root's prior, if `dwell` replaces its row, and the readings that beliefs use.
    pub fn get_inference_inputs(&self) -> (Option<Vec<f64>>, Evidence) {
        if self.carried_belief.is_some() && self.now > self.clock {
            // The carried belief already includes the readings.
            (self.compute_relaxed_belief(), Evidence::new())
        } else {
            (self.carried_prior.clone(), self.collect_readings())
        }
    }

    fn collect_readings(&self) -> Evidence {
        let readings = self.stored.iter().filter(|&(&index, _)| !self.model.nodes[index].is_label);
        readings.map(|(&index, stored)| (index, stored.reading)).collect()
    }

    /// Advances to `time`, and updates the alerts at every timer that is due before it.
    fn advance_time(&mut self, time: f64) {
        while let Some(timer) = self.find_next_timer().filter(|&timer| timer < time) {
            self.set_time(timer);
            self.update_alerts();
        }
        self.set_time(time);
    }

    fn find_next_timer(&self) -> Option<f64> {
        let mut timers: Vec<f64> = self.stored.values().map(|stored| stored.expiry_time).collect();
        timers.extend(self.alerts.iter().filter_map(AlertState::get_deadline));
        // A relaxing belief is evaluated whenever k has fallen by 0.05 or by half, down to 0.001.
        let retained = ((self.clock - self.now) / DWELL).exp();
        if self.carried_belief.is_some() && retained > 1e-3 {
            timers.push(self.clock - DWELL * (retained - 0.05).max(retained / 2.0).ln());
        }
        timers.into_iter().filter(|&timer| timer > self.now).reduce(f64::min)
    }

    /// Moves to `time`, before which nothing expires, and removes what expires at it.
    fn set_time(&mut self, time: f64) {
        if self.model.has_feature(Feature::CountPer) && time > self.now {
            let evidence: Evidence =
                self.stored.iter().map(|(&index, stored)| (index, stored.reading)).collect();
            for &node_index in evidence.keys() {
                let weight = (time - self.now) / COUNT_PER;
                self.observe_node(node_index, &evidence, weight, self.now..time);
            }
        }
        self.now = time;
        self.stored.retain(|_, stored| stored.expiry_time > time);
    }

    fn apply_event(&mut self, event_index: usize, event: &Event, intervals: &[&Event]) {
        let model = self.model;
        let has_only_labels = event.values.keys().all(|name| model.is_label(name));
        if model.has_feature(Feature::PerEvent) && !has_only_labels {
            self.stored.retain(|&index, _| model.nodes[index].is_label);
            self.fields.clear_current();
            self.carried_prior = self.compute_relaxed_belief();
        }
        self.clock = self.now;
        self.fields.record_event(event);

        let mut updates = self.convert_values(event);
        // Under `per_event`, an event with only labels refers to the readings of the last case.
        if !(model.has_feature(Feature::PerEvent) && has_only_labels) {
            self.add_derived_values(event, &mut updates);
        }
        if !model.has_feature(Feature::CountPer) {
            apply_label_intervals(event, intervals, &mut updates);
        }
        let evidence = self.store_updates(event_index, event, &updates);

        if !model.has_feature(Feature::CountPer) {
            self.observe_event(&updates, &evidence, event.weight.unwrap_or(1.0));
        }
        if model.has_feature(Feature::Dwell) {
            self.carried_belief =
                Some(self.compute_root_belief(self.carried_prior.clone(), &evidence));
        }
        let reading_names = list_reading_names(model, event, &updates);
        for alert in &mut self.alerts {
            alert.observe_event(event, &reading_names);
        }
        self.update_alerts();
    }

    /// Returns the readings and labels that `event` gives directly.
    fn convert_values(&self, event: &Event) -> Updates {
        let mut updates = Updates::new();
        for (index, node) in self.model.nodes.iter().enumerate() {
            let Some(&value) = event.values.get(node.name) else { continue };
            let mut reading = Reading::from_value(node, value);
            if let (Some(regressor), FieldValue::Number(value)) = (node.regressor, value) {
                let regressor = self.fields.evaluate_regressor(regressor);
                reading = regressor.map(|regressor| Reading::Measurement { value, regressor });
            }
            updates.insert(index, reading);
        }
        updates
    }

    fn add_derived_values(&self, event: &Event, updates: &mut Updates) {
        for (index, node) in self.model.nodes.iter().enumerate() {
            if let Some(expression) = node.expression
                && let Some(value) = self.fields.evaluate_expression(expression, event)
            {
                updates.insert(index, Reading::from_value(node, value));
            }
        }
    }

    /// Stores `updates`, and withdraws the older readings that conflict with them. Returns the
    /// remaining readings together with the event's labels.
    fn store_updates(&mut self, event_index: usize, event: &Event, updates: &Updates) -> Evidence {
        let nodes = &self.model.nodes;
        self.stored.retain(|index, _| !updates.contains_key(index));
        let mut evidence: Evidence =
            updates.iter().filter_map(|(&index, &reading)| Some((index, reading?))).collect();

        let mut older: Vec<(usize, Reading)> = self.collect_readings().into_iter().collect();
        older.sort_by_key(|(index, _)| {
            (Reverse(self.stored[index].event_index), nodes[*index].name)
        });
        for (index, reading) in older {
            evidence.insert(index, reading);
            if !is_possible(self.model, &evidence) {
                evidence.remove(&index);
                self.stored.remove(&index);
            }
        }

        for (&index, &reading) in updates {
            let is_stored = !nodes[index].is_label || self.model.has_feature(Feature::CountPer);
            if is_stored && let Some(reading) = reading {
                let expiry_time = match event.until {
                    // The end of a label interval takes precedence over the node's `ttl`.
                    Some(until) if nodes[index].is_label => until as f64,
                    _ => self.now + nodes[index].ttl.unwrap_or(f64::INFINITY),
                };
                self.stored.insert(index, StoredReading { reading, event_index, expiry_time });
            }
        }
        evidence
    }

    /// Observes each node that has a value in `updates`, and each child of such a label.
    fn observe_event(&mut self, updates: &Updates, evidence: &Evidence, weight: f64) {
        let nodes = &self.model.nodes;
        let has_value = |index: usize| updates.get(&index).is_some_and(Option::is_some);
        for (index, node) in nodes.iter().enumerate() {
            let has_labelled_parent =
                node.parents.iter().any(|&parent| nodes[parent].is_label && has_value(parent));
            if weight > 0.0 && (has_value(index) || has_labelled_parent) {
                self.observe_node(index, evidence, weight, self.now..self.now);
            }
        }
    }

    /// Adds an observation if `evidence` determines a possible cell of the node `node_index`.
    fn observe_node(
        &mut self,
        node_index: usize,
        evidence: &Evidence,
        weight: f64,
        period: Range<f64>,
    ) {
        let node = &self.model.nodes[node_index];
        let Some(&reading) = evidence.get(&node_index) else { return };
        let mut row = 0;
        for parent in &node.parents {
            let Some(state) = evidence.get(parent).and_then(|reading| reading.get_state()) else {
                return;
            };
            row = 2 * row + state;
        }
        if node.is_normal() || reading.get_state().is_some_and(|state| node.table[row][state] > 0.0)
        {
            self.observations.push(Observation { node_index, row, reading, weight, period });
        }
    }

    /// Returns the prior that `dwell` gives an event now, or `None` if no belief is carried.
    fn compute_relaxed_belief(&self) -> Option<Vec<f64>> {
        let retained = (-(self.now - self.clock).max(MIN_ELAPSED) / DWELL).exp();
        let pairs =
            self.carried_belief.as_ref()?.iter().zip(&self.model.nodes[ROOT_INDEX].table[0]);
        Some(pairs.map(|(belief, row)| retained * belief + (1.0 - retained) * row).collect())
    }

    fn compute_root_belief(&self, prior: Option<Vec<f64>>, evidence: &Evidence) -> Vec<f64> {
        let mut tables = Tables::from_priors(self.model);
        if let Some(prior) = prior {
            tables.discrete[ROOT_INDEX] = vec![prior];
        }
        compute_marginals(self.model, &tables, evidence).swap_remove(ROOT_INDEX)
    }

    fn update_alerts(&mut self) {
        let mut belief = 0.0;
        if self.alerts.iter().any(AlertState::depends_on_belief) {
            let (prior, evidence) = self.get_inference_inputs();
            belief = self.compute_root_belief(prior, &evidence)[0];
        }
        for alert in &mut self.alerts {
            alert.update_level(self.now, belief);
        }
    }
}

/// Returns the names of the input fields and nodes that `event` has a reading for. A label is not a
/// reading, and neither is the value of a normal node whose regressor has no value.
fn list_reading_names(model: &Model, event: &Event, updates: &Updates) -> Vec<&'static str> {
    let mut names = Vec::new();
    for (&name, &value) in &event.values {
        let has_reading = match model.find_node(name) {
            Some(index) => !model.nodes[index].is_label && updates[&index].is_some(),
            None => value != FieldValue::Null,
        };
        if has_reading {
            names.push(name);
        }
    }
    names
}

/// Gives an `event` without its own label that of the last of `intervals` that contains its time.
/// The event that defines an interval is not itself an observation.
fn apply_label_intervals(event: &Event, intervals: &[&Event], updates: &mut Updates) {
    if event.until.is_some() {
        updates.remove(&ROOT_INDEX);
        return;
    }
    let has_own_label = updates.get(&ROOT_INDEX).is_some_and(Option::is_some);
    let interval = intervals
        .iter()
        .rfind(|interval| interval.time <= event.time && Some(event.time) < interval.until);
    if !has_own_label
        && let Some(interval) = interval
        && let FieldValue::State(state) = interval.values[ROOT]
    {
        updates.insert(ROOT_INDEX, Some(Reading::State(state)));
    }
}
