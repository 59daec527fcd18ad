//! What a learning row's stored numbers mean.
//!
//! They are its family's data and, if the node has `seen` data that can fade, one more: the share
//! of that which is lost. So all zeros is always a row as the model starts it.

use smallvec::SmallVec;

use super::Node;
use crate::posterior::{normal, pool};

/// One row's data, with what it started from.
pub type Data = SmallVec<[f64; 16]>;

impl Node {
    /// How many numbers its family keeps for each row.
    #[inline(always)]
    pub(crate) fn cells(&self) -> usize {
        self.normal().map_or(self.width(), |node| normal::cells(node.follows.len()))
    }

    /// How many are stored. Counts that partitions add up have no share that is lost.
    #[inline(always)]
    pub(crate) fn stored_cells(&self) -> usize {
        self.cells()
            + usize::from(
                self.seen.is_some() && (!self.shared || self.timing().half_life.is_some()),
            )
    }

    /// How many the fleet keeps for each row: the shared data, or the pool's sums.
    pub(crate) fn fleet_cells(&self) -> usize {
        if self.pooled { pool::cells(self.width()) } else { self.stored_cells() }
    }

    /// Adds another partition's such numbers, or with a `sign` of −1 takes them back.
    pub(crate) fn add_for_fleet(&self, sums: &mut [f64], other: &[f64], sign: f64) {
        match self.pooled {
            true => sums.iter_mut().zip(other).for_each(|(sum, more)| *sum += sign * more),
            false => self.add_data(sums, other, sign),
        }
    }

    pub(crate) fn can_store_for_fleet(&self, prior: &[f64], stored: &[f64]) -> bool {
        match self.pooled {
            true => stored.len() == self.fleet_cells() && stored.iter().all(|sum| sum.abs() < 1e20),
            false => self.shared && self.can_store(prior, stored),
        }
    }

    /// Whether its stored numbers are plain counts, and all the data that there is.
    #[inline(always)]
    pub(crate) fn has_plain_data(&self) -> bool {
        self.seen.is_none() && !self.is_normal()
    }

    /// The data that a row starts with.
    pub(crate) fn seen(&self, row: usize) -> Option<&[f64]> {
        self.seen.as_ref().map(|seen| &seen[row * self.cells()..][..self.cells()])
    }

    /// All of a row's data, when each unit of what is stored is worth `worth`.
    pub(crate) fn data(&self, row: usize, stored: Option<&[f64]>, worth: f64) -> Data {
        let mut data = Data::from_elem(0.0, self.cells());
        self.write_data(row, stored, worth, &mut data);
        data
    }

    /// The same, in place of some zeros.
    #[inline]
    pub(crate) fn write_data(
        &self,
        row: usize,
        stored: Option<&[f64]>,
        worth: f64,
        data: &mut [f64],
    ) {
        let (cells, stored) =
            (data.len(), stored.filter(|stored| stored.iter().any(|&x| x != 0.0)));
        if let Some(stored) = stored {
            data.copy_from_slice(&stored[..cells]);
        }
        if worth != 1.0 {
            self.fade(data, worth);
        }
        if let Some(seen) = self.seen(row) {
            let left = stored
                .map_or(1.0, |stored| stored.get(cells).map_or(1.0, |lost| (1.0 - lost) * worth));
            self.add_data(data, seen, left);
        }
    }

    /// Makes each unit of some stored numbers worth `worth`.
    #[inline(always)]
    pub(crate) fn fade(&self, stored: &mut [f64], worth: f64) {
        let (data, lost) = stored.split_at_mut(self.cells());
        lost.iter_mut().for_each(|lost| *lost = (1.0 - (1.0 - *lost) * worth).max(0.0));
        match self.is_normal() {
            true => normal::fade(data, worth),
            false => data.iter_mut().for_each(|count| *count *= worth),
        }
    }

    /// Adds other data of a row, each unit of which is worth `worth`. If that is −1, it takes it back.
    pub(crate) fn add_data(&self, data: &mut [f64], other: &[f64], worth: f64) {
        match self.is_normal() {
            true => normal::merge(data, other, worth),
            false => data
                .iter_mut()
                .zip(other)
                .for_each(|(count, more)| *count = (*count + more * worth).max(0.0)),
        }
    }

    /// Whether some numbers could be stored for a row with this prior.
    pub(crate) fn can_store(&self, prior: &[f64], stored: &[f64]) -> bool {
        let is_count =
            |(&n, &prior): (&f64, &f64)| n == 0.0 || prior > 0.0 && (0.0..1e300).contains(&n);
        stored.len() == self.stored_cells() && {
            let (data, lost) = stored.split_at(self.cells());
            lost.iter().all(|lost| (0.0..=1.0).contains(lost))
                && if self.is_normal() {
                    normal::is_sound(data)
                } else {
                    data.iter().zip(prior).all(is_count)
                }
        }
    }
}
