//! From a row's cells to their values.

use serde::de::IgnoredAny;
use smallvec::SmallVec;

use super::header::{Column, Header, Kind, NOT_TEXT};
use super::missing::is_missing;
use super::non_data::{NonData, RowClassifier};
use super::numbers::{Decimal, Numbers, is_figure};
use super::records::Records;
use crate::engine::{Code, Rejection, Result};
use crate::input::{self, Cell};
use crate::network::{Network, NodeId};
use crate::text::{Name, quoted};

/// The value of each column that is read, and the text that those point into.
#[derive(Debug, Default)]
pub(super) struct Row {
    pub cells: Vec<Cell>,
    pub text: String,
}

/// What is known of the rows under a header.
#[derive(Debug)]
pub(super) struct Layout {
    pub header: Header,
    /// How many columns there are, up to the last that has a name.
    width: usize,
    /// Whether each row starts with a name that has no cell in the header. The first row decides.
    row_names: Option<bool>,
    numbers: Numbers,
    pub classifier: RowClassifier,
}

impl Layout {
    pub fn new(header: Header, decimal: Option<Decimal>) -> Self {
        let width = header.cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |at| at + 1);
        Self {
            numbers: Numbers::new(decimal, header.separator),
            header,
            width,
            row_names: None,
            classifier: RowClassifier::default(),
        }
    }

    /// Adds the values of the record just read, or says what it is in place of data.
    pub fn event(
        &mut self,
        network: &Network,
        records: &Records,
        row: &mut Row,
    ) -> Result<Option<NonData>> {
        let mut cells: SmallVec<[&str; 32]> = records.cells().collect();
        let non_data = self.classifier.of(network, &self.header, &cells);
        // Of several tables in a file, some may have nothing that the model reads.
        if non_data.is_some() || self.header.score == 0 {
            return Ok(non_data);
        }
        self.close_gaps(&mut cells);
        let whole = Vec::from_iter(
            records.has_line_end().then(|| records.untrimmed()).into_iter().flatten(),
        );
        if let Some(rows) = (0..whole.len()).find_map(|at| self.rows_within(&whole, at)) {
            return Err(Code::BadValue.because(format!(
                "a quote takes the next {rows} rows into one cell; put a cell that has a quote in \
                 quotes, and write that quote twice"
            )));
        }
        let cells = self.aligned(&cells, records.starts_quoted)?;
        cells.iter().for_each(|cell| self.numbers.observe(cell));
        row.text.clear();
        for (&cell, column) in cells.iter().zip(&self.header.columns) {
            let Some(Column { name, kind, .. }) = column else { continue };
            let mut keep = |text: &str| input::keep(&mut row.text, text).range();
            let has_state = |id: NodeId| network[id].domain.spells_a_state(cell);
            let is_state = || match *kind {
                Kind::Reading(id) => has_state(id),
                Kind::Value => network.ids().any(has_state),
                Kind::Text => !cell.is_empty(),
                Kind::Number | Kind::Time | Kind::Field { .. } => false,
            };
            let value = if cell.contains(char::REPLACEMENT_CHARACTER) {
                let message = format!("{} {NOT_TEXT}", quoted(cell));
                return Err(Code::BadValue.because(message));
            } else if is_missing(cell) && !is_state() {
                // Taking such a row to happen now would stop its key's clock for the rest of the file.
                if matches!(kind, Kind::Time) && network.reads_time() {
                    let message = format!("the row has no {}; fill it in", quoted(name));
                    return Err(Code::BadTime.because(message));
                }
                Cell::Null
            } else {
                match self.numbers.plain(cell) {
                    // As a string, a measurement would be taken for a bin that has it as a name.
                    Some(plain) if is_measurement(network, *kind, &plain) => {
                        Cell::json(keep(&plain))
                    }
                    Some(plain) if plain == cell || !is_state() => Cell::text(keep(&plain)),
                    None if !is_state() => return Err(ambiguous(cell, name)),
                    _ => Cell::text(keep(cell)),
                }
            };
            row.cells.push(value);
        }
        Ok(None)
    }

    /// How many rows a cell has swallowed, if its lines have just the separators that rows do.
    fn rows_within(&self, cells: &[&str], at: usize) -> Option<usize> {
        let count = |wanted| cells[at].bytes().filter(|&byte| byte == wanted).count();
        let rows = Some(count(b'\n')).filter(|&rows| rows > 0 && self.width > 1)?;
        // A note may have two lines, but its second does not start as a row does.
        let last =
            Vec::from_iter(cells[at].lines().next_back()?.split(char::from(self.header.separator)));
        let is_row = last.len() == at + 1
            && last[..at].iter().zip(cells).all(|(a, b)| is_figure(a) == is_figure(b));
        (count(self.header.separator) == rows * (self.width - 1) && (rows > 1 || is_row))
            .then_some(rows)
    }

    /// Puts cells under their names, where tabs or spaces are doubled to make columns line up.
    fn close_gaps(&self, cells: &mut SmallVec<[&str; 32]>) {
        let names = &self.header.cells;
        let may_have = self.header.separator.is_ascii_whitespace()
            && self.row_names != Some(true)
            && !names[0].is_empty()
            && (cells.len() != names.len() || names[..self.width].contains(&Name::default()));
        let filled = || cells.iter().copied().filter(|cell| !cell.is_empty());
        if may_have && filled().count() == names.iter().filter(|name| !name.is_empty()).count() {
            let mut filled = filled();
            let spread = names
                .iter()
                .map(|name| if name.is_empty() { "" } else { filled.next().unwrap_or_default() })
                .collect();
            drop(filled);
            *cells = spread;
        }
    }

    /// The cells that lie under the header's, if there are as many as there should be.
    fn aligned<'c, 'a>(
        &mut self,
        cells: &'c [&'a str],
        starts_quoted: bool,
    ) -> Result<&'c [&'a str]> {
        let Self { header, width, .. } = self;
        let row_names = *self.row_names.get_or_insert_with(|| {
            // One cell too many may also be a decimal comma, or a separator that ends each row.
            let named = cells.len() == header.cells.len() + 1
                && match cells[cells.len() - 1].is_empty() {
                    true => starts_quoted && cells[0] == "1",
                    false if header.separator != b',' => true,
                    false => starts_quoted && cells[0].parse::<u64>().is_ok() || cells[0] == "1",
                };
            if named {
                tracing::debug!(
                    "rows have one cell more than the header, so the first is taken as a name"
                );
            }
            named
        });
        let cells = &cells[usize::from(row_names)..];
        let mut beyond = cells.iter().skip(header.cells.len());
        if cells.len() >= *width && beyond.all(|cell| cell.is_empty()) {
            return Ok(cells);
        }
        let remedy = match cells.len() < *width {
            true => "leave a cell empty for no reading",
            false => "put quotes round a cell that holds the separator, or name every column",
        };
        let message = format!("the row has {} cells and the header {width}; {remedy}", cells.len());
        Err(Code::BadValue.because(message))
    }
}

fn is_measurement(network: &Network, kind: Kind, text: &str) -> bool {
    matches!(kind, Kind::Reading(id) if network[id].domain.reads_numbers())
        && text.starts_with(|first: char| first.is_ascii_digit() || first == '-')
        && serde_json::from_str::<IgnoredAny>(text).is_ok()
}

#[cold]
fn ambiguous(cell: &str, column: &str) -> Rejection {
    Code::BadValue.because(format!(
        "{} under {} could be {} or {}; say which mark is the decimal one with --decimal point or \
         --decimal comma",
        quoted(cell),
        quoted(column),
        cell.replace(',', "."),
        cell.replace([',', '.'], ""),
    ))
}
