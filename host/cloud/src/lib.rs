//! Object stores: S3, Azure, GCS and HDFS.
//!
//! A `Router` is the [`Store`](wasmill_storage::Store) that sends each URL to its `Bucket`, and all
//! other paths to the store behind it. The process has one that the environment sets up, and a query
//! with a `storage` map puts another in front of that. Every request goes through `Patience`, which
//! is the only place that waits and retries.

mod bucket;
mod connect;
mod failure;
mod listing;
mod moves;
mod reader;
mod router;
mod runtime;
mod settings;
mod upload;

use std::{path::Path, sync::Arc};

use indexmap::IndexMap;
use router::{Location, Router};
pub use runtime::{block_on, runtime};
use settings::Settings;
use wasmill_model::{Options, Result, refuse};
use wasmill_storage::{Address, Storage};

/// The process's storage: local files, and object stores as the environment sets them up.
pub fn storage(base: &Path) -> Storage {
    let local = Storage::local(base);
    let router = Router::new(vec![Location::Anywhere], &local);
    local.with_store(Arc::new(router))
}

/// A query's storage, from the process's and from the query's `storage` with its secrets filled in.
pub fn for_query(process: &Storage, locations: &IndexMap<String, Options>) -> Result<Storage> {
    let mut parsed: Vec<(Address, Settings)> = Vec::new();
    for (url, options) in locations {
        let address = Address::parse(url)?;
        if parsed.iter().any(|(other, _)| other.holds(&address) && address.holds(other)) {
            refuse!("`{url}` is given twice, in two spellings; remove one");
        }
        let settings = Settings::new(&address, options, process.is_restricted(), &settings::variable);
        parsed.push((address, settings.map_err(|error| error.context(url))?));
    }
    if parsed.is_empty() {
        return Ok(process.clone());
    }
    parsed.sort_by_key(|(address, _)| std::cmp::Reverse(address.key.len()));
    let locations = parsed.into_iter().map(|(address, settings)| Location::Below(address, settings));
    Ok(process.clone().with_store(Arc::new(Router::new(locations.collect(), process))))
}
