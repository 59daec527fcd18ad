//! What a field's numbers come with: a unit, and the codes that a logger writes in place of a reading.

use anyhow::{Result, bail};
use itertools::Itertools;

use super::sample::Field;
use crate::input::{is_multiplier, split_unit};
use crate::text::{Name, quoted};

/// A field with no more values than this may be a category, whatever they look like.
const FEW: usize = 10;
/// The most codes at each end of a field's values.
const MOST_CODES: usize = 3;
/// What a DS18B20 thermometer reads before its first measurement.
const POWER_ON_CODE: f64 = 85.0;

impl Field {
    /// Takes the unit off its values and returns it, if nearly all are numbers and some have one.
    pub(super) fn take_unit(&mut self) -> Result<Option<Name>> {
        fn parts(text: &str) -> Option<(&str, &str)> {
            Some(split_unit(text).unwrap_or((text, "")))
                .filter(|(number, _)| number.parse::<f64>().is_ok())
        }
        let texts = || self.values.iter().flatten();
        let units = Vec::from_iter(texts().filter_map(|text| Some(parts(text)?.1)));
        if units.len() * 10 < texts().count() * 9 {
            return Ok(None);
        }
        let bare = units.iter().filter(|unit| unit.is_empty()).count();
        let is_often_bare = 10 * bare > units.len();
        let unit = match Vec::from_iter(
            units.into_iter().filter(|unit| !unit.is_empty()).unique().take(2),
        )[..]
        {
            [] => return Ok(None),
            [unit] if !(is_often_bare || bare > 0 && is_multiplier(unit)) => Name::from(unit),
            _ if texts().unique().nth(FEW).is_none() => return Ok(None),
            ref units => {
                let (name, other) = (
                    quoted(&self.name),
                    units.get(1).map_or("no unit".into(), |unit| quoted(unit)),
                );
                bail!(
                    "{name} has values in {} and in {other}, so its numbers are ambiguous; convert them to one unit, or pass --ignore {name}",
                    quoted(units[0])
                )
            }
        };
        for text in self.values.iter_mut().flatten() {
            *text = parts(text).map_or(&**text, |(number, _)| number).into();
        }
        Ok(Some(unit))
    }

    /// Takes out and returns the values that repeat exactly, far from all the others.
    pub(super) fn take_codes(&mut self) -> Vec<f64> {
        let number = |text: &Name| text.parse().ok().filter(|number: &f64| number.is_finite());
        let sorted = Vec::from_iter(
            self.values.iter().flatten().filter_map(number).sorted_by(f64::total_cmp),
        );
        let mut values = Vec::from_iter(sorted.iter().copied().dedup_with_count());
        if values.len() <= FEW {
            return Vec::new();
        }
        let (range, mut codes) =
            (values[values.len() - 1 - MOST_CODES].1 - values[MOST_CODES].1, Vec::new());
        for _end in 0..2 {
            let is_code = |(count, value): (usize, f64), next: f64| {
                let gap = (value - next).abs() / range;
                let is_likely = is_sentinel(value) || (value < 0.0 && next >= 0.0);
                // A level that is high and steady may well be real, as a heater's is.
                let is_odd = value < 0.0 || value == POWER_ON_CODE;
                count > 1
                    && (is_likely && gap > 0.75 || is_odd && gap > 3.0 && count * 5 < sorted.len())
            };
            let count = (1..=MOST_CODES).rfind(|&count| {
                values[..count].iter().all(|&value| is_code(value, values[count].1))
            });
            codes.extend(values[..count.unwrap_or(0)].iter().map(|(_, value)| value));
            values.reverse();
        }
        self.values.iter_mut().for_each(|text| {
            _ = text.take_if(|text| number(text).is_some_and(|number| codes.contains(&number)))
        });
        codes
    }
}

/// Whether its digits are all nines, or the end of a machine integer's range, wherever the point is.
fn is_sentinel(value: f64) -> bool {
    let digits = value.abs().to_string().replace('.', "");
    let ends = ["32767", "32768", "65535", "2147483647", "2147483648", "4294967295"];
    value == -127.0
        || value == -128.0
        || ends.contains(&&*digits)
        || (digits.len() > 2 && value.abs() > 100.0 && digits.bytes().all(|digit| digit == b'9'))
}
