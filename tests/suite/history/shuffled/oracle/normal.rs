//! The normal-inverse-gamma posterior of a row, computed in two passes over all of its samples.

use std::f64::consts::{PI, TAU};

use serde_json::json;

use super::RowValues;
use crate::history::shuffled::model::{Family, NORMAL_SD, Node, Regressor, STRENGTH};

pub struct Sample {
    pub value: f64,
    pub regressor: f64,
    pub weight: f64,
}

#[derive(Clone, Default)]
pub struct NormalRow {
    prior_mean: f64,
    /// Infinite for a fixed row, and 0 for a row without a prior.
    prior_strength: f64,
    regressor: Option<Regressor>,
    total_weight: f64,
    value_mean: f64,
    regressor_mean: f64,
    /// The weighted sum of the regressor's squared deviations, or 0 if the regressor is constant.
    regressor_squares: f64,
    slope: f64,
    residual_squares: f64,
}

impl NormalRow {
    /// Returns the fixed distribution of the row with the index `row`.
    pub fn fixed(row: usize) -> Self {
        Self { prior_mean: row as f64, prior_strength: f64::INFINITY, ..Self::default() }
    }

    /// Fits the row of `node` with the index `row` to `samples`, by weighted least squares.
    pub fn from_samples(node: &Node, row: usize, samples: &[Sample]) -> Self {
        let sum_weighted = |term: &dyn Fn(&Sample) -> f64| -> f64 {
            samples.iter().map(|sample| sample.weight * term(sample)).sum()
        };
        let mut fit = Self {
            prior_strength: if node.family == Family::Normal { STRENGTH } else { 0.0 },
            regressor: node.regressor,
            total_weight: sum_weighted(&|_| 1.0),
            ..Self::fixed(row)
        };
        let Some(first) = samples.first() else { return fit };
        fit.value_mean = sum_weighted(&|sample| sample.value) / fit.total_weight;
        fit.regressor_mean = first.regressor;
        if samples.iter().any(|sample| sample.regressor != first.regressor) {
            let mean = sum_weighted(&|sample| sample.regressor) / fit.total_weight;
            let products =
                sum_weighted(&|sample| (sample.regressor - mean) * (sample.value - fit.value_mean));
            fit.regressor_mean = mean;
            fit.regressor_squares = sum_weighted(&|sample| (sample.regressor - mean).powi(2));
            fit.slope = products / fit.regressor_squares;
        }
        fit.residual_squares = sum_weighted(&|sample| {
            let prediction = fit.value_mean + fit.slope * (sample.regressor - fit.regressor_mean);
            (sample.value - prediction).powi(2)
        });
        fit
    }

    /// Returns the values that the row's estimate must have.
    pub fn compute_estimate(&self) -> RowValues {
        let mut values = vec![("/count", json!(self.compute_kappa()))];
        if self.prior_strength > 0.0 {
            let variance = self.compute_beta() / (self.compute_alpha() + 1.5);
            values.push(("/map/mean", json!(self.compute_mu())));
            values.push(("/map/variance", json!(variance)));
        }
        if self.total_weight == 0.0 {
            values.push(("/mle", json!(null)));
            return values;
        }
        values.push(("/mle/mean", json!(self.value_mean)));
        values.push(("/mle/variance", json!(self.residual_squares / self.total_weight)));
        match self.regressor {
            Some(Regressor::FieldV) => values.push(("/slopes/v", json!(self.slope))),
            Some(Regressor::PreviousValue) => {
                values.push(("/slopes/previous(measured)", json!(self.slope)));
            }
            None => {}
        }
        values
    }

    /// Returns the log of the predictive density of `value` at `regressor`, or `None` if that needs
    /// a slope that the samples do not determine.
    pub fn compute_log_density(&self, value: f64, regressor: f64) -> Option<f64> {
        if self.prior_strength.is_infinite() {
            let z_score = (value - self.prior_mean) / NORMAL_SD;
            return Some(-z_score * z_score / 2.0 - (NORMAL_SD * TAU.sqrt()).ln());
        }
        let distance = regressor - self.regressor_mean;
        let leverage = if self.regressor_squares > 0.0 {
            distance * distance / self.regressor_squares
        } else if distance == 0.0 || self.total_weight == 0.0 {
            0.0
        } else {
            return None;
        };
        // Student's t with 2α degrees of freedom. `spread` is that times the squared scale.
        let alpha = self.compute_alpha();
        let spread = 2.0 * self.compute_beta() * (1.0 + 1.0 / self.compute_kappa() + leverage);
        let residual = value - self.compute_mu() - self.slope * distance;
        let log_peak = libm::lgamma(alpha + 0.5) - libm::lgamma(alpha) - (PI * spread).ln() / 2.0;
        Some(log_peak - (alpha + 0.5) * (residual * residual / spread).ln_1p())
    }

    fn compute_kappa(&self) -> f64 {
        self.prior_strength + self.total_weight
    }

    fn compute_mu(&self) -> f64 {
        (self.prior_strength * self.prior_mean + self.total_weight * self.value_mean)
            / self.compute_kappa()
    }

    /// A slope has a flat prior, so it uses one degree of freedom of the samples.
    fn compute_alpha(&self) -> f64 {
        let slope_count = f64::from(self.regressor_squares > 0.0);
        (self.prior_strength + (self.total_weight - slope_count).max(0.0)) / 2.0
    }

    fn compute_beta(&self) -> f64 {
        let prior_squares = self.prior_strength * NORMAL_SD * NORMAL_SD;
        let mean_squares = self.prior_strength * self.total_weight / self.compute_kappa()
            * (self.value_mean - self.prior_mean).powi(2);
        (prior_squares + self.residual_squares + mean_squares) / 2.0
    }
}
