//! Which names each format can hold, and what to write in place of the others.
//!
//! The rules are those of the strictest common reader, which may be narrower than the grammar:
//! pyAgrum takes no quoted name in BIF, and pgmpy splits a Hugin state at its spaces.

use compact_str::format_compact;
use foldhash::{HashMap, HashSet};
use itertools::join;
use tracing::warn;

use crate::text::{Name, quoted};

/// What a format accepts.
pub(super) struct Rules {
    node: fn(&str) -> bool,
    state: fn(&str) -> bool,
    /// Whether some reader takes nodes that differ only in case to be the same.
    ignores_case: bool,
}

pub(super) const BIF: Rules = Rules {
    node: |name| bif_word(name) && !BIF_TABLES.iter().any(|word| precedes_number(name, word)),
    state: |name| bif_word(name) || name.parse::<i32>().is_ok() && !name.starts_with('+'),
    ignores_case: true,
};

pub(super) const HUGIN: Rules = Rules {
    node: |name| identifier(name) && !HUGIN_KEYWORDS.split(' ').any(|word| word == name),
    state: |name| {
        made_of(name, "!#$%&'*+-./:;<=>?@[]^`{|}~")
            && !["//", "/*", "data="].iter().any(|part| name.contains(part))
    },
    ignores_case: false,
};

pub(super) const XMLBIF: Rules = Rules { node: xml_text, state: xml_text, ignores_case: false };

pub(super) const XDSL: Rules =
    Rules { node: identifier, state: |name| made_of(name, ""), ignores_case: true };

const BIF_KEYWORDS: &str = "network variable probability property type discrete table default";
const BIF_TABLES: [&str; 2] = ["table", "default"];
const HUGIN_KEYWORDS: &str = "net node potential data experience discrete continuous decision \
                              utility function class instance temporal";

/// Words for the marks that tell the bins of a measurement apart.
const SPELLINGS: [(&str, &str); 6] =
    [("<=", "le_"), (">=", "ge_"), ("<", "lt_"), (">", "gt_"), ("..", "_to_"), ("+", "_plus")];

fn made_of(name: &str, marks: &str) -> bool {
    !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || marks.contains(c))
}

fn identifier(name: &str) -> bool {
    made_of(name, "") && name.starts_with(|c: char| c.is_ascii_alphabetic())
}

/// A word may start with digits, as long as it cannot be taken for a number.
fn bif_word(name: &str) -> bool {
    let rest = name.trim_start_matches(|c: char| c.is_ascii_digit());
    made_of(name, "-.")
        && rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && (rest == name || name.parse::<f64>().is_err())
        && !BIF_KEYWORDS.split(' ').any(|word| word == name)
}

/// pgmpy finds a table in the middle of a name such as `timetable2`.
fn precedes_number(name: &str, word: &str) -> bool {
    name.split(word).skip(1).any(|rest| rest.starts_with(|c| "0123456789.-eE".contains(c)))
}

/// Readers trim and squeeze blanks, and XML has no way to write most control characters.
fn xml_text(name: &str) -> bool {
    let unfit = |c: char| c.is_control() || ('\u{fffd}'..='\u{ffff}').contains(&c);
    !name.is_empty() && name.trim() == name && !name.contains("  ") && !name.contains(unfit)
}

impl Rules {
    pub fn nodes(&self, names: Vec<&Name>) -> Vec<Name> {
        fit(&names, self.node, self.ignores_case, "the nodes")
    }

    pub fn states(&self, node: &str, names: &[Name]) -> Vec<Name> {
        fit(&Vec::from_iter(names), self.state, false, &format!("the states of {}", quoted(node)))
    }
}

/// Distinct names that the format `holds`. Those that need no change have first claim.
fn fit(names: &[&Name], holds: fn(&str) -> bool, ignore_case: bool, whose: &str) -> Vec<Name> {
    let mut taken = HashSet::default();
    let mut claim = |name: &Name| {
        holds(name) && taken.insert(if ignore_case { name.to_lowercase() } else { name.clone() })
    };
    let kept = Vec::from_iter(names.iter().map(|name| claim(name)));
    let (mut changes, mut tried) = (Vec::new(), HashMap::<Name, usize>::default());
    let mut rename = |name: &Name| {
        let stem = respell(name, holds);
        let count = tried.entry(stem.clone()).or_insert(1);
        let mut new = stem.clone();
        while !claim(&new) {
            *count += 1;
            new = format_compact!("{stem}_{count}");
        }
        changes.push(format!("{} as {}", quoted(name), quoted(&new)));
        new
    };
    let fitted =
        names.iter().zip(kept).map(|(&name, kept)| if kept { name.clone() } else { rename(name) });
    let fitted = fitted.collect();
    if !changes.is_empty() {
        warn!("this format needs new names among {whose}: writing {}", join(changes, ", "));
    }
    fitted
}

/// The nearest name in letters, digits and underscores. It holds with any `_2` after it too.
fn respell(name: &str, holds: fn(&str) -> bool) -> Name {
    let mut text =
        SPELLINGS.iter().fold(name.to_owned(), |text, (mark, word)| text.replace(mark, word));
    text = format!("_{text}").replace("_-", "_minus_")[1..].to_owned();
    text = text.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    for word in BIF_TABLES {
        if precedes_number(&text, word) && !holds(&text) {
            text = text.replace(word, &format!("{word}_"));
        }
    }
    match holds(&text) && holds(&format!("{text}_2")) {
        true => text.into(),
        false => format_compact!("x_{text}"),
    }
}
