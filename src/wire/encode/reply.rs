//! The JSON of each kind of reply.

use itertools::Itertools;

use super::digits::{Digits, Precision};
use super::json::Json;
use super::{alerts, history, normal};
use crate::engine::{Arm, Standing, Trace};
use crate::engine::{Direction, Influence, Message, Report, Span, Update, likeliest};
use crate::network::NodeId;
use crate::posterior::{Row, highest, losses, verdict};
use crate::service::Reply;
use crate::text::Name;
use crate::wire::line::{Line, MISDATED};
use crate::wire::{Batch, Schema};

pub(super) fn error(json: &mut Json, code: &str, message: &str, place: impl FnOnce(&mut Json)) {
    json.raw(r#","error":"#).object(|json| {
        json.raw(r#","code":"#).string(code).raw(r#","message":"#).string(message);
        place(json);
    });
}

#[derive(Clone, Copy, Debug)]
pub struct Style {
    pub precision: Precision,
    /// The engine must [keep them](crate::engine::Engine::show_messages).
    pub show_messages: bool,
    pub show_estimates: bool,
}

/// Writes the replies of one round.
pub(super) struct ReplyWriter<'a> {
    style: Style,
    digits: &'a mut Digits,
    batch: &'a Batch,
    words: &'a Schema,
    report: &'a Report,
    /// The nodes to show, if not all.
    only: Option<&'a foldhash::HashSet<Name>>,
}

impl<'a> ReplyWriter<'a> {
    pub fn new(
        style: Style,
        digits: &'a mut Digits,
        batch: &'a Batch,
        only: Option<&'a foldhash::HashSet<Name>>,
    ) -> Self {
        Self { style, digits, batch, words: &batch.answered_with, report: &batch.report, only }
    }

    #[inline(always)]
    pub fn reply(&mut self, json: &mut Json, line: &Line, reply: &Reply) {
        let batch = self.batch;
        let flag =
            |json: &mut Json, seq: &u64, flag| _ = envelope(json, batch, line, *seq).raw(flag);
        match reply {
            Reply::Update(update) => self.update(json, line, update, false, "withdrawn"),
            Reply::Query(update) | Reply::Surveyed(update) => {
                self.update(json, line, update, true, "withdrawn")
            }
            Reply::Trace(trace) => self.trace(json, line, trace),
            Reply::Silence(update) => {
                self.update(json, line, update, false, "expired");
                json.raw(r#","silence":true"#);
            }
            Reply::Comparison(seq, arms, lowest) => {
                self.comparison(envelope(json, batch, line, *seq), arms, *lowest)
            }
            Reply::Explanation(seq, explanation) => {
                envelope(json, batch, line, *seq);
                let names = [r#","belief":"#, r#","pi":"#, r#","lambda":"#];
                for (name, (node, values)) in
                    names.into_iter().zip(self.report.beliefs(explanation.parts))
                {
                    self.probabilities(json.raw(name), node, values.iter().copied());
                }
                json.raw(r#","readings":"#).array(|json| {
                    for influence in explanation.influences.iter().copied() {
                        json.raw(",").object(|json| {
                            self::influence(json, influence, self.words, self.digits)
                        });
                    }
                });
                self.messages(json, explanation.messages);
            }
            Reply::Stats(seq, stats, rejected) => {
                envelope(json, batch, line, *seq);
                json.raw(r#","events":"#).integer(stats.events);
                json.raw(r#","rejected":"#).integer(*rejected);
                json.raw(r#","keys":"#).integer(stats.keys as u64);
                json.raw(r#","messages":"#).integer(stats.messages);
                json.raw(r#","history_bytes":"#).integer(stats.history_bytes as u64);
                if let Some((oldest, newest)) = stats.history_span {
                    super::time::seconds(json.raw(r#","history_from":"#), oldest);
                    super::time::seconds(
                        json.raw(r#","history_seconds":"#),
                        newest.saturating_sub(oldest),
                    );
                }
            }
            Reply::History(seq, page) => {
                history::page(envelope(json, batch, line, *seq), page, self.words, self.digits)
            }
            Reply::Done(seq) | Reply::Added(seq) => _ = envelope(json, batch, line, *seq),
            Reply::Mpe(seq, mpe) => {
                envelope(json, batch, line, *seq).raw(r#","states":"#).object(|json| {
                    for (node, &state) in self
                        .words
                        .network
                        .ids()
                        .zip(&mpe.states)
                        .filter(|(node, _)| !self.words.network[*node].is_normal())
                    {
                        json.member(self.words.name(node)).word(&self.words.states(node)[state]);
                    }
                });
                self.probability(json.raw(r#","probability":"#), mpe.log_probability.exp());
                json.raw(r#","log_probability":"#).count(mpe.log_probability, self.digits);
            }
            Reply::Next(seq, ranking) => {
                envelope(json, batch, line, *seq).raw(r#","next":"#).array(|json| {
                    for &(node, bits) in ranking {
                        json.raw(r#",{"node":"#).word(self.words.name(node));
                        self.probability(json.raw(r#","bits":"#), bits).raw("}");
                    }
                });
            }
            Reply::Keys(seq, page) => {
                envelope(json, batch, line, *seq).raw(r#","keys":"#).array(|json| {
                    page.keys.iter().for_each(|key| _ = json.raw(",").string(key));
                });
                match page.next {
                    Some(next) => json.raw(r#","next":"#).integer(next.into()),
                    None => json.raw(r#","next":null"#),
                };
            }
            Reply::Forgotten(seq, Some(cleared)) => self.changed_alerts(
                envelope(json, batch, line, *seq).raw(r#","forgotten":true"#),
                *cleared,
            ),
            Reply::Forgotten(seq, None) => flag(json, seq, r#","forgotten":false"#),
            Reply::Idle(seq, cleared) => self.changed_alerts(
                envelope(json, batch, line, *seq).raw(r#","forgotten":true,"idle":true"#),
                *cleared,
            ),
            Reply::Reset(update) => {
                envelope(json, batch, line, update.seq).raw(r#","reset":true"#);
                self.changed_alerts(json, update.alerts);
            }
            Reply::ResetAll(seq) => flag(json, seq, r#","reset":true"#),
            Reply::Skipped(seq) => flag(json, seq, r#","skipped":true"#),
            Reply::Duplicate(seq) => flag(json, seq, r#","duplicate":true"#),
            Reply::Subscribed(seq, _, standing) => self
                .standing(envelope(json, batch, line, *seq).raw(r#","subscribed":true"#), standing),
            Reply::Rejected(rejection) => {
                error(json, rejection.code.as_str(), &rejection.message, |json| {
                    json.raw(r#","line":"#).integer(line.number);
                    if let Some(file) = batch.file(line) {
                        json.raw(r#","file":"#).string(file);
                    }
                })
            }
        }
    }

    fn changed_alerts(&mut self, json: &mut Json, changed: Span) {
        if !changed.is_empty() {
            alerts::list(
                json.raw(r#","alerts":"#),
                self.report.alerts(changed),
                self.report,
                self.words,
                self.digits,
            );
        }
    }

    fn standing(&mut self, json: &mut Json, standing: &[(Option<Name>, Span)]) {
        if standing.is_empty() {
            return;
        }
        json.raw(r#","active":"#).array(|json| {
            for (key, alert) in standing.iter().flat_map(|(key, span)| {
                self.report.alerts(*span).iter().map(move |alert| (key, alert))
            }) {
                json.raw(",").object(|json| {
                    key.iter().for_each(|key| _ = json.raw(r#","key":"#).string(key));
                    alerts::members(json, alert, self.report, self.words, self.digits);
                });
            }
        });
    }

    fn comparison(&mut self, json: &mut Json, arms: &[Arm], lowest: bool) {
        // The lowest rate of a state is the highest of the others.
        let turned = |[a, b]: [f64; 2]| if lowest { [b, a] } else { [a, b] };
        let (shapes, data): (Vec<_>, Vec<_>) =
            arms.iter().map(|arm| (turned(arm.shapes), turned(arm.data))).unzip();
        json.raw(r#","compare":"#).array(|json| {
            for (Arm { key, shapes: [a, b], .. }, best, loss) in
                itertools::izip!(arms, highest(&shapes), losses(&shapes))
            {
                json.raw(r#",{"key":"#).string(key);
                self.probability(json.raw(r#","mean":"#), a / (a + b));
                self.probability(json.raw(r#","best":"#), best);
                self.probability(json.raw(r#","loss":"#), loss).raw("}");
            }
        });
        match verdict(&data) {
            Some(best) => json.raw(r#","verdict":"#).string(&arms[best].key),
            None => json.raw(r#","verdict":null"#),
        };
    }

    fn update(&mut self, json: &mut Json, line: &Line, update: &Update, in_full: bool, gone: &str) {
        let Self { words, report, .. } = *self;
        envelope(json, self.batch, line, update.seq);
        if let Some(count) = update.affected_events {
            json.raw(r#","affected_events":"#).integer(count.into());
        }
        if update.pending {
            json.raw(if update.late { r#","late":true"# } else { "" }).raw(r#","pending":true"#);
            return;
        }
        json.raw(r#","beliefs":"#).object(|json| {
            for (node, belief) in report.beliefs(update.beliefs) {
                if self.shows(node) {
                    self.probabilities(json.member(words.name(node)), node, belief.iter().copied());
                }
            }
        });
        json.raw(r#","likeliest":"#).object(|json| {
            for (node, belief) in report.beliefs(update.beliefs) {
                if self.shows(node) {
                    json.member(words.name(node)).word(&words.states(node)[likeliest(belief)]);
                }
            }
        });
        if self.style.show_estimates && update.estimates.is_empty() {
            json.raw(r#","estimates":[]"#);
        } else if self.style.show_estimates {
            self.estimates(json, update.estimates, in_full);
        }
        if !update.predictions.is_empty() {
            json.raw(r#","predictions":"#).object(|json| {
                for (node, quantiles) in report.beliefs(update.predictions) {
                    normal::quantiles(json.member(words.name(node)), quantiles, self.digits);
                }
            });
        }
        if update.late {
            json.raw(r#","late":true"#);
        }
        if !update.withdrawn.is_empty() {
            json.raw(",").string(gone).raw(":").array(|json| {
                for &node in report.nodes(update.withdrawn) {
                    json.raw(",").word(words.name(node));
                }
            });
        }
        if let Some(surprise) = update.surprise {
            self.probability(json.raw(r#","surprise":"#), surprise);
        }
        if !update.alerts.is_empty() {
            json.raw(if in_full { r#","active":"# } else { r#","alerts":"# });
            alerts::list(json, report.alerts(update.alerts), report, words, self.digits);
        }
        self.messages(json, update.messages);
    }

    #[inline(never)]
    fn estimates(&mut self, json: &mut Json, estimates: Span, in_full: bool) {
        let (span, network) = (estimates, &*self.words.network);
        let estimates = self.report.estimates(span, network);
        json.raw(r#","estimates":"#).array(|json| {
            for (node, row, posterior) in estimates {
                if self.shows(node) {
                    json.raw(",").object(|json| {
                        self.estimate(json, node, row, posterior);
                        if in_full {
                            self.uncertainty(json, node, posterior);
                        }
                    });
                }
            }
            for (node, row, posterior) in self.report.normal_estimates(
                if network.has_normals() { span } else { Span::default() },
                network,
            ) {
                if self.shows(node) {
                    json.raw(",").object(|json| {
                        self.row(json, node, row);
                        normal::estimate(json, &network[node], posterior, in_full, self.digits);
                    });
                }
            }
        });
    }

    #[inline(always)]
    fn probability<'j>(&mut self, json: &'j mut Json, value: f64) -> &'j mut Json {
        json.probability(value, self.digits)
    }

    #[inline(always)]
    fn shows(&self, node: NodeId) -> bool {
        self.only.is_none_or(|names| names.contains(&self.words.network[node].name))
    }

    fn trace(&mut self, json: &mut Json, line: &Line, trace: &Trace) {
        let shown = (self.style.show_messages, self.style.show_estimates);
        (self.style.show_messages, self.style.show_estimates) = (true, false);
        self.update(json, line, &trace.update, true, "withdrawn");
        (self.style.show_messages, self.style.show_estimates) = shown;
        json.raw(if trace.is_known { r#","known":true"# } else { r#","known":false"# });
        json.raw(r#","readings":"#).array(|json| {
            for &Standing { node, state, value, seq } in &trace.readings {
                json.raw(r#",{"node":"#).word(self.words.name(node));
                if let Some(state) = state {
                    json.raw(r#","state":"#).word(&self.words.states(node)[state]);
                }
                value
                    .into_iter()
                    .for_each(|value| _ = json.raw(r#","value":"#).count(value, self.digits));
                json.raw(r#","seq":"#).integer(seq).raw("}");
            }
        });
    }

    #[inline(always)]
    fn row(&mut self, json: &mut Json, node: NodeId, row: usize) {
        let words = self.words;
        json.raw(r#","node":"#).word(words.name(node));
        json.raw(r#","given":"#).object(|json| {
            for (parent, state) in words.network.given(node, row) {
                json.member(words.name(parent)).word(&words.states(parent)[state]);
            }
        });
    }

    fn estimate(&mut self, json: &mut Json, node: NodeId, row: usize, posterior: Row) {
        let words = self.words;
        self.row(json, node, row);
        json.raw(r#","counts":"#).object(|json| {
            for (state, count) in words.states(node).iter().zip(posterior.counts()) {
                json.member(state).count(count, self.digits);
            }
        });
        self.probabilities(json.raw(r#","mean":"#), node, posterior.mean());
        self.optional(json.raw(r#","map":"#), node, posterior.mode());
    }

    fn uncertainty(&mut self, json: &mut Json, node: NodeId, posterior: Row) {
        if self.words.network[node].pooled {
            json.raw(r#","prior":"#).object(|json| {
                self.words
                    .states(node)
                    .iter()
                    .zip(posterior.prior())
                    .for_each(|(state, &count)| _ = json.member(state).count(count, self.digits))
            });
        }
        self.optional(json.raw(r#","mle":"#), node, posterior.mle());
        json.raw(r#","interval":"#).object(|json| {
            for (state, [low, high]) in self.words.states(node).iter().zip(posterior.intervals()) {
                json.member(state).raw("[").probability(low, self.digits);
                json.raw(",").probability(high, self.digits).raw("]");
            }
        });
    }

    #[inline(always)]
    fn messages(&mut self, json: &mut Json, messages: Span) {
        if !self.style.show_messages {
            return;
        }
        json.raw(r#","messages":"#).array(|json| {
            for message in self.report.messages(messages) {
                json.raw(",").object(|json| self.message(json, message));
            }
        });
    }

    #[inline(never)]
    fn message(&mut self, json: &mut Json, message: &Message) {
        let Message { direction, from, to, over, values } = message;
        let network = &self.words.network;
        let cluster = |nodes: &[NodeId]| nodes.iter().map(|&node| &network[node].name).join(",");
        let kind = if *direction == Direction::Lambda { "lambda" } else { "pi" };
        json.raw(r#","kind":"#).string(kind);
        json.raw(r#","from":"#).string(&cluster(from)).raw(r#","to":"#).string(&cluster(to));
        match over[..] {
            [node] if network[node].width() == values.len() => {
                self.probabilities(json.raw(r#","values":"#), node, values.iter().copied());
            }
            _ => {
                json.raw(r#","over":"#).string(&cluster(over)).raw(r#","values":"#).array(|json| {
                    values
                        .iter()
                        .for_each(|&value| _ = json.raw(",").probability(value, self.digits));
                });
            }
        }
    }

    #[inline(always)]
    fn probabilities(&mut self, json: &mut Json, node: NodeId, values: impl Iterator<Item = f64>) {
        json.object(
            #[inline(always)]
            |json| {
                for (state, value) in self.words.states(node).iter().zip(values) {
                    json.member(state).probability(value, self.digits);
                }
            },
        );
    }

    fn optional(
        &mut self,
        json: &mut Json,
        node: NodeId,
        values: Option<impl Iterator<Item = f64>>,
    ) {
        match values {
            Some(values) => self.probabilities(json, node, values),
            None => _ = json.raw("null"),
        }
    }
}

#[inline(always)]
fn envelope<'j>(json: &'j mut Json, batch: &Batch, line: &Line, seq: u64) -> &'j mut Json {
    json.raw(r#","seq":"#).integer(seq);
    if let Some(key) = line.key(&batch.text) {
        json.raw(r#","key":"#).string(key);
    }
    if !line.envelope.echo.is_empty() {
        json.raw(r#","time":"#).raw(&batch.text[line.envelope.echo.range()]);
    }
    if line.is_misdated || batch.merged.is_some() {
        remarks(json, batch, line);
    }
    json
}

#[inline(never)]
fn remarks(json: &mut Json, batch: &Batch, line: &Line) {
    if let Some(files) = &batch.merged {
        json.raw(r#","line":"#).integer(line.number);
        if let Some(file) = batch.file(line).filter(|_| files.len() > 1) {
            json.raw(r#","file":"#).string(file);
        }
    }
    if line.is_misdated {
        json.raw(r#","warning":"#).string(MISDATED);
    }
}

pub(super) fn influence(
    json: &mut Json,
    influence: Influence,
    words: &Schema,
    digits: &mut Digits,
) {
    let Influence { node, state, value, shift, lines_ago, age } = influence;
    json.raw(r#","node":"#).word(words.name(node));
    if let Some(state) = state {
        json.raw(r#","state":"#).word(&words.states(node)[state]);
    }
    if let Some(value) = value {
        json.raw(r#","value":"#).count(value, digits);
    }
    json.raw(if shift < 0.0 { r#","shift":-"# } else { r#","shift":"# })
        .probability(shift.abs(), digits);
    json.raw(r#","lines_ago":"#).integer(lines_ago);
    if let Some(age) = age {
        json.raw(r#","age":"#).count(age, digits);
    }
}
