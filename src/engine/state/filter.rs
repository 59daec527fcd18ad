//! Typed access to the filter region of a record.

use std::ops::Range;

use super::layout::{KeyLayout, NO_VALUE, QUIET};
use super::record::StreamState;
use crate::network::Nanos;
use crate::propagate::Wide;

/// The word of a raised alert. Any word but this and [`QUIET`] is the start of a hold.
const RAISED: u64 = QUIET + 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AlertState {
    Quiet,
    /// The level has been at `raise` or above since this time, for less than the alert's `hold`.
    Holding(Nanos),
    Raised,
}

/// One of the two distributions that are kept for the root with `dwell`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// The prior that the latest event used, if one was carried into it.
    Prior,
    /// The posterior that the latest event left.
    Belief,
}

impl Distribution {
    #[inline]
    fn get_cells(self, layout: &KeyLayout) -> Range<usize> {
        match self {
            Self::Prior => layout.dwell.prior.clone(),
            Self::Belief => layout.dwell.belief.clone(),
        }
    }
}

impl StreamState {
    #[inline]
    pub fn get_alert_state(&self, index: usize) -> AlertState {
        match self.words[index] {
            QUIET => AlertState::Quiet,
            RAISED => AlertState::Raised,
            since => AlertState::Holding(since as Nanos),
        }
    }

    pub fn set_alert_state(&mut self, index: usize, state: AlertState) {
        self.words[index] = match state {
            AlertState::Quiet => QUIET,
            AlertState::Raised => RAISED,
            AlertState::Holding(since) => since.max(RAISED as Nanos + 1) as u64,
        };
    }

    #[inline]
    pub fn is_raised(&self, index: usize) -> bool {
        self.words[index] == RAISED
    }

    /// Makes an alert raised or not raised. A hold in progress counts as not raised, and stays.
    pub fn set_raised(&mut self, index: usize, is_raised: bool) {
        if self.is_raised(index) != is_raised {
            self.words[index] = if is_raised { RAISED } else { QUIET };
        }
    }

    /// The smoothed surprise of an alert on surprise, or the last value of an alert on `stuck`.
    /// The alert at `index` must be of one of those kinds.
    #[inline]
    pub fn get_detector_value(&self, layout: &KeyLayout, index: usize) -> Option<f64> {
        let word = self.words[layout.detectors[index].value];
        (word != NO_VALUE).then(|| f64::from_bits(word))
    }

    #[inline]
    pub fn set_detector_value(&mut self, layout: &KeyLayout, index: usize, value: Option<f64>) {
        self.words[layout.detectors[index].value] = value.map_or(NO_VALUE, f64::to_bits);
    }

    /// Whether `accept` has suspended the alert at `index`, which must be on surprise.
    #[inline]
    pub fn is_accepted(&self, layout: &KeyLayout, index: usize) -> bool {
        self.words[layout.detectors[index].is_accepted] != 0
    }

    #[inline]
    pub fn set_accepted(&mut self, layout: &KeyLayout, index: usize, is_accepted: bool) {
        self.words[layout.detectors[index].is_accepted] = is_accepted.into();
    }

    /// The probabilities of the dwelling root's states. It is empty if nothing is carried.
    #[inline]
    pub fn get_distribution(
        &self,
        layout: &KeyLayout,
        distribution: Distribution,
    ) -> impl ExactSizeIterator<Item = Wide> + use<'_> {
        let (pairs, _) = self.words[distribution.get_cells(layout)].as_chunks();
        let is_set = pairs.first().is_some_and(|&[mantissa, _]| mantissa != NO_VALUE);
        let pairs = if is_set { pairs } else { &[] };
        pairs.iter().map(|&[mantissa, exponent]| {
            Wide::new(f64::from_bits(mantissa), f64::from_bits(exponent) as i64)
        })
    }

    /// Stores one probability for each state of the dwelling root, or none.
    #[inline]
    pub fn set_distribution(
        &mut self,
        layout: &KeyLayout,
        distribution: Distribution,
        probabilities: &[Wide],
    ) {
        let cells = &mut self.words[distribution.get_cells(layout)];
        if probabilities.is_empty() {
            cells.fill(NO_VALUE);
        }
        for (pair, probability) in cells.as_chunks_mut().0.iter_mut().zip(probabilities) {
            let (mantissa, exponent) = probability.parts();
            *pair = [mantissa.to_bits(), (exponent as f64).to_bits()];
        }
    }

    /// The time of [`Distribution::Belief`], if there is one.
    #[inline]
    pub fn get_belief_time(&self, layout: &KeyLayout) -> Option<Nanos> {
        let first_word = *self.words[layout.dwell.belief.clone()].first()?;
        (first_word != NO_VALUE).then(|| self.words[layout.dwell.time] as Nanos)
    }

    /// The model must have a root with `dwell`.
    #[inline]
    pub fn set_belief_time(&mut self, layout: &KeyLayout, time: Nanos) {
        debug_assert!(!layout.dwell.belief.is_empty());
        self.words[layout.dwell.time] = time as u64;
    }
}
