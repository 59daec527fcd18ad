//! All of a model's expressions as one list of steps, in which each comes after its inputs.

use std::ops::Range;

use foldhash::HashMap;

use crate::network::{HalfLife, NodeId};
use crate::text::Name;

/// Ids from here on are not nodes, but fields that only expressions read.
const FIRST_FIELD: u32 = 1 << 30;

impl NodeId {
    /// Which of a program's fields this stands for, if it is no node.
    #[inline(always)]
    pub(crate) fn field(self) -> Option<usize> {
        self.0.checked_sub(FIRST_FIELD).map(|index| index as usize)
    }

    /// The id of the node or field with this stored `index`, unless no model can have so many.
    #[inline]
    pub(crate) fn from_stored(index: u64, is_field: bool) -> Option<Self> {
        let index = u32::try_from(index).ok().filter(|&index| index < FIRST_FIELD)?;
        Some(Self(if is_field { FIRST_FIELD + index } else { index }))
    }
}

/// A field that expressions read, and no node does.
#[derive(Clone, Debug)]
pub struct Field {
    pub id: NodeId,
    pub path: Name,
    pub needs_number: bool,
    /// The first node that reads it.
    pub reader: Name,
}

/// Each `usize` is an earlier step.
#[derive(Clone, Debug)]
pub(super) enum Operation {
    Number(f64),
    /// A field's value, or that which an event gives a node.
    Given(NodeId),
    Unary(fn(f64) -> f64, usize),
    Binary(fn(f64, f64) -> f64, usize, usize),
    Previous(usize),
    PreviousLabel(NodeId),
    Change(usize),
    Rate(usize),
    Mean(usize, HalfLife),
    Baseline(usize, f64),
    Since(usize),
    /// Each with its name, as a category.
    Last(Vec<(usize, f64)>),
    Hour,
    Weekday,
}

impl Operation {
    /// How many numbers it remembers. A time takes two.
    pub fn cells(&self) -> usize {
        match self {
            Self::Number(_) | Self::Unary(..) | Self::Binary(..) | Self::Hour | Self::Weekday => 0,
            Self::Given(_) | Self::PreviousLabel(_) => 1,
            Self::Previous(_) | Self::Change(_) | Self::Baseline(..) => 2,
            Self::Since(_) => 3,
            Self::Rate(_) | Self::Mean(..) => 4,
            Self::Last(names) => 1 + names.len(),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Step {
    pub operation: Operation,
    /// Stands for its whole expression, in any model. Equal expressions share one step.
    pub digest: u64,
    pub memory: Range<usize>,
    /// Whether it is worked out on every event, because it names no field.
    pub names_nothing: bool,
}

/// What the program gives one node.
#[derive(Clone, Debug)]
pub struct Output {
    pub node: NodeId,
    /// The step that has its value, and those that have its regressors.
    pub value: usize,
    pub regressors: Vec<usize>,

    /// Its `derive` as it is written, unless its value is the event's own.
    pub expression: Option<Name>,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) steps: Vec<Step>,
    pub(super) by_digest: HashMap<u64, usize>,
    pub fields: Vec<Field>,
    /// In order of node.
    pub outputs: Vec<Output>,
    pub needs_time: bool,
    pub needs_zone: bool,
    /// Whether any result depends on a key's earlier events, even if each replaces all readings.
    pub remembers: bool,
}

impl Program {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.outputs.is_empty()
    }

    /// How many numbers each key remembers.
    pub fn cells(&self) -> usize {
        self.steps.last().map_or(0, |step| step.memory.end)
    }

    pub fn output(&self, node: NodeId) -> Option<&Output> {
        self.outputs
            .binary_search_by_key(&node, |output| output.node)
            .ok()
            .map(|at| &self.outputs[at])
    }

    pub fn is_derived(&self, node: NodeId) -> bool {
        self.output(node).is_some_and(|output| output.expression.is_some())
    }

    /// What a node is derived from, and what it follows, as they would be in any model.
    pub fn meaning(&self, node: NodeId) -> (Option<u64>, Vec<u64>) {
        let Some(output) = self.output(node) else { return (None, Vec::new()) };
        let digest = |step: &usize| self.steps[*step].digest;
        (
            output.expression.as_ref().map(|_| digest(&output.value)),
            output.regressors.iter().map(digest).collect(),
        )
    }

    pub(super) fn field(&mut self, path: &str, reader: &Name) -> NodeId {
        let known = self.fields.iter().find(|field| field.path == path).map(|field| field.id);
        known.unwrap_or_else(|| {
            let id = NodeId(FIRST_FIELD + self.fields.len() as u32);
            self.fields.push(Field {
                id,
                path: path.into(),
                needs_number: false,
                reader: reader.clone(),
            });
            id
        })
    }

    /// Whether `other` has the same fields and steps in the same order, and so the same registers.
    pub fn has_same_registers(&self, other: &Self) -> bool {
        self.steps.iter().map(|step| step.digest).eq(other.steps.iter().map(|step| step.digest))
            && self
                .fields
                .iter()
                .map(|field| &field.path)
                .eq(other.fields.iter().map(|field| &field.path))
    }

    /// The memory that a key had under an `old` program, for the expressions that this one has too.
    pub fn carry_over(&self, old: &Self, memory: &[f64]) -> Vec<f64> {
        let mut carried = vec![super::NONE; self.cells()];
        for step in &self.steps {
            let before = old.by_digest.get(&step.digest).map(|&at| old.steps[at].memory.clone());
            if let Some(cells) = before
                .and_then(|cells| memory.get(cells))
                .filter(|cells| cells.len() == step.memory.len())
            {
                carried[step.memory.clone()].copy_from_slice(cells);
            }
        }
        carried
    }

    /// Forgets the last value of each field or node that is gone.
    pub fn withdraw(&self, memory: &mut [f64], is_gone: impl Fn(NodeId) -> bool) {
        self.forget(memory, |operation| matches!(operation, &Operation::Given(id) if is_gone(id)));
    }

    /// Lets each `baseline` be taken afresh.
    pub fn restart_baselines(&self, memory: &mut [f64]) {
        self.forget(memory, |operation| matches!(operation, Operation::Baseline(..)));
    }

    fn forget(&self, memory: &mut [f64], is_chosen: impl Fn(&Operation) -> bool) {
        for step in self.steps.iter().filter(|step| is_chosen(&step.operation)) {
            if let Some(cells) = memory.get_mut(step.memory.clone()) {
                cells.fill(super::NONE);
            }
        }
    }
}
