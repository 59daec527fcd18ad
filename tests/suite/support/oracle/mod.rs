//! The right answers, by summing over every joint state. It has no messages and no cache.

mod time;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::generate::{Line, Model, Reading, START, name, names, state};

type Key = Option<u32>;
/// Each node's reading, with the `seq` that gave it.
type Known = BTreeMap<usize, (Reading, u64)>;
/// Every possible world with its probability.
type Joint = Vec<(Vec<usize>, f64)>;

#[derive(Clone)]
pub struct Oracle {
    pub model: Model,
    readings: BTreeMap<Key, Known>,
    /// Each row's data, and when it last gained.
    data: BTreeMap<(Key, usize, usize), (Vec<f64>, f64)>,
    seq: u64,
    timelines: BTreeMap<Key, time::Timeline>,
    /// The time that is being looked at, and any prior that `dwell` gives the first node then.
    now: f64,
    carried: Option<Vec<f64>>,
    /// The rows that the line at hand has added to, and the alerts that it has changed.
    gained: Vec<(usize, usize)>,
    changes: Vec<Value>,
}

fn scaled(weights: impl Iterator<Item = f64> + Clone) -> Vec<f64> {
    let sum: f64 = weights.clone().sum();
    weights.map(|weight| weight / sum).collect()
}

fn by_state(values: &[f64]) -> Value {
    values.iter().enumerate().map(|(at, value)| (state(at), *value)).collect()
}

impl Oracle {
    pub fn new(model: Model) -> Self {
        let (readings, data, timelines, gained, changes) = Default::default();
        Self { model, readings, data, seq: 0, timelines, now: 0.0, carried: None, gained, changes }
    }

    /// What the reply must hold. Estimates are keyed by node and row, and give only the counts.
    pub fn answer(&mut self, line: &Line, key: Key, time: u32) -> Value {
        self.look_at_clock(key);
        let standing = self.standing(key);
        match line {
            Line::Event(given) => {
                let before = self.clone();
                self.event(key, given, (time - START).into()).unwrap_or_else(|| {
                    *self = before;
                    json!({"error": {"code": "impossible"}})
                })
            }
            Line::Query(node) => {
                let mut reply = self.query(key, &standing, *node);
                reply["active"] = self.active(key);
                reply
            }
            Line::WhatIf(node, given) => match self.admit(key, given, standing) {
                Some((known, _)) => self.query(key, &known, *node),
                None => json!({"error": {"code": "impossible"}}),
            },
            Line::Explain(node) => self.explain(key, standing, *node),
            Line::Next(node) => json!({"next": self.information(key, &standing, *node)}),
            Line::Mpe => {
                let mut joint = self.joint(key, &standing);
                joint.sort_by(|a, b| b.1.total_cmp(&a.1));
                let mut reply = json!({"probability": joint[0].1});
                if joint.get(1).is_none_or(|second| second.1 < joint[0].1 * (1.0 - 1e-9)) {
                    reply["states"] =
                        joint[0].0.iter().enumerate().map(|(n, s)| (name(n), state(*s))).collect();
                }
                reply
            }
            Line::Clear => {
                self.clear_timeline(key);
                self.accept(key, Known::new(), &Known::new(), &[])
            }
            Line::Add(node) => {
                self.model.nodes.push(node.clone());
                self.seq += 1;
                json!({"seq": self.seq})
            }
        }
    }

    fn standing(&self, key: Key) -> Known {
        self.readings.get(&key).cloned().unwrap_or_default()
    }

    fn query(&self, key: Key, known: &Known, node: usize) -> Value {
        let rows = (0..self.model.nodes[node].rows.len()).map(|row| (node, row));
        self.reply(key, &self.joint(key, known), &[node], rows.collect())
    }

    /// π is the belief given only the readings on the parents' side, where there is such a side.
    fn explain(&self, key: Key, mut known: Known, node: usize) -> Value {
        let belief = by_state(&self.marginal(&self.joint(key, &known), node));
        let links: Vec<_> = (self.model.nodes.iter().enumerate())
            .flat_map(|(child, spec)| spec.parents.iter().map(move |&parent| (parent, child)))
            .collect();
        let connect = |links: &mut dyn Iterator<Item = &(usize, usize)>| {
            let (mut parts, mut has_loop) = (Vec::from_iter(0..self.model.nodes.len()), false);
            for &(kept, gone) in links {
                let (kept, gone) = (parts[kept], parts[gone]);
                has_loop |= kept == gone;
                parts.iter_mut().filter(|part| **part == gone).for_each(|part| *part = kept);
            }
            (parts, has_loop)
        };
        if connect(&mut links.iter()).1 {
            return json!({"belief": belief, "pi": null, "lambda": null});
        }
        let (parts, _) = connect(&mut links.iter().filter(|(_, child)| *child != node));
        known.retain(|&other, _| parts[other] != parts[node]);
        json!({"belief": belief, "pi": by_state(&self.marginal(&self.joint(key, &known), node))})
    }

    /// Each unread node's mutual information with `target`, as H(S) + H(T) − H(S, T).
    fn information(&self, key: Key, known: &Known, target: usize) -> Value {
        let joint = self.joint(key, known);
        let entropy = |nodes: &[usize]| {
            let mut masses = BTreeMap::<Vec<usize>, f64>::new();
            for (world, probability) in &joint {
                *masses.entry(nodes.iter().map(|&node| world[node]).collect()).or_default() +=
                    probability;
            }
            masses.values().map(|mass| -mass * mass.log2()).sum::<f64>()
        };
        let unread = |node: &usize| {
            *node != target && !known.contains_key(node) && !self.model.nodes[*node].label
        };
        let bits =
            |node| (name(node), entropy(&[node]) + entropy(&[target]) - entropy(&[node, target]));
        (0..self.model.nodes.len()).filter(unread).map(bits).collect()
    }

    /// What is known once fresh values have met older ones, and which of those gave way.
    fn admit(
        &self,
        key: Key,
        given: &[(usize, Option<Reading>)],
        older: Known,
    ) -> Option<(Known, Vec<usize>)> {
        let fresh = given.iter().filter_map(|(node, r)| Some((*node, (r.clone()?, self.seq))));
        let (mut known, mut withdrawn): (Known, _) = (fresh.collect(), Vec::new());
        self.joint(key, &known).first()?;
        let mut older = Vec::from_iter(older);
        older.retain(|(node, _)| given.iter().all(|(named, _)| named != node));
        older.sort_by_key(|(node, (_, seq))| (Reverse(*seq), name(*node)));
        for (node, reading) in older {
            known.insert(node, reading);
            if self.joint(key, &known).is_empty() {
                known.remove(&node);
                withdrawn.push(node);
            }
        }
        Some((known, withdrawn))
    }

    fn event(&mut self, key: Key, given: &[(usize, Option<Reading>)], time: f64) -> Option<Value> {
        let only_labels = given.iter().all(|(node, _)| self.model.nodes[*node].label);
        let replaces_all = self.model.per_event && !only_labels;
        self.start_event(key, given, time, only_labels);
        let older = if replaces_all { Known::new() } else { self.standing(key) };
        let (known, withdrawn) = self.admit(key, given, older)?;
        let is_label = |node: usize| self.model.nodes[node].label;
        let fresh: Vec<_> =
            given.iter().filter(|(_, reading)| reading.is_some()).map(|(node, _)| *node).collect();
        let labels: Vec<_> = fresh.iter().copied().filter(|&node| is_label(node)).collect();
        let is_sure = |node: &usize| matches!(known.get(node), Some((Reading::State(_), _)));
        let learners =
            self.model.nodes.iter().enumerate().filter(|(at, node)| match self.model.learn {
                "observed" if self.model.count_per.is_none() => {
                    (fresh.contains(at)
                        || node.parents.iter().any(|parent| labels.contains(parent)))
                        && is_sure(at)
                        && node.parents.iter().all(is_sure)
                }
                "inferred" => {
                    (fresh.contains(at) || replaces_all || !labels.is_empty())
                        && known.keys().any(|&other| self.descends(other, *at))
                }
                _ => false,
            });
        let learners: Vec<_> =
            learners.filter(|(_, n)| n.strength.is_some()).map(|(at, _)| at).collect();
        let mut readings = known.clone();
        readings.retain(|&node, _| !is_label(node));
        self.carry_out(key, &known);
        let mut reply = self.accept(key, readings, &known, &learners);
        reply["withdrawn"] = json!((!withdrawn.is_empty()).then(|| names(&withdrawn)));
        Some(reply)
    }

    fn accept(&mut self, key: Key, readings: Known, known: &Known, learners: &[usize]) -> Value {
        let (joint, taught) = (self.joint(key, &readings), self.joint(key, known));
        self.readings.insert(key, readings);
        self.seq += 1;
        let watched = self.model.watch.clone().unwrap_or((0..self.model.nodes.len()).collect());
        let roots = watched.iter().filter(|&&node| self.model.nodes[node].parents.is_empty());
        let mut rows: Vec<_> = roots.map(|&node| (node, 0)).collect();
        for &node in learners {
            let mut gains = BTreeMap::new();
            for (world, probability) in &taught {
                let zeros = vec![0.0; self.model.nodes[node].width];
                gains.entry(self.row(node, world)).or_insert(zeros)[world[node]] += probability;
            }
            gains.iter().for_each(|(&row, gains)| self.gain(key, node, row, gains));
        }
        rows.append(&mut self.gained);
        rows.sort_unstable();
        rows.dedup();
        self.step_alerts(key, &joint);
        let mut reply = self.reply(key, &joint, &watched, rows);
        let changes = std::mem::take(&mut self.changes);
        reply["alerts"] = json!(Some(changes).filter(|changes| !changes.is_empty()));
        reply
    }

    fn reply(&self, key: Key, joint: &Joint, nodes: &[usize], rows: Vec<(usize, usize)>) -> Value {
        let beliefs = nodes.iter().map(|&node| (name(node), by_state(&self.marginal(joint, node))));
        let rows = rows.into_iter().filter(|(node, _)| self.model.nodes[*node].strength.is_some());
        let estimates = rows.map(|(node, row)| {
            let (mut given, mut rest) = (BTreeMap::new(), row);
            for &parent in self.model.nodes[node].parents.iter().rev() {
                given.insert(name(parent), state(rest % self.model.nodes[parent].width));
                rest /= self.model.nodes[parent].width;
            }
            (format!("{} {given:?}", name(node)), by_state(&self.counts(key, node, row)))
        });
        json!({"seq": self.seq, "beliefs": Value::from_iter(beliefs), "estimates": Value::from_iter(estimates)})
    }

    fn descends(&self, node: usize, from: usize) -> bool {
        node == from || self.model.nodes[node].parents.iter().any(|&p| self.descends(p, from))
    }

    fn row(&self, node: usize, world: &[usize]) -> usize {
        let parents = self.model.nodes[node].parents.iter();
        parents.fold(0, |row, &parent| row * self.model.nodes[parent].width + world[parent])
    }

    fn slot(&self, key: Key, node: usize, row: usize) -> (Key, usize, usize) {
        (key.filter(|_| !self.model.nodes[node].shared), node, row)
    }

    fn counts(&self, key: Key, node: usize, row: usize) -> Vec<f64> {
        let (spec, data) = (&self.model.nodes[node], self.faded(key, node, row));
        let count = |(at, p): (usize, &f64)| p * spec.strength.unwrap_or(1.0) + data[at];
        spec.rows[row].iter().enumerate().map(count).collect()
    }

    fn estimate(&self, key: Key, node: usize, row: usize) -> Vec<f64> {
        let shift = f64::from(self.model.by_mode && self.model.nodes[node].strength.is_some());
        scaled(self.counts(key, node, row).iter().map(|count| (count - shift).max(0.0)))
    }

    fn joint(&self, key: Key, known: &Known) -> Joint {
        let mut worlds = vec![(Vec::new(), 1.0)];
        for (at, node) in self.model.nodes.iter().enumerate() {
            let table = match self.carried.clone().filter(|_| at == 0) {
                Some(prior) => vec![prior],
                None => (0..node.rows.len()).map(|row| self.estimate(key, at, row)).collect(),
            };
            for (world, weight) in std::mem::take(&mut worlds) {
                for (state, probability) in table[self.row(at, &world)].iter().enumerate() {
                    let likelihood = match known.get(&at) {
                        None => 1.0,
                        Some((Reading::State(observed), _)) => f64::from(*observed == state),
                        Some((Reading::Likelihood(likelihood), _)) => likelihood[state],
                    };
                    if probability * likelihood > 0.0 {
                        worlds.push((
                            [&world[..], &[state]].concat(),
                            weight * probability * likelihood,
                        ));
                    }
                }
            }
        }
        let total: f64 = worlds.iter().map(|(_, weight)| weight).sum();
        worlds.into_iter().map(|(world, weight)| (world, weight / total)).collect()
    }

    fn marginal(&self, joint: &Joint, node: usize) -> Vec<f64> {
        let mut marginal = vec![0.0; self.model.nodes[node].width];
        joint.iter().for_each(|(world, probability)| marginal[world[node]] += probability);
        marginal
    }
}
