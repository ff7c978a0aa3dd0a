//! The memory that all the state of a process may use.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub struct Budget {
    limit: u64,
    used: AtomicU64,
    holders: AtomicU64,
    pub(crate) folder: PathBuf,
}

impl Budget {
    /// What does not fit goes to a scratch folder inside `folder`.
    pub fn new(limit: u64, folder: PathBuf) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicU64::new(0), holders: AtomicU64::new(0), folder })
    }

    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }
}

/// One shard's part of the budget.
pub(crate) struct Share {
    budget: Arc<Budget>,
    held: u64,
}

impl Share {
    pub fn new(budget: Arc<Budget>) -> Self {
        budget.holders.fetch_add(1, Relaxed);
        Self { budget, held: 0 }
    }

    /// Records what the shard holds, and returns how much of it to spill. A shard within an equal
    /// part of the budget never spills for the sake of a greedier one.
    pub fn hold(&mut self, bytes: u64) -> u64 {
        let change = bytes.wrapping_sub(std::mem::replace(&mut self.held, bytes));
        let used = self.budget.used.fetch_add(change, Relaxed).wrapping_add(change);
        let limit = self.budget.limit;
        if used <= limit {
            return 0;
        }
        // Going well below the limit makes spills few and large.
        let target = limit - limit / 4;
        (used - target).min(bytes.saturating_sub(target / self.budget.holders.load(Relaxed)))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.held, Relaxed);
        self.budget.holders.fetch_sub(1, Relaxed);
    }
}
