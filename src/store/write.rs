//! Committing entries to the database.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use redb::backends::FileBackend;
use redb::{Database, ReadableDatabase, ReadableTable, ReadableTableMetadata, WriteTransaction};

use super::JournalEntry;
use super::database::{JOURNAL, META, NODES, builder, writing};
use super::directory::{database, private_file};
use super::header::FLAGS;
use super::read::entries_of;
use super::unsynced::Unsynced;
use crate::codec::{Erasure, VERSION};

/// The most outdated entries that one commit removes, so that none takes long.
const REMOVALS: u64 = 256;
/// An erasure copies the file, so the next waits this many times as long as it took.
const ERASURE_PAUSE: u32 = 50;

/// What a reply promises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Durability {
    /// Its event is on disk and synced.
    #[default]
    Synced,
    /// Its event is with the operating system: safe from a crash, but not from a power cut.
    Unsynced,
}

#[derive(Debug)]
pub struct Store {
    database: Database,
    file: File,
    directory: PathBuf,
    positions: Positions,
    durability: Durability,
    /// The earliest time for the next erasure.
    next_erasure: Instant,
    /// The last one left alerts that were still on their way out, so a stop is to bring another.
    erases_again: bool,
    _lock: File,
}

/// Positions in the journal.
#[derive(Debug, Default)]
struct Positions {
    first: u64,
    /// Entries before this are outdated by a whole checkpoint.
    needed: u64,
    checkpoint_start: u64,
    next: u64,
    /// Whether the file may still have something of a forgotten key.
    owes_erasure: bool,
}

impl Store {
    /// Opens the database, once its header has any `flags` that reading found it to need.
    pub(super) fn open(
        directory: &Path,
        lock: File,
        durability: Durability,
        flags: Option<u8>,
    ) -> Result<Self> {
        writing(directory, || {
            if let Some(flags) = flags {
                private_file(&database(directory), false)?.write_all_at(&[flags], FLAGS)?;
            }
            let database = connect(directory, durability)?;
            let journal = database.begin_read()?.open_table(JOURNAL)?;
            let first = journal.first()?.map_or(0, |(place, _)| place.value());
            let positions =
                Positions { first, next: first + journal.len()?, ..Positions::default() };
            let file = File::open(super::directory::database(directory))?;
            let (directory, next_erasure) = (directory.into(), Instant::now());
            Ok(Self {
                database,
                file,
                directory,
                positions,
                durability,
                next_erasure,
                erases_again: false,
                _lock: lock,
            })
        })
    }

    /// Stores all of `entries` or none. After an error the store must not be used again.
    pub fn commit(&mut self, entries: impl IntoIterator<Item = JournalEntry>) -> Result<()> {
        self.try_commit(entries.into_iter().map(Ok))
    }

    /// Like [`commit`](Self::commit), but aborts the transaction if `entries` yields an error.
    /// Entries are consumed one at a time, and redb writes uncommitted pages to the file when its
    /// cache is full, so memory use does not grow with the size of the entries in the transaction.
    pub fn try_commit(
        &mut self,
        entries: impl IntoIterator<Item = Result<JournalEntry>>,
    ) -> Result<()> {
        writing(&self.directory, || {
            // Writing to a file that has been deleted would succeed, and keep nothing.
            ensure!(self.file.metadata()?.nlink() > 0, "it has been deleted");
            let transaction = self.database.begin_write()?;
            for entry in entries {
                self.positions.write(&transaction, entry?)?;
            }
            let Positions { first, needed, .. } = &mut self.positions;
            if first < needed {
                *first = (*first + REMOVALS).min(*needed);
                transaction.open_table(JOURNAL)?.retain_in(..*first, |_, _| false)?;
            }
            Ok(transaction.commit()?)
        })
    }

    /// How long until [`clean_up`](Self::clean_up) has something to do, if it will.
    pub fn next_clean_up(&self) -> Option<Duration> {
        let erasure = || self.next_erasure.saturating_duration_since(Instant::now());
        self.has_garbage().then_some(Duration::ZERO).or(self.positions.owes_erasure.then(erasure))
    }

    /// Removes some outdated entries, and forgotten keys if that is due.
    pub fn clean_up(&mut self) -> Result<()> {
        if self.has_garbage() {
            self.commit([])?;
        }
        self.erase_if_due()
    }

    pub fn erase_if_due(&mut self) -> Result<()> {
        match self.positions.owes_erasure && self.next_erasure <= Instant::now() {
            true => self.erase(),
            false => Ok(()),
        }
    }

    /// Puts a copy without the forgotten keys in the file's place, since free pages keep their bytes.
    fn erase(&mut self) -> Result<()> {
        let (start, mut erasure) = (Instant::now(), Erasure::default());
        for (number, entry) in entries_of(&self.database)?.enumerate() {
            if let JournalEntry::Sections(run) = entry? {
                erasure.note(number, &run);
            }
        }
        let entries = entries_of(&self.database)?.enumerate().map(|(number, entry)| match entry? {
            JournalEntry::Sections(run) => Ok(JournalEntry::Sections(erasure.erase(number, &run)?)),
            other => Ok(other),
        });
        create(&self.directory, VERSION, entries)?;
        let (new, file) = writing(&self.directory, || {
            Ok((connect(&self.directory, self.durability)?, File::open(database(&self.directory))?))
        })?;
        (self.database, self.file) = (new, file);
        // The copy's entries are numbered from zero.
        let Positions { first, needed, checkpoint_start, next, .. } = self.positions;
        let [needed, checkpoint_start, next] =
            [needed, checkpoint_start, next].map(|p| p.saturating_sub(first));
        self.positions = Positions { needed, checkpoint_start, next, ..Positions::default() };
        self.erases_again = erasure.leaves_alerts();
        self.next_erasure = Instant::now() + ERASURE_PAUSE * start.elapsed();
        Ok(())
    }

    /// Whether a commit, even of nothing, would remove outdated entries.
    fn has_garbage(&self) -> bool {
        self.positions.first < self.positions.needed
    }

    /// Closes the database and syncs it, whatever the durability.
    pub fn close(mut self) -> Result<()> {
        while self.has_garbage() {
            self.commit([])?;
        }
        if self.positions.owes_erasure || self.erases_again {
            self.erase()?;
        }
        writing(&self.directory, || {
            self.database.close()?;
            Ok(self.file.sync_all()?)
        })
    }
}

impl Positions {
    fn write(&mut self, transaction: &WriteTransaction, entry: JournalEntry) -> Result<()> {
        match entry {
            JournalEntry::Model(spec) => {
                let mut meta = transaction.open_table(META)?;
                meta.insert("version", VERSION.to_string().as_str())?;
                meta.insert("model", serde_json::to_string(&spec)?.as_str())?;
                transaction.open_table(NODES)?.retain(|_, _| false)?;
                transaction.open_table(JOURNAL)?.retain(|_, _| false)?;
                *self = Self { owes_erasure: self.owes_erasure, ..Self::default() };
            }
            JournalEntry::Node(node) => {
                let mut nodes = transaction.open_table(NODES)?;
                nodes.insert(nodes.len()?, serde_json::to_string(&node)?.as_str())?;
            }
            JournalEntry::Sections(sections) => {
                transaction.open_table(JOURNAL)?.insert(self.next, sections.as_slice())?;
                self.next += 1;
            }
            JournalEntry::CheckpointStart => self.checkpoint_start = self.next,
            JournalEntry::Erase => self.owes_erasure = true,
            JournalEntry::CheckpointEnd => self.needed = self.checkpoint_start,
        }
        Ok(())
    }
}

fn connect(directory: &Path, durability: Durability) -> Result<Database> {
    Ok(match durability {
        Durability::Synced => builder().open(database(directory))?,
        Durability::Unsynced => builder()
            .create_with_backend(Unsynced::new(private_file(&database(directory), false)?))?,
    })
}

/// Makes a new database under another name and then renames it, so that a crash leaves it whole or
/// absent. A `state.redb` that cannot be read is therefore always damage.
pub(super) fn create(
    directory: &Path,
    version: u32,
    entries: impl IntoIterator<Item = Result<JournalEntry>>,
) -> Result<()> {
    writing(directory, || {
        let draft = directory.join("state.new");
        let new = builder().create_with_backend(FileBackend::new(private_file(&draft, true)?))?;
        let (transaction, mut positions) = (new.begin_write()?, Positions::default());
        for entry in entries {
            positions.write(&transaction, entry?)?;
        }
        transaction.open_table(META)?.insert("version", version.to_string().as_str())?;
        transaction.commit()?;
        new.close()?;
        std::fs::rename(draft, database(directory))?;
        for folder in
            directory.canonicalize()?.ancestors().filter_map(|path| File::open(path).ok()).take(3)
        {
            folder.sync_all()?;
        }
        Ok(())
    })
}
