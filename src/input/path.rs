//! Where a value lies in a line: `tags.host`, `topic[1]` or `topic[1..]`.

use crate::text::{Name, quoted};

/// The most fields that a path may go through.
const MAX_STEPS: usize = 32;

/// A way down through nested fields, and perhaps to a part of the text there.
pub(super) struct Path {
    pub steps: Vec<Name>,
    pub segment: Option<Segment>,
}

/// A part of a text that slashes divide, such as an MQTT topic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    /// From zero, or back from the end if negative.
    index: i16,
    /// Whether the later segments come with it.
    onwards: bool,
}

impl Path {
    pub fn new(text: &str) -> Result<Self, String> {
        // Brackets with anything else in them, as in `Flow [l/min]`, are part of a name.
        let split = || {
            let (fields, inside) = text.strip_suffix(']')?.rsplit_once('[')?;
            let index = inside.strip_suffix("..").unwrap_or(inside).parse().ok()?;
            Some((fields, Some(Segment { index, onwards: inside.ends_with("..") })))
        };
        let (fields, segment) = split().filter(|_| !text.contains("\\[")).unwrap_or((text, None));
        let (mut steps, mut step, mut letters) = (Vec::new(), Name::default(), fields.chars());
        while let Some(letter) = letters.next() {
            match letter {
                '.' => steps.push(std::mem::take(&mut step)),
                '\\' => step.push(letters.next().unwrap_or('\\')),
                _ => step.push(letter),
            }
        }
        steps.push(step);
        if fields.is_empty() || steps.len() > MAX_STEPS {
            return Err(format!(
                "{} is not a path; write from 1 to {MAX_STEPS} fields with dots between them, as \
                 in \"tags.host\" or \"topic[1]\"",
                quoted(text)
            ));
        }
        Ok(Self { steps, segment })
    }
}

pub fn escaped(name: &str) -> String {
    let name = name.replace('\\', "\\\\").replace('.', "\\.");
    let has_segment = Path::new(&name).is_ok_and(|path| path.segment.is_some());
    if has_segment { name.replace('[', "\\[") } else { name }
}

pub fn steps(path: &str) -> Vec<Name> {
    Path::new(path).map_or(Vec::new(), |path| path.steps)
}

impl Segment {
    pub fn of(self, text: &str) -> Option<&str> {
        let slashes = text.bytes().enumerate().filter(|(_, byte)| *byte == b'/');
        let mut starts = std::iter::once(0).chain(slashes.map(|(at, _)| at + 1));
        let start = match usize::try_from(self.index) {
            Ok(index) => starts.nth(index),
            Err(_) => starts.nth_back(usize::from(self.index.unsigned_abs()) - 1),
        };
        let rest = &text[start?..];
        let end = rest.bytes().position(|byte| byte == b'/').filter(|_| !self.onwards);
        Some(&rest[..end.unwrap_or(rest.len())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segments_count_from_either_end() {
        let part = |path| Path::new(path).unwrap().segment.unwrap().of("a/b c/d");
        let parts = ["t[0]", "t[1]", "t[1..]", "t[-1]", "t[-3]", "t[3]", "t[-4]"].map(part);
        assert_eq!(
            parts,
            [Some("a"), Some("b c"), Some("b c/d"), Some("d"), Some("a"), None, None]
        );
    }

    #[test]
    fn odd_characters_stay_in_names() {
        let steps = |path| Path::new(path).unwrap().steps;
        assert_eq!(steps(r"SDS-0x1.PM2\.5"), ["SDS-0x1", "PM2.5"]);
        assert_eq!(steps("Flow [l/min]"), ["Flow [l/min]"]);
        assert_eq!(steps(r"relay\[1]"), ["relay[1]"]);
    }
}
