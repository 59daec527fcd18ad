//! A key's normal nodes.
//!
//! To the propagator, a normal node has one state. Its table is the density of its reading in each
//! row, so that observing that state sends the λ message.

use super::key::KeyContext;
use crate::engine::counts::RowId;
use crate::network::{Data, NodeId};
use crate::posterior::NormalRow;
use crate::propagate::{Finding, Wide};

/// A log density is clamped to this far under that of the likeliest row.
const MAX_LOG_RATIO: f64 = 1e12;

impl KeyContext<'_> {
    /// Runs `work` on a normal node's row, decayed to the time of the tables.
    #[inline]
    pub fn with_normal_row<T>(&self, row: RowId, work: impl FnOnce(NormalRow) -> T) -> T {
        let node = &self.network[row.0];
        let prior =
            node.normal().map_or(Default::default(), |normal| normal.priors[row.1 as usize]);
        let assembled;
        let data = match self.get_stored_row(row) {
            Some((data, _)) if node.seen(0).is_none() && !node.timing().fades() => data,
            _ => {
                assembled = self.get_row_data(row);
                &assembled[..]
            }
        };
        work(NormalRow::new(prior, data))
    }

    /// Gives the propagator a finding that need not be the key's own.
    #[inline]
    pub fn try_finding(&mut self, node: NodeId, finding: Finding) {
        self.propagator().set_finding(node, finding);
        if let Finding::Numbers(values) = finding
            && !self.network[node].is_lone_normal()
        {
            let log_densities = self.compute_log_densities(node, values);
            self.set_densities(node, log_densities);
        }
    }

    /// The log density of `values` in each row, or `None` until every row has enough data.
    fn compute_log_densities(&self, node: NodeId, values: &[f64]) -> Option<Data> {
        let compute_row = |row| {
            let (peak, drop) =
                self.with_normal_row(row, |row| row.around(values))?.log_density(0.0);
            Some(peak - drop)
        };
        self.network.rows(node).map(compute_row).collect()
    }

    /// Sets a normal node's table. With `None`, its reading moves no belief.
    pub fn set_densities(&mut self, node: NodeId, log_densities: Option<Data>) {
        let logs = log_densities.unwrap_or_default();
        let largest = logs.iter().copied().fold(f64::MIN, f64::max);
        let table = &mut self.scratch.wide_numbers;
        table.clear();
        table.extend(logs.iter().map(|log| Wide::exp((log - largest).max(-MAX_LOG_RATIO))));
        table.resize(self.network[node].rows(), Wide::from(1.0));
        self.workspace.propagator.set_table(node, table);
    }

    /// Recomputes the tables of the normal nodes whose readings or rows have changed.
    pub(super) fn refresh_normal_tables(&mut self) {
        self.workspace.stale_normals.sort_unstable();
        self.workspace.stale_normals.dedup();
        while let Some(node) = self.workspace.stale_normals.pop() {
            if let Finding::Numbers(values) = self.readings().get_finding(node) {
                let log_densities = self.compute_log_densities(node, values);
                self.set_densities(node, log_densities);
            }
        }
    }

    /// The probability of each of a normal node's rows. The propagator must have no finding for it.
    pub fn compute_row_probabilities(&mut self, node: NodeId) -> Data {
        self.propagator();
        self.set_densities(node, None);
        self.scratch.numbers.clear();
        self.workspace.propagator.family(node, &mut self.scratch.numbers);
        self.scratch.numbers[..].into()
    }
}
