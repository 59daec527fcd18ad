//! The messages that a broker will not take. It does no I/O.
//!
//! Some brokers also hang up, or only do that, or say so in words that MQTT does not have. Sending such a message
//! again would then stop all others for ever. So after a lost connection, the messages that were in
//! flight go one at a time, and one that alone loses it is left out from then on.

use std::collections::HashMap;

use super::outbox::Retained;

/// How often a message must lose the connection, unless the broker says that it is too large.
const MOST_FAILURES: u8 = 2;

#[derive(Debug, Default)]
pub(super) struct Refusals {
    /// How many messages are still to go one at a time, and how often the first has failed so.
    to_send_singly: usize,
    failures: u8,
    /// The topics whose last message was refused, each with whether it lost the connection.
    topics: HashMap<String, bool>,
    /// The lengths of the last payload that was too large, alone and with its topic.
    too_large: Option<(usize, usize)>,
    /// The topic of the last message that the broker answered for, if it refused that.
    just_refused: Option<String>,
}

fn lengths(message: &Retained) -> (usize, usize) {
    (message.payload.len(), message.payload.len() + message.topic.len())
}

impl Refusals {
    pub fn sends_singly(&self) -> bool {
        self.to_send_singly > 0
    }

    /// Why a message is not worth trying, if it is not.
    pub fn known_refusal(&self, message: &Retained) -> Option<&'static str> {
        let (payload, whole) = lengths(message);
        match self.too_large {
            Some(refused) if payload >= refused.0 && whole >= refused.1 => {
                Some("it is too large for the broker")
            }
            _ if self.topics.get(&message.topic) == Some(&true) => {
                Some("the broker hangs up on it")
            }
            _ => None,
        }
    }

    /// Takes note of a connection that was lost with `in_flight` messages, from `first` on, and says
    /// whether a message may be why.
    pub fn lost(&mut self, in_flight: usize, first: Option<&Retained>, is_too_large: bool) -> bool {
        if let Some(topic) = self.just_refused.take() {
            self.topics.insert(topic, true);
            return true;
        }
        let Some(first) = first.filter(|_| in_flight > 0) else { return false };
        self.to_send_singly = self.to_send_singly.max(in_flight);
        self.failures += u8::from(in_flight == 1);
        if in_flight == 1 && is_too_large {
            self.too_large = Some(lengths(first));
        } else if self.failures >= MOST_FAILURES {
            self.topics.insert(first.topic.clone(), true);
        }
        true
    }

    /// Takes note of a message that is done with, and says whether it is its topic's first refusal.
    pub fn settled(&mut self, message: &Retained, is_refused: bool) -> bool {
        (self.to_send_singly, self.failures) = (self.to_send_singly.saturating_sub(1), 0);
        if self.known_refusal(message).is_none() {
            self.just_refused = is_refused.then(|| message.topic.clone());
        }
        let is_first = is_refused && !self.topics.contains_key(&message.topic);
        if is_first {
            self.topics.insert(message.topic.clone(), false);
        } else if !is_refused && !message.payload.is_empty() {
            self.topics.remove(&message.topic);
        }
        is_first
    }

    /// Gives everything another try, and says whether anything was refused.
    pub fn forget(&mut self) -> bool {
        !std::mem::take(self).topics.is_empty()
    }
}
