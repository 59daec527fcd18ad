//! The requests that a partition's owner is answering, in turns.

use std::collections::VecDeque;

use async_nats::{Message, Subject};
use tokio::time::Instant;

use super::inquiry::Inquiry;
use super::machine::Machine;
use super::retry::ANSWER_TIMEOUT;

/// How many answered requests are remembered, since copies of them may still be on their way.
const REMEMBERED: usize = 256;

#[derive(Default)]
pub(super) struct PendingRequests {
    /// Each with its inbox, and when it was last asked. The next to have a turn is first.
    waiting: VecDeque<(Subject, Instant, Inquiry)>,
    answered: VecDeque<Subject>,
}

impl PendingRequests {
    pub fn any(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Takes a request in. If it is a copy of one that is under way, returns where to say so.
    pub fn take(&mut self, request: Message, machine: &Machine) -> Option<Subject> {
        let inbox = request.reply.filter(|inbox| !self.answered.contains(inbox))?;
        if let Some((_, asked, _)) = self.waiting.iter_mut().find(|(other, ..)| *other == inbox) {
            *asked = Instant::now();
            return Some(inbox);
        }
        let token = request.subject.rsplit('.').next().unwrap_or_default();
        self.waiting.push_back((inbox, Instant::now(), machine.inquiry(token, &request.payload)));
        None
    }

    /// Gives one turn, and returns the answer that it finishes, if any. A request that nobody asks
    /// for any more is dropped.
    pub fn answer(&mut self, machine: &mut Machine) -> Option<(Subject, Vec<u8>)> {
        let (inbox, asked, mut inquiry) =
            self.waiting.pop_front().filter(|(_, asked, _)| asked.elapsed() < ANSWER_TIMEOUT)?;
        let Some(reply) = machine.ask(crate::clock::now(), &mut inquiry) else {
            self.waiting.push_back((inbox, asked, inquiry));
            return None;
        };
        self.answered.truncate(REMEMBERED);
        self.answered.push_front(inbox.clone());
        // An empty message would say that more is to come.
        Some((inbox, if reply.is_empty() { b"\n".into() } else { reply }))
    }
}
