//! Checking the data that a node's rows start with.

use super::prior::walk;
use crate::network::{Fault, Named, Network, Node, Rows};
use crate::posterior::normal::{self, LARGEST, Summary};

/// A node's `seen`, row after row.
pub(super) fn seen(
    network: &Network,
    node: &Node,
    prior: &[f64],
    rows: &Rows,
) -> Result<Vec<f64>, Fault> {
    if !node.learns() {
        return Err(Fault::new(
            &["seen"],
            "is data for a node that learns; give this one a `strength`",
        ));
    }
    let mut data = Vec::new();
    let mut take = |leaf: &Rows, parents_left: &[_]| {
        match node.normal().filter(|_| parents_left.is_empty()) {
            Some(normal) => data.extend(summary(leaf, normal.follows.len())?),
            None => data.extend(super::prior::row(network, node, leaf, parents_left)?),
        }
        Ok(())
    };
    walk(network, &node.parents, rows, node.is_normal(), &mut take)
        .map_err(|fault| fault.under(&["seen"]))?;
    let is_count = |(count, prior): (&f64, &f64)| {
        *count == 0.0 || *prior > 0.0 && (0.0..=1e100).contains(count)
    };
    match node.is_normal() || data.iter().zip(prior).all(is_count) {
        true => Ok(data),
        false => Err(Fault::new(
            &["seen"],
            "counts must be from 0 to 1e100, and 0 where `table` has a zero",
        )),
    }
}

/// A normal row's data, from its values or from a summary of them.
fn summary(leaf: &Rows, regressors: usize) -> Result<Vec<f64>, String> {
    let (size, mut data) = (regressors + 1, vec![0.0; normal::cells(regressors)]);
    let usage = || match regressors {
        0 => "needs a list of values, or { count = 100, mean = 20.5, sd = 0.3 }".to_owned(),
        _ => format!(
            "needs `count`, a list of {size} under `mean` and one of {} under `covariance`, as `export` writes",
            size * size
        ),
    };
    let mut summary =
        Summary { count: -1.0, step: 0.0, means: Vec::new(), covariances: Vec::new() };
    match leaf {
        Rows::Row(values)
            if (regressors == 0 || values.is_empty())
                && values.iter().all(|x| x.abs() <= LARGEST) =>
        {
            values.iter().for_each(|&value| normal::observe(&mut data, &[value], 1.0));
            return Ok(data);
        }
        Rows::ByState(Named(fields)) => {
            for (name, value) in fields {
                match (name.as_str(), value) {
                    ("count", &Rows::Number(count)) => summary.count = count,
                    ("step", &Rows::Number(step)) => summary.step = step,
                    ("mean", &Rows::Number(mean)) => summary.means = vec![mean],
                    ("mean", Rows::Row(means)) => summary.means = means.clone(),
                    ("sd", &Rows::Number(sd @ 0.0..)) => summary.covariances = vec![sd * sd],
                    ("covariance", Rows::Row(all)) => summary.covariances = all.clone(),
                    _ => return Err(usage()),
                }
            }
        }
        _ => {}
    }
    let Summary { count, means, covariances, .. } = &summary;
    if !(0.0..=1e100).contains(count) || (means.len(), covariances.len()) != (size, size * size) {
        return Err(usage());
    }
    let is_possible = |at: usize| {
        covariances[at].powi(2)
            <= 1.000001 * covariances[at / size * (size + 1)] * covariances[at % size * (size + 1)]
    };
    if !(0..size * size).all(is_possible)
        || covariances.iter().step_by(size + 1).any(|&variance| variance < 0.0)
    {
        return Err("no values have that `covariance`".into());
    }
    // Values that spread are known to be no coarser than that.
    if summary.step == 0.0 {
        summary.step = covariances[0].max(0.0).sqrt();
    }
    Some(summary.data()).filter(|data| normal::is_sound(data)).ok_or_else(usage)
}
