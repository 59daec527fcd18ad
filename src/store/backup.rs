//! Copying stored state to a new state directory.

use std::path::Path;

use anyhow::{Result, ensure};

use super::read::{Stored, exists, unreadable};
use super::{directory, write};

/// Copies one moment of the state in `source` to `target`, which must have none. The copy keeps the
/// format, so the release that wrote the state can open it.
pub fn backup(source: &Path, target: &Path) -> Result<()> {
    let stored = Stored::open(source, false)?;
    ensure!(!exists(target), "{} already has state; back up to a new directory", target.display());
    let _lock = directory::lock(target)?;
    write::create(
        target,
        stored.version,
        stored.entries().map_err(|error| unreadable(source, &error))?,
    )
}
