//! A query's own threads. Nothing is pooled across queries, so one that is stuck holds up no other.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wasmill_model::{Error, ErrorKind, Result};

/// Turns a panic into an error, so that a bug fails one query and not the process.
pub(crate) fn catching<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let message =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(Error::bug(format!(
            "internal error: {}; please report it with the query",
            message.unwrap_or("a panic")
        )))
    })
}

/// Works on each item, on a thread of its own if `in_parallel`. The results keep the items' order.
pub(crate) fn each<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    in_parallel: bool,
    work: impl Fn(I) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let mut items = items.into_iter();
    if !in_parallel {
        return items.map(work).collect();
    }
    let (first, work) = (items.next(), &work);
    let results: Vec<Result<T>> = std::thread::scope(|scope| {
        let spawn = |item| {
            let thread =
                std::thread::Builder::new().name("wasmill-worker".into()).stack_size(crate::STACK_BYTES);
            thread.spawn_scoped(scope, move || catching(|| work(item)))
        };
        let others: Vec<_> = items.map(spawn).collect();
        let first = first.map(work);
        let others = others.into_iter().map(|thread| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|_| Err(Error::bug("a worker thread died"))),
            Err(error) => {
                Err(Error::unavailable(format!("cannot start a thread: {error}; lower `parallelism`")))
            }
        });
        first.into_iter().chain(others).collect()
    });
    // Workers give up once another has failed, and theirs is not the cause.
    match results
        .iter()
        .filter_map(|result| result.as_ref().err())
        .find(|error| error.kind != ErrorKind::Stopped)
    {
        Some(cause) => Err(cause.clone()),
        None => results.into_iter().collect(),
    }
}
