//! Buffers that are reused from one key to the next, so that an event allocates nothing.

use crate::engine::counts::Observations;
use crate::engine::log::AlertChange;
use crate::network::NodeId;
use crate::propagate::Wide;

/// What steps produce besides the new state. Whoever drives them takes it and clears it.
#[derive(Debug, Default)]
pub struct StepOutput {
    pub observations: Observations,
    /// Oldest first.
    pub alert_changes: Vec<AlertChange>,
    /// The readings and labels that reached their deadline.
    pub expired_nodes: Vec<NodeId>,
    /// The readings that the event contradicted, newest first.
    pub withdrawn_nodes: Vec<NodeId>,
    pub has_fired_timer: bool,
}

impl StepOutput {
    #[inline]
    pub fn clear(&mut self) {
        self.observations.clear();
        self.alert_changes.clear();
        self.expired_nodes.clear();
        self.withdrawn_nodes.clear();
        self.has_fired_timer = false;
    }
}

#[derive(Debug, Default)]
pub struct Scratch {
    pub output: StepOutput,
    /// With `dwell`, the prior that was carried into the current event, if any.
    pub carried_prior: Vec<Wide>,
    /// By alert, its level as last measured, or `None` if it is not to be updated.
    pub levels: Vec<Option<f64>>,
    /// The indices of the alerts on rates that the current line's observations speak against.
    pub contradicted_alerts: Vec<usize>,
    /// Whether some alert of the open key may have been raised or cleared.
    pub has_alert_changes: bool,
    pub numbers: Vec<f64>,
    pub wide_numbers: Vec<Wide>,
    pub nodes: Vec<NodeId>,
    pub node_marks: Vec<bool>,
}
