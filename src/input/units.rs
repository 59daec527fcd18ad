//! Numbers that come with a unit, which must stay the same for each field.

use foldhash::HashMap;

use crate::engine::{Code, Result};
use crate::network::Input;
use crate::text::{Name, quoted, starts_as_number};

/// The units of ASCII letters that may follow a number with no space. Any other would pass a typo for a number.
const ADJOINING: &str = "A C F Hz K L MW Pa V W Wh bar cm dB dBm g h hPa kHz kPa kW kWh kg km km/h l lux lx m m/s m3 mA mV mbar min ml mm mph ms ppb ppm psi rpm s";
/// Dashboards write these for thousands and millions, so they are units only if the model says so.
const MULTIPLIERS: [&str; 6] = ["k", "K", "M", "G", "Mil", "Bil"];
const LONGEST: usize = 16;

/// The part of a text that looks like a number, and the unit after it, if it has both.
pub fn split_unit(text: &str) -> Option<(&str, &str)> {
    if !starts_as_number(text, &[]) {
        return None;
    }
    let at = text.find(|letter: char| letter.is_alphabetic() || "%‰°℃℉".contains(letter))?;
    let (number, unit) = (text[..at].trim_end(), text[at..].trim_end());
    let is_known = || {
        !unit.starts_with(|first: char| first.is_ascii_alphabetic())
            || ADJOINING.split(' ').any(|known| known == unit)
    };
    (unit.len() <= LONGEST && (number.len() < at || is_known())).then_some((number, unit))
}

pub fn is_multiplier(unit: &str) -> bool {
    MULTIPLIERS.contains(&unit)
}

/// The first unit that each field has had in one stream.
#[derive(Debug, Default)]
pub struct Units(HashMap<Name, Name>);

impl Units {
    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Refuses a unit other than the one that the model names, or else than the first.
    pub(super) fn same(&mut self, input: &Input, field: &Name, unit: &str) -> Result<()> {
        let usual = match input.unit_of(field) {
            Some(stated) => stated,

            None => self.0.entry(field.clone()).or_insert_with(|| unit.into()),
        };
        match usual == unit {
            true => Ok(()),
            false => Err(Code::BadValue.because(format!(
                "{} is in {} here and otherwise in {}, so its numbers are ambiguous; convert them to one unit",
                quoted(field), quoted(unit), quoted(usual)
            ))),
        }
    }

    /// The number in a text that has a unit, if it is one.
    #[cold]
    pub(super) fn number(
        &mut self,
        input: &Input,
        field: &Name,
        text: &str,
    ) -> Result<Option<f64>> {
        let Some((Ok(number), unit)) =
            split_unit(text.trim()).map(|(number, unit)| (number.parse(), unit))
        else {
            return Ok(None);
        };
        if is_multiplier(unit) && input.unit_of(field).is_none() {
            let (unit, field) = (quoted(unit), quoted(field));
            return Err(Code::BadValue.because(format!(
"{unit} after a value of {field} may be a multiplier; send plain numbers or, if it is a unit, set `units.{field} = {unit}` in [input]"
)));
        }
        self.same(input, field, unit).map(|()| Some(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_or_a_date_has_no_unit() {
        for (text, number, unit) in [
            ("20.6 °C", "20.6", "°C"),
            ("-5%", "-5", "%"),
            ("1 234,5kW", "1 234,5", "kW"),
            ("3 µg/m3", "3", "µg/m3"),
        ] {
            assert_eq!(split_unit(text), Some((number, unit)));
        }
        for text in ["12abc", "1O0", "1e5", "2026-01-01T00:00Z", "kW", "12", "- W"] {
            assert_eq!(split_unit(text), None, "{text}");
        }
    }
}
