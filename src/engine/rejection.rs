//! Why a request was refused.

use strum::{IntoStaticStr, VariantArray};

/// The stable name of a kind of rejection.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    IntoStaticStr,
    VariantArray,
    serde::Deserialize,
    serde::Serialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Code {
    /// The line is not one JSON object.
    BadJson,
    /// The key is neither text nor a number.
    BadKey,
    /// An operation's arguments are wrong.
    BadOp,
    /// The node to add is not valid.
    BadSpec,
    /// The time cannot be read.
    BadTime,
    /// A number or likelihood cannot be a reading.
    BadValue,
    /// The event's own readings and labels have probability zero.
    Impossible,
    /// The line or its key is over a limit of size.
    TooLarge,
    /// It needs a part of the key's history that is no longer kept.
    TooLate,
    /// There are already as many keys or nodes as the limit allows.
    TooMany,
    /// The line names no node, or one that does not exist.
    UnknownNode,
    /// There is no such operation.
    UnknownOp,
    /// A value names no state.
    UnknownState,
}

impl Code {
    /// The code as replies spell it.
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// A rejection of this kind.
    pub fn because(self, message: impl Into<String>) -> Rejection {
        Rejection { code: self, message: message.into(), limit: None }
    }
}

/// What a request gives, unless it is refused.
pub type Result<T, E = Rejection> = std::result::Result<T, E>;

/// A refusal that changed nothing.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", code.as_str())]
pub struct Rejection {
    /// Its kind.
    pub code: Code,
    /// The cause, and what would have been accepted.
    pub message: String,
    /// The limit that a higher setting would have avoided it under, if any.
    pub limit: Option<Limit>,
}

/// A field of [`Limits`](super::Limits) that can cause a rejection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Limit {
    /// The number of keys.
    Keys,
    /// The memory for the histories.
    HistoryBytes,
}
