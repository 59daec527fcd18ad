//! A memo of the last time that was read. Most of a stream's times differ from the one before only
//! in their seconds, and then need no calendar.

use crate::network::{Nanos, SECOND};

/// How many bytes of `2026-03-01T08:15:02Z` come before the seconds.
const HEAD: usize = 17;

#[derive(Debug, Default)]
pub(super) struct LastMinute {
    /// The text before and after the seconds, and the time at which those are zero.
    head: [u8; HEAD],
    zone: Vec<u8>,
    start: Nanos,
}

impl LastMinute {
    /// The time that `text` spells, if it lies in this minute and has the same zone.
    #[inline(always)]
    pub fn read(&self, text: &str) -> Option<Nanos> {
        let (head, rest) = text.as_bytes().split_first_chunk()?;
        let (seconds, zone) = (*head == self.head).then(|| seconds(rest))??;
        (!zone.is_empty() && zone.iter().eq(&self.zone)).then(|| self.start.checked_add(seconds))?
    }

    /// Takes note of the time that `text` was found to spell, if it is RFC 3339 with an offset.
    pub fn note(&mut self, text: &str, time: Nanos) {
        if let Some((head, rest)) = text.as_bytes().split_first_chunk::<HEAD>()
            && let [_, _, _, _, b'-', .., b':', _, _, b':'] = head
            && let Some((seconds, zone @ ([b'Z'] | [b'+' | b'-', _, _, ..]))) = seconds(rest)
            && zone.len() <= "+01:00".len()
            && let Some(start) = time.checked_sub(seconds)
        {
            (self.head, self.start) = (*head, start);
            zone.clone_into(&mut self.zone);
        }
    }
}

/// The seconds that some text starts with, unless they are a leap second, and what follows them.
#[inline(always)]
fn seconds(text: &[u8]) -> Option<(Nanos, &[u8])> {
    let [tens @ b'0'..=b'5', ones @ b'0'..=b'9', rest @ ..] = text else { return None };
    let mut time = Nanos::from(10 * (tens - b'0') + (ones - b'0')) * SECOND;
    let [b'.', b'0'..=b'9', ..] = rest else { return Some((time, rest)) };
    let mut rest = &rest[1..];
    for worth in [100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1] {
        let [digit @ b'0'..=b'9', after @ ..] = rest else { break };
        (time, rest) = (time + worth * Nanos::from(digit - b'0'), after);
    }
    Some((time, rest))
}
