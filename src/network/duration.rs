//! Lengths of time as people write them.

use std::time::Duration;

use super::Fault;

/// Nanoseconds: a length of time, or an instant since the Unix epoch.
pub type Nanos = i64;

pub const SECOND: Nanos = 1_000_000_000;
pub const HOUR: Nanos = 3600 * SECOND;
pub const DAY: Nanos = 24 * HOUR;
/// Early in 1973. A clock that was never set shows a time before it.
pub const EARLY: Nanos = 100_000_000 * SECOND;

const UNITS: [(&str, f64); 6] =
    [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("d", 86_400.0), ("w", 604_800.0)];

/// Writes a length of time as a model would, in the largest unit up to days that divides it.
pub fn format_duration(length: Nanos) -> String {
    if length == Nanos::MAX {
        return "forever".into();
    }
    let units = [("d", DAY), ("h", HOUR), ("m", 60 * SECOND)];
    match units.into_iter().find(|(_, size)| length > 0 && length % size == 0) {
        Some((unit, size)) => format!("{}{unit}", length / size),
        None => format!("{}s", length as f64 / 1e9),
    }
}

/// Reads a positive number and a unit, such as `90s`, `1.5h` or `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = UNITS.iter().find_map(|(unit, seconds)| {
        Some(text.trim().strip_suffix(unit)?.trim_end().parse::<f64>().ok()? * seconds)
    });
    // The upper bound, a century, leaves room to add a duration to any time.
    let seconds = seconds.filter(|seconds| (1e-6..=3.2e9).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or_else(|| {
        let text = crate::text::quoted(text);
        format!(
            "{text} is not a duration; write one positive number and one of ms, s, m, h, d and w, \
             such as \"90s\" or \"1.5h\""
        )
    })
}

/// Reads the duration at `key`.
pub(super) fn nanos(key: &str, text: &str) -> Result<Nanos, Fault> {
    duration(text)
        .map(|duration| duration.as_nanos() as Nanos)
        .map_err(|message| Fault::new(&[key], message))
}
