//! The one place that says what a record's envelope and values mean.

use std::hash::BuildHasher;

use super::senml::Pack;
use super::time::{Times, argument_time};
use super::value::{self, Value};
use super::{Cell, Context, Mapping, Record, Scratch, Target, keep};
use crate::engine::{Code, Evidence, Result, Span};
use crate::network::Nanos;

/// The most events that one record may hold.
const MAX_BATCH_EVENTS: usize = 10_000;
/// The longest value that the events of a batch may share. Each of them reads or echoes it, so a
/// long one would multiply the cost of its line.
const MAX_SHARED_BYTES: usize = 1024;

/// All that a request has besides its readings. The spans are in the text that was kept for it.
#[derive(Clone, Copy, Debug, smart_default::SmartDefault)]
pub struct Envelope {
    pub key: Option<Span>,
    /// Its time as JSON, for its reply to echo, or empty.
    pub echo: Span,
    pub time: Option<Nanos>,
    pub until: Option<Nanos>,
    #[default(1.0)]
    pub weight: f64,
    pub sequence: Option<u64>,
}

/// Where events go: their values, and the text of their keys and echoes.
pub struct Sink<'a> {
    pub evidence: &'a mut Evidence,
    pub kept: &'a mut String,
}

/// An event, or `None` if the model has no interest in it.
pub type Interpreted = Result<Option<Span>>;

#[derive(Debug, Default)]
pub struct Interpreter {
    /// Some record had readings in fields of their own, as well as `node` and `value`.
    pub overshadowed: bool,
    /// Why the first time that was taken as none could not be read.
    pub unread_time: Option<String>,
    joined: String,
    name: String,
    scratch: Scratch,
    times: Times,
    ends: Times,
    inner: Record,
}

impl Interpreter {
    /// Makes the next times depend on no earlier ones.
    pub fn restart(&mut self) {
        self.times.restart();
        self.ends.restart();
        self.scratch.units.clear();
    }

    /// Gives back the memory that earlier records took.
    pub fn shrink(&mut self) {
        (self.joined, self.name, self.scratch.likelihood, self.inner) = Default::default();
    }

    /// Reads a record that is one event, and fills in its envelope.
    #[inline(always)]
    pub fn event(
        &mut self,
        context: &Context,
        record: &mut Record,
        sink: &mut Sink,
        envelope: &mut Envelope,
    ) -> Interpreted {
        let Mapping { only, senml, .. } = context.mapping;
        let read = match record.slots().is_empty() && only.is_empty() && senml.is_none() {
            true => self.read_fields(context, record, sink.evidence),
            false => self.with_envelope(context, record, &mut Pack::default(), sink, envelope),
        };
        finish(read, sink.evidence)
    }

    /// Reads each event of a record that holds a batch, unless it is refused as a whole.
    pub fn batch(
        &mut self,
        context: &Context,
        record: &mut Record,
        sink: &mut Sink,
        mut take: impl FnMut(Interpreted, Envelope),
    ) -> Result<()> {
        if record.ends.len() > MAX_BATCH_EVENTS {
            return Err(Code::TooLarge.because(format!(
                "the batch has {} events, and the limit is {MAX_BATCH_EVENTS}",
                record.ends.len()
            )));
        }
        check_shared(record.slots().iter().map(|cell| cell.of(context.text)))?;
        // Under one number, a key's second event would pass for a resent first.
        let numbered = context.mapping.sequence.iter();
        numbered.for_each(|slot| record.put(Target::Slot(slot.index), Cell::Absent));
        let (mut inner, mut pack) = (std::mem::take(&mut self.inner), Pack::default());
        for index in 0..record.ends.len() {
            inner.become_event(record, index);
            let mut envelope = Envelope::default();
            let read = match inner.slot(Mapping::OP) {
                Cell::Absent => {
                    self.with_envelope(context, &mut inner, &mut pack, sink, &mut envelope)
                }
                _ => Err(Code::BadOp.because("an operation needs a line of its own, not a batch")),
            };
            take(finish(read, sink.evidence), envelope);
        }
        self.inner = inner;
        Ok(())
    }

    /// The envelope of an operation, whose key is among its arguments and whose time is only echoed.
    pub fn operation(
        &mut self,
        context: &Context,
        record: &Record,
        key: Value,
        kept: &mut String,
    ) -> Result<Envelope> {
        Ok(Envelope {
            key: key.key()?.map(|key| keep(kept, &key)),
            echo: context.echo(record, &mut self.joined, kept)?,
            time: context
                .joined(record, &context.mapping.time, ' ', &mut self.joined)?
                .and_then(|time| argument_time(&context.network.input, &time).ok()),
            sequence: context.number(record, &context.mapping.sequence, value::sequence)?,
            ..Envelope::default()
        })
    }

    fn with_envelope<'a>(
        &mut self,
        context: &Context<'a>,
        record: &mut Record,
        pack: &mut Pack<'a>,
        Sink { evidence, kept }: &mut Sink,
        envelope: &mut Envelope,
    ) -> Result<bool> {
        let Context { network, mapping, text, .. } = *context;
        if let Some(first) = mapping.senml {
            pack.advance(std::array::from_fn(|field| record.slot(first + field).of(text)))?;
        }
        for (slot, values, passes) in &mapping.only {
            if context.text_of(record, *slot)?.is_some_and(|text| values.contains(&*text))
                != *passes
            {
                return Ok(false);
            }
        }
        let is_read = if mapping.senml.is_some() {
            check_shared(pack.bases())?;
            let ((device, name), sum) = (pack.names(&mut self.name)?, &mut zmij::Buffer::new());
            envelope.key = Some(keep(kept, device)).filter(|key| !key.is_empty());
            match pack.value(sum)? {
                Value::Absent => false,
                value => context.read_named(
                    (name, pack.unit()?.as_deref()),
                    value,
                    evidence,
                    &mut self.scratch,
                )?,
            }
        } else if let Some(slot) =
            mapping.value.iter().find(|slot| record.slot(slot.index) != Cell::Absent)
            && let Some(name) = context.joined(record, &mapping.node, '/', &mut self.name)?
            && let part = slot.segment.map(|_| context.text_of(record, *slot)).transpose()?
            && part != Some(None)
        {
            let others = record.readings.len();
            let has_label = others > 0 && context.read_labels(record, evidence)?;
            self.overshadowed |= record.readings.len() < others;
            let part = part.as_ref().and_then(Option::as_deref);
            let value = part.map_or(record.slot(slot.index).of(text), Value::Text);
            context.read_named((&name, None), value, evidence, &mut self.scratch)? || has_label
        } else {
            self.read_fields(context, record, evidence)?
        };
        if !is_read {
            return Ok(false);
        }

        mapping.key.iter().try_for_each(|slot| record.slot(slot.index).of(text).check_plain())?;
        let key = context.joined(record, &mapping.key, '/', &mut self.joined)?;
        envelope.key = key.map(|key| keep(kept, &key)).or(envelope.key);
        envelope.key.map_or(Ok(()), |key| value::check_key(&kept[key.range()]))?;
        envelope.echo = context.echo(record, &mut self.joined, kept)?;
        let series = || {
            let key = envelope.key.map(|key| &kept[key.range()]);
            foldhash::fast::FixedState::default().hash_one((key, evidence.first_open()))
        };
        if let Some(time) = context.joined(record, &mapping.time, ' ', &mut self.joined)? {
            envelope.time = match self.times.read(&network.input, &time, context.arrival, series) {
                // A model with no duration can do without.
                Err(why) if !network.reads_time() && mapping.until.is_empty() => {
                    self.unread_time.get_or_insert(why.message);
                    None
                }
                time => time?,
            };
        }
        if let Some(until) = context.joined(record, &mapping.until, ' ', &mut self.joined)? {
            envelope.until = self.ends.read(&network.input, &until, context.arrival, || 0)?;
        }
        // A SenML record's time is a sum, so the reply gives that in place of either part.
        match mapping.senml.map_or(Ok(None), |_| pack.stamp(context.arrival)) {
            Ok(Some(time)) => {
                envelope.time = Some(time);
                envelope.echo = match (time / 1_000_000_000, time % 1_000_000_000) {
                    (seconds, 0) => keep(kept, itoa::Buffer::new().format(seconds)),
                    (seconds, rest) => {
                        keep(kept, zmij::Buffer::new().format(seconds as f64 + rest as f64 / 1e9))
                    }
                };
            }
            Err(rejection) if network.reads_time() => return Err(rejection),
            Ok(None) | Err(_) => {}
        }
        envelope.weight = context.number(record, &mapping.weight, value::weight)?.unwrap_or(1.0);
        envelope.sequence = context.number(record, &mapping.sequence, value::sequence)?;
        Ok(true)
    }

    /// Reads the fields that belong to nodes, and says whether there are any.
    #[inline(always)]
    fn read_fields(
        &mut self,
        context: &Context,
        record: &mut Record,
        evidence: &mut Evidence,
    ) -> Result<bool> {
        let any = match context.read_all(record, evidence, &mut self.scratch) {
            Ok(any) => any,
            Err(_) => context.read_last(record, evidence, &mut self.scratch)?,
        };
        if any || context.network.input.skip_unknown { Ok(any) } else { Err(context.no_reading()) }
    }
}

#[inline(always)]
fn finish(read: Result<bool>, evidence: &mut Evidence) -> Interpreted {
    Ok(read.inspect_err(|_| evidence.discard())?.then(|| evidence.finish()))
}

fn check_shared<'a>(values: impl IntoIterator<Item = Value<'a>>) -> Result<()> {
    match values.into_iter().all(|value| value.raw().len() <= MAX_SHARED_BYTES) {
        true => Ok(()),
        false => Err(Code::TooLarge.because(format!(
            "a value that the events of a batch share may have {MAX_SHARED_BYTES} bytes at most"
        ))),
    }
}
