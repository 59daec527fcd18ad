//! Hugin's NET language.

use compact_str::{ToCompactString, format_compact};
use foldhash::{HashMap, HashSet};

use super::draft::{Definition, Draft};
use super::flaw::{Flaw, refuse};
use super::table::{Table, Variable};
use super::text::{Text, line_length, mask};
use crate::text::{Name, quoted};

pub(super) fn read(source: &str) -> Result<Draft, Flaw> {
    let comment =
        |source: &str, at| source[at..].starts_with('%').then(|| line_length(&source[at..]));
    let mask = mask(source, comment)?;
    let (mut text, mut draft) = (unwrapped(Text::new(source, &mask))?, Draft::default());
    while let Some((head, body)) = text.block()? {
        let (mut keyword, mut rest) = head.keyword();
        if keyword == "discrete" {
            (keyword, rest) = rest.keyword();
        }
        match keyword.as_str() {
            "net" => {}
            "node" => draft.variables.push(node(head, rest.name(), body)?),
            "potential" => draft.definitions.push(potential(head, rest, body)?),
            "continuous" => return refuse(head.span(), &rest.keyword().1.name(), &keyword),
            "decision" | "utility" | "function" | "instance" | "temporal" => {
                let name = rest.words(&[':']).next().unwrap_or(rest).name();
                return refuse(head.span(), &name, &keyword);
            }
            _ => return head.wrong("expected `net`, `node` or `potential`"),
        }
    }
    // Hugin gives a node that has no potential no parents, and no preference among its states.
    let defined: HashSet<_> = draft.definitions.iter().map(|table| table.node.clone()).collect();
    for Variable { name, span, .. } in draft.variables.iter().filter(|v| !defined.contains(&v.name))
    {
        let (node, parents, span) = (name.clone(), Vec::new(), span.clone());
        let table = Table::Uniform;
        draft.definitions.push(Definition { node, parents, table, experience: None, span });
    }
    Ok(draft)
}

/// The body of the file's one class, or the whole file if it has none.
fn unwrapped(text: Text) -> Result<Text, Flaw> {
    let mut rest = text;
    match rest.block()? {
        Some((head, body)) if head.keyword().0 == "class" => match rest.block()? {
            None => Ok(body),
            Some((next, _)) => next.wrong("only one class is supported; save it as a flat network"),
        },
        _ => Ok(text),
    }
}

/// The `name = value;` statements of a block.
fn attributes(body: Text<'_>) -> Result<HashMap<&str, Text<'_>>, Flaw> {
    let mut attributes = HashMap::default();
    for statement in body.split(&[';']) {
        let Some((name, value)) = statement.cut('=') else {
            return statement.wrong("expected `name = value;`");
        };
        // A lost semicolon would hide the next attribute, and missing data are not an error.
        let mut depth = 0_isize;
        if value.mask.bytes().any(|byte| {
            depth += isize::from(byte == b'(') - isize::from(byte == b')');
            byte == b'=' && depth <= 0
        }) {
            return statement.wrong("expected `;` after this value");
        }
        if attributes.insert(name.mask, value).is_some() && matches!(name.mask, "states" | "data") {
            return name.wrong("this is given twice");
        }
    }
    Ok(attributes)
}

fn node(head: Text, name: Name, body: Text) -> Result<Variable, Flaw> {
    let attributes = attributes(body)?;
    let list = |key| match attributes.get(key) {
        Some(list) => Ok(Vec::from_iter(list.inside('(', ')')?.words(&[',']).map(Text::name))),
        None => Ok::<_, Flaw>(Vec::new()),
    };
    let (mut states, values) = (list("states")?, list("state_values")?);
    let subtype = attributes.get("subtype").map(|subtype| subtype.name()).unwrap_or_default();
    if states.is_empty() {
        let count = values.len().saturating_sub(usize::from(subtype == "interval"));
        states.resize(count, Name::default());
    }
    for (at, state) in states.iter_mut().enumerate().filter(|(_, state)| state.is_empty()) {
        *state = match (subtype.as_str(), values.get(at), values.get(at + 1)) {
            ("interval", Some(low), Some(high)) => format_compact!("{low}..{high}"),
            ("boolean", ..) => (at > 0).to_compact_string(),
            (_, Some(value), _) => value.clone(),
            _ => at.to_compact_string(),
        };
    }
    Ok(Variable { name, states, span: head.span() })
}

fn potential(head: Text, family: Text, body: Text) -> Result<Definition, Flaw> {
    let family = family.inside('(', ')')?;
    let names = |list: Text| Vec::from_iter(list.words(&[',']).map(Text::name));
    let (nodes, parents) = match family.cut('|') {
        Some((nodes, parents)) => (names(nodes), names(parents)),
        None => (names(family), Vec::new()),
    };
    let Ok([node]) = <[Name; 1]>::try_from(nodes) else {
        return head.wrong("expected one node, and then a bar before any parents");
    };
    let attributes = attributes(body)?;
    let numbers = |key| attributes.get(key).map(|list| list.numbers()).transpose();
    let expressions = attributes.get("model_data").and_then(|list| list.words(&['(', ')']).next());
    let table = match numbers("data")? {
        Some(cells) => Table::Weights(cells),
        None if expressions.is_some() => {
            return head.wrong(&format!(
                "{} has expressions and no data; have Hugin generate its table, and save again",
                quoted(&node)
            ));
        }
        None => Table::Uniform,
    };
    Ok(Definition { node, parents, table, experience: numbers("experience")?, span: head.span() })
}
