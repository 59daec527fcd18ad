//! Which rules apply at a vertex, and to which vectors, for any kind of number.

use super::contraction::Contraction;
use super::plan::{Kind, Vertex};
use super::rules;
use super::status::{Status, VIRTUAL};
use super::vectors::{Slot, Vectors};
use super::weight::Weight;

/// A vector to compute at a vertex.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Goal {
    /// The λ message to its parent.
    Up,
    /// The π message from its parent.
    Down,
    Pi,
    Lambda,
    Belief,
    Family,
}

impl Goal {
    #[inline(always)]
    pub fn len(self, vertex: &Vertex) -> usize {
        match self {
            Self::Up | Self::Down => vertex.down.len(),
            Self::Pi | Self::Lambda | Self::Belief => vertex.pi.len(),
            Self::Family => vertex.table.len(),
        }
    }
}

/// One computation, and what it has noticed so far.
pub(super) struct Evaluation<'a> {
    pub vertices: &'a [Vertex],
    pub contractions: &'a [Option<Contraction>],
    pub status: &'a [Status],
    pub vectors: &'a Vectors,
    /// A lower bound on every non-zero product formed.
    pub floor: f64,
    pub barren: bool,
}

impl<'a> Evaluation<'a> {
    #[inline(always)]
    fn read<T: Weight + 'a>(&mut self, slot: Slot) -> impl Iterator<Item = T> + use<'a, T> {
        self.floor *= self.vectors.floor(slot);
        self.vectors.read(slot)
    }

    #[inline(always)]
    fn table(&mut self, vertex: &Vertex) -> &'a [f64] {
        self.floor *= self.vectors.floor(vertex.table);
        self.vectors.values(vertex.table)
    }

    /// λ(x): the vertex's own evidence times the messages from its children, but for one.
    #[inline(always)]
    fn lambda<T: Weight + 'a>(&mut self, index: usize, except: Option<u8>, lambda: &mut [T]) {
        if let Some(state) = self.status[index].state() {
            return rules::indicator(state, lambda);
        }
        // At a fixed width the running product stays in registers.
        match lambda.len() {
            2 => lambda.copy_from_slice(self.product(index, except, &mut [T::ONE; 2])),
            3 => lambda.copy_from_slice(self.product(index, except, &mut [T::ONE; 3])),
            4 => lambda.copy_from_slice(self.product(index, except, &mut [T::ONE; 4])),
            _ => {
                lambda.fill(T::ONE);
                self.product(index, except, lambda);
            }
        }
    }

    #[inline(always)]
    fn product<'p, T: Weight + 'a>(
        &mut self,
        index: usize,
        except: Option<u8>,
        product: &'p mut [T],
    ) -> &'p [T] {
        let (vertex, width) = (&self.vertices[index], product.len());
        if self.status[index].evidence == VIRTUAL {
            rules::multiply(product, self.read(vertex.likelihood().of_len(width)));
        }
        for rank in (0..vertex.children).filter(|&rank| Some(rank) != except) {
            rules::multiply(product, self.read(vertex.inputs.of_len(width).nth(rank.into())));
        }
        product
    }

    /// Whether the children's messages leave `state` possible.
    #[inline(always)]
    pub fn allows(&self, vertex: &Vertex, state: usize) -> bool {
        let mut messages = (0..vertex.children.into()).map(|rank| vertex.inputs.nth(rank));
        messages.all(|message| self.vectors.values(message)[state] > 0.0)
    }

    #[inline(always)]
    fn up<T: Weight + 'a>(&mut self, index: usize, spare: &mut [T], message: &mut [T]) {
        let vertex = &self.vertices[index];
        if vertex.kind != Kind::Node {
            return match self.status[index].state() {
                Some(state) if !self.allows(vertex, state) => message.fill(T::ZERO),
                _ => self.lambda(index, None, message),
            };
        }
        let (table, lambda) = (self.table(vertex), &mut spare[..vertex.pi.len()]);
        match self.status[index].state() {
            // The table of a leaf with one state may be wide.
            Some(_) if lambda.len() == 1 && vertex.children == 0 => {
                message
                    .iter_mut()
                    .zip(self.vectors.read(vertex.table))
                    .for_each(|(value, p)| *value = p);
            }
            Some(state) if self.allows(vertex, state) => {
                rules::column(table, lambda.len(), state, message);
            }
            Some(_) => message.fill(T::ZERO),
            None => {
                self.lambda(index, None, lambda);
                // Rows sum to one only up to rounding, so no evidence has to be kept flat by hand.
                self.barren = T::SUMS && lambda.iter().all(|value| value.to_f64() == 1.0);
                match self.barren {
                    true => message.fill(T::ONE),
                    false => rules::lambda_message(table, lambda, message),
                }
            }
        }
    }

    /// Whether a message belongs to a join, and is then for [`join`](Self::join) to compute.
    pub fn is_joined(&self, goal: Goal, index: usize) -> bool {
        let at = if goal == Goal::Down { self.vertices[index].parent as usize } else { index };
        self.vertices[at].kind == Kind::Join
    }

    /// The message up from a join or down from one, unless `T` may have underflowed.
    #[inline(always)]
    pub fn join<'w, T: Weight>(
        &mut self,
        goal: Goal,
        index: usize,
        room: &'w mut [T],
    ) -> Option<&'w [T]> {
        let vertex = &self.vertices[index];
        let at = if goal == Goal::Up { index } else { vertex.parent as usize };
        let (join, first) = (&self.vertices[at], &self.vertices[at + 1]);
        let second = &self.vertices[first.end as usize];
        let inputs = match (goal, vertex.rank) {
            (Goal::Up, _) => [first.up, second.up],
            (_, 0) => [join.down, second.up],
            _ => [join.down, first.up],
        };
        if !T::covers(self.vectors.floor(inputs[0]) * self.vectors.floor(inputs[1])) {
            return None;
        }
        let (x, y) = (self.vectors.slice(inputs[0]), self.vectors.slice(inputs[1]));
        let (out, spare) = room.split_at_mut(vertex.down.len());
        let contraction =
            self.contractions[join.step as usize].as_ref().expect("a join has its maps");
        match (goal, vertex.rank) {
            (Goal::Up, _) => contraction.apply::<T, 1, 2, 0>(&x, &y, out, spare),
            (_, 0) => contraction.apply::<T, 0, 2, 1>(&x, &y, out, spare),
            _ => contraction.apply::<T, 0, 1, 2>(&x, &y, out, spare),
        }
        Some(out)
    }

    /// At a core node's table, the message from above covers the whole family. In a polytree it is
    /// the product of the parents' π messages and the node's λ, so its margins give both.
    fn at_table<T: Weight + 'a>(
        &mut self,
        goal: Goal,
        vertex: &Vertex,
        spare: &mut [T],
        out: &mut [T],
    ) {
        let (table, width) = (self.table(vertex), vertex.pi.len());
        if goal == Goal::Family {
            out.iter_mut().zip(self.vectors.read(vertex.table)).for_each(|(value, p)| *value = p);
            return rules::multiply(out, self.read(vertex.down));
        }
        let by_parents = &mut spare[..table.len() / width];
        rules::margins(self.read(vertex.down), by_parents, out);
        if goal == Goal::Pi {
            rules::pi(table, by_parents.iter().copied(), out);
        }
    }

    /// The goal's vector, up to scale, or `None` if numbers of this kind may have underflowed.
    /// `len` is its [length](Goal::len), which the caller may know at compile time.
    #[inline(always)]
    pub fn run<'w, T: Weight + 'a>(
        &mut self,
        goal: Goal,
        index: usize,
        len: usize,
        room: &'w mut [T],
    ) -> Option<&'w [T]> {
        let vertex = &self.vertices[index];
        let (out, spare) = room.split_at_mut(len);
        self.floor = 1.0;
        match goal {
            Goal::Up => self.up(index, spare, out),
            Goal::Down => match self.status[vertex.receiver as usize].state() {
                Some(state) => rules::indicator(state, out),
                None => {
                    self.lambda(vertex.parent as usize, Some(vertex.rank), out);
                    rules::multiply(out, self.read(self.vertices[vertex.parent as usize].pi));
                }
            },
            // A root's π is its one row, which may be wide.
            Goal::Pi | Goal::Family
                if vertex.table.len() == vertex.pi.len()
                    && (goal == Goal::Pi || vertex.kind == Kind::Node) =>
            {
                match goal {
                    Goal::Pi => out.fill(T::ONE),
                    _ => self.lambda(index, None, out),
                }
                rules::multiply(out, self.read(vertex.table));
            }
            Goal::Pi | Goal::Lambda | Goal::Family if vertex.kind == Kind::Table => {
                self.at_table(goal, vertex, spare, out);
            }
            Goal::Pi => rules::pi(self.table(vertex), self.read(vertex.down), out),
            Goal::Lambda => self.lambda(index, None, out),
            Goal::Belief => {
                self.lambda(index, None, out);
                rules::multiply(out, self.read(vertex.pi));
            }
            Goal::Family if vertex.pi.len() == 1 => {
                out.fill(T::ONE);
                rules::multiply(out, self.read(vertex.table));
                rules::multiply(out, self.read(vertex.down));
            }
            Goal::Family => {
                let lambda = &mut spare[..vertex.pi.len()];
                self.lambda(index, None, lambda);
                rules::family(self.table(vertex), self.read(vertex.down), lambda, out);
            }
        }
        T::covers(self.floor).then_some(out)
    }
}
