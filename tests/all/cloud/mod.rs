//! Object stores, on real servers: SeaweedFS for S3, Azurite, and Hadoop's mini cluster.

mod proxy;

mod contract;
mod crashes;
mod faults;
mod queries;

use std::path::Path;

use serde_json::Value;
use wasmill_storage::{Listing, Store};

use crate::support::{Bucket, Scenario, sorted};

/// Runs each of the functions as a test on each kind of store.
macro_rules! on_each_store {
    ($($test:ident),*) => {$(
        mod $test {
            #[test]
            fn s3() {
                super::$test(&crate::support::Bucket::s3());
            }

            #[test]
            fn azure() {
                super::$test(&crate::support::Bucket::azure());
            }

            #[test]
            fn hdfs() {
                super::$test(&crate::support::Bucket::hdfs());
            }
        }
    )*};
}
use on_each_store;

/// A query in which `@/` stands for the bucket, and which is checkpointed there. Its local folder is empty.
fn scenario(bucket: &Bucket, query: &str) -> Scenario {
    let query = format!("{query}\ncheckpointLocation: '@/checkpoint'\nstorage: {}", bucket.settings());
    Scenario::new(&query.replace("@/", &format!("{}/", bucket.url(""))))
}

/// The paths below the folder, sorted.
fn names(store: &dyn Store, folder: &Path, listing: Listing) -> Vec<String> {
    let mut names = Vec::new();
    let mut add = |entry: wasmill_storage::Entry| {
        let name = entry.path.strip_prefix(folder).unwrap().display();
        names.push(format!("{name}{}", if entry.is_folder { "/" } else { "" }));
        Ok(())
    };
    store.entries(folder, listing, &mut add).unwrap();
    names.sort();
    names
}

fn files(store: &dyn Store, folder: &Path) -> Vec<String> {
    names(store, folder, Listing { recursive: true, ..Listing::default() })
}

fn put_rows(store: &dyn Store, path: &Path, rows: Value) {
    let lines: String = rows.as_array().unwrap().iter().map(|row| format!("{row}\n")).collect();
    store.replace(path, lines.as_bytes()).unwrap();
}

/// The JSON rows in a folder, sorted, as a reader that lists it would see them.
fn rows(store: &dyn Store, folder: &Path) -> Vec<Value> {
    let mut rows = Vec::new();
    for name in files(store, folder).iter().filter(|name| !name.starts_with('.')) {
        let bytes = store.read(&folder.join(name)).unwrap();
        rows.extend(serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>().map(Result::unwrap));
    }
    sorted(rows)
}

/// Bytes in which any misplaced range shows.
fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..251).repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}
