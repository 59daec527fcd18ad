//! How much one batch takes on.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// It takes no more lines once it has this many requests, or this much text.
    pub requests: usize,
    pub text: usize,
    /// A round ends once its replies hold this many numbers, or it has had the engine for this long.
    pub numbers: usize,
    pub turn: Option<Duration>,
    /// About how much text is rendered at a time.
    pub piece: usize,
}

impl Bounds {
    /// For a stream that has the engine to itself.
    pub const ALONE: Self =
        Self { requests: 4096, text: 512 << 10, numbers: 1 << 17, turn: None, piece: 256 << 10 };
    /// For one of several.
    pub const LARGE: Self = Self { turn: Some(Duration::from_millis(10)), ..Self::ALONE };
    /// For one of thousands.
    pub const SMALL: Self =
        Self { requests: 64, text: 4 << 10, numbers: 1 << 10, piece: 8 << 10, ..Self::LARGE };
}
