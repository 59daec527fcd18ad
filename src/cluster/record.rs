//! Who owns a partition, and how far it has got.

use serde::{Deserialize, Serialize};

/// A partition's record. Positions are sequence numbers of the stream of events.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Record {
    pub owner: Option<String>,
    /// The snapshot, which has all of the partition's messages up to `covered`.
    pub snapshot: Option<String>,
    pub covered: u64,
    /// A random number that the snapshot ends with, which tells it from an earlier one of the same name.
    pub seal: u64,
    /// The output for every message up to here is stored, and any for later ones lies after
    /// `output` in its own stream.
    pub answered: u64,
    pub output: u64,
    /// These three are as at `answered`.
    pub events: u64,
    pub keys: usize,
    pub shared: Vec<f64>,
}
