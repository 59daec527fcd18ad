//! Changing the model under the state.

use std::sync::Arc;

use jiff::tz::TimeZone;

use super::engine::Engine;
use crate::engine::keys::Part;
use crate::engine::migrate::{Invalidated, Reload, reload_model};
use crate::engine::process::EventProcessor;
use crate::engine::rejection::{Code, Result};
use crate::network::{Fault, Input, Network, NodeId, NodeSpec};
use crate::text::{Name, quoted};

/// A short line can ask for a table of any size. One of this size can still be queried.
const MAX_ADDED_CELLS: f64 = 1e6;

impl Engine {
    /// Adds a node under existing parents. Counts and readings stay, and cached messages do not.
    /// A node with `derive` or `follows` learns from the retained history.
    pub fn add_node(&mut self, name: &str, spec: &NodeSpec) -> Result<NodeId> {
        let network = &self.store.network;
        if self.added_nodes.len() >= self.store.settings.limits.added_nodes {
            return Err(Code::TooMany.because(format!(
                "{} nodes have been added, which is the limit; put more in the model file",
                self.added_nodes.len()
            )));
        }
        let reject = |code: Code, cause: &dyn std::fmt::Display| {
            code.because(format!("cannot add {}: {cause}", quoted(name)))
        };
        let Input { key, time, node, value, .. } = &network.input;
        if [key, time, node, value].iter().any(|field| *field == name) {
            return Err(reject(Code::BadSpec, &"events already use a field of that name"));
        }
        let cell_count = network.cells_of(spec);
        if cell_count > MAX_ADDED_CELLS {
            let cause = format!(
                "its table would have {cell_count} cells, and that of an added node may have {MAX_ADDED_CELLS}"
            );
            return Err(reject(Code::TooLarge, &cause));
        }
        let has_parents = spec.parents.iter().all(|name| network.id(name).is_some());
        let code = if has_parents { Code::BadSpec } else { Code::UnknownNode };
        let has_first_duration =
            !network.reads_time() && (spec.ttl.is_some() || spec.half_life.is_some());
        let changes_steps = spec.derive.is_some()
            || spec.follows.is_some()
            || spec.dwell.is_some()
            || has_first_duration;
        let added = if changes_steps {
            self.add_node_by_reload(name, spec)
        } else {
            self.append_node(name, spec)
        };
        let id = added
            .map_err(|fault| reject(if fault.too_large { Code::TooLarge } else { code }, &fault))?;
        self.added_nodes.push((name.into(), spec.clone()));
        self.store.fleet.seq += 1;
        Ok(id)
    }

    /// Adds a node that no record or log entry has to change for.
    fn append_node(&mut self, name: &str, spec: &NodeSpec) -> Result<NodeId, Fault> {
        let id = Arc::make_mut(&mut self.store.network).add_node(name, spec)?;
        self.store.layout.append_slot(&self.store.network, id);
        self.store.cache.evict_all();
        Ok(id)
    }

    fn add_node_by_reload(&mut self, name: &str, spec: &NodeSpec) -> Result<NodeId, Fault> {
        let mut network = Network::clone(&self.store.network);
        let id = network.add_node(name, spec)?;
        let changes = self.store.fleet.changes.take();
        let zone = self.store.settings.zone.clone();
        let reload = Reload { network, zone, reset: &[], invalidated: Invalidated::default() };
        reload_model(&mut self.store, reload).expect("a new node invalidates no counts");
        // The stored model stays, so the journal goes on, and gets every key whole.
        let fleet = &mut self.store.fleet;
        fleet.changes = changes;
        for id in self.store.keys.ids(0) {
            fleet.mark_part(id, Part::Whole);
        }
        for row in fleet.shared.counts().rows().collect::<Vec<_>>() {
            fleet.mark_shared_row(row);
        }
        Ok(id)
    }

    /// Goes on with an edited model, or else changes nothing.
    ///
    /// New priors apply under the learned data. Added nodes are added again, unless the model now
    /// has them. A reading that has lost its meaning, or become impossible, is withdrawn. Counts
    /// that have lost theirs are an error, unless `reset` names the node: it then starts afresh
    /// or, if it was added and no longer fits, goes. A node that is new or starts afresh learns from
    /// the retained history.
    pub fn reload(&mut self, network: Network, reset: &[Name]) -> Result<(), Invalidated> {
        self.reload_in_zone(network, self.store.settings.zone.clone(), reset)
    }

    /// The same for a model whose `hour()` and `weekday()` are in `zone`.
    pub(crate) fn reload_in_zone(
        &mut self,
        mut network: Network,
        zone: TimeZone,
        reset: &[Name],
    ) -> Result<(), Invalidated> {
        let mut invalidated = Invalidated::default();
        let mut added_nodes = Vec::new();
        for (name, spec) in &self.added_nodes {
            if network.id(name).is_some() {
                continue;
            }
            match network.add_node(name, spec) {
                Ok(_) => added_nodes.push((name.clone(), spec.clone())),
                Err(fault) => {
                    _ = invalidated
                        .0
                        .insert(name.clone(), format!("was added and no longer fits ({fault})"))
                }
            }
        }
        reload_model(&mut self.store, Reload { network, zone, reset, invalidated })?;
        self.processor = EventProcessor::new(&self.store.network);
        self.added_nodes = added_nodes;
        Ok(())
    }
}
