//! The topics that are published on.

use std::str::FromStr;

use itertools::Itertools;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

/// What a level cannot hold, or a broker may refuse.
const RESERVED: &AsciiSet = &CONTROLS.add(b'/').add(b'+').add(b'#').add(b'%');

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix(pub(super) String);

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim_end_matches('/');
        let is_wrong = text.is_empty() || text.starts_with('$') || text.contains(['+', '#']);
        match is_wrong || text.contains(is_unsafe) {
            true => Err("a prefix is one or more levels, with no + or # and no leading $"),
            false => Ok(Self(text.into())),
        }
    }
}

impl Prefix {
    /// The default for a model of this name.
    pub fn for_model(name: &str) -> Self {
        Self(format!("beliefd/{}", level(name)))
    }

    /// A name for the broker and Home Assistant to know this server by.
    pub fn identifier(&self) -> String {
        self.0.split('/').map(identifier).join("-")
    }
}

#[derive(Clone, Debug)]
pub struct Topics {
    /// For beliefs, alerts and the status.
    pub prefix: Prefix,
    /// For Home Assistant's discovery, if that is wanted.
    pub discovery: Option<Prefix>,
}

impl Topics {
    pub(super) fn status(&self) -> String {
        format!("{}/status", self.prefix.0)
    }

    pub(super) fn beliefs(&self, key: Option<&str>) -> String {
        keyed(format!("{}/beliefs", self.prefix.0), key)
    }

    pub(super) fn alert(&self, name: &str, key: Option<&str>) -> String {
        keyed(format!("{}/alerts/{}", self.prefix.0, level(name)), key)
    }

    pub(super) fn is_alert(&self, topic: &str) -> bool {
        topic.strip_prefix(&self.prefix.0).is_some_and(|rest| rest.starts_with("/alerts/"))
    }

    /// Filters for all that it publishes. The last is for its status, and has a wildcard as the others do.
    pub(super) fn filters(&self) -> Vec<String> {
        let entities = |under: &Prefix| format!("{}/+/{}/#", under.0, self.prefix.identifier());
        let own = ["beliefs", "alerts", "status"].map(|kind| format!("{}/{kind}/#", self.prefix.0));
        self.discovery.iter().map(entities).chain(own).collect()
    }

    /// Whether this server may have published on a topic.
    pub(super) fn is_ours(&self, topic: &str) -> bool {
        fn under<'a>(topic: &'a str, prefix: &Prefix) -> Option<std::str::Split<'a, char>> {
            Some(topic.strip_prefix(&prefix.0)?.strip_prefix('/')?.split('/'))
        }
        let first = under(topic, &self.prefix).and_then(|mut levels| levels.next());
        let owner = self.discovery.as_ref().and_then(|prefix| under(topic, prefix)?.nth(1));
        matches!(first, Some("status" | "beliefs" | "alerts"))
            || owner.is_some_and(|owner| owner == self.prefix.identifier())
    }
}

fn keyed(topic: String, key: Option<&str>) -> String {
    key.map_or(topic.clone(), |key| format!("{topic}/{}", level(key)))
}

/// Controls and non-characters, for which a broker may drop the connection.
fn is_unsafe(letter: char) -> bool {
    letter.is_control()
        || matches!(letter, '\u{fdd0}'..='\u{fdef}')
        || letter as u32 & 0xfffe == 0xfffe
}

/// Any text as one level, which no other text gives.
fn level(text: &str) -> String {
    let mut level = String::from(if text.is_empty() { "%" } else { "" });
    for letter in text.chars() {
        match letter.is_ascii() || is_unsafe(letter) {
            true => level.extend(utf8_percent_encode(letter.encode_utf8(&mut [0; 4]), RESERVED)),
            false => level.push(letter),
        }
    }
    level
}

/// Any text in letters, digits and underscores, which no other text gives.
pub(super) fn identifier(text: &str) -> String {
    utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string().replace('%', "_")
}
