//! What is known of a vertex, and which of its messages are stale.

/// A vertex's evidence is a state, or one of these two.
pub(super) const NOTHING: u32 = u32::MAX;
pub(super) const VIRTUAL: u32 = u32::MAX - 1;

/// What changes about a vertex, apart from its numbers.
#[derive(Clone, Debug)]
pub(super) struct Status {
    pub evidence: u32,
    /// The list of vertices whose stale λ waits until this one is no longer observed.
    pub first_parked: u32,
    pub next_parked: u32,
    pub is_parked: bool,
    /// One bit for each child whose π message is stale.
    pub stale_children: u8,
    pub stale_pi: bool,
    /// Its λ message was computed with no evidence beneath it, so it does not depend on its table.
    pub barren: bool,
}

impl Status {
    #[inline]
    pub fn state(&self) -> Option<usize> {
        (self.evidence < VIRTUAL).then_some(self.evidence as usize)
    }
}
