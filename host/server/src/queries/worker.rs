//! A query's thread: it runs the query, restarts it after passing faults, and reports what it does.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use serde_json::Value;
use tracing::Level;
use wasmill_engine::{Observer, Outcome, Query};
use wasmill_model::{
    Error, ErrorKind, Result, Zone, duration,
    progress::Progress,
    query::DEAD_LETTERS,
    signal::Signal,
    time::{self, Clock, SystemClock},
};

use super::{
    definition::{Intent, environment},
    handle::{Handle, Moment, clip},
};
use crate::{
    rows,
    store::history::Series,
    threads,
    wire::{Event, EventKind, LogLevel, QueryState},
};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub(super) struct Worker {
    /// Ends the thread's loop and its back-off.
    supervision: Arc<Signal>,
    /// Each run has a signal of its own, since a failing run may abort it.
    run: Arc<Mutex<Arc<Signal>>>,
}

impl Worker {
    pub fn spawn(handle: &Arc<Handle>) -> Result<Self> {
        let worker = Self::default();
        handle.live.lock().state = Some(QueryState::Starting);
        let (supervisor, ending) = (worker.clone(), Ending(handle.clone()));
        threads::spawn(&handle.name, move || supervisor.supervise(ending))?;
        Ok(worker)
    }

    /// Asks for an end after the batch in hand.
    pub fn stop(&self) {
        self.supervision.stop();
        self.run.lock().stop();
    }

    pub fn abort(&self) {
        self.supervision.stop();
        self.run.lock().abort();
    }

    fn supervise(&self, ending: Ending) {
        let handle = ending.0.clone();
        let mut pause = FIRST_PAUSE;
        loop {
            let signal = Arc::<Signal>::default();
            *self.run.lock() = signal.clone();
            if self.supervision.is_stopping() {
                return;
            }
            let run = Arc::new(Run { handle: handle.clone(), ids: OnceLock::new(), zone: OnceLock::new() });
            let error = match run.execute(signal) {
                Err(error) if error.kind == ErrorKind::Unavailable => error,
                end => {
                    conclude(&handle, &end);
                    // Whoever hears the event may ask for the state at once.
                    drop(ending);
                    return run.terminated(end.err());
                }
            };
            pause = back_off(&handle, &error, pause);
            run.terminated(Some(error));
            if self.supervision.sleep(pause).is_err() {
                return;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
}

fn conclude(handle: &Handle, end: &Result<Outcome>) {
    match end {
        Ok(Outcome::Stopped) => handle.announce(LogLevel::Info, "stopped"),
        Ok(Outcome::Finished) => {
            handle.announce(LogLevel::Info, "finished");
            handle.conclude(Intent::Finished);
        }
        Err(error) => {
            handle.announce(LogLevel::Error, &format!("failed: {error}"));
            handle.conclude(Intent::Failed(error.into()));
        }
    }
}

/// Marks the query as restarting and returns the pause, which is short again if the run got anywhere.
fn back_off(handle: &Handle, error: &Error, pause: Duration) -> Duration {
    let mut live = handle.live.lock();
    let pause = if live.fault.replace(error.into()).is_none() { FIRST_PAUSE } else { pause };
    live.state = Some(QueryState::Restarting);
    live.retry_at = Some(time::iso(SystemClock.now() + pause.as_micros() as i64));
    live.end_work();
    live.totals.restarts += 1;
    drop(live);
    handle.moved.notify_all();
    handle.announce(LogLevel::Warn, &format!("restarting in {}: {error}", duration::describe(pause)));
    pause
}

/// Marks the thread's end, however it comes.
struct Ending(Arc<Handle>);

impl Drop for Ending {
    fn drop(&mut self) {
        if std::thread::panicking() {
            conclude(
                &self.0,
                &Err(Error::bug("the query met a bug in wasmill; the server's log has the details")),
            );
        }
        let mut live = self.0.live.lock();
        (live.state, live.fault, live.retry_at) = (None, None, None);
        live.end_work();
        self.0.moved.notify_all();
    }
}

/// One attempt at running the query.
struct Run {
    handle: Arc<Handle>,
    /// The query's and the run's, once it has started.
    ids: OnceLock<(String, String)>,
    zone: OnceLock<Zone>,
}

impl Run {
    fn execute(self: &Arc<Self>, signal: Arc<Signal>) -> Result<Outcome> {
        let Handle { name, services, memory, live, .. } = &*self.handle;
        live.lock().retry_at = None;
        live.lock().begin_work();
        let definition = self.handle.definition();
        definition.streams.iter().try_for_each(|stream| services.streams.ensure(stream))?;
        let spec = definition.spec()?;
        self.zone.set(spec.zone()?).ok();
        Query::prepare(&spec, &environment(services, Some(name), memory.clone()))?.run(signal, self.clone())
    }

    fn publish(&self, event: EventKind, progress: Option<Progress>, exception: Option<String>) {
        let Some((id, run_id)) = self.ids.get().cloned() else { return };
        let (name, timestamp) = (self.handle.name.clone(), crate::now());
        self.handle.services.events.publish(&Event {
            event,
            id,
            run_id,
            name,
            timestamp,
            progress,
            exception,
        });
    }

    fn terminated(&self, error: Option<Error>) {
        // A query that fails as it starts must be heard of too.
        self.ids
            .get_or_init(|| (self.handle.stored().id.unwrap_or_default(), uuid::Uuid::new_v4().to_string()));
        self.publish(EventKind::Terminated, None, error.map(|error| error.message));
    }

    fn mark_healthy(&self) {
        let mut live = self.handle.live.lock();
        (live.state, live.fault, live.busy_since) = (Some(QueryState::Running), None, None);
    }

    fn keep_output(&self, sink: &str, tail: &RecordBatch) -> Result<()> {
        let Handle { name, services, live, .. } = &*self.handle;
        let rows = rows::to_json(tail, self.zone.get().copied().unwrap_or_default(), &services.secrets)?;
        if sink != DEAD_LETTERS {
            live.lock().extend_tail(sink, rows);
            return Ok(());
        }
        let mut letters = Vec::new();
        for row in rows {
            let mut letter: serde_json::Map<String, Value> =
                serde_json::from_str(row.get()).map_err(Error::bug)?;
            for value in letter.values_mut() {
                if let Value::String(text) = value {
                    clip(text);
                }
            }
            letters.push(letter);
        }
        services.history.append(name, Series::DeadLetters, &letters);
        Ok(())
    }
}

impl Observer for Run {
    fn started(&self, id: &str, run_id: &str) {
        let handle = &self.handle;
        // The engine starts again within a run when a source's schema has grown.
        if self.ids.set((id.into(), run_id.into())).is_err() {
            return;
        }
        if handle.stored().id.as_deref() != Some(id)
            && let Err(error) = handle.update(|stored| stored.id = Some(id.into()))
        {
            tracing::warn!("the id of `{}` was not saved: {error}", handle.name);
        }
        handle.announce(LogLevel::Info, "started");
        let mut live = handle.live.lock();
        // After a fault it counts as running only once it has got through a batch.
        if live.fault.is_none() {
            live.state = Some(QueryState::Running);
        }
        (live.run_id, live.busy_since) = (Some(run_id.into()), None);
        drop(live);
        handle.moved.notify_all();
        self.publish(EventKind::Started, None, None);
    }

    fn batch_began(&self, _batch_id: u64) {
        self.handle.live.lock().begin_work();
    }

    fn stepping(&self, is_stepping: bool) {
        self.handle.live.lock().stepping_since = is_stepping.then(Moment::now);
    }

    fn progress(&self, progress: &Progress) {
        self.handle.services.history.append(&self.handle.name, Series::Progress, &[progress]);
        self.handle.live.lock().count(progress);
        self.mark_healthy();
        self.publish(EventKind::Progress, Some(progress.clone()), None);
    }

    fn idle(&self) {
        self.mark_healthy();
        self.publish(EventKind::Idle, None, None);
    }

    fn log(&self, level: Level, origin: &str, message: &str) {
        let level = match level {
            Level::ERROR => LogLevel::Error,
            Level::WARN => LogLevel::Warn,
            Level::INFO => LogLevel::Info,
            _ => LogLevel::Debug,
        };
        self.handle.log(level, origin, message);
    }

    fn output(&self, sink: &str, _batch_id: u64, tail: &RecordBatch) {
        if let Err(error) = self.keep_output(sink, tail) {
            tracing::warn!("the last rows of `{}` cannot be shown: {error}", self.handle.name);
        }
    }
}
