//! A cluster as an earlier release left it.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fleet::Fleet;
use crate::support::beliefd;
use crate::support::compare::{compare_replies, parse_lines};
use crate::support::programs::eventually;

const FIXTURE: &str = "tests/states/1-cluster";
/// A stopped cluster of format 2 that has applied `events.jsonl`. `replies.jsonl` has the replies
/// of one process of the same release to `later.jsonl`. These files must not change.
const FORMAT_2_FIXTURE: &str = "tests/states/2-cluster";
/// How long shared counts may take to reach the other partition.
const CONVERGENCE_TIMEOUT: Duration = Duration::from_secs(60);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[test]
#[ignore = "needs nats-server"]
fn the_snapshots_of_format_1_open_whole() {
    let read = |file: &str| std::fs::read(format!("{FIXTURE}/{file}")).unwrap();
    let fleet = Fleet::new(1, str::from_utf8(&read("model.toml")).unwrap());
    let records: Value = serde_json::from_slice(&read("records.json")).unwrap();
    fleet.worker(&["--nats-partitions", "2"]).stop();
    fleet.put_record("charter", &records["charter"]);
    for partition in ["0", "1"] {
        // The log that these snapshots cover is not part of the fixture.
        let mut record = records[partition].clone();
        ["covered", "answered", "output"].iter().for_each(|place| record[place] = json!(0));
        let snapshot = read(&format!("{partition}.snapshot"));
        fleet.put_object(record["snapshot"].as_str().unwrap(), &snapshot);
        fleet.put_record(partition, &record);
    }
    let events = String::from_utf8(read("events.jsonl")).unwrap();
    let keys = events.lines().map(|line| line.parse::<Value>().unwrap()["key"].clone());
    let keys =
        std::collections::BTreeSet::from_iter(keys.flat_map(|key| key.as_str().map(String::from)));
    assert!(keys.len() >= 3);

    // The second worker starts from what the first one wrote.
    for _life in 0..2 {
        let worker = fleet.worker(&[]);
        for key in &keys {
            let query = json!({"op": "query", "key": key}).to_string();
            let mut alone = beliefd(&["run", &fleet.model], events.clone() + &query).replies();
            let mut wanted = alone.pop().unwrap();
            eventually(&format!("{key} is as in one process"), || {
                let reply = fleet.request(&format!("query.{key}"), &query);
                wanted["seq"] = reply["seq"].clone();
                (reply == wanted).then_some(())
            });
            fleet.publish(key, &fastrand::u64(..).to_string(), "{}");
        }
        worker.stop();
    }
}

fn read_format_2_file(name: &str) -> Vec<u8> {
    std::fs::read(format!("{FORMAT_2_FIXTURE}/{name}")).unwrap()
}

fn read_format_2_text(name: &str) -> String {
    String::from_utf8(read_format_2_file(name)).unwrap()
}

/// Starts a NATS server that holds the records and objects of [`FORMAT_2_FIXTURE`].
fn restore_format_2_cluster() -> Fleet {
    let fleet = Fleet::new(1, &read_format_2_text("model.toml"));
    let records: Value = serde_json::from_str(&read_format_2_text("records.json")).unwrap();
    // The first worker creates the streams and buckets.
    fleet.worker(&["--nats-partitions", "2"]).stop();
    let model_name = records["charter"]["model"].as_str().unwrap();
    fleet.put_object(model_name, &read_format_2_file("model.object"));
    fleet.put_record("charter", &records["charter"]);
    for partition in ["0", "1"] {
        let mut record = records[partition].clone();
        // The log that the snapshot covers is not part of the fixture.
        for position in ["covered", "answered", "output"] {
            record[position] = json!(0);
        }
        let snapshot = read_format_2_file(&format!("{partition}.snapshot"));
        fleet.put_object(record["snapshot"].as_str().unwrap(), &snapshot);
        fleet.put_record(partition, &record);
    }
    fleet
}

fn is_read_only(request: &Value) -> bool {
    request["op"] == "query" || request["op"] == "history"
}

/// Repeats the read-only `request` until its reply matches `expected`, or panics at the timeout.
fn wait_for_reply(fleet: &Fleet, request: &Value, expected: &Value) {
    let subject = format!("query.{}", request["key"].as_str().unwrap());
    let deadline = Instant::now() + CONVERGENCE_TIMEOUT;
    loop {
        let mut actual = fleet.request(&subject, &request.to_string());
        // A cluster counts `seq` by partition.
        actual["seq"] = expected["seq"].clone();
        let Err(difference) = compare_replies(request, expected, &actual) else { return };
        assert!(Instant::now() < deadline, "{request}: {difference}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

#[test]
#[ignore = "needs nats-server"]
fn every_feature_of_format_2_snapshots_is_restored() {
    let fleet = restore_format_2_cluster();
    let requests = parse_lines(&read_format_2_text("later.jsonl"));
    let expected_replies = parse_lines(&read_format_2_text("replies.jsonl"));

    let worker = fleet.worker(&[]);
    for (index, request) in requests.iter().enumerate() {
        if is_read_only(request) {
            wait_for_reply(&fleet, request, &expected_replies[index]);
        } else {
            let key = request["key"].as_str().unwrap();
            fleet.publish(key, &index.to_string(), &request.to_string());
        }
    }
    worker.stop();

    // The second worker starts from the snapshots that the first one wrote.
    let worker = fleet.worker(&[]);
    let last_write_index = requests.iter().rposition(|request| !is_read_only(request)).unwrap();
    for index in last_write_index + 1..requests.len() {
        wait_for_reply(&fleet, &requests[index], &expected_replies[index]);
    }
    worker.stop();
}
