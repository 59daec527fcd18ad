//! Mutations that keep an input's syntax, so that more of them get past the parser.

use std::ops::Range;

use fastrand::Rng;
use libfuzzer_sys::fuzzer_mutate;

/// Numbers and times at the ends of their ranges.
const EXTREMES: &str = "0 -0 1 -1 0.5 1e-9 1e-100 1e-300 5e-324 1e12 1e15 1e100 -1e100 1e154 1e308 \
    -1e308 0.9999999999999999 4294967295 9223372036 -9223372036 9223372036854775807 \
    -9223372036854775807 18446744073709551615 1700000000 2000000000 94694400 15000 null";

/// Half the time, changes a number or a word of some text, or copies a line.
pub fn text(data: &mut [u8], size: usize, most: usize, seed: u32) -> usize {
    let (mut random, input) = (Rng::with_seed(seed.into()), &data[..size]);
    let numbers = runs(input, |byte| byte.is_ascii_digit() || b".-".contains(&byte));
    let words = runs(input, |byte| byte.is_ascii_alphabetic() || byte == b'_');
    let lines = runs(input, |byte| byte >= b' ');
    let mut edit = || {
        let kind = random.u8(..10);
        let parts =
            [&numbers, &numbers, &numbers, &words, &lines].get(usize::from(kind)).copied()?;
        let (place, other) = (random.choice(parts)?.clone(), &input[random.choice(parts)?.clone()]);
        let new = match kind {
            0 | 1 => random.choice(Vec::from_iter(EXTREMES.split(' ')))?.into(),
            2 | 3 => other.into(),
            _ => [&input[place.clone()], b"\n", other].concat(),
        };
        Some([&input[..place.start], &new, &input[place.end..]].concat())
    };
    let edited = edit();
    finish(edited, data, size, most)
}

/// Half the time, mutates one short section of a run that starts at `start`, and mends its length.
pub fn sections(data: &mut [u8], size: usize, most: usize, seed: u32, start: usize) -> usize {
    let (mut random, input) = (Rng::with_seed(seed.into()), &data[..size]);
    let end_of = |at: usize| match *input.get(at..)? {
        [length @ ..0x80, ..] => Some(at + 1 + usize::from(length)),
        [low, high, ..] => Some(at + 2 + usize::from(low & 0x7f) + (usize::from(high) << 7)),
        _ => None,
    };
    let starts = Vec::from_iter(std::iter::successors(Some(start), |&at| end_of(at)));
    let mut edit = || {
        let at = random.choice(starts.clone()).filter(|_| random.bool())?;
        let end = end_of(at)?;
        let mut body =
            input.get(at + 1..end).filter(|body| (1..0x80).contains(&body.len()))?.to_vec();
        let length = body.len();
        body.resize(0x7f, 0);
        let length = fuzzer_mutate(&mut body, length, 0x7f);
        Some([&input[..at], &[length as u8], &body[..length], &input[end..]].concat())
    };
    let edited = edit();
    finish(edited, data, size, most)
}

/// Takes an edit if there is one that fits, and otherwise leaves the mutation to libFuzzer.
fn finish(edited: Option<Vec<u8>>, data: &mut [u8], size: usize, most: usize) -> usize {
    match edited.filter(|edited| edited.len() <= most) {
        Some(edited) => {
            data[..edited.len()].copy_from_slice(&edited);
            edited.len()
        }
        None => fuzzer_mutate(data, size, most),
    }
}

/// Where the longest runs of some kind of byte are.
fn runs(bytes: &[u8], is_part: impl Fn(u8) -> bool) -> Vec<Range<usize>> {
    let pieces = bytes.split(|&byte| !is_part(byte)).scan(0, |start, piece| {
        let range = *start..*start + piece.len();
        *start = range.end + 1;
        Some(range)
    });
    pieces.filter(|range| !range.is_empty()).collect()
}
