//! No command writes into a file that it reads.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, ensure};

/// Refuses an input, or else stdin, that is by any name the file of an output, or else of stdout.
pub fn check_apart(input: Option<&Path>, output: Option<&Path>) -> Result<()> {
    let read = identity(input, io::stdin().as_fd());
    let name = |path: Option<&Path>, usual: &str| {
        path.map_or(usual.into(), |path| path.display().to_string())
    };
    ensure!(
        read.is_none() || read != identity(output, io::stdout().as_fd()),
        "{} is read, so {} cannot be written to the same file; write to another",
        name(input, "stdin"),
        name(output, "stdout"),
    );
    Ok(())
}

/// What tells a regular file from every other.
fn identity(path: Option<&Path>, stream: BorrowedFd) -> Option<(u64, u64)> {
    let metadata =
        path.map_or_else(|| File::from(stream.try_clone_to_owned()?).metadata(), Path::metadata);
    metadata.ok().filter(Metadata::is_file).map(|file| (file.dev(), file.ino()))
}
