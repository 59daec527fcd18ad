//! What has been taken from a broker that delivers again whatever was not acknowledged.
//!
//! It is stored with the changes that the messages made, so after a crash the two agree.

use std::collections::VecDeque;

/// More than a message can hold. Two digests are hardly ever this close.
const MOST_EVENTS: u64 = 1 << 26;

/// What a broker says of a message that it would deliver again.
#[derive(Clone, Copy, Debug)]
pub struct Delivery {
    /// Tells it from other messages.
    pub digest: u64,
    /// The broker has tried to deliver it before.
    pub resent: bool,
}

/// The latest messages that were taken, and a note of the session that they belong to.
#[derive(Clone, Debug, Default)]
pub struct Receipts {
    note: String,
    /// Each is a message's digest plus how many of its events were taken.
    digests: VecDeque<u64>,
    /// How many of the digests are not in the journal, and whether the rest needs writing too.
    unsaved: usize,
    rewrite: bool,
}

impl Receipts {
    /// How many are remembered. A broker must have fewer than this unacknowledged.
    pub const KEPT: usize = 1 << 15;

    /// What the transport last said of its session.
    pub fn note(&self) -> &str {
        &self.note
    }

    /// Replaces the note. With `afresh` the session is new, so no earlier message can come again.
    pub fn set_note(&mut self, note: String, afresh: bool) {
        (self.note, self.rewrite) = (note, true);
        if afresh {
            self.digests.clear();
        }
    }

    /// Takes the next event of a message, and says whether it was taken before. A crash can come
    /// between the events of one message, so `progress` has the last digest and how many it has had.
    pub fn deduplicate(&mut self, delivery: Delivery, progress: &mut (u64, u64)) -> bool {
        let Delivery { digest, resent } = delivery;
        let events = if progress.0 == digest { progress.1 + 1 } else { 1 };
        *progress = (digest, events);
        let has = |kept: &u64| (events..MOST_EVENTS).contains(&kept.wrapping_sub(digest));
        let is_duplicate = resent && self.digests.iter().rev().any(has);
        if !is_duplicate {
            self.keep(digest.wrapping_add(events));
        }
        is_duplicate
    }

    fn keep(&mut self, sum: u64) {
        if self.digests.back().is_some_and(|last| sum.wrapping_sub(*last) < MOST_EVENTS) {
            self.digests.pop_back();
            self.unsaved = self.unsaved.saturating_sub(1);
        } else if self.digests.len() == Self::KEPT {
            self.digests.pop_front();
        }
        self.digests.push_back(sum);
        self.unsaved = Self::KEPT.min(self.unsaved + 1);
    }

    pub fn restore(&mut self, note: Option<&str>, digests: &[u8]) {
        note.into_iter().for_each(|note| self.set_note(note.into(), true));
        digests.as_chunks().0.iter().for_each(|bytes| self.keep(u64::from_le_bytes(*bytes)));
        (self.unsaved, self.rewrite) = (0, false);
    }

    /// The digests that are not yet stored or, with the note, all of them.
    pub fn take_changes(&mut self) -> Option<(Option<&str>, Vec<u8>)> {
        match (std::mem::take(&mut self.rewrite), std::mem::take(&mut self.unsaved)) {
            (true, _) => Some((Some(&self.note), self.last(self.digests.len()))),
            (false, 0) => None,
            (false, unsaved) => Some((None, self.last(unsaved))),
        }
    }

    pub fn whole(&self) -> (&str, Vec<u8>) {
        (&self.note, self.last(self.digests.len()))
    }

    fn last(&self, count: usize) -> Vec<u8> {
        let digests = self.digests.range(self.digests.len() - count..);
        digests.flat_map(|digest| digest.to_le_bytes()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_takes_one_place_however_many_events_it_has() {
        let mut receipts = Receipts::default();
        let mut duplicates = |message: u64, events, resent| {
            let (delivery, progress) = (Delivery { digest: message << 32, resent }, &mut (0, 0));
            (0..events).filter(|_| receipts.deduplicate(delivery, progress)).count()
        };
        assert!((1..=1000).all(|message| duplicates(message, 40, false) == 0));
        assert_eq!([duplicates(1, 41, true), duplicates(1001, 1, true)], [40, 0]);
    }
}
