//! Bringing the bytes of any released version up to this one.

use super::format1;
use super::framing::Unreadable;

/// The version that this release writes.
pub const VERSION: u32 = 3;

type Upgrader = fn(&[u8]) -> Result<Vec<u8>, Unreadable>;

/// For each earlier version, from 1, what makes its bytes those of the next.
const UPGRADERS: [Upgrader; VERSION as usize - 1] = [format1::upgrade, upgrade_format2];

/// Format 3 only adds sections. The engine converts the histories of format 2 as it reads them, since
/// that needs the model.
fn upgrade_format2(bytes: &[u8]) -> Result<Vec<u8>, Unreadable> {
    Ok(bytes.into())
}

/// A snapshot of format 1 has no version, and starts with a number. This is too long to be one, so
/// neither release can take the other's snapshot for its own.
const MARK: [u8; 10] = [0xff; 10];

/// One whole run of a journal, in this release's format.
pub fn upgrade(version: u32, bytes: Vec<u8>) -> Result<Vec<u8>, Unreadable> {
    let upgraders = UPGRADERS.get((version as usize).wrapping_sub(1)..);
    let upgraders = upgraders.ok_or_else(|| Unreadable::Newer(format!("format {version}")))?;
    upgraders.iter().try_fold(bytes, |bytes, upgrader| upgrader(&bytes))
}

/// What a cluster's snapshot starts with, before its sections.
pub fn snapshot_header() -> Vec<u8> {
    [&MARK[..], &VERSION.to_le_bytes()].concat()
}

/// The sections of a snapshot of any version.
pub fn upgrade_snapshot(snapshot: &[u8]) -> Result<Vec<u8>, Unreadable> {
    match snapshot.strip_prefix(&MARK).and_then(|rest| rest.split_first_chunk()) {
        Some((version, sections)) => upgrade(u32::from_le_bytes(*version), sections.into()),
        None => upgrade(2, format1::upgrade_snapshot(snapshot)?),
    }
}
