//! The rule of a junction tree's inner step: multiply two messages, and sum into a third.
//!
//! The three edges that meet there range over the same joint states, so one set of index maps
//! serves whichever of them is the result. The states are visited in *blocks* of the fastest
//! variables. An edge that has all of those lies contiguously and is used in place. Any other is
//! copied into a block-sized buffer, only as often as its place changes, so the innermost loop is
//! always a plain multiply and add that vectorises. An edge that has none of them needs no buffer.

use itertools::Itertools;

use super::weight::Weight;

const LONGEST_BLOCK: usize = 729;

/// Roughly the nanoseconds that it takes to store one value of a message.
const VALUE_COST: f64 = 1.0;

/// One variable: for each of its possible states, how far that moves along each of the three edges.
pub(super) type Axis = Vec<[u32; 3]>;

#[derive(Debug)]
pub(super) struct Contraction {
    /// Where each block starts on each edge.
    blocks: Vec<[u32; 3]>,
    len: usize,
    /// For each edge that is not contiguous, where the states of a block lie from its start.
    lanes: [Option<Vec<u32>>; 3],
    constant: Option<usize>,
}

/// The offsets of every joint state of some axes, the last varying fastest.
pub(super) fn offsets<'a>(axes: impl IntoIterator<Item = &'a Axis>) -> Vec<[u32; 3]> {
    axes.into_iter().fold(vec![[0; 3]], |so_far, axis| {
        let extend =
            |base: [u32; 3]| axis.iter().map(move |step| [0, 1, 2].map(|e| base[e] + step[e]));
        so_far.into_iter().flat_map(extend).collect()
    })
}

fn moves(axis: &Axis, edge: usize) -> bool {
    axis.iter().any(|step| step[edge] != axis[0][edge])
}

/// The edge that has one value for a whole block, if the other two are contiguous.
fn constant_edge(lanes: &[Option<Vec<u32>>; 3]) -> Option<usize> {
    let (edge, lanes) = (0..)
        .zip(lanes)
        .filter_map(|(edge, lanes)| Some((edge, lanes.as_ref()?)))
        .exactly_one()
        .ok()?;
    lanes.iter().all(|&lane| lane == 0).then_some(edge)
}

/// One way to divide the axes between blocks and the loop around them.
struct Split<'a> {
    outer: Vec<&'a Axis>,
    len: usize,
    lanes: [Option<Vec<u32>>; 3],
    /// Roughly in nanoseconds.
    cost: f64,
}

impl<'a> Split<'a> {
    fn new(outer: &'a [Axis], inner: &'a [Axis]) -> Self {
        let block = offsets(inner);
        let lanes = [0, 1, 2].map(|edge| {
            let lanes: Vec<_> = block.iter().map(|offset| offset[edge]).collect();
            (!lanes.iter().copied().eq(0..lanes.len() as u32)).then_some(lanes)
        });
        // The buffered edges' variables go outermost, those of the smallest first.
        let places =
            |edge| outer.iter().filter(|axis| moves(axis, edge)).map(Vec::len).product::<usize>();
        let mut buffered: Vec<_> = (0..3).filter(|&edge| lanes[edge].is_some()).collect();
        buffered.sort_by_key(|&edge| places(edge));
        let mut outer: Vec<_> = outer.iter().collect();
        outer.sort_by_key(|axis| buffered.iter().position(|&edge| moves(axis, edge)).unwrap_or(3));
        let count = |axes: &[&Axis]| axes.iter().map(|axis| axis.len() as f64).product::<f64>();
        let copies = |&edge: &usize| {
            count(&outer[..outer.iter().rposition(|a| moves(a, edge)).map_or(0, |at| at + 1)])
        };
        let len = block.len() as f64;
        let cost = match constant_edge(&lanes) {
            Some(_) => count(&outer) * (3.0 + 0.12 * len),
            None => {
                count(&outer) * (5.0 + 0.12 * len)
                    + buffered.iter().map(copies).sum::<f64>() * (8.0 + 0.7 * len)
            }
        };
        Self { outer, len: block.len(), lanes, cost }
    }
}

impl Contraction {
    /// Plans for the axes, slowest first. Going through the `listed` states one by one, if they
    /// are all that can happen, may be quicker than blocks.
    pub fn new(axes: &[Axis], sizes: [usize; 3], listed: Option<Vec<[u32; 3]>>) -> Self {
        let cells = |axes: &[Axis]| axes.iter().map(Vec::len).product::<usize>();
        let starts = (0..axes.len())
            .filter(|&at| cells(&axes[at + 1..]) == 1 || cells(&axes[at..]) <= LONGEST_BLOCK);
        let splits = starts.map(|at| Split::new(&axes[..at], &axes[at..]));
        let best = splits.filter(|split| split.len > 1).min_by(|a, b| a.cost.total_cmp(&b.cost));
        let count = listed.as_ref().map_or(cells(axes), Vec::len) as f64;

        let saved =
            VALUE_COST * (1.0 - count / cells(axes) as f64) * sizes.iter().sum::<usize>() as f64
                / 3.0;
        match best.filter(|best| best.cost + 10.0 + saved < count) {
            Some(Split { outer, len, lanes, .. }) => {
                Self { blocks: offsets(outer), len, constant: constant_edge(&lanes), lanes }
            }
            None => Self {
                blocks: listed.unwrap_or_else(|| offsets(axes)),
                len: 1,
                lanes: [None, None, None],
                constant: None,
            },
        }
    }

    /// The joint states, if it goes through them one by one.
    pub fn listed(&self) -> Option<&[[u32; 3]]> {
        (self.len == 1).then_some(&self.blocks)
    }

    /// Moves each listed state to its new place on one edge, or drops it if it has none.
    pub fn renumber(&mut self, edge: usize, places: &[Option<u32>]) {
        self.blocks
            .retain_mut(|at| places[at[edge] as usize].map(|place| at[edge] = place).is_some());
    }

    /// How many numbers of scratch space [`apply`](Self::apply) needs.
    pub fn room(&self) -> usize {
        3 * self.len
    }

    /// Computes the message on edge `Z` from those on edges `X` and `Y`.
    #[inline(always)]
    pub fn apply<T: Weight, const X: usize, const Y: usize, const Z: usize>(
        &self,
        x: &[T],
        y: &[T],
        z: &mut [T],
        room: &mut [T],
    ) {
        z.fill(T::ZERO);
        if self.len == 1 {
            for at in &self.blocks {
                z[at[Z] as usize] = z[at[Z] as usize] + x[at[X] as usize] * y[at[Y] as usize];
            }
            return;
        }
        match self.constant {
            Some(edge) if edge == X => return self.add_multiples::<T, X, Y, Z>(x, y, z),
            Some(edge) if edge == Y => return self.add_multiples::<T, Y, X, Z>(y, x, z),
            Some(_) => return self.add_dot_products::<T, X, Y, Z>(x, y, z),
            None => {}
        }
        let (x_room, room) = room.split_at_mut(self.len);
        let (y_room, room) = room.split_at_mut(self.len);
        let (mut xs, mut ys) =
            (Buffer::new(&self.lanes[X], x_room), Buffer::new(&self.lanes[Y], y_room));
        let mut zs = Buffer::new(&self.lanes[Z], &mut room[..self.len]);
        for at in &self.blocks {
            // Hard evidence and zeros in tables make whole blocks vanish.
            let Some(xs) = xs.read(x, at[X]) else { continue };
            let Some(ys) = ys.read(y, at[Y]) else { continue };
            for ((sum, &x), &y) in zs.write(z, at[Z]).iter_mut().zip(xs).zip(ys) {
                *sum = *sum + x * y;
            }
        }
        zs.flush(z);
    }

    /// For when edge `X` has one value for a block.
    #[inline(always)]
    fn add_multiples<T: Weight, const X: usize, const Y: usize, const Z: usize>(
        &self,
        x: &[T],
        y: &[T],
        z: &mut [T],
    ) {
        for at in self.blocks.iter().filter(|at| !x[at[X] as usize].is_zero()) {
            let add = |sum: T, y: T| sum + x[at[X] as usize] * y;
            let (ys, last_ys) = y[at[Y] as usize..][..self.len].as_chunks::<4>();
            let (sums, last_sums) = z[at[Z] as usize..][..self.len].as_chunks_mut::<4>();
            for (sums, ys) in sums.iter_mut().zip(ys) {
                *sums = std::array::from_fn(|lane| add(sums[lane], ys[lane]));
            }
            last_sums.iter_mut().zip(last_ys).for_each(|(sum, &y)| *sum = add(*sum, y));
        }
    }

    /// For when edge `Z` has.
    #[inline(always)]
    fn add_dot_products<T: Weight, const X: usize, const Y: usize, const Z: usize>(
        &self,
        x: &[T],
        y: &[T],
        z: &mut [T],
    ) {
        for at in &self.blocks {
            let (xs, last_xs) = x[at[X] as usize..][..self.len].as_chunks::<4>();
            let (ys, last_ys) = y[at[Y] as usize..][..self.len].as_chunks::<4>();
            let mut sums = [T::ZERO; 4];
            for (xs, ys) in xs.iter().zip(ys) {
                sums = std::array::from_fn(|lane| sums[lane] + xs[lane] * ys[lane]);
            }
            let most = (sums[0] + sums[2]) + (sums[1] + sums[3]);
            let all = last_xs.iter().zip(last_ys).fold(most, |sum, (&x, &y)| sum + x * y);
            z[at[Z] as usize] = z[at[Z] as usize] + all;
        }
    }
}

/// Four at a time and out of line, which beats both a plain loop and the processor's own gather.
#[inline(never)]
fn gather<T: Copy>(edge: &[T], lanes: &[u32], values: &mut [T]) {
    let (lanes, last_lanes) = lanes.as_chunks::<4>();
    let (values, last_values) = values.as_chunks_mut::<4>();
    let groups = values.iter_mut().zip(lanes);
    groups.for_each(|(values, lanes)| *values = lanes.map(|lane| edge[lane as usize]));
    last_values.iter_mut().zip(last_lanes).for_each(|(value, &lane)| *value = edge[lane as usize]);
}

/// One edge's view of the block at hand.
struct Buffer<'a, T> {
    lanes: Option<&'a [u32]>,
    values: &'a mut [T],
    /// The start of the block that `values` stands for.
    start: Option<u32>,
    all_zero: bool,
}

impl<'a, T: Weight> Buffer<'a, T> {
    #[inline(always)]
    fn new(lanes: &'a Option<Vec<u32>>, values: &'a mut [T]) -> Self {
        Self { lanes: lanes.as_deref(), values, start: None, all_zero: false }
    }

    /// The block at `start`, unless it is known to be all zero.
    #[inline(always)]
    fn read<'s>(&'s mut self, edge: &'s [T], start: u32) -> Option<&'s [T]> {
        let edge = &edge[start as usize..];
        let Some(lanes) = self.lanes else { return Some(&edge[..self.values.len()]) };
        if self.start.replace(start) != Some(start) {
            gather(edge, lanes, self.values);
            self.all_zero = self.values.iter().fold(true, |all, value| all & value.is_zero());
        }
        (!self.all_zero).then_some(self.values)
    }

    /// Where to add the block at `start`.
    #[inline(always)]
    fn write<'s>(&'s mut self, edge: &'s mut [T], start: u32) -> &'s mut [T] {
        if self.lanes.is_none() {
            return &mut edge[start as usize..][..self.values.len()];
        }
        if self.start != Some(start) {
            self.flush(edge);
            self.values.fill(T::ZERO);
            self.start = Some(start);
        }
        self.values
    }

    #[inline(always)]
    fn flush(&mut self, edge: &mut [T]) {
        if let Some((start, lanes)) = self.start.zip(self.lanes) {
            let edge = &mut edge[start as usize..];
            for (&value, &lane) in self.values.iter().zip(lanes) {
                edge[lane as usize] = edge[lane as usize] + value;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_split_agrees_with_a_plain_sum() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..300 {
            let mut sizes = [1; 3];
            let mut axis = || {
                let (width, edges) = (random.u32(1..5), random.choice([3, 5, 6, 7, 7]).unwrap());
                let strides =
                    [0, 1, 2].map(|edge| if edges >> edge & 1 == 1 { sizes[edge] } else { 0 });
                (0..3).filter(|&edge| strides[edge] > 0).for_each(|edge| sizes[edge] *= width);
                Axis::from_iter((0..width).map(|state| strides.map(|stride| stride * state)))
            };
            let mut axes = Vec::from_iter((0..10).map(|_| axis()));
            axes.reverse();
            let [x, y, mut got] =
                sizes.map(|size| Vec::from_iter((0..size).map(|_| f64::from(random.u8(..3)))));
            let mut want = vec![0.0; got.len()];
            offsets(&axes)
                .iter()
                .for_each(|at| want[at[2] as usize] += x[at[0] as usize] * y[at[1] as usize]);
            let contraction = Contraction::new(&axes, sizes.map(|size| size as usize), None);
            contraction.apply::<f64, 0, 1, 2>(&x, &y, &mut got, &mut vec![9.0; contraction.room()]);
            assert_eq!(got, want);
        }
    }
}
