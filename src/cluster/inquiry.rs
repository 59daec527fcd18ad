//! One request's questions, which are answered a turn at a time between a partition's other work.

use super::{MESSAGE_BYTES, names};
use crate::engine::Result;
use crate::network::Nanos;
use crate::service::Scope;
use crate::wire::{Batch, Bounds, Decoder, Lines, Renderer, Service};

pub(super) struct Inquiry {
    pub token: String,
    decoder: Decoder,
    batch: Batch,
    text: Vec<u8>,
}

impl Inquiry {
    /// An empty request is a query.
    pub fn new(mut batch: Batch, line_limit: usize, token: &str, payload: &[u8]) -> Self {
        let mut decoder = Decoder::new(Lines::new(line_limit), None);
        decoder.restart(if payload.trim_ascii().is_empty() {
            br#"{"op":"query"}"#
        } else {
            payload
        });
        batch.bounds = Bounds::SMALL;
        Self { token: token.into(), decoder, batch, text: Vec::new() }
    }

    /// Answers one round. Returns all the replies once there are no more, or too many for a message.
    pub fn take_turn(
        &mut self,
        service: &mut Service,
        renderer: &mut Renderer,
        now: Nanos,
        admit: impl Fn(Option<&str>, Scope) -> Result<()>,
    ) -> Option<Vec<u8>> {
        let Self { token, decoder, batch, text } = self;
        if batch.is_finished() {
            decoder.fill(batch, now).expect("only a table can fail");
            batch.confine(names::key(token).as_deref(), admit);
        }
        service.apply(batch);
        while renderer.render(batch, text) {}
        let is_done = batch.is_finished() && !decoder.has_line();
        (is_done || text.len() > MESSAGE_BYTES).then(|| std::mem::take(text))
    }
}
