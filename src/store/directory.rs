//! Where state lives, and who may use it.

use std::fs::{DirBuilder, File, Permissions, TryLockError};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::database::writing;

pub(super) fn database(directory: &Path) -> PathBuf {
    directory.join("state.redb")
}

/// Opens a file that only its owner can read, creating it if need be.
pub(super) fn private_file(path: &Path, truncate: bool) -> std::io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(truncate).mode(0o600).open(path)
}

/// Makes the directory if need be, and holds it until the file that is returned is closed.
pub(super) fn lock(directory: &Path) -> Result<File> {
    let lock = writing(directory, || {
        DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        // A directory that holds other things keeps its mode, and the files are private anyway.
        // So does one that is somebody else's, such as a mounted volume.
        if directory.read_dir()?.next().is_none() {
            _ = std::fs::set_permissions(directory, Permissions::from_mode(0o700));
        }
        Ok(private_file(&directory.join("lock"), false)?)
    })?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(in_use(directory)),
        Err(TryLockError::Error(error)) => writing(directory, || Err(error.into())),
    }
}

/// Keeps writers out until the file that is returned is closed, unless one is in already.
pub(super) fn lock_to_read(directory: &Path) -> Result<Option<File>> {
    let lock = File::open(directory.join("lock")).ok();
    match lock.as_ref().map(File::try_lock_shared) {
        Some(Err(TryLockError::WouldBlock)) => Err(in_use(directory)),
        _ => Ok(lock),
    }
}

pub(super) fn in_use(directory: &Path) -> anyhow::Error {
    anyhow!(
        "the state in {} is in use by another process; stop that one, or use another directory",
        directory.display()
    )
}
