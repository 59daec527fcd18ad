//! Reading a record's cells as readings, and as the parts of an envelope.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use smallvec::{SmallVec, smallvec};

use super::{Cell, Mapping, Record, Scratch, Slot, Value, reading};
use crate::engine::{Code, Evidence, Rejection, Result, Span};
use crate::network::{Named, Nanos, Network};
use crate::text::listing;

const SKIP_HINT: &str = ". To pass over such events, set `skip_unknown = true` in [input]";

/// What a record is read with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub network: &'a Network,
    pub mapping: &'a Mapping,
    /// What its cells point into, and the part of that which is JSON, if any.
    pub text: &'a str,
    pub json: &'a str,
    /// When it came, which relative times count from.
    pub arrival: Nanos,
}

impl<'a> Context<'a> {
    #[inline(always)]
    pub(super) fn read_all(
        &self,
        record: &Record,
        evidence: &mut Evidence,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let mut any = false;
        for &(node, segment, cell) in &record.readings {
            let (part, mut value);
            value = cell.of(self.text);
            if segment.is_some() && value != Value::Null {
                part = value.part(segment)?;
                let Some(part) = &part else { continue };
                value = Value::Text(part);
            }
            reading::read(self.network, node, value, evidence, scratch)?;
            any = true;
        }
        Ok(any)
    }

    /// The same without the values that a later one replaces, whose faults do not count.
    #[cold]
    pub(super) fn read_last(
        &self,
        record: &mut Record,
        evidence: &mut Evidence,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let last = foldhash::HashMap::from_iter(
            record.readings.iter().map(|&(node, _, cell)| (node, cell)),
        );
        record.readings.retain(|(node, _, cell)| last[node] == *cell);
        evidence.discard();
        self.read_all(record, evidence, scratch)
    }

    /// Reads a value for the nodes that answer to `name`, and says whether there are any.
    pub(super) fn read_named(
        &self,
        (name, unit): (&str, Option<&str>),
        value: Value,
        evidence: &mut Evidence,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let network = self.network;
        let find = |name: &str| {
            self.mapping
                .named
                .get(name)
                .map(|nodes| SmallVec::from_slice(nodes))
                .or_else(|| Some(smallvec![network.id(name)?]))
        };
        // The levels of a topic, such as sensor/door, are the parts of an entity's name.
        let dotted = || name.contains('/').then(|| find(&name.replace('/', "."))).flatten();
        let in_unit = unit.and_then(|unit| find(&format!("{name}/{unit}")));
        let nodes: SmallVec<[_; 2]> =
            in_unit.or_else(|| find(name)).or_else(dotted).unwrap_or_default();
        for (unit, &node) in itertools::iproduct!(unit, &nodes) {
            scratch.units.same(&network.input, reading::field_of(network, node), unit)?;
        }
        nodes
            .iter()
            .try_for_each(|&node| reading::read(network, node, value, evidence, scratch))?;
        match nodes.is_empty() && !network.input.skip_unknown {
            true => Err(Code::UnknownNode.because(network.no_such_node(name) + SKIP_HINT)),
            false => Ok(!nodes.is_empty()),
        }
    }

    /// Reads the labels that have a `field`, which may stand beside `node` and `value`, and leaves the rest.
    #[inline(never)]
    pub(super) fn read_labels(&self, record: &mut Record, evidence: &mut Evidence) -> Result<bool> {
        let network = self.network;
        record.readings.retain(|&(id, ..)| {
            id.field().is_none() && network[id].label && network.field(id).is_some()
        });
        self.read_all(record, evidence, &mut Scratch::default())
    }

    /// The text in a slot, unless it is absent or null.
    #[inline(always)]
    pub(super) fn text_of(&self, record: &Record, slot: Slot) -> Result<Option<Cow<'a, str>>> {
        match (record.slot(slot.index), slot.segment) {
            (Cell::Quoted(start, end), None) => {
                Ok(Some(self.text[start as usize + 1..end as usize - 1].into()))
            }
            (cell, segment) => cell.of(self.text).part(segment),
        }
    }

    /// The texts in some slots with `glue` between them, unless there are none. A missing part
    /// leaves a gap, so that the others keep their places.
    #[inline(always)]
    pub(super) fn joined<'s>(
        &self,
        record: &Record,
        slots: &[Slot],
        glue: char,
        buffer: &'s mut String,
    ) -> Result<Option<Cow<'s, str>>>
    where
        'a: 's,
    {
        match slots {
            [] => Ok(None),
            [slot] => self.text_of(record, *slot),
            _ => Ok(self.join(record, slots, glue, buffer)?.then_some(Cow::Borrowed(buffer))),
        }
    }

    fn join(
        &self,
        record: &Record,
        slots: &[Slot],
        glue: char,
        buffer: &mut String,
    ) -> Result<bool> {
        buffer.clear();
        let mut any = false;
        for &slot in slots {
            let text = self.text_of(record, slot)?;
            any |= text.is_some();
            buffer.extend([&*text.unwrap_or_default(), glue.encode_utf8(&mut [0; 4])]);
        }
        buffer.pop();
        Ok(any)
    }

    #[inline(always)]
    pub(super) fn number<T>(
        &self,
        record: &Record,
        slots: &[Slot],
        read: fn(&str) -> Result<T>,
    ) -> Result<Option<T>> {
        let Some(&slot) = slots.first() else { return Ok(None) };
        self.text_of(record, slot)?.map(|text| read(&text)).transpose()
    }

    /// Keeps the time as it came, or as a JSON string if it did not come as one value of JSON.
    #[inline(always)]
    pub(super) fn echo(
        &self,
        record: &Record,
        buffer: &mut String,
        kept: &mut String,
    ) -> Result<Span> {
        if let [Slot { index, segment: None }] = *self.mapping.time
            && let Value::Json(raw) = record.slot(index).of(self.text)
        {
            return Ok(keep(kept, raw));
        }
        let time = self.joined(record, &self.mapping.time, ' ', buffer)?;
        Ok(time
            .map_or(Span::default(), |time| keep(kept, &serde_json::Value::from(time).to_string())))
    }

    #[cold]
    pub(super) fn no_reading(&self) -> Rejection {
        let (network, input) = (self.network, &self.network.input);
        let is_flat = self.mapping.named.is_empty()
            && network.program.is_empty()
            && !self.mapping.root.batch
            && !input.node.0.iter().chain(&input.value.0).any(|path| path.contains(['.', '[']));
        let fields = serde_json::from_str::<Named<IgnoredAny>>(self.json).ok().filter(|_| is_flat);
        let (node, value) = (listing(input.node.0.iter()), listing(input.value.0.iter()));
        let Some(Named(fields)) = fields else {
            let fields = listing(Vec::from_iter(network.read_fields()).into_iter());
            return Code::UnknownNode.because(format!(
                "the event has none of the fields that nodes read ({fields}), nor both {node} and {value}{SKIP_HINT}"
            ));
        };
        let names = fields.iter().map(|(name, _)| name.as_str());
        let hint = network.node_hint(names.clone().take(8));
        Code::UnknownNode.because(
            match names.clone().any(|name| input.node == *name || input.value == *name) {
                true => format!("a single reading needs both {node} and {value}"),
                false if fields.is_empty() => format!("the event is empty; {hint}"),
                false => format!("no node is named in the fields {}; {hint}", listing(names)),
            },
        )
    }
}

/// Appends some text, and returns its place.
#[inline(always)]
pub fn keep(kept: &mut String, text: &str) -> Span {
    kept.push_str(text);
    Span::new(kept.len() - text.len(), kept.len())
}
