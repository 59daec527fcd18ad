//! `beliefd export`

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::Args;
use tracing::{info, warn};

use super::options::{ModelOptions, keyword};
use crate::formats::{self, Format};
use crate::network::ModelSpec;
use crate::store::{self, Model};
use crate::text::quoted;

/// Write the model, with what it has learned as the data that it has seen, to stdout. Works while serving
#[derive(Debug, Args)]
pub(super) struct Export {
    #[command(flatten)]
    model: ModelOptions,
    /// The state directory, if not the one that `serve` uses for this model by default
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
    /// Whose own counts to take, beside the shared ones. By default, those of events with no key
    #[arg(long)]
    key: Option<String>,
    /// How to write it: net is Hugin's, xdsl GeNIe's, and dot Graphviz's
    #[arg(long, default_value = "toml")]
    #[arg(value_parser = keyword::<Format>(&["toml", "json", "bif", "xmlbif", "net", "xdsl", "dot"]))]
    format: Format,
}

impl Export {
    pub fn execute(self) -> Result<ExitCode> {
        let model = self.model.load(&[])?;
        let default =
            || store::default_directory(&self.model.model).ok().filter(|path| store::exists(path));
        let spec = match (self.state.clone().or_else(default), &self.key) {
            (Some(directory), _) => self.learned(&directory, model)?,
            (None, Some(key)) => {
                let key = quoted(key);
                bail!("there is no state in the default place, so no key {key}; see --state")
            }
            (None, None) => {
                info!(
                    "this model has no state in the default place, so it is written as it is; see --state"
                );
                model.spec
            }
        };
        std::io::stdout().write_all(formats::write(&spec, self.format)?.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }

    /// The model with the counts of the state in `directory` as its `seen`.
    fn learned(&self, directory: &Path, model: Model) -> Result<ModelSpec> {
        let spec = model.spec.clone();
        let mut engine = store::load(directory, model)?;
        let (network, keys) = (engine.network(), engine.stats().keys);
        match &self.key {
            Some(key) => ensure!(engine.has_key(key), "the state has no key {}", quoted(key)),
            None if keys > 0
                && network.ids().any(|id| network[id].learns() && !network[id].shared) =>
            {
                warn!(
                    "the counts that {keys} keys learned for themselves are left out; choose one with --key"
                );
            }
            None => {}
        }
        let mut learned = engine.export(spec.clone(), self.key.as_deref());
        if learned.nodes != spec.nodes {
            let digest = crate::hash::stable_hash(&serde_json::to_vec(&learned.nodes)?);
            learned.export_id = Some(format!("{digest:016x}").into());
        }
        Ok(learned)
    }
}
