//! A log with one sensor a line, as a field for each sensor.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Guesses;
use super::sample::{Field, flatten, path};
use crate::text::Name;

const NODE_NAMES: &str = "entityid entity node sensor sensorname field metric variable tag tagname parameter signal item name topic measurement channel";
const VALUE_NAMES: &str = "value state val reading payload";

const MOST_ENTITIES: usize = 5000;
/// How many of each one's values are kept. The label's may be more, so that none of its states is missed.
const MOST_VALUES: usize = 400;

/// The paths of the two fields that make a reading, and an even sample of each sensor's values.
pub struct Entities {
    pub(super) node: String,
    pub(super) value: String,
    label: Option<String>,
    /// Each with how many it has had.
    values: BTreeMap<Name, (usize, Vec<Option<Name>>)>,
}

impl Entities {
    /// `None` unless the rows have that shape.
    pub fn of(fields: &[Field], guesses: &Guesses) -> Result<Option<Self>> {
        let is = |field: &Field, flag: &Option<String>| flag.as_ref() == Some(&field.name);
        let has_role = |field: &Field| {
            [&guesses.label, &guesses.key, &guesses.time].into_iter().any(|flag| is(field, flag))
        };
        let free = || {
            fields.iter().filter(|field| !has_role(field) && !guesses.ignore.contains(&field.name))
        };
        let by_name = |flag: &Option<String>, names: &str, fits: &dyn Fn(&Field) -> bool| match flag
        {
            Some(_) => fields.iter().find(|field| is(field, flag)),
            // Of a change's old and new states, the new one is the reading.
            None => names.split(' ').find_map(|name| {
                free().find(|field| {
                    field.is_named(name) && !field.name.contains("old_") && fits(field)
                })
            }),
        };
        let repeats = |field: &Field| {
            let (present, distinct) = (
                field.values.iter().flatten().count(),
                field.values.iter().flatten().unique().count(),
            );
            distinct > 1 && distinct * 2 <= present
        };
        let outside = guesses
            .label
            .as_deref()
            .filter(|label| fields.iter().all(|field| field.name != *label));
        let has_label = |field: &&Field| {
            field.values.iter().flatten().any(|value| Some(value.as_str()) == outside)
        };
        let named = by_name(&guesses.node, NODE_NAMES, &repeats);
        let node = free().filter(|_| guesses.node.is_none()).find(has_label).or(named);
        let beside =
            |field: &Field| node.is_some_and(|node| node.path != field.path && node.meets(field));
        let others = || {
            free().filter(|field| {
                beside(field)
                    && matches!(
                        guesses.kind(field),
                        super::column::Kind::Numbers(_) | super::column::Kind::Category(_)
                    )
            })
        };
        let value = by_name(&guesses.value, VALUE_NAMES, &beside).or_else(|| {
            others().exactly_one().ok().filter(|_| outside.is_some() || guesses.node.is_some())
        });
        let is_stated =
            guesses.value.is_some() || guesses.node.as_ref().is_some_and(|node| node != "none");
        ensure!(
            !is_stated || value.is_some() && node.is_some(),
            "a log with one sensor a line needs both --node and --value, each naming a field"
        );
        // A table whose rows hold other measurements only happens to have such names.
        let measurements = others().filter(|field| {
            matches!(guesses.kind(field), super::column::Kind::Numbers(_))
                && !field.name.contains('.')
                && !field.is_named(VALUE_NAMES)
// InfluxDB numbers its series so.
&& field.name != "table"
        });
        let is_table = !is_stated && outside.is_none() && measurements.count() > 0;
        let new = |(node, value): (&Field, &Field)| Self {
            node: node.path.clone(),
            value: value.path.clone(),
            label: guesses.label.clone(),
            values: BTreeMap::new(),
        };
        Ok(node.zip(value).filter(|_| !is_table).map(new))
    }

    /// Takes the next row, as JSON.
    pub fn add(&mut self, row: &str) {
        let (row, mut found) = (row.parse().unwrap_or_default(), [None, None]);
        flatten(&row, &mut Vec::new(), &mut |steps, text| {
            let path = path(steps);
            if let Some(at) = [&self.node, &self.value].iter().position(|wanted| **wanted == path) {
                found[at] = text;
            }
        });
        let [Some(node), value] = found else { return };
        if self.values.len() < MOST_ENTITIES
            || self.values.contains_key(&node)
            || self.label.as_deref() == Some(&node)
        {
            let room = MOST_VALUES * if self.label.as_deref() == Some(&node) { 256 } else { 1 };
            let (seen, values) = self.values.entry(node).or_default();
            // The step between those that are kept doubles whenever they fill their room.
            if value.is_some() && seen.is_multiple_of((*seen / room + 1).next_power_of_two()) {
                if values.len() == room {
                    *values = values.drain(..).step_by(2).collect();
                }
                values.push(value.clone());
            }
            *seen += usize::from(value.is_some());
        }
    }

    pub(super) fn fields(self) -> Vec<Field> {
        let field = |(name, (_, values)): (Name, _)| Field {
            path: name.to_string(),
            name: name.into(),
            values,
        };
        self.values.into_iter().map(field).collect()
    }
}
