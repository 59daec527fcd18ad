//! What a command's exit status is made from.

use crate::wire::Batch;

/// How many lines were answered, and how many of them with an error.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub lines: usize,
    pub rejected: usize,
}

impl Tally {
    pub fn add(&mut self, batch: &Batch) {
        self.rejected += batch.rejected();
        self.lines += batch.answered();
    }
}
