//! Cuts text into CSV records as it arrives, holding no more than one record's limit.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// What reading came to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// The text ran out first.
    NeedsInput,
    Record,
    /// The record has passed the limit. The rest of it will be dropped as it comes.
    TooLarge,
}

#[derive(Debug, Default)]
pub(super) struct Records {
    reader: Reader,
    /// The cells' bytes, and where each cell ends. Only `filled` of each are in use.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    filled: (usize, usize),
    /// How many bytes of an unfinished record have gone by.
    taken: usize,
    dropping: bool,
    /// Whether the record's first cell is in quotes.
    pub starts_quoted: bool,
}

impl Records {
    pub fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { reader, bytes: vec![0; 256], ends: vec![0; 16], ..Self::default() }
    }

    pub fn is_midway(&self) -> bool {
        self.taken > 0
    }

    /// Reads up to the end of a record, and says how many bytes that took.
    pub fn read(&mut self, text: &[u8], limit: usize) -> (Progress, usize) {
        if !self.is_midway() {
            (self.filled, self.starts_quoted) = ((0, 0), text.starts_with(b"\""));
        }
        let mut used = 0;
        // To the reader, no input means the end of the file.
        while used < text.len() {
            if self.dropping {
                self.filled = (0, 0);
            }
            let (bytes, ends) = (&mut self.bytes[self.filled.0..], &mut self.ends[self.filled.1..]);
            let (result, read, bytes, ends) = self.reader.read_record(&text[used..], bytes, ends);
            self.filled = (self.filled.0 + bytes, self.filled.1 + ends);
            (used, self.taken) = (used + read, self.taken + read);
            let ended = result == ReadRecordResult::Record;
            let (too_large, dropped) = (self.taken - usize::from(ended) > limit, self.dropping);
            self.dropping = too_large && !ended;
            if ended {
                self.taken = 0;
            }
            match result {
                _ if too_large && !dropped => return (Progress::TooLarge, used),
                _ if dropped && ended => break,
                _ if dropped => {}
                ReadRecordResult::Record => return (Progress::Record, used),
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                _ => {}
            }
        }
        (Progress::NeedsInput, used)
    }

    /// Whether a record that was not refused is still open, which it then no longer is.
    pub fn abandon(&mut self) -> bool {
        std::mem::take(&mut self.taken) > 0 && !self.dropping
    }

    /// The cells of the record just read, without outer spaces.
    pub fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        self.untrimmed().map(str::trim)
    }

    pub fn has_line_end(&self) -> bool {
        memchr::memchr(b'\n', &self.bytes[..self.filled.0]).is_some()
    }

    pub fn untrimmed(&self) -> impl Iterator<Item = &str> + Clone {
        let text = str::from_utf8(&self.bytes[..self.filled.0]).unwrap_or_default();
        self.ends[..self.filled.1].iter().scan(0, move |start, &end| {
            Some(text.get(std::mem::replace(start, end)..end).unwrap_or_default())
        })
    }
}
