//! One flat store for every message, table and likelihood.
//!
//! A slot is a *floor* followed by its values, none above one. The floor is a lower bound on the
//! values that are not zero, so the product of some floors bounds every product of their values,
//! and shows beforehand whether `f64` will do. A floor of zero marks a wide vector, whose values
//! are mantissas with their exponents alongside.

use std::borrow::Cow;

use super::weight::{NARROW_FLOOR, Weight};

/// Where a vector lies in the store.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Slot {
    at: u32,
    len: u32,
}

impl Slot {
    /// Reserves `count` adjacent slots of `len` values at `end`, and returns the first.
    pub fn reserve(end: &mut usize, len: usize, count: usize) -> Self {
        let first = Self { at: *end as u32, len: len as u32 };
        *end += (len + 1) * count;
        first
    }

    /// The same slot, for a caller that knows its length at compile time.
    #[inline(always)]
    pub fn of_len(self, len: usize) -> Self {
        debug_assert_eq!(len, self.len());
        Self { len: len as u32, ..self }
    }

    /// A later one of the slots that were reserved together.
    #[inline]
    pub fn nth(self, index: usize) -> Self {
        Self { at: self.at + index as u32 * (self.len + 1), len: self.len }
    }

    #[inline]
    pub fn len(self) -> usize {
        self.len as usize
    }

    #[inline]
    fn values(self) -> std::ops::Range<usize> {
        self.at as usize + 1..self.at as usize + 1 + self.len()
    }
}

#[derive(Debug)]
pub(super) struct Vectors {
    values: Vec<f64>,
    /// Written only for wide vectors, so most of its pages are never touched.
    exponents: Vec<i64>,
}

impl Vectors {
    /// A store in which every vector is all ones.
    pub fn new(size: usize) -> Self {
        Self { values: vec![1.0; size], exponents: vec![0; size] }
    }

    #[inline]
    pub fn floor(&self, slot: Slot) -> f64 {
        self.values[slot.at as usize]
    }

    /// The stored values, which are the numbers themselves unless the vector is wide.
    #[inline]
    pub fn values(&self, slot: Slot) -> &[f64] {
        &self.values[slot.values()]
    }

    #[inline]
    pub fn read<T: Weight>(&self, slot: Slot) -> impl Iterator<Item = T> {
        T::read(self.values(slot), &self.exponents[slot.values()])
    }

    #[inline(always)]
    pub fn slice<T: Weight>(&self, slot: Slot) -> Cow<'_, [T]> {
        T::slice(self.values(slot), &self.exponents[slot.values()])
    }

    /// Overwrites part of a table, from cell `first`. Its floor only ever falls.
    #[inline]
    pub fn write_cells(&mut self, slot: Slot, first: usize, cells: impl Iterator<Item = f64>) {
        let mut floor = self.floor(slot);
        for (stored, cell) in self.values[slot.values()][first..].iter_mut().zip(cells) {
            // Adding zero turns −0 into 0.
            *stored = cell + 0.0;
            floor = lower::<false>(floor, cell);
        }
        self.values[slot.at as usize] = floor;
    }

    /// Stores `vector` scaled so that its largest value is one, which makes equal messages equal
    /// bit for bit, and rounded by `grain` bits. Returns whether the slot changed, or `None`,
    /// storing nothing, if all are zero.
    #[inline(always)]
    pub fn store<T: Weight, const LONG: bool>(
        &mut self,
        slot: Slot,
        vector: &[T],
        grain: u8,
    ) -> Option<bool> {
        let largest = T::largest::<LONG>(vector);
        if largest.is_zero() {
            return None;
        }
        let tiny = |&value: &T| !value.is_zero() && (value / largest).to_f64() < NARROW_FLOOR;
        // Only a computation that needed wide numbers can have a wide result.
        if T::covers(0.0) && vector.iter().any(tiny) {
            return Some(self.store_wide(slot, vector, largest, grain));
        }
        let (stored_floor, stored) =
            self.values[slot.at as usize..][..slot.len() + 1].split_first_mut()?;
        let (mut changed, mut floor) = (*stored_floor == 0.0, 1.0);
        if changed {
            self.exponents[slot.values()].fill(0);
        }
        for (stored, &value) in stored.iter_mut().zip(vector) {
            let scaled = rounded((value / largest).to_f64(), grain);
            changed |= *stored != scaled;
            *stored = scaled;
            floor = lower::<LONG>(floor, scaled);
        }
        *stored_floor = floor;
        Some(changed)
    }

    /// The same for one column of a table with few rows. It stores nothing if the table is any other, or
    /// needs wide numbers.
    #[inline(always)]
    pub fn store_column(
        &mut self,
        slot: Slot,
        table: Slot,
        width: usize,
        column: usize,
    ) -> Option<bool> {
        let (&floor, cells) = self.values[table.at as usize..][..table.len() + 1].split_first()?;
        let cell = |row: usize| cells[row * width + column];
        match slot.len() {
            _ if !f64::covers(floor) => None,
            2 => self.store::<_, false>(slot.of_len(2), &[cell(0), cell(1)], 0),
            3 => self.store::<_, false>(slot.of_len(3), &[cell(0), cell(1), cell(2)], 0),
            4 => self.store::<_, false>(slot.of_len(4), &[cell(0), cell(1), cell(2), cell(3)], 0),
            _ => None,
        }
    }

    fn store_wide<T: Weight>(&mut self, slot: Slot, vector: &[T], largest: T, grain: u8) -> bool {
        let mut changed = false;
        self.values[slot.at as usize] = 0.0;
        for (at, &value) in slot.values().zip(vector) {
            let mut scaled = value.widen() / largest.widen();
            scaled.mantissa = rounded(scaled.mantissa, grain);
            changed |= (self.values[at], self.exponents[at]) != (scaled.mantissa, scaled.exponent);
            (self.values[at], self.exponents[at]) = (scaled.mantissa, scaled.exponent);
        }
        changed
    }
}

/// The nearest number whose last `bits` bits are zero.
#[inline]
fn rounded(value: f64, bits: u8) -> f64 {
    match bits {
        0 => value,
        _ => f64::from_bits((value.to_bits() + (1 << bits >> 1)) >> bits << bits),
    }
}

/// The lesser of `floor` and `value`, unless `value` is zero.
#[inline(always)]
fn lower<const LONG: bool>(floor: f64, value: f64) -> f64 {
    let value = if value > 0.0 { value } else { 1.0 };
    match LONG {
        true => f64::from_bits(floor.to_bits().min(value.to_bits())),
        false if value < floor => value,
        false => floor,
    }
}
