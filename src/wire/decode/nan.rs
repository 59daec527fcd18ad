//! The words that Python and firmware write for numbers which JSON does not have.

/// Some JSON with each bare `NaN` as null and each infinity as a string, unless it has neither.
#[cold]
pub fn without_nan(json: &str) -> Option<String> {
    let (mut mended, mut rest, mut is_changed) = (String::new(), json, false);
    while let Some(first) = rest.chars().next() {
        let length = match first {
            '"' => string_length(rest)?,
            _ => rest
                .find(|letter: char| !letter.is_ascii_alphabetic() && letter != '-')
                .unwrap_or(rest.len())
                .max(first.len_utf8()),
        };
        let (token, after) = rest.split_at(length);
        let is = |word: &str| token.strip_prefix('-').unwrap_or(token).eq_ignore_ascii_case(word);
        match (is("nan"), is("inf") || is("infinity")) {
            (true, _) => mended.push_str("null"),
            (_, true) => mended.extend(["\"", token, "\""]),
            _ => mended.push_str(token),
        }
        (rest, is_changed) = (after, is_changed || !mended.ends_with(token));
    }
    is_changed.then_some(mended)
}

fn string_length(text: &str) -> Option<usize> {
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let was_escaped = std::mem::replace(&mut is_escaped, false);
        is_escaped = byte == b'\\' && !was_escaped;
        byte == b'"' && !was_escaped
    });
    Some(end? + 1)
}
