//! Detection of missing-value markers in table cells.

/// How R, Weka, spreadsheets and databases write a missing value, in any case.
const MISSING: [&str; 7] = ["", "?", "NA", "N/A", "#N/A", "NULL", "\\N"];

pub(super) fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}
