//! Output to a client that may leave early.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::AsyncWrite;

/// Drops replies once the client has stopped taking them, so that what it sent before it closed is
/// still applied. The conversation's probe, a write of nothing, does see the failure.
pub(super) struct DiscardOnClose<W> {
    pub output: W,
    gone: bool,
}

impl<W> DiscardOnClose<W> {
    pub fn new(output: W) -> Self {
        Self { output, gone: false }
    }
}

impl<W: AsyncWrite + Unpin> AsyncWrite for DiscardOnClose<W> {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        text: &[u8],
    ) -> Poll<io::Result<usize>> {
        if !self.gone {
            match ready!(Pin::new(&mut self.output).poll_write(context, text)) {
                Ok(written) => return Poll::Ready(Ok(written)),
                Err(_) => self.gone = true,
            }
        }
        let dropped = Some(text.len()).filter(|&bytes| bytes > 0);
        Poll::Ready(dropped.ok_or(io::ErrorKind::BrokenPipe.into()))
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.output).poll_shutdown(context)
    }
}
