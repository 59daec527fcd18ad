//! What time does, found by looking at every moment at which anything could happen.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Joint, Key, Known, Oracle};
use crate::support::generate::{HalfLife, Reading};

#[derive(Clone, Default)]
pub struct Timeline {
    clock: Option<f64>,
    counted_to: f64,
    read_at: BTreeMap<usize, f64>,
    /// The labels that stand, when counting by time.
    labels: BTreeMap<usize, usize>,
    /// With `dwell`: what the last event was given, and what it left.
    prior: Option<Vec<f64>>,
    belief: Option<Vec<f64>>,
    /// By alert: since when its level has been high, and whether it is raised.
    alerts: BTreeMap<usize, (f64, bool)>,
}

impl Oracle {
    fn timeline(&mut self, key: Key) -> &mut Timeline {
        self.timelines.entry(key).or_default()
    }

    pub(super) fn look_at_clock(&mut self, key: Key) {
        let Timeline { clock, prior, .. } = self.timeline(key).clone();
        (self.now, self.carried) = (clock.unwrap_or(f64::MIN), prior);
    }

    pub(super) fn clear_timeline(&mut self, key: Key) {
        let timeline = self.timeline(key);
        (timeline.labels, timeline.prior, timeline.belief) = Default::default();
        self.carried = None;
    }

    /// Passes the time up to an event, and notes when its values came.
    pub(super) fn start_event(
        &mut self,
        key: Key,
        given: &[(usize, Option<Reading>)],
        time: f64,
        only_labels: bool,
    ) {
        let now = self.now.max(time);
        while let Some(moment) = self.next_moment(key).filter(|&moment| moment < now) {
            self.reach(key, moment);
            self.carried = self.relaxed(key);
            let readings = if self.carried.is_some() { Known::new() } else { self.standing(key) };
            self.step_alerts(key, &self.joint(key, &readings));
        }
        self.reach(key, now);
        self.credit(key);
        self.carried =
            if only_labels { self.timeline(key).prior.clone() } else { self.relaxed(key) };
        for (node, reading) in given {
            let stands = self.model.nodes[*node].label && self.model.count_per.is_some();
            let timeline = self.timeline(key);
            timeline.read_at.insert(*node, now);
            match reading {
                Some(Reading::State(state)) if stands => timeline.labels.insert(*node, *state),
                _ => timeline.labels.remove(node),
            };
        }
        self.timeline(key).clock = Some(now);
    }

    fn deadlines(&self, key: Key) -> Vec<(usize, f64)> {
        let (timeline, standing) = (&self.timelines[&key], self.standing(key));
        let deadline = |&node: &usize| {
            Some((node, timeline.read_at[&node] + f64::from(self.model.nodes[node].ttl?)))
        };
        standing.keys().chain(timeline.labels.keys()).filter_map(deadline).collect()
    }

    /// The next expiry, end of a hold, or step of a belief that is relaxing.
    fn next_moment(&self, key: Key) -> Option<f64> {
        let timeline = &self.timelines[&key];
        let mut moments = Vec::from_iter(self.deadlines(key).into_iter().map(|(_, at)| at));
        for (&alert, &(since, _)) in timeline.alerts.iter().filter(|(_, (_, raised))| !raised) {
            moments.push(since + f64::from(self.model.alerts[alert].hold?));
        }
        if let Some(dwell) = self.model.dwell.filter(|_| timeline.belief.is_some()).map(f64::from) {
            let kept = ((timeline.clock? - self.now) / dwell).exp();
            moments.extend(
                (kept > 1e-3)
                    .then_some(timeline.clock? - dwell * (kept - 0.05).max(kept / 2.0).ln()),
            );
        }
        moments.into_iter().filter(|&moment| moment > self.now).reduce(f64::min)
    }

    /// Moves to a moment, and drops what expires at it.
    fn reach(&mut self, key: Key, moment: f64) {
        self.now = moment;
        for (node, _) in self.deadlines(key).into_iter().filter(|(_, at)| *at <= moment) {
            self.credit(key);
            self.readings.entry(key).or_default().remove(&node);
            self.timeline(key).labels.remove(&node);
        }
    }

    /// When counting by time, counts every known family up to now.
    fn credit(&mut self, key: Key) {
        let Timeline { clock, counted_to, labels: mut known, .. } = self.timeline(key).clone();
        let Some((unit, clock)) = self.model.count_per.zip(clock) else { return };
        let elapsed = self.now - clock.max(counted_to);
        self.timeline(key).counted_to = self.now;
        for (node, (reading, _)) in self.standing(key) {
            if let Reading::State(state) = reading {
                known.insert(node, state);
            }
        }
        let world =
            Vec::from_iter((0..self.model.nodes.len()).map(|n| *known.get(&n).unwrap_or(&0)));
        for (&node, &state) in known.iter().filter(|_| elapsed > 0.0) {
            let (spec, row) = (&self.model.nodes[node], self.row(node, &world));
            let is_known = spec.parents.iter().all(|parent| known.contains_key(parent));
            if spec.strength.is_some() && is_known && spec.rows[row][state] > 0.0 {
                let mut gains = vec![0.0; spec.width];
                gains[state] = elapsed / f64::from(unit);
                self.gain_over(key, node, row, &gains, elapsed);
            }
        }
    }

    /// A row's data as it is now.
    pub(super) fn faded(&self, key: Key, node: usize, row: usize) -> Vec<f64> {
        let Some((data, at)) = self.data.get(&self.slot(key, node, row)) else {
            return vec![0.0; self.model.nodes[node].width];
        };
        let worth = match self.model.nodes[node].half_life {
            Some(HalfLife::Time(half)) => 0.5f64.powf((self.now - at).max(0.0) / f64::from(half)),
            _ => 1.0,
        };
        data.iter().map(|count| count * worth).collect()
    }

    pub(super) fn gain(&mut self, key: Key, node: usize, row: usize, gains: &[f64]) {
        self.gain_over(key, node, row, gains, 0.0);
    }

    /// Gains that came evenly while some time `lasted`, each part fading from when it came.
    fn gain_over(&mut self, key: Key, node: usize, row: usize, gains: &[f64], lasted: f64) {
        let halvings = match self.model.nodes[node].half_life {
            Some(HalfLife::Weight(half)) if lasted > 0.0 => gains.iter().sum::<f64>() / half,
            Some(HalfLife::Time(half)) => lasted / f64::from(half),
            _ => 0.0,
        };
        // Simpson's rule.
        let weight =
            |step: u32| if step.is_multiple_of(4000) { 1.0 } else { f64::from(2 + 2 * (step % 2)) };
        let part = |step| weight(step) * 0.5f64.powf(halvings * f64::from(step) / 4000.0);
        let share = if halvings > 0.0 { (0..=4000).map(part).sum::<f64>() / 12_000.0 } else { 1.0 };
        let worth = match self.model.nodes[node].half_life {
            Some(HalfLife::Weight(half)) => 0.5f64.powf(gains.iter().sum::<f64>() / half),
            _ => 1.0,
        };
        let (slot, old) = (self.slot(key, node, row), self.faded(key, node, row));
        // Another key may have taken a shared row to a later time.
        let share = match (self.model.nodes[node].half_life, self.data.get(&slot)) {
            (Some(HalfLife::Time(half)), Some((_, at))) => {
                share * 0.5f64.powf((at - self.now).max(0.0) / f64::from(half))
            }
            _ => share,
        };
        let data =
            old.iter().zip(gains).map(|(count, gain)| count * worth + gain * share).collect();
        let at = self.data.get(&slot).map_or(self.now, |(_, at)| at.max(self.now));
        self.data.insert(slot, (data, at));
        self.gained.push((node, row));
    }

    /// The prior that an event would now be given, if the last one left a belief.
    fn relaxed(&self, key: Key) -> Option<Vec<f64>> {
        let Timeline { clock, belief, .. } = &self.timelines[&key];
        let kept = (-(self.now - (*clock)?).max(1e-3) / f64::from(self.model.dwell?)).exp();
        let pairs = belief.as_ref()?.iter().zip(self.estimate(key, 0, 0));
        Some(pairs.map(|(belief, row)| kept * belief + (1.0 - kept) * row).collect())
    }

    pub(super) fn carry_out(&mut self, key: Key, known: &Known) {
        let belief = self.model.dwell.map(|_| self.marginal(&self.joint(key, known), 0));
        let prior = self.carried.clone();
        let timeline = self.timeline(key);
        (timeline.prior, timeline.belief) = (prior, belief);
    }

    pub(super) fn step_alerts(&mut self, key: Key, joint: &Joint) {
        let (now, is_fed) = (self.now, self.timeline(key).clock.is_some());
        for (index, alert) in self.model.alerts.clone().into_iter().enumerate().filter(|_| is_fed) {
            let level = self.marginal(joint, alert.node)[0];
            let states = &mut self.timeline(key).alerts;
            let (since, was) = states.remove(&index).unwrap_or((now, false));
            let is_high = level >= if was { 0.8 * alert.raise } else { alert.raise };
            let is = is_high && (was || now >= since + f64::from(alert.hold.unwrap_or(0)));
            states.extend(is_high.then_some((index, (since, is))));
            let state = if is { "raised" } else { "cleared" };
            let change = json!({"name": format!("a{index}"), "state": state, "level": level});
            self.changes.extend((is != was).then_some(change));
        }
    }

    pub(super) fn active(&self, key: Key) -> Value {
        let joint = self.joint(key, &self.standing(key));
        let raised = self.timelines[&key].alerts.iter().filter(|(_, (_, raised))| *raised);
        let active = Vec::from_iter(raised.map(|(&index, _)| {
            let level = self.marginal(&joint, self.model.alerts[index].node)[0];
            json!({"name": format!("a{index}"), "state": "raised", "level": level})
        }));
        json!(Some(active).filter(|active| !active.is_empty()))
    }
}
