//! A node's settings for time, forgetting and measurement noise.

use super::{Nanos, SECOND};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HalfLife {
    /// It halves as the row gains this much.
    Weight(f64),
    /// It halves in this time.
    Time(Nanos),
}

/// What a node may say beyond its table.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Timing {
    /// How long a reading stands.
    pub ttl: Option<Nanos>,
    /// How quickly its data is forgotten.
    pub half_life: Option<HalfLife>,
    /// The standard deviation of a measurement.
    pub noise: Option<f64>,
    /// How long its state tends to last, in nanoseconds, which may be infinite.
    pub dwell: Option<f64>,
}

impl Timing {
    #[inline]
    pub fn fades(&self) -> bool {
        matches!(self.half_life, Some(HalfLife::Time(_)))
    }

    /// What each unit of its data is worth after some time. Time that runs backwards takes nothing.
    #[inline]
    pub fn worth_after(&self, elapsed: Nanos) -> f64 {
        let Some(HalfLife::Time(half_life)) = self.half_life else { return 1.0 };
        (-(elapsed.max(0) as f64) / half_life as f64).exp2()
    }

    /// What inference takes each unit of data to be worth `now`. That falls in steps of a power of two of
    /// seconds, each at most 1/4,096 of the half-life, so that rows are seldom worked out again.
    #[inline]
    pub fn seen_worth(&self, gained_at: Nanos, now: Nanos) -> f64 {
        if !self.fades() {
            return 1.0;
        }
        self.worth_after(
            now.saturating_sub(now.rem_euclid(self.fading_step())).saturating_sub(gained_at),
        )
    }

    #[inline]
    pub(super) fn fading_step(&self) -> Nanos {
        let Some(HalfLife::Time(half_life)) = self.half_life else { return 1 };
        (half_life / SECOND / 4096).checked_ilog2().map_or(1, |power| SECOND << power)
    }

    /// The same on average, for data that built up evenly while some time `lasted`.
    pub fn mean_worth(&self, lasted: Nanos) -> f64 {
        let Some(HalfLife::Time(half_life)) = self.half_life else { return 1.0 };
        mean_worth(lasted as f64 / half_life as f64)
    }

    /// Whether it matters how much time passes between events.
    pub(super) fn has_duration(&self) -> bool {
        self.ttl.is_some() || self.dwell.is_some_and(f64::is_finite) || self.fades()
    }
}

/// What data is worth on average if it built up evenly during so many halvings.
pub fn mean_worth(halvings: f64) -> f64 {
    let exponent = halvings * std::f64::consts::LN_2;
    if exponent > 0.0 { -(-exponent).exp_m1() / exponent } else { 1.0 }
}
