//! Translating one key's state, apart from its history.

use super::translation::Translation;
use crate::engine::keys::{KeyState, Notice, RevealedEpisode};
use crate::engine::state::{Distribution, KeyLayout, LabelInterval, StandingLabel, StreamState};
use crate::network::{Nanos, NodeId, Subject};
use crate::propagate::Finding;

/// A translation with the layouts of both models.
pub struct StateTranslator<'a> {
    pub translation: &'a Translation<'a>,
    pub old_layout: &'a KeyLayout,
    pub layout: &'a KeyLayout,
}

impl StateTranslator<'_> {
    /// The key `old` on the new model, with no history. What had no time dates from `now`.
    pub fn translate_key(&self, old: &KeyState, now: Nanos) -> KeyState {
        let translation = self.translation;
        let reads_time = translation.new.reads_time();
        let first_clock = (reads_time && old.has_had_event()).then_some(now);
        let mut new = KeyState::default();
        new.stream = self.translate_stream(&old.stream, old.stream.clock.or(first_clock));
        new.last_event = old.last_event;
        new.next_sequence = old.next_sequence;
        if reads_time && old.has_had_event() {
            new.arrived = if translation.old.reads_time() { old.arrived } else { now };
        }
        let clock = old.stream.clock.unwrap_or(now);
        translation.translate_counts(
            old.counts(),
            clock,
            |_| true,
            |row, data, gained_at, guard| {
                new.counts_mut().set(row, data, gained_at);
                new.counts_mut().set_guard(row, guard);
            },
        );

        let details = old.details();
        for notice in details.notices.iter().filter_map(|notice| self.translate_notice(notice)) {
            new.details_mut().notices.push(notice);
        }
        for (&index, detector) in &details.detectors {
            if let Some(index) = translation.translate_alert(index) {
                new.details_mut().detectors.insert(index, detector.clone());
            }
        }
        if details.last_packet.is_some() || details.late_run.is_some() {
            new.details_mut().last_packet = details.last_packet;
            new.details_mut().late_run = details.late_run;
        }
        new
    }

    fn translate_notice(&self, notice: &Notice) -> Option<Notice> {
        let translation = self.translation;
        Some(match notice {
            Notice::Alert(change) => Notice::Alert(translation.translate_change(change)?),
            Notice::LateAlert(change, episode) => {
                let blamed = episode
                    .blamed_nodes
                    .iter()
                    .filter_map(|&node| translation.translate_node(node));
                let episode =
                    RevealedEpisode { until: episode.until, blamed_nodes: blamed.collect() };
                Notice::LateAlert(translation.translate_change(change)?, episode)
            }
            Notice::Expired(node) => Notice::Expired(translation.translate_node(*node)?),
            Notice::Silence => Notice::Silence,
        })
    }

    /// The state `old` on the new model, with this `clock`. A reading that has lost its meaning is
    /// withdrawn.
    pub fn translate_stream(&self, old: &StreamState, clock: Option<Nanos>) -> StreamState {
        let translation = self.translation;
        let network = translation.new;
        let mut new = StreamState::new(self.layout);
        new.clock = clock;
        new.cleared_at = old.cleared_at;
        new.is_excluded = old.is_excluded && network.alerts_on_surprise;
        if network.count_per.is_some() {
            new.counted_to = old.counted_to.max(clock.unwrap_or(Nanos::MIN));
        }
        if network.reads_time() {
            new.last_timer = old.last_timer;
            new.next_timer = old.next_timer;
        }
        let registers =
            network.program.carry_over(&translation.old.program, old.registers(self.old_layout));
        new.registers_mut(self.layout).copy_from_slice(&registers);
        self.translate_readings(old, &mut new);
        self.translate_labels(old, &mut new);
        self.translate_filter(old, &mut new);
        new
    }

    fn translate_readings(&self, old: &StreamState, new: &mut StreamState) {
        let translation = self.translation;
        let readings = old.readings(self.old_layout);
        for old_id in readings.mentioned_nodes() {
            let Some(id) =
                translation.translate_node(old_id).filter(|&id| !translation.new[id].label)
            else {
                continue;
            };
            let seq = readings.get_seq(old_id).unwrap_or_default();
            let time = if old.clock.is_some() {
                readings.get_time(old_id)
            } else {
                new.clock.unwrap_or(0)
            };
            let mut set_reading =
                |finding: Finding| new.set_reading(self.layout, id, finding, seq, time);
            let to_state = |state| {
                translation.translate_state(old_id, state).map(|(_, state)| Finding::State(state))
            };
            match readings.get_finding(old_id) {
                Finding::Measured(bin, logs) if translation.new[id].timing().noise.is_some() => {
                    let logs = translation.translate_vector(old_id, logs);
                    set_reading(
                        logs.as_ref().map_or(Finding::Nothing, |logs| Finding::Measured(bin, logs)),
                    );
                }
                Finding::State(state) | Finding::Measured(state, _) => {
                    set_reading(to_state(state).unwrap_or(Finding::Nothing));
                }
                Finding::Likelihood(values) => {
                    let values = translation.translate_vector(old_id, values);
                    set_reading(values.as_deref().map_or(Finding::Nothing, Finding::Likelihood));
                }
                finding @ Finding::Numbers(_) if translation.has_same_bins(old_id) => {
                    set_reading(finding)
                }
                Finding::Numbers(_) | Finding::Nothing => set_reading(Finding::Nothing),
            }
        }
    }

    fn translate_labels(&self, old: &StreamState, new: &mut StreamState) {
        let network = self.translation.new;
        let translate_label = |node: NodeId, state| {
            self.translation.translate_state(node, state).filter(|&(node, _)| network[node].label)
        };
        if network.count_per.is_none() {
            for interval in old.intervals() {
                if let Some((node, state)) = translate_label(interval.node, interval.state) {
                    new.intervals_mut().push(LabelInterval { node, state, ..*interval });
                }
            }
            return;
        }
        let readings = old.readings(self.old_layout);
        for old_id in readings.label_nodes() {
            if let Some(label) = readings.get_label(old_id)
                && let Some((node, state)) = translate_label(old_id, label.state)
            {
                new.set_label(self.layout, node, Some(StandingLabel { state, ..label }));
            }
        }
    }

    fn translate_filter(&self, old: &StreamState, new: &mut StreamState) {
        let Self { translation, old_layout, layout } = *self;
        for (index, alert) in translation.new.alerts().iter().enumerate() {
            let Some(old_index) = translation.old_alerts[index] else { continue };
            new.set_alert_state(index, old.get_alert_state(old_index));
            if matches!(alert.subject, Subject::Surprise | Subject::Stuck(_)) {
                new.set_detector_value(
                    layout,
                    index,
                    old.get_detector_value(old_layout, old_index),
                );
            }
            if alert.subject == Subject::Surprise {
                new.set_accepted(layout, index, old.is_accepted(old_layout, old_index));
            }
        }
        if translation.keeps_belief
            && let Some(time) = old.get_belief_time(old_layout)
        {
            for distribution in [Distribution::Prior, Distribution::Belief] {
                let probabilities: Vec<_> =
                    old.get_distribution(old_layout, distribution).collect();
                new.set_distribution(layout, distribution, &probabilities);
            }
            new.set_belief_time(layout, time);
        }
    }
}
