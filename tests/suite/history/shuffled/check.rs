//! Runs properties, and compares the engine's replies with the oracle's results.

use std::collections::BTreeMap;

use proptest::test_runner::{Config, RngSeed, TestCaseError, TestRunner};
use serde_json::{Value, json};

use super::event_log::KEYS;
use super::feature::Feature;
use super::oracle::{ESTIMATE_FIELDS, Oracle};
use super::scenario::{Outcome, Request, Scenario, ScenarioConfig, generate_scenario};
use crate::history::T0;
use crate::support::compare::{compare_values, get_items, index_estimates};
use crate::support::{Session, effort};

const SEED: u64 = 1;
/// Bounds the duration of a failing test.
const MAX_SHRINK_MILLISECONDS: u32 = 5000;

/// The error describes the first difference.
pub type CheckResult = Result<(), String>;

/// Checks `property` on `case_count` scenarios, times `BELIEFD_EFFORT`. On a failure, panics with
/// the smallest failing scenario that shrinking finds.
#[track_caller]
pub fn run_property(
    config: ScenarioConfig,
    case_count: usize,
    property: impl Fn(Scenario) -> CheckResult,
) {
    let mut runner = TestRunner::new(Config {
        cases: u32::try_from(case_count * effort()).unwrap(),
        rng_seed: RngSeed::Fixed(SEED),
        failure_persistence: None,
        max_shrink_iters: 100_000,
        max_shrink_time: MAX_SHRINK_MILLISECONDS,
        ..Config::default()
    });
    let strategy = generate_scenario(config);
    let result = runner.run(&strategy, |scenario| property(scenario).map_err(TestCaseError::fail));
    if let Err(error) = result {
        panic!("{error}");
    }
}

/// A query, with the key and the time that it asks about.
pub struct Query {
    pub line: Value,
    pub key_index: usize,
    /// Seconds after the start, or `None` for the key's clock.
    pub at: Option<f64>,
}

/// Returns a query of every node for each key, at its clock and at some earlier times.
pub fn build_queries(scenario: &Scenario) -> Vec<Query> {
    let nodes: Vec<&str> = scenario.model.nodes.iter().map(|node| node.name).collect();
    let mut queries = Vec::new();
    for (key_index, key) in KEYS.iter().enumerate() {
        let line = json!({"op": "query", "key": key, "nodes": nodes});
        queries.push(Query { line: line.clone(), key_index, at: None });
        for time in scenario.list_query_times(key_index) {
            let mut line = line.clone();
            line["at"] = json!(T0 as f64 + time);
            line["estimates"] = json!(false);
            queries.push(Query { line, key_index, at: Some(time) });
        }
    }
    queries
}

/// Returns the requests of `scenario`, followed by its queries.
pub fn list_input_lines(scenario: &Scenario) -> Vec<Value> {
    let requests = scenario.requests.iter().map(|request| request.line.clone());
    requests.chain(build_queries(scenario).into_iter().map(|query| query.line)).collect()
}

/// Creates the oracle of `scenario`.
///
/// The estimator of a pooled prior is not specified exactly, so the oracle has none. It takes those
/// priors from an engine that has received the corrected stream in timestamp order.
pub fn create_oracle(scenario: &Scenario) -> Oracle<'_> {
    let mut oracle = Oracle::new(&scenario.model, &scenario.logs);
    if scenario.model.has_feature(Feature::Pooled) {
        let mut events: Vec<_> = scenario.logs.iter().flat_map(|log| &log.events).collect();
        events.sort_by_key(|event| event.time);
        let mut session = Session::new(scenario.model.to_json());
        for event in events {
            session.send(event.to_json());
        }
        for query in build_queries(scenario).iter().filter(|query| query.at.is_none()) {
            let priors = index_estimates(&session.send(&query.line), &["prior"]);
            oracle.set_pooled_priors(query.key_index, priors);
        }
    }
    oracle
}

/// Sends the input of `scenario` to an engine with the model `model_json`, and checks the replies.
pub fn check_with_model(scenario: &Scenario, model_json: &Value) -> CheckResult {
    let mut session = Session::new(model_json);
    let replies: Vec<Value> =
        list_input_lines(scenario).iter().map(|line| session.send(line)).collect();
    check_replies(scenario, &replies)
}

pub fn check_scenario(scenario: Scenario) -> CheckResult {
    check_with_model(&scenario, &scenario.model.to_json())
}

/// Checks `replies`, which has one reply for each line of [`list_input_lines`].
pub fn check_replies(scenario: &Scenario, replies: &[Value]) -> CheckResult {
    let queries = build_queries(scenario);
    assert_eq!(replies.len(), scenario.requests.len() + queries.len(), "reply count");
    let (request_replies, query_replies) = replies.split_at(scenario.requests.len());
    for (request, reply) in scenario.requests.iter().zip(request_replies) {
        check_outcome(request, reply)?;
    }

    let oracle = create_oracle(scenario);
    for (query, reply) in queries.iter().zip(query_replies) {
        if !reply["error"].is_null() {
            return Err(format!("{} was rejected: {reply}", query.line));
        }
        if query.at.is_none() {
            check_estimates(&oracle, query, reply)?;
            check_active_alerts(&oracle, query, reply)?;
            check_alert_episodes(scenario, &oracle, query.key_index, replies)?;
        }
        if let Some(beliefs) = oracle.compute_beliefs(query.key_index, query.at) {
            compare_values(&format!("{} beliefs", query.line), &beliefs, &reply["beliefs"])?;
        }
    }
    Ok(())
}

/// Checks how `reply` classifies `request`. It does not need beliefs, so it may be `pending`.
pub fn check_outcome(request: &Request, reply: &Value) -> CheckResult {
    let is_accepted = reply["error"].is_null() && reply["duplicate"].is_null();
    let is_expected = match request.expected_outcome {
        Outcome::InOrder => is_accepted && reply["late"].is_null(),
        Outcome::Late => is_accepted && reply["late"] == true,
        Outcome::Duplicate => reply["duplicate"] == true,
        Outcome::Impossible => reply["error"]["code"] == "impossible",
        Outcome::Retracted { .. } | Outcome::Labelled => is_accepted,
    };
    if is_expected {
        Ok(())
    } else {
        Err(format!("{}: expected {:?}, got {reply}", request.line, request.expected_outcome))
    }
}

pub fn check_estimates(oracle: &Oracle, query: &Query, reply: &Value) -> CheckResult {
    let expected_rows = oracle.compute_estimates(query.key_index);
    let actual_rows = index_estimates(reply, &ESTIMATE_FIELDS);
    if expected_rows.len() != actual_rows.len() {
        return Err(format!("{}: expected {} rows in {reply}", query.line, expected_rows.len()));
    }
    for (row_name, expected_values) in expected_rows {
        let actual_row = actual_rows.get(&row_name).unwrap_or(&Value::Null);
        for (pointer, expected) in expected_values {
            let path = format!("key {}, row {row_name} {pointer}", KEYS[query.key_index]);
            compare_values(&path, &expected, actual_row.pointer(pointer).unwrap_or(&Value::Null))?;
        }
    }
    Ok(())
}

pub fn check_active_alerts(oracle: &Oracle, query: &Query, reply: &Value) -> CheckResult {
    let mut actual_names: Vec<&str> =
        get_items(&reply["active"]).iter().filter_map(|alert| alert["name"].as_str()).collect();
    actual_names.sort_unstable();
    let expected_names = oracle.list_active_alerts(query.key_index, query.at);
    compare_values(&format!("{} active", query.line), &json!(expected_names), &json!(actual_names))
}

/// Checks how often `replies` report each alert of the key `key_index` as raised.
///
/// Without late events and corrections, each episode is reported exactly once. Otherwise reported
/// episodes can merge or be invalidated, so an alert that has any must be reported at least once.
fn check_alert_episodes(
    scenario: &Scenario,
    oracle: &Oracle,
    key_index: usize,
    replies: &[Value],
) -> CheckResult {
    let mut report_counts = BTreeMap::<&str, usize>::new();
    for reply in replies.iter().filter(|reply| reply["key"] == KEYS[key_index]) {
        for alert in get_items(&reply["alerts"]).iter().filter(|alert| alert["state"] == "raised") {
            *report_counts.entry(alert["name"].as_str().unwrap()).or_default() += 1;
        }
    }
    let is_in_order = scenario.requests.iter().all(|request| {
        matches!(
            request.expected_outcome,
            Outcome::InOrder | Outcome::Duplicate | Outcome::Impossible
        )
    });
    for (name, episode_count) in oracle.count_alert_episodes(key_index) {
        let report_count = report_counts.get(name).copied().unwrap_or(0);
        let is_expected = if is_in_order {
            report_count == episode_count
        } else {
            report_count >= episode_count.min(1)
        };
        if !is_expected {
            return Err(format!(
                "key {}: alert {name} has {episode_count} episodes and {report_count} reports",
                KEYS[key_index]
            ));
        }
    }
    Ok(())
}
