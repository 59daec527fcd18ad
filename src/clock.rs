//! The machine's clock, which the core never reads.

use std::time::{Duration, SystemTime};

/// The time since the Unix epoch.
pub fn now() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn nanos() -> i64 {
    now().as_nanos() as i64
}
