//! Other tools' network files. Each reader fills a [`Draft`], which alone knows how to become a
//! model.

mod bif;
mod draft;
mod flaw;
mod hugin;
mod table;
mod text;
mod xdsl;
mod xml;
mod xmlbif;

use std::borrow::Cow;
use std::path::Path;

use draft::Draft;
pub(super) use flaw::Flaw;

/// Another tool's format.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reader {
    Bif,
    Xmlbif,
    Hugin,
    Xdsl,
}

impl Reader {
    /// The reader for a file of this name, unless the file is in beliefd's own format.
    pub fn of(name: &str) -> Option<Self> {
        match Path::new(name).extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "bif" => Some(Self::Bif),
            "xml" | "xmlbif" | "bifxml" => Some(Self::Xmlbif),
            "net" | "oobn" => Some(Self::Hugin),
            "xdsl" => Some(Self::Xdsl),
            _ => None,
        }
    }

    /// A file's text. Bytes that make no sense are harmless in a comment, and refused in a name.
    pub fn decode(self, bytes: &[u8]) -> Cow<'_, str> {
        let declared = match self {
            Self::Xmlbif | Self::Xdsl => xml::declared_encoding(bytes),
            Self::Bif | Self::Hugin => None,
        };
        declared.unwrap_or(encoding_rs::UTF_8).decode(bytes).0
    }

    pub fn read(self, text: &str) -> Result<Draft, Flaw> {
        match self {
            Self::Bif => bif::read(text),
            Self::Xmlbif => xmlbif::read(text),
            Self::Hugin => hugin::read(text),
            Self::Xdsl => xdsl::read(text),
        }
    }
}
