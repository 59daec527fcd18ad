//! Deep trees with near-certain links and zeros, against a plain pass over the whole tree.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Session, assert_close, tree};

const STATES: [&str; 3] = ["a", "b", "c"];
type Vector = [f64; 3];

/// Every node comes after its parent. The root's table has one row three times.
struct Tree {
    parents: Vec<usize>,
    tables: Vec<[Vector; 3]>,
}

fn scaled(vector: Vector) -> Vector {
    let total: f64 = vector.iter().sum();
    vector.map(|value| if total > 0.0 { value / total } else { 0.0 })
}

impl Tree {
    /// Cells off the diagonal are up to `noise`, and a share of them are zero.
    fn new(random: &mut Rng, size: usize, noise: f64, zeros: f64) -> Self {
        let mut row = |state: usize| {
            let mut off = || if random.f64() < zeros { 0.0 } else { noise * random.f64() };
            scaled([0, 1, 2].map(|other| if other == state { 1.0 } else { off() }))
        };
        let mut tables = Vec::from_iter((0..size).map(|_| [0, 1, 2].map(&mut row)));
        tables[0] = [[0.2, 0.3, 0.5]; 3];
        let parent = |node: usize| match node {
            0 => 0,
            _ if node.is_multiple_of(170) => random.usize(..node),
            // Every ninth node is a leaf.
            _ => node - 1 - usize::from(node.is_multiple_of(9)),
        };
        Self { parents: (0..size).map(parent).collect(), tables }
    }

    fn model(&self, watch: usize) -> Value {
        let node = |(node, [a, b, c]): (usize, &[Vector; 3])| {
            let parents = [format!("n{}", self.parents[node])];
            let spec = match node {
                0 => json!({"states": STATES, "table": a}),
                _ => {
                    json!({"states": STATES, "parents": parents, "table": {"a": a, "b": b, "c": c}})
                }
            };
            (format!("n{node}"), spec)
        };
        json!({"watch": [format!("n{watch}")], "nodes": Value::from_iter(self.tables.iter().enumerate().map(node))})
    }

    /// The logarithm of the probability of some likelihoods.
    fn log_probability(&self, readings: &[(usize, Vector)]) -> f64 {
        let (mut lambdas, mut log) = (vec![[1.0; 3]; self.parents.len()], 0.0);
        for (node, likelihood) in readings {
            (0..3).for_each(|state| lambdas[*node][state] *= likelihood[state]);
        }
        for node in (0..self.parents.len()).rev() {
            let message =
                self.tables[node].map(|row| (0..3).map(|x| row[x] * lambdas[node][x]).sum::<f64>());
            log += message.iter().sum::<f64>().ln();
            (0..3).for_each(|state| lambdas[self.parents[node]][state] *= scaled(message)[state]);
        }
        log - 3.0_f64.ln()
    }
}

fn only(state: usize) -> Vector {
    [0, 1, 2].map(|other| f64::from(other == state))
}

/// Returns how many readings were withdrawn.
fn compare(seed: u64, noise: f64, zeros: f64, hard: f64) -> usize {
    let (mut random, size, mut conflicts) = (Rng::with_seed(seed), 700, 0);
    let (tree, watch) = (Tree::new(&mut random, size, noise, zeros), random.usize(..size));
    // The newest comes first.
    let (mut session, mut standing) =
        (Session::new(tree.model(watch)), Vec::<(usize, Vector)>::new());
    for step in 0..600 {
        let (node, state) = (random.usize(..size), random.usize(..3));
        let (likelihood, value) = match random.f64() < hard {
            true => (only(state), json!(STATES[state])),
            false => {
                let likelihood = [(); 3].map(|()| 0.5 + random.f64());
                (likelihood, json!(likelihood))
            }
        };
        let reply = session.send(json!({format!("n{node}"): value}));
        let is_possible = |readings: &[_]| tree.log_probability(readings).is_finite();
        if !is_possible(&[(node, likelihood)]) {
            assert_eq!(reply["error"]["code"], "impossible");
            continue;
        }
        standing.retain(|reading| reading.0 != node);
        standing.insert(0, (node, likelihood));
        let mut withdrawn = Vec::new();
        while !is_possible(&standing) {
            let counts = Vec::from_iter(1..=standing.len());
            let first = counts.partition_point(|&count| is_possible(&standing[..count]));
            withdrawn.push(json!(format!("n{}", standing.remove(first).0)));
        }
        conflicts += withdrawn.len();
        assert_eq!(
            reply["withdrawn"].as_array().unwrap_or(&Vec::new()),
            &withdrawn,
            "{seed} {step}"
        );
        let joint = tree.log_probability(&[&standing[..], &[(watch, only(0))]].concat());
        let want = (joint - tree.log_probability(&standing)).exp();
        assert_close(reply["beliefs"][format!("n{watch}")]["a"].clone(), want, 1e-9);
    }
    conflicts
}

#[test]
fn near_certain_paths_give_exact_beliefs() {
    (0..3).for_each(|seed| assert_eq!(compare(seed, 0.002, 0.0, 0.02), 0));
}

#[test]
fn conflicts_among_many_readings_withdraw_the_right_ones() {
    for (seed, noise, zeros) in [(1, 0.002, 0.5), (2, 0.002, 0.9), (3, 1.0, 0.5), (4, 1.0, 0.9)] {
        assert!(compare(seed, noise, zeros, 0.6) > 10);
    }
}

fn messages(reply: &Value) -> usize {
    reply["messages"].as_array().unwrap().len()
}

#[test]
fn a_reading_on_a_near_certain_chain_costs_a_logarithm() {
    let mut session = Session::new(tree(8192, |node| node - 1, 0.9999, &["n0"])).traced();
    session.send(json!({"n1": [1, 1]}));
    for node in (100..8192).step_by(997) {
        let reply = session.send(json!({format!("n{node}"): [1, 2]}));
        assert!(messages(&reply) <= 3 * 13, "{} for {node}", messages(&reply));
    }
    let explained = session.send(json!({"op": "explain", "node": "n4000"}));
    let [pi, lambda] = ["pi", "lambda"].map(|part| explained[part]["yes"].as_f64().unwrap());
    let want = pi * lambda / (pi * lambda + (1.0 - pi) * (1.0 - lambda));
    assert_close(explained["belief"]["yes"].clone(), want, 1e-12);
}

#[test]
fn a_conflict_with_one_of_many_readings_leaves_the_others_alone() {
    let mut model = tree(2000, |_| 0, 0.5, &["n0"]);
    for node in 1..2000 {
        let rows = [("yes", [0.5, 0.5]), ("no", [0.0, 1.0])];
        let row = |parent: usize| rows[(parent + node) % 2].1;
        model["nodes"][format!("n{node}")]["table"] = json!({rows[0].0: row(0), rows[1].0: row(1)});
    }
    let mut session = Session::new(model).traced();
    session.send(Value::from_iter((1..2000).map(|node| (format!("n{node}"), "no"))));
    session.send(json!({"n7": "yes"}));
    let reply = session.send(json!({"n1500": "yes"}));
    assert_eq!(reply["withdrawn"], json!(["n7"]));
    assert!(messages(&reply) < 10);
}
