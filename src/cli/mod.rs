//! The command line, with one file for each command.

mod backup;
mod check;
#[cfg(feature = "page")]
mod demo;
mod examples;
mod export;
mod generate;
#[cfg(feature = "http")]
mod http;
mod init;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "nats")]
mod nats;
mod options;
mod run;
mod score;
mod send;
mod serve;
mod settings;
mod simulate;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Parser, Subcommand};
use tokio::signal::unix::{SignalKind, signal};
use tracing::level_filters::LevelFilter;

use crate::daemon::Tally;
use crate::daemon::logging::{self, Format};

/// Exact, incremental Bayesian beliefs for sensor and measurement streams.
#[derive(Debug, Parser)]
#[command(version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The least severe log lines to show on stderr
    #[arg(long, global = true, value_name = "LEVEL", default_value = "info")]
    #[arg(value_parser = levels(), ignore_case = true, help_heading = "Logs")]
    log_level: LevelFilter,
    /// How to write logs
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text")]
    #[arg(value_parser = options::keyword::<Format>(&["text", "json"]), help_heading = "Logs")]
    log_format: Format,
}

fn levels() -> impl TypedValueParser<Value = LevelFilter> {
    PossibleValuesParser::new(["error", "warn", "info", "debug", "off"])
        .try_map(|word| word.parse())
}

const AFTER_HELP: &str = "\
To start: beliefd examples && beliefd run config/compressor.toml config/compressor.jsonl --emit alerts --readable

Exit status: 0, all lines accepted; 1, some were rejected; 2, could not start or go on.";

#[derive(Debug, Subcommand)]
enum Command {
    Run(run::Run),
    Serve(Box<serve::Serve>),
    #[cfg(feature = "page")]
    Demo(demo::Demo),
    Check(check::Check),
    Init(init::Init),
    Score(score::Backtest),
    Simulate(simulate::Simulate),
    Send(send::Send),
    Watch(watch::Watch),
    Export(export::Export),
    Backup(backup::Backup),
    Examples(examples::Examples),
    #[command(flatten)]
    Generate(generate::Generate),
}

/// Runs the command that the process was started with.
pub fn main() -> ExitCode {
    let cli = match settings::arguments() {
        Ok(arguments) => Cli::parse_from(arguments),
        Err(error) => return fail(&error, Format::Text),
    };
    // systemd's journal stamps each line itself.
    let timed =
        matches!(cli.command, Command::Serve(_)) && std::env::var_os("JOURNAL_STREAM").is_none();
    logging::start(cli.log_level, cli.log_format, timed);
    let outcome = match cli.command {
        Command::Run(command) => block_on(async { command.execute() }),
        // This takes variables out of the environment, so it comes before any other thread.
        Command::Serve(command) => block_on(command.execute(listenfd::ListenFd::from_env())),
        #[cfg(feature = "page")]
        Command::Demo(command) => block_on(command.execute()),
        Command::Check(command) => command.execute(),
        Command::Init(command) => command.execute(),
        Command::Score(command) => command.execute(),
        Command::Simulate(command) => command.execute(),
        Command::Send(command) => block_on(command.execute()),
        Command::Watch(command) => block_on(command.execute()),
        Command::Export(command) => command.execute(),
        Command::Backup(command) => block_on(async { command.execute() }),
        Command::Examples(command) => command.execute(),
        Command::Generate(command) => command.execute(),
    };
    outcome.unwrap_or_else(|error| fail(&error, cli.log_format))
}

fn fail(error: &anyhow::Error, format: Format) -> ExitCode {
    // With no context, this is whoever reads stdout having had enough.
    let bare =
        error.chain().next().and_then(|outermost| outermost.downcast_ref::<std::io::Error>());
    if bare.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    match format {
        Format::Json if tracing::enabled!(tracing::Level::ERROR) => tracing::error!("{error:#}"),
        _ => eprintln!("error: {error:#}"),
    }
    ExitCode::from(2)
}

fn status(Tally { lines, rejected }: Tally) -> ExitCode {
    if rejected > 0 {
        tracing::warn!("{rejected} of {lines} lines were rejected");
    }
    u8::from(rejected > 0).into()
}

/// Runs `work` to its end, without then waiting for a read of stdin that may never return.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        // A file that reaches its size limit then gives an error, and does not kill the process.
        let _handled = signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?;
        work.await
    });
    runtime.shutdown_background();
    outcome
}
