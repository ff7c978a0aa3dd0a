//! What a query needs from the process that runs it.

use std::{path::PathBuf, sync::Arc};

use arrow::array::RecordBatch;
use indexmap::IndexMap;
use tracing::Level;
use wasmill_connectors::{BuildContext, Sink, Source};
use wasmill_model::{
    Error, Options, QuerySpec, Result,
    progress::Progress,
    query::{InputSpec, SinkSpec},
    time::{Clock, SystemClock},
};
use wasmill_sandbox::{Module, Sandbox};
use wasmill_state::Budget;
use wasmill_storage::Storage;

use crate::{MemoryTables, Warehouse, cluster::Cluster};

/// Shared by all the queries of a process.
#[derive(Clone)]
pub struct Runtime {
    pub sandbox: Arc<Sandbox>,
    pub clock: Arc<dyn Clock>,
    /// Memory for all queries' state, past which it spills to disk.
    pub state_budget: Arc<Budget>,
    /// The most that one query may hold in rows that cannot spill: static tables, a sort, a
    /// stateful function's input in one batch.
    pub query_memory: u64,
    /// With one, batches run on its workers.
    pub cluster: Option<Arc<dyn Cluster>>,
}

impl Runtime {
    pub const DEFAULT_STATE_MEMORY: u64 = 1 << 30;
    pub const DEFAULT_QUERY_MEMORY: u64 = 4 << 30;

    pub fn new(sandbox: Arc<Sandbox>) -> Self {
        Self {
            sandbox,
            clock: Arc::new(SystemClock),
            state_budget: Budget::new(Self::DEFAULT_STATE_MEMORY, std::env::temp_dir()),
            query_memory: Self::DEFAULT_QUERY_MEMORY,
            cluster: None,
        }
    }
}

type Lookup<T> = Arc<dyn Fn(&str) -> Result<T> + Send + Sync>;
type Loader = Arc<dyn Fn(&str, &Storage) -> Result<Arc<Module>> + Send + Sync>;

#[derive(Clone)]
pub struct Environment {
    pub runtime: Arc<Runtime>,
    pub storage: Storage,
    /// From a value of the query's `modules`, and the query's storage, to the module.
    pub modules: Loader,
    pub secrets: Lookup<String>,
    pub connectors: Option<Arc<dyn Connectors>>,
    /// The checkpoint of a query that names none. It is not subject to the storage's grants.
    /// With neither, the query runs on a temporary checkpoint.
    pub default_checkpoint: Option<PathBuf>,
    /// Where `memory` sinks keep their rows.
    pub memory: Arc<MemoryTables>,
    /// Where named tables are.
    pub warehouse: Option<Warehouse>,
}

impl Environment {
    /// The storage that a query sees: the process's, with the query's `storage` settings.
    pub fn storage_for(&self, spec: &QuerySpec) -> Result<Storage> {
        self.storage_with(&spec.storage_with_secrets(&mut |name| (self.secrets)(name))?)
    }

    pub(crate) fn storage_with(&self, locations: &IndexMap<String, Options>) -> Result<Storage> {
        let storage = wasmill_cloud::for_query(&self.storage, locations)?;
        for endpoint in locations.values().filter_map(|options| options.get("endpoint")) {
            self.connectors.iter().try_for_each(|host| host.permit_endpoint(endpoint))?;
        }
        Ok(storage)
    }

    /// As for `wasmill run`: modules are files, and secrets are `WASMILL_SECRET_NAME` variables.
    pub fn local(runtime: Arc<Runtime>, storage: Storage) -> Self {
        let sandbox = runtime.sandbox.clone();
        let modules =
            move |path: &str, files: &Storage| sandbox.load(&files.store.read(&files.locate(path)?)?);
        let secrets = |name: &str| {
            let variable = format!("WASMILL_SECRET_{name}");
            std::env::var(&variable)
                .map_err(|_| Error::invalid(format!("secret `{name}` is not set; set {variable}")))
        };
        Self {
            runtime,
            storage,
            modules: Arc::new(modules),
            secrets: Arc::new(secrets),
            connectors: None,
            default_checkpoint: None,
            memory: Arc::default(),
            warehouse: None,
        }
    }
}

/// A host's own say on connectors. Specs come with their secrets filled in.
pub trait Connectors: Send + Sync {
    /// A source of the host's own, or `None` to leave the format to the engine. An error refuses the source.
    fn source(&self, spec: &InputSpec, context: &BuildContext) -> Result<Option<Box<dyn Source>>>;

    /// An error refuses an object store's `endpoint`.
    fn permit_endpoint(&self, _url: &str) -> Result<()> {
        Ok(())
    }

    /// An error refuses the source, table or sink that would connect there with a protocol of its own.
    fn permit_address(&self, _host: &str, _port: u16) -> Result<()> {
        Ok(())
    }

    /// A sink that takes the place of the query's.
    fn sink(&self, _name: &str) -> Option<Box<dyn Sink>> {
        None
    }

    /// A sink's [`BuildContext::outline`].
    fn sink_outline(&self, _name: &str) -> Option<serde_json::Value> {
        None
    }

    /// A source's or a table's [`BuildContext::outline`].
    fn outline(&self, _name: &str) -> Option<serde_json::Value> {
        None
    }

    /// An error refuses the sink.
    fn permit_sink(&self, _spec: &SinkSpec) -> Result<()> {
        Ok(())
    }
}

/// Hears what a running query does. Calls come from the query's threads, so they must be quick.
/// Messages and errors have had secrets removed.
pub trait Observer: Send + Sync {
    /// The checkpoint is taken over and the state restored.
    fn started(&self, _id: &str, _run_id: &str) {}

    /// A batch has begun. It ends with `progress`, or with the run.
    fn batch_began(&self, _batch_id: u64) {}

    /// In real-time mode, where a batch begins only at its commit: a step has begun, or has ended.
    fn stepping(&self, _is_stepping: bool) {}

    fn progress(&self, _progress: &Progress) {}

    /// There is no input: called when that begins, and every ten seconds while it lasts.
    fn idle(&self) {}

    /// `origin` is a function's name or a source's.
    fn log(&self, _level: Level, _origin: &str, _message: &str) {}

    /// The last rows that a committed batch wrote to a sink, which may be `deadLetters`.
    fn output(&self, _sink: &str, _batch_id: u64, _tail: &RecordBatch) {}
}
