//! A table of the model's own names, which every field of every event is looked up in.

use foldhash::HashMap;

use crate::text::Name;

/// A map from names. A short one is packed into two words, so that finding it takes one multiply
/// and no comparison of text.
#[derive(Clone, Debug)]
pub(super) struct Lexicon<T> {
    short: HashMap<(u64, u64), T>,
    long: HashMap<Name, T>,
}

/// Every byte of a name, and its length, if it has under 16. The reads overlap, to avoid a loop.
#[inline(always)]
fn pack(name: &[u8]) -> Option<(u64, u64)> {
    let len = name.len() as u64;
    if let Some((first, last)) = name.first_chunk().zip(name.last_chunk()) {
        let [first, last] = [first, last].map(|word| u64::from_le_bytes(*word));
        return (len < 16).then_some((first, last & !0xff | len));
    }
    if let Some((first, last)) = name.first_chunk().zip(name.last_chunk()) {
        let [first, last] = [first, last].map(|half| u64::from(u32::from_le_bytes(*half)));
        return Some((first << 32 | last, len));
    }
    let Some(last) = name.len().checked_sub(1) else { return Some((0, 0)) };
    let [first, middle, last] = [name[0], name[name.len() / 2], name[last]].map(u64::from);
    Some((first << 16 | middle << 8 | last, len))
}

impl<T: Copy> Lexicon<T> {
    pub fn with_capacity(names: usize) -> Self {
        let short = HashMap::with_capacity_and_hasher(names, Default::default());
        Self { short, long: HashMap::default() }
    }

    /// Returns what the name stood for before.
    pub fn insert(&mut self, name: &str, value: T) -> Option<T> {
        match pack(name.as_bytes()) {
            Some(packed) => self.short.insert(packed, value),
            None => self.long.insert(name.into(), value),
        }
    }

    #[inline(always)]
    pub fn get(&self, name: &str) -> Option<T> {
        match pack(name.as_bytes()) {
            Some(packed) => self.short.get(&packed).copied(),
            None => self.long.get(name).copied(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_in_one_byte_or_in_length_stay_apart() {
        let (mut lexicon, mut names) = (Lexicon::with_capacity(0), Vec::new());
        for len in 0..20 {
            names.extend(["\0".repeat(len), "a".repeat(len + 1)]);
            names.extend((0..len).map(|at| "a".repeat(at) + "b" + &"a".repeat(len - at - 1)));
        }
        for (index, name) in names.iter().enumerate() {
            assert_eq!(lexicon.insert(name, index), None, "{name:?}");
        }
        assert!(names.iter().enumerate().all(|(index, name)| lexicon.get(name) == Some(index)));
    }
}
