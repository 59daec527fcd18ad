//! Times in JSON.

use super::json::Json;
use crate::network::{Nanos, SECOND};

/// A time in seconds since the Unix epoch, with every digit that it has.
pub(super) fn seconds(json: &mut Json, time: Nanos) -> &mut Json {
    let (size, second) = (time.unsigned_abs(), SECOND as u64);
    json.raw(if time < 0 { "-" } else { "" }).integer(size / second);
    match size % second {
        0 => json,
        fraction => json.raw(format!(".{fraction:09}").trim_end_matches('0')),
    }
}
