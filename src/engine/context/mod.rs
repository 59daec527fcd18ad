//! Opening a key for work. A [`KeyStore`] owns every key, and lends one at a time as a [`KeyContext`].

mod key;
mod normals;
mod rows;
mod scratch;
mod store;

pub use key::{KeyContext, Pass};
pub use scratch::StepOutput;
pub use store::KeyStore;
