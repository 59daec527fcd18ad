//! The `[input]` settings: how the fields of a line become an event.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
use smart_default::SmartDefault;

use super::{Fault, Named, Words};
use crate::text::{Name, quoted};

/// Where in a line to find the parts of an event that are not readings.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, SmartDefault, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Input {
    /// Names one of many like things. Several fields are joined by slashes.
    #[default(Words(vec!["key".into()]))]
    pub key: Words,
    /// Holds the event's time. Several fields are joined by spaces.
    #[default(Words(vec!["time".into()]))]
    pub time: Words,
    /// Holds a node's name, beside `value`. Several fields are joined by slashes.
    #[default(Words(vec!["node".into()]))]
    pub node: Words,
    /// Holds that node's reading. Of several fields, the first that the line has is read.
    #[default(Words(vec!["value".into()]))]
    pub value: Words,
    /// Holds a number that rises with each line for a key, so that resent lines can be skipped.
    pub sequence: Option<Name>,
    /// How long after an event the same values for the same key are a repeated packet.
    pub repeats: Option<Name>,
    /// Holds how many observations the event counts for.
    pub weight: Option<Name>,
    /// Holds the time at which a label ends, so that it is the truth for an interval.
    pub until: Option<Name>,
    /// Holds an array of events.
    pub batch: Option<Name>,
    /// Whether the events are SenML records.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub senml: bool,
    /// By field, the values that an event must have, or else be skipped.
    pub only: Option<Named<Words>>,
    /// By field, the values for which an event is skipped.
    pub except: Option<Named<Words>>,
    /// Whether an event that names no node is skipped, in place of being rejected.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skip_unknown: bool,
    /// More words and numbers that mean no reading.
    pub missing: Option<Words>,
    /// By field, the numbers that mean no reading there.
    pub error_codes: Option<Named<Words>>,
    /// By field, the unit that may follow its numbers. No other may.
    pub units: Option<Named<Name>>,
    /// How times are written, in the manner of `strptime`.
    pub time_format: Option<Name>,
    /// The zone of times that name none, in place of the machine's.
    pub time_zone: Option<Name>,
}

impl Input {
    /// The words and numbers that mean no reading in a field.
    pub(crate) fn missing_in(&self, field: &str) -> impl Iterator<Item = &Name> + Clone {
        self.missing.iter().chain(self.codes_of(field)).flat_map(|words| &words.0)
    }

    pub(super) fn codes_of(&self, field: &str) -> Option<&Words> {
        self.error_codes.as_ref()?.0.iter().find(|(name, _)| name == field).map(|(_, codes)| codes)
    }

    pub(crate) fn unit_of(&self, field: &str) -> Option<&Name> {
        self.units.as_ref()?.0.iter().find(|(name, _)| name == field).map(|(_, unit)| unit)
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        let mut fields = Vec::new();
        let Input { key, time, node, value, .. } = self;
        for (role, words) in [("key", key), ("time", time), ("node", node), ("value", value)] {
            if words.0.is_empty() {
                return Err(Fault::new(&["input", role], "needs at least one field"));
            }
            fields.extend(words.0.iter().map(|field| (role, field)));
        }
        for (role, field) in [
            ("sequence", &self.sequence),
            ("weight", &self.weight),
            ("until", &self.until),
            ("batch", &self.batch),
        ] {
            fields.extend(field.iter().map(|field| (role, field)));
        }
        for &(role, field) in &fields {
            let uses = fields.iter().filter(|(_, other)| *other == field).count();
            if field != role && (field == "op" || uses > 1) {
                let message = format!("{} already has another meaning in an event", quoted(field));
                return Err(Fault::new(&["input", role], message));
            }
        }
        Ok(())
    }
}
