//! The state machine of one alert of one key.

use crate::history::shuffled::event_log::{Event, FieldValue};
use crate::history::shuffled::model::{Alert, BINNED, CLEAR_LEVEL, RAISE_LEVEL};

pub struct AlertState {
    pub name: &'static str,
    pub is_raised: bool,
    pub episode_count: usize,
    alert: Alert,
    /// The time since which the alert's condition has held without interruption.
    condition_start: Option<f64>,
    /// The latest value of the node of a `stuck` alert.
    last_value: Option<FieldValue>,
}

impl AlertState {
    pub fn new(name: &'static str, alert: Alert) -> Self {
        Self {
            name,
            is_raised: false,
            episode_count: 0,
            alert,
            condition_start: None,
            last_value: None,
        }
    }

    pub fn depends_on_belief(&self) -> bool {
        matches!(self.alert, Alert::Belief { .. })
    }

    /// Returns the time at which the alert is raised if nothing else happens.
    pub fn get_deadline(&self) -> Option<f64> {
        match self.alert {
            Alert::Belief { hold: duration } | Alert::Silent { duration, .. }
                if !self.is_raised =>
            {
                Some(self.condition_start? + duration)
            }
            // Only a reading shows that a value is stuck.
            _ => None,
        }
    }

    /// Applies `event`, which has readings for `reading_names`. [`Self::update_level`] must follow.
    pub fn observe_event(&mut self, event: &Event, reading_names: &[&str]) {
        match self.alert {
            Alert::Belief { .. } => {}
            Alert::Silent { node, .. } => {
                if reading_names.iter().any(|&name| node.is_none_or(|node| node == name)) {
                    self.clear_condition();
                }
            }
            Alert::Stuck { duration } => {
                let Some(&value) = event.values.get(BINNED) else { return };
                if self.last_value.replace(value) != Some(value) {
                    self.clear_condition();
                }
                if value != FieldValue::Null {
                    self.hold_condition(event.time as f64, duration);
                }
            }
        }
    }

    /// Updates the alert at `now`, where `belief` is the level of a belief alert.
    pub fn update_level(&mut self, now: f64, belief: f64) {
        match self.alert {
            Alert::Belief { hold } => {
                let threshold = if self.is_raised { CLEAR_LEVEL } else { RAISE_LEVEL };
                if belief >= threshold {
                    self.hold_condition(now, hold);
                } else {
                    self.clear_condition();
                }
            }
            Alert::Silent { duration, .. } => self.hold_condition(now, duration),
            Alert::Stuck { .. } => {}
        }
    }

    /// Records that the condition holds at `now`, and raises the alert once it has for `duration`.
    fn hold_condition(&mut self, now: f64, duration: f64) {
        let start = *self.condition_start.get_or_insert(now);
        if !self.is_raised && now >= start + duration {
            self.is_raised = true;
            self.episode_count += 1;
        }
    }

    fn clear_condition(&mut self) {
        self.condition_start = None;
        self.is_raised = false;
    }
}
