//! What one step adds to the counts.

use crate::engine::report::Span;
use crate::network::{Nanos, NodeId};

/// A node and the index of a row of its table.
pub type RowId = (NodeId, u32);

/// A weight for one cell of a learning row. A negative weight removes an earlier observation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub row: RowId,
    pub state: usize,
    pub weight: f64,
    /// The time from which it decays.
    pub time: Nanos,
    /// Under `count_per`, how long it took to accumulate. That period ends at `time`.
    pub duration: Nanos,
    /// For [`Observations::get_values`]: a normal node's value and regressors.
    pub values: Span,
}

/// A reusable buffer of observations.
#[derive(Clone, Debug, Default)]
pub struct Observations {
    pub list: Vec<Observation>,
    values: Vec<f64>,
}

impl Observations {
    pub fn clear(&mut self) {
        self.list.clear();
        self.values.clear();
    }

    /// Appends `observation` with `values` in place of its own.
    #[inline]
    pub fn push(&mut self, observation: Observation, values: &[f64]) {
        let start = self.values.len();
        if !values.is_empty() {
            self.values.extend_from_slice(values);
        }
        self.list.push(Observation { values: Span::new(start, self.values.len()), ..observation });
    }

    #[inline]
    pub fn get_values(&self, observation: &Observation) -> &[f64] {
        &self.values[observation.values.range()]
    }

    /// Whether both buffers hold the same observations in the same order.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.list == other.list && self.values == other.values
    }
}
