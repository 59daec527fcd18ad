//! The text of numbers. Formatting is the dearest part of a reply, and most beliefs and counts
//! recur from one event to the next, so the text of recent ones is kept.

use std::cell::RefCell;

/// How many digits probabilities get. Arithmetic is always in double precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// The shortest text of an `f32`: about 7 digits.
    #[default]
    Single,
    /// The shortest text of an `f64`: about 16 digits.
    Double,
}

impl Precision {
    /// The number that a reply would print for a probability.
    pub(crate) fn round(self, probability: f64) -> f64 {
        match self {
            Self::Single => {
                zmij::Buffer::new().format(probability as f32).parse().unwrap_or(probability)
            }
            Self::Double => probability,
        }
    }
}

/// A memo starts small, for the sake of short runs, and doubles while it misses.
const MEMO_SIZES: std::ops::Range<usize> = 32..4096;

/// A thread's memos, which all its streams share. `N` is the longest text of each kind of number.
#[derive(Clone, Debug, Default)]
pub struct Digits {
    pub precision: Precision,

    pub singles: Memo<16>,
    pub doubles: Memo<24>,
}

impl Digits {
    pub fn with<T>(precision: Precision, work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local!(static DIGITS: RefCell<Digits> = RefCell::default());
        DIGITS.with_borrow_mut(|digits| {
            digits.precision = precision;
            work(digits)
        })
    }
}

/// Text that is copied at its full size and then cut to `len`, which needs no call or loop.
#[derive(Clone, Copy, Debug)]
struct Printed<const N: usize> {
    bits: u64,
    len: usize,
    text: [u8; N],
}

#[derive(Clone, Debug, smart_default::SmartDefault)]
pub(super) struct Memo<const N: usize> {
    #[default(vec![Self::EMPTY; MEMO_SIZES.start])]
    entries: Vec<Printed<N>>,
    misses: usize,
}

impl<const N: usize> Memo<N> {
    /// No finite number has these bits.
    const EMPTY: Printed<N> = Printed { bits: u64::MAX, len: 0, text: [0; N] };

    /// Appends the shortest text of a finite `number`, whose bits are `bits`.
    #[inline(always)]
    pub fn print(&mut self, number: impl zmij::Float, bits: u64, out: &mut Vec<u8>) {
        let at =
            (bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as usize & (self.entries.len() - 1);
        if self.entries[at].bits != bits {
            self.replace(at, number, bits);
        }
        let entry = &self.entries[at];
        let end = out.len() + entry.len;
        out.extend_from_slice(&entry.text);
        out.truncate(end);
    }

    #[inline(never)]
    fn replace(&mut self, at: usize, number: impl zmij::Float, bits: u64) {
        self.misses += 1;
        if self.misses == self.entries.len() && self.misses < MEMO_SIZES.end {
            self.entries.resize(2 * self.misses, Self::EMPTY);
        }
        let (mut buffer, entry) = (zmij::Buffer::new(), &mut self.entries[at]);
        let text = buffer.format_finite(number).as_bytes();
        match (text.first_chunk(), text.last_chunk(), text.len()) {
            // The usual lengths are copied with no call.
            (Some(first), Some(last), len @ 9..=16) => {
                let last = u64::from_le_bytes(*last) >> (8 * (16 - len));
                let whole = u128::from(last) << 64 | u128::from(u64::from_le_bytes(*first));
                entry.text[..16].copy_from_slice(&whole.to_le_bytes());
            }
            _ => entry.text[..text.len()].copy_from_slice(text),
        }
        (entry.bits, entry.len) = (bits, text.len());
    }
}
