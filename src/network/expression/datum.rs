//! An expression's value is one `f64`: a finite number, a category, or none.
//!
//! A category is a digest of its text, in the spare bits of a NaN. So arithmetic needs no cases, and
//! memory has a fixed size. No NaN is ever a reading, or reaches the counts.

use crate::hash::stable_hash;

pub const NONE: f64 = f64::from_bits(0x7ff8 << 48);

/// The category that a text names, whatever its case and outer spaces.
pub fn text(text: &str) -> f64 {
    let folded = crate::text::folded(text);
    f64::from_bits(NONE.to_bits() | stable_hash(folded.as_bytes()) >> 13 | 1)
}

pub fn is_text(datum: f64) -> bool {
    datum.is_nan() && !is_none(datum)
}

#[inline(always)]
pub fn is_none(datum: f64) -> bool {
    datum.to_bits() == NONE.to_bits()
}

#[inline(always)]
pub fn is_same(a: f64, b: f64) -> bool {
    a == b || a.to_bits() == b.to_bits()
}

/// The result of arithmetic, which is none after an overflow or a division by zero.
#[inline(always)]
pub fn number(result: f64) -> f64 {
    if result.is_finite() { result } else { NONE }
}
