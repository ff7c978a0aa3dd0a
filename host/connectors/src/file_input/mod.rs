//! Files as a stream and as a table.
//!
//! A `Location` says which files belong to an input, and a `Scanner` finds them, on an object store
//! with a `Survey`. A `Dataset` knows the schema and turns files into splits. The stream adds which
//! files are new (`Seen`), when to look (`Discovery`, `Watch`) and what to do with files afterwards
//! (`Cleanup`).

mod cleanup;
mod dataset;
mod discovery;
mod location;
mod remote;
mod scanner;
mod schema;
mod seen;
mod source;
mod spark_log;
mod split;
mod table;
mod watch;

use std::{collections::HashSet, path::Path, sync::Arc};

use parking_lot::Mutex;
pub(crate) use source::FileSource;
pub(crate) use spark_log::SPARK_LOG;
pub(crate) use table::FileTable;

/// Gives each kind of warning once.
#[derive(Clone)]
struct Warnings {
    emit: Arc<dyn Fn(String) + Send + Sync>,
    given: Arc<Mutex<HashSet<String>>>,
}

impl Warnings {
    const MAX_KINDS: usize = 100;

    fn new(emit: Arc<dyn Fn(String) + Send + Sync>) -> Self {
        Self { emit, given: Arc::default() }
    }

    /// For an input that belongs to no running query.
    fn to_process_log() -> Self {
        Self::new(Arc::new(|message| tracing::warn!("{message}")))
    }

    fn silent() -> Self {
        Self::new(Arc::new(drop))
    }

    fn passed_over(&self, folder: &Path) {
        self.once("subfolder", || {
            format!(
                "the folder {} is not read; set `recursiveFileLookup: true` to read subfolders",
                folder.display()
            )
        });
    }

    fn once(&self, kind: &str, message: impl FnOnce() -> String) {
        let mut given = self.given.lock();
        if given.len() < Self::MAX_KINDS && given.insert(kind.into()) {
            (self.emit)(message());
        }
    }
}
