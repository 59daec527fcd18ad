//! Whether one rate is surely the highest, however often that is asked.
//!
//! If two arms both have the rate *p*, then their likelihood under independent Beta distributions
//! around *p*, over that at *p*, is a martingale with mean 1, whatever traffic each gets. By Ville's
//! inequality it ever reaches 20 with probability at most 5%. The true *p* is not known, so the least
//! over all of them is taken, which is an e-process.

use libm::lgamma;

/// The Betas' precision in log odds. It spends the test's power on odds ratios of about 1.3 to 4.
const PRECISION: f64 = 4.0;
const FALSE_VERDICTS: f64 = 0.05;

/// Of some arms, each with its hits and its misses, the one whose rate is settled to be the highest.
pub fn verdict(arms: &[[f64; 2]]) -> Option<usize> {
    let rate = |&at: &usize| arms[at][0] / (arms[at][0] + arms[at][1]).max(f64::MIN_POSITIVE);
    let best = (0..arms.len()).max_by(|a, b| rate(a).total_cmp(&rate(b)))?;
    // Put equal arms in pairs. Whichever wins has then beaten its partner.
    let threshold = (arms.len().div_ceil(2) as f64 / FALSE_VERDICTS).ln();
    (0..arms.len())
        .all(|other| other == best || evidence([arms[best], arms[other]]) >= threshold)
        .then_some(best)
}

/// The logarithm of the e-value against two arms having the same rate.
fn evidence(arms: [[f64; 2]; 2]) -> f64 {
    const POINTS: u32 = 32;
    // Larger counts are scaled down, which only weakens them, so that no digits are lost.
    let arms = arms.map(|arm| arm.map(|count| count * (1e10 / (arm[0] + arm[1])).min(1.0)));
    let at = |log_odds: f64| {
        let [p, q] = [log_odds, -log_odds].map(|x| (1.0 + (-x).exp()).recip());
        let (a, b) = (PRECISION / q, PRECISION / p);
        let of_arm = |[hits, misses]: [f64; 2]| {
            rising(a, hits) + rising(b, misses)
                - rising(a + b, hits + misses)
                - hits * p.ln()
                - misses * q.ln()
        };
        of_arm(arms[0]) + of_arm(arms[1])
    };
    let [first, second] = arms.map(|[hits, misses]| ((hits + 0.5) / (misses + 0.5)).ln());
    let (mut low, mut high, mut least) =
        (first.min(second) - 3.0, first.max(second) + 3.0, f64::INFINITY);
    for _round in 0..6 {
        let step = (high - low) / f64::from(POINTS);
        let points = (0..=POINTS).map(|point| low + step * f64::from(point)).map(|x| (at(x), x));
        let (value, x) = points.min_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
        (low, high, least) = (x - step, x + step, least.min(value));
    }
    least
}

/// The logarithm of the rising factorial.
fn rising(from: f64, steps: f64) -> f64 {
    lgamma(from + steps) - lgamma(from)
}
