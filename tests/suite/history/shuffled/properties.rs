//! The properties of each feature, on short streams in one process.
//!
//! An `in_order` test has no late events and no corrections. If it fails, the forward rules of the
//! engine and of the oracle disagree. If only `late` or `retracted` fails, the result depends on
//! arrival order.

use serde_json::json;

use super::check::{
    build_queries, check_active_alerts, check_scenario, create_oracle, run_property,
};
use super::feature::Feature::{self, *};
use super::feature::{BASIC_FEATURES, CORRECTION_FEATURES, LEARNING_FEATURES, TIMED_FEATURES};
use super::scenario::{Outcome, ScenarioConfig};
use super::stream::ArrivalOrder::{self, Backlog, Delayed, Reversed, Timestamp};
use crate::support::Session;
use crate::support::compare::compare_values;

const CASE_COUNT: usize = 32;
const LATE_ORDERS: &[ArrivalOrder] = &[Delayed(200), Delayed(100_000), Reversed, Backlog];
const ALL_ORDERS: &[ArrivalOrder] = &[Timestamp, Delayed(200), Delayed(100_000), Reversed, Backlog];

/// Configures scenarios that have `required_features` and some of [`BASIC_FEATURES`].
fn create_config(required_features: &[Feature], arrival_orders: &[ArrivalOrder]) -> ScenarioConfig {
    ScenarioConfig {
        required_features: required_features.to_vec(),
        optional_features: BASIC_FEATURES.to_vec(),
        arrival_orders: arrival_orders.to_vec(),
        step_count: 1..=60,
    }
}

/// Defines a module with the three tests of each list of features.
macro_rules! define_feature_tests {
    ($($module:ident: [$($feature:ident),*],)*) => {$(
        mod $module {
            use super::*;

            #[test]
            fn in_order() {
                let config = create_config(&[$($feature),*], &[Timestamp]);
                run_property(config, CASE_COUNT, check_scenario);
            }

            #[test]
            fn late() {
                let config = create_config(&[$($feature),*], LATE_ORDERS);
                run_property(config, CASE_COUNT, check_scenario);
            }

            #[test]
            fn retracted() {
                let config = create_config(&[Retraction, $($feature),*], ALL_ORDERS);
                run_property(config, CASE_COUNT, check_scenario);
            }
        }
    )*};
}

define_feature_tests! {
    basic_features: [],
    per_event: [PerEvent],
    count_per: [CountPer, Ttl],
    equal_timestamps: [EqualTimestamps],
    half_life: [HalfLife],
    pooled: [Pooled],
    conflicts: [Zeros],
    sequence: [Sequence],
    label_intervals: [LabelIntervals],
    many_nodes: [ManyNodes],
    derive: [Derive],
    derive_split_fields: [SplitFields],
    derive_memory: [Memory],
    derive_since: [Since],
    derive_previous_label: [PreviousLabel],
    normal: [Normal],
    normal_half_life: [Normal, HalfLife],
    normal_without_prior: [NormalWithoutPrior],
    normal_follows_field: [FollowsField],
    normal_follows_previous: [FollowsPrevious],
    dwell: [Dwell],
    dwell_alerts: [Dwell, BeliefAlert, HoldAlert],
    belief_alert: [BeliefAlert],
    hold_alert: [HoldAlert],
    silent_alert: [SilentAlert],
    stuck_alert: [StuckAlert],
}

#[test]
fn feature_combinations_in_order() {
    let optional_features = [BASIC_FEATURES, LEARNING_FEATURES, TIMED_FEATURES].concat();
    let config = ScenarioConfig { optional_features, ..create_config(&[], &[Timestamp]) };
    run_property(config, 8 * CASE_COUNT, check_scenario);
}

#[test]
fn feature_combinations_in_any_order() {
    let optional_features =
        [BASIC_FEATURES, LEARNING_FEATURES, TIMED_FEATURES, CORRECTION_FEATURES].concat();
    let config = ScenarioConfig { optional_features, ..create_config(&[], ALL_ORDERS) };
    run_property(config, 8 * CASE_COUNT, check_scenario);
}

#[test]
fn range_retraction_excludes_its_end() {
    run_property(create_config(&[RangeRetraction], ALL_ORDERS), 2 * CASE_COUNT, check_scenario);
}

#[test]
fn label_operation_replaces_labels_and_is_idempotent() {
    let mut config = create_config(&[LabelOperation], ALL_ORDERS);
    config.optional_features.extend([LabelIntervals, Retraction, Normal]);
    run_property(config, 2 * CASE_COUNT, check_scenario);
}

#[test]
fn retracted_outliers_do_not_affect_estimates() {
    let mut config = create_config(&[Outliers], ALL_ORDERS);
    config.optional_features.extend([NormalWithoutPrior, FollowsPrevious, HalfLife]);
    run_property(config, 2 * CASE_COUNT, check_scenario);
}

#[test]
fn retraction_reports_affected_events() {
    run_property(create_config(&[RangeRetraction], ALL_ORDERS), CASE_COUNT, |scenario| {
        let mut session = Session::new(scenario.model.to_json());
        for request in &scenario.requests {
            let reply = session.send(&request.line);
            if let Outcome::Retracted { affected_events } = request.expected_outcome {
                let path = format!("{} affected_events", request.line);
                compare_values(&path, &json!(affected_events), &reply["affected_events"])?;
            }
        }
        Ok(())
    });
}

#[test]
fn past_queries_list_the_alerts_that_were_active() {
    let mut config = create_config(&[BeliefAlert, HoldAlert, SilentAlert, StuckAlert], ALL_ORDERS);
    config.optional_features.extend([Dwell, Retraction]);
    run_property(config, 2 * CASE_COUNT, |scenario| {
        let mut session = Session::new(scenario.model.to_json());
        for request in &scenario.requests {
            session.send(&request.line);
        }
        let oracle = create_oracle(&scenario);
        for query in build_queries(&scenario) {
            check_active_alerts(&oracle, &query, &session.send(&query.line))?;
        }
        Ok(())
    });
}
