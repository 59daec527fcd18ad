//! A byte each for the model and the format, and then stored bytes. What opens is given events.

#![no_main]

use std::path::Path;

use beliefd::fuzzing;
use beliefd_fuzz::{EXAMPLES, LATER, NOW, answer, example, files, fresh, head, seed, wait};
use redb::{ReadableDatabase, ReadableTable, TableDefinition};

/// The format of a cluster's snapshot, which names its own version.
const SNAPSHOT: u8 = 0;

/// The version and the journal of a state.
fn stored(path: &Path) -> (u8, Vec<u8>) {
    let database = redb::ReadOnlyDatabase::open(path).unwrap();
    let transaction = database.begin_read().unwrap();
    let meta = transaction.open_table(TableDefinition::<&str, &str>::new("meta")).unwrap();
    let journal = transaction.open_table(TableDefinition::<u64, &[u8]>::new("journal")).unwrap();
    let version = meta.get("version").unwrap().unwrap().value().parse().unwrap();
    (version, journal.iter().unwrap().flat_map(|run| run.unwrap().1.value().to_vec()).collect())
}

fn seeds() {
    for (index, example) in (0..).zip(&*EXAMPLES) {
        let mut service = fresh(&example.network, LATER);
        for line in example.lines.split_inclusive(|&byte| byte == b'\n').take(9) {
            answer(&mut service, line, None, usize::MAX);
        }
        seed("state", &[&[index, 2], &fuzzing::changes(&mut service)]);
        seed("state", &[&[index, 2], &fuzzing::checkpoint(&service)]);
        for path in files(example.path.parent().unwrap()) {
            let (format, bytes) = match path.extension().and_then(|end| end.to_str()) {
                Some("redb") => stored(&path),
                Some("snapshot") => (SNAPSHOT, std::fs::read(path).unwrap()),
                _ => continue,
            };
            seed("state", &[&[index, format], &bytes]);
        }
    }
}

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| {
    let [model, format, ref bytes @ ..] = *input else { return };
    let example = example(model);
    let restore = |version, run: &[u8]| fuzzing::restore(example.network.clone(), version, &[run]);
    let opened = match format % 3 {
        SNAPSHOT => fuzzing::snapshot_sections(bytes).and_then(|run| restore(2, &run)),
        version => restore(version.into(), bytes),
    };
    let Ok(mut service) = opened else { return };
    service.engine_mut().set_time(if format / 3 % 2 == 0 { LATER } else { NOW });
    let later = head(&example.path.with_file_name("later.jsonl")).unwrap_or_default();
    answer(&mut service, &[&later[..], &example.lines].concat(), None, usize::MAX);
    wait(&mut service, LATER * 2);
    fuzzing::checkpoint(&service);
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    beliefd_fuzz::mutate::sections(data, size, most, seed, 2)
});
