//! A propagator that follows one key's readings and counts.

use std::sync::Arc;

use super::expiries::Expiries;
use super::hints::ConflictHints;
use crate::engine::counts::{Counts, RowId, SharedCounts};
use crate::engine::state::Readings;
use crate::network::{Nanos, Network, NodeId};
use crate::propagate::{Finding, Plan, Propagator};

/// A row's stored numbers and the time from which they decay, if it has any.
type StoredRow<'a> = Option<(&'a [f64], Nanos)>;

/// Between requests, a node with no reading has no finding. The other findings, and the tables of
/// normal nodes, are brought up to date only when the propagator is needed.
#[derive(Debug)]
pub struct Workspace {
    pub propagator: Propagator,
    pub expiries: Expiries,
    pub hints: ConflictHints,
    /// The nodes that have a reading may have other findings.
    pub has_stale_findings: bool,
    /// The normal nodes whose tables are out of date.
    pub stale_normals: Vec<NodeId>,
    /// The pooled rows whose tables are out of date.
    pub stale_pooled_rows: Vec<RowId>,
    /// The priors that the pooled rows' tables were made from.
    pub pooled_priors: Counts,
    pub row_buffer: Vec<f64>,
    /// The version of the shared counts that the tables reflect.
    shared_version: u64,
    /// The time that the tables have decayed to.
    present: Nanos,
}

impl Workspace {
    pub fn new(network: &Network, plan: &Arc<Plan>) -> Self {
        let mut workspace = Self {
            propagator: Propagator::new(plan.clone()),
            expiries: Expiries::new(network),
            hints: ConflictHints::default(),
            has_stale_findings: true,
            stale_normals: Vec::new(),
            stale_pooled_rows: Vec::new(),
            pooled_priors: Counts::default(),
            row_buffer: Vec::new(),
            shared_version: 0,
            present: 0,
        };
        for row in plan.tour().flat_map(|node| network.rows(node)) {
            workspace.refresh_row(network, None, row);
        }
        workspace
    }

    pub fn estimate_bytes(network: &Network, plan: &Plan) -> usize {
        plan.bytes() + network.ids().len() * 16
    }

    #[inline]
    pub fn present(&self) -> Nanos {
        self.present
    }

    /// Changes from one set of readings to another. Messages that both have in common stay cached.
    #[inline]
    pub fn switch_readings(&mut self, network: &Network, old: Readings, new: Readings) {
        for node in old.nodes_missing_from(new) {
            if !network[node].label {
                self.propagator.set_finding(node, Finding::Nothing);
            }
        }
        self.has_stale_findings = true;
        self.expiries.invalidate();
        if network.has_normals() {
            self.stale_normals.clear();
            for node in new.nodes() {
                self.invalidate_normal(network, node);
            }
        }
    }

    /// Changes from one key's own counts to another's.
    #[inline]
    pub fn switch_counts(&mut self, network: &Network, old: &Counts, new: &Counts) {
        for row in old.rows().filter(|&row| new.get(row).is_none()) {
            self.refresh_row(network, None, row);
        }
        for row in new.rows() {
            self.refresh_row(network, new.get_at(row, self.present), row);
        }
    }

    /// Brings the tables in line with what any key has added to the shared rows.
    #[inline]
    pub fn sync_shared_rows(&mut self, network: &Network, shared: &SharedCounts) {
        if self.shared_version != shared.version() {
            self.refresh_shared_rows(network, shared);
        }
    }

    fn refresh_shared_rows(&mut self, network: &Network, shared: &SharedCounts) {
        let old_version = std::mem::replace(&mut self.shared_version, shared.version());
        shared.visit_changed_rows(old_version, |row| {
            self.refresh_row(network, shared.counts().get_at(row, self.present), row);
        });
    }

    /// Decays the tables to `now`. `all_counts` are the key's own and the shared ones.
    #[inline]
    pub fn set_present(&mut self, network: &Network, all_counts: [&Counts; 2], now: Nanos) {
        if network.fades_between(std::mem::replace(&mut self.present, now), now) {
            self.refresh_decaying_rows(network, all_counts);
        }
    }

    fn refresh_decaying_rows(&mut self, network: &Network, all_counts: [&Counts; 2]) {
        for counts in all_counts {
            for row in counts.rows().filter(|(node, _)| network[*node].timing().fades()) {
                self.refresh_row(network, counts.get_at(row, self.present), row);
            }
        }
    }

    /// Gives the propagator a row's probabilities, or notes that they must be computed.
    #[inline]
    pub fn refresh_row(&mut self, network: &Network, stored: StoredRow, row: RowId) {
        let node = &network[row.0];
        if node.is_normal() {
            self.invalidate_normal(network, row.0);
        } else if network.dwelling().is_some_and(|(root, _)| root == row.0) {
            // Its table is the carried prior, which each step sets.
        } else if node.pooled {
            self.stale_pooled_rows.push(row);
        } else {
            let prior = network.prior(row.0, row.1 as usize);
            let (data, decay_factor) =
                get_inference_data(network, stored, row, self.present, &mut self.row_buffer);
            let probabilities =
                node.family.probabilities(network.predict, prior, data, decay_factor);
            self.propagator.set_row(row.0, row.1 as usize, probabilities);
        }
    }

    /// Notes that the reading or a row of `node` has changed, which changes a normal node's table.
    #[inline]
    pub fn invalidate_normal(&mut self, network: &Network, node: NodeId) {
        if network[node].is_normal() && !network[node].parents.is_empty() {
            self.stale_normals.push(node);
            // Steps that never need the propagator must not let the list grow without bound.
            if self.stale_normals.len() > 2 * network.ids().len() {
                self.stale_normals.sort_unstable();
                self.stale_normals.dedup();
            }
        }
    }
}

/// A row's data, and the decay factor that inference applies to it at `now`. Any data but plain
/// counts is assembled in `buffer`.
#[inline]
pub fn get_inference_data<'a>(
    network: &'a Network,
    stored: StoredRow<'a>,
    row: RowId,
    now: Nanos,
    buffer: &'a mut Vec<f64>,
) -> (&'a [f64], f64) {
    let node = &network[row.0];
    let (data, decay_factor) =
        stored.map(|(data, gained_at)| (data, node.timing().seen_worth(gained_at, now))).unzip();
    if node.has_plain_data() {
        // With a factor of zero, any numbers of the right length will do.
        return (data.unwrap_or(network.prior(row.0, row.1 as usize)), decay_factor.unwrap_or(0.0));
    }
    buffer.clear();
    buffer.resize(node.cells(), 0.0);
    node.write_data(row.1 as usize, data, decay_factor.unwrap_or(1.0), buffer);
    (buffer, 1.0)
}
