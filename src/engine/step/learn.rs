//! Which cells a step observes, and with what weight.
//!
//! Observations are listed in the step's output. A live pass also adds them to the counts at once.

use super::rates;
use crate::engine::context::{KeyContext, Pass};
use crate::engine::counts::{Observation, Observations, RowId};
use crate::engine::notices::Once;
use crate::engine::report::Span;
use crate::engine::validated::ValidatedEvent;
use crate::network::{Learn, Nanos, Network, NodeId};
use crate::propagate::Finding;

/// Observes an accepted event at `time`, whose readings the key already has.
///
/// `"inferred"` observations depend on the tables, so they are made only if the event `is_new`.
#[inline]
pub fn observe_event(
    key: &mut KeyContext,
    event: &ValidatedEvent,
    weight: f64,
    time: Nanos,
    is_new: bool,
) {
    // Under `count_per`, time is credited in place of events.
    if key.pass == Pass::Seek || key.network.count_per.is_some() || weight == 0.0 {
        return;
    }
    let first_index = key.scratch.output.observations.list.len();
    match key.network.learn {
        Learn::Observed => list_observed(key, event, weight, time),
        Learn::Inferred if is_new => list_inferred(key, event, weight, time),
        Learn::Inferred | Learn::Off => {}
    }
    commit_if_live(key, first_index);
}

/// Under `count_per`, credits the time up to `until` to every node that was known with its parents.
pub fn credit_time(key: &mut KeyContext, until: Nanos) {
    let network = key.network;
    let Some(unit) = network.count_per else { return };
    let from = key.stream().counted_to;
    key.stream_mut().counted_to = from.max(until);
    if until <= from
        || from == Nanos::MIN
        || key.pass == Pass::Seek
        || network.learn == Learn::Off
        || key.stream().is_excluded
    {
        return;
    }
    let duration = until.saturating_sub(from);
    let weight = duration as f64 / unit as f64;
    let (readings, scratch) = key.split_readings();
    let observations = &mut scratch.output.observations;
    let first_index = observations.list.len();
    for node in readings.standing_nodes() {
        if let Ok(Some((row, state))) =
            find_cell(network, node, |node| readings.get_known_state(node))
        {
            let values = Span::default();
            let observation = Observation { row, state, weight, time: until, duration, values };
            observations.push(observation, get_normal_values(readings.get_finding(node)));
        }
    }
    commit_if_live(key, first_index);
    key.sync_tables();
}

#[inline]
fn get_normal_values(finding: Finding<'_>) -> &[f64] {
    if let Finding::Numbers(values) = finding { values } else { &[] }
}

/// The row and state that `node` is observed in, if it learns and `get_state` knows it and its
/// parents. The error is the first parent that is unknown.
#[inline]
fn find_cell(
    network: &Network,
    node: NodeId,
    get_state: impl Fn(NodeId) -> Option<usize>,
) -> Result<Option<(RowId, usize)>, NodeId> {
    let Some(state) = network[node].learns().then(|| get_state(node)).flatten() else {
        return Ok(None);
    };
    let row = network.row(node, get_state)?;
    // A noisy measurement can fall in a bin that cannot happen.
    let can_happen = !network[node].has_zero || network.prior(node, row)[state] > 0.0;
    Ok(can_happen.then_some(((node, row as u32), state)))
}

/// The conjugate update, for each node that the event gives and each child of its labels.
#[inline]
fn list_observed(key: &mut KeyContext, event: &ValidatedEvent, weight: f64, time: Nanos) {
    let network = key.network;
    // A child of a label needs that label, which is worth a warning only once.
    let skips_label_children =
        event.labels.is_empty() && key.fleet.notices.was_given(Once::NotCounted);
    let (readings, scratch) = key.split_readings();
    let nodes = &mut scratch.nodes;
    nodes.clear();
    for node in event.fresh_nodes() {
        let is_label_child = || network[node].parents.first().is_some_and(|&p| network[p].label);
        if !(skips_label_children && is_label_child()) {
            nodes.push(node);
        }
    }
    let fresh_count = nodes.len();
    for &(label, _) in &event.labels {
        if event.has_implied_labels {
            nodes.push(label);
        }
        if event.replaces_all {
            // Every reading is fresh.
        } else if network.children(label).len() < readings.count_standing() {
            nodes.extend(network.children(label));
        } else {
            nodes.extend(readings.nodes().filter(|&node| network[node].parents.contains(&label)));
        }
    }
    if nodes.len() > fresh_count {
        nodes.sort_unstable();
        nodes.dedup();
    }

    let get_state = |node: NodeId| {
        if network[node].label { event.get_label(node) } else { readings.get_known_state(node) }
    };
    let mut first_uncounted = None;
    for &node in nodes.iter() {
        match find_cell(network, node, get_state) {
            Ok(Some((row, state))) => {
                let is_normal = network[node].is_normal();
                let values = if is_normal { readings.get_finding(node).numbers() } else { &[] };
                let observation =
                    Observation { row, state, weight, time, duration: 0, values: Span::default() };
                scratch.output.observations.push(observation, values);
            }
            // A derived input has no value at first, which needs no remedy.
            Err(parent) if first_uncounted.is_none() && !network.program.is_derived(parent) => {
                first_uncounted = Some((node, parent));
            }
            Ok(None) | Err(_) => {}
        }
    }
    if let Some((node, parent)) = first_uncounted {
        key.fleet.notices.warn_not_counted(network, node, parent);
    }
}

/// Online EM: each cell is observed with its posterior probability, given the readings and labels.
fn list_inferred(key: &mut KeyContext, event: &ValidatedEvent, weight: f64, time: Nanos) {
    let network = key.network;
    let (readings, workspace, scratch) = key.split_workspace();
    let propagator = &mut workspace.propagator;
    let nodes = &mut scratch.nodes;
    nodes.clear();
    if !event.labels.is_empty() || event.replaces_all {
        nodes.extend(readings.nodes().chain(event.labels.iter().map(|(label, _)| *label)));
        add_ancestors(network, nodes, &mut scratch.node_marks);
    } else {
        nodes.extend(event.fresh_nodes());
    }
    for (label, state) in event.own_labels() {
        propagator.set_finding(label, Finding::State(state));
    }
    for &node in nodes.iter().filter(|&&node| network[node].learns()) {
        scratch.numbers.clear();
        propagator.family(node, &mut scratch.numbers);
        let values = get_normal_values(readings.get_finding(node));
        for (row, cells) in (0..).zip(scratch.numbers.chunks(network[node].width())) {
            for (state, probability) in cells.iter().enumerate().filter(|(_, p)| **p > 0.0) {
                let observation = Observation {
                    row: (node, row),
                    state,
                    weight: probability * weight,
                    time,
                    duration: 0,
                    values: Span::default(),
                };
                scratch.output.observations.push(observation, values);
            }
        }
    }
    for (label, _) in event.own_labels() {
        propagator.set_finding(label, Finding::Nothing);
    }
}

/// Adds all the ancestors of `nodes`, which are distinct, and sorts them. `is_listed` is all false
/// before and after.
fn add_ancestors(network: &Network, nodes: &mut Vec<NodeId>, is_listed: &mut Vec<bool>) {
    is_listed.resize(network.ids().len(), false);
    for node in nodes.iter() {
        is_listed[node.index()] = true;
    }
    let mut index = 0;
    while let Some(&node) = nodes.get(index) {
        for &parent in &network[node].parents {
            if !std::mem::replace(&mut is_listed[parent.index()], true) {
                nodes.push(parent);
            }
        }
        index += 1;
    }
    for node in nodes.iter() {
        is_listed[node.index()] = false;
    }
    nodes.sort_unstable();
}

/// In a live pass, adds the output's observations from `first_index` on to the counts.
#[inline]
fn commit_if_live(key: &mut KeyContext, first_index: usize) {
    if key.pass == Pass::Live && first_index < key.scratch.output.observations.list.len() {
        let observations = std::mem::take(&mut key.scratch.output.observations);
        commit_observations(key, &observations.list[first_index..], &observations);
        key.scratch.output.observations = observations;
    }
}

/// Adds `list`, which lies in `buffer`, to the counts and to the alerts on rates.
#[inline]
pub fn commit_observations(key: &mut KeyContext, list: &[Observation], buffer: &Observations) {
    for batch in list.chunk_by(|a, b| a.row == b.row && a.time == b.time) {
        if key.network.alerts_on_rates {
            rates::observe_row(key, batch);
        }
        key.add_observations(batch, buffer);
    }
}
