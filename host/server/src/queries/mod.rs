//! The deployed queries, and everything that changes one.
//!
//! Each change is made durable first and acted on second, so a server that is killed at any point
//! restarts with either the old wish or the new one.

mod definition;
mod handle;
mod inspect;
mod review;
mod tables;
mod worker;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

pub use definition::Submission;
use definition::{Definition, Fault, Intent, Stored};
use handle::Control;
pub use handle::{Handle, Totals};
use parking_lot::{Mutex, MutexGuard, RwLock};
use wasmill_engine::checkpoint::Checkpoint;
use wasmill_model::Result;
use wasmill_storage::Store;
use worker::Worker;

use crate::{
    app::Services,
    modules::Pin,
    names,
    problem::{Code, Outcome, Problem},
    wire::{self, Deleted, LogLevel},
};

/// How long the batch in hand may take before a stop drops it.
const STOP_GRACE: Duration = Duration::from_secs(3);
const ABORT_GRACE: Duration = Duration::from_secs(30);
/// How long a reply waits for `starting` to end.
const START_WAIT: Duration = Duration::from_secs(2);

pub struct Queries {
    services: Arc<Services>,
    stall_after: Duration,
    all: RwLock<BTreeMap<String, Arc<Handle>>>,
    admission: Mutex<()>,
}

impl Queries {
    pub fn open(services: Arc<Services>, stall_after: Duration) -> Result<Self> {
        let open = |stored: Stored| {
            (stored.definition.name.clone(), Arc::new(Handle::new(services.clone(), stored)))
        };
        let all = services.catalog.load()?.into_iter().map(open).collect();
        Ok(Self { services, stall_after, all: RwLock::new(all), admission: Mutex::default() })
    }

    /// Starts the queries that were running when the server last ended.
    pub fn resume(&self) {
        for handle in self.handles().iter().filter(|handle| handle.stored().intent == Intent::Run) {
            if let Err(error) = handle.launch(&mut handle.control.lock()) {
                handle.announce(LogLevel::Error, &error.message);
            }
        }
    }

    /// Ends every query's thread and leaves its intent alone.
    pub fn shut_down(&self) {
        let handles = self.handles();
        let mut controls: Vec<_> = handles.iter().map(|handle| handle.control.lock()).collect();
        let deadline = Instant::now() + STOP_GRACE;
        controls.iter().filter_map(|control| control.worker.as_ref()).for_each(Worker::stop);
        for (handle, control) in handles.iter().zip(&mut controls) {
            control.deleted = true;
            drop(handle.halt(control, deadline));
        }
    }

    /// While this is held, no query takes up a name, a checkpoint, a module or a stream.
    pub fn admission(&self) -> MutexGuard<'_, ()> {
        self.admission.lock()
    }

    pub fn handles(&self) -> Vec<Arc<Handle>> {
        self.all.read().values().cloned().collect()
    }

    pub fn find(&self, name: &str) -> Outcome<Arc<Handle>> {
        let all = self.all.read();
        all.get(name)
            .cloned()
            .ok_or_else(|| Problem::not_found("query", name, all.keys().map(String::as_str)))
    }

    fn names_where(&self, test: impl Fn(&Definition) -> bool) -> Vec<String> {
        let handles = self.handles().into_iter();
        handles.filter(|handle| test(&handle.definition())).map(|handle| handle.name.clone()).collect()
    }

    pub fn using_module(&self, pin: &Pin) -> Vec<String> {
        self.names_where(|definition| definition.modules.values().any(|used| used == pin))
    }

    pub fn using_stream(&self, stream: &str) -> Vec<String> {
        self.names_where(|definition| definition.streams.iter().any(|used| used == stream))
    }

    pub fn show(&self, handle: &Handle) -> wire::Query {
        handle.show(self.stall_after)
    }

    pub fn detail(&self, handle: &Handle) -> wire::QueryDetail {
        let definition = handle.definition();
        wire::QueryDetail {
            query: self.show(handle),
            definition: definition.submission.text.clone(),
            vars: definition.submission.vars.clone(),
            checkpoint_location: definition.checkpoint_location(&self.services).display().to_string(),
            plan: definition.plan.clone(),
        }
    }

    pub fn create(&self, submission: &Submission, name: Option<&str>) -> Outcome<wire::QueryDetail> {
        if let Some(name) = submission.parse().ok().and_then(|spec| spec.name) {
            self.require_free_name(&name)?;
        }
        let (definition, query) = Definition::check(&self.services, submission, name)?;
        let admission = self.admission();
        self.require_free_name(&definition.name)?;
        self.require_free_checkpoint(&definition)?;
        self.require_modules(&definition)?;
        review::require_compatible(self.judge(&definition, &query, None)?)?;
        self.services.history.forget(&definition.name)?;
        let now = crate::now();
        let stored = Stored {
            definition: definition.into(),
            intent: Intent::Run,
            id: None,
            revision: 1,
            created_at: now.clone(),
            updated_at: now,
        };
        self.services.catalog.put(&stored)?;
        let handle = Arc::new(Handle::new(self.services.clone(), stored));
        let mut control = handle.control.lock();
        self.all.write().insert(handle.name.clone(), handle.clone());
        drop(admission);
        handle.launch(&mut control)?;
        drop(control);
        handle.await_start(START_WAIT);
        Ok(self.detail(&handle))
    }

    /// Moves a query to a new version between two batches. The same version again disturbs nothing.
    pub fn upgrade(&self, name: &str, submission: &Submission) -> Outcome<wire::QueryDetail> {
        let handle = self.change(name, |handle, control| {
            let old = handle.definition();
            let (new, query) = Definition::check(&self.services, submission, Some(name))?;
            if (&new.submission, &new.modules) == (&old.submission, &old.modules) {
                return handle.revive(control);
            }
            let judge = || review::require_compatible(self.judge(&new, &query, Some(&old))?);
            judge()?;
            handle.paused(control, || {
                // The old version may have committed more since.
                judge()?;
                let _admission = self.admission();
                self.require_modules(&new)?;
                handle.update(|stored| {
                    stored.definition = new.clone().into();
                    stored.revision += 1;
                    stored.updated_at = crate::now();
                    stored.intent.revive();
                })?;
                handle.live.lock().clear_tails();
                handle
                    .announce(LogLevel::Info, &format!("upgraded to revision {}", handle.stored().revision));
                Ok(())
            })
        })?;
        Ok(self.detail(&handle))
    }

    pub fn stop(&self, name: &str) -> Outcome<wire::Query> {
        let handle = self.change(name, |handle, control| {
            handle.update(|stored| {
                if stored.intent == Intent::Run {
                    stored.intent = Intent::Stopped;
                }
            })?;
            handle.halt(control, Instant::now() + STOP_GRACE)
        })?;
        Ok(self.show(&handle))
    }

    pub fn start(&self, name: &str) -> Outcome<wire::Query> {
        let handle = self.change(name, |handle, control| match handle.stored().intent {
            Intent::Stopped => {
                handle.paused(control, || Ok(handle.update(|stored| stored.intent = Intent::Run)?))
            }
            _ => handle.revive(control),
        })?;
        Ok(self.show(&handle))
    }

    /// Goes back to just after a batch, or with `None` to the very start.
    pub fn rewind(&self, name: &str, batch: Option<u64>) -> Outcome<wire::Query> {
        let handle = self.change(name, |handle, control| {
            handle.paused(control, || {
                handle.checkpoint()?.rewind(batch)?;
                let done = batch.map_or("reset".into(), |batch| format!("rewound to batch {batch}"));
                handle.announce(LogLevel::Info, &done);
                Ok(handle.update(|stored| stored.intent.revive())?)
            })
        })?;
        Ok(self.show(&handle))
    }

    pub fn delete(&self, name: &str, purge: bool) -> Outcome<Deleted> {
        if purge && self.find(name).is_err() {
            return self.purge_leftover(name);
        }
        let handle = self.change(name, |handle, control| {
            // Stopped first, so that a crash cannot leave it running on half a checkpoint.
            handle.update(|stored| stored.intent = Intent::Stopped)?;
            handle.halt(control, Instant::now() + STOP_GRACE)?;
            if purge {
                handle.purge()?;
            }
            let _admission = self.admission();
            self.services.catalog.remove(&handle.stored())?;
            control.deleted = true;
            self.all.write().remove(name);
            Ok(self.services.history.forget(name)?)
        })?;
        Ok(deleted(name, purge, &handle.definition().checkpoint_location(&self.services)))
    }

    /// Purges the checkpoint that the server kept for a query deleted earlier.
    fn purge_leftover(&self, name: &str) -> Outcome<Deleted> {
        let _admission = self.admission();
        let path = self.services.checkpoints.join(name);
        if names::check("query", name).is_err() || self.services.storage.store.stat(&path)?.is_none() {
            return Err(Problem::not_found("query", name, []));
        }
        self.require_free_name(name)?;
        self.services.storage.store.delete(&path)?;
        Ok(deleted(name, true, &path))
    }

    fn change(
        &self,
        name: &str,
        change: impl FnOnce(&Arc<Handle>, &mut Control) -> Outcome<()>,
    ) -> Outcome<Arc<Handle>> {
        let handle = self.find(name)?;
        let mut control = handle.control.lock();
        if control.deleted {
            return Err(Problem::not_found("query", name, []));
        }
        change(&handle, &mut control)?;
        drop(control);
        handle.await_start(START_WAIT);
        Ok(handle)
    }
}

fn deleted(name: &str, purged: bool, checkpoint: &Path) -> Deleted {
    let checkpoint_location = checkpoint.display().to_string();
    let message = match purged {
        true => format!("its checkpoint in {checkpoint_location} is purged; its output is untouched"),
        false => format!(
            "its checkpoint is kept in {checkpoint_location}, so the same query deployed again goes on from there"
        ),
    };
    Deleted {
        name: name.into(),
        purged,
        checkpoint_location,
        message: format!("`{name}` is deleted and {message}"),
    }
}

impl Handle {
    fn launch(self: &Arc<Self>, control: &mut Control) -> Result<()> {
        let worker = Worker::spawn(self).inspect_err(|error| self.conclude(Intent::Failed(error.into())))?;
        control.worker = Some(worker);
        Ok(())
    }

    /// Ends the query's thread, dropping the batch in hand if that is not done by the deadline.
    fn halt(&self, control: &mut Control, deadline: Instant) -> Outcome<()> {
        let Some(worker) = &control.worker else { return Ok(()) };
        let ends_by = |deadline| {
            !self
                .moved
                .wait_while_until(&mut self.live.lock(), |live| live.state.is_some(), deadline)
                .timed_out()
        };
        worker.stop();
        if !ends_by(deadline) {
            worker.abort();
            if !ends_by(deadline + ABORT_GRACE) {
                return Err(Code::Busy.because(format!(
                    "`{}` is waiting on a disk or a network and stops when that answers; try again",
                    self.name
                )));
            }
        }
        control.worker = None;
        Ok(())
    }

    /// Does the work between two batches. Whether or not it succeeds, a query that is to run then runs.
    fn paused(self: &Arc<Self>, control: &mut Control, work: impl FnOnce() -> Outcome<()>) -> Outcome<()> {
        self.halt(control, Instant::now() + STOP_GRACE).inspect_err(|problem| {
            // Its thread will end with nobody there to start another.
            self.conclude(Intent::Failed(Fault { code: problem.code, message: problem.detail.clone() }));
        })?;
        let outcome = work();
        if self.stored().intent == Intent::Run {
            self.launch(control)?;
        }
        outcome
    }

    /// Runs a query that has ended by itself again, and cuts a back-off short.
    fn revive(self: &Arc<Self>, control: &mut Control) -> Outcome<()> {
        let state = self.live.lock().state;
        let is_active = matches!(state, Some(wire::QueryState::Starting | wire::QueryState::Running));
        if is_active && self.stored().intent == Intent::Run {
            return Ok(());
        }
        self.paused(control, || Ok(self.update(|stored| stored.intent.revive())?))
    }

    /// The store that holds its checkpoint, and the place there.
    fn checkpoint_place(&self) -> Result<(Arc<dyn Store>, PathBuf)> {
        let definition = self.definition();
        let storage = match definition.own_checkpoint {
            Some(_) => definition::environment(&self.services, None, Arc::default())
                .storage_for(&definition.spec()?)?,
            None => self.services.storage.clone(),
        };
        Ok((storage.store, definition.checkpoint_location(&self.services)))
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        self.checkpoint_place().map(|(store, path)| Checkpoint::new(store, &path))
    }

    fn purge(&self) -> Result<()> {
        match self.definition().own_checkpoint {
            Some(_) => self.checkpoint()?.purge(),
            // The folder is the server's own, so it can go even if the checkpoint is damaged.
            None => self.services.storage.store.delete(&self.services.checkpoints.join(&self.name)),
        }
    }
}
