//! Files and stdin, read into batches.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::check_apart;
use super::text::Text;
use crate::clock;
use crate::engine::Rejection;
use crate::fit::row_as_json;
use crate::network::{Nanos, Network};
use crate::text::listing;
use crate::wire::{
    Batch, DEFAULT_LINE_LIMIT, Decoder, Dialect, Lines, Table, not_utf8, without_nan,
};

/// A shorter file is done before a progress bar could be read.
const LONG_FILE_BYTES: u64 = 4 << 20;

/// The least and the most that a read asks for.
const READ_SIZES: std::ops::Range<usize> = 64..256 << 10;

/// How far into a file its first time is looked for.
const FIRST_TIME_BYTES: usize = 64 << 10;
/// The most requests worth asking of one batch.
pub(super) const FULL_BATCH: usize = 3072;

/// A file, or stdin.
#[derive(Clone, Debug, derive_more::Display)]
#[display("{}", _0.as_deref().unwrap_or(Path::new("stdin")).display())]
pub struct Source(Option<PathBuf>);

/// The sources that some arguments name, where `-` or none at all means stdin. A mistyped last
/// file is found here, before the first one has changed anything.
pub fn sources(files: &[PathBuf]) -> Result<Vec<Source>> {
    let source = |file: &PathBuf| {
        if file.as_os_str() == "-" {
            return Ok(Source(None));
        }
        let metadata =
            file.metadata().with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(!metadata.is_dir(), "cannot read {}: it is a directory", file.display());
        Ok(Source(Some(file.clone())))
    };
    let sources = match files.is_empty() {
        true => vec![Source(None)],
        false => files.iter().map(source).collect::<Result<_>>()?,
    };
    sources.iter().try_for_each(|source| check_apart(source.0.as_deref(), None))?;
    Ok(sources)
}

impl Source {
    pub fn open(&self) -> Result<File> {
        let file = match &self.0 {
            Some(path) => File::open(path),
            None => io::stdin().as_fd().try_clone_to_owned().map(File::from),
        };
        file.with_context(|| format!("cannot read {self}"))
    }

    /// What replies call it, unless it is stdin.
    pub(super) fn name(&self) -> Option<Arc<str>> {
        self.0.is_some().then(|| self.to_string().into())
    }

    /// Whether it is a table, if its name says.
    fn is_table(&self) -> Option<bool> {
        match &*self.0.as_deref()?.extension()?.to_str()?.to_ascii_lowercase() {
            "csv" | "tsv" | "tab" => Some(true),
            "json" | "jsonl" | "ndjson" => Some(false),
            _ => None,
        }
    }
}

/// How sources are to be read.
#[derive(Clone, Copy, Debug)]
pub struct Reading {
    /// Whether every source is a table, whatever its name.
    pub all_tables: bool,
    pub dialect: Dialect,
    /// In place of UTF-8.
    pub encoding: Option<&'static encoding_rs::Encoding>,
    pub line_limit: usize,
    /// Whether even a pipe has events that were recorded earlier, as a file has.
    pub all_recorded: bool,
    /// Whether all sources are merged in order of time. Otherwise only a table that needs it is sorted.
    pub sorts: bool,
    /// Whether a long file gets a bar, on stderr if that is a terminal.
    pub shows_progress: bool,
}

impl Reading {
    /// A source's text, with its dialect if it is a table.
    fn open(self, source: &Source) -> Result<(Text, Option<Dialect>)> {
        let (file, mut bar) = (source.open()?, ProgressBar::hidden());
        let size = file.metadata().map_or(0, |metadata| metadata.len());
        if size >= LONG_FILE_BYTES && self.shows_progress {
            let style =
                ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}, {eta}");
            bar = ProgressBar::new(size)
                .with_style(style.expect("the template is valid"))
                .with_message(source.to_string())
                .with_finish(ProgressFinish::AndClear);
        }
        let text =
            Text::new(file, self.encoding, bar).with_context(|| format!("cannot read {source}"))?;
        let is_table = self.all_tables || source.is_table().unwrap_or_else(|| text.seems_a_table());
        Ok((text, is_table.then_some(self.dialect)))
    }

    /// Shows each readable row as a way to get it as JSON, with no model to say what it should hold. If
    /// none is readable, it fails as the first did.
    pub(super) fn rows(
        self,
        source: &Source,
        mut show: impl FnMut(&mut dyn FnMut() -> Option<String>),
    ) -> Result<()> {
        let ((mut text, dialect), mut lines) = (self.open(source)?, Lines::new(self.line_limit));
        let (mut has_rows, mut first_fault) = (false, None);
        let mut take = |row: Result<&mut dyn FnMut() -> Option<String>, Rejection>| match row {
            Ok(row) => {
                has_rows = true;
                show(row);
            }
            Err(rejection) => _ = first_fault.get_or_insert(rejection.message),
        };
        let mut work = || {
            let mut ended = false;
            let Some(dialect) = dialect else {
                text.as_json_lines(false);
                while !ended {
                    ended = text.append(lines.room(), READ_SIZES.end)? == 0;
                    if ended {
                        lines.end();
                    }
                    while let Some((_, line)) = lines.next_line() {
                        match line.and_then(|line| str::from_utf8(line).map_err(not_utf8)) {
                            Ok(line) => {
                                take(Ok(&mut || without_nan(line).or_else(|| Some(line.into()))))
                            }
                            Err(rejection) => take(Err(rejection)),
                        }
                    }
                }
                return anyhow::Ok(());
            };
            while !ended && lines.pending().len() < DEFAULT_LINE_LIMIT {
                ended = text.append(lines.room(), READ_SIZES.end)? == 0;
            }
            let columns =
                Table::any_columns(lines.pending(), dialect).map_err(|cause| anyhow!(cause))?;
            let mut table = Table::new(dialect);
            loop {
                table.take(&mut lines, ended);
                let shown = table.rows(&columns, |cells| match cells {
                    Ok(cells) => take(Ok(&mut || Some(row_as_json(cells)))),
                    Err(rejection) => take(Err(rejection)),
                });
                shown.map_err(|cause| anyhow!(cause))?;
                if ended {
                    return Ok(());
                }
                ended = text.append(lines.room(), READ_SIZES.end)? == 0;
            }
        };
        let read = work().and_then(|()| {
            first_fault.filter(|_| !has_rows).map_or(Ok(()), |cause| Err(anyhow!(cause)))
        });
        read.with_context(|| format!("cannot read {source}"))
    }
}

/// One source while it is read.
pub(super) struct Reader {
    source: Source,
    reading: Reading,
    text: Text,
    /// Only if it is a table.
    dialect: Option<Dialect>,
    decoder: Decoder,
    /// The last time in it, if its events do not happen as they arrive.
    last: Option<Nanos>,
    /// How much it has read and given, and how many requests came before it.
    bytes: usize,
    requests: usize,
    earlier: usize,
}

impl Reader {
    pub fn new(source: Source, reading: Reading, earlier: usize) -> Result<Self> {
        let (text, dialect) = reading.open(&source)?;
        let decoder = Decoder::new(Lines::new(reading.line_limit), dialect);
        Ok(Self {
            source,
            reading,
            text,
            dialect,
            decoder,
            last: None,
            bytes: 0,
            requests: 0,
            earlier,
        })
    }

    pub fn is_file(&self) -> bool {
        self.text.is_file()
    }

    pub fn is_table(&self) -> bool {
        self.dialect.is_some()
    }

    pub fn may_have_times(&self) -> bool {
        self.decoder.may_have_times()
    }

    /// Goes back to the start of a file.
    pub fn rewind(&mut self) -> Result<()> {
        self.text.rewind().with_context(|| format!("cannot read {}", self.source))?;
        self.decoder = Decoder::new(Lines::new(self.reading.line_limit), self.dialect);
        (self.last, self.bytes, self.requests) = (None, 0, 0);
        Ok(())
    }

    /// Refills `batch` as soon as there is a request, and says whether there was one. Each read is
    /// sized for about `wanted` requests, so that a busy feed's batches are all alike.
    pub fn fill(&mut self, batch: &mut Batch, wanted: usize) -> Result<bool> {
        let is_recorded = self.is_file() || self.reading.all_recorded || self.reading.sorts;
        let size = (self.bytes + 16) as f64 / (self.requests + 1) as f64 * wanted as f64;
        let mut size = (size as usize).clamp(READ_SIZES.start, READ_SIZES.end);
        if self.bytes == 0 && is_recorded && batch.next_schema().network.needs_time() {
            size = FIRST_TIME_BYTES;
        }
        if self.bytes == 0 && !self.is_table() {
            self.text.as_json_lines(batch.next_schema().mapping.root.batch);
        }
        let Self { source, text, decoder, .. } = self;
        let mut fill = || {
            while !decoder.fill(batch, clock::nanos())? && !decoder.ended {
                let read = text.append(decoder.room(), size)?;
                self.bytes += read;
                size = READ_SIZES.end.min(2 * size);
                decoder.arrived(read);
            }
            io::Result::Ok(())
        };
        fill().with_context(|| format!("cannot read {source}"))?;
        let network = batch.schema().network.clone();
        if is_recorded && network.needs_time() {
            let filled = batch.fill_in_times(&mut self.last);
            filled.map_err(|lines| untimed(source, lines, self.earlier, &network))?;
        }
        (batch.source, batch.merged) = (source.name(), None);
        self.requests += batch.len();
        Ok(!batch.is_empty())
    }
}

fn untimed(
    source: &Source,
    (first, last): (u64, u64),
    applied: usize,
    network: &Network,
) -> anyhow::Error {
    let before = match applied {
        0 => String::new(),
        _ => format!(". The {applied} lines before these have been applied"),
    };
    anyhow!(
        "the model has durations, but the events on lines {first} to {last} of {source} have no {}, so \
         results would depend on the speed of reading; give them times, or name their field with `time` \
         in [input]. For events that happen as they are read, pipe them to `beliefd run`{before}",
        listing(network.input.time.0.iter())
    )
}
