//! What to write after each batch, and when to checkpoint. It does no I/O.

use std::iter;

use crate::codec::{self, Checkpoint};
use crate::network::{ModelSpec, NodeSpec};
use crate::service::Dispatcher;
use crate::text::Name;

/// A checkpoint starts once the journal is this much over twice the size of the last one.
const SLACK_BYTES: usize = 256 << 10;

/// The least that one step adds to a checkpoint. It takes about a millisecond.
const SLICE_BYTES: usize = 250 << 10;

/// What the database spends on an entry besides its bytes.
const ENTRY_OVERHEAD: usize = 32;

#[derive(Debug)]
pub enum JournalEntry {
    /// Replaces everything with a model that has no state.
    Model(Box<ModelSpec>),
    Node(Box<(Name, NodeSpec)>),
    Sections(Vec<u8>),
    /// Once the checkpoint that starts here has ended, all earlier sections can go.
    CheckpointStart,
    /// That checkpoint is whole.
    CheckpointEnd,
    /// A key has been forgotten, and all that the file has of it must go.
    Erase,
}

#[derive(Debug)]
pub struct Journal {
    nodes_written: usize,
    /// The size of the sections since the last checkpoint started, and of that checkpoint.
    journal_bytes: usize,
    checkpoint_bytes: usize,
    checkpoint: Option<Checkpoint>,
}

impl Journal {
    pub(super) fn new(state: &mut Dispatcher, journal_bytes: usize) -> Self {
        let (mut slice, mut checkpoint_bytes, mut rest) =
            (Vec::new(), 0, Some(Checkpoint::default()));
        while let Some(from) = rest {
            slice.clear();
            rest = codec::checkpoint(state, from, SLICE_BYTES, &mut slice);
            checkpoint_bytes += slice.len();
        }
        codec::start_changes(state);
        let nodes_written = state.engine.get_added_nodes().len();
        Self { nodes_written, journal_bytes, checkpoint_bytes, checkpoint: None }
    }

    /// Whether [`entries`](Self::entries) has more to give even if nothing changes.
    pub fn is_checkpointing(&self) -> bool {
        self.checkpoint.is_some()
    }

    /// What has changed since the last call, and the next slice of any checkpoint. The entries
    /// must be committed together.
    pub fn entries(&mut self, state: &mut Dispatcher) -> Vec<JournalEntry> {
        let added = state.engine.get_added_nodes()[self.nodes_written..].iter();
        let mut entries: Vec<_> =
            added.map(|node| JournalEntry::Node(Box::new(node.clone()))).collect();
        self.nodes_written = state.engine.get_added_nodes().len();
        let erases = state.engine.take_erasure_request();
        entries.extend(erases.then_some(JournalEntry::Erase));
        let changes = codec::changes(state);
        let changed_bytes = changes.len();
        self.append(changes, &mut entries);
        if !self.is_checkpointing() && self.journal_bytes > 2 * self.checkpoint_bytes + SLACK_BYTES
        {
            entries.push(JournalEntry::CheckpointStart);
            self.start_checkpoint();
        }
        if let Some(from) = self.checkpoint {
            // A checkpoint outpaces the changes, so the journal stays a few times the state's size.
            let mut slice = Vec::new();
            self.checkpoint =
                codec::checkpoint(state, from, SLICE_BYTES.max(2 * changed_bytes), &mut slice);
            self.checkpoint_bytes += slice.len();
            self.append(slice, &mut entries);
            entries.extend(self.checkpoint.is_none().then_some(JournalEntry::CheckpointEnd));
        }
        entries
    }

    /// Starts to follow an engine on the model `spec`, and returns the entries that replace all
    /// stored state. The iterator encodes one checkpoint slice at a time, so memory use does not
    /// grow with the number of keys. All of its entries must be committed in one transaction.
    pub fn rewrite(
        &mut self,
        state: &mut Dispatcher,
        spec: ModelSpec,
    ) -> impl Iterator<Item = JournalEntry> {
        codec::start_changes(state);
        self.nodes_written = 0;
        self.start_checkpoint();
        let slices =
            iter::from_fn(
                move || {
                    if self.is_checkpointing() { Some(self.entries(state)) } else { None }
                },
            );
        iter::once(JournalEntry::Model(Box::new(spec))).chain(slices.flatten())
    }

    fn start_checkpoint(&mut self) {
        (self.journal_bytes, self.checkpoint_bytes) = (0, 0);
        self.checkpoint = Some(Checkpoint::default());
    }

    fn append(&mut self, sections: Vec<u8>, entries: &mut Vec<JournalEntry>) {
        if !sections.is_empty() {
            self.journal_bytes += stored_size(&sections);
            entries.push(JournalEntry::Sections(sections));
        }
    }
}

pub(super) fn stored_size(sections: &[u8]) -> usize {
    sections.len() + ENTRY_OVERHEAD
}
