//! What has been learned, written back into a model as the data that it has seen.

use crate::engine::context::KeyContext;
use crate::network::{Data, ModelSpec, Named, Network, NodeId, Rows};
use crate::posterior::normal::Summary;

/// Puts the shared counts and a key's own into the `seen` of `spec`, which has every node of the
/// network. A pooled node's prior becomes the fleet's. Any other with no data stays as it was written.
pub fn export_counts(key: &KeyContext, spec: &mut ModelSpec) {
    let network = key.network;
    let nodes = network.ids().zip(&mut spec.nodes.0);
    for (id, (_, spec)) in nodes.filter(|(id, _)| network[*id].learns()) {
        let node = &network[id];
        let data: Vec<_> = network.rows(id).map(|row| key.get_row_data(row)).collect();
        if node.pooled {
            let priors: Vec<_> = network.rows(id).map(|row| key.get_row_prior(row)).collect();
            let strength = |row: usize| priors[row].iter().sum::<f64>();
            let table = |row: usize| {
                Rows::Row(priors[row].iter().map(|count| count / strength(row)).collect())
            };
            (spec.counts, spec.table) = (None, Some(nest(network, &node.parents, 0, &table)));
            spec.strength =
                Some(nest(network, &node.parents, 0, &|row| Rows::Number(strength(row))));
        }
        let is_as_written = |(row, data): (usize, &Data)| *data == node.data(row, None, 1.0);
        if !data.iter().enumerate().all(is_as_written) {
            let row = |row: usize| {
                if node.is_normal() { summary(&data[row]) } else { Rows::Row(data[row].to_vec()) }
            };
            spec.seen = Some(nest(network, &node.parents, 0, &row));
        }
    }
}

fn summary(data: &[f64]) -> Rows {
    let Summary { count, step, means, covariances } = Summary::of(data);
    let (mean, spread) = match (&means[..], &covariances[..]) {
        (&[mean], &[variance]) => {
            (Rows::Number(mean), ("sd", Rows::Number(variance.max(0.0).sqrt())))
        }
        _ => (Rows::Row(means), ("covariance", Rows::Row(covariances))),
    };
    let fields =
        [("count", Rows::Number(count)), ("mean", mean), spread, ("step", Rows::Number(step))];
    Rows::ByState(Named(fields.map(|(name, value)| (name.into(), value)).into()))
}

/// Keys `leaf(row)` by the states of the `parents`, below those that gave `prefix`.
fn nest(
    network: &Network,
    parents: &[NodeId],
    prefix: usize,
    leaf: &dyn Fn(usize) -> Rows,
) -> Rows {
    let Some((&parent, rest)) = parents.split_first() else { return leaf(prefix) };
    let states = network[parent].domain.states();
    let inner = |(at, state): (usize, &_)| {
        (Clone::clone(state), nest(network, rest, prefix * states.len() + at, leaf))
    };
    Rows::ByState(Named(states.iter().enumerate().map(inner).collect()))
}
