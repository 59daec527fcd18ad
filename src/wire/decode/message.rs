//! From a broker's message to a record: its payload, with what its topic says.

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::lines::{RAISE_IT, too_large};
use super::walk::Walker;
use crate::engine::{Code, Result};
use crate::input::{Branch, Cell, Context, Record, Slot, Target, steps};
use crate::network::Named;
use crate::service::Delivery;
use crate::text::{Name, quoted};

#[derive(Clone, Debug)]
pub struct Message<'a> {
    pub topic: &'a str,
    /// What levels of the topic name. The key is in place of any that the payload has.
    pub key: Option<Name>,
    pub node: Option<Name>,
    pub payload: &'a [u8],
    /// Only if the broker would deliver it again.
    pub delivery: Option<Delivery>,
    pub retained: bool,
}

/// What is kept of the message that a line came in. That line's text is the topic, then any node,
/// then one value of the payload.
#[derive(Clone, Debug)]
pub struct Origin {
    pub key: Option<Name>,
    pub delivery: Option<Delivery>,
    pub retained: bool,
    topic_end: usize,
    node_end: Option<usize>,
    is_json: bool,
}

impl Message<'_> {
    /// Shows each line in it: one, or one for each of several JSON objects.
    pub(super) fn lines(&self, limit: usize, mut show: impl FnMut(Origin, Result<&str>)) {
        let (topic, node) = (self.topic, self.node.as_deref().unwrap_or_default());
        let origin = |is_json| Origin {
            key: self.key.clone(),
            delivery: self.delivery,
            retained: self.retained,
            topic_end: topic.len(),
            node_end: self.node.as_ref().map(|_| topic.len() + node.len()),
            is_json,
        };
        if self.payload.len() > limit {
            return show(origin(false), Err(too_large(limit, RAISE_IT)));
        }
        let Ok(text) = str::from_utf8(self.payload) else {
            return show(origin(false), Err(Code::BadJson.because("the payload is not UTF-8")));
        };
        let text = text.trim_start_matches('\u{feff}').trim();
        let values: Result<Vec<&RawValue>, _> =
            serde_json::Deserializer::from_str(text).into_iter().collect();
        let values = values.unwrap_or_default();
        // An echoed field must not break its reply's line.
        let mut json = |json: &str| {
            show(origin(true), Ok(&[topic, node, &json.replace(['\n', '\r'], " ")].concat()))
        };
        match (values.len(), text.starts_with('{')) {
            (1, _) | (2.., true) => values.iter().for_each(|value| json(value.get())),
            // The parser says what is wrong with it.
            (0, true) => json(text),
            _ => show(origin(false), Ok(&[topic, node, text].concat())),
        }
    }
}

impl Origin {
    pub(in crate::wire) fn topic<'a>(&self, text: &'a str) -> Option<&'a str> {
        text.get(..self.topic_end)
    }

    /// The part of its line's text that is JSON.
    pub(super) fn json<'a>(&self, text: &'a str) -> &'a str {
        if self.is_json { &text[self.node_end.unwrap_or(self.topic_end)..] } else { "" }
    }

    /// Fills `record`, and says whether it is worth reading. A model may read `topic` and `payload`,
    /// as it would those that `mosquitto_sub -F %J` writes.
    pub(super) fn read(
        &self,
        context: &Context,
        walker: &mut Walker,
        record: &mut Record,
    ) -> Result<bool> {
        let Context { network, mapping, text, json, .. } = *context;
        let at = self.node_end.unwrap_or(self.topic_end)..text.len();
        let payload = if self.is_json { Cell::json(at.clone()) } else { Cell::text(at.clone()) };
        let mut node = self.node_end.map(|end| self.topic_end..end);
        let branch = |name| mapping.root.fields.get(name);
        let put = |record: &mut Record, slots: &[Slot], cell| {
            slots.iter().take(1).for_each(|slot| record.put(Target::Slot(slot.index), cell))
        };
        let has = |wanted: &str| {
            let fields = serde_json::from_str::<Named<IgnoredAny>>(json);
            fields.is_ok_and(|Named(fields)| fields.iter().any(|(field, _)| field == wanted))
        };
        let has_value = || has(steps(&network.input.value.0[0]).first().map_or("", |step| step));

        match (branch("payload"), node.clone()) {
            (Some(branch), _) if self.is_json => walker.walk(context, Some(branch), record)?,
            (Some(branch), _) => {
                branch.targets.iter().for_each(|&target| record.put(target, payload))
            }
            (None, None) if json.starts_with(['{', '[']) => walker.walk(context, None, record)?,
            (None, Some(_)) if json.starts_with('{') && has_value() => {
                walker.walk(context, None, record)?
            }
            (None, Some(name)) if json.starts_with('{') && has(&text[name.clone()]) => {
                node = None;
                walker.walk(context, None, record)?;
            }
            (None, None) if steps(&network.input.node.0[0]) != ["topic"] => {
                return match network.input.skip_unknown || at.is_empty() {
                    true => Ok(false),
                    false => Err(Code::UnknownNode.because(format!(
                        "the payload {} is a bare value, so its topic filter needs a {{node}} level",
                        quoted(&text[at])
                    ))),
                };
            }
            _ => {
                // Only what starts as an object has not yet been found to be JSON.
                json.starts_with('{')
                    .then(|| walker.walk(context, Some(&Branch::default()), record))
                    .transpose()?;
                put(record, &mapping.value, payload);
            }
        }
        // What the topic says comes last, so that the payload cannot override it.
        node.into_iter().for_each(|name| put(record, &mapping.node, Cell::text(name)));
        let targets = branch("topic").into_iter().flat_map(|branch| &branch.targets);
        targets.for_each(|&target| record.put(target, Cell::text(0..self.topic_end)));
        Ok(true)
    }
}
