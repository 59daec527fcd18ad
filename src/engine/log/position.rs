//! The order of a key's log.

use crate::network::Nanos;

/// The bit of `order` that is set for every entry but the start of a label interval.
const AFTER_INTERVALS: u64 = 1 << 63;

/// Entries are sorted by time, and among equal times by arrival. The exception is the start of a
/// label interval: it comes first, so that it covers every event of its own timestamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LogPosition {
    pub time: Nanos,
    pub order: u64,
}

impl LogPosition {
    pub const MIN: Self = Self::before(Nanos::MIN);
    pub const MAX: Self = Self::after(Nanos::MAX);

    pub const fn new(time: Nanos, seq: u64) -> Self {
        Self { time, order: AFTER_INTERVALS | seq << 1 }
    }

    /// The position of an entry that no line makes, between those of the lines `seq` and `seq + 1`.
    pub const fn after_line(time: Nanos, seq: u64) -> Self {
        Self { time, order: AFTER_INTERVALS | seq << 1 | 1 }
    }

    pub const fn for_interval(time: Nanos, seq: u64) -> Self {
        Self { time, order: seq << 1 }
    }

    /// A position before every entry of `time`.
    pub const fn before(time: Nanos) -> Self {
        Self { time, order: 0 }
    }

    /// A position after every entry of `time`.
    pub const fn after(time: Nanos) -> Self {
        Self { time, order: u64::MAX }
    }

    /// The `seq` of the line that made the entry.
    pub const fn seq(self) -> u64 {
        (self.order & !AFTER_INTERVALS) >> 1
    }

    /// The least position that is greater than this one.
    pub const fn successor(self) -> Self {
        Self { time: self.time, order: self.order.saturating_add(1) }
    }
}
