//! `beliefd run`

use std::fs::File;
use std::io::IsTerminal;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::options::{EngineOptions, ModelOptions, TableOptions};
use crate::daemon::{Feed, Pipe, Reading, sources};
use crate::wire::{Emit, Renderer};

/// Read JSON lines, CSV or TSV from files or stdin, and write one reply for each to stdout
#[derive(Debug, Args)]
pub(super) struct Run {
    #[command(flatten)]
    model: ModelOptions,
    /// Files of events, read in turn; `-` or none means stdin
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Read all the input first, and answer it in order of time. Each reply names its line
    #[arg(long)]
    sort: bool,
    #[command(flatten)]
    table: TableOptions,
    #[command(flatten)]
    engine: EngineOptions,
    /// Write replies for people, with bars and ranges, and not as JSON
    #[arg(long)]
    readable: bool,
}

impl Run {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let (options, sources) = (&self.engine, sources(&self.files)?);
        let mut model = self.model.load(&options.reset)?;
        model.network.estimates &= options.emit != Emit::None;
        let (service, state) = options.restore(model, options.state.as_deref(), false)?;
        if self.files.is_empty() && std::io::stdin().is_terminal() {
            let what =
                if self.table.csv { "a header and then rows" } else { "one JSON event a line" };
            tracing::info!("type {what}, and end with Ctrl-D");
        }
        // The standard library's own stdout would copy the text, and search it for lines.
        let stdout = File::from(std::io::stdout().as_fd().try_clone_to_owned()?);
        let reading = Reading {
            line_limit: options.max_line_bytes as usize,
            // Replies on a terminal would scroll through a bar.
            shows_progress: !stdout.is_terminal(),
            sorts: self.sort,
            ..self.table.reading()
        };
        let renderer =
            Renderer { filters_replies: true, groups: !self.readable, ..options.renderer() };
        let pipe = Pipe { service, state, renderer, readable: self.readable };
        pipe.run(Feed::new(sources, reading), stdout).map(super::status)
    }
}
