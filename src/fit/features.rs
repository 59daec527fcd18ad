//! What could be a sensor: each column, and the inputs that can be derived from columns.

use anyhow::Result;
use itertools::Itertools;

use super::cases::Cases;
use super::layout::Column;
use crate::network::expression::{NONE, is_same, text};
use crate::network::{NodeId, NodeSpec, Spelled};
use crate::text::Name;

/// Only so many measurements, those that tell most by themselves, are combined or followed in time.
const MOST_COMBINED: usize = 20;
/// The half-lives of the running means that are tried, in values.
const HALF_LIVES: [u32; 4] = [2, 8, 32, 128];
/// `last` has as many of the categories as fit an expression of this length.
const LONGEST_LIST: usize = 900;

pub(super) struct Feature {
    pub expression: String,
    /// The columns that it is made of.
    pub columns: Vec<usize>,
    pub is_derived: bool,
    /// What it means, if it is derived.
    pub meaning: &'static str,
    /// For a category, its node's states.
    pub spec: NodeSpec,
    /// By case: a number, or a category's place among the states, or NaN.
    pub values: Vec<f64>,
}

/// What the rows allow an expression to use.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowed {
    pub memory: bool,
    pub clock: bool,
    pub last_label: bool,
    /// Whether there are enough keys to tell a key's own baseline from a point in time.
    pub baselines: bool,
}

/// A column as an expression names it.
pub(super) fn name(column: &Column) -> String {
    let is_plain = column.path.starts_with(char::is_alphabetic)
        && column.path.chars().all(|letter| letter.is_alphanumeric() || "_.".contains(letter));
    if is_plain { column.path.to_string() } else { format!("`{}`", column.path) }
}

pub(super) fn can_be_named(column: &Column) -> bool {
    !column.path.contains('`') && column.path.len() < 300
}

impl Feature {
    fn new(expression: String, columns: &[usize], meaning: &'static str) -> Self {
        Self {
            expression,
            columns: columns.into(),
            is_derived: !meaning.is_empty(),
            meaning,
            spec: NodeSpec::default(),
            values: Vec::new(),
        }
    }

    fn with_states_of(self, column: &Column) -> Self {
        let spec = NodeSpec {
            states: column.spec.states.clone(),
            otherwise: column.spec.otherwise.clone(),
            ..NodeSpec::default()
        };
        Self { spec, ..self }
    }

    pub fn states(&self) -> Option<usize> {
        self.spec.states.as_ref().map(Vec::len)
    }
}

/// Works the features' values out.
fn evaluated(cases: &Cases, mut features: Vec<Feature>) -> Result<Vec<Feature>> {
    let (network, expressions) = (
        cases.layout.network(&[])?,
        Vec::from_iter(features.iter().map(|feature| &*feature.expression)),
    );
    let all = cases.evaluate(&expressions)?;
    for (feature, mut values) in features.iter_mut().zip(all) {
        if let Some(states) = &feature.spec.states {
            let data = Vec::from_iter((0..states.len()).map(|state| match feature.columns[..] {
                [column] => network[NodeId(column as u32)].domain.datum(state),
                _ => text(&states[state].0),
            }));
            values.iter_mut().for_each(|value| {
                *value = data
                    .iter()
                    .position(|&datum| is_same(datum, *value))
                    .map_or(NONE, |state| state as f64)
            });
        }
        feature.values = values;
    }
    Ok(features)
}

/// Each column but the label.
pub(super) fn raw(cases: &Cases) -> Result<Vec<Feature>> {
    let columns =
        cases.layout.columns.iter().enumerate().skip(1).filter(|(_, column)| can_be_named(column));
    evaluated(
        cases,
        columns
            .map(|(at, column)| Feature::new(name(column), &[at], "").with_states_of(column))
            .collect(),
    )
}

/// The inputs worth trying, given the raw features with the most telling first.
pub(super) fn derived(
    cases: &Cases,
    ranked: &[&Feature],
    allowed: Allowed,
) -> Result<Vec<Feature>> {
    let (numbers, categories): (Vec<&Feature>, Vec<_>) =
        ranked.iter().partition(|feature| feature.states().is_none());
    let (numbers, columns) = (&numbers[..numbers.len().min(MOST_COMBINED)], &cases.layout.columns);
    let mut all = Vec::new();
    for [a, b] in numbers.iter().sorted_by_key(|feature| feature.columns[0]).array_combinations() {
        let (x, y, pair) = (&a.expression, &b.expression, [a.columns[0], b.columns[0]]);
        let is_divisor = |feature: &Feature| !feature.values.contains(&0.0);
        all.push(Feature::new(format!("{x} - {y}"), &pair, "A difference"));
        all.push(Feature::new(format!("{x} * {y}"), &pair, "A product"));
        let ratio = [(is_divisor(b), format!("{x} / {y}")), (is_divisor(a), format!("{y} / {x}"))]
            .into_iter()
            .find(|(can, _)| *can);
        all.extend(ratio.map(|(_, ratio)| Feature::new(ratio, &pair, "A ratio")));
    }
    for feature in numbers.iter().filter(|_| allowed.memory) {
        let mut add =
            |expression, meaning| all.push(Feature::new(expression, &feature.columns, meaning));
        let x = &feature.expression;
        add(format!("change({x})"), "The step from the value before");
        HALF_LIVES.iter().for_each(|length| {
            add(format!("{x} - mean({x}, {length})"), "The distance from a running mean")
        });
        HALF_LIVES[..2]
            .iter()
            .for_each(|length| add(format!("mean({x}, {length})"), "A running mean"));
        if allowed.baselines {
            add(format!("{x} - baseline({x}, 20)"), "The distance from the key's first values");
            add(
                format!("mean({x}, 4) - baseline({x}, 20)"),
                "The recent distance from the key's first values",
            );
        }
    }
    let since = |feature: &&Feature| {
        Feature::new(
            format!("since({})", feature.expression),
            &feature.columns,
            "Seconds since it changed",
        )
    };
    all.extend(
        categories
            .iter()
            .take(if allowed.clock && allowed.memory { 2 * MOST_COMBINED } else { 0 })
            .map(since),
    );
    if allowed.memory && cases.layout.is_long {
        all.extend(last_changes(cases, &categories));
    }
    if allowed.clock {
        all.push(Feature::new("hour()".into(), &[], "The time of day"));
        all.push(Feature::new("weekday()".into(), &[], "The day of the week"));
    }
    if allowed.last_label && can_be_named(&columns[0]) {
        all.push(
            Feature::new(format!("previous({})", name(&columns[0])), &[0], "The label before")
                .with_states_of(&columns[0]),
        );
    }
    evaluated(cases, all)
}

/// Which category changed last: of all, and without the busiest, which would hide the others.
fn last_changes(cases: &Cases, categories: &[&Feature]) -> Vec<Feature> {
    let changes = cases.changes();
    let mut length = 0;
    let fitting = categories.iter().take_while(|feature| {
        length += feature.expression.len() + 2;
        length < LONGEST_LIST
    });
    let all = Vec::from_iter(fitting.sorted_by_key(|feature| changes[feature.columns[0]]));
    let lengths = [all.len(), all.len().saturating_sub(1), all.len() * 3 / 4, all.len() / 2]
        .into_iter()
        .dedup()
        .filter(|&length| length > 1);
    let last = |length| {
        let chosen =
            Vec::from_iter(all[..length].iter().sorted_by_key(|feature| feature.columns[0]));
        let columns = Vec::from_iter(chosen.iter().map(|feature| feature.columns[0]));
        let states = columns
            .iter()
            .map(|&column| Spelled(Name::clone(&cases.layout.columns[column].path)))
            .collect();
        let expression =
            format!("last({})", chosen.iter().map(|feature| &feature.expression).join(", "));
        Feature {
            spec: NodeSpec { states: Some(states), ..NodeSpec::default() },
            ..Feature::new(expression, &columns, "Which changed last")
        }
    };
    lengths.map(last).collect()
}
