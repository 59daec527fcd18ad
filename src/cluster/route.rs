//! Lines sorted into a batch for each partition, and their replies put back in order.

use serde_json::{Value, json};

use super::{MESSAGE_BYTES, names};
use crate::daemon::Tally;
use crate::wire::{Batch, ReplyLine};

/// The longest line. A batch takes no more once it is this long, so it always fits a message.
pub(super) const LINE_BYTES: usize = MESSAGE_BYTES / 2 - 1;

/// A chunk takes no more lines once it has this many.
const CHUNK_LINES: usize = 1 << 16;

/// A run of lines.
#[derive(Default)]
pub(super) struct Chunk {
    /// Each partition's lines, and their numbers in the input.
    pub batches: Vec<Vec<u8>>,
    numbers: Vec<Vec<u64>>,
    /// For each line, its partition, or else its reply.
    order: Vec<Result<usize, Box<str>>>,
    is_full: bool,
}

impl Chunk {
    pub fn new(partitions: usize) -> Self {
        let (batches, numbers) = (vec![Vec::new(); partitions], vec![Vec::new(); partitions]);
        Self { batches, numbers, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.order.is_empty()
    }

    /// Adds parsed lines from the one at `next` on, and says where to go on if it filled up. A line
    /// that is wrong goes along like any other, so that the cluster reports it.
    pub fn add(&mut self, batch: &Batch, next: usize) -> Option<usize> {
        for (index, (number, key, text)) in batch.texts().enumerate().skip(next) {
            if self.is_full {
                return Some(index);
            }
            let partition = names::partition(&names::token(key), self.batches.len());
            self.order.push(text.map(|_| partition).map_err(|rejection| {
                let error =
                    json!({"code": rejection.code.as_str(), "message": rejection.message, "line": number});
                format!("{}\n", json!({"error": error})).into()
            }));
            if let Ok(text) = text {
                self.batches[partition].extend_from_slice(text.as_bytes());
                self.batches[partition].push(b'\n');
                self.numbers[partition].push(number);
            }
            self.is_full =
                self.batches[partition].len() > LINE_BYTES || self.order.len() >= CHUNK_LINES;
        }
        None
    }

    /// The replies of each partition as one text. If some were left out by `--emit`, only those of
    /// one partition are sure to be in order.
    pub fn merge(&self, replies: &[Vec<u8>], tally: &mut Tally) -> Vec<u8> {
        let mut text = Vec::with_capacity(replies.iter().map(Vec::len).sum());
        let mut rests = Vec::from_iter(replies.iter().map(Vec::as_slice));
        // A line that holds several events can have several replies left after sifting.
        let spare = (0..replies.len()).map(|partition| (Ok(partition), usize::MAX));
        for (place, most) in self.order.iter().map(|place| (place.clone(), 1)).chain(spare) {
            let partition = match place {
                Ok(partition) => partition,
                Err(reply) => {
                    tally.rejected += 1;
                    text.extend(reply.bytes());
                    continue;
                }
            };
            for _ in 0..most {
                let Some(end) = memchr::memchr(b'\n', rests[partition]) else { break };
                let reply = rests[partition].split_off(..=end).unwrap_or_default();
                let read = ReplyLine::read_errors(reply);
                match read.error.is_some() {
                    true => text.extend(self.renumbered(partition, reply).bytes()),
                    false => text.extend_from_slice(reply),
                }
                tally.rejected += read.errors();
            }
        }
        tally.lines += self.order.len();
        text
    }

    fn renumbered(&self, partition: usize, reply: &[u8]) -> String {
        let mut reply: Value = serde_json::from_slice(reply).unwrap_or_default();
        let place = reply["error"]["line"].as_u64().and_then(|line| (line as usize).checked_sub(1));
        if let Some(&number) = place.and_then(|place| self.numbers[partition].get(place)) {
            reply["error"]["line"] = number.into();
        }
        format!("{reply}\n")
    }
}
