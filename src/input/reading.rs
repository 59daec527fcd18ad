//! From a field's value to a reading.

use std::fmt;

use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::units::Units;
use super::value::{Value, cause};
use crate::engine::{Code, Evidence, Rejection, Result};
use crate::network::expression::{self, Field, NONE};
use crate::network::{Domain, Mismatch, Network, Node, NodeId, Reading, is_no_reading};
use crate::text::{Name, quoted};

/// What one stream's readings share.
#[derive(Debug, Default)]
pub struct Scratch {
    pub(super) likelihood: Vec<f64>,
    pub(super) units: Units,
}

/// The field that a node, or an expression, reads.
pub(super) fn field_of(network: &Network, id: NodeId) -> &Name {
    match id.field() {
        Some(field) => &network.program.fields[field].path,
        None => network.field(id).unwrap_or(&network[id].name),
    }
}

pub fn node(network: &Network, name: &str) -> Result<NodeId> {
    network.id(name).ok_or_else(|| Code::UnknownNode.because(network.no_such_node(name)))
}

/// The nodes of these names, each once, or `None` if there are none.
pub fn nodes(network: &Network, names: Vec<impl AsRef<str>>) -> Result<Option<Vec<NodeId>>> {
    let nodes = names.iter().map(|name| node(network, name.as_ref()));
    let (mut nodes, mut seen) =
        (nodes.collect::<Result<Vec<_>, _>>()?, foldhash::HashSet::default());
    nodes.retain(|&node| seen.insert(node));
    Ok(Some(nodes).filter(|nodes| !nodes.is_empty()))
}

#[inline(always)]
pub fn read(
    network: &Network,
    id: NodeId,
    value: Value,
    evidence: &mut Evidence,
    Scratch { likelihood, units }: &mut Scratch,
) -> Result<()> {
    if let Some(field) = id.field() {
        return read_field(network, &network.program.fields[field], value, evidence, units);
    }
    let node = &network[id];
    let mut reading = match value {
        Value::Json(raw) if matches!(raw.as_bytes()[0], b'-' | b'0'..=b'9') => {
            read_number(&node.domain, raw)
        }
        Value::Json(raw) if raw.starts_with(['[', '{']) => {
            read_likelihood(node, raw, likelihood)?;
            evidence.likelihood(id, likelihood);
            return Ok(());
        }
        _ => match value.text()? {
            Some(text) => node.domain.text_reading(&text),
            None => Ok(Reading::Absent),
        },
    };
    if reading == Err(Mismatch::Unknown)
        && node.domain.reads_numbers()
        && let Some(number) = units.number(
            &network.input,
            field_of(network, id),
            &value.text()?.unwrap_or_default(),
        )?
    {
        reading = node.domain.number_reading(number);
    }
    match (reading, node.otherwise) {
        (Ok(Reading::Absent), _) => evidence.absent(id),
        (Ok(Reading::State(state)), _) => evidence.state(id, state),
        (Ok(Reading::Measurement(number)), _) => evidence.number(id, number),
        (Err(Mismatch::Unknown), Some(state)) => evidence.state(id, state as usize),
        (Err(mismatch), _) => {
            return Err(unreadable(node, &value.text()?.unwrap_or_default(), mismatch));
        }
    };
    Ok(())
}

/// Reads a field that only expressions use.
fn read_field(
    network: &Network,
    field: &Field,
    value: Value,
    evidence: &mut Evidence,
    units: &mut Units,
) -> Result<()> {
    let text = value.text()?.unwrap_or_default();
    let (word, missing) = (text.trim(), network.input.missing_in(&field.path));
    let number = match word.parse::<f64>() {
        Err(_) if field.needs_number || network.input.unit_of(&field.path).is_some() => {
            units.number(&network.input, &field.path, word)?
        }
        number => number.ok(),
    };
    let is_missing = |other: &Name| {
        other.eq_ignore_ascii_case(word) || number.is_some() && other.parse().ok() == number
    };
    let datum = match number {
        _ if missing.clone().any(is_missing) => NONE,
        Some(number) if number.is_finite() => number,
        _ if is_no_reading(word) => NONE,
        None if word.eq_ignore_ascii_case("true") || word.eq_ignore_ascii_case("false") => {
            f64::from(word.len() == 4)
        }
        None if !field.needs_number && !value.raw().starts_with(['[', '{']) => {
            expression::text(word)
        }
        _ => {
            let (word, path, reader) = (quoted(word), quoted(&field.path), quoted(&field.reader));
            return Err(Code::BadValue.because(format!("{word} in {path} is not a finite number, which the expression of {reader} needs; send one, or null")));
        }
    };
    evidence.number(field.id, datum);
    Ok(())
}

#[inline(always)]
fn read_number(domain: &Domain, raw: &str) -> Result<Reading, Mismatch> {
    // The spelling comes first, since long ids that differ can be the same `f64`.
    match (!domain.reads_numbers()).then(|| domain.state(raw)).flatten() {
        Some(state) => Ok(Reading::State(state)),
        None => domain.number_reading(raw.parse().map_err(|_| Mismatch::Unknown)?),
    }
}

#[cold]
fn unreadable(node: &Node, value: &str, mismatch: Mismatch) -> Rejection {
    let (name, shown) = (quoted(&node.name), quoted(value));
    if mismatch == Mismatch::Infinite {
        let message = format!("{shown} for {name} is infinite; send a finite number, or null");
        return Code::BadValue.because(message);
    }
    if node.is_normal() {
        return Code::BadValue.because(format!(
            "{shown} is not a number, and {name} is a normal node; send one, or null"
        ));
    }
    let remedy = match (node.domain.edges(), value.parse::<f64>()) {
        ([], Ok(_)) => {
            ". A measurement needs `edges` on the node, and a confidence is sent as a likelihood \
             for every state, such as [0.8, 0.2]"
        }
        ([_, ..], Err(_)) => ", or send a number",
        _ => "",
    };
    let hint = node.domain.hint(value);
    Code::UnknownState.because(format!("{shown} is not a state of {name}; {hint}{remedy}"))
}

fn read_likelihood(node: &Node, raw: &str, likelihood: &mut Vec<f64>) -> Result<()> {
    if node.is_normal() {
        return Err(unreadable(node, raw, Mismatch::Unknown));
    }
    if raw.starts_with('[') && !node.domain.edges().is_empty() {
        return Err(Code::BadValue.because(format!(
            "{} reads measurements, so an array looks like several samples; send one number, or \
             a likelihood as an object by state",
            quoted(&node.name)
        )));
    }
    likelihood.clear();
    let mut unknown = None;
    let visitor = Likelihood { node, likelihood, unknown: &mut unknown };
    serde_json::Deserializer::from_str(raw).deserialize_any(visitor).map_err(|error| {
        unknown.unwrap_or_else(|| {
            let (name, cause) = (quoted(&node.name), cause(&error));
            Code::BadValue
                .because(format!("the likelihood for {name} takes finite numbers: {cause}"))
        })
    })
}

struct Likelihood<'a> {
    node: &'a Node,
    likelihood: &'a mut Vec<f64>,
    unknown: &'a mut Option<Rejection>,
}

impl<'de> Visitor<'de> for Likelihood<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a likelihood")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(number) = items.next_element()? {
            self.likelihood.push(number);
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.likelihood.resize(self.node.width(), 0.0);
        while let Some(name) = map.next_key::<&RawValue>()? {
            let name = Value::Json(name.get()).text().ok().flatten().unwrap_or_default();
            let Some(state) = self.node.domain.state_named(&name) else {
                let (node, hint) = (quoted(&self.node.name), self.node.domain.hint(&name));
                let message = format!(
                    "an object is a likelihood by state, and {} is not a state of {node}; {hint}",
                    quoted(&name)
                );
                *self.unknown = Some(Code::UnknownState.because(message));
                return Err(serde::de::Error::custom("unknown state"));
            };
            self.likelihood[state] = map.next_value()?;
        }
        Ok(())
    }
}
