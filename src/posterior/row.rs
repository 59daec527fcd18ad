//! Point estimates and intervals of one row.

use super::quantile::quantile_and_rest;

/// The posterior of one row: Dirichlet(prior + data).
///
/// ```
/// use beliefd::posterior::Row;
///
/// // Three heads and two tails, from Beta(1, 1).
/// let coin = Row::new(&[1.0, 1.0], &[3.0, 2.0]);
/// assert_eq!(coin.mean().next(), Some(4.0 / 7.0));
/// assert_eq!(coin.mode().unwrap().next(), Some(3.0 / 5.0));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    prior: &'a [f64],
    data: &'a [f64],
}

impl<'a> Row<'a> {
    /// Pairs a prior with the data seen since. A prior of zero marks a state that cannot happen.
    ///
    /// # Panics
    ///
    /// If the two differ in length.
    pub fn new(prior: &'a [f64], data: &'a [f64]) -> Self {
        assert_eq!(prior.len(), data.len(), "one count for each state");
        Self { prior, data }
    }

    /// The prior alone, by state.
    pub fn prior(self) -> &'a [f64] {
        self.prior
    }

    /// The data alone of one state, and of the others together.
    pub(crate) fn tally(self, state: usize) -> [f64; 2] {
        [self.data[state], (self.data.iter().sum::<f64>() - self.data[state]).max(0.0)]
    }

    /// Prior plus data, by state.
    pub fn counts(self) -> impl Iterator<Item = f64> + Clone + 'a {
        self.prior.iter().zip(self.data).map(|(a, n)| a + n)
    }

    /// The posterior mean.
    pub fn mean(self) -> impl Iterator<Item = f64> + 'a {
        let total: f64 = self.counts().sum();
        self.counts().map(move |count| count / total)
    }

    /// The posterior mode (MAP), or `None` where the density has no single peak, as for Beta(1, 1).
    ///
    /// States with a count under 1 get 0, and the others share in proportion to count − 1. A state
    /// that alone is possible, or alone has a count of 1 or more, gets 1.
    pub fn mode(self) -> Option<impl Iterator<Item = f64> + 'a> {
        let excess = |count: f64| (count - 1.0).max(0.0);
        let total: f64 = self.counts().map(excess).sum();
        let alone_reaches = |least: &f64| self.counts().filter(|c| c >= least).count() == 1;
        let lone = match total > 0.0 {
            true => None,
            false => Some([f64::MIN_POSITIVE, 1.0].into_iter().find(alone_reaches)?),
        };
        Some(self.counts().map(move |count| match lone {
            None => excess(count) / total,
            Some(least) => f64::from(count >= least),
        }))
    }

    /// The maximum-likelihood estimate, or `None` with no data.
    pub fn mle(self) -> Option<impl Iterator<Item = f64> + 'a> {
        let total: f64 = self.data.iter().sum();
        (total > 0.0).then(|| self.data.iter().map(move |count| count / total))
    }

    /// The shapes of each state's Beta marginal: its count, and the sum of the others.
    pub fn marginals(self) -> impl Iterator<Item = [f64; 2]> + 'a {
        let total: f64 = self.counts().sum();
        self.counts().enumerate().map(move |(state, count)| {
            // Subtracting a dominant count from the total would cancel the digits of the rest.
            let others = self.counts().enumerate().filter(|(other, _)| *other != state);
            let rest = || others.map(|(_, other)| other).sum();
            [count, if count > total / 2.0 { rest() } else { total - count }]
        })
    }

    /// The central 95% of each state's Beta marginal, as `[low, high]`.
    pub fn intervals(self) -> impl Iterator<Item = [f64; 2]> + 'a {
        let mut mirrored = None;
        self.marginals().map(move |[a, b]| {
            mirrored.take().unwrap_or_else(|| {
                let [[low, over_low], [high, over_high]] =
                    [0.025, 0.975].map(|mass| quantile_and_rest(a, b, mass));
                // Of two states, each has what the other leaves.
                mirrored = (self.prior.len() == 2).then_some([over_high, over_low]);
                [low, high]
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(counts: &[f64]) -> Option<Vec<f64>> {
        let none = vec![0.0; counts.len()];
        Row::new(counts, &none).mode().map(Iterator::collect)
    }

    #[test]
    fn the_mode_at_the_boundary() {
        assert_eq!(mode(&[5.0, 4.0]), Some(vec![4.0 / 7.0, 3.0 / 7.0]));
        assert_eq!(mode(&[3.0, 0.5, 3.0]), Some(vec![0.5, 0.0, 0.5]));
        assert_eq!(mode(&[1.0, 0.5]), Some(vec![1.0, 0.0]));
        assert_eq!(mode(&[0.0, 0.5]), Some(vec![0.0, 1.0]));
        assert_eq!(mode(&[1.0, 1.0]), None);
        assert_eq!(mode(&[0.5, 0.5]), None);
    }

    #[test]
    fn the_mle_ignores_the_prior() {
        assert!(Row::new(&[2.0, 9.0], &[0.0, 0.0]).mle().is_none());
        let mle: Vec<_> = Row::new(&[2.0, 9.0], &[3.0, 1.0]).mle().unwrap().collect();
        assert_eq!(mle, [0.75, 0.25]);
    }

    #[test]
    fn an_impossible_state_has_a_point_interval() {
        let intervals: Vec<_> = Row::new(&[0.0, 4.0], &[0.0, 1.0]).intervals().collect();
        assert_eq!(intervals, [[0.0, 0.0], [1.0, 1.0]]);
    }
}
