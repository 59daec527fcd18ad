//! From the state to bytes.

use crate::engine::CheckpointCursor;
use crate::section::Section;
use crate::service::Dispatcher;

/// How far a checkpoint has got. It has no cursor before its first slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checkpoint(Option<CheckpointCursor>);

/// Starts noting what changes, for [`changes`].
pub fn start_changes(state: &mut Dispatcher) {
    state.engine.track_changes();
    state.published.changed = Some(Vec::new());
    state.notifications.changed = Some(Default::default());
}

/// The sections for all that has changed since the last call. Empty if nothing has.
pub fn changes(state: &mut Dispatcher) -> Vec<u8> {
    let mut out = Vec::new();
    state.engine.write_changes(&mut |section| section.put(&mut out));
    for topic in state.published.changed.iter_mut().flat_map(std::mem::take) {
        Section::Published { topic: &topic, raised: state.published.raised.contains(&topic) }
            .put(&mut out);
    }
    if let Some((added_count, gone)) = state.notifications.changed.as_mut().map(std::mem::take)
        && (added_count > 0 || !gone.is_empty())
    {
        let queued = state.notifications.last(added_count).collect();
        Section::Notifications { whole: false, queued, gone }.put(&mut out);
    }
    if let Some((note, digests)) = state.receipts.take_changes() {
        Section::Receipts { note, digests: &digests }.put(&mut out);
    }
    out
}

/// Appends about `byte_count` more bytes of a checkpoint, and returns what is left of it, if anything.
/// Store the pending changes first.
pub fn checkpoint(
    state: &Dispatcher,
    from: Checkpoint,
    byte_count: usize,
    out: &mut Vec<u8>,
) -> Option<Checkpoint> {
    let target_length = out.len().saturating_add(byte_count);
    if from.0.is_none() {
        state.engine.write_fleet(&mut |section| section.put(out));
        let (note, digests) = state.receipts.whole();
        Section::Receipts { note: Some(note), digests: &digests }.put(out);
        for topic in &state.published.raised {
            Section::Published { topic, raised: true }.put(out);
        }
        let queued = state.notifications.last(usize::MAX).collect();
        Section::Notifications { whole: true, queued, gone: Vec::new() }.put(out);
    }
    let mut cursor = from.0.unwrap_or_default();
    loop {
        cursor = state.engine.write_next_key(cursor, &mut |section| section.put(out))?;
        if out.len() >= target_length {
            return Some(Checkpoint(Some(cursor)));
        }
    }
}
