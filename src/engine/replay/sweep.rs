//! Applying a key's queued edits.
//!
//! A *sweep* runs forwards from the first edit, and applies every edit that it passes. It ends in one
//! of three ways:
//!
//! - The two states converge. The rest of the log, and the key's present state, stay as they are.
//! - It reaches the end of the log. Its state becomes the key's present state.
//! - It has used up its steps. It is stored as a [`ReplayCursor`] and resumed later. Edits that arrive
//!   behind it wait for the next sweep, so each sweep comes to an end.

use super::deltas::CountDeltas;
use super::episodes::{EpisodeTracker, StepChanges, describe_closed_episode};
use super::past::{list_next_alerts, reconcile_checkpoint};
use super::runner::{EntryRunner, align_step_alerts};
use super::writer::SegmentWriter;
use crate::engine::context::{KeyContext, Pass, StepOutput};
use crate::engine::counts::Observations;
use crate::engine::keys::{Notice, Part, RevealedEpisode};
use crate::engine::log::{
    AlertChange, Entry, History, LogPosition, ReplayCursor, Segment, SegmentReader,
};
use crate::engine::report::Report;
use crate::engine::state::StreamState;
use crate::engine::step::{self, EventOutcome, alerts, dwell, surprise};
use crate::network::{Nanos, Network, NodeId, Subject};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReplayMode {
    /// A reply waits for it. The counts change only at [`Replay::commit_counts`], so that the reply
    /// can have the beliefs under the tables as they were.
    Immediate,
    /// The same for an event that is in order, but comes before timers that have already fired.
    /// Its alerts are not late.
    InOrder,
    /// No reply waits for it. Each new event is learned before the next is scored, as in order.
    Deferred,
}

/// The event that a reply is about, and what its step gave.
pub struct LateCase<'a> {
    pub position: LogPosition,
    /// Where its own beliefs go, if the reply is to have those.
    pub report: Option<&'a mut Report>,
    pub outcome: Option<EventOutcome>,
    pub withdrawn_nodes: Vec<NodeId>,
}

/// The sweeps of one request.
pub struct Replay<'a> {
    mode: ReplayMode,
    remaining_steps: usize,
    case: Option<LateCase<'a>>,
    /// What has been added to the counts.
    pub committed: Observations,
    deltas: CountDeltas,
    runner: EntryRunner,
    /// The output of the old log's current step.
    old_output: StepOutput,
    body: Vec<u8>,
}

/// One sweep. While it runs, the key holds the state of the edited log.
struct Sweep {
    /// The state of the old log.
    old: StreamState,
    tracker: EpisodeTracker,
    /// The alert changes for the next entry that is written.
    unwritten_alerts: Vec<AlertChange>,
    /// The edits before this position are not for this sweep.
    position: LogPosition,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SweepEnd {
    Converged,
    EndOfLog,
    Suspended,
}

impl<'a> Replay<'a> {
    /// A replay that is suspended once it has stepped through about `max_steps` entries.
    pub fn new(mode: ReplayMode, max_steps: usize, case: Option<LateCase<'a>>) -> Self {
        Self {
            mode,
            remaining_steps: max_steps,
            case,
            committed: Observations::default(),
            deltas: CountDeltas::default(),
            runner: EntryRunner::default(),
            old_output: StepOutput::default(),
            body: Vec::new(),
        }
    }

    /// Runs sweeps until no edit is left, or the steps are used up. Revealed alerts join the key's
    /// notices. [`commit_counts`](Self::commit_counts) must follow.
    pub fn run(&mut self, key: &mut KeyContext) {
        assert_eq!(key.pass, Pass::Live, "a replay changes the key's present state");
        key.modify_history(|key, history| {
            while history.is_pending() && self.remaining_steps > 0 {
                self.run_sweep(key, history);
            }
            history.drop_expired_segments(key.layout);
            history.trim_details();
        });
        key.scratch.output.clear();
    }

    /// Returns the case, and the replay without it, which no longer borrows a report.
    pub fn take_case(self) -> (Replay<'static>, Option<LateCase<'a>>) {
        let Self { mode, remaining_steps, case, committed, deltas, runner, old_output, body } =
            self;
        (
            Replay {
                mode,
                remaining_steps,
                case: None,
                committed,
                deltas,
                runner,
                old_output,
                body,
            },
            case,
        )
    }

    /// Adds observations that belong to no entry to what will be committed.
    pub fn add_observations(&mut self, network: &Network, observations: &Observations) {
        self.deltas.add_unsealed(network, observations);
    }

    /// Adds the difference between the two logs' observations to the counts.
    pub fn commit_counts(&mut self, key: &mut KeyContext) {
        self.deltas.commit(key, &mut self.committed);
    }

    fn run_sweep(&mut self, key: &mut KeyContext, history: &mut History) {
        let layout = key.layout;
        let cursor = history.details_mut().cursor.take();
        let position = match &cursor {
            Some(cursor) => cursor.position,
            None => {
                find_next_edit(history, LogPosition::MIN, LogPosition::MAX).expect("it is pending")
            }
        };
        let mut index = history.find_segment(position);
        let mut source = history.take_segment(index, layout);

        // `present` holds the key's own state until the sweep ends.
        let mut present = source.load_checkpoint(layout);
        key.swap_stream(&mut present);
        let mut reader = source.entries();
        let (mut sweep, first_segment) = match cursor {
            Some(cursor) => resume_sweep(key, cursor),
            None => self.start_sweep(key, &source, &mut reader, position),
        };
        let mut end = self.rewrite_segment(key, history, &mut sweep, index, reader, first_segment);
        while end.is_none() {
            index = history.find_segment(sweep.position);
            source = history.take_segment(index, layout);
            let segment = Segment::new(source.start, Some(key.stream()));
            end = self.rewrite_segment(key, history, &mut sweep, index, source.entries(), segment);
        }

        if end == Some(SweepEnd::EndOfLog) {
            return self.finish_at_present(key, history, sweep, present);
        }
        key.swap_stream(&mut present);
        key.pass = Pass::Live;
        let upcoming = list_next_alerts(history, sweep.position);
        report_closed_episodes(key, history, &mut sweep.tracker, &upcoming);
        if end == Some(SweepEnd::Suspended) {
            let open_episodes = sweep.tracker.open_episodes;
            let cursor = ReplayCursor { position: sweep.position, state: present, open_episodes };
            history.details_mut().cursor = Some(cursor);
        }
    }

    /// Steps from the checkpoint of `source`, which the key holds, to the edit at `position`.
    /// Returns the sweep, and a segment with the entries that `reader` has passed.
    fn start_sweep(
        &mut self,
        key: &mut KeyContext,
        source: &Segment,
        reader: &mut SegmentReader,
        position: LogPosition,
    ) -> (Sweep, Segment) {
        key.pass = Pass::Seek;
        reconcile_checkpoint(key);
        while let Some(entry) = reader.next_before(position) {
            self.runner.follow_entry(key, entry);
        }
        key.pass = Pass::Replay;
        let old = key.stream().clone();
        let tracker = EpisodeTracker::new(key.network, &old, &old, Vec::new());
        (Sweep { old, tracker, unwritten_alerts: Vec::new(), position }, source.copy_prefix(reader))
    }

    /// Steps through the rest of the segment at `index`, which `reader` has, and through its edits.
    /// It is replaced by `first_segment` and what follows. Returns `None` if the sweep goes on.
    fn rewrite_segment(
        &mut self,
        key: &mut KeyContext,
        history: &mut History,
        sweep: &mut Sweep,
        index: usize,
        mut reader: SegmentReader,
        first_segment: Segment,
    ) -> Option<SweepEnd> {
        let layout = key.layout;
        let segment_end = history.get_segment_end(index);
        let mut writer = SegmentWriter::new(first_segment);
        let mut has_stepped = false;
        let mut next_edit = find_next_edit(history, sweep.position, segment_end);
        let end = loop {
            if next_edit.is_none() && sweep.has_converged(key) {
                writer.push_unchanged(reader, key.stream(), layout);
                break Some(SweepEnd::Converged);
            }
            let next_entry = reader.peek().map(|entry| entry.position);
            let Some(position) = next_entry.into_iter().chain(next_edit).min() else {
                sweep.position = segment_end;
                break (segment_end == LogPosition::MAX).then_some(SweepEnd::EndOfLog);
            };
            if self.remaining_steps == 0 && has_stepped && sweep.unwritten_alerts.is_empty() {
                // The rest is still the old log, so its checkpoint is the old state.
                writer.start_segment(sweep.position, &sweep.old);
                writer.push_remaining(reader);
                break Some(SweepEnd::Suspended);
            }

            let old_entry = if next_entry == Some(position) { reader.next() } else { None };
            if old_entry.is_none() || !reader.is_nearly_done() {
                writer.split_if_full(key.stream(), layout);
            }
            let old_body = old_entry.map(|entry| entry.body);
            let edit = if next_edit == Some(position) { history.take_edit(position) } else { None };
            let new_body = edit.as_ref().map_or(old_body, Option::as_deref);
            self.step_both_logs(key, history, sweep, position, old_body, new_body);
            if new_body.is_some() {
                writer.push_entry(Entry { position, body: &self.body });
            }
            sweep.position = position.successor();
            self.remaining_steps = self.remaining_steps.saturating_sub(1);
            has_stepped = true;
            if edit.is_some() {
                key.mark_part(Part::Edit(position));
                next_edit = find_next_edit(history, sweep.position, segment_end);
            }
        };
        let segments = writer.into_segments();
        for segment in &segments {
            key.mark_part(Part::Segment(segment.start));
        }
        history.replace_segment(index, segments, layout);
        end
    }

    /// Steps the old log through `old_body` and the edited log through `new_body`, where each has an
    /// entry at `position`. Leaves the edited log's entry in `self.body`.
    fn step_both_logs(
        &mut self,
        key: &mut KeyContext,
        history: &History,
        sweep: &mut Sweep,
        position: LogPosition,
        old_body: Option<&[u8]>,
        new_body: Option<&[u8]>,
    ) {
        let mut logged_alerts = Vec::new();
        key.scratch.output.clear();
        if let Some(body) = old_body {
            key.swap_stream(&mut sweep.old);
            self.runner.follow_entry(key, Entry { position, body });
            key.swap_stream(&mut sweep.old);
            logged_alerts = std::mem::take(&mut self.runner.entry.alerts);
        }
        std::mem::swap(&mut self.old_output, &mut key.scratch.output);

        key.scratch.output.clear();
        let mut is_new_event = false;
        if let Some(body) = new_body {
            if new_body != old_body {
                self.runner.entry.decode(body);
            }
            is_new_event = self.runner.entry.meta.is_excluded.is_none();
            self.run_edited_entry(key, position);
        }
        let is_in_both = old_body.is_some() && new_body.is_some();
        self.compare_outputs(key, history, sweep, position.seq(), &logged_alerts, is_in_both);
        if new_body.is_some() {
            self.runner.entry.alerts = std::mem::take(&mut sweep.unwritten_alerts);
            self.runner.entry.encode(&mut self.body);
        }
        if is_new_event && self.mode == ReplayMode::Deferred {
            self.commit_counts(key);
            self.committed.clear();
        }
    }

    /// Applies the runner's entry to the edited log's state, and logs whether it is learned.
    fn run_edited_entry(&mut self, key: &mut KeyContext, position: LogPosition) {
        let mut case = self.case.as_mut().filter(|case| case.position == position);
        let report = case.as_mut().and_then(|case| case.report.as_deref_mut());
        let outcome = self.runner.run_entry(key, position, report);
        let is_excluded = outcome.is_some_and(|outcome| outcome.is_excluded);
        self.runner.entry.meta.is_excluded.get_or_insert(is_excluded);
        if let Some(case) = case {
            case.outcome = outcome;
            case.withdrawn_nodes.clone_from(&key.scratch.output.withdrawn_nodes);
        }
    }

    /// Takes the difference between the old log's output and the key's, which is the edited log's.
    fn compare_outputs(
        &mut self,
        key: &mut KeyContext,
        history: &History,
        sweep: &mut Sweep,
        seq: u64,
        logged_alerts: &[AlertChange],
        is_in_both: bool,
    ) {
        let network = key.network;
        let old = &self.old_output;
        let new = &key.scratch.output;
        self.deltas.add_step(network, history, seq, &old.observations, &new.observations);
        if logged_alerts.is_empty() && new.alert_changes.is_empty() {
            return;
        }
        let changes = StepChanges {
            logged: logged_alerts,
            old: is_in_both.then_some(&old.alert_changes),
            new: &new.alert_changes.clone(),
        };
        let merged = sweep.tracker.merge_step(network, changes, |change| {
            let is_on_surprise = network.alerts()[change.index].subject == Subject::Surprise;
            if change.is_raised && is_on_surprise {
                surprise::find_blamed_nodes(key)
            } else {
                Vec::new()
            }
        });
        align_step_alerts(key, &merged);
        sweep.unwritten_alerts.extend(merged);
    }

    /// Ends a sweep that has reached the end of the log. `present` is the key's state from before it.
    fn finish_at_present(
        &mut self,
        key: &mut KeyContext,
        history: &mut History,
        mut sweep: Sweep,
        mut present: StreamState,
    ) {
        let network = key.network;
        // The next event in order must fall in the tail, also if the latest ones were retracted.
        while history.tail().entry_count() == 0
            && let Some(start) = history.remove_segment(history.segment_count() - 1, key.layout)
        {
            key.mark_part(Part::Segment(start));
        }
        if key.stream().clock < present.clock {
            rewind_arrival(key, present.clock);
        }
        let now = key.get_present();

        // The counts have what the timers credited since the last entry, so both logs fire theirs.
        key.scratch.output.clear();
        if network.reads_time() {
            key.swap_stream(&mut sweep.old);
            step::advance_time(key, present.last_timer.saturating_add(1));
            key.swap_stream(&mut sweep.old);
        }
        std::mem::swap(&mut self.old_output, &mut key.scratch.output);
        key.scratch.output.clear();
        if network.reads_time() {
            step::advance_time(key, now);
        }
        let logged_alerts = std::mem::take(&mut history.details_mut().trailing_alerts);
        self.compare_outputs(key, history, &mut sweep, u64::MAX, &logged_alerts, true);
        history.push_trailing_alerts(&sweep.unwritten_alerts);

        let mut edited = present.clone();
        key.swap_stream(&mut edited);
        key.pass = Pass::Live;
        for (index, alert) in network.alerts().iter().enumerate() {
            if alerts::is_on_rate(alert) {
                edited.set_alert_state(index, present.get_alert_state(index));
            }
        }
        let mut cleared_notices = Vec::new();
        key.replace_stream(edited);
        if network.reads_time() {
            step::plan_timer(key, now);
        }
        dwell::relax(key, now);
        for index in recall_notices(key, &mut sweep.tracker, true) {
            present.set_raised(index, false);
        }
        for index in 0..network.alerts().len() {
            if present.is_raised(index) && !key.stream().is_raised(index) {
                cleared_notices.push(self.describe_change(key, &sweep.tracker, index, now));
            }
        }
        push_notices(key, cleared_notices);
        self.report_new_episodes(key, history, &mut sweep.tracker, &present, now);
    }

    /// Reports the new episodes of a sweep that has replaced `old_present`, and each alert that is
    /// now raised and was not.
    fn report_new_episodes(
        &self,
        key: &mut KeyContext,
        history: &mut History,
        tracker: &mut EpisodeTracker,
        old_present: &StreamState,
        now: Nanos,
    ) {
        let mut notices = Vec::new();
        let revoked = &mut history.details_mut().revoked_episodes;
        for (episode, clear) in tracker.resolve_episodes(&[], Some(now), revoked) {
            let is_active =
                old_present.is_raised(clear.index) && key.stream().is_raised(clear.index);
            notices.extend(describe_closed_episode(episode, clear, is_active));
        }
        for index in 0..key.network.alerts().len() {
            if key.stream().is_raised(index) && !old_present.is_raised(index) {
                notices.push(self.describe_change(key, tracker, index, now));
            }
        }
        push_notices(key, notices);
    }

    /// The notice that takes the alert at `index` to its present state.
    fn describe_change(
        &self,
        key: &mut KeyContext,
        tracker: &EpisodeTracker,
        index: usize,
        now: Nanos,
    ) -> Notice {
        let is_raised = key.stream().is_raised(index);
        let open_episode =
            tracker.open_episodes.iter().find(|episode| episode.raise.index == index);
        // The raise can come from an earlier slice of the sweep.
        let last_change = tracker.find_last_change(index).or(open_episode.map(|open| open.raise));
        let Some(change) = last_change.filter(|change| change.is_raised == is_raised) else {
            let level = alerts::measure_level(key, index);
            return Notice::Alert(AlertChange {
                index,
                is_raised,
                level,
                is_expired: false,
                time: now,
            });
        };
        if self.mode == ReplayMode::InOrder || (is_raised && open_episode.is_none()) {
            return Notice::Alert(change);
        }
        let blamed_nodes = open_episode.map_or(Vec::new(), |episode| episode.blamed_nodes.clone());
        Notice::LateAlert(change, RevealedEpisode { until: None, blamed_nodes })
    }
}

impl Sweep {
    /// Whether the rest of the old log is right for the edited log too.
    fn has_converged(&self, key: &KeyContext) -> bool {
        self.unwritten_alerts.is_empty() && key.stream().has_converged_with(&self.old, key.layout)
    }
}

fn find_next_edit(history: &History, start: LogPosition, end: LogPosition) -> Option<LogPosition> {
    history.edits(start..end).next().map(|(position, _)| position)
}

/// Continues a suspended sweep. The key holds the checkpoint at `cursor`, which is the old state.
fn resume_sweep(key: &mut KeyContext, cursor: ReplayCursor) -> (Sweep, Segment) {
    let ReplayCursor { position, state: mut old, open_episodes } = cursor;
    key.pass = Pass::Replay;
    reconcile_checkpoint(key);
    key.swap_stream(&mut old);
    reconcile_checkpoint(key);
    let tracker = EpisodeTracker::new(key.network, &old, key.stream(), open_episodes);
    let sweep = Sweep { old, tracker, unwritten_alerts: Vec::new(), position };
    (sweep, Segment::new(position, Some(key.stream())))
}

/// Reports the new episodes that are over, after a sweep that has left the present state as it was.
fn report_closed_episodes(
    key: &mut KeyContext,
    history: &mut History,
    tracker: &mut EpisodeTracker,
    upcoming: &[AlertChange],
) {
    recall_notices(key, tracker, false);
    let revoked = &mut history.details_mut().revoked_episodes;
    for (episode, clear) in tracker.resolve_episodes(upcoming, None, revoked) {
        let is_active = key.stream().is_raised(clear.index);
        let notices = &mut key.state_mut().details_mut().notices;
        // The raise of the active episode can still be recalled, so this one is complete before it.
        let open_index = notices.iter().rposition(|notice| {
            matches!(notice, Notice::LateAlert(change, RevealedEpisode { until: None, .. })
                if is_active && change.is_raised && change.index == clear.index)
        });
        let index = open_index.unwrap_or(notices.len());
        let omits_clear = is_active && open_index.is_none();
        notices.splice(index..index, describe_closed_episode(episode, clear, omits_clear));
    }
}

/// Calls [`EpisodeTracker::recall_notices`] on the key's notices.
fn recall_notices(
    key: &mut KeyContext,
    tracker: &mut EpisodeTracker,
    has_reached_present: bool,
) -> Vec<usize> {
    if key.state().details().notices.is_empty() {
        return Vec::new();
    }
    tracker.recall_notices(&mut key.state_mut().details_mut().notices, has_reached_present)
}

fn push_notices(key: &mut KeyContext, notices: Vec<Notice>) {
    if !notices.is_empty() {
        key.state_mut().details_mut().notices.extend(notices);
    }
}

/// Keeps the present of a live key in step with the machine's clock, after a retraction has moved its
/// clock back from `old_clock`. A key whose events were a replay goes on from its new clock.
fn rewind_arrival(key: &mut KeyContext, old_clock: Option<Nanos>) {
    /// A key whose last event arrived within this of its timestamp is not a replay.
    const MAX_LIVE_DELAY: Nanos = crate::network::HOUR;
    let arrived = key.state().arrived;
    if let Some((old_clock, clock)) = old_clock.zip(key.stream().clock)
        && key.network.reads_time()
        && arrived.saturating_sub(old_clock) < MAX_LIVE_DELAY
    {
        key.state_mut().arrived = arrived.saturating_sub(old_clock.saturating_sub(clock));
    }
}
