//! One parsed line of a batch.

use crate::engine::{Evidence, Rejection, Span};
use crate::input::{Envelope, Interpreted};
use crate::service::{Operation, Request};

pub(super) const MISDATED: &str = "an operation's `time` is only echoed, so this is about the key's \
    present, which is later; to ask about the past, give `query` or `explain` the field `at`";

/// What a stream's lines may do besides being events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rights {
    /// Nothing: they come from devices.
    Events,
    /// Any operation but `subscribe`.
    #[default]
    Operations,
    /// That too, since the transport can deliver updates.
    Subscriptions,
}

/// What a line asks for. The rare kinds are boxed, to keep a batch of events small.
#[derive(Clone, Debug)]
pub(super) enum Action {
    Event(Span),
    Operation(Box<Operation>),
    Rejected(Box<Rejection>),
    Skipped,
}

/// Where a request stands among those of one line. A line that holds a batch of events still gets
/// one line in reply, with theirs inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub first: bool,
    pub last: bool,
}

/// A parsed line. Its spans are in the batch's `text`.
#[derive(Clone, Debug)]
pub(super) struct Line {
    pub number: u64,
    /// Its place among the batch's files, if they are merged.
    pub file: u16,
    /// It is an operation whose `time` is past, though it is done at the present.
    pub is_misdated: bool,
    /// Kept so that the line can be parsed again if the model changes before its turn.
    pub text: Span,
    pub envelope: Envelope,
    /// `None` unless it is one of a batch.
    pub place: Option<Place>,
    pub action: Action,
}

impl Line {
    #[inline(always)]
    pub fn new(number: u64, text: Span, envelope: Envelope, action: Action) -> Self {
        Self { number, file: 0, is_misdated: false, text, envelope, place: None, action }
    }

    pub fn rejected(number: u64, text: Span, rejection: Rejection) -> Self {
        Self::new(number, text, Envelope::default(), Action::Rejected(Box::new(rejection)))
    }

    #[inline(always)]
    pub fn key<'a>(&self, text: &'a str) -> Option<&'a str> {
        self.envelope.key.map(|key| &text[key.range()])
    }

    /// Takes what its record turned out to be.
    #[inline(always)]
    pub fn set(&mut self, event: Interpreted) {
        match event {
            Ok(Some(event)) => return self.action = Action::Event(event),
            Ok(None) => {}
            Err(rejection) => self.action = Action::Rejected(Box::new(rejection)),
        }
        self.envelope = Envelope::default();
    }

    pub fn is_event(&self) -> bool {
        matches!(self.action, Action::Event(_))
    }

    #[inline(always)]
    pub fn request<'a>(&'a self, evidence: &'a Evidence, retained: bool) -> Request<'a> {
        let Envelope { time, until, weight, sequence, .. } = self.envelope;
        match &self.action {
            Action::Event(span) => {
                let mut event = evidence.event(*span);
                (event.time, event.until, event.weight) = (time, until, weight);
                (event.sequence, event.retained) = (sequence, retained);
                Request::Event(event)
            }
            Action::Operation(operation) => Request::Operation(operation, sequence),
            Action::Rejected(rejection) => Request::Rejected(rejection),
            Action::Skipped => Request::Skipped,
        }
    }
}
