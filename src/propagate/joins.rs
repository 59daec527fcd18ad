//! The index maps of a junction tree's joins, and the joint states that its zeros rule out.
//!
//! A join whose zeros leave few joint states lists those, and visits no others. An edge between two
//! such joins has room only for the states that are left (Jensen and Andersen, 1990).

use super::contraction::{Axis, Contraction, offsets};
use crate::network::{Junction, Network, Role, Step};

/// The joint states of a larger join are not looked through.
const MOST_EXAMINED: f64 = (1 << 22) as f64;

/// What a plan needs to know of a junction tree's steps.
#[derive(Debug, Default)]
pub(super) struct Joins {
    /// By step, the maps of each join.
    pub contractions: Vec<Option<Contraction>>,
    /// By step, which joint states its edge has room for, unless it has for all.
    pub kept: Vec<Option<Vec<u32>>>,
}

/// Which values of an edge's messages can matter, unless all may.
type Live = Option<Vec<bool>>;

impl Joins {
    /// `pairs` has each join's two children, in the order of the plan.
    pub fn new(network: &Network, junction: &Junction, pairs: &[Option<[usize; 2]>]) -> Self {
        let joins = pairs
            .iter()
            .enumerate()
            .filter_map(|(step, pair)| pair.map(|[first, second]| [step, first, second]));
        // A polytree's λ and π are read off the message to a table, zeros included.
        let of_table = |step: &Step| match step.role {
            Role::Table(node) if network[node].has_zero && !network.is_polytree() => {
                Some(network.priors(node).iter().map(|&p| p > 0.0).collect())
            }
            _ => None,
        };
        let mut live = Vec::from_iter(junction.steps.iter().map(of_table));
        for edges in joins.clone() {
            if let Some(list) = live_states(junction, edges, &live) {
                live[edges[0]] = marks(junction, edges[0], &list, 0);
            }
        }

        // On the way back down, what is ruled out above rules out more below.
        let (mut contractions, mut room) = (
            Vec::from_iter(pairs.iter().map(|_| None)),
            network.spare_memory().min(2.0 * junction.bytes),
        );
        for edges in joins.clone().rev() {
            let list = live_states(junction, edges, &live);
            for (list, side) in itertools::iproduct!(&list, [1, 2]) {
                live[edges[side]] = marks(junction, edges[side], list, side);
            }
            let list = list.filter(|list| (size_of_val(&list[..]) as f64) < room);
            let sizes = edges.map(|step| edge_len(junction, step));
            let contraction = Contraction::new(&axes(junction, edges), sizes, list);
            room -= contraction.listed().map_or(0, size_of_val) as f64;
            contractions[edges[0]] = Some(contraction);
        }

        let mut made = Self { contractions, kept: vec![None; pairs.len()] };
        for (edges, side) in itertools::iproduct!(joins, [1, 2]) {
            if let Some(live) = &live[edges[side]] {
                made.compress(edges[0], side, edges[side], live);
            }
        }
        made
    }

    /// Leaves room for only the `live` states on the edge from a join to the `child` on one `side`, if
    /// both list theirs.
    fn compress(&mut self, join: usize, side: usize, child: usize, live: &[bool]) {
        let is_listed = |step: usize| {
            self.contractions[step].as_ref().is_some_and(|join| join.listed().is_some())
        };
        if is_listed(join) && is_listed(child) {
            let (mut kept, mut places) = (Vec::new(), Vec::new());
            for (state, &is_live) in (0..).zip(live) {
                places.push(is_live.then_some(kept.len() as u32));
                kept.extend(is_live.then_some(state));
            }
            for (step, side) in [(join, side), (child, 0)] {
                self.contractions[step].iter_mut().for_each(|join| join.renumber(side, &places));
            }
            self.kept[child] = Some(kept);
        }
    }

    /// How many values the messages above a step have.
    pub fn len(&self, junction: &Junction, step: usize) -> usize {
        self.kept[step].as_ref().map_or_else(|| edge_len(junction, step), Vec::len)
    }

    /// Such a message with a value for every joint state.
    pub fn expand(&self, junction: &Junction, step: usize, message: Vec<f64>) -> Vec<f64> {
        let Some(Some(kept)) = self.kept.get(step) else { return message };
        let mut all = vec![0.0; edge_len(junction, step)];
        kept.iter().zip(message).for_each(|(&state, value)| all[state as usize] = value);
        all
    }
}

/// A join's joint states that are live on all its edges, unless nothing is known against any.
fn live_states(junction: &Junction, edges: [usize; 3], live: &[Live]) -> Option<Vec<[u32; 3]>> {
    let live = edges.map(|step| live[step].as_deref());
    let is_examined = junction.cells(&junction.union([edges[1], edges[2]])) <= MOST_EXAMINED;
    (is_examined && live.iter().any(Option::is_some)).then(|| {
        let axes = axes(junction, edges);
        let (outer, inner) = axes.split_at(axes.len() / 2);
        let (inner, mut list) = (offsets(inner), Vec::new());
        for start in offsets(outer) {
            let states = inner.iter().map(|at| [0, 1, 2].map(|edge| start[edge] + at[edge]));
            list.extend(states.filter(|at| {
                (0..3).all(|edge| live[edge].is_none_or(|live| live[at[edge] as usize]))
            }));
        }
        list
    })
}

/// Which values above a step some joint states have, on that `side` of their join.
fn marks(junction: &Junction, step: usize, list: &[[u32; 3]], side: usize) -> Live {
    let mut marks = vec![false; edge_len(junction, step)];
    list.iter().for_each(|at| marks[at[side] as usize] = true);
    marks.contains(&false).then_some(marks)
}

fn edge_len(junction: &Junction, step: usize) -> usize {
    widths(junction, step).map(|(_, width)| width).product()
}

/// The variables of the edge above a step, with the room that each has there. A leaf has room for
/// every state, as a table does, and a join only for the possible ones.
fn widths(junction: &Junction, step: usize) -> impl DoubleEndedIterator<Item = (usize, usize)> {
    let is_join = matches!(junction.steps[step].role, Role::Join(_));
    junction.steps[step].scope.iter().map(move |&index| {
        let variable = &junction.variables[index];
        (index, if is_join { variable.possible.len() } else { variable.width })
    })
}

/// The variables of a join, given it and its two children.
fn axes(junction: &Junction, edges: [usize; 3]) -> Vec<Axis> {
    let axis = |&variable: &usize| {
        let possible = &junction.variables[variable].possible;
        let places = edges.map(|step| {
            let mut stride = 1;
            let mut strides = widths(junction, step).rev().map(|(other, width)| {
                stride *= width;
                (other, stride / width, width > possible.len())
            });
            strides.find(|(other, ..)| *other == variable).unwrap_or_default()
        });
        let offsets = |(at, &state)| {
            places.map(|(_, stride, full)| (stride * if full { state } else { at }) as u32)
        };
        Axis::from_iter(possible.iter().enumerate().map(offsets))
    };
    junction.union([edges[1], edges[2]]).iter().map(axis).collect()
}
