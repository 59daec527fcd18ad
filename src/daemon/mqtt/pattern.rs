//! Topic filters in which `{key}` and `{node}` stand for a level, as `+` does.

use std::str::FromStr;

use crate::text::Name;

/// A filter such as `home/{key}/{node}`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(Vec<Level>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Level {
    Text(String),
    Any,
    Key,
    Node,
    Rest,
}

/// What a topic says. Several levels for one part are joined by slashes.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Named {
    pub key: Option<Name>,
    pub node: Option<Name>,
}

impl FromStr for Pattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let level = |text| match text {
            "+" => Ok(Level::Any),
            "#" => Ok(Level::Rest),
            "{key}" => Ok(Level::Key),
            "{node}" => Ok(Level::Node),
            _ if text.contains(['+', '#', '{', '}', '\0']) => {
                Err("+, #, {key} and {node} each take a whole level, as in home/{key}/{node}")
            }
            _ => Ok(Level::Text(text.into())),
        };
        let levels: Vec<_> = text.split('/').map(level).collect::<Result<_, _>>()?;
        if text.is_empty() || levels[..levels.len() - 1].contains(&Level::Rest) {
            return Err("a filter has at least one level, and # can only be the last");
        }
        if text.starts_with("$share/") {
            return Err("a shared subscription would split each key's events between servers");
        }
        Ok(Self(levels))
    }
}

impl Pattern {
    pub fn filter(&self) -> String {
        let levels = self.0.iter().map(|level| match level {
            Level::Text(text) => text.as_str(),
            Level::Rest => "#",
            _ => "+",
        });
        Vec::from_iter(levels).join("/")
    }

    /// Whether it takes the node from the topic.
    pub fn names_node(&self) -> bool {
        self.0.contains(&Level::Node)
    }

    /// Whether some topic matches both, and so could be delivered twice.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (mut ours, mut theirs) = (self.0.iter(), other.0.iter());
        loop {
            match (ours.next(), theirs.next()) {
                (Some(Level::Rest), _) | (_, Some(Level::Rest)) | (None, None) => return true,
                (Some(Level::Text(a)), Some(Level::Text(b))) if a != b => return false,
                (None, _) | (_, None) => return false,
                _ => {}
            }
        }
    }

    /// What a topic says, if it matches.
    pub(super) fn read(&self, topic: &str) -> Option<Named> {
        let (mut named, mut parts) = (Named::default(), topic.split('/'));
        let add = |name: &mut Option<Name>, part: &str| match name {
            Some(name) => name.extend(["/", part]),
            None => *name = Some(part.into()),
        };
        for level in &self.0 {
            match level {
                Level::Rest => return Some(named),
                Level::Text(text) => _ = parts.next().filter(|part| part == text)?,
                Level::Any => _ = parts.next()?,
                Level::Key => add(&mut named.key, parts.next()?),
                Level::Node => add(&mut named.node, parts.next()?),
            }
        }
        parts.next().is_none().then_some(named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(text: &str) -> Pattern {
        text.parse().unwrap()
    }

    #[test]
    fn levels_give_the_key_and_the_node() {
        let named = pattern("a/{key}/+/{key}/{node}/#").read("a/site 1/x/p7/flow").unwrap();
        assert_eq!(named, Named { key: Some("site 1/p7".into()), node: Some("flow".into()) });
        assert_eq!(pattern("a/{key}").read("a/b/c"), None);
        assert_eq!(pattern("a/{key}").read("b/c"), None);
    }

    #[test]
    fn filters_overlap_if_one_topic_matches_both() {
        let overlap = |a, b| pattern(a).overlaps(&pattern(b));
        assert!(overlap("a/#", "a") && overlap("a/+/c", "+/b/{node}") && overlap("#", "x/y"));
        assert!(!overlap("a/+", "a/+/+") && !overlap("a/#", "b/#"));
    }
}
