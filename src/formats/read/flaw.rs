//! What is wrong with a model file, and where.

use std::ops::Range;

use crate::text::quoted;

pub type Span = Range<usize>;

pub type Flaw = (String, Option<Span>);

pub fn flaw<T>(span: Span, message: impl Into<String>) -> Result<T, Flaw> {
    Err((message.into(), Some(span)))
}

/// Refuses a node of a kind that has no place in a discrete Bayesian network.
pub fn refuse<T>(span: Span, name: &str, kind: &str) -> Result<T, Flaw> {
    let (name, kind) = (quoted(name), kind.escape_debug());
    flaw(span, format!("{name}: {kind} nodes are not supported, only discrete chance nodes"))
}

/// One number, with `span` to blame if it is something else.
pub fn number(word: &str, span: Span) -> Result<f64, Flaw> {
    let wrong = |_| flaw(span, format!("{} is not a number", quoted(word)));
    word.parse().or_else(wrong)
}
