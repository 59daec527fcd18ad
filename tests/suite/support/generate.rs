//! Seeded random models and streams, as plain data and as JSON.

use fastrand::Rng;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Node {
    pub parents: Vec<usize>,
    pub width: usize,
    /// Probabilities, with the last parent varying fastest.
    pub rows: Vec<Vec<f64>>,
    pub strength: Option<f64>,
    pub label: bool,
    pub shared: bool,
    /// For a noisy node, its `causes` and `leak`. Its rows are worked out from them.
    noisy: Option<Value>,
    /// In seconds, as are all times here.
    pub ttl: Option<u32>,
    pub half_life: Option<HalfLife>,
}

#[derive(Clone, Copy, Debug)]
pub enum HalfLife {
    Weight(f64),
    Time(u32),
}

/// An alert on the belief in a node's first state.
#[derive(Clone, Debug)]
pub struct Alert {
    pub node: usize,
    pub raise: f64,
    pub hold: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct Model {
    pub nodes: Vec<Node>,
    pub per_event: bool,
    pub learn: &'static str,
    pub by_mode: bool,
    pub watch: Option<Vec<usize>>,
    /// For the first node.
    pub dwell: Option<u32>,
    pub count_per: Option<u32>,
    pub alerts: Vec<Alert>,
    zeros: bool,
    most_parents: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    State(usize),
    Likelihood(Vec<f64>),
}

#[derive(Clone, Debug)]
pub enum Line {
    Event(Vec<(usize, Option<Reading>)>),
    Query(usize),
    Explain(usize),
    WhatIf(usize, Vec<(usize, Option<Reading>)>),
    Next(usize),
    Mpe,
    Clear,
    Add(Node),
}

impl Model {
    /// A network of about `worlds` joint states. Some are built on chains, and some on stars.
    pub fn network(random: &mut Rng, worlds: f64, most_parents: usize) -> Self {
        let mut model = Self {
            most_parents,
            nodes: Vec::new(),
            per_event: random.u8(..3) == 0,
            learn: random.choice(["observed", "observed", "inferred", "off"]).unwrap(),
            by_mode: random.u8(..5) == 0,
            watch: None,
            dwell: None,
            count_per: None,
            alerts: Vec::new(),
            zeros: random.bool(),
        };
        let shape = random.u8(..4);
        while model.nodes.iter().map(|node| node.width as f64).product::<f64>() < worlds {
            let count = model.nodes.len();
            let parent = match shape {
                _ if count == 0 || random.u8(..12) == 0 => None,
                0 => Some(count - 1),
                1 => Some(random.usize(..count) / 10),
                _ => Some(random.usize(..count)),
            };
            let width = if shape < 2 { 2 } else { random.usize(2..5) };
            model.nodes.push(model.node(random, parent, width));
        }
        let count = model.nodes.len();
        model.watch = random.bool().then(|| random.choose_multiple(0..count, 2));
        model
    }

    /// Adds alerts, and some of each setting that has a duration.
    pub fn with_time(mut self, random: &mut Rng) -> Self {
        self.dwell = (self.per_event && random.bool()).then(|| random.u32(20..200));
        self.count_per =
            (self.learn == "observed" && self.dwell.is_none() && random.u8(..3) == 0).then_some(30);
        for node in &mut self.nodes {
            let half_lives = [HalfLife::Weight(4.0), HalfLife::Time(random.u32(50..500))];
            node.ttl = random.bool().then(|| 5 * random.u32(1..20));
            node.half_life = random.choice(half_lives).filter(|_| node.strength.is_some());
            node.half_life.take_if(|_| random.bool());
        }
        self.nodes[0].ttl = Some(60);
        for _ in 0..random.u8(..4) {
            let (node, raise) = (random.usize(..self.nodes.len()), 0.2 + 0.6 * random.f64());
            let hold = random.bool().then(|| 5 * random.u32(1..10));
            self.alerts.push(Alert { node, raise, hold });
        }
        self
    }

    fn node(&self, random: &mut Rng, parent: Option<usize>, width: usize) -> Node {
        let mut parents = Vec::from_iter(parent);
        for _ in (1..random.usize(1..=self.most_parents)).filter(|_| parent.is_some()) {
            let other = random.usize(self.nodes.len().saturating_sub(8)..self.nodes.len());
            parents.extend((!parents.contains(&other)).then_some(other));
        }
        let is_noisy = self.most_parents > 1 && parent.is_some() && random.u8(..6) == 0;
        let has_zeros = self.zeros && random.bool();
        let mut row = || -> Vec<f64> {
            let mut row: Vec<_> = (0..width).map(|_| 0.2 + random.f64()).collect();
            if has_zeros && random.bool() {
                row[random.usize(..width)] = 0.0;
            }
            let sum: f64 = row.iter().sum();
            row.iter().map(|weight| weight / sum).collect()
        };
        if is_noisy {
            let effects =
                parents.iter().map(|&p| Vec::from_iter((0..self.nodes[p].width).map(|_| row())));
            let effects: Vec<_> = effects.collect();
            return Node::noisy(parents, &effects, row());
        }
        let rows =
            (0..parents.iter().map(|&p| self.nodes[p].width).product()).map(|_| row()).collect();
        let strength = (random.u8(..3) > 0).then_some(if self.by_mode { 25.0 } else { 3.5 });
        Node {
            parents,
            width,
            rows,
            strength,
            label: random.u8(..7) == 0,
            shared: random.u8(..3) == 0,
            noisy: None,
            ttl: None,
            half_life: None,
        }
    }

    pub fn line(&self, random: &mut Rng) -> Line {
        let count = self.nodes.len();
        match random.u8(..100) {
            0..8 => Line::Query(random.usize(..count)),
            8..10 => Line::Mpe,
            10 => Line::Next(random.usize(..count)),
            11..16 => Line::Explain(random.usize(..count)),
            16..18 => Line::Clear,
            18 => {
                let parent = random.usize(..count);
                Line::Add(self.node(random, Some(parent), 2))
            }
            roll => {
                let named = random.choice([1, 1, 1, 2, 3, 6]).unwrap();
                let nodes = random.choose_multiple(0..count, named).into_iter();
                let given = nodes.map(|node| (node, self.nodes[node].reading(random))).collect();
                if roll < 25 {
                    Line::WhatIf(random.usize(..count), given)
                } else {
                    Line::Event(given)
                }
            }
        }
    }

    pub fn json(&self) -> Value {
        let nodes = self.nodes.iter().enumerate().map(|(at, node)| (name(at), self.spec(node)));
        let alerts = self.alerts.iter().enumerate().map(|(at, Alert { node, raise, hold })| {
            let spec =
                json!({"node": name(*node), "state": "s0", "raise": raise, "hold": seconds(*hold)});
            (format!("a{at}"), spec)
        });
        let mut model = json!({
            "count_per": seconds(self.count_per),
            "alerts": Value::from_iter(alerts),
            "readings": if self.per_event { "per_event" } else { "latest" },
            "learn": self.learn,
            "predict": if self.by_mode { "map" } else { "mean" },
            "watch": self.watch.as_ref().map(|watch| names(watch)),
            "nodes": Value::from_iter(nodes.rev()),
        });
        model["nodes"]["n0"]["dwell"] = seconds(self.dwell);
        model
    }

    fn spec(&self, node: &Node) -> Value {
        if let Some(mut spec) = node.noisy.clone() {
            spec["ttl"] = seconds(node.ttl);
            return spec;
        }
        json!({
            "ttl": seconds(node.ttl),
            "half_life": node.half_life.map(|half_life| match half_life {
                HalfLife::Weight(weight) => json!(weight),
                HalfLife::Time(time) => seconds(Some(time)),
            }),
            "parents": names(&node.parents),
            "states": Vec::from_iter((0..node.width).map(state)),
            "table": self.table(&node.parents, &node.rows),
            "strength": node.strength,
            "label": node.label,
            "shared": node.shared,
        })
    }

    fn table(&self, parents: &[usize], rows: &[Vec<f64>]) -> Value {
        let Some((&first, rest)) = parents.split_first() else { return json!(rows[0]) };
        let parts = rows.chunks(rows.len() / self.nodes[first].width).enumerate();
        parts.map(|(at, rows)| (state(at), self.table(rest, rows))).collect()
    }

    pub fn line_json(&self, line: &Line, key: Option<u32>) -> Value {
        let value = |reading: &Option<Reading>| match reading {
            None => Value::Null,
            Some(Reading::State(at)) => state(*at).into(),
            Some(Reading::Likelihood(likelihood)) => json!(likelihood),
        };
        let fields = |given: &[(usize, _)]| {
            Value::from_iter(given.iter().map(|(n, r)| (name(*n), value(r))))
        };
        let mut json = match line {
            Line::Event(given) => fields(given),
            Line::WhatIf(node, given) => {
                json!({"op": "query", "nodes": [name(*node)], "readings": fields(given)})
            }
            Line::Next(node) => json!({"op": "next", "node": name(*node)}),
            Line::Mpe => json!({"op": "mpe"}),
            Line::Query(node) => json!({"op": "query", "nodes": [name(*node)]}),
            Line::Explain(node) => json!({"op": "explain", "node": name(*node)}),
            Line::Clear => json!({"op": "clear"}),
            Line::Add(node) => {
                return json!({"op": "add_node", "name": name(self.nodes.len()), "spec": self.spec(node)});
            }
        };
        json["key"] = json!(key);
        json
    }
}

impl Node {
    /// The level is at most `x` exactly when the leak's and every cause's is.
    fn noisy(parents: Vec<usize>, effects: &[Vec<Vec<f64>>], leak: Vec<f64>) -> Self {
        let at_most =
            |row: &[f64]| Vec::from_iter((1..=row.len()).map(|end| row[..end].iter().sum::<f64>()));
        let mut rows = vec![at_most(&leak)];
        for effects in effects {
            let times = |row: &Vec<f64>, effect| {
                row.iter().zip(at_most(effect)).map(|(a, b)| a * b).collect()
            };
            rows = rows
                .iter()
                .flat_map(|row| effects.iter().map(|effect| times(row, effect)))
                .collect();
        }
        for row in &mut rows {
            (1..row.len()).rev().for_each(|level| row[level] -= row[level - 1]);
        }
        let by_state = |rows: &[Vec<f64>]| {
            Value::from_iter(rows.iter().enumerate().map(|(at, row)| (state(at), json!(row))))
        };
        let causes = Value::from_iter(
            parents.iter().zip(effects).map(|(&p, rows)| (name(p), by_state(rows))),
        );
        let noisy = Some(
            json!({"states": Vec::from_iter((0..leak.len()).map(state)), "causes": causes, "leak": leak, "absent": "s0"}),
        );
        Self {
            parents,
            width: leak.len(),
            rows,
            strength: None,
            label: false,
            shared: false,
            noisy,
            ttl: None,
            half_life: None,
        }
    }

    fn reading(&self, random: &mut Rng) -> Option<Reading> {
        let state = random.usize(..self.width);
        match random.u8(..10) {
            0..2 => None,
            2..4 if !self.label => {
                let weight =
                    |at| if at == state || random.bool() { 0.1 + random.f64() } else { 0.0 };
                Some(Reading::Likelihood((0..self.width).map(weight).collect()))
            }
            _ => Some(Reading::State(state)),
        }
    }
}

fn seconds(duration: Option<u32>) -> Value {
    json!(duration.map(|seconds| format!("{seconds}s")))
}

pub const START: u32 = 1_600_000_000;

/// Times that never fall, in steps that often land exactly on a deadline.
pub fn times(seed: u64) -> impl Iterator<Item = u32> {
    let mut random = Rng::with_seed(seed);
    std::iter::successors(Some(START), move |time| {
        Some(time + random.choice([0, 0, 5, 5, 5, 10, 15, 40, 300]).unwrap())
    })
}

pub fn name(node: usize) -> String {
    format!("n{node}")
}

pub fn names(nodes: &[usize]) -> Vec<String> {
    nodes.iter().copied().map(name).collect()
}

pub fn state(state: usize) -> String {
    format!("s{state}")
}
