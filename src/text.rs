//! Small helpers for text: quoting, listing and matching names, and reading numbers.

/// The name of a node, a state, a field or a key.
pub type Name = compact_str::CompactString;

/// Longer text is cut short in messages, and not searched for typos.
const LONGEST: usize = 64;

/// `text` in quotes, with control characters escaped, and cut short if it is long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// A value without what may differ between two writings of it: case, outer spaces, the form of its
/// letters in Unicode, and a full stop after a word.
pub fn folded(text: &str) -> Name {
    let text = text.trim();
    let text =
        text.strip_suffix('.').filter(|word| word.ends_with(char::is_alphabetic)).unwrap_or(text);
    // A power must not become one more digit.
    match text.is_ascii() || text.contains(|letter| matches!(letter, '¹' | '²' | '³' | '⁰'..='₉'))
    {
        true => Name::from_str_to_lowercase(text),
        false => {
            Name::from_iter(unicode_normalization::UnicodeNormalization::nfkc(text)).to_lowercase()
        }
    }
}

/// The first few of `names`, quoted, and how many more there are.
pub fn listing(names: impl ExactSizeIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 8;
    let hidden = names.len().saturating_sub(SHOWN);
    let shown: Vec<_> = names.take(SHOWN).map(|name| quoted(name.as_ref())).collect();
    match hidden {
        0 => shown.join(", "),
        _ => format!("{} and {hidden} more", shown.join(", ")),
    }
}

/// The candidate that `name` most resembles, if it is close enough to be a typo.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    if name.len() > 4 * LONGEST {
        return None;
    }
    let name = name.trim().to_lowercase();
    let allowed = (name.chars().count() + 1) / 3;
    candidates
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= 4 * allowed)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// Whether the first thing in `text` is a digit, once any signs, points and `marks` are passed over.
pub fn starts_as_number(text: &str, marks: &[char]) -> bool {
    text.trim_start_matches(|mark| matches!(mark, '-' | '+' | '−' | '.') || marks.contains(&mark))
        .starts_with(|first: char| first.is_ascii_digit())
}

/// Reads a probability or a share.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
    share.ok_or("it must be a number from 0 to 1")
}

/// Reads a number of events a second.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    let rate = text.parse().ok().filter(|rate| (1e-6..=1e9).contains(rate));
    rate.ok_or("it must be a number from 1e-6 to 1e9")
}

/// A time since the Unix epoch, in RFC 3339.
pub fn instant(nanoseconds: i64) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(nanoseconds.into()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offers_only_close_names() {
        let near = |name| nearest(name, ["light", "motion", "co2"].into_iter());
        assert_eq!(near("ligth"), Some("light"));
        assert_eq!(near("CO2"), Some("co2"));
        assert_eq!(near("battery"), None);
    }

    #[test]
    fn long_or_unprintable_text_is_tamed() {
        assert_eq!(quoted("a\n\u{1b}b"), r#""a\n\u{1b}b""#);
        assert_eq!(quoted(&"é".repeat(1000)).chars().count(), LONGEST + 5);
    }
}
