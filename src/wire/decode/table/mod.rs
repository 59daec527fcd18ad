//! CSV and TSV. Each row becomes a record, so it means what a JSON event with those fields would.

mod columns;
mod header;
mod missing;
mod non_data;
mod numbers;
mod reader;
mod records;
mod row;

pub use numbers::Decimal;
pub use reader::{Dialect, Table};
