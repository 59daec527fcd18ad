//! The same guarantee with long histories, eviction, timers, restarts and model edits.

use std::ops::RangeInclusive;

use serde_json::{Map, Value, json};

use super::check::{
    CheckResult, build_queries, check_estimates, check_outcome, check_replies, check_with_model,
    create_oracle, list_input_lines, run_property,
};
use super::event_log::{KEYS, Time};
use super::feature::{
    BASIC_FEATURES, CORRECTION_FEATURES, Feature, LEARNING_FEATURES, TIMED_FEATURES,
};
use super::scenario::{Scenario, ScenarioConfig};
use super::stream::ArrivalOrder::{self, Backlog, Delayed, Timestamp};
use crate::history::{live, text};
use crate::support::{Folder, beliefd};

/// The seconds between the lines that a live engine receives, as a repeating cycle.
const PAUSES: [f64; 7] = [0.0, 100.0, 1.0, 400.0, 0.0, 1.0, 400.0];
/// A time at which every reading with a `ttl` has expired.
const EXPIRY_TIME: Time = 100_000;
const PROCESS_COUNT: usize = 4;

/// Which features a variant combines.
#[derive(Clone, Copy)]
enum FeatureScope {
    /// Counts of directly observed discrete nodes.
    Counts,
    All,
}

fn create_config(
    scope: FeatureScope,
    arrival_orders: &[ArrivalOrder],
    step_count: RangeInclusive<usize>,
) -> ScenarioConfig {
    let count_features =
        [Feature::HalfLife, Feature::LabelIntervals, Feature::ManyNodes, Feature::Retraction];
    let optional_features = match scope {
        FeatureScope::Counts => [BASIC_FEATURES, &count_features].concat(),
        FeatureScope::All => {
            [BASIC_FEATURES, LEARNING_FEATURES, TIMED_FEATURES, CORRECTION_FEATURES].concat()
        }
    };
    ScenarioConfig {
        required_features: Vec::new(),
        optional_features,
        arrival_orders: arrival_orders.to_vec(),
        step_count,
    }
}

/// Returns the model of `scenario`, with `history` as its retention.
fn serialize_with_retention(scenario: &Scenario, history: &str) -> Value {
    let mut model = scenario.model.to_json();
    model["history"] = json!(history);
    model
}

/// Each key has over 1,000 events, so that a correction can span many chunks and be `pending`.
fn run_long_history(scope: FeatureScope, required_features: &[Feature]) {
    let config = ScenarioConfig {
        required_features: required_features.to_vec(),
        ..create_config(scope, &[Delayed(500_000), Backlog], 4000..=4000)
    };
    run_property(config, 4, |scenario| {
        check_with_model(&scenario, &serialize_with_retention(&scenario, "forever"))
    });
}

/// The retention of 2,400 s covers the longest delay, and only a small part of the stream.
fn run_eviction(scope: FeatureScope) {
    run_property(create_config(scope, &[Delayed(2000)], 1..=1000), 24, |scenario| {
        check_with_model(&scenario, &serialize_with_retention(&scenario, "40m"))
    });
}

/// Timers expire readings during the pauses, and later events can precede those expirations.
fn run_live_engine(scope: FeatureScope) {
    let mut config = create_config(scope, &[Timestamp, Delayed(200)], 1..=80);
    config.required_features.push(Feature::Ttl);
    // These depend on the time of the final query, which in a live engine is not the key's clock.
    config.optional_features.retain(|feature| !TIMED_FEATURES.contains(feature));
    // These derive a reading at the last event, and `count_per` credits the time until it expires.
    config
        .optional_features
        .retain(|feature| !matches!(feature, Feature::Since | Feature::PreviousLabel));
    run_property(config, 96, check_live_engine);
}

fn check_live_engine(mut scenario: Scenario) -> CheckResult {
    scenario.advance_clocks(EXPIRY_TIME);
    let mut session = live(scenario.model.to_json());
    let mut now = 0.0;
    for (index, request) in scenario.requests.iter().enumerate() {
        now += PAUSES[index % PAUSES.len()];
        check_outcome(request, &session.at(now).send(&request.line))?;
        now += 0.5;
        session.at(now).send(json!({"op": "query", "key": KEYS[index % 2]}));
    }
    let oracle = create_oracle(&scenario);
    for query in build_queries(&scenario).iter().filter(|query| query.at.is_none()) {
        check_estimates(&oracle, query, &session.send(&query.line))?;
    }
    Ok(())
}

fn run_restarts(scope: FeatureScope) {
    run_property(create_config(scope, &[Delayed(3000)], 1..=200), 20, check_restarts);
}

/// Splits the input among processes that share a state. One has the nodes in reverse order.
fn check_restarts(scenario: Scenario) -> CheckResult {
    let directory = Folder::new();
    let state_path = directory.path("state");
    let lines = list_input_lines(&scenario);
    let mut replies = Vec::new();
    for (index, batch) in lines.chunks(lines.len().div_ceil(PROCESS_COUNT)).enumerate() {
        let mut model = serialize_with_retention(&scenario, "1h");
        if index == 2 {
            let nodes = model["nodes"].as_object().unwrap().clone();
            model["nodes"] = nodes.into_iter().rev().collect::<Map<_, _>>().into();
        }
        let model_path = directory.file("model.json", model);
        let options = ["--state", &state_path, "--precision=double", "--durability=unsynced"];
        let run = beliefd(&[&["run", &model_path], &options[..]].concat(), text(batch));
        if run.status > 1 {
            return Err(format!("process {index} has exit status {}: {}", run.status, run.stderr));
        }
        replies.extend(run.replies());
    }
    check_replies(&scenario, &replies)
}

#[test]
fn long_history_with_counts() {
    run_long_history(FeatureScope::Counts, &[Feature::Retraction]);
}

#[test]
fn long_history_with_derived_inputs() {
    run_long_history(FeatureScope::All, &[Feature::Memory, Feature::FollowsPrevious]);
}

#[test]
fn long_history_with_hidden_state() {
    run_long_history(FeatureScope::All, &[Feature::Dwell, Feature::HoldAlert]);
}

#[test]
fn eviction_with_counts() {
    run_eviction(FeatureScope::Counts);
}

#[test]
fn eviction_with_all_features() {
    run_eviction(FeatureScope::All);
}

#[test]
fn live_engine_with_counts() {
    run_live_engine(FeatureScope::Counts);
}

#[test]
fn live_engine_with_all_features() {
    run_live_engine(FeatureScope::All);
}

#[test]
fn restarts_and_edits_with_counts() {
    run_restarts(FeatureScope::Counts);
}

#[test]
fn restarts_and_edits_with_all_features() {
    run_restarts(FeatureScope::All);
}
