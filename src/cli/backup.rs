//! `beliefd backup`

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use crate::store;

/// Copy the state to a new state directory. Works while serving
#[derive(Debug, Args)]
pub(super) struct Backup {
    /// A state directory, or a model whose state `serve` keeps in the default place
    #[arg(value_name = "DIR")]
    source: PathBuf,
    /// The directory to make. To restore, pass it to --state
    #[arg(value_name = "NEW_DIR")]
    target: PathBuf,
}

impl Backup {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let is_model = self.source.is_file();
        let source = if is_model { store::default_directory(&self.source)? } else { self.source };
        store::backup(&source, &self.target)?;
        tracing::info!("copied the state in {} to {}", source.display(), self.target.display());
        Ok(ExitCode::SUCCESS)
    }
}
