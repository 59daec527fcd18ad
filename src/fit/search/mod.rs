//! Which features to use as sensors, in which bins, and linked to which others.
//!
//! Sensors are added one at a time. Each round screens every feature against what the model still gets
//! wrong, and fits only the most promising. A sensor is charged, in nats, for how many features were
//! tried and for each cut and link that was chosen for it, so that noise does not pay.

mod pooling;
mod tuning;

use itertools::{Itertools, chain};

use super::backtest::{Backtest, Coded, Factor, Loss, Table};
use super::bins;
use super::features::Feature;

const MOST_SENSORS: usize = 24;
/// How many raw and how many derived features are fitted in each round.
const SHORTLIST: [usize; 2] = [10, 6];

/// What is charged for a sensor besides the logarithm of how many were tried, and for a link.
const SENSOR_COST: f64 = 2.0;
const LINK_COST: f64 = 1.5;
/// A sensor must also take this share off the loss.
const LEAST_GAIN: f64 = 0.005;
/// By how many standard errors a derived sensor must beat the model without it, and the best raw one.
/// Neighbouring rows are alike, which nats alone do not allow for.
const LEADS: [f64; 2] = [2.0, 1.5];
/// From this redundancy on, a raw sensor needs the first lead too, since it may only drift with the label.
const DRIFTING: f64 = 3.0;

#[derive(Clone, Debug)]
pub(super) struct Sensor {
    pub feature: usize,
    /// Empty for a category.
    pub edges: Vec<f64>,
    /// The features of its parents besides the label.
    pub links: Vec<usize>,
    pub strength: f64,
    pub pooling: Option<f64>,
    /// The loss once it was added.
    pub loss: Loss,
    coded: Coded,
    factor: Factor,
    /// What its feature and its bins are charged.
    cost: f64,
    /// How many cases tell as much as one independent case. What is charged is multiplied by it.
    redundancy: f64,
}

impl Sensor {
    /// Whether it pays half as much again as it is charged, as one must with no other to go by.
    fn pays_well(&self, before: Loss) -> bool {
        self.penalized_loss() + self.redundancy * self.cost / 2.0 < before.total()
    }

    fn penalized_loss(&self) -> f64 {
        self.loss.total() + self.redundancy * (self.cost + LINK_COST * self.links.len() as f64)
    }
}

pub(super) struct Search<'a> {
    backtest: &'a Backtest<'a>,
    features: &'a [Feature],
    /// Each feature's state or coarse bin, by case.
    groups: Vec<Vec<u8>>,
    /// The pooling that new sensors start with.
    by_key: Option<f64>,
    /// For each raw feature that pays by itself, the bins that it does so in. It is not charged for them again.
    bins_alone: Vec<Option<Vec<f64>>>,
    pub root_pooling: Option<f64>,
    root: Factor,
    pub sensors: Vec<Sensor>,
}

fn code(feature: &Feature, edges: &[f64]) -> Coded {
    let bin = |x: &f64| {
        if feature.states().is_some() {
            *x as u8
        } else {
            edges.partition_point(|edge| edge <= x) as u8
        }
    };
    let states =
        feature.values.iter().map(|x| if x.is_finite() { bin(x) } else { u8::MAX }).collect();
    Coded { width: feature.states().unwrap_or(edges.len() + 1), states }
}

fn cheapest(options: impl IntoIterator<Item = Sensor>) -> Option<Sensor> {
    options.into_iter().min_by(|a, b| a.penalized_loss().total_cmp(&b.penalized_loss()))
}

impl<'a> Search<'a> {
    pub fn new(backtest: &'a Backtest, features: &'a [Feature], by_key: Option<f64>) -> Self {
        let group = |feature: &Feature| {
            if feature.states().is_some() {
                code(feature, &[]).states
            } else {
                bins::coarse(&feature.values)
            }
        };
        let root = backtest.factor(Self::root_table(by_key));
        Self {
            backtest,
            features,
            groups: features.iter().map(group).collect(),
            bins_alone: vec![None; features.len()],
            by_key,
            root_pooling: by_key,
            root,
            sensors: Vec::new(),
        }
    }

    /// Finds the raw features that pay by themselves. Call it before any is added.
    pub fn fit_each_alone(&mut self) {
        let beliefs = self.beliefs(None);
        let (errors, before) = (self.backtest.errors(&beliefs), self.loss_of(&beliefs));
        for at in self
            .ranking()
            .into_iter()
            .filter(|&at| !self.features[at].is_derived)
            .take(4 * MOST_SENSORS)
        {
            let sensor = self.fit(at, &beliefs, &errors);
            let pays = sensor.pays_well(before) && sensor.loss.lead_over(before) > LEADS[0];
            self.bins_alone[at] = pays.then_some(sensor.edges);
        }
    }

    fn root_table(pooling: Option<f64>) -> Table<'static> {
        Table { sensor: None, links: &[], strength: 0.0, pooling }
    }

    /// The beliefs without one feature's sensor, or with all.
    fn beliefs(&self, without: Option<usize>) -> Factor {
        let sensors = self.sensors.iter().filter(|sensor| Some(sensor.feature) != without);
        self.backtest.product(chain([&self.root], sensors.map(|sensor| &sensor.factor)))
    }

    fn loss_of(&self, beliefs: &Factor) -> Loss {
        self.backtest.loss(beliefs, &vec![1.0; beliefs.len()])
    }

    pub fn loss(&self) -> Loss {
        self.loss_of(&self.beliefs(None))
    }

    /// The features that are not yet sensors, with the most promising first.
    pub fn ranking(&self) -> Vec<usize> {
        let errors = self.backtest.errors(&self.beliefs(None));
        let unused = (0..self.features.len()).filter(|&at| self.sensor(at).is_none());
        let gains = unused
            .map(|at| (errors.estimated_gain(&self.groups[at], self.features[at].states()), at));
        gains.sorted_by(|a, b| b.0.total_cmp(&a.0)).map(|(_, at)| at).collect()
    }

    fn sensor(&self, feature: usize) -> Option<&Sensor> {
        self.sensors.iter().find(|sensor| sensor.feature == feature)
    }

    fn with_table<T>(&self, sensor: &Sensor, work: impl FnOnce(Table) -> T) -> T {
        let links =
            Vec::from_iter(sensor.links.iter().filter_map(|&link| Some(&self.sensor(link)?.coded)));
        work(Table {
            sensor: Some(&sensor.coded),
            links: &links,
            strength: sensor.strength,
            pooling: sensor.pooling,
        })
    }

    /// Adds the sensor that pays best, if any does, or else one that is `forced`. `None` if it adds none.
    pub fn grow(&mut self, forced: &[usize]) -> Option<()> {
        let beliefs = self.beliefs(None);
        let (errors, before, mut ranking) =
            (self.backtest.errors(&beliefs), self.loss_of(&beliefs), self.ranking());
        let waiting = ranking.iter().copied().find(|feature| forced.contains(feature));
        if self.sensors.len() >= MOST_SENSORS {
            ranking.clear();
        }
        let pays = |sensor: &Sensor| {
            sensor.penalized_loss() < before.total()
                && sensor.loss.total() < before.total() * (1.0 - LEAST_GAIN)
                && !self.is_copy(sensor)
                && (!self.sensors.is_empty() || sensor.pays_well(before))
                && (sensor.redundancy < DRIFTING || sensor.loss.lead_over(before) > LEADS[0])
        };
        let fitted = |is_derived: bool| {
            let shortlist = ranking
                .iter()
                .filter(|&&at| self.features[at].is_derived == is_derived)
                .take(SHORTLIST[usize::from(is_derived)]);
            Vec::from_iter(shortlist.map(|&at| self.fit(at, &beliefs, &errors)).filter(pays))
        };
        let raw = cheapest(fitted(false));
        let leads = |sensor: &Sensor| {
            sensor.loss.lead_over(before) > LEADS[0]
                && raw.as_ref().is_none_or(|raw| {
                    sensor.penalized_loss() < raw.penalized_loss()
                        && sensor.loss.lead_over(raw.loss) > LEADS[1]
                })
        };
        let best = cheapest(fitted(true).into_iter().filter(leads))
            .or(raw)
            .or_else(|| Some(self.fit(waiting?, &beliefs, &errors)))?;
        self.sensors.push(best);
        Some(())
    }

    /// A copy of a sensor could only seem to help, by sharpening what the prior has blunted.
    fn is_copy(&self, sensor: &Sensor) -> bool {
        self.sensors.iter().any(|other| {
            let mut follows = [None; 256];
            other
                .coded
                .states
                .iter()
                .zip(&sensor.coded.states)
                .all(|(&state, own)| follows[usize::from(state)].get_or_insert(own) == &own)
        })
    }

    /// Fits each sensor again beside all the others, and drops those that no longer pay.
    pub fn review(&mut self, forced: &[usize]) {
        for feature in Vec::from_iter(self.sensors.iter().rev().map(|sensor| sensor.feature)) {
            let beliefs = self.beliefs(Some(feature));
            let (Some(at), without) = (
                self.sensors.iter().position(|sensor| sensor.feature == feature),
                self.loss_of(&beliefs),
            ) else {
                continue;
            };
            let is_leaf = self.sensors.iter().all(|sensor| !sensor.links.contains(&feature));
            let errors = self.backtest.errors(&beliefs);
            let binnings = if is_leaf { self.binnings(feature, &errors) } else { Vec::new() };
            let current = Sensor {
                redundancy: self.redundancy(feature, &errors),
                loss: self.backtest.loss(&beliefs, &self.sensors[at].factor),
                ..self.sensors[at].clone()
            };
            self.sensors[at] = self.improve(current, &beliefs, &binnings);
            if !forced.contains(&feature) {
                self.drop_unless_it_pays(at, without);
            }
        }
    }

    fn drop_unless_it_pays(&mut self, at: usize, without: Loss) {
        let (all, penalized_loss) = (self.sensors.clone(), self.sensors[at].penalized_loss());
        let (gone, mut loss) = (self.sensors.remove(at).feature, without);
        for child in 0..self.sensors.len() {
            if self.sensors[child].links.contains(&gone) {
                let (mut sensor, beliefs) =
                    (self.sensors[child].clone(), self.beliefs(Some(self.sensors[child].feature)));
                sensor = self
                    .variant(&sensor, &beliefs, |sensor| sensor.links.retain(|&link| link != gone))
                    .unwrap_or(sensor);
                self.sensors[child] = self.improve(sensor, &beliefs, &[]);
                loss = self.sensors[child].loss;
            }
        }
        if loss.total() > penalized_loss {
            self.sensors = all;
        }
    }

    /// The loss if each case is predicted and then learned, with a half-life in cases.
    pub fn forward_loss(&self, half_life: f64) -> Loss {
        let sensors = self.sensors.iter().map(|sensor| {
            self.with_table(sensor, |table| self.backtest.forward_factor(table, half_life))
        });
        let factors = Vec::from_iter(
            sensors.chain([self.backtest.forward_factor(Self::root_table(None), half_life)]),
        );
        self.loss_of(&self.backtest.product(&factors))
    }

    /// The loss without a sensor's factor.
    pub fn loss_without(&self, sensor: &Sensor) -> Loss {
        self.loss_of(&self.beliefs(Some(sensor.feature)))
    }

    /// Whether a sensor alone makes under one in 200 of the mistakes that guessing would.
    pub fn gives_away(&self, sensor: &Sensor) -> bool {
        let alone = self.backtest.factor(Table {
            sensor: Some(&sensor.coded),
            links: &[],
            strength: 1.0,
            pooling: None,
        });
        200 * self.backtest.mistakes(&self.backtest.product([&self.root, &alone]))
            < self.backtest.mistakes(&self.root)
    }
}
