//! The rollback mode: after each event, the key is rolled back to its latest checkpoints and stepped
//! forwards again, which must give the state that it had.

use serde_json::{Value, json};

use super::Engine;
use crate::engine::context::{KeyContext, Pass};
use crate::engine::log::History;
use crate::engine::replay::{EntryRunner, with_checkpoint};
use crate::wire::{Precision, Service};

const START_SECONDS: u64 = 1_700_000_000;
const EVENT_COUNT: u64 = 200;

/// Asserts that each of the last `segment_count` segments leads from its checkpoint to the next
/// one, or to the present state.
fn assert_checkpoints_agree(key: &mut KeyContext, history: &History, segment_count: usize) {
    let layout = key.layout;
    for index in history.segment_count().saturating_sub(segment_count)..history.segment_count() {
        let expected = match history.segments_from(index).nth(1) {
            Some(next_segment) => next_segment.load_checkpoint(layout),
            None => key.stream().clone(),
        };
        let segment = history.get_segment(index);
        let actual = with_checkpoint(key, segment, Pass::Seek, |key| {
            let mut runner = EntryRunner::default();
            for entry in segment.entries() {
                runner.follow_entry(key, entry);
            }
            key.stream().clone()
        });
        assert!(actual.has_converged_with(&expected, layout), "{actual:?}\n{expected:?}");
    }
}

/// Sends random events that are up to `max_delay_seconds` late, and rolls back after each.
fn run_with_rollbacks(model: &Value, max_delay_seconds: u64) {
    let network = crate::formats::parse(&model.to_string()).unwrap();
    let mut service = Service::new(Engine::new(network));
    let mut random = fastrand::Rng::with_seed(max_delay_seconds);
    for index in 0..EVENT_COUNT {
        let time = START_SECONDS + 20 * index - random.u64(..=max_delay_seconds);
        let line = match random.u8(..6) {
            0 => json!({"time": time, "fault": random.bool()}),
            1 => json!({"time": time, "speed": null}),
            2 => json!({"time": time, "torque": random.u8(..4)}),
            _ => json!({"time": time, "speed": random.u8(..4), "torque": random.u8(..4)}),
        };
        let mut reply = Vec::new();
        service.answer(line.to_string().as_bytes(), Precision::Single, &mut reply);
        let reply: Value = serde_json::from_slice(&reply).unwrap();
        assert!(reply["error"].is_null(), "{line}: {reply}");

        let segment_count = if max_delay_seconds == 0 { 2 } else { usize::MAX };
        let checked = service.engine_mut().store.with_any_key(None, |key| {
            key.read_history(|key, history| assert_checkpoints_agree(key, history, segment_count))
        });
        assert!(checked.is_some(), "the key has no history");
    }
}

/// A label over two sensors with fixed tables, with `patches` set by JSON pointer to the parent.
fn create_model(patches: &[(&str, &str, Value)]) -> Value {
    let table = json!({"yes": [0.2, 0.8], "no": [0.7, 0.3]});
    let sensor = json!({"parents": ["fault"], "edges": [1.5], "table": table});
    let fault = json!({"states": ["yes", "no"], "table": [0.3, 0.7], "label": true});
    let mut model = json!({
        "watch": ["fault"],
        "nodes": {"fault": fault, "speed": sensor, "torque": sensor},
        "alerts": {"faulty": {"node": "fault", "state": "yes", "raise": 0.6}},
    });
    for (parent, name, value) in patches {
        model.pointer_mut(parent).unwrap()[name] = value.clone();
    }
    model
}

#[test]
fn rollback_after_each_event_restores_the_same_state() {
    let derived = json!({"parents": ["fault"], "edges": [2], "derive": "previous(torque) * speed"});
    let models = [
        create_model(&[]),
        create_model(&[("", "readings", json!("per_event"))]),
        create_model(&[("", "strength", json!(10))]),
        create_model(&[("", "strength", json!(10)), ("", "count_per", json!("1m"))]),
        create_model(&[("/nodes/speed", "ttl", json!("30s"))]),
        create_model(&[
            ("", "readings", json!("per_event")),
            ("/nodes/fault", "dwell", json!("5m")),
        ]),
        create_model(&[("/nodes", "power", derived)]),
    ];
    for model in &models {
        for max_delay_seconds in [0, 100, 3000] {
            run_with_rollbacks(model, max_delay_seconds);
        }
    }
}
