//! From a partition's replies to the messages that carry them.

use std::collections::HashMap;

use super::{MESSAGE_BYTES, names};
use crate::engine::Code;
use crate::wire::{Batch, News, Renderer};

/// A message for the output stream.
#[derive(Debug)]
pub(super) struct Output {
    /// `replies`, `alerts` or `silence`.
    pub kind: &'static str,
    pub token: String,
    /// How many of this kind and token the same input gave before it.
    pub part: usize,
    pub has_more: bool,
    pub text: Vec<u8>,
}

/// The text, or an error in its place if no message could hold it.
pub(super) fn or_too_large(text: Vec<u8>) -> Vec<u8> {
    if text.len() <= MESSAGE_BYTES {
        return text;
    }
    Renderer::refusal(
        Code::TooLarge.as_str(),
        &format!(
            "the line was accepted, but its reply has {} bytes or more, and a message holds {MESSAGE_BYTES}; \
         watch or ask for fewer nodes",
            text.len()
        ),
    )
}

/// What one message gives. A part's number depends only on its own key, since keys that are due at
/// the same moment can come in any order.
#[derive(Default)]
pub(super) struct Outputs {
    pub list: Vec<Output>,
    parts: HashMap<(&'static str, String), usize>,
}

impl Outputs {
    fn add(&mut self, kind: &'static str, token: &str, text: Vec<u8>, has_more: bool) {
        let parts = self.parts.entry((kind, token.into())).or_default();
        let (token, text) = (token.into(), or_too_large(text));
        self.list.push(Output { kind, token, part: *parts, has_more, text });
        *parts += 1;
    }

    /// Adds at least one message, and as many as whole lines need.
    pub fn add_lines(&mut self, kind: &'static str, token: &str, text: Vec<u8>) {
        let mut start = 0;
        while text.len() - start > MESSAGE_BYTES {
            let rest = &text[start..];
            let end = memchr::memrchr(b'\n', &rest[..MESSAGE_BYTES])
                .or_else(|| memchr::memchr(b'\n', rest));
            let Some(end) = end.filter(|end| end + 1 < rest.len()) else { break };
            self.add(kind, token, rest[..=end].into(), true);
            start += end + 1;
        }
        self.add(kind, token, if start == 0 { text } else { text[start..].into() }, false);
    }

    fn add_news(&mut self, kind: &'static str, renderer: &mut Renderer, batch: &Batch, news: News) {
        let mut text = Vec::new();
        renderer.render_news(batch, news.index, &mut text);
        text.push(b'\n');
        self.add(kind, &names::token(news.key), text, false);
    }

    pub fn add_alerts(&mut self, renderer: &mut Renderer, batch: &Batch) {
        for news in batch.news().filter(|news| !news.alerts.is_empty()) {
            self.add_news("alerts", renderer, batch, news);
        }
    }

    pub fn add_silence(&mut self, [renderer, brief]: &mut [Renderer; 2], batch: &Batch) {
        self.add_alerts(brief, batch);
        for news in batch.news() {
            let passes = |update| renderer.filter.passes(news.key, update, news.report);
            if news.update.is_none_or(passes) {
                self.add_news("silence", renderer, batch, news);
            }
        }
    }
}
