//! What is wrong with a model, and where.

use std::fmt;

/// A mistake in a model, with the path of keys that leads to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// For example `nodes`, `light`, `table`, `yes`.
    pub path: Vec<String>,
    /// The cause, and what would be accepted.
    pub message: String,
    /// Whether the model is sound, but over a limit of size.
    pub too_large: bool,
}

impl Fault {
    /// A fault at `path`.
    pub fn new(path: &[&str], message: impl Into<String>) -> Self {
        let message = message.into();
        Self { path: Vec::new(), message, too_large: false }.under(path)
    }

    pub(super) fn too_large(path: &[&str], message: String) -> Self {
        Self { too_large: true, ..Self::new(path, message) }
    }

    /// The same fault, seen from further out.
    pub fn under(mut self, outer: &[&str]) -> Self {
        self.path.splice(0..0, outer.iter().map(|key| key.to_string()));
        self
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.path.is_empty() {
            let keys: Vec<_> = self.path.iter().map(|key| key.escape_debug().to_string()).collect();
            write!(f, "{}: ", keys.join("."))?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
