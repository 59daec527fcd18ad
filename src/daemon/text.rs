//! A file's bytes as UTF-8, and whether they are a table or JSON.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use indicatif::{ProgressBar, ProgressBarIter};

use crate::wire::{Reflow, json_part};

/// So much of a file tells what kind it is.
const START_BYTES: u64 = 64 << 10;

pub(super) struct Text {
    file: File,
    encoding: Option<&'static Encoding>,
    bar: ProgressBar,
    decoded: DecodeReaderBytes<ProgressBarIter<File>, Vec<u8>>,
    /// Where it started, unless it is a pipe, and the text there.
    start: Option<(u64, Vec<u8>)>,
    reflow: Option<Reflow>,
}

fn decoded(
    file: &File,
    encoding: Option<&'static Encoding>,
    bar: &ProgressBar,
) -> io::Result<DecodeReaderBytes<ProgressBarIter<File>, Vec<u8>>> {
    let mut builder = DecodeReaderBytesBuilder::new();
    Ok(builder
        .encoding(encoding)
        .bom_override(true)
        .utf8_passthru(true)
        .build(bar.wrap_read(file.try_clone()?)))
}

impl Text {
    pub fn new(
        mut file: File,
        encoding: Option<&'static Encoding>,
        bar: ProgressBar,
    ) -> io::Result<Self> {
        let is_file = file.metadata().is_ok_and(|metadata| metadata.is_file());
        let place = file.stream_position().ok().filter(|_| is_file);
        let decoded = decoded(&file, encoding, &bar)?;
        let mut text = Self { file, encoding, bar, decoded, start: None, reflow: None };
        if let Some(place) = place {
            let mut start = Vec::new();
            text.decoded.by_ref().take(START_BYTES).read_to_end(&mut start)?;
            text.start = Some((place, start));
            text.rewind()?;
        }
        Ok(text)
    }

    pub fn is_file(&self) -> bool {
        self.start.is_some()
    }

    /// Whether it is a file that does not start like JSON. A pipe may start in the middle of a line.
    pub fn seems_a_table(&self) -> bool {
        self.start
            .as_ref()
            .is_some_and(|(_, start)| json_part(start).is_none() && !start.trim_ascii().is_empty())
    }

    /// Gives a file's JSON one value a line from here on, with an array as one value or as its items.
    pub fn as_json_lines(&mut self, keeps_arrays: bool) {
        self.reflow = self.start.as_ref().and_then(|(_, start)| Reflow::of(start, keeps_arrays));
    }

    /// Goes back to the start of a file.
    pub fn rewind(&mut self) -> io::Result<()> {
        self.file.seek(SeekFrom::Start(self.start.as_ref().map_or(0, |(place, _)| *place)))?;
        self.bar.reset();
        (self.decoded, self.reflow) = (decoded(&self.file, self.encoding, &self.bar)?, None);
        Ok(())
    }

    /// Appends what one read of at most `size` bytes gives, and says how many it had.
    pub fn append(&mut self, buffer: &mut Vec<u8>, size: usize) -> io::Result<usize> {
        let start = buffer.len();
        buffer.resize(start + size, 0);
        let read = self.decoded.read(&mut buffer[start..]);
        buffer.truncate(start + read.as_ref().map_or(0, |read| *read));
        if let Some(reflow) = &mut self.reflow {
            reflow.push(&buffer.split_off(start), buffer);
        }
        read
    }
}
