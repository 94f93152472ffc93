//! Watching and stopping a run from another thread.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use crate::Error;

/// Shows how far the runs that were given it have come, and cancels them.
#[derive(Debug, Default)]
pub struct Monitor {
    expected: AtomicU64,
    done: AtomicU64,
    iterations: AtomicU64,
    cancelled: AtomicBool,
}

impl Monitor {
    /// The estimated part of the work that is done, from 0 to 1, or nothing if there is no
    /// estimate. A `while` loop counts when it ends, since its length is not known before.
    pub fn fraction(&self) -> Option<f64> {
        let (done, expected) = (self.done.load(Relaxed), self.expected.load(Relaxed));
        (expected > 0).then(|| (done as f64 / expected as f64).min(1.0))
    }

    /// How many iterations the outermost `while` loops have made.
    pub fn iterations(&self) -> u64 {
        self.iterations.load(Relaxed)
    }

    /// Makes a run fail with [`Error::Cancelled`] at its next kernel or batch of tasks,
    /// and keeps any run that has not started from starting.
    pub fn cancel(&self) {
        self.cancelled.store(true, Relaxed);
    }

    /// Fails if the runs have been cancelled.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Error> {
        if self.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }

    pub(crate) fn expect(&self, work: u64) {
        self.expected.fetch_add(work, Relaxed);
    }

    pub(crate) fn advance(&self, work: u64) {
        self.done.fetch_add(work, Relaxed);
    }

    pub(crate) fn count_iteration(&self) {
        self.iterations.fetch_add(1, Relaxed);
    }
}
