//! A table's text, from its first bytes through its header to each row.

use encoding_rs::UTF_8;
use tracing::info;

use super::header::{self, Column, Fields, Header};
use super::non_data::NonData;
use super::numbers::Decimal;
use super::records::{Progress, Records};
use super::row::{Layout, Row};
use crate::engine::{Code, Result, Span};
use crate::input::Value;
use crate::network::Network;
use crate::text::Name;
use crate::wire::Batch;
use crate::wire::decode::lines::{RAISE_IT, too_large};
use crate::wire::decode::{Lines, Parser};
use crate::wire::line::Line;

/// The most rows that may stand above the header.
pub(super) const MAX_TITLE_ROWS: usize = 100;

/// What the user has said of a table. The rest is found from the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Dialect {
    /// The ASCII character between cells.
    pub separator: Option<u8>,
    /// The mark in numbers such as 1,234.
    pub decimal: Option<Decimal>,
}

/// Turns one file's rows into requests. It does no I/O.
#[derive(derive_more::Debug)]
#[debug("{dialect:?}")]
pub struct Table {
    dialect: Dialect,
    decoder: encoding_rs::Decoder,
    text: Text,
    /// What a header may name, under the model of this edition.
    fields: Option<(u64, Fields)>,
    /// The rows that were passed over in search of the header.
    titles: Vec<Vec<Name>>,
    body: Option<(Records, Layout)>,
    /// The line that the row at hand starts on.
    row_line: u64,
    row: Row,
    /// The longest row, and whether all of the text has come.
    limit: usize,
    ended: bool,
}

/// Text that has yet to be read, and the line that it starts on.
#[derive(Default)]
struct Text {
    buffer: String,
    start: usize,
    lines_passed: u64,
    after_return: bool,
}

impl Text {
    fn rest(&self) -> &[u8] {
        &self.buffer.as_bytes()[self.start..]
    }

    fn pass(&mut self, length: usize) {
        for &byte in &self.buffer.as_bytes()[self.start..][..length] {
            self.lines_passed += u64::from(byte == b'\r' || (byte == b'\n' && !self.after_return));
            self.after_return = byte == b'\r';
        }
        self.start += length;
    }

    fn pass_line_ends(&mut self) {
        self.pass(self.rest().iter().take_while(|byte| b"\r\n".contains(byte)).count());
    }
}

impl Table {
    pub fn new(dialect: Dialect) -> Self {
        let (decoder, (text, fields, titles, body, row, limit, ended)) =
            (UTF_8.new_decoder(), Default::default());
        Self { dialect, decoder, text, fields, titles, body, row_line: 1, row, limit, ended }
    }

    /// Takes over the bytes that `lines` has been given. `ended` says that they are the last.
    pub fn take(&mut self, lines: &mut Lines, ended: bool) {
        (self.limit, self.ended) = (lines.limit, ended);
        let (bytes, Text { buffer, start, .. }) = (lines.take_pending(), &mut self.text);
        // A refused row may have been left in the middle of a character.
        let whole = buffer.floor_char_boundary(*start);
        buffer.drain(..whole);
        *start -= whole;
        buffer.reserve(self.decoder.max_utf8_buffer_length(bytes.len()).expect("a read is small"));
        _ = self.decoder.decode_to_string(bytes, buffer, ended);
        if ended {
            buffer.push('\n');
        }
    }

    /// Moves whole rows into `batch` until it is full or they run out. It fails if the file has no
    /// header that will do.
    pub(in crate::wire) fn fill(
        &mut self,
        parser: &mut Parser,
        batch: &mut Batch,
    ) -> Result<(), String> {
        let schema = batch.parsed_with.clone();
        let network = &*schema.network;
        if self.fields.as_ref().is_none_or(|(edition, _)| *edition != schema.edition) {
            let (_, fields) = self.fields.insert((schema.edition, Fields::new(network)));
            if let Some((_, layout)) = &mut self.body {
                layout.header.columns = fields.columns(&layout.header.cells);
            }
        }
        self.start(network, &mut batch.unknown_fields)?;
        while !batch.is_full()
            && let Some(row) = self.next_row(network)
        {
            if let Err(rejection) = row {
                batch.lines.push(Line::rejected(self.row_line, Span::default(), rejection));
                continue;
            }
            parser.record.clear();
            for (column, cell) in self.columns().zip(&self.row.cells) {
                column.targets.iter().for_each(|&target| parser.record.put(target, *cell));
            }
            parser.add_row((network, &schema.mapping), batch, self.row_line, &self.row.text);
        }
        Ok(())
    }

    /// The columns that are read, once the header has come.
    fn columns(&self) -> impl Iterator<Item = &Column> {
        self.body.iter().flat_map(|(_, layout)| layout.header.columns.iter().flatten())
    }

    pub(in crate::wire) fn may_have_times(&self) -> bool {
        self.body.is_none() || self.columns().any(|column| column.kind == header::Kind::Time)
    }

    /// Shows each whole row, as the name and the value of each of its columns.
    pub fn rows(
        &mut self,
        network: &Network,
        mut show: impl FnMut(Result<&mut dyn Iterator<Item = (&str, Value)>>),
    ) -> Result<(), String> {
        self.start(network, &mut Vec::new())?;
        self.fields.iter_mut().for_each(|(_, fields)| fields.reads_all = true);
        while let Some(row) = self.next_row(network) {
            let values = self.row.cells.iter().map(|cell| cell.of(&self.row.text));
            let cells = &mut self.columns().map(|column| column.name.as_str()).zip(values);
            show(row.map(|()| cells as _));
        }
        Ok(())
    }

    /// Reads the header, once it has come, and lists the columns that the model does not read.
    fn start(&mut self, network: &Network, unread: &mut Vec<Name>) -> Result<(), String> {
        if self.body.is_none()
            && let Some(header) = self.find_header(network)?
        {
            header.check()?;
            let columns = header.cells.iter().zip(&header.columns);
            let unused = columns.filter(|(name, read)| read.is_none() && !name.is_empty());
            unread.extend(unused.map(|(name, _)| name.clone()));
            let records = Records::new(header.separator);
            self.body = Some((records, Layout::new(header, self.dialect.decimal)));
        }
        Ok(())
    }

    /// Leaves the next row's values in `row`.
    fn next_row(&mut self, network: &Network) -> Option<Result<()>> {
        let ((records, layout), limit, ended) = (self.body.as_mut()?, self.limit, self.ended);
        self.row.cells.clear();
        while self.row.cells.is_empty() {
            if !records.is_midway() {
                let before = self.text.lines_passed;
                self.text.pass_line_ends();
                layout.classifier.after_break |= self.text.lines_passed > before;
                self.row_line = self.text.lines_passed + 1;
            }
            let (progress, length) = records.read(self.text.rest(), limit);
            self.text.pass(length);
            let row = match progress {
                Progress::Record => match layout.event(network, records, &mut self.row) {
                    Ok(None | Some(NonData::Break)) => Ok(()),
                    Ok(Some(NonData::Header)) => {
                        let cells = records.cells().map(Name::from).collect();
                        let header =
                            self.fields.as_ref()?.1.as_header(layout.header.separator, cells, 0);
                        let checked = header.check().map_err(|cause| Code::BadValue.because(cause));
                        *layout = Layout::new(header, self.dialect.decimal);
                        checked
                    }
                    Ok(Some(non_data)) => {
                        let what = if non_data == NonData::Units { "units" } else { "totals" };
                        info!("line {} seems to hold {what}, so it is passed over", self.row_line);
                        Ok(())
                    }
                    Err(rejection) => Err(rejection),
                },
                Progress::TooLarge => Err(too_large(limit, RAISE_IT)),
                Progress::NeedsInput if !self.text.rest().is_empty() => Ok(()),
                Progress::NeedsInput if ended && records.abandon() => Err(Code::BadValue
                    .because("a quote is never closed, so the rest of the file is in one cell")),
                Progress::NeedsInput => return None,
            };
            if row.is_err() {
                return Some(row);
            }
        }
        Some(Ok(()))
    }

    /// The header is the first row that names a node, unless the next names more, as it does when
    /// a title happens to have a node's name in it.
    fn find_header(&mut self, network: &Network) -> Result<Option<Header>, String> {
        let Self { limit, ended, .. } = *self;
        let (_, fields) = self.fields.get_or_insert_with(|| (0, Fields::new(network)));
        loop {
            self.text.pass_line_ends();
            let text = &self.text.buffer[self.text.start..];
            if self.titles.len() > MAX_TITLE_ROWS || (ended && text.is_empty()) {
                let first = self.titles.first();
                return first.map_or(Ok(None), |row| Err(header::not_found(network, row)));
            }
            let (stated, is_all) = (self.dialect.separator, ended || text.len() > limit);
            let Some(row) = fields.header(text, stated, is_all) else { return Ok(None) };
            let (line, length) = (self.text.lines_passed + 1, row.length);
            if length - 1 > limit || (!ended && row.cells.is_empty() && length == text.len()) {
                return Err(format!("line {line} is longer than the limit of {limit} bytes"));
            }
            let first_line = text[..length].trim_start_matches('"');
            if let Some([separator, ..]) = first_line.strip_prefix("sep=").map(str::as_bytes) {
                self.dialect.separator = stated.or(Some(*separator).filter(u8::is_ascii));
            } else if row.score > 0 {
                let after = text[length..].trim_start_matches(['\r', '\n']);
                let Some(next) = fields.header(after, stated, is_all) else { return Ok(None) };
                if next.score <= row.score {
                    if !self.titles.is_empty() {
                        info!("the header is on line {line}, so the rows above it are passed over");
                    }
                    self.text.pass(length);
                    return Ok(Some(row));
                }
                self.titles.push(row.cells);
            } else if row.cells.is_empty() || row.cells.iter().any(|cell| !cell.is_empty()) {
                self.titles.push(row.cells.into_iter().take(64).collect());
            }
            self.text.pass(length);
        }
    }
}
