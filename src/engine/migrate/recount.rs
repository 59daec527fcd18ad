//! What an edit to the model means for the retained history.

use super::translation::{Loss, Translation, have_same_zeros};
use crate::network::{Learn, NodeId};

/// By node of the new model. Each list is sorted.
#[derive(Debug, Default)]
pub struct RecountPlan {
    /// They have no counts, and learn from the retained history.
    pub relearned: Vec<NodeId>,
    /// Their counts stay, but a replay would now give other observations than those that they hold.
    pub edited: Vec<NodeId>,
    /// They have not learned from the history, and must not.
    pub skipped: Vec<NodeId>,
    /// Whether the entries and checkpoints are valid under the new model as they are.
    pub keeps_log: bool,
}

impl RecountPlan {
    /// `translation` must have checked every row.
    pub fn new(translation: &Translation) -> Self {
        let Translation { old, new, .. } = *translation;
        let mut plan = Self::default();
        for node in new.ids().filter(|&node| new[node].learns()) {
            let predecessor = old.id(&new[node].name).filter(|&old_id| old[old_id].learns());
            let loss = translation.lost.get(&new[node].name);
            let is_relearnable = match predecessor {
                Some(_) if old.learn == Learn::Off && loss.is_none() => false,
                Some(old_id) if loss.is_none() && is_counted_alike(translation, old_id, node) => {
                    continue;
                }
                Some(old_id) if loss.is_none() && translation.has_counts[old_id.index()] => {
                    plan.edited.push(node);
                    continue;
                }
                _ => {
                    loss != Some(&Loss::Exported)
                        && !(translation.is_new_export() && new[node].seen(0).is_some())
                }
            };
            if is_relearnable { plan.relearned.push(node) } else { plan.skipped.push(node) }
        }
        plan.keeps_log = plan.relearned.is_empty() && has_same_steps(translation);
        plan
    }
}

/// Whether the same events give the new `node` the observations that they gave `old_id`.
fn is_counted_alike(translation: &Translation, old_id: NodeId, node: NodeId) -> bool {
    let Translation { old, new, .. } = *translation;
    let has_same_zone = !new.program.needs_zone || old.input.time_zone == new.input.time_zone;
    let stands_alike = |&old_id: &NodeId| {
        translation.translate_node(old_id).is_some_and(|id| {
            translation.has_same_bins(old_id)
                && old[old_id].label == new[id].label
                && old[old_id].timing().ttl == new[id].timing().ttl
                && (has_same_zone || new.program.output(id).is_none())
        })
    };
    let is_still_parent = |&parent: &NodeId| {
        translation.translate_node(parent).is_some_and(|parent| new[node].parents.contains(&parent))
    };
    let old_node = &old[old_id];
    (old.learn, old.readings, old.count_per) == (new.learn, new.readings, new.count_per)
        && old_node.shared == new[node].shared
        && old_node.timing().half_life == new[node].timing().half_life
        && old_node.parents.len() == new[node].parents.len()
        && old_node.parents.iter().all(is_still_parent)
        && old_node.parents.iter().chain([&old_id]).all(stands_alike)
}

/// Whether the edit has changed only what steps read afresh, such as priors and thresholds.
fn has_same_steps(translation: &Translation) -> bool {
    let Translation { old, new, .. } = *translation;
    let is_same_node = |id: NodeId| {
        translation.translate_node(id) == Some(id)
            && translation.has_same_bins(id)
            && old[id].domain.states() == new[id].domain.states()
            && (old[id].label, &old[id].parents, old[id].otherwise)
                == (new[id].label, &new[id].parents, new[id].otherwise)
            && old[id].timing() == new[id].timing()
            && have_same_zeros(old, id, new, id)
    };
    let is_same_alert = |(index, old_index): (usize, &Option<usize>)| {
        *old_index == Some(index) && old.alerts()[index].hold == new.alerts()[index].hold
    };
    old.ids().len() == new.ids().len()
        && old.ids().all(is_same_node)
        && old.alerts().len() == new.alerts().len()
        && translation.old_alerts.iter().enumerate().all(is_same_alert)
        && old.program.has_same_registers(&new.program)
        && (old.readings, old.count_per, old.reads_time())
            == (new.readings, new.count_per, new.reads_time())
        && old.input.time_zone == new.input.time_zone
}
