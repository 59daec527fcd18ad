//! Which messages are stale, and the order in which the needed ones are recomputed.
//!
//! A mark says only that one of a message's own inputs has changed. So a message is right when
//! neither it nor anything upstream is marked, and the plan's numbering turns "upstream" into a
//! few ranges. Nothing here recurses, or walks a path one vertex at a time.

use std::ops::Range;

use super::evaluate::Goal;
use super::plan::{Kind, NONE};
use super::propagator::{Direction, Impossible, Propagator};

impl Propagator {
    /// Marks the π messages to those children of `index` whose bits are in `children`.
    #[inline(always)]
    pub(super) fn mark_children(&mut self, index: usize, children: u8) {
        let children = children & self.plan.vertices[index].all_children();
        self.status[index].stale_children |= children;
        if children & 1 != 0 {
            self.stale_down.insert(index);
        }
    }

    /// Notes that a vertex's table or incoming π message has changed.
    #[inline]
    pub(super) fn pi_changed(&mut self, index: usize) {
        self.status[index].stale_pi = true;
        if self.status[index].state().is_none() {
            self.mark_children(index, u8::MAX);
        }
    }

    /// Marks a vertex's λ message, whose zeros stay where they are unless `zeros_may_move`.
    #[inline(always)]
    pub(super) fn mark_up(&mut self, index: usize, zeros_may_move: bool) {
        let vertex = &self.plan.vertices[index];
        if vertex.parent != NONE && !self.park(index, zeros_may_move && vertex.can_exclude) {
            self.stale_up.insert(index);
        }
    }

    /// An observed node needs a λ message only to detect a contradiction. One that cannot
    /// contradict it is set aside, out of every search, until the node is no longer observed.
    #[inline]
    fn park(&mut self, index: usize, may_contradict: bool) -> bool {
        let receiver = self.plan.vertices[index].receiver as usize;
        if self.status[receiver].state().is_none() || may_contradict {
            return false;
        }
        if !std::mem::replace(&mut self.status[index].is_parked, true) {
            let first = &mut self.status[receiver].first_parked;
            self.status[index].next_parked = std::mem::replace(first, index as u32);
        }
        true
    }

    /// Notes that a node is not observed, so that the messages parked at it count as stale again.
    pub(super) fn release(&mut self, index: usize) {
        self.observed.remove(index);
        let mut next = std::mem::replace(&mut self.status[index].first_parked, NONE);
        while let Some(parked) = self.status.get_mut(next as usize) {
            parked.is_parked = false;
            self.stale_up.insert(next as usize);
            next = parked.next_parked;
        }
    }

    /// Brings up to date the λ messages into a vertex from its children.
    pub(super) fn settle_below(&mut self, index: usize) -> Result<(), Impossible> {
        self.settle(index + 1..self.plan.vertices[index].end as usize)
    }

    /// Recomputes the stale λ messages in a range of whole subtrees, children before parents.
    #[inline]
    fn settle(&mut self, mut range: Range<usize>) -> Result<(), Impossible> {
        while let Some(index) = self.stale_up.last_in(range.clone()) {
            if !self.send_column(index) && !self.park(index, self.plan.vertices[index].can_exclude)
            {
                self.send_up(index)?;
            }
            self.stale_up.remove(index);
            range.end = index;
        }
        Ok(())
    }

    /// Brings up to date every message into a vertex.
    ///
    /// Those depend on the π messages along the path down to it, and on the λ messages off that
    /// path. Nothing beyond the nearest observed ancestor matters.
    #[inline(always)]
    pub(super) fn reach(&mut self, target: usize) -> Result<(), Impossible> {
        match self.plan.vertices[target].parent {
            NONE => self.settle_below(target),
            _ => self.descend_to(target),
        }
    }

    fn descend_to(&mut self, target: usize) -> Result<(), Impossible> {
        self.runs.clear();
        let (mut last, mut searched_end) = (target, target);
        let top = loop {
            let head = self.plan.vertices[last].head as usize;
            let blocker = self.observed.last_in(head..searched_end);
            let first = blocker.map_or(head, |observed| observed + 1);
            self.runs.push((first, last));
            let above = self.plan.vertices[head].parent as usize;
            if blocker.is_some() || self.status.get(above).is_none_or(|s| s.state().is_some()) {
                break first;
            }
            self.settle(above + 1..head)?;
            (last, searched_end) = (above, above);
        };
        self.settle(target + 1..self.plan.vertices[top].end as usize)?;
        while let Some((first, last)) = self.runs.pop() {
            let vertex = &self.plan.vertices[first];
            let above = self.status.get(vertex.parent as usize);
            if above.is_some_and(|above| above.stale_children >> vertex.rank & 1 != 0) {
                self.send_down(first)?;
            }
            let mut rest = first..last;
            while let Some(parent) = self.stale_down.first_in(rest.clone()) {
                self.send_down(parent + 1)?;
                rest.start = parent + 1;
            }
        }
        Ok(())
    }

    /// Does what [`send_up`](Self::send_up) would for the commonest message, if it is one: that of an observed
    /// leaf to a node that has few states and no reading. It is a column of the leaf's table.
    #[inline(always)]
    fn send_column(&mut self, index: usize) -> bool {
        let Self { plan, status, vectors, .. } = self;
        let (vertex, status) = (&plan.vertices[index], &mut status[..]);
        let Some(state) = status[index].state().filter(|_| vertex.is_plain_leaf) else {
            return false;
        };
        if status[vertex.receiver as usize].state().is_some() || self.scratch.maximises {
            return false;
        }
        let Some(changed) = vectors.store_column(vertex.up, vertex.table, vertex.pi.len(), state)
        else {
            return false;
        };
        status[index].barren = false;
        self.record(Direction::Lambda, index);
        if changed {
            self.up_changed(index);
        }
        true
    }

    #[inline(always)]
    fn send_up(&mut self, index: usize) -> Result<(), Impossible> {
        let vertex = &self.plan.vertices[index];
        let changed = match vertex.kind {
            Kind::Join => self.update_join(Goal::Up, index, vertex.up)?,
            _ => self.update(Goal::Up, index, vertex.up)?,
        };
        self.record(Direction::Lambda, index);
        if changed {
            self.up_changed(index);
        }
        Ok(())
    }

    /// Marks the messages that read a vertex's λ message.
    #[inline(always)]
    pub(super) fn up_changed(&mut self, index: usize) {
        let vertex = &self.plan.vertices[index];
        let (parent, rank) = (vertex.parent as usize, vertex.rank);
        self.mark_up(parent, true);
        if self.status[parent].state().is_none() {
            self.mark_children(parent, !(1 << rank));
        }
    }

    fn send_down(&mut self, index: usize) -> Result<(), Impossible> {
        let vertex = &self.plan.vertices[index];
        let (parent, rank, slot) = (vertex.parent as usize, vertex.rank, vertex.down);
        if self.status[vertex.receiver as usize].state().is_none() {
            self.refresh_pi(parent);
        }
        let changed = match self.plan.vertices[parent].kind {
            Kind::Join => self.update_join(Goal::Down, index, slot)?,
            _ => self.update(Goal::Down, index, slot)?,
        };
        self.record(Direction::Pi, index);
        self.status[parent].stale_children &= !(1 << rank);
        if rank == 0 {
            self.stale_down.remove(parent);
        }
        if changed {
            self.pi_changed(index);
        }
        Ok(())
    }

    /// Brings π(x) in line with the table and the incoming π message. Only a node has both.
    #[inline(always)]
    pub(super) fn refresh_pi(&mut self, index: usize) {
        if std::mem::take(&mut self.status[index].stale_pi)
            && self.plan.vertices[index].kind == Kind::Node
        {
            self.update_pi(index);
        }
    }

    #[inline(never)]
    fn update_pi(&mut self, index: usize) {
        self.update(Goal::Pi, index, self.plan.vertices[index].pi).expect("no row is all zero");
    }
}
