//! The rows under a header that are not data: comments, units, totals and further headers.

use super::header::{Header, Kind};
use super::missing::is_missing;
use super::numbers::is_figure;
use crate::network::Network;

const TOTALS: [&str; 14] = [
    "total",
    "totals",
    "grand total",
    "sum",
    "average",
    "avg",
    "mean",
    "min",
    "max",
    "minimum",
    "maximum",
    "count",
    "summe",
    "gesamt",
];
/// The most rows of units under a header.
const MOST_UNIT_ROWS: usize = 3;

/// Whether a row that starts so is a comment, if it could be nothing else.
pub(super) fn is_remark(first: &str) -> bool {
    first.strip_prefix('#').is_some_and(|rest| {
        rest.starts_with([' ', '#']) || ["group", "datatype", "default"].contains(&rest)
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NonData {
    /// An empty row, a comment, or the header again.
    Break,
    Units,
    Totals,
    Header,
}

/// What the rows so far say of the next.
#[derive(Debug, Default)]
pub(super) struct RowClassifier {
    /// Which cells of the first row of data were figures, once it has come.
    figures: Option<Vec<bool>>,
    unit_rows: usize,
    /// Whether an empty line or a comment lies above the row at hand.
    pub after_break: bool,
}

impl RowClassifier {
    /// What a row is, unless it is data.
    pub fn of(&mut self, network: &Network, header: &Header, cells: &[&str]) -> Option<NonData> {
        let after_break = std::mem::take(&mut self.after_break);
        let first = cells.iter().position(|cell| !cell.is_empty());
        let unmarked = cells.iter().map(|cell| cell.trim_start_matches('\u{feff}'));
        let Some(first) =
            first.filter(|_| !self.is_comment(header, cells) && !header.cells.iter().eq(unmarked))
        else {
            self.after_break = true;
            return Some(NonData::Break);
        };
        if !is_figure(cells[first]) {
            let is_named =
                |cell: &&&str| !cell.is_empty() && header.cells.iter().any(|name| name == **cell);
            let had_figures = || self.figures.iter().flatten().any(|&is_figure| is_figure);
            if !cells.iter().any(|cell| is_figure(cell)) {
                let named = cells.iter().filter(is_named).count();
                if (named > 1 && (after_break || had_figures()))
                    || (named == 1 && after_break && had_figures())
                {
                    return Some(NonData::Header);
                }
                if self.figures.is_none()
                    && self.unit_rows < MOST_UNIT_ROWS
                    && names_units(network, header, cells)
                {
                    self.unit_rows += 1;
                    return Some(NonData::Units);
                }
            }
            if self.is_totals(header, cells, first) {
                return Some(NonData::Totals);
            }
        }
        self.figures.get_or_insert_with(|| cells.iter().map(|cell| is_figure(cell)).collect());
        None
    }

    /// A value such as `#12` or `#N/A` starts none, unless it stands where a figure should.
    fn is_comment(&self, header: &Header, cells: &[&str]) -> bool {
        let Some(rest) = cells[0].strip_prefix('#') else { return false };
        let figures = self.figures.as_deref().unwrap_or_default();
        let looks_like_data = cells[1..].iter().any(|cell| is_figure(cell));
        cells.len() != header.cells.len()
            || (figures.first() == Some(&true) && is_figure(rest.trim_start()))
            || (!looks_like_data
                && !is_missing(cells[0])
                && (is_remark(cells[0]) || figures.contains(&true)))
    }

    /// Such a word must stand in place of a figure, or in a row that has no time, to be more than a name.
    fn is_totals(&self, header: &Header, cells: &[&str], first: usize) -> bool {
        let (word, figures) =
            (cells[first].trim_end_matches(':'), self.figures.as_deref().unwrap_or_default());
        let lacks_time = || {
            header.columns.iter().zip(cells).any(|(column, cell)| {
                cell.is_empty() && column.as_ref().is_some_and(|column| column.kind == Kind::Time)
            })
        };
        TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word))
            && (figures.get(first) == Some(&true) || lacks_time())
    }
}

/// Whether a row has a word in place of a number or a time, and no reading.
fn names_units(network: &Network, header: &Header, cells: &[&str]) -> bool {
    let read = || {
        header
            .columns
            .iter()
            .zip(cells)
            .filter_map(|(column, &cell)| Some((column.as_ref()?.kind, cell)))
            .filter(|(_, cell)| !is_missing(cell))
    };
    let needs_figure = |(kind, cell): (Kind, &str)| match kind {
        Kind::Reading(id) => {
            network[id].domain.reads_numbers() && network[id].domain.text_reading(cell).is_err()
        }
        Kind::Field { needs_number } => needs_number,
        Kind::Time | Kind::Number => true,
        Kind::Value | Kind::Text => false,
    };
    read().any(needs_figure) && !read().any(|(kind, cell)| matches!(kind, Kind::Reading(id) if network[id].domain.spells_a_state(cell)))
}
