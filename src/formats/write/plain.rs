//! The formats with braces: BIF, Hugin's NET and Graphviz.

use std::fmt::{Result, Write};

use itertools::join;

use super::sheet::{Sheet, SheetNode, numbers};
use crate::network::Network;

/// How many states a box in a drawing lists.
const STATES_DRAWN: usize = 8;

/// Every row is labelled, since tools disagree on the order of a flat table with parents.
pub(super) fn bif(sheet: &Sheet, out: &mut String) -> Result {
    writeln!(out, "network model {{\n}}")?;
    for SheetNode { name, states, .. } in &sheet.0 {
        let (size, states) = (states.len(), join(states, ", "));
        writeln!(out, "variable {name} {{\n  type discrete [ {size} ] {{ {states} }};\n}}")?;
    }
    for entry @ SheetNode { name, .. } in &sheet.0 {
        if entry.parents.is_empty() {
            let row = numbers(&entry.cells, ", ");
            writeln!(out, "probability ( {name} ) {{\n  table {row};\n}}")?;
            continue;
        }
        let parents = join(sheet.parents(entry).map(|parent| &parent.name), ", ");
        writeln!(out, "probability ( {name} | {parents} ) {{")?;
        for (mut at, row) in entry.rows().enumerate() {
            let mut labels = Vec::new();
            for SheetNode { states, .. } in sheet.parents(entry).rev() {
                labels.push(&states[at % states.len()]);
                at /= states.len();
            }
            writeln!(out, "  ({}) {};", join(labels.iter().rev(), ", "), numbers(row, ", "))?;
        }
        writeln!(out, "}}")?;
    }
    Ok(())
}

pub(super) fn hugin(sheet: &Sheet, out: &mut String) -> Result {
    writeln!(out, "net\n{{\n}}")?;
    for SheetNode { name, states, .. } in &sheet.0 {
        writeln!(out, "\nnode {name}\n{{\n  states = (\"{}\");\n}}", join(states, "\" \""))?;
    }
    for entry in &sheet.0 {
        let parents = join(sheet.parents(entry).map(|parent| &parent.name), " ");
        let bar = if parents.is_empty() { "" } else { " | " };
        // pgmpy takes "node " for a declaration, even at the end of a longer name.
        let parents = parents.replace("node ", "node\n  ");
        writeln!(out, "\npotential ({}{bar}{parents})\n{{", entry.name)?;
        let mut sizes = Vec::from_iter(sheet.parents(entry).map(|parent| parent.states.len()));
        sizes.push(entry.states.len());
        writeln!(out, "  data = {};", nested(&entry.cells, &sizes))?;
        if let Some(totals) = &entry.experience {
            writeln!(out, "  experience = {};", nested(totals, &sizes[..sizes.len() - 1]))?;
        }
        writeln!(out, "}}")?;
    }
    Ok(())
}

/// Numbers in one level of parentheses for each of `sizes`, and in at least one.
fn nested(cells: &[f64], sizes: &[usize]) -> String {
    let (&width, outer) = sizes.split_last().unwrap_or((&1, &[]));
    let mut groups =
        Vec::from_iter(cells.chunks(width).map(|row| format!("({})", numbers(row, " "))));
    for &size in outer.iter().rev() {
        groups = groups.chunks(size).map(|group| format!("({})", group.join("\n    "))).collect();
    }
    groups.concat()
}

/// Nodes go by number, so that a name is only ever a label.
pub(super) fn dot(network: &Network, out: &mut String) -> Result {
    let escaped = |text: &str| {
        let text = text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;");
        text.replace(char::is_control, " ")
    };
    writeln!(out, "digraph model {{\n  node [shape=box, style=rounded];")?;
    for id in network.ids() {
        let (name, states) = (escaped(&network[id].name), network[id].domain.states());
        let drawn = join(states.iter().take(STATES_DRAWN).map(|state| escaped(state)), ", ");
        let more = if states.len() > STATES_DRAWN { ", ..." } else { "" };
        writeln!(out, "  n{} [label=\"{name}\\n{drawn}{more}\"];", id.index())?;
    }
    for id in network.ids() {
        for parent in &network[id].parents {
            writeln!(out, "  n{} -> n{};", parent.index(), id.index())?;
        }
    }
    writeln!(out, "}}")
}
