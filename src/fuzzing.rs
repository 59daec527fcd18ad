//! What the fuzzers in `fuzz/` need that is otherwise private.

pub use crate::codec::Unreadable;
use crate::codec::{self, Checkpoint};
use crate::engine::Engine;
use crate::network::Network;
use crate::section::Section;
use crate::service::Dispatcher;
use crate::wire::{Precision, Renderer, Service};

/// The service that the runs of a journal give, as when the store opens.
pub fn restore(network: Network, version: u32, runs: &[&[u8]]) -> Result<Service, Unreadable> {
    let mut state = Dispatcher::new(Engine::new(network));
    for run in runs {
        codec::restore(&mut state, &codec::upgrade(version, run.to_vec())?)?;
    }
    codec::finish(&mut state)?;
    state.engine.enforce_history_limit();
    codec::start_changes(&mut state);
    Ok(Service::around(state))
}

/// The sections that follow the head of a cluster's snapshot.
pub fn snapshot_sections(snapshot: &[u8]) -> Result<Vec<u8>, Unreadable> {
    let sections = &mut &codec::upgrade_snapshot(snapshot)?[..];
    Section::take(sections)?;
    Ok(sections.to_vec())
}

/// The run for what has changed since [`restore`] or the last call.
pub fn changes(service: &mut Service) -> Vec<u8> {
    codec::changes(&mut service.dispatcher)
}

/// The whole state as one run.
pub fn checkpoint(service: &Service) -> Vec<u8> {
    let mut run = Vec::new();
    codec::checkpoint(&service.dispatcher, Checkpoint::default(), usize::MAX, &mut run);
    run
}

/// Appends the updates that silence has brought.
pub fn tick(service: &mut Service, out: &mut Vec<u8>) {
    let (mut batch, mut renderer) = (service.tick(), Renderer::new(Precision::Double));
    while renderer.render(&mut batch, out) {}
}
