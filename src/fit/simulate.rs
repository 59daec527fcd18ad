//! Events drawn from a model's priors.

use std::collections::HashMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Map, Value};

use crate::input::steps;
use crate::network::{Network, NodeId, duration};
use crate::posterior::NormalRow;
use crate::posterior::normal::Summary;
use crate::text::{quoted, rate, share};

/// Simulated time starts at the beginning of 2020, in seconds since the Unix epoch.
const START: f64 = 1_577_836_800.0;

// What kind of stream to make.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Simulation {
    /// The same seed gives the same stream
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// Spread the events over this many keys
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub keys: u64,
    /// Events a second, across all keys
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = rate)]
    pub rate: f64,
    /// The share of readings that are missing
    #[arg(long, value_name = "SHARE", default_value_t = 0.0, value_parser = share)]
    pub missing: f64,
    /// The share of events that have their labels
    #[arg(long, value_name = "SHARE", default_value_t = 1.0, value_parser = share)]
    pub labelled: f64,
    /// Let each root keep its state for about this long, such as 20m
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub dwell: Option<Duration>,
    /// Give readings of every node, hidden ones too
    #[arg(long)]
    pub all: bool,
    /// Write events as they fall due, with no time in them
    #[arg(long)]
    pub live: bool,
}

/// An endless stream of events. Each is a fresh draw of every node, but for roots that dwell.
pub struct Simulator<'a> {
    network: &'a Network,
    settings: Simulation,
    order: Vec<NodeId>,
    random: Rng,
    made: u64,
    /// By key, each dwelling root's state and when it was drawn for.
    dwelling: HashMap<(u64, NodeId), (usize, f64)>,
}

impl<'a> Simulator<'a> {
    pub fn new(network: &'a Network, settings: Simulation) -> anyhow::Result<Self> {
        if let Some(field) = network.program.fields.first() {
            let (path, reader) = (quoted(&field.path), quoted(&field.reader));
            anyhow::bail!(
                "{reader} reads the field {path}, which no node says how to draw; add a node of that name"
            );
        }
        for id in
            network.ids().filter(|&id| network[id].is_normal() && !network.program.is_derived(id))
        {
            let has_start =
                (0..network[id].rows()).all(|row| next_value(network, id, row).is_some());
            anyhow::ensure!(
                has_start,
                "{} has nothing to draw from; give it `mean` and `sd`, or `export` what it has learned",
                quoted(&network[id].name)
            );
        }
        let random = Rng::with_seed(settings.seed);
        let order = network.parents_first();
        Ok(Self { network, settings, order, random, made: 0, dwelling: HashMap::new() })
    }

    fn draw(&mut self, weights: &[f64]) -> usize {
        let mut rest = self.random.f64() * weights.iter().sum::<f64>();
        let passed = weights.iter().position(|weight| {
            rest -= weight;
            rest < 0.0
        });
        passed.or(weights.iter().rposition(|&weight| weight > 0.0)).unwrap_or_default()
    }

    fn world(&mut self, key: u64, seconds: f64) -> Vec<usize> {
        let (network, mut world) = (self.network, vec![0; self.order.len()]);
        for at in 0..self.order.len() {
            let (id, node) = (self.order[at], &network[self.order[at]]);

            world[id.index()] = match node.noisy() {
                Some(noisy) => self.draw(&noisy.row(node.parents.iter().map(|p| world[p.index()]))),
                None => self.draw(&network.start(id, row_in(network, id, &world))),
            };
            let usual = self.settings.dwell.filter(|_| node.parents.is_empty());
            if let Some(dwell) = node.timing().dwell.or(usual.map(|d| d.as_nanos() as f64)) {
                let kept = |since: f64| ((since - seconds) * 1e9 / dwell).exp();
                let last = self.dwelling.get(&(key, id)).copied();
                let last = last.filter(|(_, since)| self.random.f64() < kept(*since));
                world[id.index()] = last.map_or(world[id.index()], |(state, _)| state);
                self.dwelling.insert((key, id), (world[id.index()], seconds));
            }
        }
        world
    }

    /// A state's name, a number in its bin, or a normal node's number.
    fn value(&mut self, id: NodeId, world: &[usize]) -> Value {
        let (network, state, domain) = (self.network, world[id.index()], &self.network[id].domain);

        if let Some((mean, deviation)) =
            network[id].normal().and_then(|_| next_value(network, id, row_in(network, id, world)))
        {
            // Box and Muller's method.
            let radius = (-2.0 * (1.0 - self.random.f64()).ln()).sqrt();
            return (mean + deviation * radius * (std::f64::consts::TAU * self.random.f64()).cos())
                .into();
        }
        let edges = domain.edges();
        let Some((&first, &last)) = edges.first().zip(edges.last()) else {
            return domain.states()[state].as_str().into();
        };
        let inner = (edges.len() - 1) as f64;
        let reach = if inner > 0.0 { (last - first) / inner } else { first.abs().max(1.0) / 2.0 };
        let low = state.checked_sub(1).map_or(first - reach, |at| edges[at]);
        let high = edges.get(state).copied().unwrap_or(last + reach);
        let exact = low + (high - low) * self.random.f64();
        let short = format!("{exact:.3e}").parse().unwrap_or(exact);
        [short, exact].into_iter().find(|number| (low..high).contains(number)).unwrap_or(low).into()
    }
}

/// The row of a node's table that its parents' states in `world` choose.
fn row_in(network: &Network, id: NodeId, world: &[usize]) -> usize {
    network.row(id, |parent| Some(world[parent.index()])).unwrap_or_default()
}

/// The mean and the deviation that a normal row starts with, whatever its regressors are.
fn next_value(network: &Network, id: NodeId, row: usize) -> Option<(f64, f64)> {
    let (prior, seen) =
        (network[id].normal()?.priors[row], Summary::of(&network[id].data(row, None, 1.0)));
    if seen.count == 0.0 {
        return (prior.strength > 0.0).then_some((prior.mean, prior.deviation));
    }
    let alone = Summary {
        means: seen.means[..1].into(),
        covariances: seen.covariances[..1].into(),
        ..seen
    }
    .data();
    let row = NormalRow::new(prior, &alone);
    row.mean().zip(row.variance().map(f64::sqrt))
}

/// A leaf, or a node that `init` would have made from a field, though another may depend on it.
fn is_sensor(network: &Network, node: NodeId) -> bool {
    network.children(node).is_empty()
        || network.surprise
        || network[node].parents.iter().any(|&parent| network[parent].label)
}

fn put(event: &mut Map<String, Value>, steps: &[crate::text::Name], value: Value) {
    let [first, rest @ ..] = steps else { return };
    if rest.is_empty() {
        event.insert(first.to_string(), value);
    } else if let Value::Object(inner) = event.entry(first.as_str()).or_insert(Map::new().into()) {
        put(inner, rest, value);
    }
}

impl Iterator for Simulator<'_> {
    /// An event, and how many seconds into the stream it is.
    type Item = (Value, f64);

    fn next(&mut self) -> Option<Self::Item> {
        let (network, seconds, mut event) =
            (self.network, self.made as f64 / self.settings.rate, Map::new());
        self.made += 1;
        let key = self.random.u64(..self.settings.keys.max(1));
        if self.settings.keys > 0 || network.names_key() {
            put(&mut event, &steps(&network.input.key.0[0]), format!("k{key}").into());
        }
        if !self.settings.live {
            put(&mut event, &steps(&network.input.time.0[0]), (START + seconds).into());
        }
        let (world, is_labelled) =
            (self.world(key, seconds), self.random.f64() < self.settings.labelled);
        for id in network.ids() {
            let (node, is_missing) = (&network[id], self.random.f64() < self.settings.missing);
            if node.label && is_labelled
                || !node.label
                    && !network.program.is_derived(id)
                    && (self.settings.all || is_sensor(network, id))
            {
                // A null withdraws the last reading, which belongs to another draw.
                let value = (node.label || !is_missing).then(|| self.value(id, &world));
                let path = network.field(id).map_or(vec![node.name.clone()], |path| steps(path));
                put(&mut event, &path, value.unwrap_or(Value::Null));
            }
        }
        Some((event.into(), seconds))
    }
}
