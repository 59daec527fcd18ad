//! The data of learning rows, without their priors.

use std::ops::Range;

use foldhash::HashMap;

use super::guard::RowGuard;
use super::observation::{Observation, Observations, RowId};
use super::sparse::{Item, SparseMap};
use super::update::{Batch, RowMut, add_count};
use crate::network::{Nanos, Node};

#[derive(Clone, Debug)]
struct LearnedRow {
    id: RowId,
    cells: Range<u32>,
    gained_at: Nanos,
}

impl LearnedRow {
    #[inline]
    fn cell_range(&self) -> Range<usize> {
        self.cells.start as usize..self.cells.end as usize
    }
}

impl Item for LearnedRow {
    #[inline]
    fn id(&self) -> u64 {
        pack_row_id(self.id)
    }

    /// The guess is right where each node has one row.
    #[inline]
    fn guess_index(first_id: u64, id: u64) -> usize {
        (id.wrapping_sub(first_id) >> 32) as usize
    }
}

/// One word is much quicker to compare than a pair.
#[inline]
fn pack_row_id((node, row): RowId) -> u64 {
    u64::from(node.0) << 32 | u64::from(row)
}

/// What one key, or all keys together, have counted. Only rows that have had data take memory.
#[derive(Clone, Debug, Default)]
pub struct Counts {
    rows: SparseMap<LearnedRow>,
    data: Vec<f64>,
    guards: Option<Box<HashMap<RowId, RowGuard>>>,
}

impl Counts {
    pub const EMPTY: Self = Self { rows: SparseMap::EMPTY, data: Vec::new(), guards: None };

    pub fn rows(&self) -> impl ExactSizeIterator<Item = RowId> {
        self.rows.items().iter().map(|row| row.id)
    }

    /// Loads a value from each end of its buffers, for prefetching.
    #[inline]
    pub fn touch_buffers(&self) -> impl Sized + use<> {
        let rows = self.rows.items();
        let ids = [rows.first(), rows.last()].map(|row| row.map(|row| row.id));
        (ids, self.data.first().copied(), self.data.last().copied())
    }

    /// A row's stored numbers, and the time from which they decay.
    #[inline]
    pub fn get(&self, id: RowId) -> Option<(&[f64], Nanos)> {
        let row = self.rows.get(pack_row_id(id))?;
        Some((&self.data[row.cell_range()], row.gained_at))
    }

    /// The same for a key whose present is `now`. See [`RowBeforeJump`](super::RowBeforeJump).
    #[inline]
    pub fn get_at(&self, id: RowId, now: Nanos) -> Option<(&[f64], Nanos)> {
        let (data, gained_at) = self.get(id)?;
        if now < gained_at
            && let Some(RowGuard { before_jump: Some(before), .. }) = self.get_guard(id)
            && now < before.jump_time
        {
            return Some((&before.data, before.gained_at));
        }
        Some((data, gained_at))
    }

    /// Each row whose numbers are not all zero, with those numbers and their time.
    pub fn iter(&self) -> impl Iterator<Item = (RowId, &[f64], Nanos)> {
        let rows = self.rows.items().iter();
        let rows = rows.map(|row| (row.id, &self.data[row.cell_range()], row.gained_at));
        rows.filter(|(_, data, _)| data.iter().any(|&number| number != 0.0))
    }

    /// A row's numbers and time, which start as `cell_count` zeros.
    #[inline]
    pub fn get_or_insert(&mut self, id: RowId, cell_count: usize) -> (&mut [f64], &mut Nanos) {
        let row = self.rows.get_or_insert(pack_row_id(id), || {
            let start = self.data.len();
            if start + cell_count > self.data.capacity() {
                self.data.reserve_exact(cell_count + start / 4);
            }
            self.data.resize(start + cell_count, 0.0);
            LearnedRow { id, cells: start as u32..self.data.len() as u32, gained_at: 0 }
        });
        (&mut self.data[row.cell_range()], &mut row.gained_at)
    }

    /// Replaces a row, and drops its guard.
    pub fn set(&mut self, id: RowId, data: &[f64], gained_at: Nanos) {
        let (old_data, old_time) = self.get_or_insert(id, data.len());
        old_data.copy_from_slice(data);
        *old_time = gained_at;
        self.take_guard(id);
    }

    pub fn get_guard(&self, id: RowId) -> Option<&RowGuard> {
        self.guards.as_ref()?.get(&id)
    }

    pub fn set_guard(&mut self, id: RowId, guard: RowGuard) {
        if !guard.is_empty() {
            self.guards.get_or_insert_default().insert(id, guard);
        }
    }

    fn take_guard(&mut self, id: RowId) -> RowGuard {
        self.guards.as_mut().and_then(|guards| guards.remove(&id)).unwrap_or_default()
    }

    /// Adds observations of one row of `node`. They lie in `buffer`, and have the same `time`.
    #[inline]
    pub fn add_observations(&mut self, node: &Node, list: &[Observation], buffer: &Observations) {
        let id = list[0].row;
        if node.is_normal() || node.timing().half_life.is_some() {
            let mut guard = self.take_guard(id);
            let (data, gained_at) = self.get_or_insert(id, node.stored_cells());
            RowMut { data, gained_at }.add_guarded(node, &mut guard, Batch { list, buffer });
            self.set_guard(id, guard);
        } else {
            let (data, _) = self.get_or_insert(id, node.stored_cells());
            for observation in list {
                add_count(&mut data[observation.state], observation.weight);
            }
        }
    }

    /// Dates a row from `time` if that is earlier than its own, by undoing the decay in between.
    pub fn rewind_decay(&mut self, node: &Node, id: RowId, time: Nanos) {
        let mut guard = self.take_guard(id);
        let (data, gained_at) = self.get_or_insert(id, node.stored_cells());
        RowMut { data, gained_at }.rewind_decay(node, &mut guard.partitions, time);
        self.set_guard(id, guard);
    }
}
