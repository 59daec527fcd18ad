//! What a live engine keeps across keys, so that neither a tick nor a list of alerts needs a scan.

use std::collections::BTreeSet;

use super::table::KeyId;
use crate::network::Nanos;

/// When each key may next have an update to give. A time that is put off stays as it was, since
/// most are put off many times before they come up.
#[derive(Debug, Default)]
pub struct Timers {
    queue: BTreeSet<(Nanos, KeyId)>,
    by_key: Vec<Nanos>,
}

impl Timers {
    pub fn set(&mut self, id: KeyId, due: Nanos) {
        if self.by_key.get(id as usize).is_none_or(|&queued| due < queued) {
            self.remove(id);
            self.by_key.resize(self.by_key.len().max(id as usize + 1), Nanos::MAX);
            self.by_key[id as usize] = due;
            self.queue.insert((due, id));
        }
    }

    pub fn remove(&mut self, id: KeyId) {
        if let Some(queued) = self.by_key.get_mut(id as usize) {
            self.queue.remove(&(std::mem::replace(queued, Nanos::MAX), id));
        }
    }

    pub fn first(&self) -> Option<(Nanos, KeyId)> {
        self.queue.first().copied()
    }
}

/// For each alert, the keys for which it is raised.
#[derive(Debug, Default)]
pub struct RaisedKeys(pub Vec<BTreeSet<KeyId>>);

impl RaisedKeys {
    /// Lists a key under each alert whose index satisfies `is_raised`, and under no other.
    pub fn update_key(&mut self, id: KeyId, is_raised: impl Fn(usize) -> bool) {
        for (index, keys) in self.0.iter_mut().enumerate() {
            if is_raised(index) {
                keys.insert(id);
            } else {
                keys.remove(&id);
            }
        }
    }
}
