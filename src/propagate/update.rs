//! Computes a vector in `f64` where that is exact and in wide numbers elsewhere, and stores it.

use multiversion::multiversion;

use super::evaluate::{Evaluation, Goal};
use super::plan::{Edge, Kind};
use super::propagator::{Direction, Impossible, Propagator};
use super::scratch::{Scratch, grown};
use super::status::VIRTUAL;
use super::vectors::Slot;
use super::weight::{Weight, Wide};

/// Appends `vector` to `out`, scaled to sum to one.
#[inline(always)]
fn append_scaled<T: Weight>(vector: &[T], out: &mut Vec<f64>) {
    let total = vector.iter().fold(T::ZERO, |sum, &value| sum + value);
    out.extend(vector.iter().map(|&value| (value / total).to_f64()));
}

/// Computes and stores a join's message, unless `f64` will not do. No version fuses a multiply with
/// an add, so every processor gives the same bits.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512dq", "x86_64+avx2"))]
fn join_narrow(
    propagator: &mut Propagator,
    goal: Goal,
    index: usize,
    slot: Slot,
) -> Option<Option<bool>> {
    let (mut evaluation, scratch) = propagator.evaluation();
    evaluation.join(goal, index, &mut scratch.narrow)?;
    let grain = propagator.plan.vertices[index].grain();
    let Propagator { vectors, scratch: Scratch { narrow, .. }, .. } = propagator;
    Some(match slot.len() {
        2 => vectors.store::<_, false>(slot.of_len(2), &narrow[..2], grain),
        3 => vectors.store::<_, false>(slot.of_len(3), &narrow[..3], grain),
        4 => vectors.store::<_, false>(slot.of_len(4), &narrow[..4], grain),
        len => vectors.store::<_, true>(slot, &narrow[..len], grain),
    })
}

impl Evaluation<'_> {
    #[inline(always)]
    fn append(
        &mut self,
        goal: Goal,
        at: usize,
        len: usize,
        room: &mut [f64],
        out: &mut Vec<f64>,
    ) -> Option<()> {
        append_scaled(self.run(goal, at, len, room)?, out);
        Some(())
    }
    fn run_anywhere<T: Weight>(&mut self, goal: Goal, index: usize, room: &mut [T]) -> usize {
        let vector = match self.is_joined(goal, index) {
            true => self.join(goal, index, room),
            false => self.run(goal, index, goal.len(&self.vertices[index]), room),
        };
        vector.expect("wide numbers do not underflow").len()
    }
}

impl Propagator {
    #[inline(always)]
    fn evaluation(&mut self) -> (Evaluation<'_>, &mut Scratch) {
        let Self { plan, status, vectors, scratch, .. } = self;
        let (vertices, contractions) = (&plan.vertices, &plan.joins.contractions);
        (Evaluation { vertices, contractions, status, vectors, floor: 1.0, barren: false }, scratch)
    }

    /// Recomputes a stored vector, and says whether it changed.
    #[inline(always)]
    pub(super) fn update(
        &mut self,
        goal: Goal,
        index: usize,
        slot: Slot,
    ) -> Result<bool, Impossible> {
        // At a length that is known here, each loop unrolls and the vector stays in registers.
        let changed = match slot.len() {
            _ if self.scratch.maximises => None,
            2 => self.update_narrow(goal, index, slot.of_len(2)),
            3 => self.update_narrow(goal, index, slot.of_len(3)),
            4 => self.update_narrow(goal, index, slot.of_len(4)),
            _ => self.update_narrow(goal, index, slot),
        };
        changed.unwrap_or_else(|| self.update_wide(goal, index, slot))
    }

    #[inline(always)]
    fn update_narrow(
        &mut self,
        goal: Goal,
        index: usize,
        slot: Slot,
    ) -> Option<Result<bool, Impossible>> {
        let (mut evaluation, scratch) = self.evaluation();
        evaluation.run(goal, index, slot.len(), &mut scratch.narrow)?;
        if goal == Goal::Up {
            self.status[index].barren = evaluation.barren;
        }
        let (grain, vector) =
            (self.plan.vertices[index].grain(), &self.scratch.narrow[..slot.len()]);
        Some(self.vectors.store::<_, false>(slot, vector, grain).ok_or(Impossible))
    }

    /// The same for a message that comes from a join.
    pub(super) fn update_join(
        &mut self,
        goal: Goal,
        index: usize,
        slot: Slot,
    ) -> Result<bool, Impossible> {
        match (!self.scratch.maximises).then(|| join_narrow(self, goal, index, slot)).flatten() {
            Some(changed) => changed.ok_or(Impossible),
            None => self.update_wide(goal, index, slot),
        }
    }

    #[inline(never)]
    fn update_wide(&mut self, goal: Goal, index: usize, slot: Slot) -> Result<bool, Impossible> {
        let (grain, (len, barren)) =
            (self.plan.vertices[index].grain(), self.run_wide(goal, index));
        if goal == Goal::Up {
            self.status[index].barren = barren;
        }
        let changed = match self.scratch.maximises {
            true => self.vectors.store::<_, false>(slot, &self.scratch.best[..len], grain),
            false => self.vectors.store::<_, false>(slot, &self.scratch.wide[..len], grain),
        };
        changed.ok_or(Impossible)
    }

    /// Leaves the goal's vector in the scratch. Returns its length, and whether it is barren.
    fn run_wide(&mut self, goal: Goal, index: usize) -> (usize, bool) {
        let (mut evaluation, Scratch { narrow, wide, best, maximises }) = self.evaluation();
        let len = match maximises {
            true => evaluation.run_anywhere(goal, index, grown(best, narrow.len())),
            false => evaluation.run_anywhere(goal, index, grown(wide, narrow.len())),
        };
        (len, evaluation.barren)
    }

    /// Appends the goal's vector to `out`, scaled to sum to one.
    #[inline(always)]
    pub(super) fn distribution(&mut self, goal: Goal, index: usize, out: &mut Vec<f64>) {
        let (mut evaluation, scratch) = self.evaluation();
        let (len, room) = (goal.len(&evaluation.vertices[index]), &mut scratch.narrow);
        let done = match (goal, len) {
            _ if scratch.maximises => None,
            (Goal::Belief, 2) => evaluation.append(goal, index, 2, &mut [0.0; 2], out),
            (Goal::Belief, 3) => evaluation.append(goal, index, 3, &mut [0.0; 3], out),
            (Goal::Belief, 4) => evaluation.append(goal, index, 4, &mut [0.0; 4], out),
            _ => evaluation.append(goal, index, len, room, out),
        };
        if done.is_some() {
            return;
        }
        let (len, _) = self.run_wide(goal, index);
        match self.scratch.maximises {
            true => append_scaled(&self.scratch.best[..len], out),
            false => append_scaled(&self.scratch.wide[..len], out),
        }
    }

    /// Appends a belief to `out`, in wide numbers.
    pub(super) fn wide_distribution(&mut self, index: usize, out: &mut Vec<Wide>) {
        let (mut evaluation, scratch) = self.evaluation();
        let room = &mut scratch.narrow;
        let narrow = match evaluation.vertices[index].pi.len() {
            2 => evaluation.run(Goal::Belief, index, 2, room),
            len => evaluation.run(Goal::Belief, index, len, room),
        };
        if let Some(vector) = narrow {
            let total = vector.iter().sum::<f64>();
            return out.extend(vector.iter().map(|value| Wide::of(value / total)));
        }
        let (len, _) = self.run_wide(Goal::Belief, index);
        let vector = &self.scratch.wide[..len];
        let total = vector.iter().fold(Wide::ZERO, |sum, &value| sum + value);
        out.extend(vector.iter().map(|&value| (value / total).normal()));
    }

    /// Whether some `wanted` state fits a vertex's evidence, its children, and the start of `prior`.
    pub(super) fn can_happen(
        &mut self,
        index: usize,
        prior: Slot,
        wanted: impl Fn(usize) -> bool,
    ) -> bool {
        let (evaluation, _) = self.evaluation();
        let Evaluation { vertices, status, vectors, .. } = evaluation;
        let (vertex, status) = (&vertices[index], &status[index]);
        let fits = |state: usize| match status.evidence {
            VIRTUAL => vectors.values(vertex.likelihood())[state] > 0.0,
            _ => status.state().is_none_or(|observed| observed == state),
        };
        let row = vectors.values(prior);
        (0..vertex.pi.len())
            .any(|x| row[x] > 0.0 && wanted(x) && fits(x) && evaluation.allows(vertex, x))
    }

    /// Counts, and if asked keeps, a message. A group's partial products are not messages.
    #[inline(always)]
    pub(super) fn record(&mut self, direction: Direction, index: usize) {
        self.computed += u64::from(self.plan.vertices[index].kind != Kind::Group);
        if self.trace.is_some() {
            self.keep(direction, index);
        }
    }

    #[cold]
    fn keep(&mut self, direction: Direction, index: usize) {
        let vertex = &self.plan.vertices[index];
        if let Some(trace) = self.trace.as_mut().filter(|_| vertex.kind != Kind::Group) {
            let slot = if direction == Direction::Lambda { vertex.up } else { vertex.down };
            let mut values = Vec::new();
            append_scaled(&self.vectors.read::<Wide>(slot).collect::<Vec<_>>(), &mut values);
            trace.values.extend(self.plan.joins.expand(
                &self.plan.junction,
                vertex.step as usize,
                values,
            ));
            trace.messages.push((direction, Edge(index as u32), trace.values.len()));
        }
    }
}
