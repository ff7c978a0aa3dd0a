//! One folder of our [`Store`](wasmill_storage::Store), as the `ObjectStore` that the kernel wants.

use std::{
    fmt,
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use async_trait::async_trait;
use bytes::Bytes;
use chrono::DateTime;
use futures::{
    FutureExt, StreamExt, TryFutureExt,
    stream::{self, BoxStream},
};
use object_store::{
    CopyOptions, Error as StoreError, GetOptions, GetResult, GetResultPayload, ListResult, MultipartUpload,
    ObjectMeta, ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, UploadPart,
    path::Path,
};
use wasmill_model::{Error, Result, error::Cause};
use wasmill_storage::{Entry, Listing, Storage};

use super::{commit_name, commit_version, file_name};

type StoreResult<T> = object_store::Result<T>;

const NAME: &str = "wasmill";
const STORED: PutResult = PutResult { e_tag: None, version: None };

#[derive(Clone)]
pub struct Bridge(Arc<Folder>);

struct Folder {
    storage: Storage,
    root: PathBuf,
    /// The kernel flattens errors, and a failing store must be told from a damaged table.
    failure: OnceLock<Error>,
    found_files: AtomicBool,
}

impl Bridge {
    pub fn new(storage: &Storage, root: PathBuf) -> Self {
        let (storage, failure) = (storage.clone(), OnceLock::new());
        Self(Arc::new(Folder { storage, root, failure, found_files: false.into() }))
    }

    /// The store's first error, other than that a file is missing.
    pub fn failure(&self) -> Option<Error> {
        self.0.failure.get().cloned()
    }

    pub fn found_files(&self) -> bool {
        self.0.found_files.load(Relaxed)
    }

    /// Runs a blocking call on the file or folder at `location`.
    async fn call<T: Send + 'static>(
        self,
        location: Path,
        work: impl FnOnce(&Folder, PathBuf) -> Result<T> + Send + 'static,
    ) -> StoreResult<T> {
        let call = move || {
            let folder = &*self.0;
            let path = folder.storage.resolve(&folder.root.join(location.as_ref()));
            path.and_then(|path| work(folder, path)).map_err(|error| match error.is_missing() {
                true => StoreError::NotFound { path: location.into(), source: error.into() },
                false => {
                    let source = folder.failure.get_or_init(|| error).clone().into();
                    StoreError::Generic { store: NAME, source }
                }
            })
        };
        wasmill_cloud::runtime().spawn_blocking(call).await?
    }

    /// The files directly in a folder, in order. No part of a log that we read lies deeper.
    fn files(&self, prefix: Option<&Path>, after: &str) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        let (prefix, after) = (prefix.cloned().unwrap_or_default(), after.to_owned());
        let files = self.clone().call(prefix.clone(), move |folder, path| {
            let entries = folder.list(&path, &after)?;
            let named = |entry| Some(describe(Path::parse(format!("{prefix}/{}", name(entry))).ok()?, entry));
            Ok(entries.iter().filter_map(named).map(Ok).collect::<Vec<_>>())
        });
        files.map_ok(stream::iter).try_flatten_stream().boxed()
    }
}

fn name(entry: &Entry) -> &str {
    file_name(&entry.path)
}

fn describe(location: Path, entry: &Entry) -> ObjectMeta {
    let last_modified = DateTime::from_timestamp_micros(entry.modified).unwrap_or_default();
    ObjectMeta { location, last_modified, size: entry.size, e_tag: None, version: None }
}

fn unsupported<T>(operation: &str) -> StoreResult<T> {
    Err(StoreError::NotImplemented { operation: operation.into(), implementer: NAME.into() })
}

impl Folder {
    fn list(&self, folder: &std::path::Path, after: &str) -> Result<Vec<Entry>> {
        let (store, mut entries) = (&self.storage.store, Vec::new());
        store.entries(folder, Listing { after, ..Listing::default() }, &mut |entry| {
            if !entry.is_folder && name(&entry).starts_with(|first: char| first.is_ascii_digit()) {
                entries.push(entry);
            }
            Ok(())
        })?;
        // A listing can miss a commit that is made while it runs, and yet see the next.
        let mut versions: Vec<_> = entries.iter().filter_map(|entry| commit_version(name(entry))).collect();
        versions.sort_unstable();
        for pair in versions.windows(2) {
            for version in pair[0] + 1..pair[1] {
                let Some(entry) = store.stat_file(&folder.join(commit_name(version)))? else { break };
                entries.push(entry);
            }
        }
        entries.sort_unstable_by(|a, b| name(a).cmp(name(b)));
        self.found_files.fetch_or(!entries.is_empty(), Relaxed);
        Ok(entries)
    }

    fn get(&self, path: &std::path::Path, location: Path, options: &GetOptions) -> Result<GetResult> {
        let store = &self.storage.store;
        let missing = || Error::data(format!("{} is missing", path.display())).because(Cause::Missing);
        let entry = store.stat_file(path)?.ok_or_else(missing)?;
        self.found_files.store(true, Relaxed);
        let bytes = match &options.range {
            _ if options.head => (0, Bytes::new()),
            None => (0, store.read(path)?),
            Some(range) => {
                let file = store.open(path)?;
                let range = range.as_range(file.size()).map_err(|error| {
                    Error::data(format!("{} is damaged ({error}); restore it from a backup", path.display()))
                })?;
                (range.start, file.read_at(range.start, (range.end - range.start) as usize)?)
            }
        };
        let (start, bytes) = bytes;
        Ok(GetResult {
            meta: describe(location, &entry),
            range: start..start + bytes.len() as u64,
            payload: GetResultPayload::Stream(stream::iter([Ok(bytes)]).boxed()),
            attributes: Default::default(),
        })
    }
}

#[async_trait]
impl ObjectStore for Bridge {
    async fn put_opts(&self, location: &Path, bytes: PutPayload, how: PutOptions) -> StoreResult<PutResult> {
        // Commits are made by `Log::create`, so only checkpoints come this way.
        if how.mode != PutMode::Overwrite {
            return unsupported("a conditional put");
        }
        let put = |folder: &Folder, path: PathBuf| folder.storage.store.replace(&path, &Bytes::from(bytes));
        self.clone().call(location.clone(), put).await.map(|()| STORED)
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        _: PutMultipartOptions,
    ) -> StoreResult<Box<dyn MultipartUpload>> {
        Ok(Box::new(Parts { bridge: self.clone(), location: location.clone(), parts: Vec::new() }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> StoreResult<GetResult> {
        let own = location.clone();
        self.clone().call(location.clone(), move |folder, path| folder.get(&path, own, &options)).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, StoreResult<Path>>,
    ) -> BoxStream<'static, StoreResult<Path>> {
        let bridge = self.clone();
        // One at a time and in order, so that a log never has a hole.
        let delete = move |location: StoreResult<Path>| {
            let bridge = bridge.clone();
            async move {
                let location = location?;
                let delete = |folder: &Folder, path| folder.storage.store.delete_files(&[path]);
                bridge.call(location.clone(), delete).await.map(|()| location)
            }
        };
        locations.then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        self.files(prefix, "")
    }

    fn list_with_offset(
        &self,
        prefix: Option<&Path>,
        offset: &Path,
    ) -> BoxStream<'static, StoreResult<ObjectMeta>> {
        self.files(prefix, offset.filename().filter(|_| prefix != Some(offset)).unwrap_or_default())
    }

    async fn list_with_delimiter(&self, _: Option<&Path>) -> StoreResult<ListResult> {
        unsupported("listing folders")
    }

    async fn copy_opts(&self, _: &Path, _: &Path, _: CopyOptions) -> StoreResult<()> {
        unsupported("copying")
    }
}

/// Held until the end, because a checkpoint must never be seen half-written.
#[derive(Debug)]
struct Parts {
    bridge: Bridge,
    location: Path,
    parts: Vec<Bytes>,
}

#[async_trait]
impl MultipartUpload for Parts {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        self.parts.extend(part);
        std::future::ready(Ok(())).boxed()
    }

    async fn complete(&mut self) -> StoreResult<PutResult> {
        let bytes = self.parts.drain(..).collect();
        self.bridge.put_opts(&self.location, bytes, PutOptions::default()).await
    }

    async fn abort(&mut self) -> StoreResult<()> {
        Ok(())
    }
}

impl fmt::Display for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.root.display().fmt(f)
    }
}

impl fmt::Debug for Bridge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
