//! Every key's state, by name and by id.

use std::hash::{BuildHasher, RandomState};
use std::hint::black_box;

use hashbrown::HashTable;
use slab::Slab;

use super::state::KeyState;
use crate::text::Name;

/// A key's index in the table. It stays the same for as long as the key exists.
pub type KeyId = u32;

/// Where events that have no key go.
pub const KEYLESS: KeyId = 0;

/// With fewer keys than this, they all stay in the processor's cache.
const MIN_KEYS_TO_PREFETCH: usize = 1 << 9;

#[derive(Debug)]
pub struct KeyTable {
    all: Slab<(Name, KeyState)>,
    /// Every id is below this.
    end: KeyId,
    /// Each entry keeps its hash, so that growing the table visits no key.
    index: HashTable<(u32, KeyId)>,
    /// Keys come from outside, so this is SipHash under a random key.
    hasher: RandomState,
    /// The keys that the next events are expected to have, the last first.
    expected: Vec<KeyId>,
}

/// The table takes its bucket from the low bits and its tag from the high ones.
fn spread_hash(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl KeyTable {
    /// A table that has only the state of the events with no key.
    pub fn new(keyless: KeyState) -> Self {
        let mut all = Slab::new();
        all.insert((Name::default(), keyless));
        Self {
            all,
            end: KEYLESS + 1,
            index: HashTable::new(),
            hasher: RandomState::new(),
            expected: Vec::new(),
        }
    }

    /// How many have a name.
    pub fn count(&self) -> usize {
        self.index.len()
    }

    /// The ids that are in use, from `first` up.
    pub fn ids(&self, first: KeyId) -> impl Iterator<Item = KeyId> {
        (first..self.end).filter(|&id| self.contains(id))
    }

    pub fn contains(&self, id: KeyId) -> bool {
        self.all.contains(id as usize)
    }

    pub fn get_name(&self, id: KeyId) -> Option<&str> {
        (id != KEYLESS).then(|| self.all[id as usize].0.as_str())
    }

    pub fn find(&self, name: Option<&str>) -> Option<KeyId> {
        let Some(name) = name else { return Some(KEYLESS) };
        let hash = self.hasher.hash_one(name) as u32;
        let same = |&(other, id): &(u32, KeyId)| other == hash && self.all[id as usize].0 == name;
        self.index.find(spread_hash(hash), same).map(|(_, id)| *id)
    }

    /// The same for an event. One that was prefetched needs no second hash.
    #[inline]
    pub fn find_next(&mut self, name: Option<&str>) -> Option<KeyId> {
        let Some(text) = name else { return Some(KEYLESS) };
        let has_name = |&id: &KeyId| {
            id != KEYLESS && self.all.get(id as usize).is_some_and(|key| key.0 == text)
        };
        self.expected.pop().filter(has_name).or_else(|| self.find(name))
    }

    /// Reads the memory of the next events' keys in passes whose loads do not depend on each other,
    /// so that the processor waits for them all at once, and not for each in turn when its event comes.
    pub fn prefetch<'a>(&mut self, names: impl Iterator<Item = &'a str>) {
        self.expected.clear();
        if self.count() < MIN_KEYS_TO_PREFETCH {
            return;
        }
        self.expected.extend(names.map(|name| self.hasher.hash_one(name) as u32));
        for slot in &mut self.expected {
            let entry = self.index.find(spread_hash(*slot), |(hash, _)| hash == slot);
            *slot = entry.map_or(KEYLESS, |(_, id)| *id);
        }
        let keys = || self.expected.iter().map(|&id| &self.all[id as usize]);
        for (name, state) in keys() {
            black_box((name.len(), state.stream.clock, state.stream.last_timer, state.last_event));
        }
        for (_, state) in keys() {
            black_box((state.stream.touch_record(), state.counts().rows().len()));
            black_box(
                state.history.as_ref().map(|history| (history.estimate_bytes(), history.horizon)),
            );
        }
        for (_, state) in keys() {
            let tail = state.history.as_ref().map(|history| history.tail());
            black_box(tail.map(|tail| (tail.start, tail.bytes().last().copied())));
            black_box(state.counts().touch_buffers());
        }
        self.expected.reverse();
    }

    /// Adds a key that is not yet here.
    pub fn insert(&mut self, name: &str, state: KeyState) -> KeyId {
        let hash = self.hasher.hash_one(name) as u32;
        let id = self.all.insert((name.into(), state)) as KeyId;
        self.index.insert_unique(spread_hash(hash), (hash, id), |(hash, _)| spread_hash(*hash));
        self.end = self.end.max(id + 1);
        id
    }

    pub fn remove(&mut self, id: KeyId) -> Name {
        let (name, _) = self.all.remove(id as usize);
        let hash = self.hasher.hash_one(name.as_str()) as u32;
        let entry = self.index.find_entry(spread_hash(hash), |(_, other)| *other == id);
        entry.expect("every key is indexed").remove();
        name
    }
}

impl std::ops::Index<KeyId> for KeyTable {
    type Output = KeyState;

    fn index(&self, id: KeyId) -> &KeyState {
        &self.all[id as usize].1
    }
}

/// For a key that has no workspace yet, or for the parts that a workspace does not reflect.
impl std::ops::IndexMut<KeyId> for KeyTable {
    fn index_mut(&mut self, id: KeyId) -> &mut KeyState {
        &mut self.all[id as usize].1
    }
}
