//! From replies to JSON lines.

use std::ops::Range;

use super::digits::{Digits, Precision};
use super::filter::EmitFilter;
use super::json::Json;
use super::reply::{ReplyWriter, Style, error};
use crate::service::{Reply, Subscription};
use crate::wire::Batch;
use crate::wire::line::Line;

#[derive(Clone, Debug)]
pub struct Renderer {
    pub style: Style,
    /// Picks the updates for a subscriber and, if `filters_replies`, the others too.
    pub filter: EmitFilter,
    pub filters_replies: bool,
    /// Whether the replies to a line that holds several events share a line, or each have their own.
    pub groups: bool,
}

impl Renderer {
    /// A renderer that writes every reply, without its λ and π messages.
    pub fn new(precision: Precision) -> Self {
        let style = Style { precision, show_messages: false, show_estimates: true };
        Self { style, filter: EmitFilter::default(), filters_replies: false, groups: true }
    }

    /// One that leaves out `estimates` as well.
    pub fn brief(precision: Precision) -> Self {
        let mut renderer = Self::new(precision);
        renderer.style.show_estimates = false;
        renderer
    }

    pub fn precision(&self) -> Precision {
        self.style.precision
    }

    /// Which updates it writes.
    pub fn get_emit(&self) -> super::Emit {
        self.filter.emit
    }

    /// Whether what it writes depends on what it has written before.
    pub fn remembers(&self) -> bool {
        self.filters_replies && self.filter.remembers()
    }

    /// Appends what the reply at `index` in this round says of its key, with no newline.
    pub fn render_news(&mut self, batch: &Batch, index: usize, out: &mut Vec<u8>) {
        let line = &batch.lines[batch.round_start + index];
        Digits::with(self.precision(), |digits| {
            let mut writer = ReplyWriter::new(self.style, digits, batch, None);
            Json::append(out, |json| {
                json.object(|json| match &batch.replies[index] {
                    Reply::Reset(update) => writer.reply(json, line, &Reply::Update(*update)),
                    reply => writer.reply(json, line, reply),
                })
            })
        });
    }

    /// Appends some of the replies not yet written, and says whether there were any.
    pub fn render(&mut self, batch: &mut Batch, out: &mut Vec<u8>) -> bool {
        let next = self.render_from(batch, batch.rendered..batch.answered(), None, out);
        std::mem::replace(&mut batch.rendered, next) != next
    }

    /// Appends the first of some `replies`, and returns where to go on. With a subscription, only what
    /// it wants is written.
    pub fn render_from(
        &mut self,
        batch: &Batch,
        replies: Range<usize>,
        subscription: Option<&Subscription>,
        out: &mut Vec<u8>,
    ) -> usize {
        Digits::with(self.precision(), |digits| {
            self.render_with(digits, batch, replies, subscription, out)
        })
    }

    fn render_with(
        &mut self,
        digits: &mut Digits,
        batch: &Batch,
        replies: Range<usize>,
        subscription: Option<&Subscription>,
        out: &mut Vec<u8>,
    ) -> usize {
        let Self { style, filter, filters_replies, groups } = self;
        let (mut next, enough) = (replies.start, out.len() + batch.bounds.piece);
        let filters = !filter.passes_all() && (*filters_replies || subscription.is_some());
        let groups = *groups && subscription.is_none() && !filters;
        let mut writer = ReplyWriter::new(
            *style,
            digits,
            batch,
            subscription.and_then(|wanted| wanted.nodes.as_ref()),
        );
        Json::append(out, |json| {
            for (line, reply) in batch.answers().take(replies.end).skip(next) {
                if json.len() >= enough {
                    break;
                }
                next += 1;
                if subscription.is_some_and(|subscription| !batch.is_for(subscription, line, reply))
                    || filters && !passes(filter, batch, line, reply)
                {
                    continue;
                }
                let place = line.place.filter(|_| groups);
                if let Some(place) = place {
                    json.raw(if place.first { r#"{"batch":["# } else { "," });
                }
                json.object(|json| writer.reply(json, line, reply));
                match place {
                    None => json.raw("\n"),
                    Some(place) => json.raw(if place.last { "]}\n" } else { "" }),
                };
            }
            json
        });
        next
    }

    /// Appends the line that tells a subscriber how many updates it was too slow for.
    pub fn missed(updates: u64, out: &mut Vec<u8>) {
        Json::append(out, |json| json.raw(r#"{"missed":"#).integer(updates).raw("}\n"));
    }

    /// The line for an error that is about a whole connection or request.
    pub fn refusal(code: &str, message: &str) -> Vec<u8> {
        let mut line = Vec::new();
        Json::append(&mut line, |json| {
            json.object(|json| error(json, code, message, |_| ())).raw("\n")
        });
        line
    }
}

/// Errors and the replies to questions always pass.
fn passes(filter: &mut EmitFilter, batch: &Batch, line: &Line, reply: &Reply) -> bool {
    let key = line.key(&batch.text);
    match reply {
        Reply::Update(update) | Reply::Silence(update) => {
            return filter.passes(key, update, &batch.report);
        }
        Reply::Skipped(_) | Reply::Duplicate(_) => return false,
        Reply::Forgotten(..) | Reply::Idle(..) => filter.forget(key),
        _ => {}
    }
    true
}
