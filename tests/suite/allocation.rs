//! Once its buffers have grown, the path from a line to its reply allocates nothing.

use beliefd::engine::Engine;
use beliefd::wire::{Precision, Service};

fn allocations(model: &str, events: &str) -> u64 {
    let mut service = Service::new(Engine::new(beliefd::formats::parse(model).unwrap()));
    let mut out = Vec::with_capacity(1 << 20);
    let mut rounds = || {
        for _ in 0..200 {
            service.answer(events.as_bytes(), Precision::Single, &mut out);
            assert!(out.split(|&byte| byte == b'\n').all(|reply| !reply.starts_with(b"{\"error")));
            out.clear();
        }
    };
    rounds();
    allocation_counter::measure(rounds).count_total
}

#[test]
fn observed_learning_with_labels_keys_and_loose_spellings() {
    let extra = r#"{"key": "hall",  "rssi": -70, "node": "door", "value": " OPEN"}"#;
    let events = format!("{}{extra}\n", include_str!("../../config/room.jsonl"));
    assert_eq!(allocations(include_str!("../../config/room.toml"), &events), 0);
}

#[test]
fn inferred_learning_with_virtual_evidence() {
    let events = include_str!("../../config/cat.jsonl").split_inclusive('\n').take(3);
    let events = String::from_iter(events) + "{\"fur\": [1, 2, 3, 4]}\n";
    assert_eq!(allocations(include_str!("../../config/cat.toml"), &events), 0);
}

#[test]
fn a_forgotten_key_leaves_nothing_behind_under_ttl() {
    let mut engine = Engine::new(
        beliefd::formats::parse("nodes.c = { states = ['h', 't'], ttl = '1d' }").unwrap(),
    );
    engine.go_live();
    let (mut service, mut out, mut keys) = (Service::new(engine), Vec::new(), 0..);
    let mut come_and_go = || {
        for key in keys.by_ref().take(10_000) {
            let lines =
                format!("{{\"key\":{key},\"c\":\"h\"}}\n{{\"key\":{key},\"op\":\"forget\"}}");
            out.clear();
            service.answer(lines.as_bytes(), Precision::Single, &mut out);
        }
    };
    come_and_go();
    assert!(allocation_counter::measure(come_and_go).bytes_current < 1000);
}

#[test]
fn normal_nodes_and_derived_inputs() {
    let model = "nodes.x = { family = 'normal', follows = ['load', 'previous(x)'] }
        nodes.fault.states = ['yes', 'no']
        nodes.heat = { parents = ['fault'], family = 'normal', mean = { yes = 9, no = 5 }, sd = 2 }
        nodes.jump = { parents = ['fault'], derive = 'abs(x - mean(x, 20))', edges = [1] }
        alerts.odd.surprise_over = 50";
    let event = |at: u32| format!("{{\"x\":{},\"load\":{},\"heat\":{at}}}\n", at * at % 7, at % 3);
    assert_eq!(allocations(model, &String::from_iter((0..10).map(event))), 0);
}
