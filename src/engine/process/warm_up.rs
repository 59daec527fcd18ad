//! Excluding outliers that a normal node has learned before it could judge any value.
//!
//! One among its first few values would widen it for good, and so hide every later fault. At first
//! an outlier looks just like a machine that is seldom on. So it is excluded only once nothing like it
//! has come again for a while, or at once if it would keep an alert raised for good.

use crate::engine::context::{KeyContext, Pass};
use crate::engine::counts::Observation;
use crate::engine::log::{DecodedEntry, History, LogPosition, Segment};
use crate::engine::replay::{self, EntryRunner, Replay, ReplayMode};
use crate::network::{Learn, Network, NodeId, Subject};
use crate::posterior::normal::{self, ENOUGH};

/// A node is reviewed once it can judge, and again at this weight.
const SECOND_REVIEW_WEIGHT: f64 = 30.0;
/// A node whose likeliest value has a surprise within this of an alert's threshold cannot wait for that.
const THRESHOLD_MARGIN: f64 = 2.0;
/// The first values are searched for among this many entries.
const MAX_SEARCHED_ENTRIES: usize = 4096;
const WEIGHT_TOLERANCE: f64 = 1e-6;

/// One observation of a node, with its entry.
struct Sample {
    position: LogPosition,
    weight: f64,
    values: Vec<f64>,
}

/// Reviews each node that the observations of the last live step have brought to a review.
#[inline]
pub fn review_live_step(key: &mut KeyContext) {
    let nodes = list_due_nodes(key, &key.scratch.output.observations.list);
    if !nodes.is_empty() {
        exclude_outliers(key, &nodes);
    }
}

/// The same for `observations` that a replay has committed.
pub fn review_observations(key: &mut KeyContext, observations: &[Observation]) {
    let nodes = list_due_nodes(key, observations);
    if !nodes.is_empty() {
        exclude_outliers(key, &nodes);
    }
}

#[inline]
fn list_due_nodes(key: &KeyContext, observations: &[Observation]) -> Vec<NodeId> {
    let due = observations.iter().filter(|observation| is_due(key, observation));
    due.map(|observation| observation.row.0).collect()
}

#[inline]
fn is_due(key: &KeyContext, observation: &Observation) -> bool {
    let network = key.network;
    let node = observation.row.0;
    let Some((data, _)) = key.state().counts().get(observation.row) else { return false };
    let weight = data[0];
    let crosses = |mark: f64| {
        (weight - observation.weight + WEIGHT_TOLERANCE..weight + WEIGHT_TOLERANCE).contains(&mark)
    };
    weight - observation.weight < SECOND_REVIEW_WEIGHT
        && network.learn == Learn::Observed
        && starts_blank(network, node)
        && (crosses(SECOND_REVIEW_WEIGHT)
            || (crosses(count_unjudged(network, node) as f64) && is_too_wide(key, node)))
}

/// Whether a node learns one row for each key, from nothing but that key's events.
fn starts_blank(network: &Network, id: NodeId) -> bool {
    let node = &network[id];
    let has_prior = node.normal().is_some_and(|normal| normal.priors[0].strength > 0.0);
    node.is_lone_normal() && !node.shared && node.seen(0).is_none() && !has_prior
}

/// The number of values that a node learns before it judges any.
fn count_unjudged(network: &Network, node: NodeId) -> usize {
    ENOUGH as usize + network[node].normal().map_or(0, |normal| normal.follows.len())
}

/// Whether even the likeliest value of `node` would nearly raise an alert.
fn is_too_wide(key: &KeyContext, node: NodeId) -> bool {
    let least_surprise = key.with_normal_row((node, 0), |row| {
        row.next(None).map(|next| -next.log_density(next.centre).0)
    });
    let mut alerts = key.network.alerts().iter().filter(|alert| alert.subject == Subject::Surprise);
    alerts.any(|alert| least_surprise > Some(alert.raise - THRESHOLD_MARGIN))
}

/// Marks the events that gave `nodes` an outlier among their first values as excluded, and replays them.
#[cold]
fn exclude_outliers(key: &mut KeyContext, nodes: &[NodeId]) {
    let Some(samples) = key.read_history(|key, history| collect_samples(key, history, nodes))
    else {
        return;
    };
    let mut positions = Vec::new();
    for (&node, samples) in nodes.iter().zip(&samples) {
        positions.extend(find_outliers(key, node, samples));
    }
    key.modify_history(|_, history| {
        let mut decoded = DecodedEntry::default();
        for position in positions {
            let entry = history.edited_entries(position..position.successor()).next();
            decoded.decode(entry.expect("it was just read").body).meta.is_excluded = Some(true);
            history.put_edit(position, Some(decoded.to_body()));
        }
    });
    let mut replay = Replay::new(ReplayMode::Immediate, usize::MAX, None);
    replay.run(key);
    replay.commit_counts(key);
}

/// For each of `nodes`, its first observations in `history`.
fn collect_samples(key: &mut KeyContext, history: &History, nodes: &[NodeId]) -> Vec<Vec<Sample>> {
    const MAX_SAMPLES: usize = 4 * SECOND_REVIEW_WEIGHT as usize;
    replay::with_checkpoint(key, history.get_segment(0), Pass::Replay, |key| {
        let mut samples: Vec<Vec<Sample>> = nodes.iter().map(|_| Vec::new()).collect();
        let mut runner = EntryRunner::default();
        for entry in history.segments_from(0).flat_map(Segment::entries).take(MAX_SEARCHED_ENTRIES)
        {
            runner.follow_entry(key, entry);
            let observations = &key.scratch.output.observations;
            for observation in &observations.list {
                if let Some(index) = nodes.iter().position(|&node| node == observation.row.0) {
                    let values = observations.get_values(observation).to_vec();
                    samples[index].push(Sample {
                        position: entry.position,
                        weight: observation.weight,
                        values,
                    });
                }
            }
            if samples.iter().all(|samples| samples.len() >= MAX_SAMPLES) {
                break;
            }
        }
        samples
    })
}

/// The positions of the outliers among the first `samples` of `node`, if those are all of its data.
fn find_outliers(key: &KeyContext, node: NodeId, samples: &[Sample]) -> Vec<LogPosition> {
    let weight = key.get_row_data((node, 0))[0];
    let total_weight: f64 = samples.iter().map(|sample| sample.weight).sum();
    // Forgetting leaves a little less than was learned. Under `count_per` a value is credited at
    // a later entry than its own.
    if key.network.count_per.is_some()
        || !(0.8 * total_weight..=total_weight + WEIGHT_TOLERANCE).contains(&weight)
    {
        return Vec::new();
    }
    let is_first_review = weight < SECOND_REVIEW_WEIGHT - WEIGHT_TOLERANCE;
    let unjudged_count = count_unjudged(key.network, node).min(samples.len());
    let is_outlier = |&index: &usize| {
        let is_reference = move |&other: &usize| {
            if is_first_review { other != index } else { other >= unjudged_count }
        };
        let references =
            (0..samples.len()).filter(is_reference).map(|other| &samples[other].values[..]);
        normal::is_outlier(&samples[index].values, references)
    };
    (0..unjudged_count).filter(is_outlier).map(|index| samples[index].position).collect()
}
