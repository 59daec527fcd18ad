//! What every worker of a cluster must agree on. The first to start writes it down.

use anyhow::{Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shared_counts::SharedPart;
use crate::engine::Limits;
use crate::hash::stable_hash;
use crate::network::{ModelSpec, Network};
use crate::text::quoted;
use crate::wire::{Emit, Precision};

/// The version of a cluster's subjects and records. Each snapshot has a version of its own.
const FORMAT: u32 = 2;

/// Shared counts travel whole in one message, as JSON.
const MAX_SHARED_CELLS: usize = 32_768;

/// The settings that change what an event does, or what is written for it.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub struct Rules {
    pub precision: Precision,
    pub emit: Emit,
    pub max_line_bytes: usize,
    pub max_keys: usize,
    #[serde(default = "usual_history_mb")]
    pub max_history_mb: usize,
    pub forget_idle: Option<std::time::Duration>,
    #[serde(default)]
    pub webhook: bool,
}

fn usual_history_mb() -> usize {
    Limits::default().history_bytes >> 20
}

/// A cluster's model, settings and size.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct ClusterConfig {
    format: u32,
    /// The name of the model in the object store, which is made from its digest.
    pub(super) model: String,
    /// Names the partitions' records since the last change of model or settings, if there was one.
    #[serde(default)]
    pub(super) epoch: String,
    /// The machine's zone, if events' times depend on it.
    zone: Option<String>,
    pub(super) partitions: usize,
    pub(super) rules: Rules,
}

impl ClusterConfig {
    /// How many partitions a cluster has, unless its first worker says otherwise.
    pub const PARTITIONS: usize = 16;

    /// Refuses what partitions could not do as one process would.
    pub fn new(spec: &ModelSpec, network: &Network, rules: Rules) -> Result<Self> {
        let mut nodes = network.ids().map(|id| &network[id]);
        if let Some(node) = nodes.find(|n| n.shared && n.learns() && n.timing().half_life.is_some())
        {
            bail!(
                "{} is shared and has a half_life, but counts that fade cannot be added up across \
                 partitions; drop one of the two, or run one process",
                quoted(&node.name)
            );
        }
        let cells = SharedPart::new(network).others.len();
        ensure!(
            cells <= MAX_SHARED_CELLS,
            "the shared tables and the pools have {cells} cells, and a cluster can merge {MAX_SHARED_CELLS}"
        );
        ensure!(
            rules.emit != Emit::Changes,
            "--emit changes depends on what one process wrote before; use all, alerts or none"
        );
        let zone = crate::input::zone(&network.input).ok().filter(|_| network.reads_time());
        Ok(Self {
            format: FORMAT,
            epoch: String::new(),
            model: format!("model-{:016x}", stable_hash(&serde_json::to_vec(spec)?)),
            // Zones have many names, so one is known by its offsets in a winter and a summer.
            zone: zone.map(|zone| {
                let moments =
                    [1_767_225_600, 1_782_864_000].map(|s| jiff::Timestamp::constant(s, 0));
                moments.map(|moment| zone.to_offset(moment).to_string()).join("/")
            }),
            partitions: Self::PARTITIONS,
            rules,
        })
    }

    pub(super) fn read(text: &[u8]) -> Result<Self> {
        let fields: Value = serde_json::from_slice(text)?;
        let format = &fields["format"];
        let is_known = format.as_u64().is_some_and(|format| format <= FORMAT.into());
        ensure!(is_known, "the cluster has format {format}, and this release reads up to {FORMAT}");
        Ok(serde_json::from_value(fields)?)
    }

    pub(super) fn record_key(&self, partition: usize) -> String {
        match &*self.epoch {
            "" => partition.to_string(),
            epoch => format!("{epoch}-{partition}"),
        }
    }

    /// Says how a worker that wants `other` differs from the cluster.
    pub(super) fn admit(&self, other: &Self) -> Result<()> {
        ensure!(
            self.model == other.model,
            "the cluster runs a different model, or has other overrides of it"
        );
        ensure!(self.zone == other.zone, "the cluster's machines have another time zone");
        let [ours, theirs] = [self, other].map(|config| serde_json::json!(config.rules));
        for (flag, value) in ours.as_object().into_iter().flatten() {
            let usual = match value {
                Value::Null | Value::Bool(false) => format!("no --{flag}"),
                Value::Bool(true) => format!("--{flag}"),
                Value::Object(duration) => format!("--{flag} {}s", duration["secs"]),
                _ => format!("--{flag} {value}"),
            };
            ensure!(*value == theirs[flag], "the cluster's workers have {usual}");
        }
        Ok(())
    }
}
