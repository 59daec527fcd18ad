//! Noticing that a rate has moved from its own past.
//!
//! It is the Shiryaev-Roberts procedure, mixed over a few odds ratios. For each, a sum holds the
//! likelihood ratio of a change at every earlier observation against none, at the rate that the past
//! predicts. With no change the sums grow by only what is added for each observation, which bounds how
//! often they reach 1 by chance. Once they have, a CUSUM looks for the way back.

const ODDS_RATIOS: [f64; 4] = [2.0, 4.0, 8.0, 20.0];

/// The most that is added to the sums for one expected hit, or for one block. Without this, a rate
/// near zero would raise an alarm by merely lasting.
const MOST_HAZARD: f64 = 0.002;

/// The way back is judged against at least this odds ratio, so that a false alarm clears.
const LEAST_CHANGE: f64 = 1.5;

/// Which changes of a rate are looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sought {
    pub up: bool,
    pub down: bool,
}

/// Hits, out of a total.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Tally {
    hits: f64,
    total: f64,
}

impl Tally {
    /// The posterior mean under Jeffreys' prior, kept from rounding to 1.
    fn rate(self) -> f64 {
        ((self.hits + 0.5) / (self.total + 1.0)).min(1.0 - 1e-15)
    }

    fn plus(self, other: Self, times: f64) -> Self {
        let total = (self.total + times * other.total).max(0.0);
        Self { hits: (self.hits + times * other.hits).clamp(0.0, total), total }
    }

    /// The logarithm of its likelihood with the odds of `rate` times `ratio`, over that with `rate`.
    fn evidence(self, rate: f64, ratio: f64) -> f64 {
        self.hits * ratio.ln() - self.total * (rate * (ratio - 1.0)).ln_1p()
    }
}

/// A change by one odds ratio: its sum, and the posterior means of what has come since and of when it was.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Hypothesis {
    sum: f64,
    since: Tally,
    time: f64,
}

/// A change that has been found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RateChange {
    /// The rate before it.
    pub from: f64,
    /// The rate since.
    pub to: f64,
    /// About how many observations have come since.
    pub observations: f64,
    /// About when it was, in seconds since the Unix epoch, or zero if events have no time.
    pub time: f64,
}

/// Puts weighted observations together by the period that they count.
///
/// "10 failed" and "990 succeeded" come apart, and neither means anything alone. A count of zero may
/// be left out, so whether hits go with the misses before them or after is learned from which fit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Periods {
    /// The period at hand, and a bit for each state that it has.
    open: Tally,
    had: u32,
    /// Hits that have no period yet.
    pending: f64,
    /// The last observation if it was of hits, and the last of misses.
    last: [f64; 2],
    /// The evidence that hits come last in their period.
    order: f64,
    /// Whether the last two periods expected about as many hits, so that the order hardly matters.
    is_steady: bool,
}

impl Periods {
    const HIT: u32 = 1 << 31;
    /// With this much evidence, the order is known.
    const SURE: f64 = 6.0;

    /// Whether its periods can be judged. That must not depend on their own hits, or it would bias the detector.
    fn is_clear(&self) -> bool {
        self.is_steady || self.order.abs() >= Self::SURE
    }

    fn close(&mut self, hits: f64) -> Tally {
        self.had = 0;
        std::mem::take(&mut self.open).plus(Tally { hits, total: hits }, 1.0)
    }

    /// Returns the periods that are now whole, which may be empty.
    fn hit(&mut self, weight: f64) -> [Tally; 2] {
        let earlier = match std::mem::take(&mut self.pending) {
            0.0 => Tally::default(),
            hits => self.close(hits),
        };
        (self.last[0], self.pending) =
            (weight, if self.order >= Self::SURE { 0.0 } else { weight });
        [earlier, if self.pending == 0.0 { self.close(weight) } else { Tally::default() }]
    }

    /// The same for misses of one of so many states, when `odds` are expected.
    fn miss(
        &mut self,
        (state, states): (usize, usize),
        weight: f64,
        odds: Option<f64>,
    ) -> [Tally; 2] {
        let ([hits, before], pending) =
            (std::mem::replace(&mut self.last, [0.0, weight]), std::mem::take(&mut self.pending));
        let apart = (weight - before).abs();
        let is_alike = apart <= weight.min(before) / 4.0;
        // Periods of one size never show their order, so the first guess comes to stand.
        if is_alike && self.order.abs() < Self::SURE {
            self.order += self.order.signum() / 2.0;
        }
        self.is_steady = is_alike || odds.is_some_and(|odds| odds * apart < 1.0);
        if let Some(odds) = odds.filter(|_| hits > 0.0 && !self.is_steady) {
            let misfit =
                |misses: f64| (hits - odds * misses).powi(2) / (hits + odds * misses + 1.0);
            self.order = (self.order + (misfit(weight) - misfit(before)).clamp(-2.0, 2.0))
                .clamp(-30.0, 30.0);
        }
        let (bit, moves_on) = (1 << (state % 31), if self.order > 0.0 { 0.0 } else { pending });
        let earlier = if pending > 0.0 || self.had & bit != 0 {
            self.close(pending - moves_on)
        } else {
            Tally::default()
        };
        self.open = self.open.plus(Tally { hits: moves_on, total: moves_on + weight }, 1.0);
        self.had |= bit | if moves_on > 0.0 { Self::HIT } else { 0 };
        [
            earlier,
            if self.had.count_ones() as usize == states {
                self.close(0.0)
            } else {
                Tally::default()
            },
        ]
    }
}

/// What is remembered of one key's rate.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detector {
    /// All that it has had or, while a change stands, all since then.
    past: Tally,
    /// Up and then down.
    hypotheses: [Hypothesis; 8],
    /// While a change stands: what came before it, its time, and as `sum` the evidence for the way back.
    standing: Option<Hypothesis>,
    /// Only once it has had a weight other than 1.
    periods: Option<Periods>,
}

impl Detector {
    /// Takes an observation of one of so many states, which is a hit or not.
    pub fn observe(&mut self, state: (usize, usize), is_hit: bool, weight: f64, setting: Setting) {
        if self.periods.is_none() && weight == 1.0 {
            return self.judge(Tally { hits: f64::from(is_hit), total: 1.0 }, setting);
        }
        let hits_came_first =
            if self.past.total > 0.0 { self.past.hits == self.past.total } else { is_hit };
        let first =
            Periods { order: if hits_came_first { -1.0 } else { 1.0 }, ..Periods::default() };
        let (periods, rate) = (self.periods.get_or_insert(first), self.past.rate());
        let odds = (self.past.total > 0.0).then(|| rate / (1.0 - rate));
        let was_clear = periods.is_clear();
        // When the order is first taken to be the other, one count of hits has lost its period.
        let is_stray = periods.open.total == 0.0
            && if is_hit {
                periods.last[0] == 0.0 && periods.last[1] > 0.0
            } else {
                periods.pending > 0.0
            };
        let whole = if is_hit { periods.hit(weight) } else { periods.miss(state, weight, odds) };
        let is_in_doubt = (is_stray && periods.order > 0.0) || !(was_clear && periods.is_clear());
        for period in whole.into_iter().filter(|period| period.total > 0.0) {
            match is_in_doubt {
                true => self.past = self.past.plus(period, 1.0),
                false => self.judge(period, setting),
            }
        }
    }

    fn judge(&mut self, new: Tally, setting: Setting) {
        let past = self.past;
        self.past = past.plus(new, 1.0);
        match self.standing {
            None => self.look_for_change(past, new, setting),
            Some(standing) => self.look_for_return(standing, past, new, setting),
        }
    }

    fn look_for_change(
        &mut self,
        past: Tally,
        new: Tally,
        Setting { sought, false_alarm_every, time }: Setting,
    ) {
        let (rate, half) = (past.rate(), ODDS_RATIOS.len());
        let chosen = if sought.up { 0 } else { half }..if sought.down { 2 * half } else { half };
        let hazard = (new.total * false_alarm_every.recip().min(MOST_HAZARD * rate * (1.0 - rate)))
            .min(MOST_HAZARD);
        let hazard = hazard / chosen.len() as f64;
        // A block cannot tell more than the past that it is compared with does.
        let tempered = Tally::default()
            .plus(new, if new.total > 1.0 { past.total / (past.total + new.total) } else { 1.0 });
        let (mut sums, mut best) = (0.0, Hypothesis::default());
        for (index, hypothesis) in
            self.hypotheses.iter_mut().enumerate().take(chosen.end).skip(chosen.start)
        {
            let ratio =
                if index < half { ODDS_RATIOS[index] } else { ODDS_RATIOS[index - half].recip() };
            let likelihood = match (new.total == 1.0, new.hits) {
                (true, 0.0 | 1.0) => {
                    (1.0 + new.hits * (ratio - 1.0)) / (1.0 + rate * (ratio - 1.0))
                }
                _ => tempered.evidence(rate, ratio).clamp(-200.0, 200.0).exp(),
            };
            let kept = hypothesis.sum / (hypothesis.sum + hazard).max(f64::MIN_POSITIVE);
            *hypothesis = Hypothesis {
                sum: ((hypothesis.sum + hazard) * likelihood).min(1e100),
                since: new.plus(hypothesis.since, kept),
                time: time + kept * (hypothesis.time - time),
            };
            sums += hypothesis.sum;
            if hypothesis.sum > best.sum && (index < half) == (new.hits > rate * new.total) {
                best = *hypothesis;
            }
        }
        if sums >= 1.0 && best.sum >= 0.1 * sums {
            // A jump far beyond the odds ratios leaves them vague about when it came.
            let own_evidence = |tally: Tally| {
                tally.evidence(rate, tally.rate() / (1.0 - tally.rate()) * (1.0 - rate) / rate)
            };
            if new.total > 1.0 && own_evidence(new) > own_evidence(best.since) {
                (best.since, best.time) = (new, time);
            }
            self.standing = Some(Hypothesis {
                sum: 0.0,
                since: self.past.plus(best.since, -1.0),
                time: best.time,
            });
            (self.past, self.hypotheses) = (best.since, Default::default());
        }
    }

    fn look_for_return(&mut self, standing: Hypothesis, past: Tally, new: Tally, setting: Setting) {
        let (before, odds) = (standing.since.rate(), |rate: f64| rate / (1.0 - rate));
        let ratio = odds(past.rate()) / odds(before);
        let is_up = setting.sought.up && (!setting.sought.down || ratio > 1.0);
        let ratio = if is_up { ratio.max(LEAST_CHANGE) } else { ratio.min(LEAST_CHANGE.recip()) };
        let sum = (standing.sum - new.evidence(before, ratio)).max(0.0);
        self.standing = Some(Hypothesis { sum, ..standing });
        if sum > (setting.false_alarm_every / 10.0).ln() {
            (self.past, self.standing) = (standing.since, None);
        }
    }

    /// The change that stands, if any.
    pub fn change(&self) -> Option<RateChange> {
        let Hypothesis { since: before, time, .. } = self.standing?;
        Some(RateChange {
            from: before.rate(),
            to: self.rate(),
            observations: self.past.total.round(),
            time,
        })
    }

    /// The rate since that change, or else throughout.
    pub fn rate(&self) -> f64 {
        if self.standing.is_some() {
            self.past.hits / self.past.total.max(1e-100)
        } else {
            self.past.rate()
        }
    }

    /// Takes the rate since the change as the usual one.
    pub fn accept(&mut self) {
        self.standing = None;
    }

    /// All of it, as it is stored. What is absent starts with −1.
    pub fn numbers(&self) -> Vec<f64> {
        let flat = |h: &Hypothesis| [h.sum, h.since.hits, h.since.total, h.time];
        let first = [
            [0.0, self.past.hits, self.past.total, 0.0],
            self.standing.as_ref().map_or([-1.0, 0.0, 0.0, 0.0], flat),
        ];
        let periods = self.periods.map(|Periods { open, had, pending, last, order, is_steady }| {
            [
                open.hits,
                open.total,
                had.into(),
                pending,
                last[0],
                last[1],
                order + 30.0,
                is_steady.into(),
            ]
        });
        first
            .into_iter()
            .chain(self.hypotheses.iter().map(flat))
            .flatten()
            .chain(periods.into_iter().flatten())
            .collect()
    }

    /// The same back, if it could be one.
    pub fn from_numbers(numbers: &[f64]) -> Option<Self> {
        let (parts, rest) = numbers.split_at_checked(40)?;
        let parts = parts.as_chunks().0.iter().map(|&[sum, hits, total, time]| {
            let is_sound = (0.0..=total).contains(&hits)
                && total < 1e100
                && (-1.0..=1e100).contains(&sum)
                && time.abs() < 1e12;
            is_sound.then_some(Hypothesis { sum, since: Tally { hits, total }, time })
        });
        let [past, standing, hypotheses @ ..] =
            <[_; 10]>::try_from(parts.collect::<Option<Vec<_>>>()?).ok()?;
        let periods = match *rest {
            [] => None,
            [hits, total, had, pending, last_hits, last_misses, order, steady]
                if rest.iter().all(|x| (0.0..1e100).contains(x)) =>
            {
                Some(Periods {
                    open: Tally { hits, total },
                    had: had as u32,
                    pending,
                    last: [last_hits, last_misses],
                    order: order - 30.0,
                    is_steady: steady > 0.0,
                })
            }
            _ => return None,
        };
        let standing = Some(standing).filter(|standing| standing.sum >= 0.0);
        hypotheses.iter().all(|hypothesis| hypothesis.sum >= 0.0).then_some(Self {
            past: past.since,
            hypotheses,
            standing,
            periods,
        })
    }
}

/// What a detector is told with each observation.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub sought: Sought,
    /// At least so many observations go by, on average, before a false alarm.
    pub false_alarm_every: f64,
    /// In seconds since the Unix epoch.
    pub time: f64,
}
