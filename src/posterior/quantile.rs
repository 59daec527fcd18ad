//! Quantiles of the Beta distribution, for counts of any size.
//!
//! A daemon that runs for months reaches shapes such as Beta(3, 1e12), where the usual continued
//! fraction and `ln Γ(a + b) − ln Γ(b)` both cancel most of their digits. So the distribution
//! function here is a series of positive terms, and two large shapes use an expansion instead.

use libm::{erfc, lgamma};

/// Above this in both shapes, the expansion is within 1e-7 standard deviations.
const LARGE: f64 = 1e4;

/// The `x` below which Beta(`a`, `b`) has the given `mass`, for a mass from 1e-5 to 1 − 1e-5.
///
/// A shape of zero gives the point mass at that end.
///
/// ```
/// let low = beliefd::posterior::beta_quantile(4.0, 3.0, 0.025);
/// assert!((low - 0.22277810).abs() < 1e-8);
/// ```
pub fn beta_quantile(a: f64, b: f64, mass: f64) -> f64 {
    quantile_and_rest(a, b, mass)[0]
}

/// The same, and one minus it, each with all its digits.
pub(super) fn quantile_and_rest(a: f64, b: f64, mass: f64) -> [f64; 2] {
    if a == 0.0 || b == 0.0 {
        return [f64::from(b == 0.0), f64::from(b != 0.0)];
    }
    if a.min(b) > LARGE {
        let z = normal_quantile(mass);
        return [cornish_fisher(a, b, z), cornish_fisher(b, a, -z)];
    }
    // The series converges fast only up to a half, so a quantile above it is found in the mirror.
    let below_half = match a <= b {
        true => ceiling(a, b, mass) < 0.5 || Tail::new(a, b).at(0.5).0 >= mass,
        false => ceiling(b, a, 1.0 - mass) >= 0.5 && Tail::new(b, a).at(0.5).0 < 1.0 - mass,
    };
    let small = if below_half { solve(a, b, mass) } else { solve(b, a, 1.0 - mass) };
    if below_half { [small, 1.0 - small] } else { [1.0 - small, small] }
}

/// The mass of Beta(`a`, `b`) up to `x`, to about seven decimal places.
pub fn beta_cdf(a: f64, b: f64, x: f64) -> f64 {
    match () {
        _ if a == 0.0 || x >= 1.0 => 1.0,
        _ if b == 0.0 || x <= 0.0 => 0.0,
        _ if a.min(b) > LARGE => {
            // The expansion of the quantile, inverted by iteration.
            let (mean, deviation) = mean_and_deviation(a, b);
            let target = ((x - mean) / deviation).clamp(-9.0, 9.0);
            let z = (0..6).fold(target, |z, _| z + target - skewed(a, b, z));
            erfc(-z / std::f64::consts::SQRT_2) / 2.0
        }
        _ if x <= 0.5 => Tail::new(a, b).at(x).0.min(1.0),
        _ => 1.0 - Tail::new(b, a).at(1.0 - x).0.min(1.0),
    }
}

/// Below this log odds a number is too small for an `f64`, and F(x) is xᵃ / (a B(a, b)).
const LEAST_LOG_ODDS: f64 = -690.0;

/// [`beta_quantile`] as log odds. With a shape far under 1, most of the mass lies closer to an end
/// than any `f64` does.
pub(super) fn log_odds_quantile(a: f64, b: f64, mass: f64) -> f64 {
    let lower = |a: f64, b: f64, mass: f64| {
        let x = beta_quantile(a, b, mass);
        match x.ln() - (-x).ln_1p() {
            odds if odds > LEAST_LOG_ODDS || a == 0.0 => odds,
            _ => (mass.ln() + a.ln() + Tail::new(a, b).ln_beta) / a,
        }
    };
    if beta_cdf(a, b, 0.5) >= mass { lower(a, b, mass) } else { -lower(b, a, 1.0 - mass) }
}

/// [`beta_cdf`] at some log odds.
pub(super) fn log_odds_cdf(a: f64, b: f64, odds: f64) -> f64 {
    let lower = |a: f64, b: f64, odds: f64| match odds > LEAST_LOG_ODDS || a == 0.0 || b == 0.0 {
        true => beta_cdf(a, b, 1.0 / (1.0 + (-odds).exp())),
        false => (a * odds - a.ln() - Tail::new(a, b).ln_beta).exp().min(1.0),
    };
    match odds {
        f64::INFINITY => 1.0,
        ..=0.0 => lower(a, b, odds),
        _ => 1.0 - lower(b, a, -odds),
    }
}

fn mean_and_deviation(a: f64, b: f64) -> (f64, f64) {
    let total = a + b;
    let deviation = (a / total).sqrt() * (b / total / (total + 1.0)).sqrt();
    (a / total, deviation)
}

/// An upper bound on the quantile, from Cantelli's inequality.
fn ceiling(a: f64, b: f64, mass: f64) -> f64 {
    let (mean, deviation) = mean_and_deviation(a, b);
    mean + deviation * (mass / (1.0 - mass)).sqrt()
}

/// Halley's method on ln F against ln x, which is nearly a line in the tail, kept in a bracket.
fn solve(a: f64, b: f64, mass: f64) -> f64 {
    let tail = Tail::new(a, b);
    let (mut low, mut high) = (f64::MIN_POSITIVE.ln(), ceiling(a, b, mass).min(0.5).ln());
    if a < 0.1 && tail.at(f64::MIN_POSITIVE).0 >= mass {
        return 0.0;
    }
    let mut guess = (a / (a + b)).ln().clamp(low, high);
    for _ in 0..200 {
        let x = guess.exp();
        let (below, slope) = tail.at(x);
        *(if below < mass { &mut low } else { &mut high }) = guess;
        let newton = (mass / below).ln() / slope;
        let bend = newton * (a - (b - 1.0) * x / (1.0 - x) - slope) / 2.0;
        let step = newton / (1.0 + bend.max(-0.5));
        // What is left after a step is about its cube, in units of the distribution's width.
        if newton.abs() * (1.0 + a).sqrt() < 1e-4 {
            return (guess + step).exp();
        }
        let inside = low < guess + step && guess + step < high;
        guess = if inside { guess + step } else { (low + high) / 2.0 };
    }
    guess.exp()
}

/// The lower tail F(x) = xᵃ (1 − x)ᵇ / (a B(a, b)) × Σ (a + b)ₙ / (a + 1)ₙ xⁿ.
struct Tail {
    a: f64,
    b: f64,
    ln_beta: f64,
}

impl Tail {
    fn new(a: f64, b: f64) -> Self {
        let (small, big) = (a.min(b), a.max(b));
        let ln_rise = if big < 100.0 {
            lgamma(big + small) - lgamma(big)
        } else {
            // Stirling's series for both terms, subtracted before they are evaluated.
            let remainder = |x: f64| (1.0 / 12.0 - 1.0 / (360.0 * x * x)) / x;
            (big - 0.5) * (small / big).ln_1p()
                + small * ((big + small).ln() - 1.0)
                + remainder(big + small)
                - remainder(big)
        };
        let ln_beta = lgamma(small) - ln_rise;
        Self { a, b, ln_beta }
    }

    /// F(x), and the slope of ln F against ln x.
    fn at(&self, x: f64) -> (f64, f64) {
        let Self { a, b, ln_beta } = *self;
        let front = (a * x.ln() + b * (-x).ln_1p() - ln_beta - a.ln()).exp();
        // Far above the mean the series would overflow, and all the mass is below anyway.
        if front < 1e-250 && x > a / (a + b) && x * (a + b) > 1.0 {
            return (1.0, 0.0);
        }
        let (mut sum, mut term, mut n) = (1.0, 1.0, 0.0);
        while term > sum * 1e-17 {
            term *= (a + b + n) * x / (a + 1.0 + n);
            sum += term;
            n += 1.0;
        }
        (front * sum, a / ((1.0 - x) * sum))
    }
}

/// The normal quantile `z`, corrected for skewness and kurtosis.
fn cornish_fisher(a: f64, b: f64, z: f64) -> f64 {
    let (mean, deviation) = mean_and_deviation(a, b);
    mean + deviation * skewed(a, b, z)
}

/// How many deviations from its mean Beta(a, b) has the mass that a normal has up to `z`.
fn skewed(a: f64, b: f64, z: f64) -> f64 {
    let total = a + b;
    let (spread, lean) = (a / total * (b / total), (b - a) / total);
    let skew = 2.0 * lean * (total + 1.0).sqrt() / (total + 2.0) / spread.sqrt();
    let kurtosis =
        6.0 * (lean * lean * (total + 1.0) / (total + 2.0) / spread - 1.0) / (total + 3.0);
    z + skew * (z * z - 1.0) / 6.0 + kurtosis * z * (z * z - 3.0) / 24.0
        - skew * skew * z * (2.0 * z * z - 5.0) / 36.0
}

/// Newton's method from the centre, which approaches the root from one side.
fn normal_quantile(mass: f64) -> f64 {
    use std::f64::consts::{SQRT_2, TAU};
    let mut z: f64 = 0.0;
    for _ in 0..18 {
        let step = (mass - erfc(-z / SQRT_2) / 2.0) * TAU.sqrt() * (z * z / 2.0).exp();
        z += step;
        if step.abs() < 1e-9 {
            break;
        }
    }
    z
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_closed_form_when_one_shape_is_one() {
        for b in [0.01, 0.5, 1.0, 7.0, 1e3, 1e6, 1e12, 1e18] {
            for mass in [0.025, 0.5, 0.975] {
                let want = -(f64::ln_1p(-mass) / b).exp_m1();
                let got = beta_quantile(1.0, b, mass);
                assert!((got / want - 1.0).abs() < 1e-10, "{b} {mass}: {got}");
                let mirrored = beta_quantile(b, 1.0, 1.0 - mass);
                assert!((mirrored - (1.0 - want)).abs() < 1e-12, "{b} {mass}");
            }
        }
    }

    /// The expected values are SciPy's `beta.ppf`.
    #[test]
    fn matches_scipy() {
        let cases = [
            (0.5, 0.5, [1.54133313343601e-03, 9.98458666866564e-01]),
            (0.02, 3.0, [1.78206342305192e-81, 7.33784701767833e-02]),
            (4.0, 3.0, [2.22778095503512e-01, 8.81882751242975e-01]),
            (40.0, 2.5, [8.54265877874711e-01, 9.89851428876925e-01]),
            (3.0, 1000000000.0, [6.18672122085552e-10, 7.22468764644563e-09]),
            (250.0, 170.0, [5.47946604914556e-01, 6.41670396268226e-01]),
            (9999.0, 10000.0, [4.93045554903262e-01, 5.06904447332865e-01]),
            (10000.0, 10000.0, [4.93070727002550e-01, 5.06929272997450e-01]),
            (10001.0, 30000000.0, [3.26756893535556e-04, 3.39817327162132e-04]),
            (9000.0, 30000000.0, [2.93746468298566e-04, 3.06136671910383e-04]),
            (1000000000.0, 10000000.0, [9.90092902852064e-01, 9.90105115111504e-01]),
        ];
        for (a, b, want) in cases {
            for (mass, want) in [0.025, 0.975].into_iter().zip(want) {
                let got = beta_quantile(a, b, mass);
                assert!((beta_cdf(a, b, want) - mass).abs() < 1e-7, "Beta({a}, {b}) up to {want}");
                let error = (got - want).abs() / mean_and_deviation(a, b).1;
                assert!(error < 1e-6, "Beta({a}, {b}) at {mass}: {got}, not {want}");
            }
        }
    }

    #[test]
    fn extreme_shapes_stay_ordered_and_in_range() {
        let shapes = [1e-300, 1e-9, 1e-3, 0.3, 2.0, 9e3, 1.1e4, 1e15, 1e100];
        for (a, b) in shapes.iter().flat_map(|a| shapes.map(|b| (*a, b))) {
            let [low, high] = [0.025, 0.975].map(|mass| beta_quantile(a, b, mass));
            assert!(0.0 <= low && low <= high && high <= 1.0, "{a} {b}: {low} {high}");
        }
    }
}
