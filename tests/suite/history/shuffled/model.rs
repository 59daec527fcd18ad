//! Random models, in a typed form for the oracle and as JSON for the engine.

use proptest::prelude::*;
use serde_json::{Value, json};

use super::feature::{Feature, FeatureSet};

/// The first node. It is the only one with `dwell`, label intervals or belief alerts.
pub const ROOT: &str = "root";
pub const SWITCH: &str = "switch";
pub const BINNED: &str = "binned";
pub const MEASURED: &str = "measured";
const DERIVED: &str = "derived";
/// The input fields that are not nodes.
pub const FIELD_U: &str = "u";
pub const FIELD_V: &str = "v";

/// The discrete nodes of every model, in topological order.
const BASE_NODES: [&str; 5] = [ROOT, "branch", SWITCH, "leaf", BINNED];
const MAX_NODES: usize = BASE_NODES.len() + 2;
const UNUSED_NODE_COUNT: usize = 121;

pub const STATES: [&str; 3] = ["a", "b", "c"];
/// The edges and thresholds have four decimals, so that rounding errors do not decide a comparison.
pub const EDGES: [f64; 2] = [-0.4137, 1.2713];
pub const RAISE_LEVEL: f64 = 0.5137;
pub const CLEAR_LEVEL: f64 = 0.4219;
pub const NOISE_SD: f64 = 0.5;
pub const NORMAL_SD: f64 = 1.5;
pub const STRENGTH: f64 = 3.0;

// Durations, in seconds.
pub const COUNT_PER: f64 = 60.0;
pub const DWELL: f64 = 300.0;
pub const MEAN_HALF_LIFE: f64 = 60.0;
/// Inference sees this half-life on a grid of 0.5 s, which is exact at whole seconds.
pub const HALF_LIFE: f64 = 3600.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expression {
    Difference,
    Quotient,
    MaximumPlusHour,
    Previous,
    Change,
    Rate,
    MeanByCount,
    MeanByTime,
    BaselineDeviation,
    LastChanged,
    Since,
    PreviousLabel,
}

impl Expression {
    /// Returns the expressions that `features` allows.
    fn list_candidates(features: &FeatureSet) -> &'static [Self] {
        if features.contains(Feature::Derive) {
            &[Self::Difference, Self::Quotient, Self::MaximumPlusHour]
        } else if features.contains(Feature::Memory) {
            &[
                Self::Previous,
                Self::Change,
                Self::Rate,
                Self::MeanByCount,
                Self::MeanByTime,
                Self::BaselineDeviation,
                Self::LastChanged,
            ]
        } else if features.contains(Feature::Since) {
            &[Self::Since]
        } else if features.contains(Feature::PreviousLabel) {
            &[Self::PreviousLabel]
        } else {
            &[]
        }
    }

    fn get_source(self) -> &'static str {
        match self {
            Self::Difference => "u - v",
            Self::Quotient => "abs(u) / v",
            Self::MaximumPlusHour => "max(u, v) + hour() / 24",
            Self::Previous => "previous(u)",
            Self::Change => "change(u)",
            Self::Rate => "30 * rate(u)",
            Self::MeanByCount => "mean(u, 3)",
            Self::MeanByTime => "mean(u, 1m)",
            Self::BaselineDeviation => "u - baseline(u, 3)",
            Self::LastChanged => "last(u, v)",
            Self::Since => "since(u) / 60",
            Self::PreviousLabel => "previous(root)",
        }
    }

    /// Returns the fields that the expression reads and that are not nodes.
    pub fn get_fields(self) -> &'static [&'static str] {
        match self {
            Self::Difference | Self::Quotient | Self::MaximumPlusHour | Self::LastChanged => {
                &[FIELD_U, FIELD_V]
            }
            Self::PreviousLabel => &[],
            _ => &[FIELD_U],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Regressor {
    FieldV,
    PreviousValue,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Family {
    /// Two states.
    #[default]
    Categorical,
    /// Three states, divided by [`EDGES`].
    Binned,
    /// The prior mean of a row is its index, and the prior deviation is [`NORMAL_SD`].
    Normal,
    NormalWithoutPrior,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: &'static str,
    pub family: Family,
    /// Indexes of earlier categorical nodes.
    pub parents: Vec<usize>,
    /// The prior probabilities of a discrete node, by row and state.
    pub table: Vec<Vec<f64>>,
    pub expression: Option<Expression>,
    pub regressor: Option<Regressor>,
    pub ttl: Option<f64>,
    pub is_label: bool,
    pub is_shared: bool,
    pub is_pooled: bool,
    pub has_half_life: bool,
    pub has_noise: bool,
}

impl Node {
    pub fn is_normal(&self) -> bool {
        matches!(self.family, Family::Normal | Family::NormalWithoutPrior)
    }

    pub fn get_states(&self) -> &'static [&'static str] {
        match self.family {
            Family::Categorical if self.expression == Some(Expression::LastChanged) => {
                &[FIELD_U, FIELD_V]
            }
            Family::Categorical => &STATES[..2],
            Family::Binned => &STATES,
            Family::Normal | Family::NormalWithoutPrior => &[],
        }
    }

    pub fn count_rows(&self) -> usize {
        1 << self.parents.len()
    }
}

/// An alert. Each duration is in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Alert {
    /// On the belief in the first state of [`ROOT`].
    Belief { hold: f64 },
    /// On one node, or on the whole key.
    Silent { node: Option<&'static str>, duration: f64 },
    /// On the value of [`BINNED`].
    Stuck { duration: f64 },
}

/// The random choices for one node. A flag applies only if the scenario has its feature.
#[derive(Clone, Debug)]
pub struct NodeParameters {
    parent_indexes: [Option<usize>; 2],
    cell_weights: [u8; 12],
    ttl: Option<f64>,
    is_shared: bool,
    is_pooled: bool,
    has_half_life: bool,
}

#[derive(Clone, Debug)]
pub struct ModelParameters {
    nodes: [NodeParameters; MAX_NODES],
    expression_index: usize,
    is_root_label: bool,
    is_derived_normal: bool,
}

prop_compose! {
    fn generate_node_parameters()(
        parent_indexes in prop::array::uniform(prop::option::weighted(0.8, 0..12_usize)),
        cell_weights in prop::array::uniform(0..8_u8),
        ttl in prop::option::of(prop::sample::select(vec![300.0, 60.0])),
        is_shared in any::<bool>(),
        is_pooled in any::<bool>(),
        has_half_life in any::<bool>(),
    ) -> NodeParameters {
        NodeParameters { parent_indexes, cell_weights, ttl, is_shared, is_pooled, has_half_life }
    }
}

prop_compose! {
    pub fn generate_model_parameters()(
        nodes in prop::array::uniform(generate_node_parameters()),
        expression_index in 0..21_usize,
        is_root_label in prop::bool::weighted(0.75),
        is_derived_normal in any::<bool>(),
    ) -> ModelParameters {
        ModelParameters { nodes, expression_index, is_root_label, is_derived_normal }
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub features: FeatureSet,
    pub nodes: Vec<Node>,
    pub alerts: Vec<(&'static str, Alert)>,
}

impl Model {
    pub fn new(features: FeatureSet, parameters: &ModelParameters) -> Self {
        let mut nodes = create_nodes(&features, parameters);
        for (index, node) in nodes.iter_mut().enumerate() {
            configure_node(node, index, &features, &parameters.nodes[index]);
        }
        Self { alerts: create_alerts(&features), features, nodes }
    }

    pub fn has_feature(&self, feature: Feature) -> bool {
        self.features.contains(feature)
    }

    pub fn find_node(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.name == name)
    }

    pub fn is_label(&self, name: &str) -> bool {
        self.find_node(name).is_some_and(|index| self.nodes[index].is_label)
    }

    /// Returns the nodes that an event can give a value for.
    pub fn list_input_nodes(&self) -> Vec<&'static str> {
        self.nodes.iter().filter(|node| node.expression.is_none()).map(|node| node.name).collect()
    }

    /// Returns the fields that the model reads and that are not nodes.
    pub fn list_input_fields(&self) -> Vec<&'static str> {
        let mut fields = Vec::new();
        for expression in self.nodes.iter().filter_map(|node| node.expression) {
            fields.extend(expression.get_fields());
        }
        if self.has_feature(Feature::FollowsField) && !fields.contains(&FIELD_V) {
            fields.push(FIELD_V);
        }
        fields
    }

    pub fn to_json(&self) -> Value {
        let mut model = json!({
            "watch": [ROOT],
            "input": {"until": "end", "weight": "w", "time_zone": "UTC"},
            "nodes": {},
        });
        if self.has_feature(Feature::PerEvent) {
            model["readings"] = json!("per_event");
        }
        if self.has_feature(Feature::CountPer) {
            model["count_per"] = format_duration(COUNT_PER);
        }
        if self.has_feature(Feature::Sequence) {
            model["input"]["sequence"] = json!("n");
        }
        if self.has_feature(Feature::ManyNodes) {
            for index in 0..UNUSED_NODE_COUNT {
                model["nodes"][format!("unused{index}")] = json!({"states": ["a", "b"]});
            }
        }
        for node in &self.nodes {
            model["nodes"][node.name] = self.serialize_node(node);
        }
        if self.has_feature(Feature::Dwell) {
            model["nodes"][ROOT]["dwell"] = format_duration(DWELL);
        }
        for &(name, alert) in &self.alerts {
            model["alerts"][name] = serialize_alert(alert);
        }
        model
    }

    fn serialize_node(&self, node: &Node) -> Value {
        let parents: Vec<&str> = node.parents.iter().map(|&index| self.nodes[index].name).collect();
        let mut spec = json!({"parents": parents});
        if node.is_normal() {
            spec["family"] = json!("normal");
        } else {
            let rows: Vec<Value> = node.table.iter().map(|row| json!(row)).collect();
            spec["states"] = json!(node.get_states());
            spec["table"] = nest_rows(&rows);
        }
        if node.family == Family::Normal {
            let means: Vec<Value> = (0..node.count_rows()).map(Value::from).collect();
            spec["mean"] = nest_rows(&means);
            spec["sd"] = nest_rows(&vec![json!(NORMAL_SD); node.count_rows()]);
        }
        let has_strength =
            node.family != Family::NormalWithoutPrior && !self.has_feature(Feature::FixedTables);
        let regressor = node.regressor.map(|regressor| match regressor {
            Regressor::FieldV => FIELD_V,
            Regressor::PreviousValue => "previous(measured)",
        });
        let settings = [
            ("strength", has_strength.then(|| json!(STRENGTH))),
            ("edges", (node.family == Family::Binned).then(|| json!(EDGES))),
            ("noise", node.has_noise.then(|| json!(NOISE_SD))),
            ("derive", node.expression.map(|expression| json!(expression.get_source()))),
            ("follows", regressor.map(|source| json!([source]))),
            ("ttl", node.ttl.map(format_duration)),
            ("half_life", node.has_half_life.then(|| format_duration(HALF_LIFE))),
            ("label", node.is_label.then_some(Value::Bool(true))),
            ("shared", node.is_shared.then_some(Value::Bool(true))),
            ("pooled", node.is_pooled.then_some(Value::Bool(true))),
        ];
        for (name, value) in settings {
            if let Some(value) = value {
                spec[name] = value;
            }
        }
        spec
    }
}

/// Creates the nodes that `features` requires, without parents and tables.
fn create_nodes(features: &FeatureSet, parameters: &ModelParameters) -> Vec<Node> {
    let mut nodes = Vec::from(BASE_NODES.map(|name| Node { name, ..Node::default() }));
    let label_features = [Feature::LabelIntervals, Feature::LabelOperation, Feature::PreviousLabel];
    nodes[0].is_label =
        parameters.is_root_label || label_features.iter().any(|&other| features.contains(other));
    nodes[1].is_label = features.contains(Feature::TwoLabels);
    nodes[4].family = Family::Binned;
    nodes[4].has_noise = features.contains(Feature::Noise);

    let candidates = Expression::list_candidates(features);
    if !candidates.is_empty() {
        let expression = candidates[parameters.expression_index % candidates.len()];
        let family = match expression {
            Expression::LastChanged | Expression::PreviousLabel => Family::Categorical,
            _ if parameters.is_derived_normal => Family::Normal,
            _ => Family::Binned,
        };
        nodes.push(Node { name: DERIVED, family, expression: Some(expression), ..Node::default() });
    }
    if features.contains(Feature::Normal) {
        let mut node = Node { name: MEASURED, family: Family::Normal, ..Node::default() };
        if features.contains(Feature::NormalWithoutPrior) {
            node.family = Family::NormalWithoutPrior;
        }
        if features.contains(Feature::FollowsField) {
            node.regressor = Some(Regressor::FieldV);
        } else if features.contains(Feature::FollowsPrevious) {
            node.regressor = Some(Regressor::PreviousValue);
        }
        nodes.push(node);
    }
    nodes
}

/// Sets the parents, table and options of `node`, which has the position `index` in its model.
fn configure_node(
    node: &mut Node,
    index: usize,
    features: &FeatureSet,
    parameters: &NodeParameters,
) {
    // The nodes after the first four have no children, and only the root as a parent.
    let candidate_count = if index <= 4 { index } else { 1 };
    let max_parents = if features.contains(Feature::TwoParents) { 2 } else { 1 };
    if candidate_count > 0 {
        for parent_index in parameters.parent_indexes[..max_parents].iter().flatten() {
            node.parents.push(parent_index % candidate_count);
        }
        node.parents.dedup();
    }

    if !node.is_normal() {
        let allows_zeros = features.contains(Feature::Zeros) && (1..4).contains(&index);
        let rows = parameters.cell_weights.chunks(node.get_states().len());
        for (row_index, row) in rows.take(node.count_rows()).enumerate() {
            let mut weights: Vec<f64> = row.iter().map(|&weight| f64::from(weight + 1)).collect();
            if allows_zeros && row[0] >= 4 && !node.parents.is_empty() {
                weights[row_index % 2] = 0.0;
            }
            let total: f64 = weights.iter().sum();
            node.table.push(weights.iter().map(|weight| weight / total).collect());
        }
    }

    node.ttl = parameters.ttl.filter(|_| features.contains(Feature::Ttl));
    node.has_half_life = features.contains(Feature::HalfLife) && parameters.has_half_life;
    node.is_pooled =
        features.contains(Feature::Pooled) && parameters.is_pooled && !node.is_normal();
    node.is_shared = features.contains(Feature::Shared) && parameters.is_shared && !node.is_pooled;
}

fn create_alerts(features: &FeatureSet) -> Vec<(&'static str, Alert)> {
    let mut alerts = Vec::new();
    if features.contains(Feature::BeliefAlert) {
        alerts.push(("belief", Alert::Belief { hold: 0.0 }));
    }
    if features.contains(Feature::HoldAlert) {
        alerts.push(("hold", Alert::Belief { hold: 60.0 }));
    }
    if features.contains(Feature::SilentAlert) {
        alerts.push(("silent_key", Alert::Silent { node: None, duration: 300.0 }));
        alerts.push(("silent_node", Alert::Silent { node: Some(SWITCH), duration: 120.0 }));
    }
    if features.contains(Feature::StuckAlert) {
        alerts.push(("stuck", Alert::Stuck { duration: 60.0 }));
    }
    alerts
}

fn serialize_alert(alert: Alert) -> Value {
    match alert {
        Alert::Belief { hold } => {
            let mut spec =
                json!({"node": ROOT, "state": "a", "raise": RAISE_LEVEL, "clear": CLEAR_LEVEL});
            if hold > 0.0 {
                spec["hold"] = format_duration(hold);
            }
            spec
        }
        Alert::Silent { node, duration } => {
            json!({"node": node, "silent": format_duration(duration)})
        }
        Alert::Stuck { duration } => json!({"node": BINNED, "stuck": format_duration(duration)}),
    }
}

fn format_duration(seconds: f64) -> Value {
    json!(format!("{seconds}s"))
}

/// Nests `rows` by parent state, with one level for each binary parent.
fn nest_rows(rows: &[Value]) -> Value {
    if let [row] = rows {
        return row.clone();
    }
    let (first_half, second_half) = rows.split_at(rows.len() / 2);
    json!({"a": nest_rows(first_half), "b": nest_rows(second_half)})
}
