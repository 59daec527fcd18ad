//! Some lines on their way from a source, through the engine, to a sink.

use std::sync::Arc;

use super::decode::Origin;
use super::line::{Action, Line, Rights};
use super::{Bounds, Schema};
use crate::engine::{AlertLevel, Event, Evidence, Rejection, Report, Result, Span, Update};
use crate::input::{Envelope, check_key, keep};
use crate::network::{Nanos, Network};
use crate::service::{Dispatcher, Operation, Reply, Request, Scope, Subscription};
use crate::text::Name;

/// An accepted event with its answer.
#[derive(Clone, Copy, Debug)]
pub struct Outcome<'a> {
    pub key: Option<&'a str>,
    pub event: Event<'a>,
    pub update: &'a Update,
    pub report: &'a Report,
}

/// What a reply says of one key.
#[derive(Clone, Copy, Debug)]
pub struct News<'a> {
    /// Its place among the round's replies.
    pub index: usize,
    pub key: Option<&'a str>,
    /// Its beliefs and alerts, or `None` if the key was forgotten.
    pub update: Option<&'a Update>,
    /// Those of the update, or those that were cleared with the key.
    pub alerts: &'a [AlertLevel],
    pub seq: u64,
    pub report: &'a Report,
}

/// Requests and their replies, in buffers that are reused so that an event allocates nothing.
///
/// Replies can be far larger than requests, so the service answers in rounds of bounded size.
/// Render the batch after each round, until it [is finished](Self::is_finished).
#[derive(Clone, Debug)]
pub struct Batch {
    /// The file that the lines come from, for errors to name.
    pub source: Option<Arc<str>>,
    /// The same for each of several, if the lines are in order of time. Every reply then names its line.
    pub merged: Option<Arc<[Option<Arc<str>>]>>,
    pub rights: Rights,
    pub bounds: Bounds,
    /// When its lines came, which relative times count from.
    pub arrival: Nanos,
    /// One for each line, if they came from a broker, and how far the message at hand has got.
    pub(super) origins: Vec<Origin>,
    progress: (u64, u64),
    /// The model that the lines were parsed with.
    pub(super) parsed_with: Arc<Schema>,
    pub(super) text: String,
    pub(super) lines: Vec<Line>,
    pub(super) evidence: Evidence,
    /// Fields to log, which name no node and which this stream has not had before.
    pub unknown_fields: Vec<Name>,
    /// Some line had readings in fields of their own, as well as `node` and `value`.
    pub(super) overshadowed: bool,
    /// Why some line's time was taken as none.
    pub(crate) unread_time: Option<String>,
    /// Some operation had a `time` that was past.
    pub(super) has_misdated: bool,
    /// The lines before this one have been parsed again in this round, if they had to be.
    pub(super) parsed_again: usize,
    /// The model that the replies speak of.
    pub(super) answered_with: Arc<Schema>,
    /// The line that this round's first reply answers.
    pub(super) round_start: usize,
    pub(super) replies: Vec<Reply>,
    pub(super) report: Report,
    pub(super) rendered: usize,
}

impl Batch {
    pub fn new(schema: Arc<Schema>) -> Self {
        Self {
            source: None,
            merged: None,
            rights: Rights::default(),
            bounds: Bounds::ALONE,
            arrival: 0,
            origins: Vec::new(),
            progress: (0, 0),
            parsed_with: schema.clone(),
            text: String::new(),
            lines: Vec::new(),
            evidence: Evidence::default(),
            unknown_fields: Vec::new(),
            overshadowed: false,
            unread_time: None,
            has_misdated: false,
            parsed_again: 0,
            answered_with: schema,
            round_start: 0,
            replies: Vec::new(),
            report: Report::default(),
            rendered: 0,
        }
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.parsed_with
    }

    /// The model that the lines that come next will be parsed with.
    pub fn next_schema(&self) -> &Arc<Schema> {
        &self.answered_with
    }

    pub fn len(&self) -> usize {
        self.lines.len()
    }

    pub fn is_full(&self) -> bool {
        self.len() >= self.bounds.requests || self.text.len() >= self.bounds.text
    }

    /// About how much memory it holds, with the text of the answers to its questions.
    pub fn bytes(&self) -> usize {
        let lists = self.len() * (size_of::<Line>() + size_of::<Reply>());
        self.text.len() + lists + self.evidence.bytes() + Report::NUMBER_BYTES * self.report.size()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        self.round_start + self.replies.len() == self.lines.len()
    }

    pub fn answered(&self) -> usize {
        self.replies.len()
    }

    pub fn rejected(&self) -> usize {
        self.replies.iter().filter(|reply| matches!(reply, Reply::Rejected(_))).count()
    }

    /// Whether this round has credible intervals to work out, which can take a while.
    pub fn is_slow_to_render(&self) -> bool {
        self.replies.iter().any(|reply| {
            matches!(reply, Reply::Query(q) if !q.estimates.is_empty())
                || matches!(reply, Reply::Comparison(..))
        })
    }

    /// Whether it is a few events on a small model, and so surely takes only microseconds.
    pub fn is_slight(&self) -> bool {
        let network = &self.parsed_with.network;
        let is_small = network.cells() < 4096 && network.junction().bytes < 1e5;
        is_small && self.text.len() < 1024 && self.lines.iter().all(Line::is_event)
    }

    /// This round's errors, each with its line.
    pub fn rejections(&self) -> impl Iterator<Item = (u64, &Rejection)> {
        self.answers().filter_map(|(line, reply)| match reply {
            Reply::Rejected(rejection) => Some((line.number, &**rejection)),
            _ => None,
        })
    }

    /// The same with each one's file.
    pub fn rejections_by_file(&self) -> impl Iterator<Item = (u64, Option<&str>, &Rejection)> {
        let lines = self.answers().filter(|(_, reply)| matches!(reply, Reply::Rejected(_)));
        lines
            .zip(self.rejections())
            .map(|((line, _), (number, why))| (number, self.file(line), why))
    }

    pub(super) fn file(&self, line: &Line) -> Option<&str> {
        self.merged.as_ref().map_or(&self.source, |files| &files[usize::from(line.file)]).as_deref()
    }

    /// Its events, before they are answered, each with its line and its key.
    pub fn events(&self) -> impl Iterator<Item = (u64, Option<&str>, Event<'_>)> {
        self.lines.iter().filter_map(|line| match line.request(&self.evidence, false) {
            Request::Event(event) => Some((line.number, line.key(&self.text), event)),
            _ => None,
        })
    }

    /// This round's accepted events.
    pub fn outcomes(&self) -> impl Iterator<Item = Outcome<'_>> {
        self.answers().filter_map(|(line, reply)| {
            let (Request::Event(event), Reply::Update(update)) =
                (line.request(&self.evidence, false), reply)
            else {
                return None;
            };
            Some(Outcome { key: line.key(&self.text), event, update, report: &self.report })
        })
    }

    /// This round's updates to keys or, for a survey, their standing.
    pub fn news(&self) -> impl Iterator<Item = News<'_>> {
        self.answers().enumerate().filter_map(|(index, (line, reply))| {
            let (update, alerts, seq) = match reply {
                Reply::Update(update) if update.pending => return None,
                Reply::Update(update)
                | Reply::Reset(update)
                | Reply::Silence(update)
                | Reply::Surveyed(update) => (Some(update), update.alerts, update.seq),
                &Reply::Forgotten(seq, Some(alerts)) | &Reply::Idle(seq, alerts) => {
                    (None, alerts, seq)
                }
                _ => return None,
            };
            Some(News {
                index,
                key: line.key(&self.text),
                update,
                alerts: self.report.alerts(alerts),
                seq,
                report: &self.report,
            })
        })
    }

    /// The model that its replies speak of.
    pub fn network(&self) -> &Arc<Network> {
        &self.answered_with.network
    }

    /// The last subscription that this round granted.
    pub fn subscription(&self) -> Option<&Arc<Subscription>> {
        self.replies.iter().rev().find_map(|reply| match reply {
            Reply::Subscribed(_, subscription, _) => Some(subscription),
            _ => None,
        })
    }

    /// A copy with only what it takes to render this round, and about how many bytes that has.
    pub fn copy_of_round(&self) -> (Self, usize) {
        let lines: Vec<_> = self.answers().map(|(line, _)| line.clone()).collect();
        let (text, replies) = (self.text.clone(), self.replies.clone());
        let (report, lists) = (self.report.clone(), size_of_val(&*lines) + size_of_val(&*replies));
        let bytes = size_of::<Self>() + text.len() + lists + Report::NUMBER_BYTES * report.size();
        (Self { text, lines, replies, report, ..Self::new(self.answered_with.clone()) }, bytes)
    }

    pub(super) fn answers(&self) -> impl Iterator<Item = (&Line, &Reply)> {
        self.lines[self.round_start..].iter().zip(&self.replies)
    }

    /// Lets the lines that come next be parsed with a newer model.
    pub fn adopt(&mut self, schema: &Arc<Schema>) {
        self.answered_with.clone_from(schema);
    }

    /// Empties it for more lines, which will be parsed with the newest model that it has seen.
    pub fn clear(&mut self) {
        self.start_round();
        self.round_start = 0;
        self.parsed_with = self.answered_with.clone();
        self.text.clear();
        self.lines.clear();
        self.origins.clear();
        self.evidence.clear();
    }

    /// Adds a request that came in no line, or the reason why it could not be made.
    pub fn ask(&mut self, key: Option<&str>, operation: Result<Operation>) {
        let action = key.map_or(Ok(()), check_key).and(operation).map(Box::new);
        let action = action.map_or_else(|why| Action::Rejected(Box::new(why)), Action::Operation);
        let envelope =
            Envelope { key: key.map(|key| keep(&mut self.text, key)), ..Envelope::default() };
        self.lines.push(Line::new(self.lines.len() as u64 + 1, Span::default(), envelope, action));
    }

    /// Adds an update that answers no request.
    pub(super) fn announce(&mut self, key: Option<&str>, reply: Reply) {
        let envelope =
            Envelope { key: key.map(|key| keep(&mut self.text, key)), ..Envelope::default() };
        self.lines.push(Line::new(0, Span::default(), envelope, Action::Skipped));
        self.replies.push(reply);
    }

    /// If the request at `index` must wait for a pending replay, runs one slice of that and returns true.
    #[cold]
    pub(super) fn run_blocking_slice(&self, index: usize, dispatcher: &mut Dispatcher) -> bool {
        let line = &self.lines[index];
        let dependency = line.request(&self.evidence, false).get_dependency();
        dependency.is_some_and(|dependency| {
            dispatcher.engine.run_blocking_slice(line.key(&self.text), dependency)
        })
    }

    /// Adds the reply to the request at `index`, which is the next.
    #[inline(always)]
    pub(super) fn answer(&mut self, index: usize, dispatcher: &mut Dispatcher) {
        let (line, report) = (&mut self.lines[index], &mut self.report);
        if let (Action::Operation(operation), Some(time)) = (&line.action, line.envelope.time) {
            line.is_misdated = dispatcher.is_misdated(line.key(&self.text), operation, time);
            self.has_misdated |= line.is_misdated;
        }
        let origin = self.origins.get(line.number as usize - 1);
        let delivery = origin.and_then(|origin| origin.delivery);
        if delivery
            .is_some_and(|delivery| dispatcher.receipts.deduplicate(delivery, &mut self.progress))
        {
            return self.replies.push(Reply::Duplicate(dispatcher.engine.seq()));
        }
        let request = line.request(&self.evidence, origin.is_some_and(|origin| origin.retained));
        self.replies.push(dispatcher.answer(line.key(&self.text), request, report));
    }

    /// Each line's number, the key of its first request that has one, and its text unless it could
    /// not be read at all.
    pub fn texts(&self) -> impl Iterator<Item = (u64, Option<&str>, Result<&str, &Rejection>)> {
        self.lines.chunk_by(|a, b| a.number == b.number).map(|requests| {
            let text = match &requests[0].action {
                Action::Rejected(rejection) if requests[0].text.is_empty() => Err(&**rejection),
                _ => Ok(&self.text[requests[0].text.range()]),
            };
            (requests[0].number, requests.iter().find_map(|line| line.key(&self.text)), text)
        })
    }

    /// Gives `default` to the requests that have no key, and rejects those that `admit` does not.
    pub fn confine(
        &mut self,
        default: Option<&str>,
        admit: impl Fn(Option<&str>, Scope) -> Result<()>,
    ) {
        let default = default.map(|key| keep(&mut self.text, key));
        for line in &mut self.lines {
            line.envelope.key = line.envelope.key.or(default);
            let scope = match &line.action {
                Action::Event(_) => Scope::Change,
                Action::Operation(operation) => operation.scope(),
                Action::Rejected(_) | Action::Skipped => continue,
            };
            let key = line.key(&self.text);
            if let Err(rejection) = key.map_or(Ok(()), check_key).and_then(|()| admit(key, scope)) {
                line.action = Action::Rejected(Box::new(rejection));
            }
        }
    }

    /// Gives each event that has no time that of the event before it, which for the first is `last`,
    /// or else of the next. If there is no time to go by, the error has the lines from the first event on.
    pub fn fill_in_times(&mut self, last: &mut Option<Nanos>) -> Result<(), (u64, u64)> {
        let end = self.lines.last().map_or(0, |line| line.number);
        *last = last.or_else(|| self.times().find_map(|(.., time)| time));
        for line in self.lines.iter_mut().filter(|line| line.is_event()) {
            *last = Some(line.envelope.time.or(*last).ok_or((line.number, end))?);
            line.envelope.time = *last;
        }
        Ok(())
    }

    /// Whether a subscriber is to be sent a reply.
    pub(super) fn is_for(&self, subscription: &Subscription, line: &Line, reply: &Reply) -> bool {
        reply.is_change() && subscription.has_key(line.key(&self.text))
    }

    /// Whether any subscriber could want some of this round.
    pub fn has_changes(&self) -> bool {
        self.replies.iter().any(Reply::is_change)
    }

    /// Where a small piece of this round's replies that starts at `from` ends.
    pub fn end_of_piece(&self, from: usize) -> usize {
        const UPDATES: usize = 256;
        const NUMBERS: usize = 2048;
        let step = (self.answered() * NUMBERS / (self.report.size() + 1)).clamp(1, UPDATES);
        self.answered().min(from + step)
    }

    /// How many of this round's replies a subscriber would be sent, from the one at `from` on.
    pub fn count_for(&self, subscription: &Subscription, from: usize) -> usize {
        self.answers()
            .skip(from)
            .filter(|(line, reply)| self.is_for(subscription, line, reply))
            .count()
    }

    pub(super) fn start_round(&mut self) {
        self.round_start += self.replies.len();
        self.replies.clear();
        self.report.clear();
        self.rendered = 0;
        self.parsed_again = 0;
    }
}
