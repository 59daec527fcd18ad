//! XDSL, the format of GeNIe and SMILE.
//!
//! Display names, positions and submodels are all in `<extensions>`, and none changes the network.

use compact_str::format_compact;
use tracing::warn;

use super::draft::{Definition, Draft};
use super::flaw::{Flaw, refuse};
use super::table::{Table, Variable};
use super::xml::Element;

/// The latest release of aGrUM known to count through parents from the wrong end.
const LAST_BACKWARD_AGRUM: [u32; 3] = [3, 3, 1];

pub(super) fn read(source: &str) -> Result<Draft, Flaw> {
    let root = Element::parse(source)?;
    if root.tag != "smile" {
        return root.wrong("expected <smile>, the root of an XDSL file");
    }
    let mut draft = Draft::default();
    for node in &root.one("nodes")?.children {
        let Some(name) = node.attribute("id") else { return node.wrong("a node needs an id") };
        let span = node.span.clone();
        let table = match node.tag.as_str() {
            _ if node.attribute("dynamic").is_some() => return refuse(span, name, "dynamic"),
            "cpt" => Table::Rows(node.one("probabilities")?.numbers()?),
            "deterministic" => Table::Certain(node.one("resultingstates")?.words()),
            "noisymax" => Table::NoisyMax {
                order: node.optional("strengths")?.map(Element::numbers).transpose()?,
                rows: node.one("parameters")?.numbers()?,
            },
            kind => return refuse(span, name, kind),
        };
        let states = node.all(&["state"]).enumerate().map(|(at, state)| {
            let id = state.attribute("id").filter(|id| !id.is_empty());
            id.cloned().unwrap_or_else(|| format_compact!("State{at}"))
        });
        let (states, parents) = (states.collect(), node.optional("parents")?);
        let (node, parents) = (name.clone(), parents.map(Element::words).unwrap_or_default());
        draft.variables.push(Variable { name: name.clone(), states, span: span.clone() });
        draft.definitions.push(Definition { node, parents, table, experience: None, span });
    }
    if draft.definitions.iter().any(|table| table.parents.len() > 1) && is_backward(&root) {
        draft.definitions.iter_mut().for_each(|table| table.parents.reverse());
    }
    Ok(draft)
}

/// Whether the first parent varies fastest. aGrUM writes its tables so, and signs its files.
fn is_backward(root: &Element) -> bool {
    let genie = root.all(&["extensions"]).flat_map(|extensions| extensions.all(&["genie"]));
    let mut apps = genie.filter_map(|genie| genie.attribute("app"));
    let Some(version) = apps.find_map(|app| app.strip_prefix("aGrUM ")) else { return false };
    let parts = version.split('.').take(3).map(|part| part.parse().unwrap_or(u32::MAX));
    let backward = parts.le(LAST_BACKWARD_AGRUM);
    match backward {
        true => warn!("aGrUM saved this file, so its first parents vary fastest, unlike GeNIe's"),
        false => warn!(
            "this file is read in GeNIe's order, which earlier releases of aGrUM did not keep; \
             check a table that has several parents"
        ),
    }
    backward
}
