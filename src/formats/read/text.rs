//! Cutting up BIF and Hugin text: blocks in braces, statements, words and numbers.
//!
//! The cuts are made in a mask: a copy of the file, byte for byte as long, in which comments are
//! blank and quoted text is filler. Punctuation in the mask is therefore always syntax. What counts
//! as punctuation can differ from place to place, as bare state names such as `(0_5]` require.

use super::flaw::{Flaw, Span, flaw, number};
use crate::text::Name;

/// The mask of `source`, given the length of the comment, if any, that starts at a position.
pub(super) fn mask(
    source: &str,
    comment: fn(&str, usize) -> Option<usize>,
) -> Result<String, Flaw> {
    let mut mask = String::with_capacity(source.len());
    while let Some(next) = source[mask.len()..].chars().next() {
        let at = mask.len();
        if let Some(length) = comment(source, at) {
            mask.extend(std::iter::repeat_n(' ', length));
        } else if next == '"' {
            let mut escaped = false;
            let length = source[at + 1..].bytes().position(|byte| {
                let closes = byte == b'"' && !escaped;
                escaped = byte == b'\\' && !escaped;
                closes
            });
            let Some(length) = length else { return flaw(at..at + 1, "this quote is not closed") };
            mask.extend(["\"", &"_".repeat(length), "\""]);
        } else {
            mask.push(next);
        }
    }
    Ok(mask)
}

/// The length of a comment that runs to the end of its line.
pub(super) fn line_length(rest: &str) -> usize {
    rest.find(['\n', '\r']).unwrap_or(rest.len())
}

/// A stretch of a file, with no blanks or comments at either end.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    source: &'a str,
    /// This stretch of the mask.
    pub mask: &'a str,
    start: usize,
}

impl<'a> Text<'a> {
    pub fn new(source: &'a str, mask: &'a str) -> Self {
        Self { source, mask, start: 0 }.part(mask)
    }

    /// The stretch that `part`, a slice of this one's mask, covers.
    fn part(self, part: &'a str) -> Self {
        let mask = part.trim_start().trim_end();
        let start = self.start + (mask.as_ptr().addr() - self.mask.as_ptr().addr());
        Self { mask, start, ..self }
    }

    pub fn span(self) -> Span {
        self.start..self.start + self.mask.len()
    }

    pub fn wrong<T>(self, message: &str) -> Result<T, Flaw> {
        flaw(self.span(), message)
    }

    /// What comes before and after the first `mark`.
    pub fn cut(self, mark: char) -> Option<(Self, Self)> {
        self.mask.split_once(mark).map(|(before, after)| (self.part(before), self.part(after)))
    }

    /// What lies between an `open` at the very start and the last `close`, and what follows.
    pub fn enclosed(self, open: char, close: char) -> Result<(Self, Self), Flaw> {
        match self.mask.strip_prefix(open).and_then(|rest| rest.rsplit_once(close)) {
            Some((inside, after)) => Ok((self.part(inside), self.part(after))),
            None => self.wrong(&format!("expected a list between `{open}` and `{close}`")),
        }
    }

    /// The same, where nothing may follow.
    pub fn inside(self, open: char, close: char) -> Result<Self, Flaw> {
        let (inside, after) = self.enclosed(open, close)?;
        if after.mask.is_empty() { Ok(inside) } else { after.wrong("expected `;` before this") }
    }

    /// The first word in lower case, and the rest.
    pub fn keyword(self) -> (String, Self) {
        let rest = self.mask.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        (self.mask[..self.mask.len() - rest.len()].to_ascii_lowercase(), self.part(rest))
    }

    /// The stretches between `marks` that are not empty.
    pub fn split(self, marks: &'a [char]) -> impl Iterator<Item = Self> {
        self.mask.split(marks).map(move |part| self.part(part)).filter(|part| !part.mask.is_empty())
    }

    /// The stretches between blanks and `marks`. Quoted words need nothing between them.
    pub fn words(self, marks: &'a [char]) -> impl Iterator<Item = Self> {
        let between = move |c: char| c.is_whitespace() || marks.contains(&c);
        let mut rest = self.mask;
        std::iter::from_fn(move || {
            rest = rest.trim_start_matches(between);
            let end = match rest.strip_prefix('"') {
                Some(quoted) => quoted.find('"').map(|length| length + 2),
                None => rest.find(between),
            };
            let word;
            (word, rest) = rest.split_at(end.unwrap_or(rest.len()));
            (!word.is_empty()).then(|| self.part(word))
        })
    }

    pub fn numbers(self) -> Result<Vec<f64>, Flaw> {
        self.words(&[',', '(', ')']).map(|word| number(&word.name(), word.span())).collect()
    }

    /// The text as written, or what it stands for if it is in quotes.
    pub fn name(self) -> Name {
        let written = self.source.get(self.span()).unwrap_or_default();
        match written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(quoted) => {
                let parts = quoted.split("\\\\").map(|part| part.replace("\\\"", "\""));
                Vec::from_iter(parts).join("\\").into()
            }
            None => written.into(),
        }
    }

    /// Takes the next `head { body }`, passing over any statements before it.
    pub fn block(&mut self) -> Result<Option<(Self, Self)>, Flaw> {
        let open = self.mask.find('{');
        let before = &self.mask[..open.unwrap_or(self.mask.len())];
        let (statements, head) = before.rsplit_once(';').unwrap_or((&before[..0], before));
        let head = self.part(head);
        if let Some(stray) = self.part(statements).split(&[';']).find(|s| !s.mask.contains('=')) {
            return stray.wrong("expected a block in braces");
        }
        let Some(open) = open else {
            return if head.mask.is_empty() { Ok(None) } else { head.wrong("expected a block") };
        };
        let mut depth = 0_isize;
        let length = self.mask[open..].bytes().position(|byte| {
            depth += isize::from(byte == b'{') - isize::from(byte == b'}');
            depth == 0
        });
        let Some(length) = length else { return head.wrong("this block is not closed with `}`") };
        let body = self.part(&self.mask[open + 1..open + length]);
        *self = self.part(&self.mask[open + length + 1..]);
        Ok(Some((head, body)))
    }
}
