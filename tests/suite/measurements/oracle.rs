//! Normal leaves under a network with a loop, against a sum over every joint state. Each row's
//! posterior is worked out afresh from all of its values, by the textbook's formulas.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{NOW, Session, assert_close, through_restarts};

/// The first four nodes have two states each. The others are normal.
const PARENTS: [&[usize]; 7] = [&[], &[0], &[0], &[1, 2], &[0], &[1, 2], &[3]];
const DISCRETE: usize = 4;
const STRENGTH: f64 = 3.0;

/// By node, a state or a number.
type Known = BTreeMap<usize, f64>;

struct Oracle {
    /// By node and row: the chance of the second state, or else a mean. And a deviation.
    rows: Vec<Vec<(f64, f64)>>,
    shared: bool,
    values: BTreeMap<(u8, usize, usize), Vec<f64>>,
}

fn row(node: usize, state: impl Fn(usize) -> usize) -> usize {
    PARENTS[node].iter().fold(0, |row, &parent| 2 * row + state(parent))
}

fn nested(leaves: &[Value]) -> Value {
    match leaves.split_at(leaves.len() / 2) {
        ([], [leaf]) => leaf.clone(),
        (first, second) => json!({"0": nested(first), "1": nested(second)}),
    }
}

fn named(known: &Known) -> Value {
    known.iter().map(|(node, value)| (format!("n{node}"), *value)).collect()
}

impl Oracle {
    fn new(random: &mut Rng) -> Self {
        let mut rows = |parents: &[usize]| {
            Vec::from_iter(
                (0..1 << parents.len()).map(|_| (0.05 + 0.9 * random.f64(), 0.1 + random.f64())),
            )
        };
        Self { rows: PARENTS.map(&mut rows).into(), shared: random.bool(), values: BTreeMap::new() }
    }

    /// The last node is fixed, and the other normal ones learn.
    fn model(&self) -> Value {
        let node = |(node, rows): (usize, &Vec<(f64, f64)>)| {
            let each =
                |leaf: fn(&(f64, f64)) -> Value| nested(&rows.iter().map(leaf).collect_vec());
            let mut spec = match node < DISCRETE {
                true => json!({"states": [0, 1], "table": each(|row| json!([1.0 - row.0, row.0]))}),
                false => {
                    json!({"family": "normal", "mean": each(|row| json!(row.0)), "sd": each(|row| json!(row.1)), "strength": (node < 6).then_some(STRENGTH)})
                }
            };
            spec["parents"] = PARENTS[node].iter().map(|parent| format!("n{parent}")).collect();
            (format!("n{node}"), spec)
        };
        json!({"surprise": true, "shared": self.shared, "nodes": Value::from_iter(self.rows.iter().enumerate().map(node))})
    }

    fn density(&self, key: u8, node: usize, row: usize, x: f64) -> f64 {
        let (mean, sd) = self.rows[node][row];
        if node == 6 {
            return (-((x - mean) / sd).powi(2) / 2.0).exp() / sd / std::f64::consts::TAU.sqrt();
        }
        let values = self
            .values
            .get(&(key * u8::from(!self.shared), node, row))
            .map_or(&[][..], |values| values);
        let (kappa, sum) = (STRENGTH + values.len() as f64, values.iter().sum::<f64>());
        let (mu, alpha) = ((STRENGTH * mean + sum) / kappa, kappa / 2.0);
        let squares: f64 = values.iter().map(|x| x * x).sum();
        let beta = (STRENGTH * (sd * sd + mean * mean) + squares - kappa * mu * mu) / 2.0;
        let spread = 2.0 * beta * (kappa + 1.0) / kappa;
        (libm::lgamma(alpha + 0.5) - libm::lgamma(alpha)).exp()
            * (1.0 + (x - mu).powi(2) / spread).powf(-alpha - 0.5)
            / (std::f64::consts::PI * spread).sqrt()
    }

    /// The joint probability, or density, of what is known.
    fn mass(&self, key: u8, known: &Known) -> f64 {
        let world = |world: usize| {
            let state = |node: usize| world >> node & 1;
            let factor = |node: usize| match (known.get(&node), row(node, state)) {
                (None, _) if node >= DISCRETE => 1.0,
                (Some(&x), row) if node >= DISCRETE => self.density(key, node, row, x),
                (Some(&read), _) if read as usize != state(node) => 0.0,
                (_, row) => [1.0 - self.rows[node][row].0, self.rows[node][row].0][state(node)],
            };
            (0..PARENTS.len()).map(factor).product::<f64>()
        };
        (0..1 << DISCRETE).map(world).sum()
    }

    fn beliefs(&self, key: u8, known: &Known) -> Vec<f64> {
        let belief = |node| {
            let mut with = known.clone();
            with.insert(node, 1.0);
            known
                .get(&node)
                .copied()
                .unwrap_or_else(|| self.mass(key, &with) / self.mass(key, known))
        };
        (0..DISCRETE).map(belief).collect()
    }

    fn learn(&mut self, key: u8, fresh: &Known, known: &Known) {
        for (&node, &x) in fresh
            .range(DISCRETE..6)
            .filter(|(node, _)| PARENTS[**node].iter().all(|parent| known.contains_key(parent)))
        {
            let row = row(node, |parent| known[&parent] as usize);
            self.values.entry((key * u8::from(!self.shared), node, row)).or_default().push(x);
        }
    }
}

/// The beliefs that a reply must have, and its surprise.
type Answer = (Vec<f64>, Option<f64>);

fn case(seed: u64) -> (Value, Vec<Value>, Vec<Answer>) {
    let mut random = Rng::with_seed(seed);
    let (mut oracle, mut standing) = (Oracle::new(&mut random), [Known::new(), Known::new()]);
    let model = oracle.model();
    let step = |second: u64| {
        let (key, gone) = (random.u8(..2), random.usize(..2 * PARENTS.len()));
        let value = |node, random: &mut Rng| {
            if node < DISCRETE { f64::from(random.bool()) } else { 3.0 * random.f64() - 1.0 }
        };
        let fresh = Known::from_iter(
            (0..3)
                .map(|_| random.usize(..PARENTS.len()))
                .collect_vec()
                .into_iter()
                .map(|node| (node, value(node, &mut random))),
        );
        let mut known = standing[key as usize].clone();
        known.extend(fresh.clone());
        if random.u8(..4) == 0 {
            return (
                json!({"op": "query", "key": key, "readings": named(&fresh)}),
                (oracle.beliefs(key, &known), None),
            );
        }
        let mut line = named(&fresh);
        if !fresh.contains_key(&gone) && known.remove(&gone).is_some() {
            line[format!("n{gone}")] = Value::Null;
        }
        (line["key"], line["time"]) = (json!(key), json!(NOW - 1000 + second));
        let older =
            known.clone().into_iter().filter(|(node, _)| !fresh.contains_key(node)).collect();
        let answer = (
            oracle.beliefs(key, &known),
            Some((oracle.mass(key, &older) / oracle.mass(key, &known)).ln()),
        );
        oracle.learn(key, &fresh, &known);
        standing[key as usize] = known;
        (line, answer)
    };
    let (lines, answers) = (0..60).map(step).unzip();
    (model, lines, answers)
}

fn check(reply: &Value, (beliefs, surprise): &Answer) {
    for (node, &belief) in beliefs.iter().enumerate() {
        assert_close(reply["beliefs"][format!("n{node}")]["1"].clone(), belief, 1e-9);
    }
    surprise.iter().for_each(|&surprise| assert_close(reply["surprise"].clone(), surprise, 1e-8));
}

#[test]
fn beliefs_surprise_and_what_ifs_through_evictions_and_reloads() {
    for seed in 0..100 {
        let (model, lines, answers) = case(seed);
        let limits = beliefd::engine::Limits {
            cache_bytes: (seed as usize % 2) << 20,
            ..Default::default()
        };
        let mut session = Session::with_limits(&model, limits);
        for (at, (line, answer)) in lines.iter().zip(&answers).enumerate() {
            if seed % 3 == 0 && at % 7 == 0 {
                session.reload(&model);
            }
            check(&session.send(line), answer);
        }
    }
}

#[test]
fn the_same_through_restarts() {
    for (model, lines, answers) in (100..105).map(case) {
        through_restarts(&model, &lines, 15)
            .iter()
            .zip_eq(&answers)
            .for_each(|(reply, answer)| check(reply, answer));
    }
}

#[test]
fn the_order_of_arrival_does_not_matter() {
    for seed in 200..240 {
        let (model, mut lines, _) = case(seed);
        lines.retain(|line| line["op"].is_null());
        let [in_order, shuffled] = [(); 2].map(|()| {
            let mut session = Session::new(&model);
            lines.iter().for_each(|line| assert!(session.send(line)["error"].is_null()));
            Rng::with_seed(seed).shuffle(&mut lines);
            session.send(json!({"op": "query", "key": 1}))
        });
        for (want, got) in in_order["estimates"]
            .as_array()
            .unwrap()
            .iter()
            .zip_eq(shuffled["estimates"].as_array().unwrap())
        {
            for path in ["/count", "/map/mean", "/map/variance"] {
                assert_close(
                    got.pointer(path).unwrap().clone(),
                    want.pointer(path).unwrap().as_f64().unwrap(),
                    1e-9,
                );
            }
        }
        assert_close(
            shuffled["beliefs"]["n0"]["1"].clone(),
            in_order["beliefs"]["n0"]["1"].as_f64().unwrap(),
            1e-9,
        );
    }
}
