//! The expected results of a corrected stream. It shares no code with the engine.
//!
//! A [`Simulation`] steps through one key's events in timestamp order, and lists every observation.
//! Rows are computed from those lists, and beliefs by enumerating every joint state. Nothing is
//! ever subtracted or rolled back.

mod alerts;
mod expression;
mod inference;
mod normal;
mod simulation;

use std::collections::BTreeMap;
use std::f64::consts::LN_2;

use serde_json::{Map, Value, json};

use self::inference::{Evidence, Reading, Tables, compute_marginals, is_possible};
use self::normal::{NormalRow, Sample};
use self::simulation::{Observation, Simulation};
use super::event_log::{Event, EventLog};
use super::feature::Feature;
use super::model::{Family, HALF_LIFE, Model, STATES, STRENGTH};

/// The fields of an estimate that [`Oracle::compute_estimates`] has values for.
pub const ESTIMATE_FIELDS: [&str; 5] = ["counts", "count", "map", "mle", "slopes"];

/// The expected values of one row of `estimates`, by JSON pointer.
pub type RowValues = Vec<(&'static str, Value)>;

/// Returns whether the readings and labels of `event` have a probability above zero.
pub fn is_event_possible(model: &Model, event: &Event) -> bool {
    let mut evidence = Evidence::new();
    for (name, &value) in &event.values {
        if let Some(index) = model.find_node(name)
            && let Some(reading) = Reading::from_value(&model.nodes[index], value)
        {
            evidence.insert(index, reading);
        }
    }
    is_possible(model, &evidence)
}

pub struct Oracle<'a> {
    model: &'a Model,
    logs: &'a [EventLog],
    /// The state of each key at its clock.
    simulations: Vec<Simulation<'a>>,
    /// By key, and then by row name.
    pooled_priors: BTreeMap<usize, Map<String, Value>>,
}

impl<'a> Oracle<'a> {
    pub fn new(model: &'a Model, logs: &'a [EventLog]) -> Self {
        let simulations = logs.iter().map(|log| Simulation::run(model, log, None)).collect();
        Self { model, logs, simulations, pooled_priors: BTreeMap::new() }
    }

    /// Sets the priors of a key's pooled rows. Each value of `rows` has a `prior`, by state.
    pub fn set_pooled_priors(&mut self, key_index: usize, rows: Map<String, Value>) {
        self.pooled_priors.insert(key_index, rows);
    }

    /// Returns the expected values of every learning row of a key, by row name.
    pub fn compute_estimates(&self, key_index: usize) -> BTreeMap<String, RowValues> {
        let mut rows = BTreeMap::new();
        if self.model.has_feature(Feature::FixedTables) {
            return rows;
        }
        for (node_index, node) in self.model.nodes.iter().enumerate() {
            for row in 0..node.count_rows() {
                let values = if node.is_normal() {
                    self.build_normal_row(key_index, node_index, row).compute_estimate()
                } else {
                    let counts = self.compute_counts(key_index, node_index, row);
                    vec![("/counts", key_by_state(node.get_states(), &counts))]
                };
                rows.insert(self.format_row_name(node_index, row), values);
            }
        }
        rows
    }

    /// Returns the beliefs of a key at the time `at`, or else at its clock, under the final tables.
    ///
    /// Returns `None` while a normal node without a prior has a reading. Its density depends on a
    /// lower bound for the variance that is not specified exactly, so only its rows are checked.
    pub fn compute_beliefs(&self, key_index: usize, at: Option<f64>) -> Option<Value> {
        self.inspect_state(key_index, at, |simulation| {
            let (root_prior, evidence) = simulation.get_inference_inputs();
            if evidence.keys().any(|&i| self.model.nodes[i].family == Family::NormalWithoutPrior) {
                return None;
            }
            let mut tables = self.build_tables(key_index);
            if let Some(prior) = root_prior {
                tables.discrete[0] = vec![prior];
            }
            let marginals = compute_marginals(self.model, &tables, &evidence);
            let mut beliefs = json!({});
            for (node, marginal) in self.model.nodes.iter().zip(marginals) {
                if !node.is_normal() {
                    beliefs[node.name] = key_by_state(node.get_states(), &marginal);
                }
            }
            Some(beliefs)
        })
    }

    /// Returns the sorted names of a key's raised alerts at the time `at`, or else at its clock.
    pub fn list_active_alerts(&self, key_index: usize, at: Option<f64>) -> Vec<&'static str> {
        self.inspect_state(key_index, at, |simulation| {
            let raised = simulation.alerts.iter().filter(|alert| alert.is_raised);
            let mut names: Vec<_> = raised.map(|alert| alert.name).collect();
            names.sort_unstable();
            names
        })
    }

    /// Returns how often each alert of a key was raised, by name.
    pub fn count_alert_episodes(&self, key_index: usize) -> Vec<(&'static str, usize)> {
        let alerts = &self.simulations[key_index].alerts;
        alerts.iter().map(|alert| (alert.name, alert.episode_count)).collect()
    }

    /// Calls `inspect` with the state of a key at the time `at`, or else at its clock.
    fn inspect_state<T>(
        &self,
        key_index: usize,
        at: Option<f64>,
        inspect: impl FnOnce(&Simulation) -> T,
    ) -> T {
        if at.is_some() {
            inspect(&Simulation::run(self.model, &self.logs[key_index], at))
        } else {
            inspect(&self.simulations[key_index])
        }
    }

    fn build_tables(&self, key_index: usize) -> Tables {
        let mut tables = Tables::from_priors(self.model);
        if self.model.has_feature(Feature::FixedTables) {
            return tables;
        }
        for (node_index, node) in self.model.nodes.iter().enumerate() {
            for row in 0..node.count_rows() {
                if node.is_normal() {
                    tables.normal[node_index][row] =
                        self.build_normal_row(key_index, node_index, row);
                } else {
                    let counts = self.compute_counts(key_index, node_index, row);
                    tables.discrete[node_index][row] = inference::normalize(&counts);
                }
            }
        }
        tables
    }

    /// Returns the prior plus the data of a discrete row.
    fn compute_counts(&self, key_index: usize, node_index: usize, row: usize) -> Vec<f64> {
        let node = &self.model.nodes[node_index];
        let mut counts: Vec<f64> = if node.is_pooled {
            let row_name = self.format_row_name(node_index, row);
            let prior = &self.pooled_priors[&key_index][&row_name]["prior"];
            node.get_states().iter().map(|&state| prior[state].as_f64().unwrap()).collect()
        } else {
            node.table[row].iter().map(|probability| probability * STRENGTH).collect()
        };
        for (reading, weight) in self.list_row_data(key_index, node_index, row) {
            counts[reading.get_state().unwrap()] += weight;
        }
        counts
    }

    fn build_normal_row(&self, key_index: usize, node_index: usize, row: usize) -> NormalRow {
        let mut samples = Vec::new();
        for (reading, weight) in self.list_row_data(key_index, node_index, row) {
            if let Reading::Measurement { value, regressor } = reading {
                samples.push(Sample { value, regressor, weight });
            }
        }
        NormalRow::from_samples(&self.model.nodes[node_index], row, &samples)
    }

    /// Returns the readings that a row has learned from, with their weights at the key's clock.
    fn list_row_data(
        &self,
        key_index: usize,
        node_index: usize,
        row: usize,
    ) -> Vec<(Reading, f64)> {
        let node = &self.model.nodes[node_index];
        let sources = if node.is_shared {
            &self.simulations[..]
        } else {
            &self.simulations[key_index..][..1]
        };
        let now = self.simulations[key_index].now;
        let mut data = Vec::new();
        for observation in sources.iter().flat_map(|source| &source.observations) {
            if observation.node_index == node_index && observation.row == row {
                let decay = if node.has_half_life { compute_decay(observation, now) } else { 1.0 };
                data.push((observation.reading, observation.weight * decay));
            }
        }
        data
    }

    /// Returns the name that `index_estimates` gives to a row.
    fn format_row_name(&self, node_index: usize, row: usize) -> String {
        let node = &self.model.nodes[node_index];
        let mut given = json!({});
        for (position, &parent) in node.parents.iter().enumerate() {
            let state = (row >> (node.parents.len() - 1 - position)) & 1;
            given[self.model.nodes[parent].name] = json!(STATES[state]);
        }
        format!("{} {given}", node.name)
    }
}

/// Returns the mean of 2^(−age / half-life) at `now`, over the period of `observation`.
fn compute_decay(observation: &Observation, now: f64) -> f64 {
    let rate = LN_2 / HALF_LIFE;
    let at_start = (-rate * (now - observation.period.start)).exp();
    let at_end = (-rate * (now - observation.period.end)).exp();
    if observation.period.is_empty() {
        return at_end;
    }
    (at_end - at_start) / (rate * (observation.period.end - observation.period.start))
}

fn key_by_state(states: &[&str], values: &[f64]) -> Value {
    states.iter().copied().zip(values.iter().copied()).collect()
}
