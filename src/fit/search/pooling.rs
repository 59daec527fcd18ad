//! Whether keys share a node's counts or each learn their own.

use itertools::chain;

use super::{LEAST_GAIN, SENSOR_COST, Search};
use crate::fit::backtest::Loss;

/// The weights that are tried for the fleet's table as a key's prior, in cases.
const POOLINGS: [f64; 4] = [2.0, 8.0, 32.0, 128.0];

impl Search<'_> {
    /// Lets each node's keys share its counts, or have their own, whichever predicts better.
    pub fn choose_pooling(&mut self) {
        let options = || chain([None], POOLINGS.map(Some));
        // Counts of their own take memory, so they must clearly pay.
        let penalized_loss = |loss: Loss, pooling: Option<f64>| {
            pooling.map_or(loss.total(), |_| loss.total() * (1.0 + LEAST_GAIN) + SENSOR_COST)
        };
        let others = self.backtest.product(self.sensors.iter().map(|sensor| &sensor.factor));
        let roots =
            options().map(|pooling| (pooling, self.backtest.factor(Self::root_table(pooling))));
        let roots = roots.map(|(pooling, root)| {
            (penalized_loss(self.backtest.loss(&others, &root), pooling), pooling, root)
        });
        if let Some((_, pooling, root)) = roots.min_by(|a, b| a.0.total_cmp(&b.0)) {
            (self.root_pooling, self.root) = (pooling, root);
        }
        for at in 0..self.sensors.len() {
            let beliefs = self.beliefs(Some(self.sensors[at].feature));
            let variant = options().filter_map(|pooling| {
                self.variant(&self.sensors[at], &beliefs, |sensor| sensor.pooling = pooling)
            });
            if let Some(best) = variant.min_by(|a, b| {
                penalized_loss(a.loss, a.pooling).total_cmp(&penalized_loss(b.loss, b.pooling))
            }) {
                self.sensors[at] = best;
            }
        }
    }
}
