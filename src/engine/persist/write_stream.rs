//! A stream state as sections.

use crate::engine::log::AlertChange;
use crate::engine::state::{AlertState, Distribution, KeyLayout, StreamState};
use crate::network::{Nanos, Network, NodeId, Subject};
use crate::propagate::{Finding, Wide};
use crate::section::{self, Section};

/// Where sections go.
pub type Emit<'a> = &'a mut dyn FnMut(Section);

/// A model with its layout.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    pub network: &'a Network,
    pub layout: &'a KeyLayout,
}

pub fn to_stored_change(change: &AlertChange) -> section::AlertChange {
    let AlertChange { index, is_raised, level, is_expired, time } = *change;
    section::AlertChange { alert: index as u32, is_raised, is_expired, level, time }
}

pub fn write_reading(schema: Schema, state: &StreamState, node: NodeId, emit: Emit) {
    let readings = state.readings(schema.layout);
    let finding = readings.get_finding(node);
    let time = readings.get_time(node);
    emit(Section::Reading {
        node: node.0,
        seq: readings.get_seq(node).unwrap_or(0),
        time: (time != 0 || finding != Finding::Nothing).then_some(time),
        state: finding.state().map(|state| state as u32),
        numbers: finding.numbers().into(),
    });
}

pub fn write_readings(schema: Schema, state: &StreamState, emit: Emit) {
    for node in state.readings(schema.layout).mentioned_nodes() {
        write_reading(schema, state, node, emit);
    }
}

/// Writes all of `state` but its readings. What has its initial value is left out.
pub fn write_timeline(schema: Schema, state: &StreamState, arrived: Nanos, emit: Emit) {
    let StreamState { clock, counted_to, cleared_at, is_excluded, next_timer, last_timer, .. } =
        *state;
    let wake = (next_timer != Nanos::MAX).then_some(next_timer);
    if clock.is_some() || wake.is_some() || arrived != 0 {
        emit(Section::Clock { clock, arrived, wake });
    }
    if counted_to != Nanos::MIN {
        emit(Section::CountedTo(counted_to));
    }
    if [last_timer, cleared_at, counted_to] != [Nanos::MIN; 3] || is_excluded {
        emit(Section::Progress { last_timer, cleared_at, is_excluded });
    }
    let readings = state.readings(schema.layout);
    for node in readings.label_nodes() {
        let Some(label) = readings.get_label(node) else { continue };
        emit(Section::Label { node: node.0, state: label.state as u32, time: label.time });
        if let Some(until) = label.until {
            emit(Section::LabelEnd(until));
        }
    }
    for interval in state.intervals() {
        emit(Section::Interval {
            node: interval.node.0,
            state: interval.state as u32,
            until: interval.until,
            seq: interval.seq,
            is_override: interval.is_override,
        });
    }
    let registers = state.registers(schema.layout);
    if !registers.is_empty() {
        emit(Section::Memory(registers.into()));
    }
    write_filter(schema, state, emit);
}

fn write_filter(Schema { network, layout }: Schema, state: &StreamState, emit: Emit) {
    if let Some(time) = state.get_belief_time(layout) {
        let [prior, belief] = [Distribution::Prior, Distribution::Belief].map(|distribution| {
            state.get_distribution(layout, distribution).map(Wide::parts).collect()
        });
        emit(Section::Dwell { prior, belief });
        if Some(time) != state.clock {
            emit(Section::BeliefTime(time));
        }
    }
    for index in 0..network.alerts().len() {
        match state.get_alert_state(index) {
            AlertState::Quiet => {}
            AlertState::Holding(since) => emit(Section::Holding { alert: index as u32, since }),
            AlertState::Raised => emit(Section::Raised { alert: index as u32 }),
        }
    }
    if network.alerts_on_health {
        let detectors =
            network.alerts().iter().enumerate().map(|(index, alert)| match alert.subject {
                Subject::Surprise => {
                    (state.get_detector_value(layout, index), state.is_accepted(layout, index))
                }
                Subject::Stuck(_) => (state.get_detector_value(layout, index), false),
                _ => (None, false),
            });
        emit(Section::Watches(detectors.collect()));
    }
}

/// Writes a checkpoint, or the state of a suspended replay.
pub fn write_nested_state(schema: Schema, state: &StreamState, emit: Emit) {
    emit(Section::NestedState);
    write_readings(schema, state, emit);
    write_timeline(schema, state, 0, emit);
}
