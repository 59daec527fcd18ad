//! Sums over weighted predictions of a label, in memory that does not grow with their number.

use std::collections::BTreeMap;

use crate::engine::likeliest;

pub(super) const BINS: usize = 10;

#[derive(Clone, Debug, Default)]
pub(super) struct Predictions {
    /// By true state and then predicted state.
    pub confusion: Vec<Vec<f64>>,
    pub log_loss: f64,
    pub squared_error: f64,
    /// By confidence: how many predictions, and their weight in all, times their confidence, and if right.
    pub calibration: [(u64, [f64; 3]); BINS],
    /// By state and by its log odds to three decimals, the weight where it was not the truth and where it was.
    ranks: Vec<BTreeMap<i32, [f64; 2]>>,
    /// By alert, the weight by whether its truth held and then by whether it stood raised.
    pub alerts: Vec<[[f64; 2]; 2]>,
}

impl Predictions {
    pub fn new(states: usize, alerts: usize) -> Self {
        Self {
            confusion: vec![vec![0.0; states]; states],
            ranks: vec![BTreeMap::new(); states],
            alerts: vec![Default::default(); alerts],
            ..Self::default()
        }
    }

    pub fn add(&mut self, belief: &[f64], truth: usize, weight: f64) {
        let guess = likeliest(belief);
        self.confusion[truth][guess] += weight;
        self.log_loss -= weight * belief[truth].max(f64::MIN_POSITIVE).ln();
        for (state, (&p, ranks)) in belief.iter().zip(&mut self.ranks).enumerate() {
            self.squared_error += weight * (p - f64::from(state == truth)).powi(2);
            ranks.entry(((p / (1.0 - p)).ln().clamp(-30.0, 30.0) * 1e3) as i32).or_default()
                [usize::from(state == truth)] += weight;
        }
        let (count, sums) =
            &mut self.calibration[((belief[guess] * BINS as f64) as usize).min(BINS - 1)];
        *count += 1;
        sums.iter_mut()
            .zip([1.0, belief[guess], f64::from(guess == truth)])
            .for_each(|(sum, term)| *sum += weight * term);
    }

    /// The chance that a state has a higher belief where it is the truth than where it is not.
    pub fn auc(&self, state: usize) -> Option<f64> {
        let (mut below, mut wins, mut truths) = (0.0, 0.0, 0.0);
        for [others, own] in self.ranks[state].values() {
            (wins, below, truths) =
                (wins + own * (below + others / 2.0), below + others, truths + own);
        }
        Some(wins / (below * truths)).filter(|auc| auc.is_finite())
    }
}
