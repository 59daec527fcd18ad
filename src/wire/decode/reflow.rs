//! A JSON file that is one array, or indented objects, rewritten with one value a line.

/// How many lines of a file's start are looked at for one that starts like JSON.
const FIRST_LINES: usize = 10;
/// So many of the line ends inside a value are put after it, which keeps the lines' numbers.
const MOST_OWED: usize = 1 << 16;

/// Rewrites bytes as they come, and holds none. What is not JSON passes, for the parser to reject.
#[derive(Clone, Debug, Default)]
pub struct Reflow {
    /// Whether an outermost array is a batch, and so one value.
    keeps_arrays: bool,
    in_array: bool,
    /// How deep it is in a value, and a bit for each of the innermost levels that is an array.
    depth: u64,
    arrays: u128,
    place: Place,
    /// The last byte, and the last that was not white space.
    last: u8,
    last_mark: u8,
    /// Whether the line that is being written has something on it, and how many line ends it has swallowed.
    is_open: bool,
    owed: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Place {
    #[default]
    Structure,
    String,
    Escape,
    /// In something that is neither an object nor an array.
    Other,
}

/// From the first line of a file's `start` that starts like JSON, if any does.
pub fn json_part(start: &[u8]) -> Option<&[u8]> {
    let mut rest = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
    for _ in 0..FIRST_LINES {
        rest = rest.trim_ascii_start();
        let inner = rest.strip_prefix(b"[").map(<[u8]>::trim_ascii_start);
        if rest.starts_with(b"{") || matches!(inner, Some([b'{' | b'[' | b']', ..])) {
            return Some(rest);
        }
        rest = &rest[memchr::memchr2(b'\n', b'\r', rest)?..];
    }
    None
}

impl Reflow {
    /// `None` if the first value of a file that has this `start` has a line to itself.
    pub fn of(start: &[u8], keeps_arrays: bool) -> Option<Self> {
        fn first_line(text: &[u8]) -> impl Iterator<Item = &u8> {
            text.iter()
                .take_while(|&&byte| byte != b'\n')
                .filter(|byte| !byte.is_ascii_whitespace())
        }
        let (json, reflow, mut out) =
            (json_part(start)?, Self { keeps_arrays, ..Self::default() }, Vec::new());
        reflow.clone().push(json, &mut out);
        first_line(json).ne(first_line(&out)).then_some(reflow)
    }

    pub fn push(&mut self, bytes: &[u8], out: &mut Vec<u8>) {
        for &byte in bytes {
            match (self.place, byte) {
                (_, b'\n' | b'\r') => self.line_end(byte, out),
                (Place::Other, b',' | b']') if self.in_array => {
                    (self.place, self.in_array) = (Place::Structure, byte == b',');
                }
                (Place::Structure, b' ' | b'\t') => {
                    out.extend((self.depth > 0 && !self.last.is_ascii_whitespace()).then_some(b' '))
                }
                (Place::Structure, _) => self.mark(byte, out),
                (place, _) => {
                    out.push(byte);
                    self.place = match (place, byte) {
                        (Place::String, b'"') => Place::Structure,
                        (Place::String, b'\\') => Place::Escape,
                        (Place::Escape, _) => Place::String,
                        _ => place,
                    };
                }
            }
            self.last = byte;
        }
    }

    fn line_end(&mut self, byte: u8, out: &mut Vec<u8>) {
        self.place = Place::Structure;
        self.owed = MOST_OWED.min(self.owed + usize::from(byte == b'\r' || self.last != b'\r'));
        match self.depth {
            0 => self.end_line(out),
            _ => out.push(b' '),
        }
    }

    fn end_line(&mut self, out: &mut Vec<u8>) {
        let count =
            std::mem::take(&mut self.owed).max(usize::from(std::mem::take(&mut self.is_open)));
        out.extend(std::iter::repeat_n(b'\n', count));
    }

    fn mark(&mut self, byte: u8, out: &mut Vec<u8>) {
        // An object that starts a line where none can be shows that the one before was cut short.
        if byte == b'{'
            && self.last.is_ascii_whitespace()
            && self.arrays & 1 == 0
            && self.last_mark != b':'
        {
            self.depth = 0;
        }
        self.last_mark = byte;
        if self.depth == 0 {
            match byte {
                // The last three make a byte order mark.
                b',' | 0xef | 0xbb | 0xbf => return,
                b'[' if !self.in_array && !self.keeps_arrays => return self.in_array = true,
                b']' if self.in_array => return self.in_array = false,
                _ => self.end_line(out),
            }
        }
        match byte {
            b'{' | b'[' => {
                (self.depth, self.arrays) =
                    (self.depth + 1, self.arrays << 1 | u128::from(byte == b'['))
            }
            _ if self.depth == 0 => self.place = Place::Other,
            b'}' | b']' => (self.depth, self.arrays) = (self.depth - 1, self.arrays >> 1),
            b'"' => self.place = Place::String,
            _ => {}
        }
        out.push(byte);
        self.is_open = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reflowed(text: &str) -> Option<String> {
        let (mut reflow, mut out) = (Reflow::of(text.as_bytes(), false)?, Vec::new());
        text.as_bytes().chunks(1).for_each(|byte| reflow.push(byte, &mut out));
        Some(String::from_utf8(out).unwrap().replace(' ', ""))
    }

    #[test]
    fn each_value_lies_on_the_line_where_it_began() {
        let text = "[\r\n {\r\n  \"a\": [\n{\"b\": \"}\\\"\"}]\n },\n 7, {\"a\": 2}\n]\n";
        assert_eq!(
            reflowed(text).unwrap(),
            "\n{\"a\":[{\"b\":\"}\\\"\"}]}\n\n\n\n7\n{\"a\":2}\n\n"
        );
        assert_eq!(reflowed("{\n\"a\":1,\n{\n\"a\":2}").unwrap(), "{\"a\":1,\n\n{\"a\":2}");
        assert_eq!(reflowed("{\"a\":1}\r{\"a\":2}").unwrap(), "{\"a\":1}\n{\"a\":2}");
    }

    #[test]
    fn lines_are_left_alone_even_if_the_first_is_cut_short() {
        for text in ["{\"a\": 1}\r\n{", "banner\n{\"a\":1}", "{\"a\":1,\n{\"a\":2}", "a,b\n1,2"] {
            assert_eq!(reflowed(text), None, "{text}");
        }
    }
}
