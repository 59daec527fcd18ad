//! One value of a record, and what it is as a part of an envelope.

use std::borrow::Cow;

use super::path::Segment;
use crate::engine::{Code, Rejection, Result};
use crate::text::quoted;

pub const MAX_KEY_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Value<'a> {
    #[default]
    Absent,
    Null,
    /// Valid JSON, other than null.
    Json(&'a str),
    /// Plain text, such as a table's cell or a topic.
    Text(&'a str),
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn json(raw: &'a str) -> Self {
        if raw.starts_with('n') { Self::Null } else { Self::Json(raw) }
    }

    /// Its characters as they came, of which null and an absent value have none.
    pub fn raw(self) -> &'a str {
        if let Self::Json(raw) | Self::Text(raw) = self { raw } else { "" }
    }

    /// The text of a string, or any other value as it came, unless it is absent or null.
    #[inline(always)]
    pub fn text(self) -> Result<Option<Cow<'a, str>>> {
        let Self::Json(raw) = self else {
            return Ok(matches!(self, Self::Text(_)).then(|| self.raw().into()));
        };
        match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            None => Ok(Some(raw.into())),
            Some(plain) if plain.bytes().all(|byte| byte != b'\\') => Ok(Some(plain.into())),
            Some(_) => {
                serde_json::from_str(raw).map(|text| Some(Cow::Owned(text))).map_err(bad_string)
            }
        }
    }

    /// The same, or one segment of it, which it may not have.
    pub(super) fn part(self, segment: Option<Segment>) -> Result<Option<Cow<'a, str>>> {
        Ok(match (self.text()?, segment) {
            (Some(Cow::Borrowed(whole)), Some(segment)) => segment.of(whole).map(Cow::Borrowed),
            (Some(Cow::Owned(whole)), Some(segment)) => {
                segment.of(&whole).map(|part| part.to_owned().into())
            }
            (whole, _) => whole,
        })
    }

    /// Refuses an object or an array as a key, or as a part of one.
    #[inline(always)]
    pub(super) fn check_plain(self) -> Result<()> {
        match self {
            Self::Json(raw) if raw.starts_with(['{', '[']) => {
                Err(Code::BadKey.because("a key is a string or a number, not an object or array"))
            }
            _ => Ok(()),
        }
    }

    /// A key as text, so that `7` and `"7"` are the same.
    pub fn key(self) -> Result<Option<Cow<'a, str>>> {
        self.check_plain()?;
        self.text()?.map(|key| check_key(&key).map(|()| key)).transpose()
    }
}

#[cold]
fn bad_string(error: serde_json::Error) -> Rejection {
    Code::BadJson.because(format!("a string is not valid: {}", cause(&error)))
}

/// An error's message without its position, whose line would always be 1.
pub fn cause(error: &serde_json::Error) -> String {
    let text = error.to_string();
    text.rsplit_once(" at line ").map_or(&*text, |(cause, _)| cause).into()
}

#[inline(always)]
pub fn check_key(key: &str) -> Result<()> {
    if key.len() > MAX_KEY_BYTES { Err(too_long(key)) } else { Ok(()) }
}

#[cold]
fn too_long(key: &str) -> Rejection {
    Code::TooLarge
        .because(format!("the key has {} bytes, and the limit is {MAX_KEY_BYTES}", key.len()))
}

/// How many observations an event counts for.
pub(super) fn weight(text: &str) -> Result<f64> {
    let weight = text.trim().parse().ok().filter(|weight| (0.0..=1e12).contains(weight));
    let wrong = || format!("the weight {} is not a number from 0 to 1e12", quoted(text));
    weight.ok_or_else(|| Code::BadValue.because(wrong()))
}

/// A sequence number, which may be in quotes since many JSON writers round large numbers.
pub(super) fn sequence(digits: &str) -> Result<u64> {
    let number = digits.strip_suffix(".0").unwrap_or(digits).parse().ok().filter(|&n| n < u64::MAX);
    let wrong = "is not a whole number from 0 to 2^64 - 2";
    number.ok_or_else(|| {
        Code::BadValue.because(format!("the sequence number {} {wrong}", quoted(digits)))
    })
}
