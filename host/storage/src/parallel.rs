//! Doing one thing to many files at once.

use std::thread;

use wasmill_model::{Error, Result};

/// Enough requests under way to hide a remote store's latency, and too few to be throttled.
pub const PARALLEL_REQUESTS: usize = 16;

/// Applies `work` to every item, on up to `threads` threads, and keeps the order.
pub fn in_parallel<T: Sync, R: Send>(
    items: &[T],
    threads: usize,
    work: &(dyn Fn(&T) -> Result<R> + Sync),
) -> Result<Vec<R>> {
    let run = |items: &[T]| items.iter().map(work).collect::<Result<Vec<_>>>();
    if threads <= 1 || items.len() <= 1 {
        return run(items);
    }
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(threads));
        let workers: Vec<_> = shares.map(|items| scope.spawn(move || run(items))).collect();
        let joined = workers.into_iter().map(|worker| worker.join());
        let shares: Vec<_> =
            joined.map(|share| share.unwrap_or_else(|_| Err(Error::bug("a thread panicked")))).collect();
        Ok(shares.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}
