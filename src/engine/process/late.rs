//! Inserting an event into its key's log, before something that the key's state already holds.
//!
//! [`check_insertion`] finds every reason to reject it, and changes nothing. [`insert_event`] then
//! cannot fail.

use super::corrections::{self, Correction};
use super::edits::{self, Edits};
use super::{present, retention};
use crate::engine::context::{KeyContext, Pass};
use crate::engine::counts::Observations;
use crate::engine::log::{EntryKind, EntryMeta, LogPosition, encode_entry};
use crate::engine::rejection::{Code, Result};
use crate::engine::replay::{self, ReplayMode};
use crate::engine::report::{Report, Update};
use crate::engine::state::StreamState;
use crate::engine::step::{self, EventBuffers, EventInput, EventOutcome};
use crate::network::Readings;

pub struct Insertion<'a> {
    pub input: &'a EventInput<'a>,
    pub position: LogPosition,
    pub mode: ReplayMode,
}

/// How an event that has passed its checks is to be applied.
pub enum CheckedInsertion {
    /// It is within the history.
    Event,
    /// It comes from the `label` operation, and amounts to these edits.
    Labels(Edits),
    /// It is older than the history.
    Old {
        /// What it gives as a case of its own.
        outcome: EventOutcome,
        observations: Observations,
        /// Whether any of its readings still stands.
        has_standing_readings: bool,
    },
}

/// Checks an event, from which `buffers.event` has been loaded. `report` may get its own beliefs.
pub fn check_insertion(
    key: &mut KeyContext,
    buffers: &mut EventBuffers,
    insertion: &Insertion,
    report: &mut Report,
) -> Result<CheckedInsertion> {
    let network = key.network;
    let Insertion { input, position, mode } = *insertion;
    if mode != ReplayMode::InOrder {
        present::advance_to_present(key);
    }
    let has_only_labels = buffers.event.has_only_labels;
    let Some(history) = key.history().filter(|history| position >= history.horizon) else {
        if has_only_labels {
            return Err(retention::reject_too_late(key, position.time, "a label"));
        }
        return check_old_event(key, buffers, input, report);
    };
    let needs_registers = network.program.remembers
        || (network.readings == Readings::Latest && !network.program.is_empty());
    if needs_registers && !has_only_labels && Some(position) < history.details().first_raw_position
    {
        return Err(Code::TooLate.because(
            "the event needs the raw fields of its neighbours for the model's expressions, and the \
             history has those only from the upgrade of the state on",
        ));
    }

    if network.count_per.is_some() && mode != ReplayMode::InOrder {
        let nodes: Vec<_> = input.event.nodes().collect();
        if edits::list_edit_seals(network, history, &nodes).any(|seal| position.time < seal.time) {
            return Err(Code::TooLate.because(
                "the time after that event was counted before an edit to the model changed how it \
                 counts; the history can be corrected only as far back as that edit",
            ));
        }
    }

    if key.plan().has_zones() {
        let trial =
            EventInput { meta: EntryMeta { is_excluded: Some(true), ..input.meta }, ..*input };
        let run_trial = |key: &mut KeyContext| step::apply_event(key, buffers, &trial, None);
        // New labels are judged without those that they replace.
        let end =
            if input.meta.overrides_labels { LogPosition::before(position.time) } else { position };
        key.read_history(|key, history| replay::with_state_before(key, history, end, run_trial))
            .transpose()?;
        buffers.event.load(network, input.event)?;
    }
    if input.meta.overrides_labels {
        return edits::plan_labels(key, input, position).map(CheckedInsertion::Labels);
    }
    Ok(CheckedInsertion::Event)
}

/// Finds what applies of an event that is older than the history, and rejects it if that is nothing.
fn check_old_event(
    key: &mut KeyContext,
    buffers: &mut EventBuffers,
    input: &EventInput,
    report: &mut Report,
) -> Result<CheckedInsertion> {
    let network = key.network;
    let time = input.time.unwrap_or_default();
    let is_own_case = is_own_case(key, buffers);
    let old = EventInput {
        meta: EntryMeta { kind: EntryKind::BeforeHistory(time), ..input.meta },
        ..*input
    };
    // From a blank state, a node is counted only if the event itself gives all its parents.
    let (outcome, observations) =
        key.with_temporary_state(StreamState::new(key.layout), Pass::Replay, |key| {
            let outcome = step::apply_event(key, buffers, &old, is_own_case.then_some(report))?;
            Ok((outcome, key.scratch.output.observations.clone()))
        })?;

    buffers.event.load(network, input.event)?;
    let position = get_horizon_position(key, input.seq);
    let filed = EventInput { time: Some(position.time), ..old };
    let mut run_trial = |key: &mut KeyContext| step::apply_old_event(key, buffers, &filed, time);
    let has_standing_readings = key
        .read_history(|key, history| {
            replay::with_state_before(key, history, position, &mut run_trial)
        })
        .unwrap_or_else(|| key.with_temporary_state(key.stream().clone(), Pass::Seek, run_trial));
    if !has_standing_readings && observations.list.is_empty() && !is_own_case {
        return Err(retention::reject_too_late(
            key,
            time,
            "an event whose readings no longer stand",
        ));
    }
    buffers.event.load(network, input.event)?;
    Ok(CheckedInsertion::Old { outcome, observations, has_standing_readings })
}

/// Whether the reply to the loaded event has its own beliefs, in place of the key's present ones.
fn is_own_case(key: &KeyContext, buffers: &EventBuffers) -> bool {
    buffers.event.replaces_all && key.network.dwelling().is_none()
}

/// Where an event that is older than the history is filed. With no history, that is the key's clock.
fn get_horizon_position(key: &KeyContext, seq: u64) -> LogPosition {
    let horizon = key.history().map(|history| history.horizon.time);
    LogPosition::new(horizon.or(key.stream().clock).unwrap_or_default(), seq)
}

/// Applies an event that [`check_insertion`] has passed.
pub fn insert_event(
    key: &mut KeyContext,
    buffers: &mut EventBuffers,
    insertion: &Insertion,
    checked: CheckedInsertion,
    report: &mut Report,
) -> Update {
    let Insertion { input, position, mode } = *insertion;
    let is_own_case = is_own_case(key, buffers);
    let encode = |meta| {
        let mut body = Vec::new();
        encode_entry(&mut body, meta, input.event, &[]);
        Some(body.into())
    };
    let mut correction = Correction::new(mode);
    match checked {
        CheckedInsertion::Event => {
            correction.edits.push((position, encode(input.meta)));
            correction.case_position = Some(position);
            correction.reports_case_beliefs = is_own_case && mode != ReplayMode::InOrder;
            present::advance_horizon(key, key.stream().clock, position.time);
            corrections::apply_correction(key, correction, report)
        }
        CheckedInsertion::Labels(edits) => {
            correction.edits = edits.list;
            let update = corrections::apply_correction(key, correction, report);
            Update { affected_events: Some(edits.affected_count), ..update }
        }
        CheckedInsertion::Old { outcome, observations, has_standing_readings } => {
            let kind = EntryKind::BeforeHistory(position.time);
            let meta = EntryMeta { kind, is_excluded: Some(false), ..EntryMeta::default() };
            let filed_at = get_horizon_position(key, input.seq);
            if has_standing_readings && key.history().is_some() {
                correction.edits.push((filed_at, encode(meta)));
            } else if has_standing_readings {
                let filed = EventInput { time: Some(key.get_present()), meta, ..*input };
                step::apply_old_event(key, buffers, &filed, position.time);
                present::record_trailing_output(key);
            }
            correction.observations = observations;
            let update = corrections::apply_correction(key, correction, report);
            let beliefs =
                if is_own_case && !update.pending { outcome.beliefs } else { update.beliefs };
            Update { beliefs, surprise: outcome.surprise, ..update }
        }
    }
}
