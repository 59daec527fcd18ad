//! From a line, a row or a message to the requests that it holds.

use super::message::Message;
use super::walk::Walker;
use super::{Lines, operation, without_nan};
use crate::engine::{Code, Rejection, Result, Span};
use crate::input::{Cell, Context, Envelope, Interpreter, Mapping, Record, Sink, check_key, keep};
use crate::network::Network;
use crate::wire::Batch;
use crate::wire::line::{Action, Line, Place};

#[derive(Debug, Default)]
pub struct Parser {
    /// A table puts each row here.
    pub(super) record: Record,
    walker: Walker,
    interpreter: Interpreter,
}

pub type Model<'a> = (&'a Network, &'a Mapping);

impl Parser {
    /// Moves whole lines into `batch` until it is full or they run out.
    pub(super) fn fill(&mut self, batch: &mut Batch, lines: &mut Lines) {
        let schema = batch.parsed_with.clone();
        let model = (&*schema.network, &schema.mapping);
        while !batch.is_full() {
            // Checking and copying short lines one at a time would take longer than parsing them.
            if let Some((run, plain)) = lines.plain_run(2 * batch.bounds.requests) {
                let kept = keep(&mut batch.text, run).range().start;
                for (number, range) in plain {
                    let place = Span::new(kept + range.start, kept + range.end);
                    self.add_kept(model, batch, number, &run[range], place);
                }
                continue;
            }
            let Some((number, bytes)) = lines.next_line() else { return };
            let line = bytes.and_then(|bytes| str::from_utf8(bytes).map_err(not_utf8));
            self.add(model, batch, number, line);
        }
    }

    pub(super) fn shrink(&mut self) {
        self.record = Record::default();
        self.interpreter.shrink();
    }

    pub(super) fn restart(&mut self) {
        self.interpreter.restart();
    }

    pub(in crate::wire) fn add_line(&mut self, batch: &mut Batch, number: u64, line: &str) {
        let schema = batch.parsed_with.clone();
        self.add((&schema.network, &schema.mapping), batch, number, Ok(line));
    }

    /// Adds the lines of a message to a batch that has no other kind. Lines count from one, and the
    /// number of the last is returned.
    pub fn add_message(&mut self, batch: &mut Batch, message: &Message, limit: usize) -> usize {
        let schema = batch.parsed_with.clone();
        message.lines(limit, |origin, line| {
            let line = origin.key.as_deref().map_or(Ok(()), check_key).and(line);
            batch.origins.push(origin);
            self.add((&schema.network, &schema.mapping), batch, batch.origins.len() as u64, line);
        });
        batch.origins.len()
    }

    /// Adds the requests of the row that a table has put in [`record`](Self::record).
    pub(super) fn add_row(
        &mut self,
        (network, mapping): Model,
        batch: &mut Batch,
        number: u64,
        text: &str,
    ) {
        let context = Context { network, mapping, text, json: "", arrival: batch.arrival };
        let sink = &mut Sink { evidence: &mut batch.evidence, kept: &mut batch.text };
        let mut line = Line::new(number, Span::default(), Envelope::default(), Action::Skipped);
        let event = self.interpreter.event(&context, &mut self.record, sink, &mut line.envelope);
        line.set(event);
        batch.lines.push(line);
        note_doubts(&self.interpreter, batch);
    }

    #[inline(never)]
    fn add(&mut self, model: Model, batch: &mut Batch, number: u64, line: Result<&str>) {
        match line {
            Ok(line) => {
                let place = keep(&mut batch.text, line);
                self.add_kept(model, batch, number, line, place);
            }
            Err(rejection) => batch.lines.push(Line::rejected(number, Span::default(), rejection)),
        }
    }

    #[inline(always)]
    fn add_kept(&mut self, model: Model, batch: &mut Batch, number: u64, line: &str, place: Span) {
        if let Err(rejection) = self.read(model, batch, number, line, place) {
            self.mend(model, batch, line, Line::rejected(number, place, rejection));
        }
    }

    /// Reads a line again if it has a `NaN`, or else adds it as it was `rejected`.
    #[cold]
    fn mend(&mut self, model: Model, batch: &mut Batch, line: &str, rejected: Line) {
        let json = batch
            .origins
            .get(rejected.number as usize - 1)
            .map_or(line, |origin| origin.json(line));
        match without_nan(json) {
            Some(mended) => self.add(
                model,
                batch,
                rejected.number,
                Ok(&[&line[..line.len() - json.len()], &mended].concat()),
            ),
            None => batch.lines.push(rejected),
        }
    }

    /// Adds a line's requests to the batch. It adds none if the line is rejected as a whole.
    #[inline(always)]
    fn read(
        &mut self,
        (network, mapping): Model,
        batch: &mut Batch,
        number: u64,
        text: &str,
        place: Span,
    ) -> Result<()> {
        let (Self { record, walker, interpreter }, first) = (self, batch.lines.len());
        let origin = batch.origins.get(number as usize - 1);
        let json = origin.map_or(text, |origin| origin.json(text));
        let context = &Context { network, mapping, text, json, arrival: batch.arrival };
        record.clear();
        let is_wanted = match origin {
            None => walker.walk(context, None, record).map(|()| true)?,
            Some(origin) => origin.read(context, walker, record)?,
        };

        let Batch { lines, evidence, text: kept, .. } = batch;
        let (sink, blank) = (&mut Sink { evidence, kept }, |envelope| {
            Line::new(number, place, envelope, Action::Skipped)
        });
        if record.slot(Mapping::OP) != Cell::Absent {
            let (operation, key) =
                operation::parse(network, batch.rights, record.slot(Mapping::OP).of(text), json)?;
            let envelope = interpreter.operation(context, record, key, sink.kept)?;
            lines.push(Line::new(number, place, envelope, Action::Operation(Box::new(operation))));
        } else if !is_wanted || (record.is_batch && record.ends.is_empty()) {
            lines.push(blank(Envelope::default()));
        } else if record.is_batch {
            let count = record.ends.len();
            interpreter.batch(context, record, sink, |event, envelope| {
                let at =
                    Place { first: lines.len() == first, last: lines.len() + 1 == first + count };
                let mut line = Line { place: Some(at), ..blank(envelope) };
                line.set(event);
                lines.push(line);
            })?;
        } else {
            // Filling the line in where it lies saves copying it.
            lines.reserve(1);
            lines.push(blank(Envelope::default()));
            let line = &mut lines[first];
            let event = interpreter.event(context, record, sink, &mut line.envelope);
            line.set(event);
        }

        if let Some(key) = origin.and_then(|origin| origin.key.as_deref()) {
            let key = Some(keep(sink.kept, key));
            lines[first..].iter_mut().for_each(|line| line.envelope.key = key);
        }
        if walker.has_unknown_fields() && lines[first..].iter().any(Line::is_event) {
            walker.report_unknown_fields(&mut batch.unknown_fields);
        }
        note_doubts(interpreter, batch);
        Ok(())
    }

    /// Parses the request at `index` again, with those after it that came in the same line.
    #[cold]
    pub fn again(&mut self, model: Model, batch: &mut Batch, index: usize) {
        let Line { number, text, .. } = batch.lines[index];
        if text.is_empty() || index < batch.parsed_again {
            return;
        }
        let same_line = |line: &&Line| line.text == text;
        let answered = batch.lines[..index].iter().rev().take_while(same_line).count();
        let end = index + batch.lines[index..].iter().take_while(same_line).count();
        let (line, count) = (batch.text[text.range()].to_owned(), batch.len());
        self.add_kept(model, batch, number, &line, text);
        let mut fresh = batch.lines.split_off(count);
        fresh.drain(..answered.min(fresh.len()));
        // The reply to a line that is partly answered has begun, and must be brought to its end.
        if fresh.is_empty() {
            let cause = "the model's [input] changed while this batch was being answered";
            let place = batch.lines[end - 1].place;
            fresh
                .push(Line { place, ..Line::rejected(number, text, Code::BadJson.because(cause)) });
        }
        // A time may have been filled in, or told from its twin in autumn, by other lines.
        for (new, old) in fresh.iter_mut().zip(&batch.lines[index..end]) {
            (new.envelope.time, new.file) = (old.envelope.time.or(new.envelope.time), old.file);
        }
        batch.parsed_again = index + fresh.len();
        batch.lines.splice(index..end, fresh);
    }
}

#[inline(always)]
fn note_doubts(interpreter: &Interpreter, batch: &mut Batch) {
    batch.overshadowed |= interpreter.overshadowed;
    if interpreter.unread_time.is_some() && batch.unread_time.is_none() {
        batch.unread_time.clone_from(&interpreter.unread_time);
    }
}

#[cold]
pub fn not_utf8(error: std::str::Utf8Error) -> Rejection {
    let at = error.valid_up_to() + 1;
    Code::BadJson.because(format!("the line is not UTF-8 at byte {at}; send it as UTF-8, or name a file's encoding with --encoding"))
}
