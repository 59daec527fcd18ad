//! XMLBIF 0.3, and the tags of the versions before it.

use super::draft::{Definition, Draft};
use super::flaw::{Flaw, refuse};
use super::table::{Table, Variable};
use super::xml::Element;

pub(super) fn read(source: &str) -> Result<Draft, Flaw> {
    let root = Element::parse(&without_short_comments(source))?;
    let network = match root.tag.as_str() {
        "bif" => root.one("network")?,
        "network" => &root,
        "smile" => return root.wrong("this is a GeNIe file; give it the extension .xdsl"),
        _ => return root.wrong("expected <BIF>, the root of an XMLBIF file"),
    };
    let mut draft = Draft::default();
    for variable in network.all(&["variable"]) {
        let (name, span) = (variable.one("name")?.name(), variable.span.clone());
        let kinds = variable.all(&["type"]).map(Element::name);
        for kind in kinds.chain(variable.attribute("type").cloned()) {
            if !["nature", "chance", "discrete"].contains(&kind.to_ascii_lowercase().as_str()) {
                return refuse(span, &name, &kind);
            }
        }
        let states = variable.all(&["outcome", "value"]).map(Element::name).collect();
        draft.variables.push(Variable { name, states, span });
    }
    for definition in network.all(&["definition", "probability"]) {
        let cells = definition.one("table")?.numbers()?;
        draft.definitions.push(Definition {
            node: definition.one("for")?.name(),
            parents: definition.all(&["given"]).map(Element::name).collect(),
            // The old tag may come with BIF's order or with the later one.
            table: match definition.tag.as_str() {
                "definition" => Table::Rows(cells),
                _ => Table::Unordered(cells),
            },
            experience: None,
            span: definition.span.clone(),
        });
    }
    Ok(draft)
}

/// Blanks out comments that are written `<!- ... ->`, as some versions of aGrUM do.
fn without_short_comments(source: &str) -> String {
    let (mut kept, mut rest) = (String::with_capacity(source.len()), source);
    while let Some((before, after)) = rest.split_once("<!- ")
        && let Some((comment, after)) = after.split_once("->")
    {
        kept.extend([before, &" ".repeat(comment.len() + "<!- ->".len())]);
        rest = after;
    }
    kept + rest
}
