//! Applying edits to a key's log, at once if that is cheap and otherwise later.

use super::{backlog, present, reply, warm_up};
use crate::engine::context::KeyContext;
use crate::engine::counts::Observations;
use crate::engine::keys::Part;
use crate::engine::log::LogPosition;
use crate::engine::replay::{LateCase, Replay, ReplayMode};
use crate::engine::report::{Report, Update};
use crate::engine::step::{self, alerts, beliefs, dwell};
use crate::network::{Nanos, SECOND};

/// A replay of more entries than this is deferred, so that a backlog shares one.
const MAX_IMMEDIATE_STEPS: usize = 1024;
/// In a live engine, a deferred replay starts this long after its first edit, and a backlog ends
/// this long after its last event.
const REPLAY_DELAY: Nanos = SECOND / 2;

/// An edit: the new body of the entry at a position, or `None` to remove it.
pub type Edit = (LogPosition, Option<Box<[u8]>>);

/// What one line changes in a key's past.
pub struct Correction {
    pub mode: ReplayMode,
    pub edits: Vec<Edit>,
    /// The position of the event that the reply is about, if there is one.
    pub case_position: Option<LogPosition>,
    /// Whether the reply has that event's beliefs, in place of the present ones.
    pub reports_case_beliefs: bool,
    /// Observations that belong to no entry.
    pub observations: Observations,
}

impl Correction {
    pub fn new(mode: ReplayMode) -> Self {
        Self {
            mode,
            edits: Vec::new(),
            case_position: None,
            reports_case_beliefs: false,
            observations: Observations::default(),
        }
    }
}

/// Queues the edits of `correction`, and replays them unless that takes too long or earlier ones are
/// still pending. The caller sets the update's `seq`.
pub fn apply_correction(
    key: &mut KeyContext,
    correction: Correction,
    report: &mut Report,
) -> Update {
    let was_pending = key.state().is_pending();
    let old_clock = key.stream().clock;
    let due = key.settings.now.unwrap_or_default().saturating_add(REPLAY_DELAY);
    key.modify_history(|key, history| {
        for (position, body) in correction.edits {
            history.put_edit(position, body);
            key.mark_part(Part::Edit(position));
        }
    });
    let case = correction.case_position.map(|position| LateCase {
        position,
        report: correction.reports_case_beliefs.then_some(&mut *report),
        outcome: None,
        withdrawn_nodes: Vec::new(),
    });
    let max_steps = if was_pending { 0 } else { MAX_IMMEDIATE_STEPS };
    let mut replay = Replay::new(correction.mode, max_steps, case);
    replay.add_observations(key.network, &correction.observations);
    replay.run(key);

    if key.state().is_pending() {
        commit_replay(key, &mut replay, old_clock);
        if !was_pending {
            key.modify_history(|_, history| history.details_mut().replay_due = due);
        }
        return Update { pending: true, ..Update::default() };
    }

    let (mut replay, case) = replay.take_case();
    let (outcome, withdrawn_nodes) = case.map(|case| (case.outcome, case.withdrawn_nodes)).unzip();
    let outcome = outcome.flatten();
    present::advance_to_present(key);
    let beliefs = match outcome {
        Some(outcome) if correction.reports_case_beliefs => outcome.beliefs,
        _ => beliefs::report_beliefs(key, key.network.watched(), report),
    };
    commit_replay(key, &mut replay, old_clock);
    let estimates = reply::report_estimates(key, &replay.committed.list, report);

    let provisional = match correction.case_position {
        Some(position) if correction.mode != ReplayMode::InOrder => {
            backlog::take_provisional_notices(key, position)
        }
        _ => Vec::new(),
    };
    let update = Update {
        beliefs,
        estimates,
        surprise: outcome.and_then(|outcome| outcome.surprise),
        withdrawn: report.add_nodes(withdrawn_nodes.into_iter().flatten()),
        alerts: reply::report_alert_changes(key, report),
        messages: reply::report_messages(key, report),
        ..Update::default()
    };
    backlog::withhold_notices(key, provisional, due);
    if key.network.alerts_on_surprise {
        warm_up::review_observations(key, &replay.committed.list);
    }
    update
}

/// Adds what `replay` has found to the counts, and brings what follows from them up to date.
/// `old_clock` is the key's clock from before the replay.
pub fn commit_replay(key: &mut KeyContext, replay: &mut Replay, old_clock: Option<Nanos>) {
    replay.commit_counts(key);
    if key.stream().clock < old_clock {
        rewind_to_clock(key);
    }
    if key.network.alerts_on_rates && !key.state().is_pending() {
        let now = key.get_present();
        dwell::relax(key, now);
        alerts::evaluate_rate_alerts(key, now);
        if key.network.reads_time() {
            step::plan_timer(key, now);
        }
        present::record_trailing_output(key);
    }
    key.scratch.contradicted_alerts.clear();
}

/// After a retraction has moved a key's clock back, does the same for its horizon, its seals and the time
/// that its own rows decay from.
fn rewind_to_clock(key: &mut KeyContext) {
    let network = key.network;
    let clock = key.stream().clock.unwrap_or(Nanos::MIN);
    key.modify_history(|_, history| {
        let start = LogPosition::before(clock.saturating_sub(network.history));
        history.horizon = history.horizon.min(start).max(history.get_segment(0).start);
        let details = history.details_mut();
        for seal in &mut details.seals {
            seal.time = seal.time.min(clock);
        }
        if let Some(position) = &mut details.first_raw_position {
            *position = (*position).min(LogPosition::after(clock));
        }
        history.trim_details();
    });
    let rows = key.state().counts().iter();
    let rows: Vec<_> = rows
        .filter(|(row, _, gained_at)| network[row.0].timing().fades() && *gained_at > clock)
        .map(|(row, ..)| row)
        .collect();
    for row in rows {
        key.modify_row(row, |counts| counts.rewind_decay(&network[row.0], row, clock));
    }
    key.sync_tables();
}
