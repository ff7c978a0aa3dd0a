//! All that is asked of deltalake-core and its kernel.
//!
//! They see every table at one made-up URL, so no real path has to survive their URL rules.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    path::PathBuf,
    sync::Arc,
};

use arrow::json::{WriterBuilder, writer::LineDelimited};
use delta_kernel::{
    DeltaResult, DeltaResultIteratorStatic, Engine, EngineData, EvaluationHandler,
    FileDataReadResultIterator, FileMeta, JsonHandler, ParquetFooter, ParquetHandler, PredicateRef,
    SnapshotRef, StorageHandler,
    actions::{deletion_vector, get_commit_schema},
    engine::arrow_data::EngineDataArrowExt,
    schema::SchemaRef,
};
use deltalake_core::{
    checkpoints::cleanup_expired_logs_for,
    kernel::{DeletionVectorDescriptor, StorageType},
    logstore::{LogStoreRef, StorageConfig, default_logstore},
};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;
use wasmill_model::{Error, Result, error::Cause};

use super::{
    DataFile, Keep, LOG_CLEANUP, LOG_RETENTION, Log, PartitionValues, Snapshot, bridge::Bridge, file_name,
    now_millis,
};

const ROOT: &str = "memory:///";

type Attempt<T> = Result<T, Box<dyn std::error::Error>>;

struct Kernel {
    root: Url,
    folder: PathBuf,
    bridge: Bridge,
    log_store: LogStoreRef,
    engine: Confined,
}

impl Kernel {
    fn new(log: &Log, folder: PathBuf) -> Result<Self> {
        let (root, bridge) =
            (Url::parse(ROOT).map_err(Error::bug)?, Bridge::new(&log.storage, folder.clone()));
        let store = Arc::new(bridge.clone());
        let log_store = default_logstore(store.clone(), store, &root, &StorageConfig::default());
        let _runtime = wasmill_cloud::runtime().enter();
        Ok(Self { engine: Confined(log_store.engine(None)), root, folder, bridge, log_store })
    }

    /// The kernel may panic on a damaged file.
    fn run<T>(&self, task: &str, work: impl FnOnce() -> Attempt<T>) -> Result<T> {
        let reason = match catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "a file is damaged".into(),
        };
        let (folder, reason) = (self.folder.display(), reason.lines().next().unwrap_or_default());
        let reason = reason.replace(ROOT, "");
        Err(self.bridge.failure().unwrap_or_else(|| Error::data(format!("cannot {task} {folder}: {reason}"))))
    }

    fn snapshot(&self, version: Option<i64>) -> Attempt<SnapshotRef> {
        let builder = delta_kernel::Snapshot::builder_for(&self.root);
        Ok(match version {
            Some(version) => builder.at_version(version.try_into()?).build(&self.engine)?,
            None => builder.build(&self.engine)?,
        })
    }

    fn files(&self, snapshot: SnapshotRef) -> Attempt<BTreeMap<String, DataFile>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Row {
            #[serde(flatten)]
            file: DataFile,
            file_constant_values: Constants,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Constants {
            partition_values: Option<PartitionValues>,
        }
        let mut files = BTreeMap::new();
        for scanned in snapshot.scan_builder().build()?.scan_metadata(&self.engine)? {
            for Row { file, file_constant_values } in rows(scanned?.scan_files.apply_selection_vector()?)? {
                let partition_values = Some(file_constant_values.partition_values.unwrap_or_default());
                files.insert(file.path.clone(), DataFile { partition_values, ..file });
            }
        }
        Ok(files)
    }
}

fn rows<T: DeserializeOwned>(data: Box<dyn EngineData>) -> Attempt<Vec<T>> {
    let mut writer = WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(&data.try_into_record_batch()?)?;
    writer.finish()?;
    Ok(serde_json::Deserializer::from_slice(&writer.into_inner()).into_iter().collect::<Result<_, _>>()?)
}

impl Log {
    fn kernel(&self) -> Result<Kernel> {
        Kernel::new(self, self.root.clone())
    }

    /// The table at a version, or else at its newest. `None` if there is no table.
    pub fn load(&self, version: Option<i64>, keep: &Keep) -> Result<Option<Snapshot>> {
        let kernel = self.kernel()?;
        let task = version.map_or("read the table".into(), |version| format!("read version {version} of"));
        let found = match kernel.run(&task, || kernel.snapshot(version)) {
            Err(_) if kernel.bridge.failure().is_none() && !kernel.bridge.found_files() => return Ok(None),
            found => found?,
        };
        let mut snapshot = kernel.run(&task, || {
            let (definition, app) = (found.table_configuration(), keep.app.as_ref());
            Ok(Snapshot {
                log: self.clone(),
                version: found.version().try_into()?,
                protocol: serde_json::from_value(serde_json::to_value(definition.protocol())?)?,
                metadata: serde_json::from_value(serde_json::to_value(definition.metadata())?)?,
                files: BTreeMap::new(),
                transaction: app.map_or(Ok(None), |app| found.get_app_id_version(app, &kernel.engine))?,
                keep: keep.clone(),
                mark: None,
            })
        })?;
        snapshot.protocol.require_readable().map_err(|error| error.context(self))?;
        if keep.files {
            snapshot.files = kernel.run(&task, || kernel.files(found))?;
        }
        snapshot.mark = self.mark(snapshot.version)?;
        Ok(Some(snapshot))
    }

    /// Like [`Self::load`], for a table that must exist.
    pub fn open(&self, version: Option<i64>, keep: &Keep) -> Result<Snapshot> {
        self.load(version, keep)?.ok_or_else(|| self.missing())
    }

    /// The file that holds a deletion vector, unless the log itself does.
    pub fn vector_path(&self, vector: &DeletionVectorDescriptor) -> Result<Option<PathBuf>> {
        let root = Url::parse(ROOT).map_err(Error::bug)?;
        let own = deletion_vector::DeletionVectorDescriptor::try_from(vector.clone());
        let url =
            own.and_then(|own| own.absolute_path(&root)).map_err(|error| Error::data(error).context(self))?;
        url.map(|url| self.locate(url.as_str().strip_prefix(ROOT).unwrap_or(url.as_str()))).transpose()
    }

    /// The positions in a file of the rows that a vector deletes, ascending.
    pub fn deleted_rows(&self, vector: &DeletionVectorDescriptor) -> Result<Vec<u64>> {
        let (mut vector, mut folder) = (vector.clone(), self.root.clone());
        if let Some(path) = self.vector_path(&vector)? {
            if self.store().stat_file(&path)?.is_none() {
                return Err(Error::data(format!("{} is missing", path.display())).because(Cause::Missing));
            }
            vector.storage_type = StorageType::AbsolutePath;
            vector.path_or_inline_dv = format!("{ROOT}{}", file_name(&path).replace(['?', '#'], "_"));
            folder = path.parent().unwrap_or(&path).into();
        }
        let kernel = Kernel::new(self, folder)?;
        kernel.run("read a deletion vector in", || {
            let vector = deletion_vector::DeletionVectorDescriptor::try_from(vector)?;
            Ok(vector.row_indexes(kernel.engine.storage_handler(), &kernel.root)?)
        })
    }
}

impl Snapshot {
    /// Writes a checkpoint of the log at this version. Returns false if there was one.
    pub fn checkpoint(&self) -> Result<bool> {
        let kernel = self.log.kernel()?;
        kernel.run("write a checkpoint of", || {
            let snapshot = kernel.snapshot(Some(self.version))?;
            let is_new = snapshot.log_segment().checkpoint_version != Some(snapshot.version());
            snapshot.checkpoint(&kernel.engine, None)?;
            Ok(is_new)
        })
    }

    /// Deletes the commits that are past the table's log retention and behind a checkpoint.
    pub fn clean_log(&self) -> Result<()> {
        if self.metadata.property(LOG_CLEANUP) == Some(false) {
            return Ok(());
        }
        let cutoff = now_millis() - self.metadata.retention(LOG_RETENTION, 30)?.as_millis() as i64;
        let kernel = self.log.kernel()?;
        kernel.run("clean the log of", || {
            let cleaning =
                cleanup_expired_logs_for(self.version.try_into()?, &*kernel.log_store, cutoff, None);
            Ok(wasmill_cloud::block_on(cleaning).map(drop)?)
        })
    }

    /// The removed files that the log still remembers, and the last transaction of each application.
    pub fn past(&self) -> Result<(Vec<DataFile>, BTreeMap<String, i64>)> {
        #[derive(Deserialize)]
        struct Row {
            remove: Option<DataFile>,
            txn: Option<deltalake_core::kernel::Transaction>,
        }
        let kernel = self.log.kernel()?;
        kernel.run("read the log of", || {
            let (mut removed, mut transactions) = (Vec::new(), BTreeMap::new());
            let (snapshot, schema) =
                (kernel.snapshot(Some(self.version))?, get_commit_schema().project(&["remove", "txn"])?);
            // The newest actions come first.
            for batch in snapshot.log_segment().read_actions(&kernel.engine, schema)? {
                for Row { remove, txn } in rows(batch?.actions)? {
                    removed.extend(remove.map(|file| DataFile { stats: None, ..file }));
                    if let Some(txn) = txn {
                        transactions.entry(txn.app_id).or_insert(txn.version);
                    }
                }
            }
            Ok((removed, transactions))
        })
    }
}

/// The kernel's engine would fetch a signed URL in a checkpoint by itself, past the store and its grants.
#[derive(Clone)]
struct Confined(Arc<dyn Engine>);

fn require_inside(file: &FileMeta) -> DeltaResult<()> {
    if file.location.as_str().starts_with(ROOT) && file.location.query().is_none() {
        return Ok(());
    }
    Err(delta_kernel::Error::generic("a checkpoint names a sidecar file by a URL, which is not supported"))
}

impl Engine for Confined {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.0.evaluation_handler()
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        self.0.storage_handler()
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        self.0.json_handler()
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl ParquetHandler for Confined {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> DeltaResult<FileDataReadResultIterator> {
        files.iter().try_for_each(require_inside)?;
        self.0.parquet_handler().read_parquet_files(files, schema, predicate)
    }

    fn write_parquet_file(
        &self,
        location: Url,
        data: DeltaResultIteratorStatic<Box<dyn EngineData>>,
    ) -> DeltaResult<()> {
        self.0.parquet_handler().write_parquet_file(location, data)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> DeltaResult<ParquetFooter> {
        require_inside(file).and_then(|()| self.0.parquet_handler().read_parquet_footer(file))
    }
}
