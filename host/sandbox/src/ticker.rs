//! The thread that lets running guests be interrupted. It is parked while none runs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
    time::Duration,
};

use wasmill_model::{Error, Result};
use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(25);

#[derive(Default)]
struct Shared {
    running: AtomicUsize,
    parked: AtomicBool,
    dropped: AtomicBool,
}

pub struct Ticker {
    shared: Arc<Shared>,
    thread: Thread,
}

impl Ticker {
    pub fn start(engine: Engine) -> Result<Self> {
        let shared = Arc::<Shared>::default();
        let state = shared.clone();
        let tick = move || {
            while !state.dropped.load(SeqCst) {
                // Set before `running` is read, so that a guest that starts meanwhile sees it.
                state.parked.store(true, SeqCst);
                if state.running.load(SeqCst) == 0 {
                    thread::park();
                }
                state.parked.store(false, SeqCst);
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        };
        let handle = thread::Builder::new().name("sandbox-ticker".into()).spawn(tick);
        Ok(Self { shared, thread: handle.map_err(Error::unavailable)?.thread().clone() })
    }

    /// Keeps the epoch moving until the result is dropped.
    pub fn hold(&self) -> Hold<'_> {
        self.shared.running.fetch_add(1, SeqCst);
        if self.shared.parked.load(SeqCst) {
            self.thread.unpark();
        }
        Hold(&self.shared)
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.shared.dropped.store(true, SeqCst);
        self.thread.unpark();
    }
}

pub struct Hold<'a>(&'a Shared);

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
