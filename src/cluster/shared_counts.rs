//! Shared counts as plain vectors, for partitions that each hold some of a fleet's keys.

use std::ops::Range;

use crate::engine::{Engine, RowId};
use crate::network::Network;

/// One partition's part in counts that several add up, cell by cell as at the last merge.
///
/// What it has counted is kept apart from the sum. Subtracting the others from that would round
/// differently each time that they changed, and the partitions would never settle.
#[derive(Clone, Debug)]
pub(super) struct SharedPart {
    pub own: Vec<f64>,
    pub others: Vec<f64>,
}

fn rows(network: &Network) -> impl Iterator<Item = RowId> {
    let shared = network
        .ids()
        .filter(|&id| (network[id].shared || network[id].pooled) && network[id].learns());
    shared.flat_map(|id| network.rows(id))
}

/// Each shared row, with its place in a vector of them all.
fn places(network: &Network) -> impl Iterator<Item = (RowId, Range<usize>)> {
    rows(network).scan(0, |end, row| {
        let start = std::mem::replace(end, *end + network[row.0].fleet_cells());
        Some((row, start..*end))
    })
}

fn stored(engine: &Engine) -> Vec<f64> {
    let mut all = Vec::new();
    for (row, place) in places(engine.network()) {
        all.extend(engine.get_shared_row(row).unwrap_or_default());
        all.resize(place.end, 0.0);
    }
    all
}

/// Adds `more` to `sums`, or with a `sign` of −1 takes it back, as each row's family does.
pub(super) fn add(network: &Network, sums: &mut [f64], more: &[f64], sign: f64) {
    for (row, place) in places(network).take_while(|(_, place)| place.end <= more.len()) {
        network[row.0].add_for_fleet(&mut sums[place.clone()], &more[place], sign);
    }
}

impl SharedPart {
    /// The part of one that has counted nothing.
    pub fn new(network: &Network) -> Self {
        let cells = places(network).last().map_or(0, |(_, place)| place.end);
        Self { own: vec![0.0; cells], others: vec![0.0; cells] }
    }

    /// Whether some numbers could be data for all the rows.
    pub fn fits(&self, network: &Network, counts: &[f64]) -> bool {
        let fits = |((node, row), place): (RowId, _)| {
            network[node].can_store_for_fleet(network.prior(node, row as usize), &counts[place])
        };
        counts.len() == self.own.len() && places(network).all(fits)
    }

    fn sums(&self, network: &Network) -> Vec<f64> {
        let mut sums = self.own.clone();
        add(network, &mut sums, &self.others, 1.0);
        sums
    }

    /// What its own events have counted by now.
    pub fn own_now(&self, engine: &Engine) -> Vec<f64> {
        let (network, mut own) = (&**engine.network(), self.own.clone());
        let (before, now) = (self.sums(network), stored(engine));
        for (row, place) in
            places(network).filter(|(_, place)| before[place.clone()] != now[place.clone()])
        {
            let (own, others) = (&mut own[place.clone()], &self.others[place.clone()]);
            own.copy_from_slice(&now[place]);
            network[row.0].add_for_fleet(own, others, -1.0);
        }
        own
    }

    /// The part of the sums in `all` that is not in `others`, after both were reloaded. So what this
    /// partition has relearned from its history is its own.
    pub fn subtract_others(all: &Engine, others: &Engine) -> Self {
        let mut own = stored(all);
        // A reload makes each pool anew from the engine's keys, so `others` has none.
        let others = stored(others);
        add(all.network(), &mut own, &others, -1.0);
        Self { own, others }
    }

    /// Takes in what the others have now counted, unless it could not be that.
    pub fn merge(&mut self, engine: &mut Engine, others: Vec<f64>) {
        let network = engine.network().clone();
        if !self.fits(&network, &others) {
            return;
        }
        (self.own, self.others) = (self.own_now(engine), others);
        let (wanted, now) = (self.sums(&network), stored(engine));
        for (row, place) in
            places(&network).filter(|(_, place)| wanted[place.clone()] != now[place.clone()])
        {
            engine.set_shared_row(row, &wanted[place]);
        }
    }
}
