//! Cuts a stream of bytes into lines, holding no more than one line's limit.

use std::ops::Range;

use crate::engine::{Code, Rejection, Result};

/// The longest line accepted unless the user says otherwise, in bytes.
pub const DEFAULT_LINE_LIMIT: usize = 1 << 20;

/// What the owner of the limit can do about a longer line.
pub(super) const RAISE_IT: &str = ", or raise --max-line-bytes";

/// Reads start small, for the sake of many idle clients, and double while they come back full.
const READ_SIZES: Range<usize> = 4 << 10..256 << 10;

/// The longest run of plain lines. It bounds the work that is wasted on a run with a bad one.
const RUN_BYTES: usize = 2048;

/// A line splitter that does no I/O: append bytes to [`room`](Self::room), then take lines.
#[derive(Debug, Default)]
pub struct Lines {
    buffer: Vec<u8>,
    /// Where the next line starts, and how far it is known to have no newline.
    start: usize,
    searched: usize,
    /// The rest of a line that was refused is being dropped.
    skipping: bool,
    number: u64,
    pub limit: usize,
    read_size: usize,
    /// Ends the message about a line that is too long.
    pub remedy: &'static str,
    /// There is no memory for the rest of the line that has begun to arrive.
    pub(super) is_refused: bool,
}

impl Lines {
    /// Lines longer than `limit` bytes will be refused.
    pub fn new(limit: usize) -> Self {
        let read_size = READ_SIZES.start;
        Self { limit, read_size, remedy: RAISE_IT, ..Self::default() }
    }

    /// Starts again, on a text that is all there is.
    pub(super) fn restart(&mut self, text: &[u8]) {
        let mut buffer = std::mem::take(&mut self.buffer);
        text.clone_into(&mut buffer);
        *self = Self { buffer, remedy: self.remedy, ..Self::new(self.limit) };
    }

    /// The buffer to append to, with spare capacity for one read.
    pub fn room(&mut self) -> &mut Vec<u8> {
        if self.buffer.len() >= self.read_size {
            self.read_size = READ_SIZES.end.min(2 * self.read_size);
        }
        self.buffer.drain(..self.start);
        self.searched -= self.start;
        self.start = 0;
        self.buffer.reserve(self.read_size.saturating_sub(self.buffer.len()).max(READ_SIZES.start));
        &mut self.buffer
    }

    /// Gives back the memory that earlier lines took.
    pub(super) fn shrink(&mut self) {
        self.room().shrink_to_fit();
        self.read_size = READ_SIZES.start;
    }

    /// Whether [`next_line`](Self::next_line) has more to do than to wait.
    pub(super) fn has_line(&self) -> bool {
        let is_over = self.skipping || self.is_refused || self.pending().len() > self.limit + 1;
        is_over && !self.pending().is_empty()
            || memchr::memchr(b'\n', &self.buffer[self.searched..]).is_some()
    }

    /// What has arrived and is not yet part of a line that was taken.
    pub fn pending(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Hands over what has arrived, for a reader that does not go by lines.
    pub(super) fn take_pending(&mut self) -> &[u8] {
        self.searched = self.buffer.len();
        &self.buffer[std::mem::replace(&mut self.start, self.searched)..]
    }

    /// Ends the stream, so that a last line needs no newline.
    pub fn end(&mut self) {
        self.buffer.push(b'\n');
    }

    /// Takes some whole lines at once, unless one of them might be refused. Gives
    /// their text, and for each the number and place that [`next_line`](Self::next_line) would. All
    /// must be taken.
    pub(super) fn plain_run(
        &mut self,
        most: usize,
    ) -> Option<(&str, impl Iterator<Item = (u64, Range<usize>)>)> {
        if self.skipping || self.searched > self.start {
            return None;
        }
        let pending = &self.buffer[self.start..];
        let window = &pending[..pending.len().min(self.limit).min(most.min(RUN_BYTES))];
        let run = str::from_utf8(&window[..=memchr::memrchr(b'\n', window)?]).ok()?;
        self.start += run.len();
        self.searched = self.start;
        let (number, mut start) = (&mut self.number, 0);
        let lines = memchr::memchr_iter(b'\n', run.as_bytes()).filter_map(move |end| {
            let kept = trimmed(&run.as_bytes()[start..end]);
            let place = start + kept.start..start + kept.end;
            (*number, start) = (*number + 1, end + 1);
            (!place.is_empty()).then_some((*number, place))
        });
        Some((run, lines))
    }

    /// The next line that is not blank, trimmed, with its number. A line is refused as soon as it
    /// passes the limit, without waiting for its end.
    #[inline(always)]
    pub fn next_line(&mut self) -> Option<(u64, Result<&[u8]>)> {
        loop {
            let newline = memchr::memchr(b'\n', &self.buffer[self.searched..]);
            let end = newline.map_or(self.buffer.len(), |offset| self.searched + offset);
            let line = &self.buffer[self.start..end];
            let too_long = line.strip_suffix(b"\r").unwrap_or(line).len() > self.limit;
            self.searched = end + usize::from(newline.is_some());
            let is_refused = std::mem::take(&mut self.is_refused);
            if newline.is_none() && !too_long && !is_refused && !self.skipping {
                return None;
            }
            self.start = self.searched;
            if std::mem::replace(&mut self.skipping, newline.is_none()) {
                newline?;
                continue;
            }
            self.number += 1;
            if too_long {
                return Some((self.number, Err(too_large(self.limit, self.remedy))));
            }
            if is_refused {
                let cause =
                    "the server's buffers have no room now for so long a line; send it again";
                return Some((self.number, Err(Code::TooMany.because(cause))));
            }
            let line = &line[trimmed(line)];
            if !line.is_empty() {
                return Some((self.number, Ok(line)));
            }
        }
    }
}

/// Where a line is without its byte order mark and outer white space.
#[inline(always)]
fn trimmed(line: &[u8]) -> Range<usize> {
    if let [b'{', .., b'}'] = line {
        return 0..line.len();
    }
    let rest = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii_start();
    let start = line.len() - rest.len();
    start..start + rest.trim_ascii_end().len()
}

/// The rejection of a line that is longer than `limit`.
#[cold]
pub(super) fn too_large(limit: usize, remedy: &str) -> Rejection {
    let cause = format!("the line is longer than the limit of {limit} bytes");
    Code::TooLarge.because(format!("{cause}; send one event a line{remedy}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_division_into_reads_gives_the_same_lines() {
        let text = format!("\u{feff}a\r\n\n  \n12345678\r\n123456789\n{}\nlast", "x".repeat(500));
        for size in 1..text.len() {
            let (mut lines, mut seen) = (Lines::new(8), Vec::new());
            for read in text.as_bytes().chunks(size).map(Some).chain([None]) {
                assert!(lines.room().len() <= 9, "no more than the limit is held");
                match read {
                    Some(bytes) => lines.room().extend(bytes),
                    None => lines.end(),
                }
                while let Some((number, line)) = lines.next_line() {
                    let line = line.map_or("refused".into(), String::from_utf8_lossy);
                    seen.push(format!("{number} {line}"));
                }
            }
            assert_eq!(seen, ["1 a", "4 12345678", "5 refused", "6 refused", "7 last"]);
        }
    }
}
