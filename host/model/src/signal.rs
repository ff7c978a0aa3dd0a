//! How a query's threads are woken and stopped.

use std::{
    sync::{
        Condvar, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use crate::{Error, Result};

#[derive(Default)]
pub struct Signal {
    woken: Mutex<bool>,
    changed: Condvar,
    stopping: AtomicBool,
    aborted: AtomicBool,
}

impl Signal {
    fn lock(&self) -> MutexGuard<'_, bool> {
        self.woken.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells the driver that there may be work.
    pub fn wake(&self) {
        *self.lock() = true;
        self.changed.notify_all();
    }

    /// Asks for a stop after the batch in hand. Back-offs give up at once.
    pub fn stop(&self) {
        self.stopping.store(true, SeqCst);
        self.wake();
    }

    /// Asks for a stop now. The batch in hand is dropped, and rerun at the next start.
    pub fn abort(&self) {
        self.aborted.store(true, SeqCst);
        self.stop();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.load(SeqCst)
    }

    /// For long loops: fails once the query has been aborted.
    pub fn check(&self) -> Result<()> {
        if self.aborted.load(SeqCst) { Err(Error::stopped()) } else { Ok(()) }
    }

    /// The driver's wait: until [`Self::wake`] or the timeout.
    pub fn wait(&self, timeout: Duration) {
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, |woken| !*woken);
        *waited.unwrap_or_else(PoisonError::into_inner).0 = false;
    }

    /// A back-off, which fails as soon as the query is stopping.
    pub fn sleep(&self, length: Duration) -> Result<()> {
        drop(self.changed.wait_timeout_while(self.lock(), length, |_| !self.is_stopping()));
        if self.is_stopping() { Err(Error::stopped()) } else { Ok(()) }
    }
}
