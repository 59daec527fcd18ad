//! Which alert episodes a correction reveals.
//!
//! An *episode* lasts from an alert's raise to its clearing. Every episode in the log has been
//! reported, or waits in the key's notices. One that the edited log has is new only if it overlaps none of those, and none that an
//! earlier correction has revoked. So a backlog that extends a fault event by event reports it once.

use itertools::Itertools;

use crate::engine::keys::{Notice, RevealedEpisode};
use crate::engine::log::{AlertChange, OpenEpisode, RevokedEpisode};
use crate::engine::state::StreamState;
use crate::engine::step::alerts::is_on_rate;
use crate::network::{Nanos, Network, NodeId};

/// A key keeps only its latest revoked episodes.
const MAX_REVOKED_EPISODES: usize = 32;

/// The alert changes of one step.
#[derive(Clone, Copy)]
pub struct StepChanges<'a> {
    /// As the old log has them.
    pub logged: &'a [AlertChange],
    /// As the old log gives them under the present tables, or `None` unless both logs have the entry.
    pub old: Option<&'a [AlertChange]>,
    /// As the edited log gives them.
    pub new: &'a [AlertChange],
}

/// One episode, with both ends included.
struct Episode {
    start: Nanos,
    /// `None` if it is still open.
    clear: Option<AlertChange>,
    /// `None` if it is known to have been reported.
    unreported: Option<OpenEpisode>,
}

impl Episode {
    fn get_end(&self) -> Nanos {
        self.clear.map_or(Nanos::MAX, |clear| clear.time)
    }
}

/// Whether the period from `start` to `end` overlaps one of `episodes`, which are sorted and disjoint.
fn overlaps_any(episodes: &[Episode], start: Nanos, end: Nanos) -> bool {
    let index = episodes.partition_point(|episode| episode.get_end() < start);
    episodes.get(index).is_some_and(|episode| episode.start <= end)
}

/// The alert changes of one sweep, in the old log and in the edited one.
#[derive(Debug)]
pub struct EpisodeTracker {
    start_time: Nanos,
    /// By alert, whether the old log and the edited log have it raised at `start_time`.
    logged_at_start: Vec<bool>,
    edited_at_start: Vec<bool>,
    /// By alert, whether the two logs now disagree on its state.
    differs: Vec<bool>,
    logged: Vec<AlertChange>,
    edited: Vec<(AlertChange, Vec<NodeId>)>,
    /// The alert index and the start of each logged episode that has not been reported.
    recalled: Vec<(usize, Nanos)>,
    /// The episodes of the edited log that are open and not reported, at the start or once resolved.
    pub open_episodes: Vec<OpenEpisode>,
}

impl EpisodeTracker {
    pub fn new(
        network: &Network,
        old: &StreamState,
        new: &StreamState,
        open_episodes: Vec<OpenEpisode>,
    ) -> Self {
        let indices = 0..network.alerts().len();
        Self {
            start_time: old.clock.unwrap_or(Nanos::MIN),
            logged_at_start: indices.clone().map(|index| old.is_raised(index)).collect(),
            edited_at_start: indices.clone().map(|index| new.is_raised(index)).collect(),
            differs: indices.map(|index| old.is_raised(index) != new.is_raised(index)).collect(),
            logged: Vec::new(),
            edited: Vec::new(),
            recalled: Vec::new(),
            open_episodes,
        }
    }

    /// Records a step, and returns the changes that the edited log gets for it, oldest first.
    /// `find_blamed` gives the responsible nodes of a change.
    ///
    /// Where the correction makes no difference to an alert, the logged changes stay. So what the
    /// tables have learned since neither invents nor erases an episode.
    pub fn merge_step(
        &mut self,
        network: &Network,
        changes: StepChanges,
        mut find_blamed: impl FnMut(&AlertChange) -> Vec<NodeId>,
    ) -> Vec<AlertChange> {
        let mut merged = Vec::new();
        for index in changes.logged.iter().chain(changes.new).map(|change| change.index).unique() {
            let logged = select_alert(changes.logged, index);
            let new = select_alert(changes.new, index);
            if is_on_rate(&network.alerts()[index]) {
                merged.extend(logged);
                continue;
            }
            let is_unaffected = !self.differs[index]
                && changes.old.is_some_and(|old| are_simultaneous(&select_alert(old, index), &new));
            let keeps_logged = is_unaffected && !are_simultaneous(&logged, &new);
            let chosen = if keeps_logged { &logged } else { &new };
            self.differs[index] ^= (logged.len() + chosen.len()) % 2 == 1;
            self.logged.extend(&logged);
            for change in chosen {
                let blamed = if is_unaffected { Vec::new() } else { find_blamed(change) };
                self.edited.push((*change, blamed));
            }
            merged.extend(chosen);
        }
        merged.sort_by_key(|change| change.time);
        merged
    }

    /// Removes from `notices` the episodes that the sweep has covered from start to end. They count as
    /// never reported, so the edited log's take their place. An open one ends at the present, if the
    /// sweep `has_reached_present`. Returns the alert indices of those.
    pub fn recall_notices(
        &mut self,
        notices: &mut Vec<Notice>,
        has_reached_present: bool,
    ) -> Vec<usize> {
        let mut open_indices = Vec::new();
        let mut has_recalled_raise = false;
        notices.retain(|notice| {
            let follows_recalled_raise = std::mem::take(&mut has_recalled_raise);
            let Notice::LateAlert(change, episode) = notice else { return true };
            if !change.is_raised {
                return !(follows_recalled_raise && episode.until.is_some());
            }
            let mut logged = self.logged.iter().filter(|logged| logged.index == change.index);
            let has_raise = logged.any(|logged| logged.is_raised && logged.time == change.time);
            let end = logged.next().map(|clear| clear.time);
            if !has_raise || end != episode.until || (end.is_none() && !has_reached_present) {
                return true;
            }
            self.recalled.push((change.index, change.time));
            match end {
                Some(_) => has_recalled_raise = true,
                None => open_indices.push(change.index),
            }
            false
        });
        open_indices
    }

    /// The last change of the alert at `index` in the edited log.
    pub fn find_last_change(&self, index: usize) -> Option<AlertChange> {
        self.edited.iter().map(|(change, _)| *change).rfind(|change| change.index == index)
    }

    /// Ends the sweep. Returns the new episodes that are over, each with its clearing, and leaves
    /// those that are open in [`open_episodes`](Self::open_episodes).
    ///
    /// `upcoming` has the logged changes that the sweep stopped before. `present` is the key's present
    /// if the sweep has reached it. Logged episodes that are gone are added to `revoked`.
    pub fn resolve_episodes(
        &mut self,
        upcoming: &[AlertChange],
        present: Option<Nanos>,
        revoked: &mut Vec<RevokedEpisode>,
    ) -> Vec<(OpenEpisode, AlertChange)> {
        let mut closed = Vec::new();
        let carried = std::mem::take(&mut self.open_episodes);
        let changed = self.logged.iter().chain(self.edited.iter().map(|(change, _)| change));
        let changed = changed.chain(carried.iter().map(|episode| &episode.raise));
        let indices: Vec<_> = changed.map(|change| change.index).unique().collect();
        for index in indices {
            let carried = carried.iter().find(|episode| episode.raise.index == index);
            let edited = self.list_edited_episodes(index, carried);
            let logged = self.list_logged_episodes(index, upcoming);
            for episode in edited.iter() {
                let Some(unreported) = episode.unreported.clone() else { continue };
                let was_revoked = revoked.iter().any(|old| {
                    old.index == index && old.start <= episode.get_end() && episode.start <= old.end
                });
                if was_revoked || overlaps_any(&logged, episode.start, episode.get_end()) {
                    continue;
                }
                match episode.clear {
                    Some(clear) => closed.push((unreported, clear)),
                    None => self.open_episodes.push(unreported),
                }
            }
            for episode in self.list_logged_episodes(index, &[]) {
                if let Some(end) = episode.clear.map(|clear| clear.time).or(present)
                    && !overlaps_any(&edited, episode.start, episode.get_end())
                {
                    revoked.push(RevokedEpisode { index, start: episode.start, end });
                }
            }
        }
        revoked.drain(..revoked.len().saturating_sub(MAX_REVOKED_EPISODES));
        closed.sort_by_key(|(episode, _)| episode.raise.time);
        closed
    }

    fn list_logged_episodes(&self, index: usize, upcoming: &[AlertChange]) -> Vec<Episode> {
        let first = Episode { start: self.start_time, clear: None, unreported: None };
        let changes = self.logged.iter().chain(upcoming).filter(|change| change.index == index);
        let mut episodes = pair_changes(
            self.logged_at_start[index].then_some(first),
            changes.map(|change| (*change, &[][..])),
        );
        episodes.retain(|episode| !self.recalled.contains(&(index, episode.start)));
        episodes
    }

    fn list_edited_episodes(&self, index: usize, carried: Option<&OpenEpisode>) -> Vec<Episode> {
        let start = carried.map_or(self.start_time, |episode| episode.raise.time);
        let first = Episode { start, clear: None, unreported: carried.cloned() };
        let changes = self.edited.iter().filter(|(change, _)| change.index == index);
        let changes = changes.map(|(change, blamed)| (*change, &blamed[..]));
        pair_changes(self.edited_at_start[index].then_some(first), changes)
    }
}

fn select_alert(changes: &[AlertChange], index: usize) -> Vec<AlertChange> {
    changes.iter().filter(|change| change.index == index).copied().collect()
}

/// Whether two lists raise and clear an alert at the same times.
fn are_simultaneous(a: &[AlertChange], b: &[AlertChange]) -> bool {
    let describe = |change: &AlertChange| (change.is_raised, change.time);
    a.iter().map(describe).eq(b.iter().map(describe))
}

/// Turns one alert's changes into episodes. `first` is the one that is open before them, if any.
fn pair_changes<'a>(
    first: Option<Episode>,
    changes: impl Iterator<Item = (AlertChange, &'a [NodeId])>,
) -> Vec<Episode> {
    let mut episodes: Vec<_> = first.into_iter().collect();
    for (change, blamed) in changes {
        match episodes.last_mut().filter(|episode| episode.clear.is_none()) {
            Some(open) if !change.is_raised => open.clear = Some(change),
            None if change.is_raised => {
                let unreported = Some(OpenEpisode { raise: change, blamed_nodes: blamed.to_vec() });
                episodes.push(Episode { start: change.time, clear: None, unreported });
            }
            _ => {}
        }
    }
    episodes
}

/// The notices for a new episode that is over.
///
/// Its clearing is left out while a later episode `is_active`, so that a client which follows raises
/// and clearings always ends at the present state.
pub fn describe_closed_episode(
    episode: OpenEpisode,
    clear: AlertChange,
    is_active: bool,
) -> Vec<Notice> {
    let until = Some(clear.time);
    let blamed_nodes = episode.blamed_nodes;
    let mut notices =
        vec![Notice::LateAlert(episode.raise, RevealedEpisode { until, blamed_nodes })];
    if !is_active {
        notices.push(Notice::LateAlert(clear, RevealedEpisode { until, blamed_nodes: Vec::new() }));
    }
    notices
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::state::KeyLayout;

    fn build_changes(times: &[Nanos]) -> Vec<AlertChange> {
        let build = |(number, &time): (usize, &Nanos)| AlertChange {
            index: 0,
            is_raised: number % 2 == 0,
            level: 1.0,
            is_expired: false,
            time,
        };
        times.iter().enumerate().map(build).collect()
    }

    /// The start of each new episode, if the alert changes at the `logged` and the `edited` times.
    fn find_new_starts(
        logged: &[Nanos],
        edited: &[Nanos],
        revoked: &mut Vec<RevokedEpisode>,
    ) -> Vec<Nanos> {
        let model =
            "nodes.c.states = ['h', 't']\nalerts.a = { node = 'c', state = 'h', raise = 0.9 }";
        let network = crate::formats::parse(model).unwrap();
        let state = StreamState::new(&KeyLayout::new(&network));
        let mut tracker = EpisodeTracker::new(&network, &state, &state, Vec::new());
        let logged = build_changes(logged);
        let changes = StepChanges { logged: &logged, old: None, new: &build_changes(edited) };
        tracker.merge_step(&network, changes, |_| Vec::new());
        let closed = tracker.resolve_episodes(&[], Some(100), revoked);
        let episodes = closed.iter().map(|(episode, _)| episode).chain(&tracker.open_episodes);
        episodes.map(|episode| episode.raise.time).collect()
    }

    #[test]
    fn only_an_episode_that_overlaps_no_logged_one_is_new() {
        let revoked = &mut Vec::new();
        assert_eq!(find_new_starts(&[20, 30], &[5, 8, 15, 25, 28, 40, 50], revoked), [5, 50]);
        assert!(revoked.is_empty());
    }

    #[test]
    fn a_revoked_episode_is_not_reported_again() {
        let revoked = &mut Vec::new();
        assert_eq!(find_new_starts(&[20, 30], &[], revoked), [0; 0]);
        assert_eq!(find_new_starts(&[], &[25, 35, 40, 45], revoked), [40]);
    }
}
