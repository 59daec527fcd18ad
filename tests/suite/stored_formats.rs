//! What users have stored keeps opening, and what cannot be read is refused.

use redb::{ReadableTable, TableDefinition};

use crate::support::compare::{compare_replies, parse_lines};
use crate::support::{Finished, Folder, assert_has, beliefd, effort};

const JOURNAL: TableDefinition<u64, &[u8]> = TableDefinition::new("journal");

/// Each folder holds a state, with the replies that its writer gave to later lines. None may ever
/// be changed.
const FIXTURES: [&str; 4] = ["1", "1-count-per", "1-dwell", "2-dwell"];

/// States of formats 2 and 3. Those of format 2 together use every feature.
/// `events.jsonl` produced `state.redb`, and
/// `replies.jsonl` has the same release's replies to `later.jsonl`. These files must not change.
const FEATURE_FIXTURES: [&str; 12] = [
    "2-alerts",
    "2-count-per",
    "2-derived",
    "2-hidden-state",
    "2-latest",
    "2-per-event",
    "2-retention",
    "3-alerts",
    "3-count-per",
    "3-derived",
    "3-hidden-state",
    "3-pending",
];

struct Copy {
    folder: Folder,
    fixture: String,
}

impl Copy {
    fn of(name: &str) -> Self {
        let (folder, fixture) = (Folder::new(), format!("tests/states/{name}"));
        std::fs::copy(format!("{fixture}/state.redb"), folder.path("state.redb")).unwrap();
        Self { folder, fixture }
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(format!("{}/{file}", self.fixture)).unwrap()
    }

    fn run(&self, state: &str, lines: &str) -> Finished {
        let model = format!("{}/model.toml", self.fixture);
        beliefd(&["run", &model, "--state", &self.folder.path(state)], lines)
    }

    /// Changes the journal's last entry, under the database's own checksums.
    fn edit(&self, edit: impl FnOnce(&mut Vec<u8>)) {
        let database = redb::Database::open(self.folder.path("state.redb")).unwrap();
        let transaction = database.begin_write().unwrap();
        let mut journal = transaction.open_table(JOURNAL).unwrap();
        let last = journal.last().unwrap().map(|(at, bytes)| (at.value(), bytes.value().to_vec()));
        let (at, mut bytes) = last.unwrap();
        edit(&mut bytes);
        journal.insert(at, &bytes[..]).unwrap();
        drop(journal);
        transaction.commit().unwrap();
    }
}

#[test]
fn the_state_of_every_format_opens_whole() {
    for copy in FIXTURES.map(Copy::of) {
        let backup = ["backup", &copy.folder.path(""), &copy.folder.path("backup")];
        assert_eq!(beliefd(&backup, "").status, 0);
        for state in ["", "backup"] {
            // The first line is answered from the old format, and the rest from what that wrote.
            let later = copy.read("later.jsonl");
            let (first, rest) = later.split_once('\n').unwrap();
            let replies = copy.run(state, first).stdout + &copy.run(state, rest).stdout;
            // The releases that gave those replies did not have this field.
            let replies = replies.replace(r#","expired":true"#, "");
            assert_eq!(replies, copy.read("replies.jsonl"), "{}", copy.fixture);
        }
    }
}

/// Sends the `later.jsonl` of `fixture` to a copy of its state, with a restart after the first
/// `restart_index` lines, and returns a description of each reply that differs from the stored one.
fn find_reply_mismatches(fixture: &str, restart_index: usize) -> Vec<String> {
    let copy = Copy::of(fixture);
    let requests = parse_lines(&copy.read("later.jsonl"));
    let expected_replies = parse_lines(&copy.read("replies.jsonl"));
    let mut actual_replies = Vec::new();
    for batch in [&requests[..restart_index], &requests[restart_index..]] {
        let input: String = batch.iter().map(|request| format!("{request}\n")).collect();
        let run = copy.run("", &input);
        assert!(run.status < 2, "{fixture}: exit status {}: {}", run.status, run.stderr);
        actual_replies.extend(run.replies());
    }
    assert_eq!(actual_replies.len(), expected_replies.len(), "{fixture}: reply count");

    let mut mismatches = Vec::new();
    for (index, request) in requests.iter().enumerate() {
        let comparison = compare_replies(request, &expected_replies[index], &actual_replies[index]);
        if let Err(difference) = comparison {
            mismatches.push(format!("{fixture}, line {}, {request}: {difference}", index + 1));
        }
    }
    mismatches
}

#[test]
fn every_feature_fixture_is_restored() {
    let mut mismatches = Vec::new();
    for fixture in FEATURE_FIXTURES {
        let line_count = Copy::of(fixture).read("later.jsonl").lines().count();
        // The first process reads the fixture, and the second reads what the first one wrote.
        for restart_index in [1, line_count - 1] {
            mismatches.extend(find_reply_mismatches(fixture, restart_index));
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

#[test]
fn a_section_of_a_later_release_is_not_called_damage() {
    let copy = Copy::of("2-dwell");
    copy.edit(|bytes| bytes.extend([2, 120, 0]));
    let run = copy.run("", "");
    assert_eq!(run.status, 2);
    assert_has(&run.stderr, &["a section of kind 120", "newer beliefd"]);
}

#[test]
fn mangled_sections_are_refused_or_harmless() {
    let mut refused = 0;
    for seed in 0..160 * effort() {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let copy = Copy::of(FIXTURES[seed % FIXTURES.len()]);
        copy.edit(|bytes| {
            let at = random.usize(..bytes.len());
            bytes[at] = [0, 0x7f, 0xff, bytes[at] ^ 1, random.u8(..)][random.usize(..5)];
        });
        let run = copy.run("", &copy.read("later.jsonl"));
        assert!(run.status <= 2 && !run.stderr.contains("panicked"), "{seed}: {}", run.stderr);
        assert!(!run.stdout.contains("NaN") && !run.stdout.contains(":inf"), "{seed}");
        refused += usize::from(run.status == 2);
    }
    assert!(refused > 20, "only {refused} were refused");
}
