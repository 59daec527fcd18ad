//! SenML records (RFC 8428), whose base name, time and value carry forward through a pack.

use std::borrow::Cow;

use super::time::{SECOND, billionths, in_range};
use super::value::Value;
use crate::engine::{Code, Result};
use crate::network::Nanos;
use crate::text::quoted;

const VERSION: u32 = 10;

/// A time below this is relative to the present.
const RELATIVE: i128 = (1 << 28) * SECOND;

/// What ends a device's part of a name.
const SEPARATORS: [char; 2] = ['/', ':'];

/// The latest record of a pack, with the base fields in force.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Pack<'a> {
    base_name: Value<'a>,
    base_time: Value<'a>,
    base_value: Value<'a>,
    base_unit: Value<'a>,
    version: Value<'a>,
    unit: Value<'a>,
    name: Value<'a>,
    time: Value<'a>,
    number: Value<'a>,
    other: Value<'a>,
}

impl<'a> Pack<'a> {
    /// Moves on to the record that has these fields, unless it must not be used.
    pub fn advance(
        &mut self,
        [bn, bt, bv, bu, bver, name, time, unit, number, vb, vs, unknown]: [Value<'a>; 12],
    ) -> Result<()> {
        let or = |given, kept| if given == Value::Absent { kept } else { given };
        let (base_name, base_time) = (or(bn, self.base_name), or(bt, self.base_time));
        let (base_value, other) = (or(bv, self.base_value), or(vb, vs));
        let (base_unit, version) = (or(bu, self.base_unit), or(bver, self.version));
        *self = Self {
            base_name,
            base_time,
            base_value,
            base_unit,
            version,
            unit: or(unit, base_unit),
            name,
            time,
            number,
            other,
        };
        if unknown != Value::Absent {
            return Err(Code::BadValue.because(format!("the pack has the field {}, and SenML forbids using it without understanding a field that ends in _", quoted(unknown.raw()))));
        }
        match version == Value::Absent
            || version.raw().parse().is_ok_and(|version: u32| version <= VERSION)
        {
            true => Ok(()),
            false => Err(Code::BadValue.because(format!(
                "the pack has SenML version {}, and only those up to {VERSION} are known",
                quoted(version.raw())
            ))),
        }
    }

    pub fn unit(&self) -> Result<Option<Cow<'a, str>>> {
        self.unit.text()
    }

    /// The values that later records may share.
    pub fn bases(&self) -> [Value<'a>; 4] {
        [self.base_name, self.base_time, self.base_value, self.base_unit]
    }

    /// The device and the measurement. They come out the same wherever the full name is divided
    /// between `bn` and `n`.
    pub fn names<'s>(&self, buffer: &'s mut String) -> Result<(&'s str, &'s str)> {
        let base = self.base_name.text()?.unwrap_or_default();
        let name = self.name.text()?.unwrap_or_default();
        buffer.clear();
        buffer.push_str(&base);
        buffer.push_str(&name);
        let (device, name) = match name.is_empty() || name.contains(SEPARATORS) {
            true => buffer.rsplit_once(SEPARATORS).unwrap_or(("", buffer)),
            false => buffer.split_at(base.len()),
        };
        Ok((device.trim_end_matches(SEPARATORS), name))
    }

    /// The value, which is absent from a record that only sets base fields. A sum is put in `buffer`.
    pub fn value<'s>(&self, buffer: &'s mut zmij::Buffer) -> Result<Value<'s>>
    where
        'a: 's,
    {
        if self.base_value == Value::Absent || matches!(self.number, Value::Absent | Value::Null) {
            return Ok(if self.number == Value::Absent { self.other } else { self.number });
        }
        match (self.base_value.raw().parse::<f64>(), self.number.raw().parse::<f64>()) {
            (Ok(base), Ok(number)) if (base + number).is_finite() => {
                Ok(Value::Json(buffer.format(base + number)))
            }
            _ => Err(Code::BadValue.because("\"bv\" and \"v\" must be finite numbers")),
        }
    }

    /// The time in nanoseconds since the epoch, or `None` for the present.
    pub fn stamp(&self, arrival: Nanos) -> Result<Option<Nanos>> {
        let seconds = |value: Value| match value.raw() {
            "" => Ok(0),
            raw => billionths(raw).ok_or_else(|| {
                Code::BadTime.because(format!("the time {} is not in seconds", quoted(raw)))
            }),
        };
        let time = match seconds(self.base_time)? + seconds(self.time)? {
            0 => return Ok(None),
            time @ ..RELATIVE => i128::from(arrival) + time,
            time => time,
        };
        let written = if self.base_time == Value::Absent { self.time } else { self.base_time };
        in_range(time, written.raw()).map(Some)
    }
}
