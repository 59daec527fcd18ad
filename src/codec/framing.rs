//! Sections as bytes. Each is its length, its tag, and its fields, all in postcard's encoding.

use crate::section::Section;

/// Why some bytes give no state.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    /// A later release wrote them.
    #[error("it has {0}, which this release does not know")]
    Newer(String),
    /// They are not what any release writes.
    #[error("{0}")]
    Damaged(String),
}

impl From<postcard::Error> for Unreadable {
    fn from(error: postcard::Error) -> Self {
        Self::Damaged(format!("a section cannot be read ({error})"))
    }
}

impl<'a> Section<'a> {
    pub fn put(&self, out: &mut Vec<u8>) {
        let length = postcard::serialize_with_flavor(self, postcard::ser_flavors::Size::default());
        postcard::to_io(&(length.expect("it is plain data"), self), out)
            .expect("a vector takes any bytes");
    }

    /// Takes the first section off `bytes`.
    pub fn take(bytes: &mut &'a [u8]) -> Result<Self, Unreadable> {
        let body: &[u8];
        (body, *bytes) = postcard::take_from_bytes(bytes)?;
        let (tag, _) = postcard::take_from_bytes::<usize>(body)?;
        if tag >= <Self as strum::EnumCount>::COUNT {
            return Err(Unreadable::Newer(format!("a section of kind {tag}")));
        }
        match postcard::take_from_bytes(body)? {
            (section, []) => Ok(section),
            _ => Err(Unreadable::Damaged("a section is longer than its fields".into())),
        }
    }
}
