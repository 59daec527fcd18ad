//! From a node's `counts`, `table` and `strength` to its prior, row after row.

use crate::network::{Fault, Named, Network, Node, NodeId, NodeSpec, Predict, Rows};
use crate::text::quoted;

/// How far from one a row of `table` may sum. The hair beyond 0.01 admits 0.33 + 0.33 + 0.33.
const TOLERANCE: f64 = 0.01 + 1e-12;

/// Counts and strengths stay in this range, so that no sum overflows and no share of one vanishes.
const WEIGHTS: std::ops::RangeInclusive<f64> = 1e-100..=1e100;

/// Checks the spec's numbers and returns `node`'s prior. Its parents must be in `network`.
pub(super) fn prior(network: &Network, node: &Node, spec: &NodeSpec) -> Result<Vec<f64>, Fault> {
    let mut prior = Vec::with_capacity(node.rows() * node.width());
    let mut read = |key: &str, rows: &Rows, check: fn(&[f64]) -> Result<f64, String>| {
        let mut take = |leaf: &Rows, parents_left: &[NodeId]| {
            let row = row(network, node, leaf, parents_left)?;
            let divisor = check(row)?;
            prior.extend(row.iter().map(|value| value / divisor));
            Ok(())
        };
        walk(network, &node.parents, rows, false, &mut take).map_err(|fault| fault.under(&[key]))
    };
    match (&spec.counts, &spec.table) {
        (Some(_), Some(_)) => {
            return Err(Fault::new(&["counts"], "give `counts` or `table`, not both"));
        }
        (_, None) if spec.strength.is_some() => {
            return Err(Fault::new(&["strength"], "weighs a `table`, and this node has none"));
        }
        (Some(counts), None) => read("counts", counts, check_counts)?,
        (None, Some(table)) => {
            read("table", table, check_probabilities)?;
            if let Some(strength) = spec.strength.clone().or(network.strength.map(Rows::Number)) {
                weigh(network, node, &strength, &mut prior).map_err(|f| f.under(&["strength"]))?;
            }
        }
        (None, None) => prior.resize(node.rows() * node.width(), 1.0),
    }
    let small = prior.iter().find(|&&count| 0.0 < count && count <= 1.0);
    match small.filter(|_| node.learns() && network.predict == Predict::Map) {
        Some(count) => Err(Fault::new(
            &[if spec.table.is_some() { "table" } else { "counts" }],
            format!(
                "`predict = \"map\"` needs every prior count over 1, or the mode could rule a \
                 state out for ever, and one here is {count}; raise `counts` or `strength`, or \
                 use `predict = \"mean\"`"
            ),
        )),
        None => Ok(prior),
    }
}

/// Checks one count or strength.
pub(super) fn check_weight(weight: f64) -> Result<f64, String> {
    match WEIGHTS.contains(&weight) {
        true => Ok(weight),
        false => Err(format!("{weight:?} is not a positive number from 1e-100 to 1e100")),
    }
}

fn check_counts(row: &[f64]) -> Result<f64, String> {
    if row.contains(&0.0) {
        return Err("a count of zero would rule its state out for ever; for \"not seen yet\" use \
                    a small count such as 0.5, and for \"cannot happen\" use `table`"
            .into());
    }
    row.iter().try_for_each(|count| check_weight(*count).map(drop))?;
    Ok(1.0)
}

/// Checks a row of probabilities, and returns its sum.
pub(super) fn check_probabilities(row: &[f64]) -> Result<f64, String> {
    if let Some(wrong) = row.iter().find(|p| !(p.is_finite() && **p >= 0.0)) {
        return Err(format!("{wrong} is not a probability"));
    }
    let sum: f64 = row.iter().sum();
    match (sum - 1.0).abs() <= TOLERANCE {
        true => Ok(sum),
        false => Err(format!("the row sums to {}, not 1", sum as f32)),
    }
}

pub(super) fn row<'a>(
    network: &Network,
    node: &Node,
    leaf: &'a Rows,
    parents_left: &[NodeId],
) -> Result<&'a [f64], String> {
    match (leaf, parents_left.first()) {
        (_, Some(&parent)) => Err(format!(
            "needs one row for each state of {}, keyed by that state, such as {}",
            quoted(&network[parent].name),
            quoted(&network[parent].domain.states()[0]),
        )),
        (Rows::Row(row), None) if row.len() == node.width() => Ok(row),
        (Rows::Row(row), None) => {
            Err(format!("has {} numbers, but the node has {} states", row.len(), node.width()))
        }
        _ => Err(format!("needs a list of {} numbers, one for each state", node.width())),
    }
}

/// Multiplies each row by its strength. A number serves all the rows beneath its key.
fn weigh(network: &Network, node: &Node, strength: &Rows, prior: &mut [f64]) -> Result<(), Fault> {
    let mut cells = prior.iter_mut();
    walk(network, &node.parents, strength, false, &mut |leaf, parents_left| {
        let Rows::Number(strength) = *leaf else {
            return Err("needs one number, or one for each row keyed like `table`".into());
        };
        check_weight(strength)?;
        let rows: usize = parents_left.iter().map(|&parent| network[parent].width()).product();
        for cell in cells.by_ref().take(rows * node.width()).filter(|cell| **cell > 0.0) {
            *cell = round_to_decimal(*cell * strength).max(f64::MIN_POSITIVE);
        }
        Ok(())
    })
}

/// Undoes binary rounding, so that 0.7 × 20 is 14, and a count meant to be 1 is not just over it.
fn round_to_decimal(count: f64) -> f64 {
    let decimal = (count * 1e9).round() / 1e9;
    if (decimal - count).abs() <= 1e-15 * count { decimal } else { count }
}

/// Visits what lies under each parent state, in row order, with the parents not yet keyed.
pub(super) fn walk(
    network: &Network,
    parents: &[NodeId],
    rows: &Rows,
    rows_are_tables: bool,
    visit: &mut impl FnMut(&Rows, &[NodeId]) -> Result<(), String>,
) -> Result<(), Fault> {
    let (Rows::ByState(Named(entries)), false) = (rows, rows_are_tables && parents.is_empty())
    else {
        return visit(rows, parents).map_err(|message| Fault::new(&[], message));
    };
    let Some((&parent, rest)) = parents.split_first() else {
        return Err(Fault::new(
            &[],
            "is keyed by more parents than `parents` lists; a row is a list, such as [0.9, 0.1]",
        ));
    };
    let Node { name, domain, .. } = &network[parent];
    let mut by_state = vec![None; domain.states().len()];
    for (key, inner) in entries {
        let state = domain.state(key).ok_or_else(|| {
            let (state, parent, hint) = (quoted(key), quoted(name), domain.hint(key));
            let dotted = domain.states().iter().any(|state| state.starts_with(&format!("{key}.")));
            let quoting = if dotted { ". In TOML, a name with a dot needs quotes" } else { "" };
            Fault::new(&[key], format!("{state} is not a state of {parent}; {hint}{quoting}"))
        })?;
        if by_state[state].replace(inner).is_some() {
            return Err(Fault::new(&[key], "is given twice"));
        }
    }
    for (state, inner) in domain.states().iter().zip(by_state) {
        let missing = || format!("has no row for {} = {}", quoted(name), quoted(state));
        let inner = inner.ok_or_else(|| Fault::new(&[], missing()))?;
        walk(network, rest, inner, rows_are_tables, visit)
            .map_err(|fault| fault.under(&[state]))?;
    }
    Ok(())
}
