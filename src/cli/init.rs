//! `beliefd init`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;
use tracing::warn;

use super::options::TableOptions;
use crate::daemon::{Feed, sampling, sources};
use crate::engine::{Engine, Limits};
use crate::fit::{Draft, Guesses, Surprises};
use crate::network::Network;
use crate::wire::Service;

/// Choose a model for a file of JSON lines or CSV, learn its counts, and write it to stdout
#[derive(Debug, Args)]
pub(super) struct Init {
    /// The data, with one case or one sensor a line. Several files are merged by time. None can be a pipe
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    guesses: Guesses,
    #[command(flatten)]
    table: TableOptions,
}

impl Init {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let name = self.files.iter().map(|file| file.display()).join(" and ");
        let (sources, reading) = (sources(&self.files)?, self.table.reading());
        for file in &self.files {
            ensure!(
                file.is_file(),
                "{} is read several times, so it must be a file and not a pipe",
                file.display()
            );
        }
        let failure = || format!("cannot make a model of {name}");
        // The last pass logs all that these would.
        let (layout, log) =
            tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
                let layout = sampling::layout(&sources, reading, &self.guesses)?;
                sampling::log(&sources, reading, &layout).map(|log| (layout, log))
            })
            .with_context(failure)?;
        let style = ProgressStyle::with_template("{spinner} choosing sensors, {pos} so far")
            .expect("the template is valid");
        let bar =
            ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
        let mut draft = match self.guesses.label {
            Some(_) => Draft::labelled(&layout, &log, &self.guesses, move || bar.inc(1))
                .with_context(failure)?,
            None => Draft::unlabelled(&layout, &log),
        };
        drop(log);
        ensure!(
            sources.len() == 1 || self.guesses.label.is_none() || draft.spec.nodes.0.len() > 1,
            "no field of {name} predicts the label; check that the files name their key alike, and that the labels' times lie among the readings'"
        );

        // Nothing is late once it is sorted, but a label for an interval is carried by the history.
        let history_bytes =
            if draft.spec.input.until.is_some() { Limits::default().history_bytes } else { 0 };
        let network = Network::new(&draft.spec)?.for_fitting();
        draft.drop_unread_settings(&network);
        let mut service = Service::new(Engine::with_limits(
            network,
            Limits { history_bytes, ..Limits::default() },
        ));
        let mut surprises = Surprises::default();
        let tally =
            Feed::new(sources, reading).through(&mut service, |batch| surprises.add(batch))?;
        if self.guesses.label.is_none() {
            draft.add_alert(surprises);
        }
        draft.warnings.iter().for_each(|warning| warn!("{warning}"));
        let engine = service.engine_mut();
        let (stats, nodes) = (engine.stats(), engine.export(draft.spec.clone(), None).nodes);
        let title = format!("Made by `beliefd init` from {} rows of {name}.", stats.events);
        std::io::stdout().write_all(draft.write(&title, nodes, stats.keys > 0)?.as_bytes())?;
        Ok(super::status(tally))
    }
}
