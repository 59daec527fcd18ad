//! Which of several independent rates is the highest.

use super::quantile::{log_odds_cdf, log_odds_quantile};

/// For Beta distributions given by their shapes, the probability that each one's value is the
/// highest, to about four decimal places. Exact ties share equally.
///
/// It is ∫ fᵢ Πⱼ Fⱼ over the others, on a grid of all their quantiles, so that no peak is missed.
///
/// ```
/// let best = beliefd::posterior::highest(&[[8503.0, 36199.0], [8280.0, 37211.0]]);
/// assert!((best[0] - 0.9992).abs() < 1e-4);
/// ```
pub fn highest(shapes: &[[f64; 2]]) -> Vec<f64> {
    let (mut best, mut before) = (vec![0.0; shapes.len()], vec![0.0; shapes.len()]);
    for x in grid(shapes).into_iter().chain([f64::MAX, f64::INFINITY]) {
        let after: Vec<_> = shapes.iter().map(|&[a, b]| log_odds_cdf(a, b, x)).collect();
        // The chance that the highest of all lies in this cell, shared by how fast each one's rises.
        let cell = after.iter().product::<f64>() - before.iter().product::<f64>();
        let rates = Vec::from_iter(
            after.iter().zip(&before).map(|(a, b)| if a > b { (a - b) / (a + b) } else { 0.0 }),
        );
        let total: f64 = rates.iter().sum();
        if total > 0.0 {
            best.iter_mut()
                .zip(rates)
                .for_each(|(best, rate)| *best += cell.max(0.0) * rate / total);
        }
        before = after;
    }
    best
}

/// For the same, how far under the highest each one's value is expected to be.
///
/// It is ∫ Fᵢ (1 − Πⱼ Fⱼ) over the others, which loses no digits for a clear winner.
pub fn losses(shapes: &[[f64; 2]]) -> Vec<f64> {
    let (mut losses, mut before) = (vec![0.0; shapes.len()], None::<(f64, Vec<f64>)>);
    let rate = |log_odds: f64| (1.0 + (-log_odds).exp()).recip();
    for x in grid(shapes) {
        let each = Vec::from_iter(shapes.iter().map(|&[a, b]| log_odds_cdf(a, b, x)));
        let all: f64 = each.iter().product();
        let heights = Vec::from_iter(each.iter().map(|own| (own - all).max(0.0)));
        if let Some((last, earlier)) = &before {
            let width = if *last > 0.0 { rate(-last) - rate(-x) } else { rate(x) - rate(*last) };
            losses
                .iter_mut()
                .zip(heights.iter().zip(earlier))
                .for_each(|(loss, (a, b))| *loss += width * (a + b) / 2.0);
        }
        before = Some((x, heights));
    }
    losses
}

/// The log odds of many quantiles of each, in order.
fn grid(shapes: &[[f64; 2]]) -> Vec<f64> {
    let steps = (600 / shapes.len().max(1) as i32).clamp(30, 150);
    let masses = (-steps..=steps)
        .map(|step| 1.0 / (1.0 + (-10.0 * f64::from(step) / f64::from(steps)).exp()));
    let quantiles = shapes
        .iter()
        .flat_map(|&[a, b]| masses.clone().map(move |mass| log_odds_quantile(a, b, mass)));
    let mut grid: Vec<_> = quantiles.collect();
    grid.sort_by(f64::total_cmp);
    grid.dedup();
    grid
}

#[cfg(test)]
mod tests {
    /// The highest of Beta(1, 1) and Beta(2, 1) is Beta(3, 1).
    #[test]
    fn losses_match_the_closed_form() {
        let losses = super::losses(&[[1.0, 1.0], [2.0, 1.0]]);
        assert!(
            (losses[0] - 0.25).abs() < 2e-4 && (losses[1] - 1.0 / 12.0).abs() < 2e-4,
            "{losses:?}"
        );
    }

    /// Beta(a, 1) has F(x) = xᵃ, so each one wins in proportion to its `a`.
    #[test]
    fn matches_the_closed_form() {
        let best = super::highest(&[[1.0, 1.0], [2.0, 1.0], [7.0, 1.0], [0.0, 3.0]]);
        for (got, want) in best.into_iter().zip([0.1, 0.2, 0.7, 0.0]) {
            assert!((got - want).abs() < 1e-4, "{got}");
        }
    }

    /// In the mirror, Beta(1, b) is lowest in proportion to its `b`.
    #[test]
    fn shapes_far_under_one_are_told_apart() {
        for scale in [1e-3, 1e-9, 1e-200] {
            let near_zero = super::highest(&[[scale, 1.0], [4.0 * scale, 1.0]]);
            let near_one = super::highest(&[[1.0, 4.0 * scale], [1.0, scale]]);
            let at_both_ends = super::highest(&[[scale, scale], [1.0, 1.0]]);
            for (got, want) in [(near_zero[0], 0.2), (near_one[0], 0.2), (at_both_ends[0], 0.5)] {
                assert!((got - want).abs() < 1e-4, "{scale}: {got}, not {want}");
            }
        }
    }
}
