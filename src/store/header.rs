//! The few bytes of a redb file that no checksum covers, as redb's design document gives them.
//!
//! The header has two commit slots, and one bit says which is current. If that bit is damaged, redb
//! opens the commit before the last without a word.

use std::fs::File;
use std::os::unix::fs::FileExt;

/// Where the flags are. The lowest picks the slot.
pub const FLAGS: u64 = 9;
const SLOTS: [usize; 2] = [64, 192];
/// Where in a slot its commit's number is. The slot starts with the version of the file format.
const COMMIT: usize = 104;
const FORMAT: u8 = 3;

pub struct Header([u8; 320]);

impl Header {
    /// `None` if this is no redb file, which redb will say in its own way.
    pub fn read(file: &File) -> Option<Self> {
        let mut bytes = [0; _];
        file.read_exact_at(&mut bytes, 0).ok()?;
        bytes.starts_with(b"redb").then_some(Self(bytes))
    }

    /// How many of the two slots are in a later file format.
    pub fn newer_slots(&self) -> usize {
        SLOTS.iter().filter(|&&slot| self.0[slot] > FORMAT).count()
    }

    /// The flags that pick the other slot, if that has the later commit. Either the bit is damaged,
    /// or a crash cut that commit short. Both ways it is right to take it, if its pages are whole.
    pub fn flags_for_later_commit(&self) -> Option<u8> {
        let commits = SLOTS.map(|slot| {
            self.0[slot + COMMIT..].first_chunk().map(|bytes| u64::from_le_bytes(*bytes))
        });
        let flags = self.0[FLAGS as usize];
        let current = usize::from(flags & 1);
        (commits[1 - current] > commits[current]).then_some(flags ^ 1)
    }
}
