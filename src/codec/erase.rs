//! Taking what is said of forgotten keys out of a journal.

use std::collections::{HashMap, HashSet};

use super::framing::Unreadable;
use crate::section::Section;

/// Whether a run of sections forgets a key. Those that do come first in their run.
pub fn has_forgotten(mut run: &[u8]) -> bool {
    matches!(Section::take(&mut run), Ok(Section::Forgotten { .. }))
}

/// What a whole journal says has gone.
#[derive(Debug, Default)]
pub struct Erasure {
    /// Each forgotten key, with the last run that forgot it.
    forgotten: HashMap<String, usize>,
    /// The topics of raised alerts and the changes that wait for a webhook, as they are at its end.
    /// Any others go too, since they name keys.
    topics: HashSet<String>,
    waiting: HashSet<u64>,
}

impl Erasure {
    /// Call it for every run, by its number, before [`erase`](Self::erase).
    pub fn note(&mut self, number: usize, mut run: &[u8]) {
        while let Ok(section) = Section::take(&mut run) {
            match section {
                Section::Forgotten { key } => _ = self.forgotten.insert(key.into(), number),
                Section::Published { topic, raised: true } => _ = self.topics.insert(topic.into()),
                Section::Published { topic, raised: false } => _ = self.topics.remove(topic),
                Section::Notifications { whole, queued, gone } => {
                    if whole {
                        self.waiting.clear();
                    }
                    for id in &gone {
                        self.waiting.remove(id);
                    }
                    self.waiting.extend(queued.iter().map(|(id, _)| id));
                }
                _ => {}
            }
        }
    }

    /// Whether some alert is still on its way out, and so may yet name a forgotten key.
    pub fn leaves_alerts(&self) -> bool {
        !(self.topics.is_empty() && self.waiting.is_empty())
    }

    /// A run without the sections about keys that were forgotten since.
    pub fn erase(&self, number: usize, mut run: &[u8]) -> Result<Vec<u8>, Unreadable> {
        let is_gone =
            |key: &str| self.forgotten.get(key).is_some_and(|&forgotten| number < forgotten);
        let (mut kept, mut key_is_gone) = (Vec::with_capacity(run.len()), false);
        while !run.is_empty() {
            let start = run;
            let goes = match Section::take(&mut run)? {
                Section::Forgotten { .. } => true,
                Section::Tombstone { key, .. } => is_gone(key),
                Section::Key { name, .. } => {
                    key_is_gone = name.is_some_and(is_gone);
                    key_is_gone
                }
                Section::Published { topic, .. } => !self.topics.contains(topic),
                Section::Notifications { whole, mut queued, gone } => {
                    queued.retain(|(id, _)| self.waiting.contains(id));
                    Section::Notifications { whole, queued, gone }.put(&mut kept);
                    true
                }
                Section::Totals { .. }
                | Section::SharedRow(_)
                | Section::SharedRowGuard(_)
                | Section::Receipts { .. }
                | Section::Listening { .. } => false,
                _ => key_is_gone,
            };
            if !goes {
                kept.extend_from_slice(&start[..start.len() - run.len()]);
            }
        }
        Ok(kept)
    }
}
