//! From the nodes, states and alerts of one model to those of the same names in another.

use std::collections::BTreeMap;

use crate::engine::counts::{Counts, RowBeforeJump, RowGuard, RowId};
use crate::engine::log::AlertChange;
use crate::network::{Alert, Changed, Nanos, Network, NodeId, Subject};
use crate::text::Name;

/// Why a node's counts cannot be carried over.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Loss {
    #[display("was removed")]
    Removed,
    #[display("has another `derive`, `follows` or `family`")]
    OtherMeaning,
    #[display("has other bins")]
    OtherBins,
    #[display("has lost a state")]
    LostState,
    #[display("no longer learns")]
    Fixed,
    #[display("has another setting of `shared`")]
    OtherSharing,
    #[display("has other parents")]
    OtherParents,
    #[display("has a parent with other bins or states")]
    OtherParentStates,
    #[display(
        "would count twice what was exported into it (if that came from another state, delete `export_id`)"
    )]
    Exported,
    #[display("has a zero in its table for something that has happened")]
    NewZero,
}

/// What has become of one node of the old model.
struct Successor {
    node: NodeId,
    /// The new index of each old state, or `None` if the bins or the meaning have changed.
    states: Option<Vec<Option<usize>>>,
}

pub struct Translation<'a> {
    pub old: &'a Network,
    pub new: &'a Network,
    successors: Vec<Option<Successor>>,
    /// For each new alert, the index of the old one whose state it keeps.
    pub old_alerts: Vec<Option<usize>>,
    /// The inverse of that.
    new_alerts: Vec<Option<usize>>,
    /// Whether a belief that `dwell` carries still means what it did.
    pub keeps_belief: bool,
    /// By old node, whether any key has counts for it.
    pub has_counts: Vec<bool>,
    /// The old nodes whose counts cannot be carried over.
    pub lost: BTreeMap<Name, Loss>,
}

impl<'a> Translation<'a> {
    pub fn new(old: &'a Network, new: &'a Network) -> Self {
        let old_indices: foldhash::HashMap<_, usize> =
            old.alerts().iter().map(|alert| &alert.name).zip(0..).collect();
        let find_old_alert = |alert: &Alert| {
            let index = *old_indices.get(&alert.name)?;
            (describe_memory(old, &old.alerts()[index]) == describe_memory(new, alert))
                .then_some(index)
        };
        let old_alerts: Vec<_> = new.alerts().iter().map(find_old_alert).collect();
        let mut new_alerts = vec![None; old.alerts().len()];
        for (new_index, old_index) in old_alerts.iter().enumerate() {
            if let Some(old_index) = old_index {
                new_alerts[*old_index] = Some(new_index);
            }
        }
        // A new zero could contradict what is carried.
        let keeps_belief = old.dwelling().zip(new.dwelling()).is_some_and(|((was, _), (is, _))| {
            old[was].name == new[is].name
                && old[was].domain.states() == new[is].domain.states()
                && have_same_zeros(old, was, new, is)
        });
        Self {
            old,
            new,
            successors: old.ids().map(|id| find_successor(old, new, id)).collect(),
            old_alerts,
            new_alerts,
            keeps_belief,
            has_counts: vec![false; old.ids().len()],
            lost: BTreeMap::new(),
        }
    }

    /// Adds to [`lost`](Self::lost) and [`has_counts`](Self::has_counts). Every row of every key must
    /// be checked before any is translated.
    pub fn check_row(&mut self, row: RowId, data: &[f64]) {
        self.has_counts[row.0.index()] = true;
        if let Err(loss) = self.translate_row(row, data) {
            self.lost.entry(self.old[row.0].name.clone()).or_insert(loss);
        }
    }

    /// Calls `store` with each of the rows of `counts` that `is_selected` and is kept: its id, its
    /// data, its time and its guard. Data that had no time dates from `clock`.
    pub fn translate_counts(
        &self,
        counts: &Counts,
        clock: Nanos,
        is_selected: impl Fn(RowId) -> bool,
        mut store: impl FnMut(RowId, &[f64], Nanos, RowGuard),
    ) {
        for (row, data, gained_at) in counts.iter().filter(|(row, ..)| is_selected(*row)) {
            let node = &self.old[row.0];
            if self.lost.contains_key(&node.name) {
                continue;
            }
            let Ok((new_row, new_data)) = self.translate_row(row, data) else { continue };
            let mut guard = counts.get_guard(row).cloned().unwrap_or_default();
            if !self.new[new_row.0].timing().fades() {
                guard.before_jump = None;
                guard.recent_times.clear();
            }
            guard.before_jump = guard.before_jump.and_then(|before| {
                Some(RowBeforeJump {
                    data: self.translate_row(row, &before.data).ok()?.1,
                    ..before
                })
            });
            store(new_row, &new_data, if node.timing().fades() { gained_at } else { clock }, guard);
        }
    }

    pub fn has_same_bins(&self, node: NodeId) -> bool {
        self.successors[node.index()].as_ref().is_some_and(|successor| successor.states.is_some())
    }

    pub fn translate_node(&self, node: NodeId) -> Option<NodeId> {
        Some(self.successors[node.index()].as_ref()?.node)
    }

    pub fn translate_state(&self, node: NodeId, state: usize) -> Option<(NodeId, usize)> {
        let successor = self.successors[node.index()].as_ref()?;
        Some((successor.node, successor.states.as_ref()?[state]?))
    }

    /// `values` by old state in the order of the new states, if every old state is still there.
    pub fn translate_vector(&self, node: NodeId, values: &[f64]) -> Option<Vec<f64>> {
        let mut vector = vec![0.0; self.new[self.translate_node(node)?].width()];
        for (state, &value) in values.iter().enumerate() {
            vector[self.translate_state(node, state)?.1] = value;
        }
        Some(vector)
    }

    pub fn translate_alert(&self, index: usize) -> Option<usize> {
        self.new_alerts[index]
    }

    pub fn translate_change(&self, change: &AlertChange) -> Option<AlertChange> {
        Some(AlertChange { index: self.translate_alert(change.index)?, ..*change })
    }

    /// Where a learned row goes, with its stored numbers.
    fn translate_row(
        &self,
        (old_id, old_row): RowId,
        stored: &[f64],
    ) -> Result<(RowId, Vec<f64>), Loss> {
        let id = self.translate_node(old_id).ok_or(Loss::Removed)?;
        let old_node = &self.old[old_id];
        let node = &self.new[id];
        if self.old.program.meaning(old_id) != self.new.program.meaning(id)
            || old_node.is_normal() != node.is_normal()
        {
            return Err(Loss::OtherMeaning);
        }
        if !self.has_same_bins(old_id) {
            return Err(Loss::OtherBins);
        }
        let (cells, lost_share) = stored.split_at(old_node.cells());
        let mut data = if node.is_normal() {
            cells.to_vec()
        } else {
            self.translate_vector(old_id, cells).ok_or(Loss::LostState)?
        };
        data.extend(lost_share);
        data.resize(node.stored_cells(), 0.0);
        if !node.learns() {
            return Err(Loss::Fixed);
        }
        if old_node.shared != node.shared {
            return Err(Loss::OtherSharing);
        }
        let row = self.translate_row_index(old_id, old_row as usize, id)?;
        if self.is_new_export()
            && (self.old.priors(old_id) != self.new.priors(id)
                || old_node.seen(old_row as usize) != node.seen(row))
        {
            return Err(Loss::Exported);
        }
        let is_ruled_out = |(prior, count): (&f64, &f64)| *prior == 0.0 && *count > 0.0;
        if self.new.prior(id, row).iter().zip(&data).any(is_ruled_out) {
            return Err(Loss::NewZero);
        }
        Ok(((id, row as u32), data))
    }

    /// The row of the new node `id` that has the same parent states as `old_row` of `old_id`.
    fn translate_row_index(
        &self,
        old_id: NodeId,
        old_row: usize,
        id: NodeId,
    ) -> Result<usize, Loss> {
        if self.old[old_id].parents.len() != self.new[id].parents.len() {
            return Err(Loss::OtherParents);
        }
        let mut row = 0;
        for &parent in &self.new[id].parents {
            let mut given = self.old.given(old_id, old_row);
            let (old_parent, old_state) = given
                .find(|(old_parent, _)| self.old[*old_parent].name == self.new[parent].name)
                .ok_or(Loss::OtherParents)?;
            let (_, state) =
                self.translate_state(old_parent, old_state).ok_or(Loss::OtherParentStates)?;
            row = row * self.new[parent].width() + state;
        }
        Ok(row)
    }

    /// Whether the new model is an export, whose `seen` may hold the very data of this state.
    pub fn is_new_export(&self) -> bool {
        self.new.export_id.is_some() && self.new.export_id != self.old.export_id
    }
}

fn find_successor(old: &Network, new: &Network, id: NodeId) -> Option<Successor> {
    let node = new.id(&old[id].name)?;
    let old_domain = &old[id].domain;
    let domain = &new[node].domain;
    // With edges, a state is an index among them, so a new order is new bins.
    let has_same_bins = old.program.meaning(id) == new.program.meaning(node)
        && old[id].is_normal() == new[node].is_normal()
        && old_domain.edges() == domain.edges()
        && (domain.edges().is_empty() || old_domain.states() == domain.states());
    let find_state =
        |state: &Name| if new[node].is_normal() { Some(0) } else { domain.state(state) };
    let states = has_same_bins.then(|| old_domain.states().iter().map(find_state).collect());
    Some(Successor { node, states })
}

pub fn have_same_zeros(old: &Network, old_id: NodeId, new: &Network, id: NodeId) -> bool {
    let is_zero = |&number: &f64| number == 0.0;
    old[old_id].has_zero == new[id].has_zero
        && (!new[id].has_zero
            || old.priors(old_id).iter().map(is_zero).eq(new.priors(id).iter().map(is_zero)))
}

/// What an alert's detector is about, by name. Its memory is of no use to any other.
#[derive(PartialEq)]
struct DetectorSubject {
    kind: Option<&'static str>,
    node: Option<Name>,
    /// For a changed rate: its direction, and the states of its row and its cell.
    rate: Option<(Changed, Vec<Name>)>,
}

fn describe_memory(network: &Network, alert: &Alert) -> Option<DetectorSubject> {
    let rate = match alert.subject {
        Subject::Belief(..) | Subject::Rate(..) => return None,
        Subject::Changed(node, state, row, direction, _) => {
            let names =
                network.given(node, row).chain([(node, state)]).flat_map(|(node, state)| {
                    [network[node].name.clone(), network[node].domain.states()[state].clone()]
                });
            Some((direction, names.collect()))
        }
        _ => None,
    };
    let node = alert.node().map(|node| network[node].name.clone());
    Some(DetectorSubject { kind: alert.subject.name(), node, rate })
}
