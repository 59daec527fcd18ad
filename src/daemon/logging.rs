//! Logs on stderr, with each kind of line limited in rate.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// Each place in the code may log this many lines in each [`WINDOW`].
const BURST: u32 = 20;
const WINDOW: Duration = Duration::from_secs(60);

/// How log lines are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Text,
    Json,
}

/// Starts logging at `level` and above. JSON always has the time, and text has it if `timed`.
pub fn start(level: LevelFilter, format: Format, timed: bool) {
    let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = lines.log_internal_errors(false);
    let lines = match format {
        Format::Json => lines.json().flatten_event(true).boxed(),
        Format::Text if timed => lines.with_ansi(colour).boxed(),
        Format::Text => lines.with_ansi(colour).without_time().boxed(),
    };
    // What libraries find worth telling is for debugging, unless it is a warning.
    let others = if level > LevelFilter::INFO { level } else { level.min(LevelFilter::WARN) };
    // An HTTP client's own logs have parts of the webhook's URL.
    let levels = Targets::new()
        .with_target("beliefd", level)
        .with_targets(["reqwest", "hyper_util::client"].map(|client| (client, LevelFilter::OFF)))
        .with_default(others);
    // The MQTT client would repeat each refusal, without its topic.
    let levels = if level > LevelFilter::INFO {
        levels
    } else {
        levels.with_target("rumqttc", LevelFilter::OFF)
    };
    tracing_subscriber::registry().with(levels).with(Throttle::default()).with(lines).init();
}

#[derive(Default)]
struct Throttle(Mutex<HashMap<Identifier, (Instant, u32)>>);

impl<S: Subscriber> Layer<S> for Throttle {
    fn event_enabled(&self, event: &Event, _: Context<S>) -> bool {
        let (mut windows, now) = (self.0.lock().expect("no holder panics"), Instant::now());
        let (start, count) = windows.entry(event.metadata().callsite()).or_insert((now, 0));
        if now - *start >= WINDOW {
            (*start, *count) = (now, 0);
        }
        *count = count.saturating_add(1);
        *count <= BURST
    }
}
