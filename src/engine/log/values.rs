//! An event's values as bytes. They are stored, so no tag may change its meaning.
//!
//! Each value starts with a varint whose low three bits are its kind, and whose others are the index
//! of its node. A measurement with up to four decimals is a varint too, so a reading usually takes
//! two to five bytes.

use super::varint::{put_float, put_signed, put_varint, take_float, take_signed, take_varint};
use crate::engine::event::{Event, Evidence, Value};
use crate::engine::report::Span;
use crate::network::NodeId;

const ABSENT: u64 = 0;
const STATE: u64 = 1;
const DECIMAL: u64 = 2;
const FLOAT: u64 = 3;
const LIKELIHOOD: u64 = 4;
const RETRACTED: u64 = 5;
/// A whole tag: the indices after it are those of fields, and not of nodes.
const FIELDS: u64 = 6;
/// The kind of the tags that an entry's other items have. They come before the values.
pub(super) const NOT_A_VALUE: u64 = 7;

const DECIMAL_SCALE: f64 = 1e4;

/// Appends the values of `event`.
#[inline]
pub(super) fn encode_values(out: &mut Vec<u8>, event: Event) {
    for &(node, value) in event.values {
        encode_value(out, node.index(), value, event.likelihoods);
    }
    if !event.fields.is_empty() {
        encode_fields(out, event);
    }
}

fn encode_fields(out: &mut Vec<u8>, event: Event) {
    put_tag(out, 0, FIELDS);
    for &(id, value) in event.fields {
        encode_value(out, id.field().unwrap_or_default(), value, event.likelihoods);
    }
}

#[inline]
fn put_tag(out: &mut Vec<u8>, index: usize, kind: u64) {
    let tag = (index as u64) << 3 | kind;
    if tag < 0x80 { out.push(tag as u8) } else { put_varint(out, tag) }
}

#[inline(always)]
fn encode_value(out: &mut Vec<u8>, index: usize, value: Value, likelihoods: &[f64]) {
    match value {
        Value::Absent => put_tag(out, index, ABSENT),
        Value::Retracted => put_tag(out, index, RETRACTED),
        Value::State(state) => {
            put_tag(out, index, STATE);
            put_varint(out, state.into());
        }
        Value::Number(number) => {
            if let Some(scaled) = to_decimal(number) {
                put_tag(out, index, DECIMAL);
                put_signed(out, scaled);
            } else {
                put_tag(out, index, FLOAT);
                put_float(out, number);
            }
        }
        Value::Likelihood(span) => {
            put_tag(out, index, LIKELIHOOD);
            put_floats(out, &likelihoods[span.range()]);
        }
    }
}

/// `number` in units of 0.0001, if that is exact.
#[inline]
fn to_decimal(number: f64) -> Option<i64> {
    // Adding this leaves the nearest integer in the lowest bits, which is quicker than a cast.
    const SHIFT: f64 = (3_u64 << 51) as f64;
    let shifted = number * DECIMAL_SCALE + SHIFT;
    let scaled = shifted.to_bits().wrapping_sub(SHIFT.to_bits()) as i64;
    let is_exact = (shifted - SHIFT) / DECIMAL_SCALE == number && scaled.unsigned_abs() < 1 << 48;
    is_exact.then_some(scaled)
}

pub(super) fn put_floats(out: &mut Vec<u8>, numbers: &[f64]) {
    put_varint(out, numbers.len() as u64);
    for &number in numbers {
        put_float(out, number);
    }
}

pub(super) fn take_floats<'a>(bytes: &mut &'a [u8]) -> Option<impl Iterator<Item = f64> + use<'a>> {
    let length = (take_varint(bytes)? as usize).checked_mul(8)?;
    let (numbers, _) = bytes.split_off(..length)?.as_chunks();
    Some(numbers.iter().map(|bytes| f64::from_le_bytes(*bytes)))
}

/// Reads all of `bytes` as one event. Returns `None` if they are malformed.
#[inline]
pub(super) fn decode_values(mut bytes: &[u8], evidence: &mut Evidence) -> Option<Span> {
    let mut is_field = false;
    while !bytes.is_empty() {
        let tag = take_varint(&mut bytes)?;
        let id = NodeId::from_stored(tag >> 3, is_field)?;
        match tag & 7 {
            ABSENT => _ = evidence.absent(id),
            STATE => _ = evidence.state(id, take_varint(&mut bytes)? as usize),
            DECIMAL => _ = evidence.number(id, take_signed(&mut bytes)? as f64 / DECIMAL_SCALE),
            FLOAT => _ = evidence.number(id, take_float(&mut bytes)?),
            LIKELIHOOD => evidence.push_numbers(id, take_floats(&mut bytes)?),
            RETRACTED => evidence.push_value(id, Value::Retracted, &[]),
            FIELDS => is_field = true,
            _ => return None,
        }
    }
    Some(evidence.finish())
}

impl Event<'_> {
    /// Replaces the contents of `out` with its values, for [`Evidence::decode_event`].
    pub(crate) fn encode_values(self, out: &mut Vec<u8>) {
        out.clear();
        encode_values(out, self);
    }
}

impl Evidence {
    /// Makes an event of the bytes that [`Event::encode_values`] wrote in this process.
    pub(crate) fn decode_event(&mut self, bytes: &[u8]) -> Span {
        decode_values(bytes, self).expect("`encode_values` wrote the bytes")
    }
}
