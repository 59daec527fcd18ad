//! Damaged events, tables and models. Nothing may panic, and every reply must be sound.

use std::path::PathBuf;

use beliefd::engine::Engine;
use beliefd::network::Network;
use beliefd::wire::{Dialect, Precision, Service};
use serde_json::Value;

use crate::support::mutants::mutants;

/// Each model in config/ that has a stream with this extension, and that stream.
fn examples(extension: &str) -> Vec<(String, Vec<u8>)> {
    let paths = ["config", "config/sources"].map(|folder| std::fs::read_dir(folder).unwrap());
    let pair = |path: PathBuf| {
        let model = std::fs::read_to_string(path.with_extension("toml")).ok()?;
        (path.extension()? == extension).then(|| (model, std::fs::read(path).unwrap()))
    };
    let found =
        Vec::from_iter(paths.into_iter().flatten().filter_map(|entry| pair(entry.unwrap().path())));
    assert!(!found.is_empty());
    found
}

/// The replies to a stream that arrives `size` bytes at a time, up to any fatal error.
fn answer(network: &Network, stream: &[u8], table: Option<Dialect>, size: usize) -> Vec<u8> {
    let (mut service, mut text) = (Service::new(Engine::new(network.clone())), Vec::new());
    service.engine_mut().set_time(std::time::Duration::from_secs(2_000_000_000));
    let mut open = service.stream(table, 2000, Precision::Double);
    for read in stream.chunks(size).chain([&[][..]]) {
        _ = service.feed(&mut open, read, &mut text);
    }
    text
}

/// Checks each reply, and returns them.
fn sound(text: &[u8]) -> Vec<Value> {
    let check = |line: &str| {
        // An echoed time is any valid JSON, which is more than a `Value` can hold.
        let fields: beliefd::network::Named<&serde_json::value::RawValue> =
            serde_json::from_str(line).expect(line);
        let reply = Value::from_iter(
            fields
                .0
                .iter()
                .map(|(name, raw)| (name.as_str(), raw.get().parse().unwrap_or(Value::Null))),
        );
        assert!(["seq", "error", "batch"].contains(&fields.0[0].0.as_str()), "{line}");
        for belief in reply["beliefs"].as_object().into_iter().flat_map(|nodes| nodes.values()) {
            let total: f64 =
                belief.as_object().unwrap().values().map(|p| p.as_f64().unwrap()).sum();
            assert!((total - 1.0).abs() < 1e-9, "{line}");
        }
        reply
    };
    str::from_utf8(text).unwrap().split_terminator('\n').map(check).collect()
}

#[test]
fn each_mangled_line_gets_one_reply_and_only_valid_json_is_taken() {
    for (model, stream) in examples("jsonl") {
        let network = beliefd::formats::parse(&model).unwrap();
        for stream in mutants(&stream, 600) {
            let text = answer(&network, &stream, None, 1 << 16);
            assert!(text == answer(&network, &stream, None, 7), "{}", stream.escape_ascii());
            let lines = stream.split(|&byte| byte == b'\n');
            let lines = lines.map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line));
            let lines = Vec::from_iter(lines.filter(|line| !line.trim_ascii().is_empty()));
            let replies = sound(&text);
            assert_eq!(replies.len(), lines.len());
            for (line, reply) in lines.into_iter().zip(replies) {
                let json = ["-nan", "nan", "-inf", "inf"]
                    .iter()
                    .fold(String::from_utf8_lossy(line).to_lowercase(), |json, word| {
                        json.replace(word, "0")
                    });
                let is_valid = [line, json.as_bytes()]
                    .iter()
                    .any(|json| serde_json::from_slice::<serde::de::IgnoredAny>(json).is_ok());
                assert!(
                    is_valid || reply["error"].is_object(),
                    "{}",
                    String::from_utf8_lossy(line)
                );
            }
        }
    }
}

#[test]
fn a_mangled_table_reads_the_same_however_it_arrives() {
    for (model, stream) in examples("csv") {
        let network = beliefd::formats::parse(&model).unwrap();
        for stream in mutants(&stream, 2000) {
            let [whole, slowly] =
                [1 << 16, 7].map(|size| answer(&network, &stream, Some(Dialect::default()), size));
            assert_eq!(sound(&whole), sound(&slowly), "{}", String::from_utf8_lossy(&stream));
        }
    }
}

#[test]
fn a_mangled_model_is_refused_or_works() {
    for (toml, stream) in examples("jsonl") {
        let spec = beliefd::formats::Source::new("model", &toml).spec().unwrap();
        let settings =
            Vec::from_iter(toml.lines().filter(|line| !line.starts_with('#'))).join("\n");
        for model in [settings, serde_json::to_string(&spec).unwrap()] {
            for model in mutants(model.as_bytes(), 300) {
                match beliefd::formats::parse(&String::from_utf8_lossy(&model)) {
                    Ok(network) => _ = sound(&answer(&network, &stream, None, 1 << 16)),
                    Err(error) => assert!(error.to_string().contains("model"), "{error}"),
                }
            }
        }
    }
}
