//! Translating a key's history. Its raw values go to whatever reads the same input in the new model.

use super::recount::RecountPlan;
use super::state::StateTranslator;
use super::translation::Translation;
use crate::engine::event::{Event, Evidence, Value};
use crate::engine::log::{DecodedEntry, Entry, EntryKind, History, RevokedEpisode, Seal, Segment};
use crate::network::expression::is_none;
use crate::network::{Nanos, Network, NodeId};
use crate::posterior::normal::LARGEST;

/// Converts `history` in place. Unless `plan` keeps the log, only its first checkpoint is then valid.
/// The key's counts have reached `seq` and `time`.
pub fn translate_history(
    translator: &StateTranslator,
    plan: &RecountPlan,
    history: &mut History,
    seq: u64,
    time: Nanos,
) {
    let translation = translator.translation;
    if !plan.keeps_log {
        translate_segments(translator, history);
    }
    let details = history.details_mut();
    details.trailing_alerts = details
        .trailing_alerts
        .iter()
        .filter_map(|change| translation.translate_change(change))
        .collect();
    let translate_episode = |episode: &RevokedEpisode| {
        Some(RevokedEpisode { index: translation.translate_alert(episode.index)?, ..*episode })
    };
    details.revoked_episodes =
        details.revoked_episodes.iter().filter_map(translate_episode).collect();
    let translate_seal = |seal: &Seal| {
        let Some(old_id) = seal.node else { return Some(*seal) };
        let node = translation.translate_node(old_id)?;
        // What was reset stays discarded, also for a node that learns afresh.
        let is_obsolete = seal.is_edit && plan.relearned.binary_search(&node).is_ok();
        (!is_obsolete).then_some(Seal { node: Some(node), ..*seal })
    };
    details.seals = details.seals.iter().filter_map(translate_seal).collect();
    for (nodes, is_edit) in [(&plan.edited, true), (&plan.skipped, false)] {
        for &node in nodes {
            history.add_seal(Seal { node: Some(node), seq, time, is_edit });
        }
    }
    history.trim_details();
}

fn translate_segments(translator: &StateTranslator, history: &mut History) {
    let translation = translator.translation;
    let mut decoded = DecodedEntry::default();
    let mut body = Vec::new();
    for index in 0..history.segment_count() {
        let old = history.take_segment(index, translator.old_layout);
        let checkpoint = if index == 0 { old.checkpoint.as_deref() } else { None };
        let checkpoint = checkpoint.map(|state| translator.translate_stream(state, state.clock));
        let mut segment = Segment::new(old.start, checkpoint.as_ref());
        segment.reserve(old.bytes().len());
        for entry in old.entries() {
            translate_entry(translation, decoded.decode(entry.body));
            decoded.encode(&mut body);
            segment.push(Entry { position: entry.position, body: &body });
        }
        history.replace_segment(index, [segment], translator.layout);
    }
}

fn translate_entry(translation: &Translation, entry: &mut DecodedEntry) {
    let Translation { old, new, .. } = *translation;
    entry.alerts =
        entry.alerts.iter().filter_map(|change| translation.translate_change(change)).collect();
    if entry.meta.kind == EntryKind::Registers {
        entry.registers = new.program.carry_over(&old.program, &entry.registers);
    }
    let is_direct = entry.meta.kind == EntryKind::Direct;
    let had_readings = entry.is_event() && !entry.event().has_only_labels(old);
    entry.rewrite_values(|event, evidence| {
        for (id, value) in event.all_values() {
            if id.field().is_none() {
                translate_node_value(translation, event, id, value, is_direct, evidence);
            }
            if !is_direct {
                translate_input(translation, event, id, evidence);
            }
        }
    });
    // An event whose nodes have all been removed still advances the clock and starts a new case.
    if had_readings && entry.event().has_only_labels(new) {
        let nodes = new.ids().filter(|&id| !new[id].label);
        if let Some(node) = nodes.min_by_key(|&id| new.program.is_derived(id)) {
            entry.set_value(node, Value::Retracted);
        }
    }
}

/// Gives the successor of the node `old_id` the same `value`, or a withdrawal if that has lost its meaning.
fn translate_node_value(
    translation: &Translation,
    event: Event,
    old_id: NodeId,
    value: Value,
    is_direct: bool,
    evidence: &mut Evidence,
) {
    let Translation { old, new, .. } = *translation;
    let Some(id) =
        translation.translate_node(old_id).filter(|&id| old[old_id].label == new[id].label)
    else {
        return;
    };
    let (old_expression, old_regressors) = old.program.meaning(old_id);
    let (expression, regressors) = new.program.meaning(id);
    if old_expression != expression {
        return;
    }
    // A direct entry has no fields to compute other regressors from.
    let lacks_regressors = is_direct && !regressors.is_empty() && old_regressors != regressors;
    match value {
        _ if lacks_regressors => _ = evidence.absent(id),
        Value::Absent | Value::Retracted => evidence.push_value(id, value, &[]),
        Value::Number(number) => push_number(new, id, number, evidence),
        Value::Likelihood(span) if old[old_id].is_normal() => {
            if regressors.is_empty() {
                push_number(new, id, event.likelihoods[span.range().start], evidence);
            } else {
                evidence.push_value(id, value, event.likelihoods);
            }
        }
        Value::Likelihood(span) => {
            match translation.translate_vector(old_id, &event.likelihoods[span.range()]) {
                Some(likelihood) => _ = evidence.likelihood(id, &likelihood),
                None => _ = evidence.absent(id),
            }
        }
        Value::State(state) => match translation.translate_state(old_id, state as usize) {
            Some((_, state)) => _ = evidence.state(id, state),
            None => _ = evidence.absent(id),
        },
    }
}

/// Gives the value that the node or field `old_id` read to the field of the same path in the new
/// model, and to a new node that reads that path.
fn translate_input(
    translation: &Translation,
    event: Event,
    old_id: NodeId,
    evidence: &mut Evidence,
) {
    let Translation { old, new, .. } = *translation;
    let is_field = old_id.field().is_some();
    let is_removed = !is_field && translation.translate_node(old_id).is_none();
    let can_feed_new_node = is_field || is_removed;
    if new.program.fields.is_empty() && !can_feed_new_node {
        return;
    }
    let Some(datum) = event.datum(old, old_id) else { return };
    let path = if is_field {
        old.get_name(old_id)
    } else {
        old.field(old_id).unwrap_or(&old[old_id].name)
    };
    if let Some(field) = new.derived_from(path) {
        if is_none(datum) {
            evidence.absent(field)
        } else {
            evidence.number(field, datum)
        };
    }
    let reads_path = |&id: &NodeId| new.field(id).is_none() && !new.program.is_derived(id);
    let by_field = || new.fields().find(|(_, field)| *field == path).map(|(id, _)| id);
    if can_feed_new_node
        && let Some(id) = new.id(path).filter(reads_path).or_else(by_field)
        && old.id(&new[id].name).is_none()
    {
        match new[id].domain.state_of(datum) {
            Some(state) if !datum.is_finite() || !reads_numbers(new, id) => {
                evidence.state(id, state);
            }
            _ => push_number(new, id, datum, evidence),
        }
    }
}

fn reads_numbers(network: &Network, id: NodeId) -> bool {
    network[id].is_normal() || network[id].domain.reads_numbers()
}

/// Gives the node `id` a `number`, or a withdrawal if it cannot read that.
fn push_number(network: &Network, id: NodeId, number: f64, evidence: &mut Evidence) {
    let node = &network[id];
    let is_readable = if node.is_normal() {
        number.abs() <= LARGEST
    } else {
        !number.is_nan() && node.domain.read_number(number).is_ok()
    };
    if is_readable {
        evidence.number(id, number)
    } else {
        evidence.absent(id)
    };
}
