//! BIF, the interchange format of JavaBayes and of most published networks.

use foldhash::HashSet;

use super::draft::{Definition, Draft};
use super::flaw::{Flaw, refuse};
use super::table::{Labelled, Table, Variable};
use super::text::{Text, line_length, mask};
use crate::text::{Name, quoted};

pub(super) fn read(source: &str) -> Result<Draft, Flaw> {
    let mask = mask(source, comment)?;
    let (mut text, mut draft, mut tables) =
        (Text::new(source, &mask), Draft::default(), Vec::new());
    while let Some((head, body)) = text.block()? {
        let (keyword, rest) = head.keyword();
        match keyword.as_str() {
            "network" => {}
            "variable" => draft.variables.push(variable(head, rest.name(), body)?),
            "probability" => tables.push((head, rest, body)),
            _ => return head.wrong("expected `network`, `variable` or `probability`"),
        }
    }
    let declared: HashSet<_> = draft.variables.iter().map(|variable| &variable.name).collect();
    for (head, rest, body) in tables {
        let (node, parents) = family(rest.inside('(', ')')?, &declared)?;
        let table = table(body, parents.len())?;
        let span = head.span();
        draft.definitions.push(Definition { node, parents, table, experience: None, span });
    }
    Ok(draft)
}

fn comment(source: &str, at: usize) -> Option<usize> {
    let rest = &source[at..];
    match rest.strip_prefix("/*") {
        Some(inside) => Some(inside.find("*/").map_or(rest.len(), |length| length + 4)),
        // A property may hold a URL with no quotes around it.
        None => (rest.starts_with("//") && !source[..at].ends_with(':')).then(|| line_length(rest)),
    }
}

/// Commas are optional, yet some tools write bare names with spaces in them. The list is cut at
/// commas alone if the outcome `fits`.
fn names(list: Text, fits: impl Fn(&[Name]) -> bool) -> Vec<Name> {
    let phrases = Vec::from_iter(list.split(&[',']).map(Text::name));
    if fits(&phrases) { phrases } else { list.words(&[',', '|']).map(Text::name).collect() }
}

fn variable(head: Text, name: Name, body: Text) -> Result<Variable, Flaw> {
    let mut states = Vec::new();
    for statement in body.split(&[';']) {
        match statement.keyword() {
            (keyword, _) if keyword == "property" => {}
            (keyword, rest) if keyword == "type" && states.is_empty() => {
                let (kind, rest) = rest.keyword();
                if kind != "discrete" {
                    return refuse(head.span(), &name, &kind);
                }
                let sized = rest.cut('[').and_then(|(_, rest)| rest.cut(']'));
                let sized = sized.and_then(|(size, list)| Some((size.mask.parse().ok()?, list)));
                let Some((size, list)): Option<(usize, _)> = sized else {
                    return statement.wrong("expected the number of states, as in `discrete [2]`");
                };
                states = names(list.inside('{', '}')?, |names| names.len() == size);
                if states.len() != size {
                    let (name, found) = (quoted(&name), states.len());
                    return statement
                        .wrong(&format!("{name} needs {size} states, and has {found}"));
                }
            }
            _ => return statement.wrong("expected one `type`, or a `property`"),
        }
    }
    Ok(Variable { name, states, span: head.span() })
}

/// The node and its parents. The bar between them is optional.
fn family(list: Text, declared: &HashSet<&Name>) -> Result<(Name, Vec<Name>), Flaw> {
    let names = |list| names(list, |names| names.iter().all(|name| declared.contains(name)));
    let (mut nodes, parents) = match list.cut('|') {
        Some((node, parents)) => (names(node), names(parents)),
        None => {
            let mut all = names(list);
            let parents = all.split_off(all.len().min(1));
            (all, parents)
        }
    };
    match nodes.pop() {
        Some(node) if nodes.is_empty() => Ok((node, parents)),
        _ => list.wrong("expected one node, and then its parents"),
    }
}

fn table(body: Text, parents: usize) -> Result<Table, Flaw> {
    let (mut rows, mut columns, mut default) = (Vec::new(), None, None);
    for statement in body.split(&[';']) {
        let (keyword, rest) = statement.keyword();
        match keyword.as_str() {
            "property" => {}
            "table" if columns.is_none() => columns = Some(rest.numbers()?),
            "default" if default.is_none() => default = Some(rest.numbers()?),
            "" if rest.mask.starts_with('(') => {
                let (labels, numbers) = rest.enclosed('(', ')')?;
                if labels.mask.contains('\n') && labels.mask.contains(')') {
                    return statement.wrong("expected `;` after this row");
                }
                let labels = names(labels, |names| names.len() == parents);
                rows.push(Labelled { labels, numbers: numbers.numbers()?, span: statement.span() });
            }
            _ => {
                return statement
                    .wrong("expected a row, one `table`, one `default` or a `property`");
            }
        }
    }
    Ok(Table::Labelled { rows, columns, default })
}
