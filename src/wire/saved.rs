//! A batch's requests apart from it, so that they can be put in another order.

use serde::{Deserialize, Serialize};

use super::line::{Action, Line};
use super::{Batch, Parser};
use crate::engine::{Code, Span};
use crate::input::{Envelope, keep};
use crate::network::Nanos;

/// One request, with all that it takes to put it in another batch of the same model.
#[derive(Debug, Deserialize, Serialize)]
pub struct Saved<'a> {
    pub number: u64,
    /// Its place among the files that are merged.
    pub file: u16,
    /// Only if it is a line of its own, which can be parsed again.
    text: &'a str,
    pub key: Option<&'a str>,
    echo: &'a str,
    /// Only for an event.
    pub time: Option<Nanos>,
    until: Option<Nanos>,
    weight: f64,
    sequence: Option<u64>,
    pub kind: Kind<'a>,
}

#[derive(Debug, Deserialize, Serialize)]
pub enum Kind<'a> {
    Event { values: &'a [u8], only_labels: bool },
    Operation,
    Rejected(Code, &'a str),
    Skipped,
}

impl Batch {
    /// Shows each of its requests.
    pub fn save<E>(&self, mut show: impl FnMut(Saved) -> Result<(), E>) -> Result<(), E> {
        let network = &self.parsed_with.network;
        let mut values = Vec::new();
        self.lines.iter().try_for_each(|line| {
            let Envelope { echo, time, until, weight, sequence, .. } = line.envelope;
            let kind = match &line.action {
                Action::Event(span) => {
                    let event = self.evidence.event(*span);
                    let only_labels = event.has_only_labels(network);
                    event.encode_values(&mut values);
                    Kind::Event { values: &values, only_labels }
                }
                Action::Operation(_) => Kind::Operation,
                Action::Rejected(rejection) => Kind::Rejected(rejection.code, &rejection.message),
                Action::Skipped => Kind::Skipped,
            };
            let text = if line.place.is_none() { &self.text[line.text.range()] } else { "" };
            let (key, echo) = (line.key(&self.text), &self.text[echo.range()]);
            let (number, time) = (line.number, time.filter(|_| line.is_event()));
            show(Saved { number, file: 0, text, key, echo, time, until, weight, sequence, kind })
        })
    }

    /// Each event's line, key and time.
    pub fn times(&self) -> impl Iterator<Item = (u64, Option<&str>, Option<Nanos>)> {
        let events = self.lines.iter().filter(|line| line.is_event());
        events.map(|line| (line.number, line.key(&self.text), line.envelope.time))
    }

    pub fn add_saved(&mut self, parser: &mut Parser, saved: Saved) {
        let Saved { number, file, text, key, echo, time, until, weight, sequence, kind } = saved;
        let action = match kind {
            Kind::Event { values, .. } => Action::Event(self.evidence.decode_event(values)),
            Kind::Rejected(code, message) => Action::Rejected(Box::new(code.because(message))),
            Kind::Skipped => Action::Skipped,
            Kind::Operation => {
                parser.add_line(self, number, text);
                return self.lines.last_mut().into_iter().for_each(|line| line.file = file);
            }
        };
        let mut kept =
            |text: &str| if text.is_empty() { Span::default() } else { keep(&mut self.text, text) };
        let (text, echo, key) = (kept(text), kept(echo), key.map(kept));
        let envelope = Envelope { key, echo, time, until, weight, sequence };
        self.lines.push(Line { file, ..Line::new(number, text, envelope, action) });
    }
}
