//! The sequence numbers of keys that a numbered line has forgotten.
//!
//! Without these, a producer that sent its last lines again would bring such a key back, and teach
//! the shared counts twice. A resend reaches only so far back, so only the latest are kept.

use std::collections::{BTreeMap, HashMap};

use crate::text::Name;

const MAX_TOMBSTONES: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Tombstones {
    /// Each key's sequence number, and the `seq` of the line that left it.
    by_key: HashMap<Name, (u64, u64)>,
    by_age: BTreeMap<u64, Name>,
}

impl Tombstones {
    /// A key's sequence number and `seq`.
    pub fn get(&self, key: &str) -> Option<(u64, u64)> {
        self.by_key.get(key).copied()
    }

    pub fn insert(&mut self, key: &str, sequence: u64, seq: u64) {
        self.remove(key);
        self.by_key.insert(key.into(), (sequence, seq));
        self.by_age.insert(seq, key.into());
        if self.by_age.len() > MAX_TOMBSTONES {
            self.by_age.pop_first().map(|(_, oldest)| self.by_key.remove(&oldest));
        }
    }

    pub fn remove(&mut self, key: &str) {
        self.by_key.remove(key).map(|(_, seq)| self.by_age.remove(&seq));
    }

    /// The keys, oldest first.
    pub fn keys(&self) -> impl Iterator<Item = &Name> {
        self.by_age.values()
    }
}
