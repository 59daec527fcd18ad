//! The best bins, links and prior strength for one sensor, while the others stay as they are.

use itertools::{Itertools, chain};

use super::{SENSOR_COST, Search, Sensor, cheapest, code};
use crate::fit::backtest::{Coded, Factor};
use crate::fit::bins::{self, Errors};
use crate::fit::features::Feature;

/// The weights that are tried for a row's prior, in cases.
const STRENGTHS: [f64; 5] = [1.0, 4.0, 16.0, 64.0, 256.0];

impl Search<'_> {
    /// The design effect: how many cases tell as much as one independent case. Both correlated
    /// neighbours and unequal weights raise it.
    pub(super) fn redundancy(&self, feature: usize, errors: &Errors) -> f64 {
        let squares: f64 = self.backtest.cases.iter().map(|case| case.weight * case.weight).sum();
        errors.redundancy(&self.groups[feature], &self.backtest.keys) * squares
            / self.backtest.cases.len() as f64
    }

    /// A sensor after some change, with its factor and its loss beside `beliefs`, unless its table would be too large.
    pub(super) fn variant(
        &self,
        sensor: &Sensor,
        beliefs: &Factor,
        change: impl FnOnce(&mut Sensor),
    ) -> Option<Sensor> {
        let mut sensor = Sensor {
            factor: Vec::new(),
            edges: sensor.edges.clone(),
            links: sensor.links.clone(),
            coded: sensor.coded.clone(),
            ..*sensor
        };
        change(&mut sensor);
        sensor.factor = self.with_table(&sensor, |table| {
            let cells = table
                .links
                .iter()
                .fold(self.backtest.classes * sensor.coded.width, |cells, link| cells * link.width);
            (table.links.is_empty() || cells <= self.backtest.cases.len().clamp(64, 8000))
                .then(|| self.backtest.factor(table))
        })?;
        sensor.loss = self.backtest.loss(beliefs, &sensor.factor);
        Some(sensor)
    }

    /// Whether one feature's sensor is another, or lies under it.
    fn descends(&self, feature: usize, from: usize) -> bool {
        feature == from
            || self
                .sensor(feature)
                .is_some_and(|sensor| sensor.links.iter().any(|&link| self.descends(link, from)))
    }

    /// The ways to bin a feature, each with its cost.
    pub(super) fn binnings(&self, at: usize, errors: &Errors) -> Vec<(Vec<f64>, f64)> {
        let feature = &self.features[at];
        let tried =
            self.features.iter().filter(|other| feature.is_derived || !other.is_derived).count();
        let mut all = Vec::from_iter(
            self.new_binnings(feature, errors)
                .into_iter()
                .map(|(edges, cost)| (edges, SENSOR_COST + (tried as f64).ln() + cost)),
        );
        all.extend(self.bins_alone[at].clone().map(|edges| (edges, 0.0)));
        all
    }

    fn new_binnings(&self, feature: &Feature, errors: &Errors) -> Vec<(Vec<f64>, f64)> {
        if feature.states().is_some() {
            return vec![(Vec::new(), 0.0)];
        }
        let cut_cost = (self.backtest.cases.len() as f64).ln() / 2.0;
        let cuts = errors.cuts(&feature.values);
        let counts = [1, 2, 3, 5, 8, 12, 16].into_iter().filter(|&count| count <= cuts.len());
        let chosen = counts.map(|count| {
            (
                Vec::from_iter(cuts[..count].iter().copied().sorted_by(f64::total_cmp)),
                cut_cost * count as f64,
            )
        });
        let even = [3, 6, 12].map(|bins| (bins::quantiles(&feature.values, bins), 1.0));
        let all = Vec::from_iter(chosen.chain(even).filter(|(edges, _)| !edges.is_empty()));
        let constant = feature.values.iter().copied().find(|x| x.is_finite()).unwrap_or_default();
        if all.is_empty() {
            vec![(vec![constant, constant + 1e-6 * constant.abs().max(1.0)], 0.0)]
        } else {
            all
        }
    }

    /// The best that can be made of a sensor beside `beliefs`, by each of its choices in turn.
    pub(super) fn improve(
        &self,
        mut best: Sensor,
        beliefs: &Factor,
        binnings: &[(Vec<f64>, f64)],
    ) -> Sensor {
        let (at, feature) = (best.feature, &self.features[best.feature]);
        let binned = |best: &Sensor| {
            cheapest(binnings.iter().filter_map(|(edges, cost)| {
                self.variant(best, beliefs, |sensor| {
                    (sensor.edges, sensor.coded, sensor.cost) =
                        (edges.clone(), code(feature, edges), *cost)
                })
            }))
        };
        let offer = |best: Sensor, other: Option<Sensor>| {
            other.filter(|other| other.penalized_loss() < best.penalized_loss()).unwrap_or(best)
        };
        let other = binned(&best);
        best = offer(best, other);

        let parents = Vec::from_iter(
            self.sensors
                .iter()
                .map(|sensor| sensor.feature)
                .filter(|&other| !self.descends(other, at)),
        );
        // A link may pay only once the sensor has enough bins to show it, and not too many.
        let start = binnings
            .iter()
            .rfind(|(edges, _)| edges.len() < 6)
            .filter(|_| best.edges.len() < 2 && best.links.is_empty());
        let start = start.and_then(|(edges, _)| {
            self.variant(&best, beliefs, |sensor| {
                (sensor.edges, sensor.coded) = (edges.clone(), code(feature, edges))
            })
        });
        let linked = |links: Vec<usize>| {
            self.variant(start.as_ref().unwrap_or(&best), beliefs, |sensor| sensor.links = links)
        };
        let singles = Vec::from_iter(
            parents
                .iter()
                .filter_map(|&link| linked(vec![link]))
                .sorted_by(|a, b| a.penalized_loss().total_cmp(&b.penalized_loss())),
        );
        // Parents that are not linked themselves make inference dearer, which only a small model can afford.
        let are_near = |a: usize, b: usize| {
            self.sensors.len() < 9
                || [(a, b), (b, a)]
                    .iter()
                    .any(|&(a, b)| self.sensor(a).is_some_and(|a| a.links.contains(&b)))
        };
        let pairs = singles
            .iter()
            .take(4)
            .map(|single| single.links[0])
            .array_combinations()
            .filter(|&[a, b]| are_near(a, b));
        let others =
            Vec::from_iter(pairs.filter_map(|[a, b]| linked(vec![a, b])).chain(linked(Vec::new())));
        let other =
            cheapest(chain(singles, others)).and_then(|other| binned(&other).or(Some(other)));
        best = offer(best, other);

        let other = cheapest(STRENGTHS.into_iter().filter_map(|strength| {
            self.variant(&best, beliefs, |sensor| sensor.strength = strength)
        }));
        offer(best, other)
    }

    pub(super) fn fit(&self, feature: usize, beliefs: &Factor, errors: &Errors) -> Sensor {
        let (edges, links, loss, factor) = Default::default();
        let coded = Coded { width: 0, states: Vec::new() };
        let blank = Sensor {
            feature,
            edges,
            links,
            strength: STRENGTHS[1],
            pooling: self.by_key,
            loss,
            coded,
            factor,
            cost: f64::INFINITY,
            redundancy: self.redundancy(feature, errors),
        };
        self.improve(blank, beliefs, &self.binnings(feature, errors))
    }
}
