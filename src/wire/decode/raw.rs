//! The text of a field's value, as it came.

use serde::de::{Error, IgnoredAny, MapAccess};
use serde_json::value::RawValue;

/// The deepest that arrays and objects may nest in a line.
const MAX_DEPTH: usize = 128;

/// By byte, whether it ends a number or a word.
static ENDS: [bool; 256] = {
    let (mut ends, mut byte) = ([false; 256], 0);
    while byte < 128 {
        (ends[byte], byte) = (matches!(byte as u8, b',' | b'}' | ..=b' '), byte + 1);
    }
    ends
};

/// The number, word or string with no escape that seems to follow `name`, if that lies in `line`.
///
/// A `RawValue` is parsed twice, which for such values is most of the cost of a line. So they are
/// only found here, and [`take`] has the parser check them.
#[inline(always)]
pub(super) fn peek<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let name_at = name.as_ptr().addr().checked_sub(line.as_ptr().addr())?;
    let value = match line.as_bytes().get(name_at + name.len()..)? {
        [b'"', b':', b' ', value @ ..] | [b'"', b':', value @ ..] => value,
        _ => return None,
    };
    let len = match value {
        [b'"', rest @ ..] => {
            let end = match rest.len() {
                ..16 => rest.iter().position(|byte| matches!(byte, b'"' | b'\\'))?,
                _ => memchr::memchr2(b'"', b'\\', rest)?,
            };
            (rest[end] == b'"').then_some(end + 2)?
        }
        [b'-' | b'0'..=b'9' | b'a'..=b'z', ..] => {
            value.iter().position(|&byte| ENDS[usize::from(byte)])?
        }
        _ => return None,
    };
    line.get(line.len() - value.len()..)?.get(..len)
}

/// Moves past a field's value, which is `inside` so many arrays and objects, and gives its text.
#[inline(always)]
pub(super) fn take<'a, A: MapAccess<'a>>(
    map: &mut A,
    peeked: Option<&'a str>,
    inside: usize,
) -> Result<&'a str, A::Error> {
    match peeked {
        Some(raw) => map.next_value::<IgnoredAny>().map(|_| raw),
        None => within_depth(map.next_value()?, inside),
    }
}

/// Refuses a value that nests too deep, given how many arrays and objects it is `inside`.
pub(super) fn within_depth<E: Error>(raw: &RawValue, inside: usize) -> Result<&str, E> {
    let raw = raw.get();
    match raw.len() / 2 + inside > MAX_DEPTH && depth(raw) + inside > MAX_DEPTH {
        true => Err(E::custom(format!("it nests more than {MAX_DEPTH} deep"))),
        false => Ok(raw),
    }
}

/// How deep valid JSON nests.
fn depth(json: &str) -> usize {
    let (mut depth, mut deepest, mut in_string) = (0, 0, false);
    let mut bytes = json.bytes();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => in_string = !in_string,
            b'[' | b'{' if !in_string => depth += 1,
            b']' | b'}' if !in_string => depth -= 1,
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
}
