//! The server's parts, and how a request gets a thread on which to use them.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::sync::{Semaphore, oneshot};
use wasmill_engine::{Runtime, Warehouse};
use wasmill_model::{Error, Result, cluster::WorkerStatus, duration, refuse, signal::Signal};
use wasmill_storage::{Grants, Storage};

use crate::{
    AddressRule, Config,
    events::Events,
    modules::Modules,
    origins::Origins,
    problem::{Code, Outcome},
    queries::Queries,
    secrets::Secrets,
    store::{catalog::Catalog, history::History},
    streams::Streams,
    tables::Tables,
    threads,
    tokens::Tokens,
};

/// Ad hoc SQL, previews and validations that run at once.
const INTERACTIVE_SLOTS: usize = 4;
/// Components that are held in memory and compiled at once.
const UPLOAD_SLOTS: usize = 2;

/// What running queries share with the API.
pub struct Services {
    pub runtime: Arc<Runtime>,
    pub storage: Storage,
    pub warehouse: Warehouse,
    pub checkpoints: PathBuf,
    pub origins: Origins,
    pub address_rules: Vec<AddressRule>,
    pub catalog: Arc<Catalog>,
    pub history: History,
    pub modules: Modules,
    pub secrets: Secrets,
    pub streams: Arc<Streams>,
    pub events: Events,
}

pub struct App {
    pub config: Config,
    pub started_at: String,
    pub files: PathBuf,
    pub services: Arc<Services>,
    pub tokens: Tokens,
    pub queries: Queries,
    pub tables: Tables,
    pub upload_slots: Arc<Semaphore>,
    interactive_slots: Arc<Semaphore>,
    _lock: File,
}

impl App {
    pub fn open(config: Config, runtime: Arc<Runtime>) -> Result<Self> {
        let unusable = |error| {
            Error::invalid(format!("cannot use {}: {error}; choose another `--data`", config.data.display()))
        };
        fs::create_dir_all(config.data.join("files")).map_err(unusable)?;
        let data = config.data.canonicalize().map_err(unusable)?;
        let files = data.join("files");
        let lock = lock(&data, File::create(data.join("lock")).map_err(unusable)?)?;
        let grants = config.allowed_paths.iter().fold(Grants::default(), |grants, path| grants.allow(path));
        let grants = config.denied_paths.iter().fold(grants, |grants, path| grants.deny(path));
        let checkpoints = config.checkpoints.clone().unwrap_or_else(|| data.join("checkpoints"));
        let grants = grants.deny(&checkpoints);
        let catalog = Arc::new(Catalog::open(&data.join("catalog.db"))?);
        let origins = Origins::new(&runtime.sandbox.limits().allow_http)?;
        let granted = origins.clone();
        wasmill_avro::restrict_registries(move |url| granted.permit(url));
        let storage = wasmill_cloud::storage(&files);
        let warehouse = match &config.warehouse {
            Some(location) => Warehouse::new(storage.clone().with_base(Path::new(".")), location),
            None => Warehouse::new(storage.clone().with_base(&data), "warehouse"),
        };
        let services = Arc::new(Services {
            warehouse: warehouse.map_err(|error| error.context("--warehouse"))?,
            storage: storage.with_grants(grants.deny(&data).allow(&files)),
            checkpoints,
            history: History::open(&data.join("history.db"))?,
            modules: Modules::open(catalog.clone(), runtime.sandbox.clone(), data.join("modules"))?,
            secrets: Secrets::open(catalog.clone())?,
            streams: Arc::new(Streams::open(&data.join("streams.db"), runtime.clock.clone())?),
            events: Events::open(catalog.clone(), origins.clone())?,
            catalog: catalog.clone(),
            origins,
            address_rules: config.allowed_addresses.clone(),
            runtime,
        });
        Ok(Self {
            started_at: crate::now(),
            tokens: Tokens::open(catalog, config.token.as_deref())?,
            queries: Queries::open(services.clone(), config.stall_after)?,
            tables: Tables::open(services.clone(), config.table_retention)?,
            upload_slots: Arc::new(Semaphore::new(UPLOAD_SLOTS)),
            interactive_slots: Arc::new(Semaphore::new(INTERACTIVE_SLOTS)),
            _lock: lock,
            files,
            services,
            config,
        })
    }

    pub fn workers(&self) -> Vec<WorkerStatus> {
        let mut workers =
            self.services.runtime.cluster.as_ref().map(|cluster| cluster.workers()).unwrap_or_default();
        workers.sort_by(|a, b| a.address.cmp(&b.address));
        workers
    }

    /// For work that may wait on a lock or a disk. It runs to its end even if the caller hangs up.
    pub async fn blocking<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let app = self.clone();
        let outcome = tokio::task::spawn_blocking(move || work(&app)).await;
        outcome.unwrap_or_else(|_| Err(crashed()))
    }

    /// For work whose cost the caller chooses. It runs at a low priority, and its signal is aborted
    /// at the time limit or when the caller hangs up.
    pub async fn interactive<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self, Arc<Signal>) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let limit = self.config.sql_timeout;
        let Ok(Ok(slot)) = tokio::time::timeout(limit, self.interactive_slots.clone().acquire_owned()).await
        else {
            return Err(
                Code::Busy.because("the server is busy with other ad hoc SQL and previews; try again")
            );
        };
        let abort = AbortOnDrop(Arc::default());
        let (app, signal, (reply, replied)) = (self.clone(), abort.0.clone(), oneshot::channel());
        threads::spawn("interactive", move || {
            let _slot = slot;
            drop(reply.send(work(&app, signal)));
        })?;
        match tokio::time::timeout(limit, replied).await {
            Ok(outcome) => self.redacted(outcome.unwrap_or_else(|_| Err(crashed()))),
            Err(_) => Err(Code::TimedOut.because(format!(
                "there was no answer within {}; ask for less, or have the operator raise `--sql-timeout`",
                duration::describe(limit)
            ))),
        }
    }

    fn redacted<T>(&self, outcome: Outcome<T>) -> Outcome<T> {
        outcome.map_err(|mut problem| {
            problem.detail = self.services.secrets.redact(&problem.detail);
            problem
        })
    }
}

struct AbortOnDrop(Arc<Signal>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn crashed() -> Box<crate::problem::Problem> {
    Code::Internal.because("the request met a bug in wasmill; the server's log has the details")
}

/// A server that has just been killed may hold the lock for a moment longer.
fn lock(data: &Path, file: File) -> Result<File> {
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(100)),
            Err(TryLockError::Error(error)) => return Err(Error::unavailable(error).context(data.display())),
        }
    }
    refuse!("another server is using {}; stop it, or choose another `--data`", data.display())
}
