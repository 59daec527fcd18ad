//! Numbers as spreadsheets write them: with decimal commas, and with their digits in groups.

use std::borrow::Cow;

use crate::input::split_unit;
use crate::text::starts_as_number;

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    /// As in 1,234.5.
    Point,
    /// As in 1.234,5.
    Comma,
}

/// What may stand between groups of digits, besides the mark that is not the decimal one.
const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// The apostrophe that makes a number text to a spreadsheet, and currency signs.
const PREFIXES: [char; 4] = ['\'', '$', '€', '£'];

impl Decimal {
    /// The decimal mark, and the other one.
    fn marks(self) -> (char, char) {
        if self == Self::Point { ('.', ',') } else { (',', '.') }
    }

    /// Whether `cell` is a number when read with this mark.
    fn fits(self, cell: &str) -> bool {
        let ((mark, other), cell) = (self.marks(), cell.trim_start_matches(['-', '+', '−']));
        let digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
        let (cell, exponent) = cell.split_once(['e', 'E']).unwrap_or((cell, "0"));
        let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
        let grouped = || {
            let mut groups = whole.split(|letter| letter == other || GAPS.contains(&letter));
            let first = groups.next().unwrap_or_default();
            (digits(first) && (1..=3).contains(&first.len()) && !first.starts_with('0'))
                && groups.all(|group| group.len() == 3 && digits(group))
        };
        (whole.len() + fraction.len() > 0 && exponent.parse::<i32>().is_ok())
            && (digits(fraction) && (digits(whole) || grouped()))
    }

    fn plain(self, cell: &str) -> Cow<'_, str> {
        let (mark, other) = self.marks();
        if cell.is_ascii() && !cell.contains([',', other, ' ', '\'']) {
            return cell.into();
        }
        let kept = cell.chars().filter(|letter| *letter != other && !GAPS.contains(letter));
        let plain = |letter| match letter {
            '−' => '-',
            _ if letter == mark => '.',
            _ => letter,
        };
        kept.map(plain).collect()
    }
}

/// Whether a cell starts as a number or a date does.
pub(super) fn is_figure(cell: &str) -> bool {
    starts_as_number(cell, &PREFIXES)
}

/// A cell without one of the [`PREFIXES`], and apart from any unit.
fn undecorated(cell: &str) -> (&str, &str) {
    let cell = cell.strip_prefix(PREFIXES).unwrap_or(cell);
    split_unit(cell).unwrap_or((cell, ""))
}

/// What is known of one file's decimal mark.
#[derive(Debug)]
pub(super) struct Numbers {
    stated: Option<Decimal>,
    /// Semicolons separate cells mostly where the comma is taken by numbers.
    semicolons: bool,
    seen_point: bool,
    seen_comma: bool,
}

impl Numbers {
    pub fn new(stated: Option<Decimal>, separator: u8) -> Self {
        Self { stated, semicolons: separator == b';', seen_point: false, seen_comma: false }
    }

    /// Learns from a cell that is a number under only one of the marks.
    pub fn observe(&mut self, cell: &str) {
        if (self.seen_point || !cell.contains('.')) && (self.seen_comma || !cell.contains(',')) {
            return;
        }
        let (cell, _) = undecorated(cell);
        let only = |mark: Decimal, other: Decimal| {
            cell.contains(mark.marks().0) && mark.fits(cell) && !other.fits(cell)
        };
        self.seen_point = self.seen_point || only(Decimal::Point, Decimal::Comma);
        self.seen_comma = self.seen_comma || only(Decimal::Comma, Decimal::Point);
    }

    /// `cell` with any number in it written plainly, or `None` if it could be either of two.
    pub fn plain<'a>(&self, cell: &'a str) -> Option<Cow<'a, str>> {
        let points = !self.seen_comma && (self.seen_point || !self.semicolons);
        let points = self.stated.map_or(points, |mark| mark == Decimal::Point);
        if cell.bytes().all(|byte| byte.is_ascii_digit() || (points && byte == b'.'))
            && cell.bytes().filter(|byte| *byte == b'.').count() < 2
        {
            return Some(cell.into());
        }
        let (whole, (cell, unit)) = (cell, undecorated(cell));
        let mark = match (Decimal::Point.fits(cell), Decimal::Comma.fits(cell), self.stated) {
            (false, false, _) => return Some(whole.into()),
            (true, false, _) => Decimal::Point,
            (false, true, _) => Decimal::Comma,
            (.., Some(stated)) => stated,
            // A mark is taken for a decimal one on the file's evidence, but never for a separator
            // of thousands, since columns may have come from different places.
            _ if cell.contains(',') => {
                (self.seen_comma && !self.seen_point).then_some(Decimal::Comma)?
            }
            _ => (points || !cell.contains('.')).then_some(Decimal::Point)?,
        };
        let number = mark.plain(cell);
        Some(match unit {
            "" => number,
            _ if whole.starts_with(&*number) && number == cell => whole.into(),
            _ => format!("{number} {unit}").into(),
        })
    }
}
