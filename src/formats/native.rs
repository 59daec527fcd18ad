//! beliefd's own model format, as TOML or as JSON.

use std::ops::Range;

use serde_json::value::RawValue;
use toml::de::DeTable;

use super::read::Flaw;
use crate::network::{ModelSpec, Named};

/// A JSON model starts with a brace, and no TOML document can.
fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

/// The model, or what is wrong and where.
pub(super) fn read(text: &str) -> Result<ModelSpec, Flaw> {
    if !is_json(text) {
        return toml::from_str(text).map_err(|error| {
            let written = error.span().and_then(|span| text.get(span.start..)).unwrap_or_default();
            (format!("{}{}", error.message(), hint(error.message(), written)), error.span())
        });
    }
    serde_json::from_str(text).map_err(|error| {
        let before = text.split_inclusive('\n').take(error.line().saturating_sub(1));
        let end = before.map(str::len).sum::<usize>() + error.column();
        (error.to_string(), Some(end.saturating_sub(1)..end))
    })
}

/// A remedy for the slips that TOML invites, given the text from the error onwards.
fn hint(message: &str, written: &str) -> &'static str {
    let settings = ["readings", "learn", "predict", "watch", "count_per", "surprise"];
    match message.strip_prefix("unknown field `").and_then(|rest| rest.split_once('`')) {
        Some((field, _)) if settings.contains(&field) => {
            "; top-level settings go above the first [table]"
        }
        Some((field, _)) if written.starts_with(&format!("{field}]")) => {
            "; a name with a dot needs quotes"
        }
        None if message.ends_with("expected a sequence") => "; write a list, in [brackets]",
        None if message.starts_with("wanted string") => "; write one of its words, in quotes",
        None if written.starts_with('.') => "; a number starts with a digit, as in 0.5",
        _ => "",
    }
}

/// Where the longest start of `path` that the text has is written.
pub(super) fn locate(text: &str, path: &[String]) -> Option<Range<usize>> {
    let mut found = None;
    if is_json(text) {
        let mut value = text;
        for key in path {
            let Ok(Named::<&RawValue>(members)) = serde_json::from_str(value) else { break };
            let Some((_, member)) = members.iter().rfind(|(name, _)| name == key) else { break };
            value = member.get();
            let start = value.as_ptr().addr() - text.as_ptr().addr();
            found = Some(start..start + value.len());
        }
    } else {
        let document = DeTable::parse(text).ok()?;
        let mut table = Some(document.get_ref());
        for key in path {
            let Some((name, value)) = table.and_then(|table| table.get_key_value(key.as_str()))
            else {
                break;
            };
            (found, table) = (Some(name.span()), value.get_ref().as_table());
        }
    }
    found
}
