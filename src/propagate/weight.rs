//! Non-negative numbers: plain `f64`, and [`Wide`] for products too small for it.

use std::borrow::Cow;
use std::ops::{Add, Div, Mul};

/// The least product that `f64` arithmetic is trusted with. Sums of such products, divided by the
/// largest, still keep every bit.
pub(super) const NARROW_FLOOR: f64 = 1e-280;

/// What the message rules need of a number. Both kinds round alike, so they give the same bits.
pub(super) trait Weight:
    'static + Copy + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    /// Whether `+` is a sum, so that a table's rows add up to one.
    const SUMS: bool = true;

    fn of(value: f64) -> Self;
    /// Reads stored numbers. The exponents are all zero unless the vector is wide.
    fn read<'a>(values: &'a [f64], exponents: &'a [i64]) -> impl Iterator<Item = Self> + 'a;
    /// Whether a computation whose non-zero products are all at least `floor` is exact.
    fn covers(floor: f64) -> bool;
    /// The same as a slice, which is free for `f64`.
    fn slice<'a>(values: &'a [f64], exponents: &'a [i64]) -> Cow<'a, [Self]> {
        Self::read(values, exponents).collect()
    }
    /// `LONG` says that the loop is worth vectorising.
    fn largest<const LONG: bool>(vector: &[Self]) -> Self;
    /// The nearest `f64`, which may be zero.
    fn to_f64(self) -> f64;
    fn is_zero(self) -> bool;
    fn widen(self) -> Wide;
}

impl Weight for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;

    #[inline]
    fn of(value: f64) -> Self {
        value
    }
    #[inline]
    fn read<'a>(values: &'a [f64], _: &'a [i64]) -> impl Iterator<Item = Self> + 'a {
        values.iter().copied()
    }
    #[inline]
    fn covers(floor: f64) -> bool {
        floor >= NARROW_FLOOR
    }
    #[inline(always)]
    fn slice<'a>(values: &'a [f64], _: &'a [i64]) -> Cow<'a, [Self]> {
        values.into()
    }
    /// Numbers that are not negative order as their bits do, and a maximum of integers vectorises.
    #[inline(always)]
    fn largest<const LONG: bool>(vector: &[Self]) -> Self {
        match LONG {
            true => {
                f64::from_bits(vector.iter().fold(0, |largest, value| largest.max(value.to_bits())))
            }
            false => vector
                .iter()
                .fold(0.0, |largest, &value| if value > largest { value } else { largest }),
        }
    }
    #[inline]
    fn to_f64(self) -> f64 {
        self
    }
    #[inline]
    fn is_zero(self) -> bool {
        self == 0.0
    }
    fn widen(self) -> Wide {
        Wide::of(self)
    }
}

/// `mantissa` × 2^`exponent`.
///
/// Numbers are read with a mantissa in [1, 2). One rule multiplies only a handful of them, so
/// results stay far inside the range of `f64` and are not normalised until they are stored.
#[derive(Clone, Copy, Debug)]
pub struct Wide {
    pub(super) mantissa: f64,
    pub(super) exponent: i64,
}

/// The exponent of zero: below any real one, with room to add a few hundred of them.
const ZERO_EXPONENT: i64 = i64::MIN / 1024;

/// 2^`exponent`, or zero below the normal range.
#[inline]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent.clamp(-1023, 1023) + 1023) as u64) << 52)
}

impl Wide {
    /// `value` × 2^`exponent`, with its mantissa in [1, 2).
    #[inline]
    pub fn new(value: f64, exponent: i64) -> Self {
        if value < f64::MIN_POSITIVE {
            return Self::tiny(value, exponent);
        }
        let bits = value.to_bits();
        let mantissa = f64::from_bits(bits & ((1 << 52) - 1) | 1.0f64.to_bits());
        Self { mantissa, exponent: exponent + (bits >> 52) as i64 - 1023 }
    }

    /// The same number with its mantissa in [1, 2), fit to be kept and multiplied again. One that
    /// is absurdly small stays at a bound, so that no product of such numbers is taken for zero.
    pub fn normal(self) -> Self {
        Self::new(self.mantissa, self.exponent.max(ZERO_EXPONENT / 256))
    }

    /// Its mantissa and its exponent, as [`new`](Self::new) takes them.
    pub fn parts(self) -> (f64, i64) {
        (self.mantissa, self.exponent)
    }

    /// It as an `f64`, unless it is so far from one that a ratio of two such could need wide numbers.
    #[inline(always)]
    pub(super) fn middling(self) -> Option<f64> {
        match self.exponent {
            -400..=400 => Some(self.mantissa * power_of_two(self.exponent)),
            _ => self.is_zero().then_some(0.0),
        }
    }

    /// e to the power of `log`.
    pub fn exp(log: f64) -> Self {
        let twos = (log / std::f64::consts::LN_2).floor();
        Self::new((log - twos * std::f64::consts::LN_2).exp(), twos as i64)
    }

    pub fn ln(self) -> f64 {
        self.mantissa.ln() + self.exponent as f64 * std::f64::consts::LN_2
    }

    fn tiny(value: f64, exponent: i64) -> Self {
        match value == 0.0 {
            true => Self::ZERO,
            false => Self::new(value * power_of_two(64), exponent - 64),
        }
    }

    #[inline]
    fn larger(self, other: Self) -> Self {
        let (a, b, _) = self.aligned(other);
        if b > a { other } else { self }
    }

    /// Both mantissas, scaled to the larger exponent, and that exponent.
    #[inline]
    fn aligned(self, other: Self) -> (f64, f64, i64) {
        let exponent = self.exponent.max(other.exponent);
        let scaled = |x: Self| x.mantissa * power_of_two(x.exponent - exponent);
        (scaled(self), scaled(other), exponent)
    }
}

impl From<f64> for Wide {
    fn from(value: f64) -> Self {
        Self::of(value)
    }
}

impl Add for Wide {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        let (a, b, exponent) = self.aligned(other);
        Self { mantissa: a + b, exponent }
    }
}

impl Mul for Wide {
    type Output = Self;
    #[inline]
    fn mul(self, other: Self) -> Self {
        Self { mantissa: self.mantissa * other.mantissa, exponent: self.exponent + other.exponent }
    }
}

impl Div for Wide {
    type Output = Self;
    #[inline]
    fn div(self, other: Self) -> Self {
        Self::new(self.mantissa / other.mantissa, self.exponent - other.exponent)
    }
}

impl Weight for Wide {
    const ZERO: Self = Self { mantissa: 0.0, exponent: ZERO_EXPONENT };
    const ONE: Self = Self { mantissa: 1.0, exponent: 0 };

    #[inline]
    fn of(value: f64) -> Self {
        Self::new(value, 0)
    }
    #[inline]
    fn read<'a>(values: &'a [f64], exponents: &'a [i64]) -> impl Iterator<Item = Self> + 'a {
        values.iter().zip(exponents).map(|(&value, &exponent)| Self::new(value, exponent))
    }
    fn covers(_: f64) -> bool {
        true
    }
    #[inline]
    fn largest<const LONG: bool>(vector: &[Self]) -> Self {
        vector.iter().copied().fold(Self::ZERO, Self::larger)
    }
    #[inline]
    fn to_f64(self) -> f64 {
        // Two steps reach the subnormal range.
        let half = self.exponent / 2;
        self.mantissa * power_of_two(half) * power_of_two(self.exponent - half)
    }
    #[inline]
    fn is_zero(self) -> bool {
        self.mantissa == 0.0
    }
    fn widen(self) -> Wide {
        self
    }
}

/// A wide number whose sum is the maximum, which turns marginals into best cases.
#[derive(Clone, Copy, Debug)]
pub(super) struct Best(Wide);

impl Add for Best {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.larger(other.0))
    }
}

impl Mul for Best {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }
}

impl Div for Best {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        Self(self.0 / other.0)
    }
}

impl Weight for Best {
    const ZERO: Self = Self(Wide::ZERO);
    const ONE: Self = Self(Wide::ONE);
    const SUMS: bool = false;

    fn of(value: f64) -> Self {
        Self(Wide::of(value))
    }
    fn read<'a>(values: &'a [f64], exponents: &'a [i64]) -> impl Iterator<Item = Self> + 'a {
        Wide::read(values, exponents).map(Self)
    }
    fn covers(_: f64) -> bool {
        true
    }
    fn largest<const LONG: bool>(vector: &[Self]) -> Self {
        vector.iter().copied().fold(Self::ZERO, Self::add)
    }
    fn to_f64(self) -> f64 {
        self.0.to_f64()
    }
    fn is_zero(self) -> bool {
        self.0.is_zero()
    }
    fn widen(self) -> Wide {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounds_as_f64_does() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..10_000 {
            let [a, b, c, d] = [(); 4].map(|()| random.f64() * 0.5f64.powi(random.i32(0..200)));
            let wide = (Wide::of(a) * Wide::of(b) + Wide::of(c)) / Wide::of(d);
            assert_eq!(wide.to_f64(), (a * b + c) / d);
        }
    }

    #[test]
    fn holds_what_f64_cannot() {
        let tiny = Wide::of(5e-324);
        let cube = tiny * tiny * tiny + Wide::ZERO * tiny;
        assert_eq!(cube.to_f64(), 0.0);
        assert_eq!((cube / (tiny * tiny)).to_f64(), 5e-324);
        assert!(!Wide::ZERO.larger(cube).is_zero());
    }
}
