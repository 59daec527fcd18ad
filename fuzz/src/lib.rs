//! What the targets share: the repository's examples, and the checks on replies and state.

pub mod mutate;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use beliefd::fuzzing;
use beliefd::network::Network;
use beliefd::wire::{Dialect, Precision, Service};
use serde_json::value::RawValue;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Just after the events in tests/models.
pub const NOW: Duration = Duration::from_secs(1_700_000_000);

/// After every example's events.
pub const LATER: Duration = Duration::from_secs(2_000_000_000);

/// A model of the repository, with a few JSON lines for it if it has any.
pub struct Example {
    pub path: PathBuf,
    pub text: String,
    pub network: Network,
    pub lines: Vec<u8>,
}

pub static EXAMPLES: LazyLock<Vec<Example>> = LazyLock::new(|| {
    let folders = ["config", "config/sources", "tests/models"].map(|f| Path::new(ROOT).join(f));
    let folders = folders.into_iter().chain(files(&Path::new(ROOT).join("tests/states")));
    let example = |path: PathBuf| {
        let text = std::fs::read_to_string(&path).ok()?;
        let text = Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))).join("\n");
        let network = beliefd::formats::parse(&text).ok()?;
        let lines = head(&path.with_extension("jsonl"));
        let lines = lines.or_else(|| head(&path.with_file_name("events.jsonl")));
        Some(Example { path, text, network, lines: lines.unwrap_or_default() })
    };
    let paths = folders.flat_map(|folder| files(&folder));
    paths.filter(|path| path.extension() == Some("toml".as_ref())).filter_map(example).collect()
});

/// The example that an input's byte picks.
pub fn example(byte: u8) -> &'static Example {
    &EXAMPLES[usize::from(byte) % EXAMPLES.len()]
}

pub fn files(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    paths.sort();
    paths
}

/// The first lines of a file.
pub fn head(path: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(path).ok()?;
    Some(Vec::from_iter(bytes.split_inclusive(|&byte| byte == b'\n').take(24)).concat())
}

/// Adds an input to a target's corpus. libFuzzer reads that after the target's `init`.
pub fn seed(target: &str, parts: &[&[u8]]) {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let folder = Path::new(ROOT).join("fuzz/corpus").join(target);
    let name = BuildHasherDefault::<DefaultHasher>::new().hash_one(parts);
    std::fs::create_dir_all(&folder).unwrap();
    std::fs::write(folder.join(format!("seed-{name:x}")), parts.concat()).unwrap();
}

/// A service with no state, at this time.
pub fn fresh(network: &Network, now: Duration) -> Service {
    let mut service = fuzzing::restore(network.clone(), 2, &[]).unwrap();
    service.engine_mut().set_time(now);
    service
}

/// The checked replies to a stream that arrives `size` bytes at a time, up to any fatal error.
pub fn answer(service: &mut Service, bytes: &[u8], table: Option<Dialect>, size: usize) -> Vec<u8> {
    let (mut stream, mut replies) = (service.stream(table, 2000, Precision::Double), Vec::new());
    let mut pieces = bytes.chunks(size).chain([&[][..]]);
    _ = pieces.try_for_each(|piece| service.feed(&mut stream, piece, &mut replies));
    assert_sound(&replies);
    replies
}

/// Lets the clock of a live engine run on to `now`.
pub fn wait(service: &mut Service, now: Duration) {
    let mut updates = Vec::new();
    service.engine_mut().go_live();
    service.engine_mut().set_time(now);
    fuzzing::tick(service, &mut updates);
    assert_sound(&updates);
}

/// Each reply is a JSON object, and each belief sums to one.
fn assert_sound(replies: &[u8]) {
    for line in str::from_utf8(replies).unwrap().split_terminator('\n') {
        let reply: BTreeMap<String, &RawValue> = serde_json::from_str(line).expect(line);
        let beliefs: BTreeMap<String, BTreeMap<String, f64>> =
            serde_json::from_str(reply.get("beliefs").map_or("{}", |raw| raw.get())).expect(line);
        for belief in beliefs.values() {
            assert!((belief.values().sum::<f64>() - 1.0).abs() < 1e-6, "{line}");
        }
    }
}

/// What a service would store opens again, both from this journal and from a checkpoint.
pub fn assert_reopens(service: &mut Service, journal: &[&[u8]]) {
    let network = Network::clone(service.engine_mut().network());
    let changes = fuzzing::changes(service);
    fuzzing::restore(network.clone(), 2, &[journal, &[&changes]].concat()).unwrap();
    fuzzing::restore(network, 2, &[&fuzzing::checkpoint(service)]).unwrap();
}
