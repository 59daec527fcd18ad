//! Working a program out for one event.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::datum::{NONE, is_none, is_same, number};
use super::program::{Operation, Program};
use crate::network::{HalfLife, Nanos, NodeId, SECOND};

/// One step's result.
#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub value: f64,
    /// Whether the event bears on it.
    pub is_fresh: bool,
}

/// What a program is told of an event, besides its values.
#[derive(Clone, Copy, Debug)]
pub struct Moment<'a> {
    pub time: Nanos,
    pub zone: &'a TimeZone,
    /// Whether a field that the event leaves out keeps its last value.
    pub fields_stand: bool,
    /// The registers of the event's time are unknown, so whatever needs them has no value.
    pub is_stateless: bool,
}

impl Program {
    /// Fills in a slot for each step, and moves `memory` on. `given` has what the event says of a
    /// field or a node, if it names it.
    #[inline]
    pub fn run(
        &self,
        given: impl Fn(NodeId) -> Option<f64>,
        moment: Moment,
        memory: &mut [f64],
        slots: &mut Vec<Slot>,
    ) {
        slots.clear();
        for step in &self.steps {
            let cells = &mut memory[step.memory.clone()];
            let (mut value, is_fresh) = match step.operation {
                Operation::Number(number) => (number, false),
                Operation::Given(id) => {
                    let given = given(id);
                    cells[0] = given.unwrap_or(if moment.fields_stand && !moment.is_stateless {
                        cells[0]
                    } else {
                        NONE
                    });
                    (cells[0], given.is_some())
                }
                Operation::Unary(work, x) => (number(work(slots[x].value)), slots[x].is_fresh),
                Operation::Binary(work, a, b) => (
                    number(work(slots[a].value, slots[b].value)),
                    slots[a].is_fresh || slots[b].is_fresh,
                ),
                Operation::Hour | Operation::Weekday => (calendar(&step.operation, moment), false),
                Operation::PreviousLabel(label) => {
                    let last = cells[0];
                    cells[0] = given(label).filter(|&truth| !is_none(truth)).unwrap_or(last);
                    (last, true)
                }
                Operation::Last(ref names) => last(names, slots, cells),
                Operation::Previous(x)
                | Operation::Change(x)
                | Operation::Rate(x)
                | Operation::Mean(x, _)
                | Operation::Baseline(x, _)
                | Operation::Since(x) => {
                    let Slot { value, is_fresh } = slots[x];
                    let is_new = is_fresh || step.names_nothing;
                    let is_since = matches!(step.operation, Operation::Since(_));
                    if is_new && !is_none(value) {
                        remember(&step.operation, value, moment.time, cells);
                    }
                    match is_since {
                        true => (number(elapsed(&cells[1..], moment.time)), true),
                        false => (if is_none(value) { NONE } else { cells[0] }, is_fresh),
                    }
                }
            };
            if moment.is_stateless
                && !cells.is_empty()
                && !matches!(step.operation, Operation::Given(_))
            {
                value = NONE;
            }
            slots.push(Slot { value, is_fresh });
        }
    }

    /// Whether an event with these slots gives a node a new value.
    #[inline(always)]
    pub fn is_due(&self, step: usize, slots: &[Slot]) -> bool {
        slots[step].is_fresh || self.steps[step].names_nothing
    }
}

/// Takes in a new value. The first cell is then the operation's result, but for `since`.
#[inline(always)]
fn remember(operation: &Operation, value: f64, time: Nanos, cells: &mut [f64]) {
    match *operation {
        Operation::Previous(_) => (cells[0], cells[1]) = (cells[1], value),
        Operation::Change(_) => (cells[0], cells[1]) = (number(value - cells[1]), value),
        Operation::Rate(_) => {
            (cells[0], cells[1]) = (number((value - cells[1]) / elapsed(&cells[2..], time)), value);
            set_time(&mut cells[2..], time);
        }
        Operation::Mean(_, half_life) => {
            let halvings = match half_life {
                HalfLife::Weight(count) => count.recip(),
                HalfLife::Time(length) => elapsed(&cells[2..], time).max(0.0) * 1e9 / length as f64,
            };
            average(cells, (-halvings).exp2(), value);
            set_time(&mut cells[2..], time);
        }
        Operation::Baseline(_, count) if is_none(cells[1]) || cells[1] + 1.0 <= count => {
            average(cells, 1.0, value)
        }
        Operation::Since(_) if !is_same(cells[0], value) => {
            cells[0] = value;
            set_time(&mut cells[1..], time);
        }
        _ => {}
    }
}

/// Adds a value to a mean and its weight, of which the share `kept` is left.
fn average(cells: &mut [f64], kept: f64, value: f64) {
    let weight = cells[1] * kept + 1.0;
    let mean = cells[0] + (value / weight - cells[0] / weight);
    (cells[0], cells[1]) = if mean.is_finite() { (mean, weight) } else { (number(value), 1.0) };
}

fn last(names: &[(usize, f64)], slots: &[Slot], cells: &mut [f64]) -> (f64, bool) {
    for (index, &(step, name)) in names.iter().enumerate() {
        let Slot { value, is_fresh } = slots[step];
        if is_fresh && !is_none(value) && !is_same(cells[1 + index], value) {
            (cells[0], cells[1 + index]) = (name, value);
        }
    }
    (cells[0], names.iter().any(|&(step, _)| slots[step].is_fresh))
}

fn calendar(operation: &Operation, moment: Moment) -> f64 {
    let Ok(instant) = Timestamp::from_nanosecond(moment.time.into()) else { return NONE };
    let local = moment.zone.to_datetime(instant);
    match operation {
        Operation::Hour => {
            local.time().duration_since(jiff::civil::Time::midnight()).as_secs_f64() / 3600.0
        }
        _ => local.weekday().to_monday_one_offset().into(),
    }
}

/// Seconds and nanoseconds are kept apart, since one `f64` would blur short intervals.
fn set_time(cells: &mut [f64], time: Nanos) {
    (cells[0], cells[1]) = ((time / SECOND) as f64, (time % SECOND) as f64);
}

fn elapsed(cells: &[f64], time: Nanos) -> f64 {
    ((time / SECOND) as f64 - cells[0]) + ((time % SECOND) as f64 - cells[1]) / 1e9
}
