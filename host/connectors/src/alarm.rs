//! Waking the driver at a set time.

use std::{
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use wasmill_model::{Error, Result};

use crate::RunContext;

/// Its thread ends when it is dropped.
pub struct Alarm(Sender<Instant>);

impl Alarm {
    pub fn new(context: &RunContext) -> Result<Self> {
        let (sender, times) = mpsc::channel::<Instant>();
        let signal = context.signal.clone();
        let ring = move || {
            let mut due: Option<Instant> = None;
            loop {
                match times.recv_timeout(
                    due.map_or(Duration::MAX, |due| due.saturating_duration_since(Instant::now())),
                ) {
                    Ok(time) => due = Some(time),
                    Err(RecvTimeoutError::Timeout) => due.take().into_iter().for_each(|_| signal.wake()),
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
        };
        spawn("alarm", ring).map(|()| Self(sender))
    }

    /// Replaces the time set before.
    pub fn set(&self, time: Instant) {
        // The thread outlives the sender.
        let _ = self.0.send(time);
    }
}

pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let spawned = thread::Builder::new().name(name.into()).spawn(work);
    spawned.map(drop).map_err(|error| Error::unavailable(format!("cannot start a thread: {error}")))
}
