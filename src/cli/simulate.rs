//! `beliefd simulate`

use std::io::{BufWriter, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;

use super::options::ModelOptions;
use crate::fit::{Simulation, Simulator};

/// Write a seeded stream of events drawn from a model to stdout
#[derive(Debug, Args)]
pub(super) struct Simulate {
    #[command(flatten)]
    model: ModelOptions,
    /// How many events [default: 1000, or no end with --live]
    #[arg(long, value_name = "N")]
    events: Option<usize>,
    #[command(flatten)]
    simulation: Simulation,
}

impl Simulate {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let live = self.simulation.live;
        let network = self.model.load(&[])?.network;
        let count = self.events.unwrap_or(if live { usize::MAX } else { 1000 });
        let (mut out, start) = (BufWriter::new(std::io::stdout().lock()), Instant::now());
        for (event, seconds) in Simulator::new(&network, self.simulation)?.take(count) {
            if live
                && let Some(wait) = Duration::from_secs_f64(seconds).checked_sub(start.elapsed())
            {
                out.flush()?;
                std::thread::sleep(wait);
            }
            writeln!(out, "{event}")?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}
