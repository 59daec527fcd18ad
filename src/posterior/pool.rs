//! The prior that a fleet's keys have in common, by empirical Bayes.
//!
//! Keys' rates are taken to come from a Dirichlet with mean μ and concentration 1/ρ − 1. The shares
//! that a key shows in *n* observations then vary about μ in proportion to ρ + (1 − ρ)/*n*. So μ and ρ
//! follow from moments, each weighed by its inverse variance, and no key weighs more than 1/ρ however
//! busy it is. Those weights depend on ρ, so the moments are kept as sums in buckets of log₂ *n*. A key
//! can leave such sums exactly, and those of several partitions add up.

use smallvec::SmallVec;

const BUCKETS: usize = 16;

/// A bucket's cells: how many keys, and their sums of 1/*n*, of the chance that two of a key's
/// observations differ, and of each state's share.
const KEYS: usize = 0;
const INVERSES: usize = 1;
const DIFFERING: usize = 2;
const SHARES: usize = 3;

/// The ρ that the first round's weights go by.
const FIRST_GUESS: f64 = 0.003;
const ROUNDS: usize = 2;

/// How many numbers the pool of a row with so many states has.
pub const fn cells(states: usize) -> usize {
    BUCKETS * (SHARES + states)
}

/// Where a key's data goes, unless it has too little, with its first three cells and 1/*n*.
#[inline(always)]
fn place(data: &[f64]) -> Option<(usize, [f64; 3])> {
    // Inferred counts add up to a whole number only but for rounding.
    let total = data.iter().sum::<f64>();
    let whole = (total * (1.0 + 1e-12)) as u64;
    let bucket = whole.checked_ilog2()?.min(BUCKETS as u32 - 1) as usize;
    let pairs: f64 = data.iter().map(|count| count * (total - count)).sum();
    let differing = if whole < 2 { 0.0 } else { pairs / (total * (total - 1.0)) };
    Some((bucket, [1.0, total.recip(), differing]))
}

/// Adds a key's data to a pool or, with a `sign` of −1, takes it out.
#[inline]
pub fn add(pool: &mut [f64], data: &[f64], sign: f64) {
    let Some((bucket, cells)) = place(data) else { return };
    let sums = &mut pool[bucket * (SHARES + data.len())..][..SHARES + data.len()];
    let shares = data.iter().map(|count| count * cells[INVERSES]);
    sums.iter_mut()
        .zip(cells.into_iter().chain(shares))
        .for_each(|(sum, term)| *sum += sign * term);
    if sums[KEYS] < 0.5 {
        sums.fill(0.0);
    }
}

/// Writes the prior that the other keys give the one with `own` data, which is in the pool. With no
/// others it is the `model`'s.
pub fn prior(pool: &[f64], own: Option<&[f64]>, model: &[f64], prior: &mut [f64]) {
    prior.copy_from_slice(model);
    let mut shares = SmallVec::<[Column; 4]>::from_elem([0.0; BUCKETS], model.len());
    let others = Others::new(pool, own, &mut shares);
    let (keys, strength) = (sum(others.keys), model.iter().sum::<f64>());
    if keys == 0.0 {
        return;
    }
    // A few keys say little of how keys differ, so the model's own ρ gives way only gradually.
    let assumed = ((strength + 1.0) * keys * keys).recip();
    let (mut rho, mut mass) = (FIRST_GUESS + assumed, 0.0);
    for _ in 0..ROUNDS {
        let weights = column(|at| (rho + (1.0 - rho) * others.inverse[at]).recip());
        for ((count, model), shares) in prior.iter_mut().zip(model).zip(others.shares) {
            *count = model + dot(&weights, shares);
        }
        mass = prior.iter().sum::<f64>();
        prior.iter_mut().for_each(|count| *count /= mass);
        rho = (others.spread(&weights, prior, mass) + assumed).min(0.999);
    }
    // μ is itself only as sure as `mass` observations make it.
    let concentration = ((rho + mass.recip()).recip() - 1.0).max(strength.min(1.0) / keys);
    let cells = prior.iter_mut().zip(model).filter(|(_, model)| **model > 0.0);
    cells.for_each(|(share, _)| *share = (*share * concentration).max(1e-100));
}

/// A number for each bucket. Working on all at once, even the empty ones, vectorises.
type Column = [f64; BUCKETS];

#[inline(always)]
fn column(cell: impl FnMut(usize) -> f64) -> Column {
    std::array::from_fn(cell)
}

#[inline(always)]
fn sum(cells: Column) -> f64 {
    let lanes: [f64; 4] =
        std::array::from_fn(|at| (cells[at] + cells[at + 4]) + (cells[at + 8] + cells[at + 12]));
    (lanes[0] + lanes[2]) + (lanes[1] + lanes[3])
}

#[inline(always)]
fn dot(a: &Column, b: &Column) -> f64 {
    sum(column(|at| a[at] * b[at]))
}

/// A pool without one key.
struct Others<'a> {
    keys: Column,
    /// The mean of 1/*n*.
    inverse: Column,
    differing: Column,
    /// By state.
    shares: &'a [Column],
}

impl<'a> Others<'a> {
    /// `shares` has zeros for each state.
    #[inline(always)]
    fn new(pool: &[f64], own: Option<&[f64]>, shares: &'a mut [Column]) -> Self {
        let (own_place, own) = (own.and_then(place), own.unwrap_or_default());
        let [mut keys, mut inverse, mut differing] = [[0.0; BUCKETS]; 3];
        for (at, sums) in (0..BUCKETS)
            .zip(pool.chunks_exact(SHARES + shares.len()))
            .filter(|(_, sums)| sums[KEYS] >= 0.5)
        {
            (keys[at], inverse[at], differing[at]) = (sums[KEYS], sums[INVERSES], sums[DIFFERING]);
            shares.iter_mut().zip(&sums[SHARES..]).for_each(|(shares, &sum)| shares[at] = sum);
        }
        if let Some((at, cells)) = own_place {
            // What rounding leaves of a bucket's last key would pass for data.
            let left = f64::from(keys[at] >= 1.5);
            let less = |sum: &mut f64, term: f64| *sum = (*sum - term) * left;
            less(&mut keys[at], cells[KEYS]);
            less(&mut inverse[at], cells[INVERSES]);
            less(&mut differing[at], cells[DIFFERING]);
            shares
                .iter_mut()
                .zip(own)
                .for_each(|(shares, count)| less(&mut shares[at], count * cells[INVERSES]));
        }
        let at_least = |cell: f64, least: f64| if cell > least { cell } else { least };
        shares.iter_mut().for_each(|shares| *shares = column(|at| at_least(shares[at], 0.0)));
        Self {
            keys,
            inverse: column(|at| at_least(inverse[at], 0.0) / at_least(keys[at], 0.5)),
            differing,
            shares,
        }
    }

    /// ρ, from how far the keys lie from a `mean` that rests on `mass` observations.
    #[inline(always)]
    fn spread(&self, weights: &Column, mean: &[f64], mass: f64) -> f64 {
        // A key with under two observations has no pair that could differ.
        let weights = column(|at| if at == 0 { 0.0 } else { weights[at] * weights[at] });
        let variance: f64 = mean.iter().map(|share| share * (1.0 - share)).sum();
        let information = dot(&weights, &self.keys);
        if information * variance <= 0.0 {
            return 1.0 / 3.0;
        }
        let apart: f64 = self
            .shares
            .iter()
            .zip(mean)
            .map(|(sums, share)| dot(&weights, sums) * (1.0 - share))
            .sum();
        // An unbiased sum of the squared distances of the keys' true rates.
        let squares = 2.0 * apart - dot(&weights, &self.differing) - information * variance;
        let (estimate, doubt) =
            (squares / (information * variance) + mass.recip(), 2.0 / information);
        // Near zero, about its mean given that it cannot be negative.
        (estimate + (estimate * estimate + 2.0 * doubt).sqrt()) / 2.0
    }
}
