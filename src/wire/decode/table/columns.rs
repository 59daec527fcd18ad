//! Finding a table's columns when there is no model yet to say what they are.

use encoding_rs::UTF_8;
use itertools::Itertools;

use super::header::{Fields, NOT_TEXT};
use super::missing::is_missing;
use super::non_data;
use super::numbers::is_figure;
use super::reader::{Dialect, MAX_TITLE_ROWS, Table};
use crate::input::escaped;
use crate::network::{ModelSpec, Named, Network, NodeSpec, Spelled};
use crate::text::Name;

/// A stand-in model that reads each of these fields: as a measurement, or with some of its states.
fn reading(names: &[(&Name, Option<Vec<&Name>>)]) -> Result<Network, String> {
    let node = |(at, (name, words)): (usize, &(&Name, Option<Vec<&Name>>))| {
        let states = words
            .iter()
            .flatten()
            .map(|word| word.as_str())
            .chain(["\0a", "\0b"])
            .map(|state| Spelled(state.into()));
        let (edges, field) = (words.is_none().then(|| vec![0.0]), Some(escaped(name).into()));
        let spec = NodeSpec { edges, field, states: Some(states.collect()), ..NodeSpec::default() };
        (format!("column {at}").into(), spec)
    };
    let nodes = Named(names.iter().enumerate().map(node).collect());
    let spec = ModelSpec { nodes, ..ModelSpec::default() };
    Network::new(&spec).map_err(|fault| fault.message)
}

fn filled(row: &[Name]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

/// The header is the first row that is nearly as full as the rows of data and hardly fuller, which a
/// title is not. It is a comment only if data follows that at once.
fn header_among(rows: &[Vec<Name>]) -> Option<usize> {
    let has_figure = |row: &[Name]| row.iter().any(|cell| is_figure(cell));
    let is_remark = |row: &[Name]| {
        row.first().is_none_or(|first| {
            first == "TOA5"
                || non_data::is_remark(first)
                || (row.len() == 1 && first.starts_with('#'))
        })
    };
    let widths =
        rows.iter().filter(|row| !is_remark(row) && filled(row) > 0).map(Vec::len).counts();
    let (width, _) = widths.into_iter().max_by_key(|&(width, count)| (count, width))?;
    let fullest = rows.iter().filter(|row| row.len() == width).map(|row| filled(row)).max()?;
    let fits =
        |row: &[Name]| filled(row) * 2 > fullest && (filled(row) <= width || !has_figure(row));
    let at = rows.iter().position(|row| !is_remark(row) && fits(row))?;
    let is_above = at > 0
        && rows[at - 1].len() == rows[at].len()
        && filled(&rows[at - 1]) == rows[at].len()
        && has_figure(&rows[at])
        && !has_figure(&rows[at - 1]);
    Some(at - usize::from(is_above))
}

impl Table {
    /// A model that reads every column of the table that has this `start`.
    pub fn any_columns(start: &[u8], dialect: Dialect) -> Result<Network, String> {
        let (text, fields) =
            (UTF_8.decode(start).0 + "\n", Fields::new(&reading(&[(&"\0".into(), None)])?));
        let mut rest = &*text;
        let rows = std::iter::from_fn(|| {
            rest = rest.trim_start_matches(['\r', '\n']);
            let text = Some(rest).filter(|rest| !rest.is_empty())?;
            let row = fields.header(text, dialect.separator, true)?;
            rest = &rest[row.length..];
            Some(row.cells)
        });
        let mut rows: Vec<_> =
            rows.take(2 * MAX_TITLE_ROWS).filter(|row| !row.concat().starts_with("sep=")).collect();
        let at = header_among(&rows).ok_or("it has no rows")?;
        rows[at][0] = rows[at][0].trim_start_matches("# ").into();
        let (header, body) = (&rows[at], &rows[at + 1..]);
        if header.iter().all(|cell| cell.parse::<f64>().is_ok()) {
            return Err("its first row is numbers; add a header that names the columns".into());
        }
        if header.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            return Err(format!("its header {NOT_TEXT}"));
        }
        let is_number = |at: usize| {
            2 * body.iter().filter(|row| row.get(at).is_some_and(|cell| is_figure(cell))).count()
                > body.len()
        };
        // A word that comes again is data, and so not in a row of units.
        let words = |at: usize| {
            body.iter()
                .skip(3)
                .filter_map(|row| row.get(at))
                .filter(|word| !is_missing(word) && !is_figure(word))
                .duplicates()
                .collect()
        };
        if header.iter().any(|name| name == "op") {
            tracing::warn!(
                "the column \"op\" is not read, since that name is for operations; rename it"
            );
        }
        let names = header.iter().enumerate().filter(|(_, name)| !name.is_empty() && *name != "op");
        reading(&Vec::from_iter(
            names
                .map(|(at, name)| (name, (!is_number(at)).then(|| words(at))))
                .sorted()
                .dedup_by(|a, b| a.0 == b.0),
        ))
    }
}
