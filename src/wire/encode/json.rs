//! Appending JSON text to a buffer, as fast as it can be copied.
//!
//! Every member and element is written with a comma in front, and the container then overwrites
//! the first comma with its opening bracket.

use super::digits::{Digits, Precision};

/// Most words fit this, and are then copied at a fixed length, which needs no call or loop.
const SHORT: usize = 16;

/// A name, escaped and stored as `,"name":`.
#[derive(Debug)]
pub struct Word {
    short: [u8; SHORT],
    text: Box<[u8]>,
}

impl Word {
    pub fn new(name: &str) -> Self {
        let mut text = vec![b','];
        Json::append(&mut text, |json| json.string(name).raw(":"));
        let short = std::array::from_fn(|at| text.get(at).copied().unwrap_or_default());
        Self { short, text: text.into() }
    }
}

/// It owns its buffer while it writes. The compiler can then see that no byte written changes the
/// length, and keeps that in a register.
pub(super) struct Json(Vec<u8>);

impl Json {
    /// Lets `write` append to `out`.
    #[inline(always)]
    pub fn append(out: &mut Vec<u8>, write: impl FnOnce(&mut Self) -> &mut Self) {
        let mut json = Self(std::mem::take(out));
        write(&mut json);
        *out = json.0;
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn raw(&mut self, text: &str) -> &mut Self {
        self.0.extend_from_slice(text.as_bytes());
        self
    }

    pub fn string(&mut self, text: &str) -> &mut Self {
        serde_json::to_writer(&mut self.0, text).expect("a vector takes any text");
        self
    }

    /// `,"word":`
    #[inline(always)]
    pub fn member(&mut self, word: &Word) -> &mut Self {
        let end = self.0.len() + word.text.len();
        match word.text.len() <= SHORT {
            true => self.0.extend_from_slice(&word.short),
            false => self.0.extend_from_slice(&word.text),
        }
        self.0.truncate(end);
        self
    }

    /// `"word"`
    #[inline(always)]
    pub fn word(&mut self, word: &Word) -> &mut Self {
        let end = self.0.len() + word.text.len() - 2;
        match word.text.len() <= SHORT {
            true => self.0.extend_from_slice(&word.short[1..]),
            false => self.0.extend_from_slice(&word.text[1..]),
        }
        self.0.truncate(end);
        self
    }

    #[inline(always)]
    pub fn integer(&mut self, number: u64) -> &mut Self {
        if number >= 100_000_000 {
            return self.raw(itoa::Buffer::new().format(number));
        }
        // The digits are split in one register, since text that was just stored is slow to copy.
        let fours = (number / 10_000) | (number % 10_000) << 32;
        let hundreds = ((fours * 10_486) >> 20) & 0x7f_0000_007f;
        let twos = hundreds | (fours - 100 * hundreds) << 16;
        let tens = ((twos * 103) >> 10) & 0xf_000f_000f_000f;
        let digits = tens | (twos - 10 * tens) << 8;
        let zeros = (digits | 1 << 56).trailing_zeros() / 8;
        let end = self.0.len() + 8 - zeros as usize;
        self.0.extend_from_slice(&((digits | 0x3030_3030_3030_3030) >> (8 * zeros)).to_le_bytes());
        self.0.truncate(end);
        self
    }

    /// A number in full, with no decimal point if it is whole.
    #[inline(always)]
    pub fn count(&mut self, count: f64, digits: &mut Digits) -> &mut Self {
        match (0.0..1e15).contains(&count) && count as i64 as f64 == count {
            true => _ = self.integer(count as i64 as u64),
            false => digits.doubles.print(count, count.to_bits(), &mut self.0),
        }
        self
    }

    #[inline(always)]
    pub fn probability(&mut self, probability: f64, digits: &mut Digits) -> &mut Self {
        let (single, Digits { precision, singles, doubles }) = (probability as f32, digits);
        match precision {
            Precision::Single => singles.print(single, single.to_bits().into(), &mut self.0),
            Precision::Double => doubles.print(probability, probability.to_bits(), &mut self.0),
        }
        self
    }

    #[inline(always)]
    pub fn object(&mut self, members: impl FnOnce(&mut Self)) -> &mut Self {
        self.container(*b"{}", members)
    }

    #[inline(always)]
    pub fn array(&mut self, elements: impl FnOnce(&mut Self)) -> &mut Self {
        self.container(*b"[]", elements)
    }

    #[inline(always)]
    fn container(&mut self, [open, close]: [u8; 2], fill: impl FnOnce(&mut Self)) -> &mut Self {
        let start = self.0.len();
        fill(self);
        match self.0.get_mut(start) {
            Some(comma) => *comma = open,
            None => self.0.push(open),
        }
        self.0.push(close);
        self
    }
}
