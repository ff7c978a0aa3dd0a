//! A worker's sessions, and the compiled modules that outlive them.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use arrow::buffer::Buffer;
use parking_lot::Mutex;
use wasmill_model::{Error, ErrorKind, Result, cluster::WorkerQuery};
use wasmill_sandbox::{Limits, Module, Sandbox};
use wasmill_storage::Storage;

use super::{
    Packet,
    protocol::{Opened, Opening, Parting, Request},
    session::{Session, Shared},
    stand_ins::{Shipped, StandIns},
    wire::{self, Message, Parts},
};
use crate::{Environment, Runtime, Warehouse, dataflow::catching};

/// A session is dropped when its driver has not been heard from for this long.
const ORPHANED: Duration = Duration::from_secs(60);
const MODULE_KEPT: Duration = Duration::from_secs(600);

/// Its calls block: make them on threads with [`crate::STACK_BYTES`] of stack.
pub struct Workshop {
    runtime: Arc<Runtime>,
    /// With this worker's own grants.
    storage: Storage,
    slots: Mutex<HashMap<String, Arc<Slot>>>,
    /// One for each set of limits that is in use.
    sandboxes: Mutex<Vec<Arc<Sandbox>>>,
    /// By digest, with the time of their last use.
    modules: Mutex<HashMap<String, (Arc<Module>, Instant)>>,
}

struct Slot {
    /// The checkpoint's place and id.
    query: (PathBuf, String),
    epoch: u64,
    renewed: Mutex<Instant>,
    shared: Arc<Shared>,
    /// Why a stage failed. The driver asks for it when it closes the session.
    error: Mutex<Option<Error>>,
    session: Mutex<Option<Session>>,
}

impl Workshop {
    pub fn new(runtime: Arc<Runtime>, storage: Storage) -> Self {
        Self {
            runtime,
            storage,
            slots: Mutex::default(),
            sandboxes: Mutex::default(),
            modules: Mutex::default(),
        }
    }

    pub fn answer(&self, session: &str, request: Buffer) -> Result<Vec<u8>> {
        let message = match wire::open(request)? {
            (Request::Open(opening), parts) => {
                Message::new(&catching(|| self.open(session, *opening, parts)).unwrap_or_else(Opened::Failed))
            }
            (Request::Close { has_failed }, _) => Message::new(&self.close(session, has_failed)),
        };
        message.map(Message::finish)
    }

    /// The error says little: the cause is kept for the driver.
    pub fn run_stage(&self, session: &str, stage: usize, inbound: Vec<Buffer>) -> Result<Vec<Packet>> {
        let gone = || Error::unavailable("a worker no longer has the query");
        let slot = self.slots.lock().get(session).cloned().ok_or_else(gone)?;
        let (mut running, began) = (slot.session.lock(), Instant::now());
        let session = running.as_mut().ok_or_else(gone)?;
        let outcome = catching(|| session.run_stage(stage, inbound));
        slot.shared.status.lock().busy_seconds += began.elapsed().as_secs_f64();
        let error = match outcome {
            Ok(packets) => return Ok(packets),
            Err(error) => session.log.secrets.hide_in(error),
        };
        session.abandon(&error.message);
        (*slot.error.lock(), *running) = (Some(error), None);
        Err(Error::unavailable("a worker has failed"))
    }

    /// A driver still wants these sessions. Returns how those that are here stand.
    pub fn renew(&self, sessions: &[String]) -> Vec<WorkerQuery> {
        let slots = self.slots.lock();
        let renew = |slot: &Arc<Slot>| {
            *slot.renewed.lock() = Instant::now();
            slot.shared.status.lock().clone()
        };
        let statuses = sessions.iter().filter_map(|session| slots.get(session)).map(renew);
        statuses.filter(|status| status.partitions > 0).collect()
    }

    /// Drops what has been out of use for long. Call it every few seconds.
    pub fn tidy(&self) {
        drop(self.evict(|slot| slot.renewed.lock().elapsed() >= ORPHANED));
        self.modules.lock().retain(|_, (module, used)| {
            if Arc::strong_count(module) > 1 {
                *used = Instant::now();
            }
            used.elapsed() < MODULE_KEPT
        });
        self.sandboxes.lock().retain(|sandbox| Arc::strong_count(sandbox) > 1);
    }

    pub fn is_empty(&self) -> bool {
        self.slots.lock().is_empty()
    }

    fn evict(&self, goes: impl Fn(&Slot) -> bool) -> Vec<Arc<Slot>> {
        let evicted: Vec<_> =
            self.slots.lock().extract_if(|_, slot| goes(slot)).map(|(_, slot)| slot).collect();
        evicted.iter().for_each(|slot| slot.shared.signal.abort());
        evicted
    }

    fn open(&self, session: &str, opening: Opening, mut parts: Parts) -> Result<Opened> {
        let mut sources = HashMap::new();
        for (name, &hidden) in &opening.shipped_sources {
            sources.insert(name.clone(), Shipped { schema: parts.rows()?.schema(), hidden });
        }
        let sandbox = self.sandbox(&opening.limits)?;
        let modules = self.modules(&sandbox, &opening, parts)?;
        let lacking: Vec<_> =
            opening.modules.values().filter(|digest| !modules.contains_key(*digest)).cloned().collect();
        if !lacking.is_empty() {
            return Ok(Opened::Lacks(lacking));
        }
        let slot = self.admit(session, &opening)?;

        let storage = self.storage.clone().with_base(&opening.base);
        let warehouse =
            opening.warehouse.as_ref().map(|root| Warehouse::new(storage.clone(), &root.to_string_lossy()));
        let secrets = opening.secrets.clone();
        let unsent = |name: &str| Error::bug(format!("the driver did not send `{name}`"));
        let environment = Environment {
            runtime: Arc::new(Runtime {
                sandbox,
                query_memory: self.runtime.query_memory.min(opening.query_memory),
                ..Runtime::clone(&self.runtime)
            }),
            storage: opening.grants.iter().cloned().fold(storage, Storage::with_grants),
            modules: Arc::new(move |digest, _| modules.get(digest).cloned().ok_or_else(|| unsent(digest))),
            secrets: Arc::new(move |name| secrets.get(name).cloned().ok_or_else(|| unsent(name))),
            connectors: Some(Arc::new(StandIns {
                sources,
                handovers: opening.handovers.clone(),
                outlines: opening.outlines.clone(),
            })),
            default_checkpoint: Some(opening.checkpoint.clone()),
            warehouse: warehouse.transpose()?,
            memory: Arc::default(),
        };
        let mut opened = Session::open(opening, &environment, slot.shared.clone())?;
        let outlook = opened.outlook();
        *slot.session.lock() = Some(opened);
        Ok(Opened::Ready(outlook))
    }

    /// A query's newest run takes the place of the others. This only frees memory sooner: the
    /// checkpoint is what keeps an old run from committing.
    fn admit(&self, session: &str, opening: &Opening) -> Result<Arc<Slot>> {
        let query = (opening.checkpoint.clone(), opening.query_id.clone());
        drop(self.evict(|slot| slot.query == query && slot.epoch < opening.epoch));
        let mut slots = self.slots.lock();
        if slots.values().any(|slot| slot.query == query && slot.epoch > opening.epoch) {
            return Err(Error::unavailable("a later run of the query has taken over"));
        }
        let slot = Arc::new(Slot {
            query,
            epoch: opening.epoch,
            renewed: Instant::now().into(),
            shared: Arc::default(),
            error: Mutex::default(),
            session: Mutex::default(),
        });
        slots.insert(session.into(), slot.clone());
        Ok(slot)
    }

    fn close(&self, session: &str, has_failed: bool) -> Parting {
        let Some(slot) = self.slots.lock().remove(session) else { return Parting::default() };
        if let Some(mut running) = slot.session.try_lock().filter(|_| has_failed) {
            running.iter_mut().for_each(|session| session.abandon("the batch failed on another machine"));
        }
        slot.shared.signal.abort();
        let error = slot.error.lock().take().filter(|error| error.kind != ErrorKind::Stopped);
        Parting { error, lines: std::mem::take(&mut slot.shared.lines.lock()) }
    }

    /// Both operators have their say: a function gets what the driver and this worker allow.
    fn sandbox(&self, drivers: &Limits) -> Result<Arc<Sandbox>> {
        let limits = self.runtime.sandbox.limits().within(drivers)?;
        let mut sandboxes = self.sandboxes.lock();
        if let Some(found) = sandboxes.iter().find(|sandbox| *sandbox.limits() == limits) {
            return Ok(found.clone());
        }
        let sandbox = self.runtime.sandbox.with_limits(limits)?;
        sandboxes.push(sandbox.clone());
        Ok(sandbox)
    }

    /// Takes in the components, and returns those of the wanted modules that are here, by digest.
    fn modules(
        &self,
        sandbox: &Arc<Sandbox>,
        opening: &Opening,
        mut components: Parts,
    ) -> Result<HashMap<String, Arc<Module>>> {
        while !components.is_empty() {
            let module = sandbox.load(&components.blob()?)?;
            self.modules.lock().insert(module.sha256().into(), (module, Instant::now()));
        }
        let known = opening.modules.values().filter_map(|digest| self.modules.lock().get(digest).cloned());
        // It may have been loaded under other limits.
        known.map(|(module, _)| Ok((module.sha256().into(), sandbox.load(module.component())?))).collect()
    }
}
