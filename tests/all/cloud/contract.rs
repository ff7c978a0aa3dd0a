//! What `Store` promises, on each kind of store.

use std::path::Path;

use rand::{Rng, SeedableRng, rngs::StdRng};
use wasmill_storage::{Listing, LocalStore, PARALLEL_REQUESTS, Store, in_parallel};

use super::{files, names, on_each_store, pattern};
use crate::support::Bucket;

/// More than a part of an upload, and than any window of a reader.
const LARGE: usize = (9 << 20) + 17;

on_each_store!(
    small_files,
    large_files,
    listings_of_several_pages,
    one_of_many_creators_wins,
    moves_to_and_from_a_disk
);

#[test]
fn small_files_on_a_disk() {
    check_small_files(&LocalStore, tempfile::tempdir().unwrap().path());
}

fn small_files(bucket: &Bucket) {
    check_small_files(&*bucket.store(), &bucket.path("root"));
}

fn check_small_files(store: &dyn Store, root: &Path) {
    let odd = ["100%", "a b", "a#b", "a%20b", "a&b=c", "a+b", "a?b", "é 日本"];
    for name in odd {
        let (draft, path) = (root.join("drafts").join(name), root.join("odd").join(name).join(name));
        assert!(store.create(&draft, name.as_bytes()).unwrap(), "{name}");
        assert!(!store.create(&draft, name.as_bytes()).unwrap(), "{name}");
        for _ in 0..2 {
            store.rename(&[(draft.clone(), path.clone())]).unwrap();
        }
        assert_eq!(store.read(&path).unwrap(), name);
    }
    assert_eq!(names(store, &root.join("odd"), Listing::default()), odd.map(|name| format!("{name}/")));
    assert_eq!(files(store, root), odd.map(|name| format!("odd/{name}/{name}")));
    assert!(store.stat(&root.join("odd")).unwrap().unwrap().is_folder);
    assert!(store.stat_file(&root.join("odd")).unwrap().is_none());

    let (file, missing) = (root.join("odder"), root.join("od"));
    assert!(store.stat(&missing).unwrap().is_none() && files(store, &missing).is_empty());
    assert!(store.read(&missing).unwrap_err().is_missing());
    for text in ["some", "", "more"] {
        store.replace(&file, text.as_bytes()).unwrap();
        assert_eq!(store.read(&file).unwrap(), text);
        let entry = store.stat(&file).unwrap().unwrap();
        assert_eq!((entry.is_folder, entry.size), (false, text.len() as u64));
        assert_eq!(entry.tag.as_deref(), store.open(&file).unwrap().tag());
    }
    store.delete_files(&[missing.clone(), root.join("odd/a b/a b")]).unwrap();
    assert_eq!(files(store, root).len(), odd.len());
    store.delete(&missing).unwrap();
    store.delete(&root.join("odd")).unwrap();
    assert_eq!(files(store, root), ["odder"]);
    store.delete(&file).unwrap();
    assert!(files(store, root).is_empty());
}

fn large_files(bucket: &Bucket) {
    let (store, bytes) = (bucket.store(), pattern(LARGE));
    let (draft, path) = (bucket.path("out/.draft"), bucket.path("out/k=a b/large"));
    let mut upload = store.stage(&draft, &path).unwrap();
    upload.write_all(&bytes).unwrap();
    upload.finish().unwrap();
    assert!(store.stat(&path).unwrap().is_none());
    for _ in 0..2 {
        bucket.store().rename(&[(draft.clone(), path.clone())]).unwrap();
    }
    assert_eq!(files(&*store, &bucket.path("out")), ["k=a b/large"]);

    let (reader, mut random) = (store.open(&path).unwrap(), StdRng::seed_from_u64(1));
    assert!(reader.read_at(0, LARGE).unwrap() == bytes);
    for _ in 0..30 {
        let start = random.random_range(0..LARGE);
        let length = random.random_range(0..=(LARGE - start).min(700_000));
        assert!(
            reader.read_at(start as u64, length).unwrap() == bytes[start..][..length],
            "{start}+{length}"
        );
    }
    assert!(reader.read_at(LARGE as u64 - 1, 2).is_err());

    let reader = store.open(&path).unwrap();
    store.replace(&path, &[0; 1 << 20]).unwrap();
    let error = reader.read_at(600_000, 1).unwrap_err();
    assert!(error.message.contains("changed while it was being read"), "{error}");
}

/// Azure's pages hold 5,000 names, so there this stays within one.
fn listings_of_several_pages(bucket: &Bucket) {
    let count = if bucket.url("").starts_with("abfss") { 30 } else { 1010 };
    let (store, folder) = (bucket.store(), bucket.path("many"));
    let all: Vec<String> = (0..count).map(|n| format!("{n:04}")).collect();
    in_parallel(&all, PARALLEL_REQUESTS, &|name| store.replace(&folder.join(name), b"")).unwrap();
    assert_eq!(names(&*store, &folder, Listing::default()), all);
    assert_eq!(names(&*store, &folder, Listing { after: "0004", recursive: true, prefix: "" }), all[5..]);
    assert_eq!(names(&*store, &folder, Listing { prefix: "001", ..Listing::default() }), all[10..20]);
    store.delete(&folder).unwrap();
    assert!(files(&*store, &folder).is_empty());
}

fn one_of_many_creators_wins(bucket: &Bucket) {
    let store = bucket.store();
    for round in 0..5 {
        let (path, writers) = (bucket.path(&format!("log/{round}")), Vec::from_iter(0..8));
        let wins = in_parallel(&writers, writers.len(), &|writer| store.create(&path, &[*writer])).unwrap();
        let winners: Vec<u8> = writers.into_iter().filter(|writer| wins[*writer as usize]).collect();
        assert_eq!(store.read(&path).unwrap(), winners);
    }
}

fn moves_to_and_from_a_disk(bucket: &Bucket) {
    let (store, folder) = (bucket.store(), tempfile::tempdir().unwrap());
    let places = [folder.path().join("first"), bucket.path("second"), folder.path().join("in/third")];
    store.replace(&places[0], b"text").unwrap();
    for pair in places.windows(2) {
        store.rename(&[(pair[0].clone(), pair[1].clone())]).unwrap();
        assert!(store.stat(&pair[0]).unwrap().is_none());
    }
    assert_eq!(files(&*store, folder.path()), ["in/third"]);
    assert_eq!(store.read(&places[2]).unwrap(), "text");
}

/// There is no GCS server to be had. Its XML interface lists and reads as S3's does, but has its own conditions.
#[test]
fn the_gcs_client_reads_and_lists() {
    let bucket = Bucket::open_s3();
    bucket.store().replace(&bucket.path("in/a b"), b"text").unwrap();
    let root = bucket.url("").replace("s3://", "gs://");
    let settings =
        serde_json::json!({&root: {"endpoint": bucket.options["endpoint"], "credentials": "anonymous"}});
    let local = wasmill_storage::Storage::local("/".as_ref());
    let store = wasmill_cloud::for_query(&local, &serde_json::from_value(settings).unwrap()).unwrap().store;
    let folder = Path::new(&root).join("in");
    assert_eq!(files(&*store, &folder), ["a b"]);
    assert_eq!(store.read(&folder.join("a b")).unwrap(), "text");
}
