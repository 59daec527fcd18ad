//! Where to cut a measurement into bins.

use itertools::Itertools;

/// How many equally full bins a measurement is put in, to be screened.
const COARSE: usize = 64;
const MOST_CUTS: usize = 16;
/// How many stretches the cases are cut into, to see how alike neighbours are.
const STRETCHES: usize = 100;
/// Keeps a few cases from seeming to tell much.
const DAMPING: f64 = 2.0;

/// What a model gets wrong: by case and class, the truth less the belief, times the case's weight.
pub(super) struct Errors {
    pub classes: usize,
    pub values: Vec<f32>,
}

impl Errors {
    /// Adds a case's errors, and their sizes, to some sums.
    #[inline(always)]
    fn add(&self, case: usize, sums: &mut [[f64; 2]]) {
        for (sum, &error) in
            sums.iter_mut().zip(&self.values[case * self.classes..][..self.classes])
        {
            *sum = [sum[0] + f64::from(error), sum[1] + f64::from(error.abs())];
        }
    }

    /// The sums for each of so many groups, from each case's. A group past the last is left out.
    fn by_group(&self, groups: &[u8], count: usize) -> Vec<[f64; 2]> {
        let mut sums = vec![[0.0; 2]; count * self.classes];
        for (case, group) in groups
            .iter()
            .map(|&group| usize::from(group))
            .enumerate()
            .filter(|(_, group)| *group < count)
        {
            self.add(case, &mut sums[group * self.classes..]);
        }
        sums
    }

    /// Roughly how many nats a feature could gain, from each case's state or [coarse bin](coarse).
    pub fn estimated_gain(&self, groups: &[u8], states: Option<usize>) -> f64 {
        let sums = self.by_group(groups, states.unwrap_or(COARSE));
        match states {
            Some(states) => {
                sums.iter().copied().map(gain_from).sum::<f64>()
                    - (states * self.classes) as f64 / 2.0
            }
            None => {
                splits(&sums, self.classes, 4).iter().map(|(_, gain)| (gain - 1.0).max(0.0)).sum()
            }
        }
    }

    /// The variance inflation that autocorrelation causes, by the method of batch means. It compares how
    /// the errors that `groups` would correct vary over stretches of each key's cases, and singly.
    pub fn redundancy(&self, groups: &[u8], keys: &[Vec<usize>]) -> f64 {
        let (sums, sizes) = (self.by_group(groups, u8::MAX.into()), groups.iter().counts());
        let length = (groups.len() / STRETCHES).clamp(1, 200);
        let (mut together, mut singly) = (0.0, f64::MIN_POSITIVE);
        for class in 0..self.classes {
            let mean_of = |group: u8| {
                sums[usize::from(group) * self.classes + class][0]
                    / sizes.get(&group).map_or(1.0, |&size| size as f64)
            };
            let means = Vec::from_iter((0..u8::MAX).map(mean_of).chain([0.0]));
            let product = |&case: &usize| {
                means[usize::from(groups[case])]
                    * f64::from(self.values[case * self.classes + class])
            };
            let mean = keys.iter().flatten().map(product).sum::<f64>() / groups.len() as f64;
            for stretch in keys.iter().flat_map(|cases| cases.chunks(length)) {
                together += stretch.iter().map(|case| product(case) - mean).sum::<f64>().powi(2);
                singly += stretch.iter().map(|case| (product(case) - mean).powi(2)).sum::<f64>();
            }
        }
        (together / singly).max(1.0)
    }

    /// The cuts of some values that tell most of the errors, best first.
    pub fn cuts(&self, values: &[f64]) -> Vec<f64> {
        let mut order = Vec::from_iter((0..values.len()).filter(|&case| values[case].is_finite()));
        order.sort_unstable_by(|&a, &b| values[a].total_cmp(&values[b]));
        let groups = Vec::from_iter(order.chunk_by(|&a, &b| values[a] == values[b]));
        let mut sums = vec![[0.0; 2]; groups.len() * self.classes];
        for (cases, sums) in groups.iter().zip(sums.chunks_mut(self.classes)) {
            cases.iter().for_each(|&case| self.add(case, sums));
        }
        let cut = |(at, _): (usize, f64)| between(values[groups[at - 1][0]], values[groups[at][0]]);
        splits(&sums, self.classes, MOST_CUTS)
            .into_iter()
            .take_while(|(_, gain)| *gain > 0.5)
            .map(cut)
            .collect()
    }
}

/// About what correcting a sum of errors would gain. Their sizes stand in for their variance, so that a
/// few confident mistakes count for no more than their number.
fn gain_from([sum, size]: [f64; 2]) -> f64 {
    sum * sum / (size + DAMPING)
}

/// Splits the run of groups where that gains most, again and again. Returns each place with its gain.
fn splits(sums: &[[f64; 2]], classes: usize, most: usize) -> Vec<(usize, f64)> {
    let best = |from: usize, to: usize| {
        let add = |total: &mut [[f64; 2]], group: usize| {
            total
                .iter_mut()
                .zip(&sums[group * classes..])
                .for_each(|(a, b)| *a = [a[0] + b[0], a[1] + b[1]])
        };
        let [mut all, mut left] = [(); 2].map(|()| vec![[0.0; 2]; classes]);
        (from..to).for_each(|group| add(&mut all, group));
        let gains = (from + 1..to).map(|at| {
            add(&mut left, at - 1);
            let gain = all.iter().zip(&left).map(|(&all, &left)| {
                gain_from(left) + gain_from([all[0] - left[0], all[1] - left[1]]) - gain_from(all)
            });
            (gain.sum::<f64>(), from, at, to)
        });
        gains.max_by(|a, b| a.0.total_cmp(&b.0))
    };
    let (mut open, mut found) = (Vec::from_iter(best(0, sums.len() / classes)), Vec::new());
    while found.len() < most
        && let Some(index) = (0..open.len()).max_by(|&a, &b| open[a].0.total_cmp(&open[b].0))
    {
        let (gain, from, at, to) = open.swap_remove(index);
        found.push((at, gain));
        open.extend(best(from, at).into_iter().chain(best(at, to)));
    }
    found
}

/// An even sample of the values that are numbers, in order.
fn sorted(values: &[f64]) -> Vec<f64> {
    let mut sample = Vec::from_iter(
        values.iter().copied().filter(|x| x.is_finite()).step_by(values.len() / 4000 * 2 + 1),
    );
    sample.sort_unstable_by(f64::total_cmp);
    sample
}

/// Each value's bin among many. One that is no number is past the last.
pub(super) fn coarse(values: &[f64]) -> Vec<u8> {
    let sample = sorted(values);
    // The end bins are narrow, since faults lie in the tails.
    let place = |bin: usize| {
        (1.0 - (std::f64::consts::PI * bin as f64 / COARSE as f64).cos()) / 2.0
            * sample.len() as f64
    };
    let edges =
        Vec::from_iter((1..COARSE).filter_map(|bin| sample.get(place(bin) as usize).copied()));
    values
        .iter()
        .map(|x| if x.is_finite() { edges.partition_point(|edge| edge < x) as u8 } else { u8::MAX })
        .collect()
}

/// The edges of up to so many bins that have about as many values each.
pub(super) fn quantiles(values: &[f64], bins: usize) -> Vec<f64> {
    let sample = sorted(values);
    let edge = |bin| {
        let below = *sample.get(bin * sample.len() / bins)?;
        Some(between(below, *sample.get(sample.partition_point(|&value| value <= below))?))
    };
    let mut edges = Vec::from_iter((1..bins).filter_map(edge));
    edges.dedup();
    edges
}

/// A number with few digits, near the middle, that is above `low` and not above `high`.
fn between(low: f64, high: f64) -> f64 {
    let middle = low / 2.0 + high / 2.0;
    let rounded = (0..17).filter_map(|digits| format!("{middle:.digits$e}").parse::<f64>().ok());
    let fits = |&edge: &f64| low < edge && (edge - middle).abs() <= (high - low) / 4.0;
    rounded.into_iter().find(fits).unwrap_or(high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cuts_where_the_errors_change() {
        let errors = Errors {
            classes: 1,
            values: (0..300).map(|at| if at / 100 == 1 { 0.6 } else { -0.3 }).collect(),
        };
        let mut cuts = errors.cuts(&Vec::from_iter((0..300).map(f64::from)));
        cuts.sort_by(f64::total_cmp);
        assert_eq!(cuts, [99.5, 199.5]);
    }
}
