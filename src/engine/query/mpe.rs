//! The most probable explanation of a key's readings.

use std::sync::Arc;

use crate::engine::context::{KeyContext, KeyStore};
use crate::engine::inference::Workspace;
use crate::engine::process::{pending, present};
use crate::engine::rejection::{Code, Result};
use crate::engine::report::likeliest;
use crate::engine::step::dwell;
use crate::network::{Nanos, Network};
use crate::propagate::{Finding, Plan, Propagator};

/// The jointly most probable state of every node.
#[derive(Clone, Debug, PartialEq)]
pub struct Mpe {
    /// By node.
    pub states: Vec<usize>,
    /// The natural logarithm of its probability given the readings.
    pub log_probability: f64,
}

pub fn find_mpe(store: &mut KeyStore, name: Option<&str>) -> Result<Mpe> {
    // The hidden levels inside a noisy node would be maximised over, where they must be summed.
    let mut network = store.network.clone();
    if network.ids().any(|node| network[node].noisy().is_some()) {
        let too_large =
            |fault| Code::TooLarge.because(format!("\"mpe\" needs full tables, but {fault}"));
        network = Arc::new(network.with_full_tables().map_err(too_large)?);
    }
    let plan = Arc::new(Plan::new(&network));
    pending::finish_blocking_replays(store, name);
    let [mut maximised, mut summed] = store.with_any_key(name, |key| {
        let now = present::advance_to_present(key);
        [(); 2].map(|()| build_propagator(key, &network, &plan, now))
    });
    maximised.maximise();

    // Fixing the nodes one at a time keeps ties consistent, and gives the chain rule its terms.
    let mut mpe = Mpe { states: vec![0; network.ids().len()], log_probability: 0.0 };
    let mut belief = Vec::new();
    for node in plan.tour() {
        belief.clear();
        maximised.belief(node, &mut belief);
        let state = likeliest(&belief);
        belief.clear();
        summed.belief(node, &mut belief);
        mpe.states[node.index()] = state;
        mpe.log_probability += belief[state].ln();
        maximised.set_finding(node, Finding::State(state));
        summed.set_finding(node, Finding::State(state));
    }
    Ok(mpe)
}

/// A new propagator for all of `network`, with the key's tables and readings at `now`.
fn build_propagator(
    key: &mut KeyContext,
    network: &Network,
    plan: &Arc<Plan>,
    now: Nanos,
) -> Propagator {
    let mut workspace = Workspace::new(network, plan);
    let mut key = key.with_workspace(network, &mut workspace);
    key.set_table_time(now);
    dwell::relax(&mut key, now);
    key.propagator();
    for node in network.ids().filter(|&node| network[node].is_normal()) {
        if !key.propagator().has_finding(node) {
            key.set_densities(node, None);
        }
    }
    workspace.propagator
}
