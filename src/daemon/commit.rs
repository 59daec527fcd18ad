//! The one loop that stores changes, in groups, before anyone is told of them.

use std::iter;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use crossbeam_channel::{Receiver, RecvError, RecvTimeoutError, SendError, Sender};

use super::meters::Meter;
use crate::store::{JournalEntry, Store};

/// How long an idle thread waits before the next step of a checkpoint, or of clearing up after one.
pub(super) const PAUSE: Duration = Duration::from_millis(1);

/// The capacity of the rewrite channel, in messages. A checkpoint slice is about 250 KiB.
pub(super) const REWRITE_CAPACITY: usize = 4;

/// Some changes, and what may be told once they are stored.
pub(super) type Commit<T> = (Changes, T);

/// The journal entries of one [`Commit`].
pub(super) enum Changes {
    Entries(Vec<JournalEntry>),
    /// The entries replace all stored state, and are too large to buffer. They follow on the
    /// rewrite channel, from [`send_rewrite`].
    Rewrite,
}

impl Changes {
    fn is_empty(&self) -> bool {
        matches!(self, Self::Entries(entries) if entries.is_empty())
    }

    /// Returns the entries in order. Those of a rewrite are received lazily from `rewrites`, and
    /// a disconnection before [`RewriteMessage::End`] yields an error.
    fn into_entries(
        self,
        rewrites: &Receiver<RewriteMessage>,
    ) -> Box<dyn Iterator<Item = Result<JournalEntry>> + '_> {
        match self {
            Self::Entries(entries) => Box::new(entries.into_iter().map(Ok)),
            Self::Rewrite => Box::new(iter::from_fn(|| match rewrites.recv() {
                Ok(RewriteMessage::Entry(entry)) => Some(Ok(entry)),
                Ok(RewriteMessage::End) => None,
                Err(RecvError) => {
                    Some(Err(anyhow!("the engine thread exited before the end of the rewrite")))
                }
            })),
        }
    }
}

/// A message on the rewrite channel, from the engine thread to the store thread.
pub(super) enum RewriteMessage {
    Entry(JournalEntry),
    /// The rewrite is complete. Without this message its transaction is aborted.
    End,
}

/// Sends the `entries` of the preceding [`Changes::Rewrite`], blocking while `rewrites` is full.
/// Fails if [`commit_all`] has returned.
pub(super) fn send_rewrite(
    rewrites: &Sender<RewriteMessage>,
    entries: impl IntoIterator<Item = JournalEntry>,
) -> Result<(), SendError<RewriteMessage>> {
    for entry in entries {
        rewrites.send(RewriteMessage::Entry(entry))?;
    }
    rewrites.send(RewriteMessage::End)
}

/// Commits whatever has piled up, and only then releases it, until every sender has gone. After a
/// failure nothing more is released.
///
/// `rewrites` is owned here, so that returning unblocks [`send_rewrite`]. A receiver inside a queued
/// [`Commit`] would not: a bounded channel keeps its messages until its senders are dropped too.
pub(super) fn commit_all<T>(
    mut store: Store,
    waiting: &Receiver<Commit<T>>,
    rewrites: Receiver<RewriteMessage>,
    mut release: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    loop {
        let first = match waiting
            .recv_timeout(store.next_clean_up().map_or(Duration::MAX, |wait| wait.max(PAUSE)))
        {
            Ok(first) => first,
            Err(RecvTimeoutError::Disconnected) => return store.close(),
            Err(RecvTimeoutError::Timeout) => {
                store.clean_up()?;
                continue;
            }
        };
        let group = [first].into_iter().chain(waiting.try_iter().take(waiting.len()));
        let (changes, held): (Vec<_>, Vec<_>) = group.unzip();
        if !changes.iter().all(Changes::is_empty) {
            let start = Instant::now();
            let entries = changes.into_iter().flat_map(|changes| changes.into_entries(&rewrites));
            store.try_commit(entries)?;
            Meter::Sync.since(start);
        }
        if let Err(error) = held.into_iter().try_for_each(&mut release) {
            return store.close().and(Err(error));
        }
        store.erase_if_due()?;
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::thread;

    use crossbeam_channel::{bounded, unbounded};

    use super::*;
    use crate::formats::Source;
    use crate::network::ModelSpec;
    use crate::store::{self, Durability, Journal, Model};
    use crate::wire::{Precision, Service};

    const OLD_MODEL: &str = "nodes.coin.states = ['heads', 'tails']";
    const NEW_MODEL: &str = "nodes.coin.states = ['tails', 'heads']";

    fn parse_model(text: &str) -> Model {
        let source = Source::new("model", text);
        let spec = source.spec().unwrap();
        let network = source.network(&spec).unwrap();
        Model { spec, network, reset: Vec::new() }
    }

    fn open_state(directory: &Path) -> (Service, Journal, Store) {
        let (state, journal, store) =
            store::open(directory, parse_model(OLD_MODEL), Durability::Unsynced, |_| ()).unwrap();
        (Service::around(state), journal, store)
    }

    /// Applies one event to each of `key_count` new keys, whose names are 200 bytes long.
    fn add_keys(service: &mut Service, key_count: usize) {
        let first_index = service.engine_mut().seq() as usize;
        for index in first_index..first_index + key_count {
            let event = format!(r#"{{"key":"{index:x>200}","coin":"heads"}}"#);
            service.answer(event.as_bytes(), Precision::Single, &mut Vec::new());
        }
    }

    fn reload_model(service: &mut Service) -> ModelSpec {
        let model = parse_model(NEW_MODEL);
        service.reload(model.network, &[]).unwrap();
        model.spec
    }

    fn count_stored_keys(directory: &Path, model: &str) -> usize {
        store::load(directory, parse_model(model)).unwrap().stats().keys
    }

    #[test]
    fn rewrite_memory_is_bounded() {
        const KEY_COUNT: usize = 150_000;
        const MAX_HEAP_BYTES: u64 = 8 << 20;
        let directory = tempfile::tempdir().unwrap();
        let (mut service, mut journal, mut store) = open_state(directory.path());
        for _ in 0..KEY_COUNT / 1000 {
            add_keys(&mut service, 1000);
            store.commit(journal.entries(&mut service.dispatcher)).unwrap();
        }
        let spec = reload_model(&mut service);

        // The key names alone are 30 MB.
        let allocations = allocation_counter::measure(|| {
            store.commit(journal.rewrite(&mut service.dispatcher, spec)).unwrap();
        });

        assert!(allocations.bytes_max < MAX_HEAP_BYTES, "{allocations:?}");
        store.close().unwrap();
        assert_eq!(count_stored_keys(directory.path(), NEW_MODEL), KEY_COUNT);
    }

    #[test]
    fn rewrite_is_ordered_within_a_group_and_released_after_the_commit() {
        let directory = tempfile::tempdir().unwrap();
        let (mut service, mut journal, store) = open_state(directory.path());
        let (commit_sender, commit_receiver) = unbounded();
        let (rewrite_sender, rewrite_receiver) = unbounded();
        add_keys(&mut service, 3000);
        let changes = Changes::Entries(journal.entries(&mut service.dispatcher));
        commit_sender.send((changes, "before")).unwrap();
        let spec = reload_model(&mut service);
        commit_sender.send((Changes::Rewrite, "reload")).unwrap();
        send_rewrite(&rewrite_sender, journal.rewrite(&mut service.dispatcher, spec)).unwrap();
        add_keys(&mut service, 1);
        let changes = Changes::Entries(journal.entries(&mut service.dispatcher));
        commit_sender.send((changes, "after")).unwrap();
        drop(commit_sender);

        let mut released = Vec::new();
        commit_all(store, &commit_receiver, rewrite_receiver, |label| {
            released.push((label, count_stored_keys(directory.path(), NEW_MODEL)));
            Ok(())
        })
        .unwrap();

        assert_eq!(released, [("before", 3001), ("reload", 3001), ("after", 3001)]);
    }

    #[test]
    fn incomplete_rewrite_is_neither_committed_nor_released() {
        let directory = tempfile::tempdir().unwrap();
        let (mut service, mut journal, mut store) = open_state(directory.path());
        add_keys(&mut service, 30_000);
        store.commit(journal.entries(&mut service.dispatcher)).unwrap();
        let spec = reload_model(&mut service);
        let (commit_sender, commit_receiver) = unbounded();
        let (rewrite_sender, rewrite_receiver) = unbounded();
        commit_sender.send((Changes::Rewrite, ())).unwrap();
        // 20 slices exceed redb's cache, so uncommitted pages reach the file.
        for entry in journal.rewrite(&mut service.dispatcher, spec).take(20) {
            rewrite_sender.send(RewriteMessage::Entry(entry)).unwrap();
        }
        drop((commit_sender, rewrite_sender));

        let result = commit_all(store, &commit_receiver, rewrite_receiver, |()| {
            panic!("an incomplete rewrite was released")
        });

        let message = format!("{:#}", result.unwrap_err());
        assert!(message.contains("before the end of the rewrite"), "{message}");
        assert_eq!(count_stored_keys(directory.path(), OLD_MODEL), 30_000);
    }

    #[test]
    fn failure_before_a_queued_rewrite_unblocks_its_sender() {
        let directory = tempfile::tempdir().unwrap();
        let (_service, _journal, store) = open_state(directory.path());
        let (commit_sender, commit_receiver) = bounded(2);
        let (rewrite_sender, rewrite_receiver) = bounded(REWRITE_CAPACITY);
        commit_sender.send((Changes::Entries(Vec::new()), ())).unwrap();
        let sender_thread = thread::spawn(move || {
            send_rewrite(&rewrite_sender, iter::repeat_with(|| JournalEntry::Erase))
        });

        let result = commit_all(store, &commit_receiver, rewrite_receiver, |()| {
            commit_sender.send((Changes::Rewrite, ())).unwrap();
            Err(anyhow!("injected failure"))
        });

        assert!(result.is_err());
        assert!(sender_thread.join().unwrap().is_err());
    }
}
