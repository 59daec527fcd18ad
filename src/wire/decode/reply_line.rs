//! What a client needs to know of a line that a server has sent it.

use serde::Deserialize;

/// The parts of a reply that `send` and `watch` act on.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ReplyLine {
    pub key: Option<String>,
    pub error: Option<Error>,
    batch: Vec<ReplyLine>,
}

#[derive(Debug, Deserialize)]
pub struct Error {
    pub message: String,
    /// An error that names no line is about the connection.
    pub line: Option<u64>,
}

impl ReplyLine {
    pub fn read(line: &[u8]) -> Self {
        serde_json::from_slice(line).unwrap_or_default()
    }

    /// The same, unless it is a plain update, which starts with its `seq` and is not worth parsing.
    pub fn read_errors(line: &[u8]) -> Self {
        if line.starts_with(br#"{"seq":"#) { Self::default() } else { Self::read(line) }
    }

    /// How many errors it has, which for a line of several events can be several.
    pub fn errors(&self) -> usize {
        self.batch.iter().chain([self]).filter(|reply| reply.error.is_some()).count()
    }
}
