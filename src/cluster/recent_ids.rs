//! The ids of a partition's latest messages, by which one that was stored twice is applied once.
//!
//! NATS keeps such a list too, but a server can be set to forget it sooner than a sender gives up.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use crate::hash::stable_hash;

/// How long after its first copy a message is known.
pub(super) const REMEMBERED: Duration = Duration::from_secs(120);

#[derive(Debug, Default)]
pub(super) struct RecentIds {
    /// The second and the digest of each, oldest first.
    list: VecDeque<(u64, u64)>,
    digests: HashSet<u64>,
}

impl RecentIds {
    pub fn new(list: Vec<(u64, u64)>) -> Self {
        Self { digests: list.iter().map(|(_, digest)| *digest).collect(), list: list.into() }
    }

    pub fn list(&self) -> Vec<(u64, u64)> {
        self.list.iter().copied().collect()
    }

    /// Notes a message by the log's clock, and says whether it has come before.
    pub fn is_repeat(&mut self, id: Option<&str>, now: Duration) -> bool {
        while let Some(&(second, digest)) = self.list.front()
            && second + REMEMBERED.as_secs() < now.as_secs()
        {
            self.digests.remove(&digest);
            self.list.pop_front();
        }
        let Some(digest) = id.filter(|id| !id.is_empty()).map(|id| stable_hash(id.as_bytes()))
        else {
            return false;
        };
        let is_new = self.digests.insert(digest);
        self.list.extend(is_new.then_some((now.as_secs(), digest)));
        !is_new
    }
}
