//! Hands each request to the engine.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::{
    Comparison, Notifications, Operation, Published, Receipts, Reply, Request, Scope, size,
};
use crate::engine::{self, Code, Engine, Limit, Period, Rejection, Report, Result, Retraction};
use crate::network::Nanos;

/// For how many keys a new subscriber is told the alerts that stand.
const MOST_STANDING: usize = 10_000;

/// An engine, with what is known of the requests that it has been sent.
#[derive(Debug)]
pub struct Dispatcher {
    pub engine: Engine,
    pub receipts: Receipts,
    pub published: Published,
    pub notifications: Notifications,
    /// How many bytes of text the answer to a question may have at the moment.
    pub room: usize,
    /// How many have been rejected with each code, since start-up.
    pub rejected: BTreeMap<Code, u64>,
    pub skipped: u64,
}

impl Dispatcher {
    pub fn new(engine: Engine) -> Self {
        let rejected = Code::VARIANTS.iter().map(|&code| (code, 0)).collect();
        Self {
            engine,
            receipts: Receipts::default(),
            published: Published::default(),
            notifications: Notifications::default(),
            room: usize::MAX,
            skipped: 0,
            rejected,
        }
    }

    /// Queues every later change of an alert, in up to so many bytes.
    pub fn notify(&mut self, limit: usize) {
        self.notifications.limit = limit;
        self.engine.explain_alerts();
    }

    /// The reply to a request. Its numbers go in `report`.
    #[inline]
    pub fn answer(&mut self, key: Option<&str>, request: Request, report: &mut Report) -> Reply {
        match request {
            Request::Event(event) => match self.engine.apply(key, event, report) {
                Ok(update) if update.duplicate => Reply::Duplicate(update.seq),
                Ok(update) => Reply::Update(update),
                Err(rejection) => self.reject(rejection),
            },
            Request::Operation(operation, sequence) => {
                self.operate(key, operation, sequence, report)
            }
            Request::Rejected(rejection) => self.reject(rejection.clone()),
            Request::Skipped => {
                self.skipped += 1;
                Reply::Skipped(self.engine.seq())
            }
        }
    }

    /// Whether an operation's `time` is before its key's clock, though it is done at the present.
    #[cold]
    pub fn is_misdated(&self, key: Option<&str>, operation: &Operation, time: Nanos) -> bool {
        operation.is_at_present() && Some(time) < self.engine.get_clock(key)
    }

    /// Counts a rejection, and names the option that raises the limit behind it.
    #[cold]
    fn reject(&mut self, mut rejection: Rejection) -> Reply {
        rejection.message += match rejection.limit {
            Some(Limit::Keys) => " with --max-keys",
            Some(Limit::HistoryBytes) => " (--max-history-mb); `run --sort` needs neither",
            None => "",
        };
        *self.rejected.entry(rejection.code).or_default() += 1;
        Reply::Rejected(Box::new(rejection))
    }

    #[inline(never)]
    fn operate(
        &mut self,
        key: Option<&str>,
        operation: &Operation,
        sequence: Option<u64>,
        report: &mut Report,
    ) -> Reply {
        let (sequence, rejected) =
            (sequence.filter(|_| operation.changes_a_key()), self.rejected.values().sum());
        let (room, before) = (self.room, report.size());
        let work = |engine: &mut Engine| {
            if let Operation::Query(question) = operation {
                let bytes = size::of_query(engine.network(), question);
                size::check(bytes, room)?;
                report.charge(bytes / Report::NUMBER_BYTES);
                return perform(engine, key, operation, rejected, report);
            }
            // Other answers are no larger than what the engine holds anyway, until they are text.
            let reply = perform(engine, key, operation, rejected, report)?;
            if operation.scope() == Scope::Question || matches!(operation, Operation::Keys(..)) {
                size::check((report.size() - before) * Report::NUMBER_BYTES, room)?;
            }
            Ok(reply)
        };
        match self.engine.once(key, sequence, work) {
            Some(reply) => reply.unwrap_or_else(|rejection| self.reject(rejection)),
            None => Reply::Duplicate(self.engine.seq()),
        }
    }
}

fn perform(
    engine: &mut Engine,
    key: Option<&str>,
    operation: &Operation,
    rejected: u64,
    report: &mut Report,
) -> Result<Reply> {
    let seq = engine.seq();
    Ok(match operation {
        Operation::Query(asked) => Reply::Query(engine.answer_question(asked.of(key), report)?),
        Operation::Trace(asked) => Reply::Trace(Box::new(engine.trace_key(asked.of(key), report)?)),
        Operation::Explain(node, _, at) if engine.network()[*node].is_normal() => {
            let question = engine::Question {
                key,
                nodes: Some(&[*node]),
                trial: None,
                at: *at,
                estimates: true,
            };
            Reply::Query(engine.answer_question(question, report)?)
        }
        Operation::Explain(node, state, at) => {
            Reply::Explanation(seq, engine.explain_state(key, *node, *state, *at, report)?)
        }
        Operation::History(Period { from: Some(from), to: Some(to), .. }) if from > to => {
            return Err(Code::BadOp.because(r#""from" is after "to""#));
        }
        Operation::History(period) => {
            Reply::History(seq, engine.list_history(key, *period, report))
        }
        Operation::Label(labels, until) => {
            let mut event = labels.evidence.event(labels.trial);
            event.time = labels.at;
            event.until = *until;
            Reply::Update(engine.set_labels(key, event, report)?)
        }
        Operation::Retract(at, until, nodes) => {
            let retraction = Retraction { at: *at, until: *until, nodes: nodes.as_deref() };
            Reply::Update(engine.retract_values(key, retraction, report)?)
        }
        Operation::Compare(Comparison { keys, node, row, state, lowest }) => {
            Reply::Comparison(seq, engine.list_rates(keys, (*node, *row as u32), *state)?, *lowest)
        }
        Operation::Mpe => {
            Reply::Mpe(seq, engine.mpe(key).inspect(|mpe| report.charge(2 * mpe.states.len()))?)
        }
        Operation::Next(node, among) => {
            if let Some(&normal) = among
                .iter()
                .flatten()
                .chain([node])
                .find(|&&node| engine.network()[node].is_normal())
            {
                let name = crate::text::quoted(&engine.network()[normal].name);
                return Err(Code::BadOp.because(format!(
                    "\"next\" sums over states, and {name} is a normal node, which has none"
                )));
            }
            let ranking = engine.next(key, *node, among.as_deref());
            report.charge(4 * ranking.len());
            Reply::Next(seq, ranking)
        }
        Operation::Stats => Reply::Stats(seq, engine.stats(), rejected),
        Operation::Keys(cursor, limit) => {
            let page = engine.keys(*cursor, *limit);
            report.charge(page.keys.iter().map(|key| 2 + key.len() / 8).sum());
            Reply::Keys(seq, page)
        }
        Operation::Accept(nodes) => Reply::Update(engine.accept(key, nodes.as_deref(), report)?),
        Operation::Clear => Reply::Update(engine.clear(key, report)),
        Operation::AddNode(name, spec) => {
            engine.add_node(name, spec).map(|_| Reply::Added(seq + 1))?
        }
        Operation::Forget => {
            let cleared = engine.forget_with_alerts(
                key.ok_or_else(|| Code::BadOp.because(r#""forget" needs "key""#))?,
                report,
            );
            Reply::Forgotten(engine.seq(), cleared)
        }
        Operation::Reset(nodes) => Reply::Reset(engine.reset(key, nodes.as_deref(), report)?),
        Operation::ResetAll(nodes) => {
            engine.reset_all(nodes.as_deref());
            Reply::ResetAll(engine.seq())
        }
        Operation::Subscribe(filter) => {
            let keys = filter.keys.as_ref().map(Vec::from_iter);
            Reply::Subscribed(
                seq,
                filter.clone(),
                engine.list_standing_alerts(keys, MOST_STANDING, report),
            )
        }
        Operation::Auth => Reply::Done(seq),
    })
}
