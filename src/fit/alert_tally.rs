//! One alert's record for one key, against the truth.

use crate::network::Nanos;

#[derive(Clone, Debug, Default)]
pub(super) struct AlertTally {
    pub is_raised: bool,
    /// The alert that stands has met its truth, or has met only the opposite.
    confirmed: bool,
    refuted: bool,
    /// When a run of the truth began and how many events it has had, if one is under way.
    episode: Option<(Option<Nanos>, u64)>,
    caught: bool,
    pub raised: u64,
    pub episodes: u64,
    pub false_alarms: u64,
    /// For each run that was caught, how long that took: in events, and in seconds if they have times.
    pub delays: Vec<(u64, Option<f64>)>,
}

impl AlertTally {
    pub fn change(&mut self, raised: bool) {
        (self.is_raised, self.confirmed, self.refuted) = (raised, false, false);
        self.raised += u64::from(raised);
    }

    /// Takes an event, after its changes. One that has no `truth` leaves the last as it is.
    pub fn step(&mut self, truth: Option<bool>, time: Option<Nanos>) {
        if let Some(truth) = truth {
            self.episodes += u64::from(truth && self.episode.is_none());
            (self.episode, self.caught) =
                (self.episode.or(Some((time, 0))).filter(|_| truth), self.caught && truth);
        }
        self.judge(truth.is_some(), time);
        self.episode.iter_mut().for_each(|(_, events)| *events += 1);
    }

    /// Sets the alert as it now stands against the truth, which may be `fresh`.
    pub fn judge(&mut self, fresh: bool, time: Option<Nanos>) {
        if let Some((start, events)) = self.episode.filter(|_| self.is_raised) {
            let seconds =
                time.zip(start).map(|(time, start)| time.saturating_sub(start) as f64 / 1e9);
            self.delays
                .extend((!std::mem::replace(&mut self.caught, true)).then_some((events, seconds)));
            // One that came early was not false after all.
            self.false_alarms -= u64::from(std::mem::take(&mut self.refuted));
            self.confirmed = true;
        } else if self.is_raised && fresh && !self.confirmed {
            self.false_alarms += u64::from(!std::mem::replace(&mut self.refuted, true));
        }
    }
}
