//! Subjects, and how a key becomes one token of a subject and picks a partition.

use std::borrow::Cow;
use std::str::FromStr;

use percent_encoding::{NON_ALPHANUMERIC as ALL, percent_decode_str, utf8_percent_encode};

/// The most bytes that one message is given, which leaves room for headers under NATS's default.
pub const MESSAGE_BYTES: usize = 1_000_000;

/// The token of events that have no key.
const KEYLESS: &str = "_";

/// The name that all of a cluster's subjects, streams and buckets start with.
#[derive(Clone, Debug)]
pub struct Names(String);

/// What a message in a partition's log is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LogEntry<'a> {
    /// Lines for the key with this token.
    Keyed(&'a str),
    /// Lines for any of the partition's keys, from the sender with this name.
    Batch(&'a str),
    /// What the other partitions have counted on shared nodes.
    Merge,
    /// The changes of alerts that a webhook has taken, or that were given up.
    Posted,
    /// Nothing but the time.
    Tick,
}

impl FromStr for Names {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        match is_plain && (1..=64).contains(&text.len()) {
            true => Ok(Self(text.into())),
            false => Err("a cluster's name is up to 64 letters, digits and dashes"),
        }
    }
}

impl Names {
    pub(super) fn subject(&self, rest: impl std::fmt::Display) -> String {
        format!("{}.{rest}", self.0)
    }

    /// The name of a stream or a bucket.
    pub(super) fn store(&self, role: &str) -> String {
        format!("{}_{role}", self.0)
    }

    /// The filter for all of a partition's log.
    pub(super) fn log_filter(&self, partition: usize) -> String {
        self.subject(format!("log.{partition}.>"))
    }

    pub(super) fn log(&self, partition: usize, entry: LogEntry) -> String {
        self.subject(match entry {
            LogEntry::Keyed(token) => format!("log.{partition}.key.{token}"),
            LogEntry::Batch(sender) => format!("log.{partition}.batch.{sender}"),
            LogEntry::Merge => format!("log.{partition}.merge"),
            LogEntry::Posted => format!("log.{partition}.posted"),
            LogEntry::Tick => format!("log.{partition}.tick"),
        })
    }
}

impl<'a> LogEntry<'a> {
    /// Anything unknown only tells the time.
    pub fn of(subject: &'a str) -> Self {
        let mut tokens = subject.splitn(5, '.').skip(3);
        match (tokens.next(), tokens.next()) {
            (Some("key"), Some(token)) => Self::Keyed(token),
            (Some("batch"), Some(sender)) if sender.parse::<Names>().is_ok() => Self::Batch(sender),
            (Some("merge"), None) => Self::Merge,
            (Some("posted"), None) => Self::Posted,
            _ => Self::Tick,
        }
    }
}

/// The token under which a sender's batches are answered. No key has it.
pub(super) fn sender_token(sender: &str) -> String {
    format!("%%{sender}")
}

pub(super) fn is_sender_token(token: &str) -> bool {
    token.starts_with("%%")
}

/// A key as one token, which no other key gives.
pub(super) fn token(key: Option<&str>) -> Cow<'_, str> {
    let is_reserved =
        |c: char| matches!(c, '.' | '*' | '>' | '%') || c.is_whitespace() || c.is_control();
    match key {
        None => KEYLESS.into(),
        Some("") => "%".into(),
        Some(KEYLESS) => "%5F".into(),
        Some(key) if !key.contains(is_reserved) => key.into(),
        Some(key) => Cow::Owned(key.chars().fold(String::new(), |mut token, letter| {
            match is_reserved(letter) {
                true => token.extend(utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), ALL)),
                false => token.push(letter),
            }
            token
        })),
    }
}

/// The key that a token most likely means. Only its own [`token`] is sure to reach its partition.
pub(super) fn key(token: &str) -> Option<Cow<'_, str>> {
    match token {
        KEYLESS => None,
        "%" => Some("".into()),
        _ => Some(percent_decode_str(token).decode_utf8_lossy()),
    }
}

/// What the server's `partition` function gives for a token: 32-bit FNV-1a, modulo the count.
pub fn partition(token: &str, partitions: usize) -> usize {
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    (token.bytes().fold(0x811c_9dc5, step) % partitions as u32) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_has_a_token_of_its_own() {
        assert_eq!(token(Some("10.0.0.1 küche>")), "10%2E0%2E0%2E1%20küche%3E");
        for given in [None, Some(""), Some("_"), Some("%"), Some("%5F"), Some("a\u{a0}*\n")] {
            assert_eq!(key(&token(given)).as_deref(), given);
        }
    }
}
