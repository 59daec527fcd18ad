//! Reading stored state, whether or not another process is writing it.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use redb::{ConcurrencyMode, DatabaseError, ReadableDatabase, StorageBackend, StorageError};

use super::JournalEntry;
use super::database::{JOURNAL, META, NODES, builder};
use super::directory::{self, database};
use super::header::{FLAGS, Header};
use super::overlay::Overlay;
use crate::codec::{self, Unreadable};
use crate::network::ModelSpec;

pub fn exists(directory: &Path) -> bool {
    !matches!(database(directory).symlink_metadata(), Err(e) if e.kind() == std::io::ErrorKind::NotFound)
}

/// Says why the state cannot be read. Only damage is called so.
pub(super) fn unreadable(directory: &Path, cause: &anyhow::Error) -> anyhow::Error {
    let path = database(directory).display().to_string();
    let storage = cause.downcast_ref().or(match cause.downcast_ref() {
        Some(DatabaseError::Storage(error)) => Some(error),
        _ => None,
    });
    match (cause.downcast_ref(), cause.downcast_ref(), storage) {
        (Some(Unreadable::Newer(_)), ..) => {
            anyhow!("cannot read the state in {path}: {cause}; use a newer beliefd")
        }
        (_, Some(DatabaseError::DatabaseAlreadyOpen | DatabaseError::LockProtocolMismatch), _) => {
            directory::in_use(directory)
        }
        (.., Some(StorageError::Io(error))) if error.raw_os_error().is_some() => {
            anyhow!("cannot read the state in {path}: {error}")
        }
        _ => anyhow!(
            "the state in {path} is damaged, and was left as it is: {cause:#}; restore a backup, or \
             move it away to start afresh"
        ),
    }
}

pub(super) struct Stored {
    database: Box<dyn ReadableDatabase>,
    pub version: u32,
    /// What the header's flags must be set to, for a writer to find the commit that was read.
    pub flags: Option<u8>,
    _lock: Option<File>,
}

impl Stored {
    /// Checks every page's checksum, and the version. It writes nothing. `is_locked` says that this
    /// process holds the directory.
    pub fn open(directory: &Path, is_locked: bool) -> Result<Self> {
        let path = database(directory);
        ensure!(exists(directory), "there is no state in {}", directory.display());
        let shown = path.display();
        let header =
            Header::read(&File::open(&path).with_context(|| format!("cannot read {shown}"))?);
        match header.as_ref().map_or(0, Header::newer_slots) {
            0 => {}
            1 => bail!(
                "the state in {shown} is damaged or has a newer redb's format; restore a backup, or use a newer beliefd"
            ),
            _ => bail!("the state in {shown} has a newer redb's format; use a newer beliefd"),
        }

        // Beside a writer, the later commit is simply one that is under way.
        let later = header.and_then(|header| header.flags_for_later_commit());
        let lock = || if is_locked { Ok(None) } else { directory::lock_to_read(directory) };
        let opened = builder().set_check_integrity_on_open(true).open_read_only(&path);
        let rolled_forward = later.and_then(|_| {
            // The other commit also seems later if it is the current one's number that is damaged.
            let (lock, _) = (lock().ok()?, recovered(&path, None).ok()?);
            Some((lock, recovered(&path, later).ok()?))
        });
        let (database, flags, _lock) = match (opened, rolled_forward) {
            (Err(DatabaseError::DatabaseAlreadyOpen), _) => {
                return Err(directory::in_use(directory));
            }
            (_, Some((lock, found))) => (Ok(found), later, lock),
            // Its writer was killed.
            (Err(DatabaseError::RepairAborted), None) => {
                lock().map(|lock| (recovered(&path, None), None, lock))?
            }
            (opened, None) => {
                (opened.map(|found| Box::new(found) as _).map_err(Into::into), None, None)
            }
        };
        let with_version = || {
            let database = database?;
            let version = database.begin_read()?.open_table(META)?.get_owned("version")?;
            let version = version.context("it has no version")?.value().parse()?;
            codec::upgrade(version, Vec::new())?;
            Ok(Self { database, version, flags, _lock })
        };
        with_version().map_err(|error| unreadable(directory, &error))
    }

    /// The model of a state that has had events, and that no process is using.
    pub fn unused_model(directory: &Path) -> Option<ModelSpec> {
        let _lock = directory::lock_to_read(directory).ok()?;
        let stored = Self::open(directory, true).ok()?;
        let mut entries = stored.entries().ok()?;
        match (entries.next()?, entries.next()?) {
            (Ok(JournalEntry::Model(spec)), _) => Some(*spec),
            _ => None,
        }
    }

    pub fn entries(&self) -> Result<impl Iterator<Item = Result<JournalEntry>>> {
        entries_of(&*self.database)
    }
}

/// The model, then the added nodes, then the sections, all from one commit.
pub(super) fn entries_of(
    database: &dyn ReadableDatabase,
) -> Result<impl Iterator<Item = Result<JournalEntry>>> {
    let transaction = database.begin_read()?;
    let model = transaction.open_table(META)?.get_owned("model")?.context("it has no model")?;
    let model = JournalEntry::Model(serde_json::from_str(model.value())?);
    let nodes = transaction.open_table(NODES)?.range_owned(..)?;
    let nodes = nodes.map(|entry| Ok(JournalEntry::Node(serde_json::from_str(entry?.1.value())?)));
    let sections = transaction.open_table(JOURNAL)?.range_owned(..)?;
    let sections = sections.map(|entry| Ok(JournalEntry::Sections(entry?.1.value().into())));
    Ok([Ok(model)].into_iter().chain(nodes).chain(sections))
}

/// The database as it would be after recovery, with the header's `flags` replaced if there are some.
fn recovered(path: &Path, flags: Option<u8>) -> Result<Box<dyn ReadableDatabase>> {
    let overlay = Overlay::new(File::open(path)?)?;
    flags.map_or(Ok(()), |flags| overlay.write(FLAGS, &[flags])).map_err(StorageError::from)?;
    let mut builder = builder();
    builder
        .set_concurrency_mode(ConcurrencyMode::ExclusiveWriter)
        .set_check_integrity_on_open(true);
    Ok(Box::new(builder.create_with_backend(overlay)?))
}
