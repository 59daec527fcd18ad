//! One stream's buffers, for whoever answers it on a single thread.

use super::{Batch, Decoder, Renderer};

/// What [`Service::feed`](super::Service::feed) keeps between the pieces of a stream. Once its
/// buffers have grown, a plain event allocates nothing.
#[derive(Debug)]
pub struct Stream {
    pub(super) decoder: Decoder,
    pub(super) batch: Batch,
    pub(super) renderer: Renderer,
}
