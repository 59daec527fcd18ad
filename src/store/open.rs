//! From a state directory to an engine on the model that is asked for.

use std::path::Path;

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use tracing::{info, warn};

use super::journal::stored_size;
use super::read::{Stored, unreadable};
use super::{Durability, Journal, JournalEntry, Store, directory, exists, write};
use crate::codec::{self, VERSION};
use crate::engine::{Engine, Invalidated};
use crate::network::{ModelSpec, Network};
use crate::service::Dispatcher;
use crate::text::{Name, listing};

/// A checked model, and what an edit to it may discard.
#[derive(Clone, Debug)]
pub struct Model {
    /// As written, with any overrides.
    pub spec: ModelSpec,
    pub network: Network,
    /// The nodes whose counts may be given up if they no longer fit.
    pub reset: Vec<Name>,
}

/// Takes a state directory for this process, creating it if need be, and restores it on `model`.
/// The engine is shown to `prepare` first. Nothing is written unless all of the state could be read
/// and carried over.
pub fn open(
    directory: &Path,
    model: Model,
    durability: Durability,
    prepare: impl FnOnce(&mut Engine),
) -> Result<(Dispatcher, Journal, Store)> {
    let lock = directory::lock(directory)?;
    if !exists(directory) {
        write::create(directory, VERSION, [Ok(JournalEntry::Model(Box::new(model.spec.clone())))])?;
    }
    let Replayed { mut state, spec, version, flags, bytes, has_forgotten } =
        replay(directory, &model, true)?;
    prepare(&mut state.engine);
    if spec != model.spec {
        crate::input::reload_engine(&mut state.engine, model.network, &model.reset)
            .map_err(advise)?;
    }
    state.engine.resume_listening();
    let mut store = Store::open(directory, lock, durability, flags)?;
    let mut journal = Journal::new(&mut state, bytes);
    state.engine.enforce_history_limit();
    if spec != model.spec || version < VERSION {
        store.commit(journal.rewrite(&mut state, model.spec))?;
    }
    if has_forgotten {
        store.commit([JournalEntry::Erase])?;
    }
    if version < VERSION {
        info!(
            "upgraded the state from format {version} to {VERSION}, which earlier releases cannot open"
        );
    }
    Ok((state, journal, store))
}

/// The engine that a directory's state gives on `model`. The state stays as it is.
pub fn load(directory: &Path, model: Model) -> Result<Engine> {
    let Replayed { state: Dispatcher { mut engine, .. }, spec, .. } =
        replay(directory, &model, false)?;
    if spec != model.spec {
        engine.set_time(crate::clock::now());
        crate::input::reload_engine(&mut engine, model.network, &model.reset).map_err(|Invalidated(nodes)| {
            let nodes = listing(nodes.keys());
            anyhow!("what {nodes} learned does not fit this model; give the model and --strength that it ran with")
        })?;
    }
    if spec.strength != model.spec.strength || spec.nodes != model.spec.nodes {
        warn!(
            "the state was learned under other tables or another --strength, so its data is put \
             under the priors that are given here"
        );
    }
    Ok(engine)
}

/// Adds what the user can do about an edit that was refused.
pub fn advise(invalidated: Invalidated) -> anyhow::Error {
    let names = invalidated.0.keys().map(|name| name.escape_debug()).join(",");
    let remedy = "undo the edit, or give that up with the `reset` operation or a restart with";
    anyhow!("{invalidated}; {remedy} --reset {names}")
}

/// The state as it was, on the model that it had then.
struct Replayed {
    state: Dispatcher,
    spec: ModelSpec,
    version: u32,
    flags: Option<u8>,
    bytes: usize,
    /// Whether a key was forgotten, and has not been erased.
    has_forgotten: bool,
}

fn replay(directory: &Path, model: &Model, is_locked: bool) -> Result<Replayed> {
    let stored = Stored::open(directory, is_locked)?;
    let replay = || {
        let mut entries = stored.entries()?.peekable();
        let Some(Ok(JournalEntry::Model(spec))) = entries.next() else { bail!("it has no model") };
        let network =
            if *spec == model.spec { model.network.clone() } else { Network::new(&spec)? };
        let (mut added, mut bytes, mut has_forgotten) = (Vec::new(), 0, false);
        while let Some(Ok(JournalEntry::Node(node))) =
            entries.next_if(|entry| matches!(entry, Ok(JournalEntry::Node(_))))
        {
            added.push(*node);
        }
        let mut state = Dispatcher::new(Engine::with_added_nodes(network, added)?);
        crate::input::set_engine_zone(&mut state.engine);
        for entry in entries {
            let JournalEntry::Sections(sections) = entry? else { continue };
            let sections = codec::upgrade(stored.version, sections)?;
            codec::restore(&mut state, &sections)?;
            bytes += stored_size(&sections);
            has_forgotten |= codec::has_forgotten(&sections);
        }
        codec::finish(&mut state)?;
        Ok(Replayed {
            state,
            spec: *spec,
            version: stored.version,
            flags: stored.flags,
            bytes,
            has_forgotten,
        })
    };
    replay().map_err(|error| unreadable(directory, &error))
}
