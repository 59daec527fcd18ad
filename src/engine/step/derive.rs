//! Giving an event the readings that the model's expressions derive from it.

use crate::engine::context::KeyContext;
use crate::engine::event::{Event, Value};
use crate::engine::validated::ValidatedEvent;
use crate::network::expression::{Moment, Output, Slot, is_text};
use crate::network::{Nanos, Network, NodeId, Readings};
use crate::posterior::normal::LARGEST;

/// The reusable buffers of one event's step.
#[derive(Debug, Default)]
pub struct EventBuffers {
    pub event: ValidatedEvent,
    /// The labels of the interval that the event opens.
    pub(super) interval_labels: Vec<(NodeId, usize)>,
    /// The key's registers after the event. They are committed only if it is accepted.
    pub(super) registers: Vec<f64>,
    /// Where the event is merged with its derived readings.
    merged: ValidatedEvent,
    slots: Vec<Slot>,
    numbers: Vec<f64>,
}

/// How an event relates to its key's registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Derivation {
    InOrder,
    /// It is older than the history, so only what its own fields suffice for is derived.
    Stateless,
    /// A what-if: the other fields stand, and only the expressions that it names are evaluated.
    Trial,
}

/// Evaluates the model's expressions for `event` at `time`, and merges the results into
/// `buffers.event`, which was loaded from it. The key does not change.
#[inline(never)]
pub fn derive_readings(
    key: &KeyContext,
    buffers: &mut EventBuffers,
    event: Event,
    time: Nanos,
    derivation: Derivation,
) {
    let network = key.network;
    let program = &network.program;
    let EventBuffers { event: validated, registers, slots, .. } = buffers;
    registers.clear();
    registers.extend_from_slice(key.stream().registers(key.layout));
    if network.reads_time() {
        let readings = key.readings();
        program.withdraw(registers, |id| {
            id.field().is_none()
                && network[id].timing().ttl.is_some()
                && readings.get_deadline(network, id).is_none_or(|deadline| deadline <= time)
        });
    }
    // A label alone is about the previous case, whose fields and readings stay as they are.
    let keeps_readings = validated.has_only_labels
        && derivation != Derivation::Trial
        && (network.readings == Readings::PerEvent || !network.labels_derive);
    let moment = Moment {
        time,
        zone: &key.settings.zone,
        fields_stand: network.readings == Readings::Latest
            || keeps_readings
            || derivation == Derivation::Trial,
        is_stateless: derivation == Derivation::Stateless,
    };
    let get_datum = |id: NodeId| match validated.get_label(id) {
        Some(state) if validated.has_implied_labels => Some(network[id].domain.datum(state)),
        _ => event.datum(network, id),
    };
    program.run(get_datum, moment, registers, slots);
    if !keeps_readings {
        merge_outputs(network, buffers, event, derivation);
    }
}

/// Replaces `buffers.event` with its values and the program's outputs, in order of node.
#[inline]
fn merge_outputs(
    network: &Network,
    buffers: &mut EventBuffers,
    event: Event,
    derivation: Derivation,
) {
    let EventBuffers { event: given, merged, slots, numbers, .. } = buffers;
    merged.start_copy(given);
    let mut index = 0;
    for output in &network.program.outputs {
        while given.get_node(index).is_some_and(|node| node < output.node) {
            merged.copy_value(given, index);
            index += 1;
        }
        let datum = match event.get_value(output.node) {
            // A number that the event gives directly still needs its regressors.
            Some(Value::Number(number)) => {
                index += 1;
                number
            }
            Some(_) => continue,
            None if derivation == Derivation::Trial && !slots[output.value].is_fresh => continue,
            None if !network.program.is_due(output.value, slots) => continue,
            None => slots[output.value].value,
        };
        // An old event withdraws nothing merely for lack of registers.
        if !push_output(network, output, datum, slots, numbers, merged)
            && derivation != Derivation::Stateless
        {
            merged.push_absent(network, output.node);
        }
    }
    while given.get_node(index).is_some() {
        merged.copy_value(given, index);
        index += 1;
    }
    std::mem::swap(given, merged);
}

/// Appends the reading that `datum` is for the node of `output`. Returns false if it is none.
#[inline]
fn push_output(
    network: &Network,
    output: &Output,
    datum: f64,
    slots: &[Slot],
    numbers: &mut Vec<f64>,
    event: &mut ValidatedEvent,
) -> bool {
    let node = &network[output.node];
    if node.is_normal() {
        numbers.clear();
        numbers.push(datum);
        numbers.extend(output.regressors.iter().map(|&step| slots[step].value));
        let is_valid = numbers.iter().all(|number| number.abs() <= LARGEST);
        if is_valid {
            event.push_normal(network, output.node, numbers);
        }
        return is_valid;
    }
    if node.domain.reads_numbers() && datum.is_finite() {
        return event.push_number(network, output.node, datum).is_ok();
    }
    let otherwise = if datum.is_finite() || is_text(datum) { node.otherwise } else { None };
    let state = node.domain.state_of(datum).or(otherwise.map(|state| state as usize));
    state.is_some_and(|state| event.push_state(network, output.node, state).is_ok())
}

/// The values that the regressors of `node` would have if it were read at `time`, with the values
/// of any `trial`. Returns `None` unless all have one.
pub fn compute_regressors(
    key: &KeyContext,
    node: NodeId,
    trial: Option<Event>,
    time: Nanos,
) -> Option<Vec<f64>> {
    let network = key.network;
    let output = network.program.output(node)?;
    let mut registers = key.stream().registers(key.layout).to_vec();
    let mut slots = Vec::new();
    let get_datum = |id| if id == node { Some(0.0) } else { trial?.datum(network, id) };
    let moment = Moment { time, zone: &key.settings.zone, fields_stand: true, is_stateless: false };
    network.program.run(get_datum, moment, &mut registers, &mut slots);
    let get_value = |&step: &usize| Some(slots[step].value).filter(|x| x.abs() <= LARGEST);
    output.regressors.iter().map(get_value).collect()
}
