//! Reading and changing a key's learning rows, whether they are its own, shared or pooled.
//!
//! A pooled row is the key's own. Its pool lies among the shared counts, and sums every key's data.

use super::key::KeyContext;
use crate::engine::counts::{Counts, Observation, Observations, RowId};
use crate::engine::inference::get_inference_data;
use crate::engine::keys::Part;
use crate::network::{Data, Nanos};
use crate::posterior::pool;

impl KeyContext<'_> {
    /// A row's stored numbers and the time from which they decay, if it has any.
    #[inline]
    pub(super) fn get_stored_row(&self, row: RowId) -> Option<(&[f64], Nanos)> {
        let is_shared = self.network[row.0].shared;
        let counts = if is_shared { self.fleet.shared.counts() } else { self.state.counts() };
        counts.get_at(row, self.get_table_time())
    }

    /// A learning row's data, decayed to the time of the tables.
    pub fn get_row_data(&self, row: RowId) -> Data {
        let node = &self.network[row.0];
        let Some((stored, gained_at)) = self.get_stored_row(row) else {
            return node.data(row.1 as usize, None, 1.0);
        };
        let decay_factor =
            node.timing().worth_after(self.get_table_time().saturating_sub(gained_at));
        node.data(row.1 as usize, Some(stored), decay_factor)
    }

    /// Appends the same and, if the row is pooled, its prior.
    #[inline]
    pub fn write_row_data(&self, row: RowId, out: &mut Vec<f64>) {
        let node = &self.network[row.0];
        match self.get_stored_row(row) {
            Some((data, _)) if node.seen(0).is_none() && !node.timing().fades() => {
                out.extend_from_slice(data);
            }
            _ => out.extend_from_slice(&self.get_row_data(row)),
        }
        if node.pooled {
            // The tables may lack the key's own latest observations, which do not move its prior.
            match self.workspace.pooled_priors.get(row) {
                Some((prior, _)) => out.extend_from_slice(prior),
                None => out.extend_from_slice(&self.get_row_prior(row)),
            }
        }
    }

    /// A row's prior: the model's or, if it is pooled, the one that the other keys give.
    #[inline]
    pub fn get_row_prior(&self, row: RowId) -> Data {
        let model_prior = self.network.prior(row.0, row.1 as usize);
        let mut prior = Data::from_slice(model_prior);
        if self.network[row.0].pooled
            && let Some((sums, _)) = self.fleet.shared.counts().get(row)
        {
            let own = self.state.counts().get(row).map(|(data, _)| &data[..model_prior.len()]);
            pool::prior(sums, own, model_prior, &mut prior);
        }
        prior
    }

    /// Calls `visit` with each probability that inference uses for a row.
    #[inline]
    pub fn visit_probabilities(&mut self, row: RowId, visit: impl FnMut(f64)) {
        let network = self.network;
        let node = &network[row.0];
        let pooled_prior = node.pooled.then(|| self.get_row_prior(row));
        let prior = pooled_prior.as_deref().unwrap_or(network.prior(row.0, row.1 as usize));
        let now = self.get_table_time();
        let counts = if node.shared { self.fleet.shared.counts() } else { self.state.counts() };
        let buffer = &mut self.workspace.row_buffer;
        let (data, decay_factor) =
            get_inference_data(network, counts.get_at(row, now), row, now, buffer);
        node.family.probabilities(network.predict, prior, data, decay_factor).for_each(visit);
    }

    /// Decays the tables to `now`.
    #[inline]
    pub fn set_table_time(&mut self, now: Nanos) {
        let all_counts = [self.state.counts(), self.fleet.shared.counts()];
        self.workspace.set_present(self.network, all_counts, now);
        self.refresh_pooled_tables();
    }

    /// Brings the tables in line with the shared and pooled rows.
    #[inline]
    pub fn sync_tables(&mut self) {
        self.workspace.sync_shared_rows(self.network, &self.fleet.shared);
        self.refresh_pooled_tables();
    }

    #[inline]
    fn refresh_pooled_tables(&mut self) {
        if !self.workspace.stale_pooled_rows.is_empty() {
            self.recompute_pooled_tables();
        }
    }

    fn recompute_pooled_tables(&mut self) {
        let network = self.network;
        let now = self.get_table_time();
        self.workspace.stale_pooled_rows.sort_unstable();
        self.workspace.stale_pooled_rows.dedup();
        while let Some(row) = self.workspace.stale_pooled_rows.pop() {
            let prior = self.get_row_prior(row);
            self.workspace.pooled_priors.set(row, &prior, 0);
            let stored = self.state.counts().get_at(row, now);
            let (data, decay_factor) =
                get_inference_data(network, stored, row, now, &mut self.workspace.row_buffer);
            let family = &network[row.0].family;
            let probabilities = family.probabilities(network.predict, &prior, data, decay_factor);
            self.workspace.propagator.set_row(row.0, row.1 as usize, probabilities);
        }
    }

    /// Lets `modify` change `row`, and no other, in the counts that hold it. The tables show a change
    /// to a shared or pooled row only after [`sync_tables`](Self::sync_tables).
    #[inline]
    pub fn modify_row(&mut self, row: RowId, modify: impl FnOnce(&mut Counts)) {
        let node = &self.network[row.0];
        if node.shared {
            modify(self.fleet.shared.modify_row(row));
            return self.fleet.mark_shared_row(row);
        }
        if node.pooled {
            self.add_to_pool(row, -1.0);
        }
        modify(self.state.counts_mut());
        if node.pooled {
            self.add_to_pool(row, 1.0);
        } else {
            let stored = self.state.counts().get_at(row, self.workspace.present());
            self.workspace.refresh_row(self.network, stored, row);
        }
        self.mark_part(Part::Row(row));
    }

    fn add_to_pool(&mut self, row: RowId, sign: f64) {
        let node = &self.network[row.0];
        if let Some((data, _)) = self.state.counts().get(row) {
            let (sums, _) =
                self.fleet.shared.modify_row(row).get_or_insert(row, node.fleet_cells());
            pool::add(sums, &data[..node.width()], sign);
            self.fleet.mark_shared_row(row);
        }
    }

    /// Adds observations of one row, which lie in `buffer` and have the same `time`.
    #[inline]
    pub fn add_observations(&mut self, list: &[Observation], buffer: &Observations) {
        let node = &self.network[list[0].row.0];
        self.modify_row(list[0].row, |counts| counts.add_observations(node, list, buffer));
    }
}
