//! The topics on which a broker may retain a raised alert.
//!
//! A topic is stored before the alert is published, and dropped once the broker has taken something
//! else on it. So a cleared alert can be put right after any crash, without asking the broker.

use std::collections::BTreeSet;

#[derive(Debug, Default)]
pub struct Published {
    pub raised: BTreeSet<String>,
    /// The topics that have come or gone since it was last stored, if anything stores it.
    pub changed: Option<Vec<String>>,
}

impl Published {
    pub fn set(&mut self, topic: &str, raised: bool) {
        let is_change =
            if raised { self.raised.insert(topic.into()) } else { self.raised.remove(topic) };
        if let Some(changed) = self.changed.as_mut().filter(|_| is_change) {
            changed.push(topic.into());
        }
    }
}
