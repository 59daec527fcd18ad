//! Removing an outlier from a normal row without cancelling the digits of its other data.
//!
//! Adding 3.4e38 to a sum of squares of 200 leaves nothing of the 200, so no subtraction can restore
//! it. Before a row takes such a value, its data so far is set aside as a *partition* with fixed bounds.
//! Each observation is then also added to the first partition whose bounds contain it, and is
//! removed from the same one. After a removal the row is the merge of its partitions.
//!
//! This needs no history, so it also serves shared rows and rows whose older events were evicted.

use super::normal;

/// A value is out of bounds at this multiple of the root of the sum of squares. A nearer one costs
/// the sum at most five of its sixteen digits.
const OUTLIER_RATIO: f64 = 300.0;
/// The last of this many partitions takes every further outlier.
const MAX_PARTITIONS: usize = 8;

/// The range of one variable that a partition accepts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub centre: f64,
    /// The sum of squared deviations, which is zero while the variable has not varied.
    pub squares: f64,
}

impl Bounds {
    #[inline]
    fn contains(self, value: f64) -> bool {
        if self.squares > 0.0 {
            return (value - self.centre).powi(2) <= OUTLIER_RATIO * OUTLIER_RATIO * self.squares;
        }
        // With no spread to go by, either of the two can be the outlier, so compare their magnitudes.
        let smaller = value.abs().min(self.centre.abs());
        let larger = value.abs().max(self.centre.abs());
        larger <= OUTLIER_RATIO * if smaller > 0.0 { smaller } else { 1.0 }
    }
}

/// Some of a row's observations.
#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    /// One for each variable. The last partition has none, and accepts every value.
    pub bounds: Vec<Bounds>,
    pub data: Vec<f64>,
}

#[inline]
fn compute_bounds(data: &[f64], variable_count: usize) -> impl Iterator<Item = Bounds> {
    let weight = normal::get_weight(data).min(1.0);
    normal::get_marginals(data, variable_count)
        .map(move |(centre, squares)| Bounds { centre, squares: squares / weight })
}

#[inline]
fn is_outlier(data: &[f64], values: &[f64]) -> bool {
    normal::get_weight(data) > 0.0
        && compute_bounds(data, values.len()).zip(values).any(|(bounds, &x)| !bounds.contains(x))
}

/// Adds a value and its regressors to a row's `data`. A negative `weight` removes them.
/// `partitions` is empty while the row has no outlier.
#[inline]
pub fn observe(data: &mut [f64], partitions: &mut Vec<Partition>, values: &[f64], weight: f64) {
    if !partitions.is_empty() || (weight > 0.0 && is_outlier(data, values)) {
        observe_in_partition(data, partitions, values, weight);
    } else if weight < 0.0 {
        normal::remove(data, values, -weight);
    } else {
        normal::observe(data, values, weight);
    }
}

fn observe_in_partition(
    data: &mut [f64],
    partitions: &mut Vec<Partition>,
    values: &[f64],
    weight: f64,
) {
    if partitions.is_empty() {
        partitions.push(Partition { bounds: Vec::new(), data: data.to_vec() });
    }
    let accepts = |partition: &Partition| {
        partition.bounds.iter().zip(values).all(|(bounds, &value)| bounds.contains(value))
    };
    let last_index = partitions.len() - 1;
    let mut index = partitions.iter().position(accepts).unwrap_or(last_index);
    if weight < 0.0 {
        normal::remove(&mut partitions[index].data, values, -weight);
        return merge_partitions(data, partitions);
    }
    if index == last_index
        && index + 1 < MAX_PARTITIONS
        && is_outlier(&partitions[index].data, values)
    {
        partitions[index].bounds = compute_bounds(&partitions[index].data, values.len()).collect();
        partitions.push(Partition { bounds: Vec::new(), data: vec![0.0; data.len()] });
        index += 1;
    }
    normal::observe(&mut partitions[index].data, values, weight);
    normal::observe(data, values, weight);
}

/// Sets `data` to the merge of the partitions, and drops those that are no longer needed.
fn merge_partitions(data: &mut [f64], partitions: &mut Vec<Partition>) {
    partitions.retain(|partition| normal::get_weight(&partition.data) > 0.0);
    data.fill(0.0);
    for partition in partitions.iter() {
        normal::merge(data, &partition.data, 1.0);
    }
    match &mut partitions[..] {
        [] | [_] => partitions.clear(),
        [.., last] => last.bounds.clear(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::posterior::NormalRow;

    /// The mean and variance after `values` are added in order and `removed` are removed.
    fn compute_moments(values: &[f64], removed: &[f64]) -> [f64; 2] {
        let mut data = vec![0.0; normal::cells(0)];
        let mut partitions = Vec::new();
        for &value in values {
            observe(&mut data, &mut partitions, &[value], 1.0);
        }
        for &value in removed {
            observe(&mut data, &mut partitions, &[value], -1.0);
        }
        assert!(partitions.is_empty(), "no outlier is left");
        NormalRow::new(normal::Prior::default(), &data).mle().unwrap()
    }

    #[test]
    fn outliers_at_any_index_are_removed_exactly() {
        for outliers in [&[3.4e38][..], &[65_535.0, 3.4e38], &[-3.4e38, 4_294_967_295.0]] {
            for index in 0..=4 {
                let mut values = vec![19.0, 21.0, 18.0, 22.0];
                values.splice(index..index, outliers.iter().copied());
                let [mean, variance] = compute_moments(&values, outliers);
                assert!((mean - 20.0).abs() < 1e-9, "{values:?}: mean {mean}");
                assert!((variance - 2.5).abs() < 1e-9, "{values:?}: variance {variance}");
            }
        }
    }
}
