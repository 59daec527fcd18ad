//! The secret that TCP clients present.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

/// A token's length in bytes. A shorter one could be guessed.
const LENGTHS: std::ops::RangeInclusive<usize> = 16..=512;

/// A secret, which never shows in logs.
#[derive(Clone, derive_more::Debug)]
pub struct Token(#[debug(skip)] Arc<str>);

#[derive(Deserialize, Serialize)]
struct Greeting {
    op: String,
    token: String,
}

impl Token {
    /// Reads a token, without the space or newline around it.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let name = path.display();
        let text = std::fs::read_to_string(path)
            .with_context(|| format!("cannot read the token in {name}"))?;
        ensure!(
            LENGTHS.contains(&text.trim().len()),
            "the token in {name} must have 16 to 512 bytes; make one with `openssl rand -hex 32`"
        );
        Ok(Self(text.trim().into()))
    }

    /// The line that presents it.
    pub(super) fn greeting(&self) -> String {
        let greeting = Greeting { op: "auth".into(), token: self.0.to_string() };
        serde_json::to_string(&greeting).expect("strings serialise") + "\n"
    }

    /// Whether a line presents it.
    pub(super) fn is_in(&self, line: &[u8]) -> bool {
        serde_json::from_slice(line)
            .is_ok_and(|Greeting { op, token }| op == "auth" && self.is(token.as_bytes()))
    }

    /// The time taken does not depend on how much of a guess is right.
    pub fn is(&self, guess: &[u8]) -> bool {
        guess.ct_eq(self.0.as_bytes()).into()
    }
}
