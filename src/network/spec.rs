//! A model as people write it, before any checking.

use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Input, Named, Rows, Spelled, Words};
use crate::text::Name;

/// A whole model.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a model")]
pub struct ModelSpec {
    /// Whether a reading outlives its event.
    pub readings: Readings,
    /// Which counts an event adds to.
    pub learn: Learn,
    /// Which estimate of each row inference uses.
    pub predict: Predict,
    /// The nodes whose beliefs follow each event. By default, every node.
    pub watch: Option<Vec<Name>>,
    /// The strength of every `table` that has none of its own.
    pub strength: Option<f64>,
    /// Whether all keys learn into the same counts, for nodes that do not say.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: bool,
    /// Whether each key's prior is learned from the other keys, for nodes that do not say.
    #[serde(skip_serializing_if = "is_default")]
    pub pooled: bool,
    /// Counts time and not events: a state that lasts this long is one observation.
    pub count_per: Option<Spelled>,
    /// How far back each key remembers its events, for late ones and for questions. By default "7d".
    pub history: Option<Spelled>,
    /// Whether each event's reply says how unlikely its readings were.
    #[serde(skip_serializing_if = "is_default")]
    pub surprise: bool,
    /// Whether each event's reply has the rows that gained. By default it does.
    pub estimates: Option<bool>,
    /// The most memory that exact inference may take for one key, in megabytes.
    pub max_memory_mb: Option<u32>,
    /// Written by `export`, so that a state knows priors that have its own counts in them.
    pub export_id: Option<Name>,
    /// The names of the envelope fields.
    #[serde(skip_serializing_if = "is_default")]
    pub input: Input,
    /// The nodes, in any order.
    pub nodes: Named<NodeSpec>,
    /// The alerts, by name.
    pub alerts: Option<Named<AlertSpec>>,
    /// Where an editor finds the schema.
    #[serde(rename = "$schema", skip_serializing)]
    #[schemars(with = "String")]
    pub schema: IgnoredAny,
}

/// One node.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(
    default,
    deny_unknown_fields,
    expecting = "a node, with at least `states`, `edges` or `family`"
)]
pub struct NodeSpec {
    /// The nodes that it depends on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub parents: Vec<Name>,
    /// Its states. With `edges` they default to the bins' ranges.
    pub states: Option<Vec<Spelled>>,
    /// The boundaries that sort a measurement into bins.
    pub edges: Option<Vec<f64>>,
    /// The path of the field that it reads, in place of the field of its own name.
    pub field: Option<Name>,
    /// By state, other ways that events spell it.
    pub spellings: Option<Named<Words>>,
    /// Whether its value is the truth for learning, and never a reading.
    #[serde(skip_serializing_if = "is_default")]
    pub label: bool,
    /// Whether all keys learn into the same counts.
    pub shared: Option<bool>,
    /// Whether each key has its own counts, on a prior that is learned from the other keys.
    pub pooled: Option<bool>,
    /// Its prior, as pseudo-counts.
    pub counts: Option<Rows>,
    /// Its prior, as probabilities.
    pub table: Option<Rows>,
    /// How many observations each row of `table` is worth.
    pub strength: Option<Rows>,
    /// For a noisy node: by parent and then by its state, what that cause alone would bring about.
    pub causes: Option<Named<Rows>>,
    /// For a noisy node: what happens with no cause at work.
    pub leak: Option<Rows>,
    /// For a noisy node: its lowest level, which is its first state or its last.
    pub absent: Option<Spelled>,
    /// The state that a value is taken for if it names none.
    pub otherwise: Option<Spelled>,
    /// How long a reading stands.
    pub ttl: Option<Spelled>,
    /// The weight, or the time, in which its data loses half its worth.
    pub half_life: Option<Spelled>,
    /// The standard deviation of a measurement.
    pub noise: Option<f64>,
    /// How long its state tends to last.
    pub dwell: Option<Spelled>,
    /// An expression over the event's fields that gives its reading.
    pub derive: Option<Name>,
    /// The data that its rows start with. Unlike the prior, it can fade.
    pub seen: Option<Rows>,
    /// Makes it a leaf that reads a number, with no bins.
    pub family: Option<FamilySpec>,
    /// For a normal node: each row's mean.
    pub mean: Option<Rows>,
    /// For a normal node: each row's standard deviation.
    pub sd: Option<Rows>,
    /// For a normal node: the expressions that its mean is linear in.
    pub follows: Option<Words>,
}

/// A family of distributions other than a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FamilySpec {
    /// The normal distribution.
    Normal,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Whether a reading outlives its event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Readings {
    /// Each reading replaces that node's last one, and the others stand.
    #[default]
    Latest,
    /// Each event replaces all readings, unless it names only labels.
    PerEvent,
}

/// Which counts an event adds to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Learn {
    /// Count a node when it and its parents are known: the conjugate update.
    #[default]
    Observed,
    /// Count posterior probabilities where states are hidden: online EM.
    Inferred,
    /// Count nothing.
    Off,
}

/// Which estimate of each row inference uses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Predict {
    /// The posterior mean.
    #[default]
    Mean,
    /// The posterior mode.
    Map,
}

/// An alert as written.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AlertSpec {
    /// The node that it is about.
    pub node: Option<Name>,
    /// The state of that node.
    pub state: Option<Spelled>,
    /// The level at which it is raised.
    pub raise: Option<f64>,
    /// The level under which it is cleared.
    pub clear: Option<f64>,
    /// How long the level must last before it is raised.
    pub hold: Option<Spelled>,
    /// Makes the level the probability that the state's learned rate is over this.
    pub rate_over: Option<f64>,
    /// The parents' states that pick the rate's row.
    pub given: Option<Named<Spelled>>,
    /// Raises it when the key's recent surprise is over this. The key then learns nothing.
    pub surprise_over: Option<f64>,
    /// Raises it when the node, or else the whole key, has given no reading for so long.
    pub silent: Option<Spelled>,
    /// Raises it when the node has gone on giving the same value for so long.
    pub stuck: Option<Spelled>,
    /// Raises it when the state's rate has moved this way from the key's own past.
    pub changed: Option<Changed>,
    /// With `changed`: at least so many observations go by, on average, before a false alarm.
    pub false_alarm_every: Option<f64>,
    /// What kind of binary sensor Home Assistant shows it as, or "none". By default "problem".
    pub device_class: Option<Name>,
}

/// Which way a rate must move.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Changed {
    /// It rises.
    Up,
    /// It falls.
    Down,
    /// It does one or the other.
    Either,
}
