//! The machine's time, and the work that no line asks for.

use std::time::Duration;

use super::engine::Engine;
use crate::engine::keys::KeyId;
use crate::engine::process::{pending, retention};
use crate::engine::report::{Report, Update};
use crate::network::{DAY, HOUR, Nanos};
use crate::text::Name;

/// Which pending replays must run before a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dependency {
    /// An event of this timestamp needs its key's, unless it is late.
    Event(Option<Nanos>),
    /// It needs its key's.
    Key,
    /// It needs its key's or, if the model learns across keys, all.
    Counts,
    /// It needs all.
    Fleet,
}

impl Engine {
    /// Tells the engine the time since the Unix epoch, at which later events arrive. Until then, a
    /// model with a duration believes every event's `time`, and rejects an event that has none.
    pub fn set_time(&mut self, now: Duration) {
        let now = now.as_nanos().try_into().unwrap_or(Nanos::MAX);
        self.store.settings.now = Some(now);
        if self.get_next_heartbeat().is_some_and(|due| due < now) {
            self.store.fleet.listening.until = now;
        }
    }

    /// The time that [`set_time`](Self::set_time) last gave.
    pub(crate) fn get_time(&self) -> Option<Nanos> {
        self.store.settings.now
    }

    /// When the stored state must next be told that the engine is running, so that `count_per` can
    /// tell a quiet period from an outage.
    fn get_next_heartbeat(&self) -> Option<Nanos> {
        let is_kept = self.store.fleet.changes.is_some() && self.store.network.count_per.is_some();
        is_kept.then(|| self.store.fleet.listening.until.saturating_add(HOUR))
    }

    /// Notes that stored state is taken up again, after what may have been an outage.
    pub(crate) fn resume_listening(&mut self) {
        let store = &mut self.store;
        let Some(now) = store.network.count_per.and(store.settings.now) else { return };
        let arrivals = store.keys.ids(0).map(|id| store.keys[id].get_arrival_time());
        if now.saturating_sub(arrivals.fold(store.fleet.listening.until, Nanos::max)) > DAY {
            store.fleet.listening.resumed = now;
        }
    }

    /// Lets every key's present run on with the time that [`set_time`](Self::set_time) gives.
    pub fn go_live(&mut self) {
        self.store.start_timers();
    }

    /// The time since the Unix epoch after which [`tick`](Self::tick) may have something to do.
    pub fn next_tick(&self) -> Option<Nanos> {
        if !self.store.settings.is_live {
            return None;
        }
        let first_timer = self.store.timers.first().map(|(due, _)| due);
        first_timer.into_iter().chain(self.get_next_heartbeat()).min()
    }

    /// In a live engine, the update of one key that has changed with no event, if there is one.
    ///
    /// It also runs deferred replays, one slice of a few milliseconds in each call. So `None` does not
    /// mean that nothing is due: [`next_tick`](Self::next_tick) tells that.
    pub fn tick(&mut self, report: &mut Report) -> Option<(Option<Name>, Update)> {
        let fired = pending::fire_due_key(&mut self.store, report);
        retention::enforce_history_limit(&mut self.store);
        fired.map(|(id, update)| (self.store.keys.get_name(id).map(Name::from), update))
    }

    /// Runs every deferred replay, and gives the update of the next key from `cursor` for which that
    /// has revealed alerts. `cursor` starts at zero, and is moved past the key.
    ///
    /// Those alerts otherwise come with the key's next update, so call this when a stream ends.
    pub fn report_revealed_alerts(
        &mut self,
        cursor: &mut u32,
        report: &mut Report,
    ) -> Option<(Option<Name>, Update)> {
        let (id, update) = pending::report_revealed_alerts(&mut self.store, cursor, report)?;
        Some((self.store.keys.get_name(id).map(Name::from), update))
    }

    #[inline]
    pub(crate) fn has_pending_replays(&self) -> bool {
        !self.store.fleet.pending_keys.is_empty()
    }

    /// Whether a request about `key` would first have to run a pending replay.
    pub(crate) fn is_blocked(&self, key: Option<&str>, dependency: Dependency) -> bool {
        self.find_blocking_key(key, dependency).is_some()
    }

    /// Runs one slice of such a replay, and returns whether there was one. A caller that serves others
    /// does this in turns, since the request itself would run all of it at once.
    pub(crate) fn run_blocking_slice(&mut self, key: Option<&str>, dependency: Dependency) -> bool {
        let Some(id) = self.find_blocking_key(key, dependency) else { return false };
        pending::run_replay_slice(&mut self.store, id);
        true
    }

    fn find_blocking_key(&self, key: Option<&str>, dependency: Dependency) -> Option<KeyId> {
        let store = &self.store;
        let own = || store.keys.find(key).filter(|&id| store.keys[id].is_pending());
        match dependency {
            Dependency::Event(time) => {
                own().filter(|&id| time.is_none() || time >= store.keys[id].stream.clock)
            }
            Dependency::Key => own(),
            Dependency::Counts => pending::find_blocking_key(store, key),
            Dependency::Fleet => store.fleet.pending_keys.first().copied(),
        }
    }
}
