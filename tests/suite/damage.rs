//! A state file that a crash has left, and something else has then changed or holds.

use serde_json::json;

use crate::support::server::Server;
use crate::support::{Finished, Folder, assert_has, beliefd};

const COIN: &str = "config/coin.toml";

/// The state of a server that acknowledged three events, and was killed.
struct Killed {
    folder: Folder,
    file: String,
    bytes: Vec<u8>,
}

impl Killed {
    fn new() -> Self {
        let folder = Folder::new();
        let server =
            Server::start(&[COIN, "--state", &folder.path("state"), "--listen", "tcp:127.0.0.1:0"]);
        (0..3).for_each(|_| _ = server.connect().ask(json!({"coin": "heads"})));
        drop(server);
        let file = folder.path("state/state.redb");
        Self { bytes: std::fs::read(&file).unwrap(), folder, file }
    }

    fn run(&self) -> Finished {
        beliefd(&["run", COIN, "--state", &self.folder.path("state")], r#"{"coin":"tails"}"#)
    }

    /// Opens a changed copy. One that is refused must be left as it is.
    fn open(&self, change: impl FnOnce(&mut Vec<u8>)) -> Finished {
        let mut bytes = self.bytes.clone();
        change(&mut bytes);
        std::fs::write(&self.file, &bytes).unwrap();
        let export = beliefd(&["export", COIN, "--state", &self.folder.path("state")], "");
        assert!(std::fs::read(&self.file).unwrap() == bytes, "export changed it");
        let run = self.run();
        assert_eq!(export.status, run.status, "{}{}", export.stderr, run.stderr);
        match run.status {
            0 => assert_eq!([&run.replies()[0]["seq"], &self.run().replies()[0]["seq"]], [4, 5]),
            _ => assert!(std::fs::read(&self.file).unwrap() == bytes, "{}", run.stderr),
        }
        run
    }
}

#[test]
fn no_bit_of_the_flags_or_of_a_commit_number_loses_the_last_event() {
    let killed = Killed::new();
    for (byte, bit) in [9, 168, 296].into_iter().flat_map(|byte| (0..8).map(move |bit| (byte, bit)))
    {
        let run = killed.open(|bytes| bytes[byte] ^= 1 << bit);
        assert!(run.status == 0 || (byte, bit) != (9, 0), "{}", run.stderr);
    }
}

#[test]
fn a_file_that_is_cut_short_is_whole_or_left_as_it_is() {
    let killed = Killed::new();
    let pages = killed.bytes.len() / 4096;
    let cuts = (1..pages).step_by(pages.div_ceil(40)).chain(1..12);
    let refused =
        cuts.filter(|pages| killed.open(|bytes| bytes.truncate(4096 * pages)).status != 0);
    assert!(refused.count() > 0);
}

#[test]
fn state_that_is_held_or_newer_is_not_called_damaged() {
    let killed = Killed::new();
    let newer = killed.open(|bytes| [bytes[64], bytes[192]] = [4, 4]);
    killed.open(|_| ());
    let _other_program = redb::Database::open(&killed.file).unwrap();
    for (refused, cause) in [(newer, "newer"), (killed.run(), "in use")] {
        assert_has(&refused.stderr, &[cause]);
        assert!(
            !refused.stderr.contains("damaged") && !refused.stderr.contains("afresh"),
            "{}",
            refused.stderr
        );
    }
}

#[test]
fn a_backup_keeps_the_format_of_its_source() {
    let folder = Folder::new();
    std::fs::copy("tests/states/1/state.redb", folder.path("state.redb")).unwrap();
    assert_eq!(beliefd(&["backup", &folder.path(""), &folder.path("copy")], "").status, 0);
    let opened =
        beliefd(&["run", "tests/states/1/model.toml", "--state", &folder.path("copy")], "");
    assert_has(&opened.stderr, &["from format 1"]);
}
