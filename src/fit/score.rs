//! Tallies how well a model predicted each label before it learned from it, and how right its alerts were.

use std::collections::HashMap;

use super::alert_tally::AlertTally;
use super::predictions::Predictions;
use crate::network::{Nanos, Network, NodeId};
use crate::text::Name;
use crate::wire::{Batch, Outcome};

/// What each prediction counts for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Weighing {
    /// Each labelled event counts once
    Events,
    /// Each belief counts for as long as it and a label stand
    Time,
}

/// What stands for one key.
#[derive(Debug, Default)]
pub(super) struct Standing {
    time: Option<Nanos>,
    belief: Vec<f64>,
    /// The label's state and the truth's, each with its end.
    truths: [Option<(usize, Nanos)>; 2],
    pub tallies: Vec<AlertTally>,
}

#[derive(Debug)]
pub struct Score {
    /// The node that is predicted, and the one whose first state every alert should go with.
    pub(super) nodes: [Option<NodeId>; 2],
    /// By events, and by seconds.
    pub(super) predictions: [Predictions; 2],
    pub(super) keys: HashMap<Option<Name>, Standing>,
    pub(super) span: Option<(Nanos, Nanos)>,
    /// By node, how often it was in each state in events without the label, and with it.
    pub(super) readings: Vec<[Vec<f64>; 2]>,
    /// How many events had no label or truth, and how many had.
    pub(super) events: [u64; 2],
    /// How many of those came alone, and changed it or were for an interval.
    changes: u64,
    /// How often the truth held, and did not.
    pub(super) truths: [u64; 2],
}

impl Score {
    /// Scores the predictions of `label`, which must be the one node that `network` watches, and judges
    /// alerts by `truth` or else by that label.
    pub fn new(network: &Network, label: Option<NodeId>, truth: Option<NodeId>) -> Self {
        let predictions = Predictions::new(
            label.map_or(0, |label| network[label].width()),
            network.alerts().len(),
        );
        let readings =
            network.ids().map(|id| [(); 2].map(|()| vec![0.0; network[id].width()])).collect();
        let (keys, span, events, changes, truths) = Default::default();
        Self {
            nodes: [label, truth],
            predictions: [predictions.clone(), predictions],
            keys,
            span,
            readings,
            events,
            changes,
            truths,
        }
    }

    /// By time where states last: under `count_per`, or where labels come alone and only when they change.
    pub(super) fn weighing(&self, network: &Network) -> Weighing {
        let reports_changes = self.changes * 10 > self.events[1] * 8;
        let has_lasted = self.span.is_some_and(|(first, last)| first < last);
        if has_lasted && (network.count_per.is_some() || reports_changes) {
            Weighing::Time
        } else {
            Weighing::Events
        }
    }

    /// Which of its nodes an alert is judged by, and the state that the alert should go with.
    pub(super) fn judge_of(&self, network: &Network, alert: usize) -> Option<(usize, usize)> {
        let on_label =
            network.alerts()[alert].state().filter(|(node, _)| Some(*node) == self.nodes[0]);
        self.nodes[1].map(|_| (1, 0)).or(on_label.map(|(_, state)| (0, state)))
    }

    pub fn add(&mut self, network: &Network, batch: &Batch) {
        let judges =
            Vec::from_iter((0..network.alerts().len()).map(|alert| self.judge_of(network, alert)));
        for Outcome { key, event, update, report } in batch.outcomes() {
            let known = || event.known_states(batch.network());
            let truths = self.nodes.map(|node| {
                known().find(|(other, _)| Some(*other) == node).map(|(_, state)| state)
            });
            let main = usize::from(self.nodes[0].is_none());
            self.events[usize::from(truths[main].is_some())] += 1;
            truths[1].into_iter().for_each(|state| self.truths[state] += 1);
            // A node that the stream itself added has no place here.
            for (node, state) in known()
                .filter(|(node, _)| node.index() < network.ids().len() && !network[*node].label)
            {
                self.readings[node.index()][usize::from(truths[0].is_some())][state] += 1.0;
            }
            let standing = self.keys.entry(key.map(Name::from)).or_default();
            standing.tallies.resize(judges.len(), AlertTally::default());
            if let Some(time) = event.time {
                self.span = Some(
                    self.span
                        .map_or((time, time), |(first, last)| (first.min(time), last.max(time))),
                );
                let since = standing.time.replace(time).unwrap_or(time);
                let lasted = standing.truths.map(|truth| {
                    truth.map(|(state, end)| {
                        (state, time.min(end).saturating_sub(since).max(0) as f64 / 1e9)
                    })
                });
                standing.credit(&mut self.predictions[1], lasted, &judges);
            }

            let is_change = truths[main]
                .is_some_and(|state| standing.truths[main].is_none_or(|(last, _)| last != state));
            self.changes += u64::from(
                (is_change || event.until.is_some()) && event.has_only_labels(batch.network()),
            );
            for (at, node) in self.nodes.into_iter().enumerate().filter_map(|(at, node)| {
                Some((at, event.nodes().find(|&named| Some(named) == node)?))
            }) {
                let expiry = network[node]
                    .timing()
                    .ttl
                    .zip(event.time)
                    .map(|(ttl, time)| time.saturating_add(ttl));
                standing.truths[at] =
                    truths[at].map(|state| (state, event.until.or(expiry).unwrap_or(Nanos::MAX)));
            }
            // The truth stands until the next, and a label for its interval or where time is counted.
            let lasting = [0, 1].map(|at| {
                let (state, end) =
                    standing.truths[at].filter(|(_, end)| event.time < Some(*end))?;
                (at == 1 || end < Nanos::MAX || network.count_per.is_some()).then_some(state)
            });
            standing.belief.clear();
            standing.belief.extend(report.beliefs(update.beliefs).flat_map(|(_, belief)| belief));
            for (index, (tally, judge)) in standing.tallies.iter_mut().zip(&judges).enumerate() {
                // All but the last change came in the silence before this event.
                for (at, alert) in report
                    .alerts(update.alerts)
                    .iter()
                    .filter(|alert| alert.index == index)
                    .enumerate()
                {
                    if at > 0 {
                        tally.judge(false, event.time);
                    }
                    tally.change(alert.raised);
                }
                tally.step(
                    judge.and_then(|(node, state)| Some(truths[node].or(lasting[node])? == state)),
                    event.time,
                );
            }
            standing.credit(
                &mut self.predictions[0],
                truths.map(|truth| truth.map(|state| (state, 1.0))),
                &judges,
            );
        }
    }
}

impl Standing {
    /// Counts its belief and its alerts against the label and the truth, each with its weight.
    fn credit(
        &self,
        predictions: &mut Predictions,
        truths: [Option<(usize, f64)>; 2],
        judges: &[Option<(usize, usize)>],
    ) {
        if let Some((truth, weight)) = truths[0].filter(|(_, weight)| *weight > 0.0) {
            predictions.add(&self.belief, truth, weight);
        }
        for (tally, judge, weights) in
            itertools::izip!(&self.tallies, judges, &mut predictions.alerts)
        {
            if let Some(((truth, weight), state)) =
                judge.and_then(|(node, state)| Some((truths[node]?, state)))
            {
                weights[usize::from(truth == state)][usize::from(tally.is_raised)] += weight;
            }
        }
    }
}
