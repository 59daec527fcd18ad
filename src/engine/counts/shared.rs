//! The counts that all keys learn into.

use std::collections::VecDeque;

use super::observation::RowId;
use super::table::Counts;

/// An observation touches no other key. Each workspace stores the version that its tables reflect,
/// and catches up from the change log when it is next used.
#[derive(Debug, Default)]
pub struct SharedCounts {
    counts: Counts,
    version: u64,
    /// The rows that the latest versions changed. Once it is as long as the list of learned rows,
    /// that list is the quicker way to catch up, so it grows no longer.
    change_log: VecDeque<RowId>,
}

impl SharedCounts {
    pub fn counts(&self) -> &Counts {
        &self.counts
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// The counts, for a change to `row` alone.
    pub fn modify_row(&mut self, row: RowId) -> &mut Counts {
        if self.change_log.len() > self.counts.rows().len() {
            self.change_log.pop_front();
        }
        self.change_log.push_back(row);
        self.version += 1;
        &mut self.counts
    }

    /// Visits at least the rows that have changed since `version`.
    pub fn visit_changed_rows(&self, version: u64, visit: impl FnMut(RowId)) {
        match (self.change_log.len() as u64).checked_sub(self.version - version) {
            Some(start) => self.change_log.range(start as usize..).copied().for_each(visit),
            None => self.counts.rows().for_each(visit),
        }
    }
}
