//! Computing a history's checkpoints afresh, for a log that was written under another model or format.

use super::deltas::clip_to_seal;
use super::past::with_checkpoint;
use super::runner::{EntryRunner, align_step_alerts};
use crate::engine::context::{KeyContext, Pass};
use crate::engine::counts::Observations;
use crate::engine::log::{History, Segment};
use crate::engine::state::StreamState;
use crate::engine::step::{self, learn};
use crate::network::{Learn, NodeId};

/// Steps through all of `history` from its first checkpoint, and replaces every checkpoint.
/// The alerts and the exclusions stay as they are logged.
///
/// The nodes in `relearned`, which is sorted, add their observations to the counts on the way.
/// Returns the state after the last entry and the timers that the key has fired since.
pub fn rebuild_checkpoints(
    key: &mut KeyContext,
    history: &mut History,
    relearned: &[NodeId],
) -> StreamState {
    assert!(!history.is_pending(), "the queued edits were made for the old checkpoints");
    let layout = key.layout;
    let last_timer = key.stream().last_timer;
    let first =
        Segment::new(history.get_segment(0).start, history.get_segment(0).checkpoint.as_deref());
    let pass = if relearned.is_empty() { Pass::Seek } else { Pass::Replay };
    with_checkpoint(key, &first, pass, |key| {
        let mut runner = EntryRunner::default();
        if let Some(clock) = key.stream().clock
            && key.network.reads_time()
        {
            step::plan_timer(key, clock);
        }
        let mut selected = Observations::default();
        for index in 0..history.segment_count() {
            let mut segment = history.take_segment(index, layout);
            if index > 0 || segment.checkpoint.is_some() {
                segment.checkpoint = Some(Box::new(key.stream().clone()));
            }
            for entry in segment.entries() {
                let meta = &mut runner.entry.decode(entry.body).meta;
                // Only an event's first step makes "inferred" observations.
                if key.network.learn == Learn::Inferred && meta.is_excluded == Some(false) {
                    meta.is_excluded = None;
                }
                runner.run_entry(key, entry.position, None);
                align_step_alerts(key, &runner.entry.alerts);
                relearn_step(key, history, entry.position.seq(), relearned, &mut selected);
            }
            segment.stored_length = None;
            history.replace_segment(index, [segment], layout);
        }
        key.scratch.output.clear();
        if key.network.reads_time() {
            step::advance_time(key, last_timer.saturating_add(1));
            relearn_step(key, history, u64::MAX, relearned, &mut selected);
        }
        key.stream().clone()
    })
}

/// Adds the last step's observations of the `relearned` nodes to the counts.
fn relearn_step(
    key: &mut KeyContext,
    history: &History,
    seq: u64,
    relearned: &[NodeId],
    selected: &mut Observations,
) {
    selected.clear();
    let observations = &key.scratch.output.observations;
    for observation in &observations.list {
        if relearned.binary_search(&observation.row.0).is_ok()
            && let Some(unsealed) = clip_to_seal(history, *observation, seq)
        {
            selected.push(unsealed, observations.get_values(observation));
        }
    }
    learn::commit_observations(key, &selected.list, selected);
    key.sync_tables();
}
