//! A normal distribution with unknown mean and variance, under its conjugate prior.
//!
//! A row's data is its weight, its means, and its sums of centred products, updated as Welford
//! (1962) does, so a large mean costs the variance no digits. The first variable is the value, and
//! any others are regressors that its mean is linear in. Slopes have a flat prior, so each takes
//! one degree of freedom.

use std::f64::consts::{PI, TAU};

use libm::{erfc, lgamma};
use smallvec::SmallVec;

use super::{beta_cdf, beta_quantile};

/// The cells before the means: the weight, the first value, and the least step from that.
const WEIGHT: usize = 0;
const ORIGIN: usize = 1;
const STEP: usize = 2;
const MEANS: usize = 3;
/// With no prior, a row says nothing until it has this much weight, and one more for each regressor.
pub const ENOUGH: f64 = 5.0;
/// A relative difference under this is taken for the rounding error of a removal.
const ROUNDING: f64 = 1e-13;
/// No value is larger, so that no sum of products overflows.
pub const LARGEST: f64 = 1e100;

/// How many numbers a row's data has, with so many regressors.
pub const fn cells(regressors: usize) -> usize {
    MEANS + (regressors + 1) * (regressors + 2)
}

/// How many variables some data has.
#[inline(always)]
fn variables(data: &[f64]) -> usize {
    (1..).find(|size| MEANS + size * (size + 1) >= data.len()).unwrap_or(1)
}

/// Adds a value and its regressors. A negative weight takes them back.
#[inline]
pub fn observe(data: &mut [f64], values: &[f64], weight: f64) {
    let (before, total) = (data[WEIGHT], data[WEIGHT] + weight);
    if total <= -1e-9 * weight.min(0.0) {
        return data.fill(0.0);
    }
    if before == 0.0 {
        data[ORIGIN] = values[0];
        data[MEANS..][..values.len()].copy_from_slice(values);
    }
    note_step(data, (values[0] - data[ORIGIN]).abs());
    data[WEIGHT] = total;
    let (means, products) = data[MEANS..].split_at_mut(values.len());
    let share = weight / total;
    for (i, row) in products.chunks_exact_mut(values.len()).enumerate() {
        let scaled = before * share * (values[i] - means[i]);
        row.iter_mut()
            .zip(values.iter().zip(&*means))
            .for_each(|(sum, (x, mean))| *sum += scaled * (x - mean));
    }
    means.iter_mut().zip(values).for_each(|(mean, x)| *mean += share * (x - *mean));
}

/// Removes a value and its regressors that were added with `weight`, and clears the rounding error
/// that would pass for a spread or a step.
pub fn remove(data: &mut [f64], values: &[f64], weight: f64) {
    let size = values.len();
    let old_squares: SmallVec<[f64; 9]> =
        get_marginals(data, size).map(|(_, squares)| squares).collect();
    let old_step = data[STEP];
    observe(data, values, -weight);
    if data[WEIGHT] == 0.0 {
        return;
    }
    let products = &mut data[MEANS + size..];
    for (variable, old_squares) in old_squares.into_iter().enumerate() {
        if products[variable * size + variable] <= ROUNDING * old_squares {
            for other in 0..size {
                products[variable * size + other] = 0.0;
                products[other * size + variable] = 0.0;
            }
        }
    }
    // The removed value may have set the step or the origin. No step exceeds twice the deviation.
    let deviation = (products[0] / data[WEIGHT]).sqrt();
    data[STEP] = old_step;
    if values[0] == data[ORIGIN] {
        // Twelve digits of the mean are the remaining value itself, if all are equal.
        data[ORIGIN] = format!("{:.11e}", data[MEANS]).parse().unwrap_or(data[MEANS]);
        data[STEP] = old_step.min(2.0 * deviation);
    } else if deviation == 0.0 {
        data[STEP] = 0.0;
    }
}

/// The total weight of a row's data.
#[inline]
pub fn get_weight(data: &[f64]) -> f64 {
    data[WEIGHT]
}

/// Each variable's mean, with its sum of squared deviations.
#[inline]
pub fn get_marginals(data: &[f64], variable_count: usize) -> impl Iterator<Item = (f64, f64)> {
    let (means, products) = data[MEANS..].split_at(variable_count);
    means.iter().copied().zip(products.iter().copied().step_by(variable_count + 1))
}

#[inline(always)]
fn note_step(data: &mut [f64], step: f64) {
    if step > 0.0 && (data[STEP] == 0.0 || step < data[STEP]) {
        data[STEP] = step;
    }
}

/// Adds other data, each unit of which is worth `worth`. If that is −1, it takes that data back.
pub fn merge(data: &mut [f64], other: &[f64], worth: f64) {
    let (size, weight) = (variables(data), other[WEIGHT] * worth);
    if weight == 0.0 {
        return;
    }
    let (origin, step) =
        (if data[WEIGHT] == 0.0 { other[ORIGIN] } else { data[ORIGIN] }, data[STEP]);
    observe(data, &other[MEANS..][..size], weight);
    if data[WEIGHT] > 0.0 {
        (data[ORIGIN], data[STEP]) = (origin, step);
        note_step(data, other[STEP]);
        note_step(data, (other[ORIGIN] - origin).abs());
        data[MEANS + size..]
            .iter_mut()
            .zip(&other[MEANS + size..])
            .for_each(|(sum, more)| *sum += more * worth);
    }
}

/// Makes each unit of some data worth `worth`.
#[inline]
pub fn fade(data: &mut [f64], worth: f64) {
    let size = variables(data);
    data[WEIGHT] *= worth;
    data[MEANS + size..].iter_mut().for_each(|sum| *sum *= worth);
    if data[WEIGHT] == 0.0 {
        data.fill(0.0);
    }
}

/// Whether some numbers could be a row's data.
pub fn is_sound(data: &[f64]) -> bool {
    data.iter().all(|number| number.abs() < 1e300) && data[WEIGHT] >= 0.0 && data[STEP] >= 0.0
}

/// Whether a value, or one of its regressors, lies absurdly far from some `usual` ones.
pub fn is_outlier<'a>(point: &[f64], usual: impl Iterator<Item = &'a [f64]> + Clone) -> bool {
    /// How many nats under its peak their density must be there.
    const ABSURD: f64 = 12.0;
    (0..point.len()).any(|variable| {
        // A value is judged by its regressors, and a regressor by itself.
        let part = if variable == 0 { 0..point.len() } else { variable..variable + 1 };
        let mut data = vec![0.0; cells(part.len() - 1)];
        usual.clone().for_each(|other| observe(&mut data, &other[part.clone()], 1.0));
        let next = NormalRow::new(Prior::default(), &data).predict(&point[part]);
        // A regressor that has never moved says nothing of how far it can.
        (variable == 0 || data[STEP] > 0.0)
            && next.is_some_and(|next| next.log_density(0.0).1 > ABSURD)
    })
}

/// A row's data as people write it.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    pub count: f64,
    /// The least difference between values that was seen, or zero.
    pub step: f64,
    /// The value's, and then each regressor's.
    pub means: Vec<f64>,
    /// Of the same, row after row.
    pub covariances: Vec<f64>,
}

impl Summary {
    pub fn of(data: &[f64]) -> Self {
        let (count, (means, products)) = (data[WEIGHT], data[MEANS..].split_at(variables(data)));
        let covariances =
            products.iter().map(|sum| if count > 0.0 { sum / count } else { 0.0 }).collect();
        Self { count, step: data[STEP], means: means.into(), covariances }
    }

    pub fn data(&self) -> Vec<f64> {
        let products = self.covariances.iter().map(|covariance| covariance * self.count);
        let data =
            [self.count, self.means[0], self.step].into_iter().chain(self.means.iter().copied());
        data.chain(products).map(|number| if self.count > 0.0 { number } else { 0.0 }).collect()
    }
}

/// What is believed of a row before any data.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Prior {
    pub mean: f64,
    pub deviation: f64,
    /// How many observations that is worth: zero for no prior, and infinite for a fixed row.
    pub strength: f64,
}

/// The posterior of a normal node's row: normal-inverse-gamma, in its usual letters.
///
/// With regressors, the mean is that at their own means.
#[derive(Clone, Copy, Debug)]
pub struct NormalRow<'a> {
    prior: Prior,
    data: &'a [f64],
}

/// The least-squares fit, seen from one point.
struct Fit {
    /// The sum of squared residuals, and how many slopes could be found.
    squares: f64,
    rank: f64,
    /// How far the point's value is from the line, and how far its regressors are from their means.
    residual: f64,
    leverage: f64,
}

impl<'a> NormalRow<'a> {
    pub(crate) fn new(prior: Prior, data: &'a [f64]) -> Self {
        Self { prior, data }
    }

    /// κ: the prior's strength plus the data's weight.
    pub fn count(self) -> f64 {
        self.prior.strength + self.data[WEIGHT]
    }

    fn means(self) -> &'a [f64] {
        &self.data[MEANS..][..variables(self.data)]
    }

    /// μ, which is both the posterior mean of the mean and its mode.
    pub fn mean(self) -> Option<f64> {
        (self.count() > 0.0).then(|| self.data[MEANS] - self.shrinkage())
    }

    /// How far the data's mean is over μ.
    #[inline(always)]
    fn shrinkage(self) -> f64 {
        let Prior { mean, strength, .. } = self.prior;
        if strength == 0.0 {
            0.0
        } else {
            (self.data[MEANS] - mean) / (1.0 + self.data[WEIGHT] / strength)
        }
    }

    /// The largest sum of squares of the variable at `index` that is only a rounding error. A removal
    /// leaves one in the mean, which later equal values turn into a spread.
    #[inline]
    fn get_rounding_noise(self, index: usize) -> f64 {
        (ROUNDING * self.data[MEANS + index]).powi(2) * self.data[WEIGHT]
    }

    /// Gaussian elimination of the regressors. One that adds nothing to the others is left out.
    #[inline(always)]
    fn fit(self, point: &[f64]) -> Fit {
        let (means, products) = self.data[MEANS..].split_at(point.len());
        let mut fit =
            Fit { squares: products[0], rank: 0.0, residual: point[0] - means[0], leverage: 0.0 };
        if let (&[_, x], &[_, cross, _, spread]) = (point, products) {
            if spread > self.get_rounding_noise(1) {
                let (inverse, distance) = (spread.recip(), x - means[1]);
                let slope = cross * inverse;
                (fit.squares, fit.residual) =
                    (fit.squares - slope * cross, fit.residual - slope * distance);
                (fit.rank, fit.leverage) = (1.0, distance * distance * inverse);
            } else if (x - means[1]).abs() > ROUNDING * x.abs().max(1.0) {
                fit.leverage = f64::INFINITY;
            }
        } else if point.len() > 1 {
            let (size, mut left) = (point.len(), SmallVec::<[f64; 25]>::from_slice(products));
            let mut distances =
                SmallVec::<[f64; 9]>::from_iter(point.iter().zip(means).map(|(x, mean)| x - mean));
            for j in (1..size).rev() {
                let pivot = left[j * size + j];
                if pivot > (1e-10 * products[j * size + j].abs()).max(self.get_rounding_noise(j)) {
                    (fit.rank, fit.leverage) =
                        (fit.rank + 1.0, fit.leverage + distances[j].powi(2) / pivot);
                    for i in 0..j {
                        let slope = left[i * size + j] / pivot;
                        distances[i] -= slope * distances[j];
                        (0..j).for_each(|l| left[i * size + l] -= slope * left[j * size + l]);
                    }
                } else if distances[j].powi(2) > 1e-6 * products[j * size + j].abs() {
                    fit.leverage = f64::INFINITY;
                }
            }
            (fit.squares, fit.residual) = (left[0], distances[0]);
        }
        Fit { squares: fit.squares.max(0.0), ..fit }
    }

    /// α and β, if there is enough to go by.
    #[inline(always)]
    fn shape_and_scale(self, fit: &Fit) -> Option<(f64, f64)> {
        let (Prior { mean, deviation, strength }, weight) = (self.prior, self.data[WEIGHT]);
        if strength > 0.0 {
            let apart = strength * weight / self.count() * (self.data[MEANS] - mean).powi(2);
            let shape = (strength + (weight - fit.rank).max(0.0)) / 2.0;
            return Some((shape, (strength * deviation * deviation + fit.squares + apart) / 2.0));
        }
        let freedom = weight - 1.0 - fit.rank;
        (freedom > 0.0)
            .then(|| (freedom / 2.0, fit.squares.max(freedom * self.least_variance()) / 2.0))
    }

    /// What rounding alone would give. That of a sensor that has never moved is not known, so it is
    /// taken to be a hundredth of its value or, for a whole number, at least that of whole numbers.
    #[inline(always)]
    fn least_variance(self) -> f64 {
        let (origin, step) = (self.data[ORIGIN], self.data[STEP]);
        let is_whole = origin as i64 as f64 == origin;
        let most =
            (1e-4 * self.data[MEANS].powi(2)).max(if is_whole { 1.0 / 12.0 } else { 1e-200 });
        if step > 0.0 { most.min(step * step * (1.0 / 12.0)).max(1e-200) } else { most }
    }

    fn at_means(self) -> Option<(f64, f64)> {
        self.shape_and_scale(&self.fit(self.means()))
    }

    /// The posterior mean of the variance, β/(α − 1), if it has one.
    pub fn variance(self) -> Option<f64> {
        self.at_means()
            .filter(|(shape, _)| *shape > 1.0)
            .map(|(shape, scale)| scale / (shape - 1.0))
    }

    /// The variance at the joint mode (MAP), β/(α + 3/2).
    pub fn mode_variance(self) -> Option<f64> {
        self.at_means().map(|(shape, scale)| scale / (shape + 1.5))
    }

    /// The mean and the variance of the data alone, if there is any.
    pub fn mle(self) -> Option<[f64; 2]> {
        let weight = self.data[WEIGHT];
        (weight > 0.0).then(|| [self.data[MEANS], self.fit(self.means()).squares / weight])
    }

    /// How much the mean rises with each regressor.
    pub fn slopes(self) -> impl Iterator<Item = f64> + 'a {
        let size = self.means().len();
        (1..size).map(move |regressor| {
            let mut centred = SmallVec::<[f64; 96]>::from_slice(self.data);
            centred[MEANS..][..size].fill(0.0);
            for index in 1..size {
                let squares = &mut centred[MEANS + size + index * (size + 1)];
                if *squares <= self.get_rounding_noise(index) {
                    *squares = 0.0;
                }
            }
            let point =
                SmallVec::<[f64; 9]>::from_iter((0..size).map(|at| f64::from(at == regressor)));
            0.0 - NormalRow { data: &centred, ..self }.fit(&point).residual
        })
    }

    /// The central 95% of the mean, and that of the variance.
    pub fn intervals(self) -> Option<[[f64; 2]; 2]> {
        let ((shape, scale), centre) = self.at_means().zip(self.mean())?;
        let of_mean =
            Student { centre, variance: scale / shape / self.count(), freedom: 2.0 * shape };
        // A Beta whose second shape is huge is a Gamma over that shape.
        let gamma =
            |mass| beta_quantile(shape, 1e12 * shape.max(1.0), mass) * 1e12 * shape.max(1.0);
        let of_variance = [0.975, 0.025].map(|mass| (scale / gamma(mass)).min(f64::MAX));
        Some([[0.025, 0.975].map(|mass| of_mean.quantile(mass)), of_variance])
    }

    /// The distribution of how far a value is from `point`'s, at `point`'s regressors, unless the
    /// row has seen too little.
    #[inline(always)]
    pub(crate) fn around(self, point: &[f64]) -> Option<Student> {
        let Prior { mean, deviation, strength } = self.prior;
        if strength == f64::INFINITY {
            return Some(Student {
                centre: mean - point[0],
                variance: deviation * deviation,
                freedom: f64::INFINITY,
            });
        }
        if strength == 0.0 && self.data[WEIGHT] < ENOUGH + (point.len() - 1) as f64 - 1e-9 {
            return None;
        }
        self.predict(point)
    }

    /// The same for a row that learns, however little it has seen.
    #[inline(always)]
    fn predict(self, point: &[f64]) -> Option<Student> {
        // Nothing is known of the slope of a regressor that has never moved.
        let fit = Some(self.fit(point))
            .filter(|fit| fit.leverage < f64::INFINITY || self.data[WEIGHT] == 0.0)?;
        let fit =
            Fit { leverage: if self.data[WEIGHT] == 0.0 { 0.0 } else { fit.leverage }, ..fit };
        let (shape, scale) = self.shape_and_scale(&fit)?;
        let variance =
            (scale / shape * (1.0 + self.count().recip() + fit.leverage)).clamp(1e-300, 1e300);
        let centre = if self.data[WEIGHT] == 0.0 {
            self.prior.mean - point[0]
        } else {
            -fit.residual - self.shrinkage()
        };
        Some(Student { centre: centre.clamp(-1e150, 1e150), variance, freedom: 2.0 * shape })
    }

    /// The distribution of the next value, at some regressors or else at their means.
    pub fn next(self, regressors: Option<&[f64]>) -> Option<Student> {
        let mut point = self.means().to_vec();
        regressors.into_iter().for_each(|regressors| point[1..].copy_from_slice(regressors));
        self.around(&point).map(|around| Student { centre: around.centre + point[0], ..around })
    }
}

/// Student's t distribution, which with infinite freedom is the normal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Student {
    /// Its median.
    pub centre: f64,
    /// The square of its scale.
    pub variance: f64,
    /// Its degrees of freedom.
    pub freedom: f64,
}

impl Student {
    /// The logarithm of its density at its centre, and how far under that it is at `value`.
    #[inline(always)]
    pub fn log_density(self, value: f64) -> (f64, f64) {
        let Self { centre, variance, freedom } = self;
        let squared = ((value - centre).powi(2) / variance).min(1e300);
        if freedom == f64::INFINITY {
            return (-0.5 * (TAU * variance).ln(), squared / 2.0);
        }
        let inverse = freedom.recip();
        let peak = match freedom > 100.0 {
            // Stirling's series for the ratio of two gammas, whose own logarithms would cancel.
            true => {
                -0.5 * (TAU * variance).ln()
                    - inverse * (0.25 - inverse * inverse * (1.0 / 24.0 - inverse * inverse / 20.0))
            }
            false => {
                lgamma((freedom + 1.0) / 2.0)
                    - lgamma(freedom / 2.0)
                    - 0.5 * (PI * freedom * variance).ln()
            }
        };
        (peak, (freedom + 1.0) / 2.0 * (squared * inverse).min(1e300).ln_1p())
    }

    /// Its mass up to `value`, to about seven decimal places.
    pub fn cdf(self, value: f64) -> f64 {
        let distance = ((value - self.centre) / self.variance.sqrt()).clamp(-1e150, 1e150);
        let within = match self.freedom > 1e12 {
            true => 1.0 - erfc(distance.abs() / std::f64::consts::SQRT_2),
            false => beta_cdf(
                0.5,
                self.freedom / 2.0,
                distance * distance / (distance * distance + self.freedom),
            ),
        };
        (1.0 + within.copysign(distance)) / 2.0
    }

    /// The value below which it has a `mass` from 1e-5 to 1 − 1e-5.
    pub fn quantile(self, mass: f64) -> f64 {
        let (freedom, within) = (self.freedom.min(1e13), (2.0 * mass - 1.0).abs());
        let share = if within > 0.0 { beta_quantile(0.5, freedom / 2.0, within) } else { 0.0 };
        let distance = (self.variance * freedom * share / (1.0 - share)).sqrt().min(1e300);
        self.centre + distance.copysign(mass - 0.5)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn data_of(points: &[&[f64]]) -> Vec<f64> {
        let mut data = vec![0.0; cells(points[0].len() - 1)];
        points.iter().for_each(|point| observe(&mut data, point, 1.0));
        data
    }

    /// The expected values are those of any table of t and χ².
    #[test]
    fn quantiles_and_intervals_match_the_tables() {
        for (freedom, want) in
            [(1.0, 12.7062047), (4.0, 2.7764451), (120.0, 1.9799304), (f64::INFINITY, 1.959964)]
        {
            let t = Student { centre: 0.0, variance: 1.0, freedom };
            assert!(
                (t.quantile(0.975) - want).abs() < 1e-6 && (t.cdf(-want) - 0.025).abs() < 1e-7,
                "{freedom}"
            );
        }
        let data = data_of(&[&[1.0], &[2.0], &[3.0], &[4.0], &[5.0]]);
        let [mean, variance] = NormalRow::new(Prior::default(), &data).intervals().unwrap();
        assert!((mean[1] - 3.0 - 2.7764451 * 0.5f64.sqrt()).abs() < 1e-6);
        assert!(
            (10.0 / variance[0] - 11.1432868).abs() < 1e-6
                && (10.0 / variance[1] - 0.4844186).abs() < 1e-6
        );
    }

    #[test]
    fn the_density_is_the_same_on_both_sides_of_the_series() {
        let peak = |freedom| Student { centre: 0.0, variance: 2.0, freedom }.log_density(0.0).0;
        assert!((peak(100.0) - peak(100.0 + 1e-11)).abs() < 1e-12);
    }

    #[test]
    fn slopes_are_found_and_a_regressor_that_repeats_another_is_left_out() {
        let point = |at: i32| {
            let (a, b) = (f64::from(at), f64::from(at * at % 7));
            [1e6 + 2.0 * a - 3.0 * b, a, b, b]
        };
        let points = Vec::from_iter((0..20).map(point));
        let data = data_of(&Vec::from_iter(points.iter().map(|point| &point[..])));
        let slopes = Vec::from_iter(NormalRow::new(Prior::default(), &data).slopes());
        assert!(
            (slopes[0] - 2.0).abs() < 1e-9 && (slopes[1] + slopes[2] + 3.0).abs() < 1e-9,
            "{slopes:?}"
        );
    }

    #[test]
    fn data_that_is_merged_or_taken_back_is_as_if_it_had_come_alone() {
        let all: [&[f64]; 5] = [&[3.0, 1.0], &[5.0, 2.0], &[4.0, 7.0], &[9.0, 3.0], &[1.0, 1.0]];
        let is_close = |a: &[f64], b: &[f64]| {
            a[MEANS..].iter().zip(&b[MEANS..]).all(|(a, b)| (a - b).abs() < 1e-12)
        };
        let mut data = data_of(&all[..2]);
        merge(&mut data, &data_of(&all[2..]), 1.0);
        assert!(is_close(&data, &data_of(&all)));
        observe(&mut data, all[4], -1.0);
        merge(&mut data, &data_of(&all[..2]), -1.0);
        assert!(is_close(&data, &data_of(&all[2..4])));
    }
}
