//! One bound on the buffers of all clients.
//!
//! Each client has a small allowance of its own, which is enough to go on with, so none can stop
//! another. Anything more is leased from here. Memory that only makes a stream faster comes from the
//! first half. Memory that a long line, a body or an answer cannot do without may come from the
//! rest, as long as it leaves as much again for others.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::Notify;

/// The budget, unless the longest line needs more.
const BYTES: usize = 256 << 20;
/// What one buffer may hold without a lease.
pub(super) const ALLOWANCE: usize = 32 << 10;

#[derive(Debug)]
pub(super) struct Budget {
    total: usize,
    leased: AtomicUsize,
    freed: Notify,
}

/// Some of the budget, until this is dropped.
#[derive(Debug)]
pub(super) struct Lease {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(line_limit: usize) -> Arc<Self> {
        let total = BYTES.max(line_limit.saturating_mul(10));
        Arc::new(Self { total, leased: AtomicUsize::new(0), freed: Notify::new() })
    }

    pub fn leased(&self) -> usize {
        self.leased.load(Relaxed)
    }

    /// A lease of nothing yet.
    pub fn lease(self: &Arc<Self>) -> Lease {
        Lease { budget: self.clone(), bytes: 0 }
    }
}

impl Lease {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// The most that [`need`](Self::need) would grant now, or else the allowance.
    pub fn room(&self) -> usize {
        ((self.budget.total + self.bytes).saturating_sub(self.budget.leased()) / 2).max(ALLOWANCE)
    }

    /// Asks for memory that only makes a stream faster. One that `has` some already is the first
    /// to go without.
    pub fn want(&mut self, bytes: usize, has: usize) -> bool {
        self.resize(bytes, self.budget.total / 2 + 2 * has)
    }

    /// Asks for memory that a request cannot do without.
    pub fn need(&mut self, bytes: usize) -> bool {
        self.resize(bytes, bytes)
    }

    /// The same, once it can be had.
    pub async fn wait_for(&mut self, bytes: usize) {
        let budget = self.budget.clone();
        loop {
            let freed = budget.freed.notified();
            if self.need(bytes) {
                return;
            }
            freed.await;
        }
    }

    /// Notes what is in use, whether or not there is room for it.
    pub fn set(&mut self, bytes: usize) {
        let (Budget { leased, freed, .. }, old) =
            (&*self.budget, std::mem::replace(&mut self.bytes, bytes));
        if bytes > old {
            leased.fetch_add(bytes - old, Relaxed);
        } else if bytes < old {
            leased.fetch_sub(old - bytes, Relaxed);
            freed.notify_waiters();
        }
    }

    /// Becomes `bytes` if that is no more than it was, or leaves `spare` free.
    fn resize(&mut self, bytes: usize, spare: usize) -> bool {
        let (Budget { total, leased, .. }, more) =
            (&*self.budget, bytes.saturating_sub(self.bytes));
        let grow = |leased: usize| Some(leased + more).filter(|leased| leased + spare <= *total);
        let is_granted = more == 0 || leased.fetch_update(Relaxed, Relaxed, grow).is_ok();
        if is_granted {
            self.bytes += more;
            self.set(bytes);
        }
        is_granted
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.set(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_kind_of_lease_can_leave_others_with_nothing() {
        let budget = Budget::new(0);
        let lease = |ask: fn(&mut Lease) -> bool| {
            Some(budget.lease()).and_then(|mut lease| ask(&mut lease).then_some(lease))
        };
        let fast = Vec::from_iter(std::iter::from_fn(|| lease(|lease| lease.want(1 << 20, 0))));
        let large = Vec::from_iter(std::iter::from_fn(|| lease(|lease| lease.need(40 << 20))));
        assert_eq!((fast.len(), large.len(), budget.lease().room()), (128, 2, 24 << 20));
        drop((fast, large));
        assert_eq!(budget.leased(), 0);
    }
}
