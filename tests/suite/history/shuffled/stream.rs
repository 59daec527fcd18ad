//! Random streams of events and corrections, in arrival order.
//!
//! A stream is built from a list of [`Step`]s that do not refer to each other or to the model, so
//! that proptest can remove or simplify any of them while it shrinks a failure.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::sample::select;

use super::event_log::{Event, FieldValue, KEYS, Target, Time};
use super::feature::Feature;
use super::model::{BINNED, MEASURED, Model, ROOT};

/// The timestamp of the first step, which leaves room for corrections before it.
const START_TIME: Time = 10;
/// The longest delay of a correction after its event, unless the arrival order sets a bound.
const CORRECTION_DELAY: f64 = 400.0;
/// An arrival time that is later than every timestamp.
const END_OF_STREAM: f64 = 1e9;

/// A repeated value makes `stuck` alerts likely.
const BINNED_VALUES: [f64; 6] = [0.1 + 0.2, 0.1 + 0.2, 0.1 + 0.2, -0.75, 7.0, 1e300];
const FIELD_VALUES: [f64; 6] = [1.0, 0.0, -1.5, 2.5, 0.7, -0.2];
const OUTLIER_VALUES: [f64; 3] = [3.4e38, 4_294_967_295.0, -65_535.0];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ArrivalOrder {
    Timestamp,
    /// Each line arrives at most this many seconds after its timestamp.
    Delayed(u32),
    Reversed,
    /// The middle half of the events arrives last, in timestamp order.
    Backlog,
}

/// What a step does besides sending an event. It is ignored if the model lacks its feature.
#[derive(Clone, Copy, Debug)]
enum Action {
    None,
    Retract { length: Option<Time>, node_index: Option<usize> },
    LabelInterval { length: Time },
    SetLabel { offset: Time, length: Option<Time> },
    Resend,
    Outlier { value: f64 },
}

#[derive(Clone, Debug)]
pub struct Step {
    /// Seconds since the previous step.
    gap: Time,
    key_index: usize,
    /// Pairs of selectors, for a field and for its value.
    selectors: Vec<(usize, usize)>,
    weight: Option<f64>,
    /// The delays of the event and of its follow-up line, as percentages of their bounds.
    delays: [u8; 2],
    action: Action,
}

/// An input line, before its effect on the event log is known.
#[derive(Clone, Debug)]
pub enum Line {
    Event(Event),
    Resend(Event),
    Retract { target: Target, node: Option<&'static str> },
    SetLabel { target: Target, state: usize },
}

fn generate_action() -> impl Strategy<Value = Action> {
    // Several lengths equal a gap, so that `until` often equals the timestamp of an event.
    let lengths = select(vec![1, 2, 30, 60, 61, 300, 900]);
    let retraction = (prop::option::of(lengths.clone()), prop::option::of(0..30_usize));
    let label = (select(vec![0, 0, 1, 5]), prop::option::of(lengths.clone()));
    prop_oneof![
        8 => Just(Action::None),
        3 => retraction.prop_map(|(length, node_index)| Action::Retract { length, node_index }),
        2 => lengths.prop_map(|length| Action::LabelInterval { length }),
        3 => label.prop_map(|(offset, length)| Action::SetLabel { offset, length }),
        2 => Just(Action::Resend),
        1 => select(OUTLIER_VALUES.to_vec()).prop_map(|value| Action::Outlier { value }),
    ]
}

prop_compose! {
    pub fn generate_step()(
        gap in select(vec![1, 0, 2, 30, 60, 300]),
        key_index in 0..6_usize,
        selectors in prop::collection::vec((0..2520_usize, 0..60_usize), 1..=4),
        weight in prop::option::weighted(0.4, select(vec![3.0, 0.5, 0.0])),
        delays in prop::array::uniform(0..=100_u8),
        action in generate_action(),
    ) -> Step {
        Step { gap, key_index, selectors, weight, delays, action }
    }
}

/// Returns the lines of `steps`, in the order in which they arrive.
pub fn build_lines(model: &Model, steps: &[Step], order: ArrivalOrder) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut time = START_TIME;
    for (index, step) in steps.iter().enumerate() {
        time +=
            if model.has_feature(Feature::EqualTimestamps) { step.gap } else { step.gap.max(1) };
        let mut event = build_event(model, step, time);
        if model.has_feature(Feature::Sequence) {
            event.sequence = Some(index + 1);
        }
        let follow_up = apply_action(model, step, &mut event);

        let timestamp = time as f64;
        let [event_delay, follow_up_delay] = step.delays.map(|delay| f64::from(delay) / 100.0);
        let is_in_backlog = (steps.len() / 4..steps.len() * 3 / 4).contains(&index);
        let arrival = match order {
            ArrivalOrder::Delayed(bound) => timestamp + event_delay * f64::from(bound),
            ArrivalOrder::Reversed => -timestamp,
            ArrivalOrder::Backlog if is_in_backlog => END_OF_STREAM + timestamp,
            ArrivalOrder::Backlog | ArrivalOrder::Timestamp => timestamp,
        };
        lines.push((arrival, Line::Event(event)));
        if let Some(line) = follow_up {
            let max_delay = match order {
                ArrivalOrder::Delayed(bound) => (1.0 - event_delay) * f64::from(bound),
                _ => CORRECTION_DELAY,
            };
            lines.push((arrival + follow_up_delay * max_delay, line));
        }
    }
    lines.sort_by(|left, right| left.0.total_cmp(&right.0));
    lines.into_iter().map(|(_, line)| line).collect()
}

fn build_event(model: &Model, step: &Step, time: Time) -> Event {
    let fields = model.list_input_fields();
    // The root is listed twice, because most rows are counted only when it has a value.
    let names = [&[ROOT], &model.list_input_nodes()[..], &fields].concat();
    let mut values = BTreeMap::new();
    for &(field_selector, value_selector) in &step.selectors {
        let name = names[field_selector % names.len()];
        values.insert(name, select_value(model, name, value_selector));
        let needs_all_fields =
            model.has_feature(Feature::Derive) && !model.has_feature(Feature::SplitFields);
        if (needs_all_fields && fields.contains(&name)) || name == MEASURED {
            add_missing_fields(model, &mut values, field_selector / names.len());
        }
    }
    // A pooled prior has an estimated spread only with two other keys.
    let key_count = if model.has_feature(Feature::Pooled) { KEYS.len() } else { 2 };
    Event {
        key_index: step.key_index % key_count,
        time,
        values,
        weight: step.weight.filter(|_| model.has_feature(Feature::Weight)),
        ..Event::default()
    }
}

/// Adds a value for each input field that `values` lacks. For a third of the values of `selector`,
/// a model without [`Feature::Derive`] gets none, so that a regressor keeps its previous value.
fn add_missing_fields(
    model: &Model,
    values: &mut BTreeMap<&'static str, FieldValue>,
    selector: usize,
) {
    if !model.has_feature(Feature::Derive) && selector.is_multiple_of(3) {
        return;
    }
    for field in model.list_input_fields() {
        values.entry(field).or_insert_with(|| select_value(model, field, selector / 3 % 60));
    }
}

/// Maps `selector`, which is below 60, to a value for the field `name`.
fn select_value(model: &Model, name: &str, selector: usize) -> FieldValue {
    if selector >= 52 && model.has_feature(Feature::Nulls) {
        FieldValue::Null
    } else if name == BINNED {
        FieldValue::Number(BINNED_VALUES[selector % BINNED_VALUES.len()])
    } else if name == MEASURED {
        FieldValue::Number(selector as f64 / 10.0 - 2.0)
    } else if model.find_node(name).is_none() {
        FieldValue::Number(FIELD_VALUES[selector % FIELD_VALUES.len()])
    } else if selector >= 40 && model.has_feature(Feature::VirtualEvidence) && !model.is_label(name)
    {
        FieldValue::Likelihood([[0.3, 0.6], [5.0, 1.0]][selector % 2])
    } else {
        FieldValue::State(selector % 2)
    }
}

/// Applies the action of `step` to `event`, and returns any line that arrives after the event.
fn apply_action(model: &Model, step: &Step, event: &mut Event) -> Option<Line> {
    let state = step.selectors[0].1 % 2;
    let mut target = Target { key_index: event.key_index, at: event.time, until: None };
    match step.action {
        Action::Retract { length, node_index } if model.has_feature(Feature::Retraction) => {
            if model.has_feature(Feature::RangeRetraction) {
                target.until = length.map(|length| target.at + length);
            }
            let mut nodes = model.list_input_nodes();
            nodes.retain(|name| event.values.contains_key(name));
            let node = node_index.filter(|_| !nodes.is_empty());
            Some(Line::Retract { target, node: node.map(|index| nodes[index % nodes.len()]) })
        }
        Action::LabelInterval { length } if model.has_feature(Feature::LabelIntervals) => {
            event.values = BTreeMap::from([(ROOT, FieldValue::State(state))]);
            event.until = Some(event.time + length);
            event.weight = None;
            None
        }
        Action::SetLabel { offset, length } if model.has_feature(Feature::LabelOperation) => {
            target.at -= offset;
            target.until = length.map(|length| target.at + length);
            Some(Line::SetLabel { target, state })
        }
        Action::Resend if model.has_feature(Feature::Sequence) => Some(Line::Resend(event.clone())),
        Action::Outlier { value } if model.has_feature(Feature::Outliers) => {
            event.values.insert(ROOT, FieldValue::State(state));
            event.values.insert(MEASURED, FieldValue::Number(value));
            Some(Line::Retract { target, node: (state == 0).then_some(MEASURED) })
        }
        _ => None,
    }
}
