//! `beliefd examples`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Args;
use tracing::{info, warn};

macro_rules! built_in {
    ($($name:literal,)*) => { [$(($name, include_str!(concat!("../../config/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &built_in![
    "beliefd.service",
    "beliefd.socket",
    "cat.jsonl",
    "cat.toml",
    "coin.jsonl",
    "coin.toml",
    "compressor.jsonl",
    "compressor.toml",
    "nats-server.conf",
    "plant.toml",
    "prometheus-rules.yml",
    "pumps.csv",
    "room.jsonl",
    "room.toml",
    "serve.toml",
    "sources/access_log.jsonl",
    "sources/access_log.toml",
    "sources/home_assistant.jsonl",
    "sources/home_assistant.toml",
    "sources/mosquitto.jsonl",
    "sources/mosquitto.toml",
    "sources/rtl_433.jsonl",
    "sources/rtl_433.toml",
    "sources/senml.jsonl",
    "sources/senml.toml",
    "sources/spreadsheet.csv",
    "sources/spreadsheet.toml",
    "sources/tasmota.jsonl",
    "sources/tasmota.toml",
    "sources/telegraf.jsonl",
    "sources/telegraf.toml",
    "sources/zigbee2mqtt.jsonl",
    "sources/zigbee2mqtt.toml",
];

/// Write the example models, streams and settings that the manual uses
#[derive(Debug, Args)]
pub(super) struct Examples {
    /// Where to put them. A file that is already there is left as it is
    #[arg(default_value = "config")]
    dir: PathBuf,
}

impl Examples {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        for (name, text) in FILES {
            let path = self.dir.join(name);
            if path.symlink_metadata().is_err() {
                std::fs::create_dir_all(path.parent().unwrap_or(&self.dir))
                    .and_then(|()| std::fs::write(&path, text))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            } else if !std::fs::read(&path).is_ok_and(|found| found == text.as_bytes()) {
                warn!("{} differs from the example, and was left as it is", path.display());
            }
        }
        let [model, events] =
            ["compressor.toml", "compressor.jsonl"].map(|name| self.dir.join(name));
        let [dir, model, events] = [&self.dir, &model, &events].map(|path| path.display());
        info!(
            "the examples are in {dir}; try: beliefd run {model} {events} --emit alerts --readable"
        );
        Ok(ExitCode::SUCCESS)
    }
}
