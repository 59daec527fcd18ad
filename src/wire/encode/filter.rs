//! Which updates are worth writing.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use crate::engine::{Report, Update};
use crate::text::Name;

/// Which updates are written. Errors and the replies to questions always are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Emit {
    /// One for each line.
    #[default]
    All,
    /// A key's first, and each in which a belief has moved enough or an alert has changed.
    Changes,
    /// Those in which an alert was raised or cleared.
    Alerts,
    None,
}

#[derive(Clone, Debug, Default)]
pub struct EmitFilter {
    pub(super) emit: Emit,
    least_change: f64,
    /// Each key's beliefs as last written, so that a slow drift adds up to a change.
    written: HashMap<Option<Name>, Vec<f32>>,
}

impl EmitFilter {
    /// Under [`Emit::Changes`], a probability must have moved by `least_change`.
    pub fn new(emit: Emit, least_change: f64) -> Self {
        Self { emit, least_change, written: HashMap::new() }
    }

    pub(super) fn passes_all(&self) -> bool {
        self.emit == Emit::All
    }

    pub(super) fn remembers(&self) -> bool {
        self.emit == Emit::Changes
    }

    /// Makes the key's next update its first.
    pub fn forget(&mut self, key: Option<&str>) {
        self.written.remove(&key.map(Name::from));
    }

    /// Whether an update is worth writing, which it is then taken to have been.
    pub fn passes(&mut self, key: Option<&str>, update: &Update, report: &Report) -> bool {
        if self.emit != Emit::Changes || update.pending {
            return self.emit == Emit::All
                || (self.emit == Emit::Alerts && !update.alerts.is_empty());
        }
        let beliefs =
            || report.beliefs(update.beliefs).flat_map(|(_, belief)| belief).map(|&p| p as f32);
        let entry = self.written.entry(key.map(Name::from));
        let (is_first, written) = (matches!(entry, Entry::Vacant(_)), entry.or_default());
        let least = self.least_change;
        let moved =
            |(now, &then): (f32, &f32)| now != then && f64::from((now - then).abs()) >= least;
        let is_new = is_first || written.len() != beliefs().count();
        let passes = is_new || !update.alerts.is_empty() || beliefs().zip(&*written).any(moved);
        if passes {
            written.clear();
            written.extend(beliefs());
        }
        passes
    }
}
