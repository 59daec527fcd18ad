//! A root whose state persists from one event to the next.
//!
//! An event leaves behind the root's belief. The next prior is k × that belief + (1 − k) × the
//! root's row, where k = exp(−elapsed / dwell). Beliefs are carried as wide numbers, so that with
//! k = 1 any run of readings one way can be undone by as many the other way.

use crate::engine::context::KeyContext;
use crate::engine::state::Distribution;
use crate::engine::validated::ValidatedEvent;
use crate::network::{Nanos, NodeId};
use crate::propagate::{Finding, Wide};

/// Events with the same timestamp are taken to be this far apart.
const MIN_ELAPSED: Nanos = 1_000_000;
/// A timer fires each time that k has fallen by this much, or by half...
const RELAXATION_STEP: f64 = 0.05;
/// ...until it is under this.
const MIN_RETAINED_SHARE: f64 = 1e-3;

/// Gives the propagator the prior for a new event at `time`, or with `None` the latest event's.
#[inline]
pub fn carry_in(key: &mut KeyContext, time: Option<Nanos>) {
    if let Some((root, dwell)) = key.network.dwelling() {
        set_prior(key, root, dwell, time);
    }
}

fn set_prior(key: &mut KeyContext, root: NodeId, dwell: f64, time: Option<Nanos>) {
    let mut prior = std::mem::take(&mut key.scratch.carried_prior);
    prior.clear();
    key.visit_probabilities((root, 0), |probability| prior.push(probability.into()));
    let stream = key.stream();
    let is_carried;
    if let Some((time, belief_time)) = time.zip(stream.get_belief_time(key.layout)) {
        let elapsed = time.saturating_sub(belief_time);
        let (retained, lost) =
            compute_shares(if elapsed <= 0 { MIN_ELAPSED } else { elapsed }, dwell);
        let belief = stream.get_distribution(key.layout, Distribution::Belief);
        for (probability, belief) in prior.iter_mut().zip(belief) {
            *probability = (retained * belief + lost * *probability).normal();
        }
        is_carried = true;
    } else {
        let last_prior = stream.get_distribution(key.layout, Distribution::Prior);
        is_carried = last_prior.len() > 0;
        for (probability, last) in prior.iter_mut().zip(last_prior) {
            *probability = last;
        }
    }
    key.propagator_unsynced().set_table(root, &prior);
    // This brings back any readings that `relax` has hidden.
    key.invalidate_findings();
    if !is_carried {
        prior.clear();
    }
    key.scratch.carried_prior = prior;
}

/// k and 1 − k.
fn compute_shares(elapsed: Nanos, dwell: f64) -> (Wide, Wide) {
    let exponent = -(elapsed as f64) / dwell;
    // Only the smaller of the two would lose digits by being subtracted from one.
    if exponent > -std::f64::consts::LN_2 {
        let lost = -exponent.exp_m1();
        ((1.0 - lost).into(), lost.into())
    } else {
        let retained = exponent.exp();
        (retained.into(), (1.0 - retained).into())
    }
}

/// Gives the propagator the view from `now`. After the key's clock, that is the prior that the next
/// event would start from.
#[inline]
pub fn relax(key: &mut KeyContext, now: Nanos) {
    if key.network.dwelling().is_none() {
        return;
    }
    let stream = key.stream();
    let is_silent = stream.get_belief_time(key.layout).is_some() && stream.clock < Some(now);
    carry_in(key, is_silent.then_some(now));
    if is_silent {
        // The belief that is carried already holds the readings.
        let (readings, workspace, _) = key.split_workspace();
        for node in readings.nodes() {
            workspace.propagator.set_finding(node, Finding::Nothing);
        }
    }
}

/// Stores the prior of an accepted event at `time`, and the belief given its readings and labels.
pub fn carry_out(key: &mut KeyContext, event: &ValidatedEvent, time: Nanos) {
    let network = key.network;
    let Some((root, _)) = network.dwelling() else { return };
    let labels = if network.carries_labels { &event.labels[..] } else { &[] };
    let (_, workspace, scratch) = key.split_workspace();
    let propagator = &mut workspace.propagator;
    for &(label, state) in labels {
        // The labels of intervals were not checked for conflicts.
        if !event.has_implied_labels || propagator.admits(label, Finding::State(state)) {
            propagator.set_finding(label, Finding::State(state));
        }
    }
    propagator.wide_belief(root, &mut scratch.wide_numbers);
    for &(label, _) in labels {
        propagator.set_finding(label, Finding::Nothing);
    }
    let layout = key.layout;
    let (stream, scratch) = key.split_stream_mut();
    stream.set_distribution(layout, Distribution::Prior, &scratch.carried_prior);
    stream.set_distribution(layout, Distribution::Belief, &scratch.wide_numbers);
    stream.set_belief_time(layout, time);
}

/// The first time after `now` at which the belief will have relaxed enough to be worth reporting.
#[inline]
pub fn find_next_relaxation(key: &KeyContext, now: Nanos) -> Option<Nanos> {
    let (_, dwell) = key.network.dwelling().filter(|(_, dwell)| dwell.is_finite())?;
    let belief_time = key.stream().get_belief_time(key.layout)?;
    let find_after = |retained: f64| {
        let elapsed = -dwell * (retained - RELAXATION_STEP).max(retained / 2.0).ln();
        let time = belief_time.saturating_add(elapsed as Nanos).max(now.saturating_add(1));
        (retained > MIN_RETAINED_SHARE).then_some(time)
    };
    // The first branch is the one that each event takes, and its logarithm is a constant.
    if now <= belief_time {
        find_after(1.0)
    } else {
        find_after((-(now.saturating_sub(belief_time) as f64) / dwell).exp())
    }
}
