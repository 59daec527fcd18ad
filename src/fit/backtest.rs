//! The held-out loss of a model in which every sensor is a child of the label.
//!
//! Such a model's belief is a product of one *factor* for each node. The cases are cut into blocks, and
//! each is predicted from the others' counts. The blocks are contiguous, because neighbours in time are
//! alike and would make any model look good.

use itertools::{Itertools, izip};

use super::bins::Errors;
use super::cases::Case;

pub(super) const BLOCKS: usize = 10;

/// No case's belief counts as less than this, so that one wrong label decides nothing.
const LEAST_BELIEF: f64 = 1e-7;

/// A feature's state in each case. A state of `width` or more means that it has none.
#[derive(Clone, Debug)]
pub(super) struct Coded {
    pub width: usize,
    pub states: Vec<u8>,
}

/// A node's table, as the cases see it.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    /// `None` for the label's own.
    pub sensor: Option<&'a Coded>,
    /// Its parents besides the label.
    pub links: &'a [&'a Coded],
    /// The weight of each row's prior, which is the sensor's share of each state over all classes.
    pub strength: f64,
    /// If each key has its own counts, the weight that the fleet's table has for it.
    pub pooling: Option<f64>,
}

/// By case and class, a node's factor or a product of them.
pub(super) type Factor = Vec<f32>;

/// The loss in each block, in nats.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Loss(pub [f64; BLOCKS]);

impl Loss {
    pub fn total(self) -> f64 {
        self.0.iter().sum()
    }

    /// How many standard errors it is under another, going by how the blocks differ.
    pub fn lead_over(self, other: Self) -> f64 {
        let mean = (other.total() - self.total()) / BLOCKS as f64;
        let squares: f64 =
            self.0.iter().zip(other.0).map(|(own, other)| (other - own - mean).powi(2)).sum();
        mean / (squares / (BLOCKS * (BLOCKS - 1)) as f64).sqrt().max(1e-12)
    }
}

pub(super) struct Backtest<'a> {
    pub cases: &'a [Case],
    pub classes: usize,
    blocks: Vec<u8>,
    /// The cases by key.
    pub keys: Vec<Vec<usize>>,
}

/// Counts by block and cell, with their totals as one more block. The last state of each row is its sum.
struct Counts {
    cells: usize,
    values: Vec<f64>,
}

impl Counts {
    fn new(cells: usize) -> Self {
        Self { cells, values: vec![0.0; (BLOCKS + 1) * cells] }
    }

    #[inline(always)]
    fn add(&mut self, block: usize, cells: [usize; 2], weight: f64) {
        for at in cells
            .into_iter()
            .flat_map(|cell| [block * self.cells + cell, BLOCKS * self.cells + cell])
        {
            self.values[at] += weight;
        }
    }

    #[inline(always)]
    fn outside(&self, block: usize, cell: usize) -> f64 {
        (self.values[BLOCKS * self.cells + cell] - self.values[block * self.cells + cell]).max(0.0)
    }
}

/// The shares of a sensor's states in one context of its links, over all classes. A third is spread
/// evenly, so that a state which was rare in training is not decisive on a few cases.
pub(super) fn shares(counts: impl Iterator<Item = f64> + Clone) -> impl Iterator<Item = f64> {
    let (total, width) =
        counts.clone().fold((0.0, 0.0), |(total, width), count| (total + count, width + 1.0));
    let even = 1.0 + total / 2.0;
    counts.map(move |count| (count + even / width) / (total + even))
}

impl<'a> Backtest<'a> {
    pub fn new(cases: &'a [Case], classes: usize) -> Self {
        // In a file sorted by label each class is cut on its own, or a block would hold out a whole class.
        let is_sorted = cases.chunk_by(|a, b| a.class == b.class).nth(classes).is_none();
        let runs = cases.chunk_by(|a, b| !is_sorted || a.class == b.class);
        let blocks = runs
            .flat_map(|run| (0..run.len()).map(move |case| (case * BLOCKS / run.len()) as u8))
            .collect();
        let by_key = Vec::from_iter((0..cases.len()).sorted_by_key(|&case| cases[case].key));
        let keys = by_key.chunk_by(|&a, &b| cases[a].key == cases[b].key).map(Vec::from).collect();
        Self { cases, classes, blocks, keys }
    }

    /// For each case that has all of a table's nodes, the first class's row and its state. Also
    /// how many states and rows there are.
    fn places(&self, table: Table) -> (Vec<Option<(u32, u8)>>, usize, usize) {
        let Some(sensor) = table.sensor else {
            return (
                self.cases.iter().map(|case| Some((0, case.class as u8))).collect(),
                self.classes,
                1,
            );
        };
        let known = |coded: &Coded, case: usize| {
            Some(coded.states[case]).filter(|&state| usize::from(state) < coded.width)
        };
        let place = |case| {
            let context = table.links.iter().try_fold(0, |context, link| {
                Some(context * link.width as u32 + u32::from(known(link, case)?))
            });
            Some((context? * self.classes as u32, known(sensor, case)?))
        };
        (
            (0..self.cases.len()).map(place).collect(),
            sensor.width,
            self.classes * table.links.iter().map(|link| link.width).product::<usize>(),
        )
    }

    /// The row and the state whose probability is a class's factor, in a case that has this place.
    #[inline(always)]
    fn cell(table: Table, (row, state): (u32, u8), class: usize, width: usize) -> [usize; 2] {
        let (row, state) = if table.sensor.is_some() {
            (row as usize + class, usize::from(state))
        } else {
            (0, class)
        };
        [row * (width + 1) + state, row * (width + 1) + width]
    }

    /// Each cell's prior count, from the counts that `count` gives.
    fn priors(
        &self,
        table: Table,
        (width, rows): (usize, usize),
        count: impl Fn(usize) -> f64,
    ) -> Vec<f64> {
        if table.sensor.is_none() {
            return (0..=width)
                .map(|state| if state < width { 1.0 } else { width as f64 })
                .collect();
        }
        let mut priors = Vec::with_capacity(rows * (width + 1));
        for first in (0..rows).step_by(self.classes) {
            let totals = Vec::from_iter((0..width).map(|state| {
                (first..first + self.classes)
                    .map(|row| count(row * (width + 1) + state))
                    .sum::<f64>()
            }));
            let row = Vec::from_iter(
                shares(totals.into_iter()).chain([1.0]).map(|share| share * table.strength),
            );
            (0..self.classes).for_each(|_| priors.extend(&row));
        }
        priors
    }

    /// A table's factor, from the other blocks' counts.
    pub fn factor(&self, table: Table) -> Factor {
        let (places, width, rows) = self.places(table);
        let (cells, mut factor) = (rows * (width + 1), vec![1.0; self.cases.len() * self.classes]);
        let tally = |counts: &mut Counts, at: usize, sign: f64| {
            let Case { class, weight, .. } = self.cases[at];
            places[at].into_iter().for_each(|place| {
                counts.add(
                    self.blocks[at].into(),
                    Self::cell(table, place, class, width),
                    sign * weight,
                )
            });
        };
        let mut counts = Counts::new(cells);
        (0..self.cases.len()).for_each(|at| tally(&mut counts, at, 1.0));
        let means = Vec::from_iter((0..BLOCKS).flat_map(|block| {
            let (counts, priors) =
                (&counts, self.priors(table, (width, rows), |cell| counts.outside(block, cell)));
            let count = move |cell: usize| counts.outside(block, cell) + priors[cell];
            (0..cells)
                .map(move |cell| (count(cell) / count(cell - cell % (width + 1) + width)) as f32)
        }));
        for (place, &block, factor) in izip!(&places, &self.blocks, factor.chunks_mut(self.classes))
        {
            let (Some(place), means) = (*place, &means[usize::from(block) * cells..]) else {
                continue;
            };
            factor.iter_mut().enumerate().for_each(|(class, factor)| {
                *factor = means[Self::cell(table, place, class, width)[0]]
            });
        }
        let Some(pooling) = table.pooling else { return factor };
        let mut own = Counts::new(cells);
        for cases in &self.keys {
            cases.iter().for_each(|&at| tally(&mut own, at, 1.0));
            for (at, place) in cases.iter().filter_map(|&at| Some((at, places[at]?))) {
                for (class, factor) in
                    factor[at * self.classes..][..self.classes].iter_mut().enumerate()
                {
                    let [count, total] = Self::cell(table, place, class, width)
                        .map(|cell| own.outside(self.blocks[at].into(), cell));
                    *factor = ((count + pooling * f64::from(*factor)) / (total + pooling)) as f32;
                }
            }
            cases.iter().for_each(|&at| tally(&mut own, at, -1.0));
        }
        factor
    }

    /// The same from the earlier cases' counts, which halve as a row gains `half_life`.
    pub fn forward_factor(&self, table: Table, half_life: f64) -> Factor {
        let (places, width, rows) = self.places(table);
        let (mut counts, mut factor) =
            (vec![0.0; rows * (width + 1)], vec![1.0; self.cases.len() * self.classes]);
        let cells = || {
            places.iter().zip(self.cases).filter_map(|(place, case)| {
                Some((Self::cell(table, (*place)?, case.class, width), case.weight))
            })
        };
        cells()
            .for_each(|(cells, weight)| cells.into_iter().for_each(|cell| counts[cell] += weight));
        let priors = self.priors(table, (width, rows), |cell| counts[cell]);
        counts.fill(0.0);
        for (place, case, factor) in izip!(&places, self.cases, factor.chunks_mut(self.classes)) {
            let Some(place) = *place else { continue };
            for (class, factor) in factor.iter_mut().enumerate() {
                let [count, total] =
                    Self::cell(table, place, class, width).map(|cell| counts[cell] + priors[cell]);
                *factor = (count / total) as f32;
            }
            let ([cell, sum], kept) =
                (Self::cell(table, place, case.class, width), (-case.weight / half_life).exp2());
            counts[sum - width..=sum].iter_mut().for_each(|count| *count *= kept);
            [cell, sum].into_iter().for_each(|cell| counts[cell] += case.weight);
        }
        factor
    }

    /// The beliefs that some factors give together.
    pub fn product<'f>(&self, factors: impl IntoIterator<Item = &'f Factor>) -> Factor {
        let mut beliefs = vec![1.0; self.cases.len() * self.classes];
        for factor in factors {
            for (beliefs, factor) in
                beliefs.chunks_mut(self.classes).zip(factor.chunks(self.classes))
            {
                let total: f32 =
                    beliefs.iter().zip(factor).map(|(belief, factor)| belief * factor).sum();
                beliefs
                    .iter_mut()
                    .zip(factor)
                    .for_each(|(belief, factor)| *belief = (*belief * factor / total).max(1e-20));
            }
        }
        beliefs
    }

    /// The loss of some beliefs once one more factor is in.
    pub fn loss(&self, beliefs: &Factor, factor: &Factor) -> Loss {
        let mut loss = Loss::default();
        for (case, &block, beliefs, factor) in izip!(
            self.cases,
            &self.blocks,
            beliefs.chunks(self.classes),
            factor.chunks(self.classes)
        ) {
            let total: f32 =
                beliefs.iter().zip(factor).map(|(belief, factor)| belief * factor).sum();
            let belief =
                (beliefs[case.class] * factor[case.class] / total).max(LEAST_BELIEF as f32);
            loss.0[usize::from(block)] -= case.weight * f64::from(belief.ln());
        }
        loss
    }

    pub fn errors(&self, beliefs: &Factor) -> Errors {
        // Of two classes, one's errors are the other's.
        let classes = if self.classes == 2 { 1 } else { self.classes };
        let of_case = |(case, beliefs): (&Case, &[f32])| {
            Vec::from_iter((0..classes).map(|class| {
                case.weight as f32 * (f32::from(class == case.class) - beliefs[class])
            }))
        };
        Errors {
            classes,
            values: self.cases.iter().zip(beliefs.chunks(self.classes)).flat_map(of_case).collect(),
        }
    }

    /// How many cases some beliefs put another class first in.
    pub fn mistakes(&self, beliefs: &Factor) -> usize {
        let cases = self.cases.iter().zip(beliefs.chunks(self.classes));
        cases
            .filter(|(case, beliefs)| beliefs.iter().any(|&belief| belief > beliefs[case.class]))
            .count()
    }
}
