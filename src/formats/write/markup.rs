//! The XML formats: XMLBIF and XDSL.

use std::fmt::{Result, Write};

use itertools::join;
use quick_xml::escape::escape;
use tracing::warn;

use super::sheet::{Sheet, SheetNode, numbers};

const DECLARATION: &str = r#"<?xml version="1.0" encoding="UTF-8"?>"#;

pub(super) fn xmlbif(sheet: &Sheet, out: &mut String) -> Result {
    writeln!(out, "{DECLARATION}\n<BIF VERSION=\"0.3\">\n<NETWORK>\n<NAME>model</NAME>")?;
    for SheetNode { name, states, .. } in &sheet.0 {
        writeln!(out, "<VARIABLE TYPE=\"nature\">\n  <NAME>{}</NAME>", escape(name.as_str()))?;
        for state in states {
            writeln!(out, "  <OUTCOME>{}</OUTCOME>", escape(state.as_str()))?;
        }
        writeln!(out, "</VARIABLE>")?;
    }
    for entry in &sheet.0 {
        writeln!(out, "<DEFINITION>\n  <FOR>{}</FOR>", escape(entry.name.as_str()))?;
        for parent in sheet.parents(entry) {
            writeln!(out, "  <GIVEN>{}</GIVEN>", escape(parent.name.as_str()))?;
        }
        writeln!(out, "  <TABLE>{}</TABLE>\n</DEFINITION>", numbers(&entry.cells, " "))?;
    }
    writeln!(out, "</NETWORK>\n</BIF>")
}

/// Every name is an identifier by now, and needs no escaping. SMILE wants parents first.
pub(super) fn xdsl(sheet: &Sheet, out: &mut String) -> Result {
    writeln!(out, "{DECLARATION}\n<smile version=\"1.0\" id=\"model\">\n  <nodes>")?;
    if sheet.0.iter().any(|entry| entry.parents.len() > 1) {
        warn!("pyAgrum 3.3 misreads XDSL tables that have several parents; give it xmlbif instead");
    }
    let sorted = sheet.parents_first();
    for entry in &sorted {
        let (kind, list) = match entry.strengths {
            Some(_) => ("noisymax", "parameters"),
            None => ("cpt", "probabilities"),
        };
        writeln!(out, "    <{kind} id=\"{}\">", entry.name)?;
        for state in &entry.states {
            writeln!(out, "      <state id=\"{state}\" />")?;
        }
        if !entry.parents.is_empty() {
            let parents = join(sheet.parents(entry).map(|parent| &parent.name), " ");
            writeln!(out, "      <parents>{parents}</parents>")?;
        }
        if let Some(strengths) = &entry.strengths {
            writeln!(out, "      <strengths>{}</strengths>", join(strengths, " "))?;
        }
        writeln!(out, "      <{list}>{}</{list}>\n    </{kind}>", numbers(&entry.cells, " "))?;
    }
    writeln!(out, "  </nodes>\n  <extensions>")?;
    writeln!(out, "    <genie version=\"1.0\" app=\"beliefd\" name=\"model\">")?;
    // A square grid, so that the nodes do not open on top of each other.
    let columns = sorted.len().isqrt();
    for (at, SheetNode { name, .. }) in sorted.iter().enumerate() {
        let (left, top) = (20 + 160 * (at % columns), 20 + 100 * (at / columns));
        writeln!(out, "      <node id=\"{name}\">\n        <name>{name}</name>")?;
        writeln!(out, "        <interior color=\"e5f6f7\" />")?;
        writeln!(out, "        <outline color=\"000080\" />")?;
        writeln!(out, "        <font color=\"000000\" name=\"Arial\" size=\"8\" />")?;
        writeln!(out, "        <position>{left} {top} {} {}</position>", left + 120, top + 50)?;
        writeln!(out, "      </node>")?;
    }
    writeln!(out, "    </genie>\n  </extensions>\n</smile>")
}
