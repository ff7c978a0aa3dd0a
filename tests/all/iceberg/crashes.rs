//! Exactly once: through a failure at every write, a second writer and a driver that has been replaced.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_model::ErrorKind;
use wasmill_storage::{Entry, Listing, LocalStore, Storage};

use super::*;
use crate::{
    fencing::pause_at,
    support::{Bucket, Fault, FaultyStore},
};

/// Manifests are merged and snapshots expired as early as can be, so that those writes fail too.
fn scenario(mode: &str, options: Value) -> Scenario {
    let mut scenario = writer(with(json!({"table-property.commit.manifest.min-count-to-merge": 2}), options));
    scenario.query["sink"]["outputMode"] = json!(mode);
    scenario.query["sink"]["partitionBy"] = json!(["k"]);
    scenario.query["parallelism"] = json!(1);
    if mode == "complete" {
        scenario.query["steps"] = json!([{"sql": "SELECT sum(id) AS id, k FROM rows GROUP BY k"}]);
    }
    for (k, id) in [("a", 1), ("b", 2), ("a", 4)] {
        scenario.add("in", rows(k, [id]));
    }
    scenario
}

/// Another query, which appends a row with an id from 100 on at each call.
fn rival(scenario: &Scenario) -> impl Fn() -> i64 + Send + Sync + use<> {
    let (rival, next) = (Mutex::new(writer(target(scenario))), AtomicI64::new(100));
    move || {
        let (mut rival, id) = (rival.lock(), next.fetch_add(1, SeqCst));
        rival.add("in", rows("rival", [id]));
        rival.run().map(|_| id).unwrap()
    }
}

/// `states` are the ids that the table may hold on the way, and last at the end.
fn survives(mode: &str, options: Value, has_rival: bool, states: &[&[i64]]) {
    for fault in if has_rival { &[Fault::CrashAfter][..] } else { &Fault::ALL[..] } {
        for write in 0.. {
            let (mut scenario, store) = (scenario(mode, options.clone()), FaultyStore::new(*fault, write));
            let (place, table) = (format!("{fault:?} at write {write}"), target(&scenario));
            scenario.store = Arc::new(store.clone());
            if let Err(error) = scenario.run() {
                assert!(
                    error.kind == ErrorKind::Unavailable && error.message.contains("injected"),
                    "{place}: {error}"
                );
            }
            match read(&table) {
                Ok(rows) => assert!(states.contains(&&ids(&rows)[..]), "{place}: a reader sees {rows:?}"),
                Err(error) => assert!(error.message.contains("no such table"), "{place}: {error}"),
            }
            let theirs = has_rival.then(|| rival(&scenario)());
            scenario.store = Arc::new(LocalStore);
            scenario.add("in", rows("b", [8]));
            scenario.run().unwrap_or_else(|error| panic!("{place}: {error}"));
            let mut expected = states[states.len() - 1].to_vec();
            expected.extend(theirs.filter(|_| mode == "append"));
            assert_eq!(ids(&read(&table).unwrap()), expected, "{place}");
            if mode == "append" {
                let data = files(&scenario.path("lake"), ".parquet");
                assert_eq!(data.len(), expected.len(), "{place}: abandoned files are left in {data:#?}");
            }
            if !store.has_struck() {
                assert!(write > 20, "only {write} writes were tried");
                break;
            }
        }
    }
}

const APPENDED: &[&[i64]] = &[&[], &[1], &[1, 2], &[1, 2, 4], &[1, 2, 4, 8]];
const REPLACED: &[&[i64]] = &[&[], &[1], &[1, 2], &[2, 5], &[5, 10]];

#[test]
fn append_survives_a_failure_at_every_write() {
    survives("append", json!({"snapshotsToRetain": 2}), false, APPENDED);
}

#[test]
fn complete_survives_a_failure_at_every_write() {
    survives("complete", json!({"snapshotsToRetain": 1}), false, REPLACED);
}

#[test]
fn append_survives_a_crash_after_which_another_writer_commits() {
    survives("append", json!({}), true, APPENDED);
}

#[test]
fn complete_survives_a_crash_after_which_another_writer_commits() {
    survives("complete", json!({}), true, REPLACED);
}

/// The manifest lists and metadata files that no version of the table names.
fn strays(scenario: &Scenario) -> Vec<PathBuf> {
    let metadata = metadata(scenario);
    let (text, folder) = (metadata.to_string(), scenario.path("lake"));
    let is_stray = |file: &PathBuf| !text.contains(file.to_str().unwrap());
    let is_list = |file: &PathBuf| fs::read(file).unwrap().windows(13).any(|bytes| bytes == b"manifest_path");
    let mut strays: Vec<_> = files(&folder, ".avro").into_iter().filter(is_stray).filter(is_list).collect();
    let versions = files(&folder, ".metadata.json");
    if versions.len() != metadata["metadata-log"].as_array().unwrap().len() + 1 {
        strays.extend(versions.into_iter().filter(is_stray));
    }
    strays
}

#[test]
fn a_commit_that_loses_to_another_writer_is_made_again() {
    for (mode, expected) in [("append", &[1, 2, 4, 100, 101, 102, 103][..]), ("complete", &[2, 5])] {
        let mut scenario = scenario(mode, json!({}));
        let (rival, turns) = (rival(&scenario), AtomicI64::new(0));
        // The rival wins the race to create the table, and then each first attempt to commit.
        scenario.store = Arc::new(FaultyStore::watching(move |path| {
            if path.to_string_lossy().ends_with(".metadata.json")
                && matches!(turns.fetch_add(1, SeqCst), 0 | 1 | 3 | 5)
            {
                rival();
            }
        }));
        scenario.run().unwrap();
        assert_eq!(ids(&read(&target(&scenario)).unwrap()), expected);
        assert_eq!(strays(&scenario), [""; 0].map(PathBuf::from));
    }
}

#[test]
fn writers_that_race_and_expire_each_others_snapshots_lose_nothing() {
    let first =
        writer(json!({"snapshotsToRetain": 1, "table-property.commit.manifest.min-count-to-merge": 3}));
    let options = first.query["sink"]["options"].clone();
    let mut writers = [first, writer(options.clone()), writer(options)];
    (0..24).for_each(|id| writers[id as usize % 3].add("in", rows("a", [id])));
    for running in writers.each_ref().map(|scenario| scenario.start().unwrap()) {
        running.join().unwrap();
    }
    assert_eq!(ids(&read(&target(&writers[0])).unwrap()), Vec::from_iter(0..24));
}

#[test]
fn the_files_of_an_interrupted_commit_are_swept() {
    let mut scenario = scenario("append", json!({}));
    let writes = Arc::new(Mutex::new(Vec::new()));
    let noted = writes.clone();
    scenario.store = Arc::new(FaultyStore::watching(move |path| noted.lock().push(path.to_owned())));
    scenario.run().unwrap();
    let swap =
        writes.lock().iter().position(|path| path.to_string_lossy().contains("metadata/00002-")).unwrap();

    let mut scenario = self::scenario("append", json!({}));
    scenario.store = Arc::new(FaultyStore::new(Fault::CrashAfter, swap));
    scenario.run().unwrap_err();
    assert!(strays(&scenario).len() > 1);
    scenario.store = Arc::new(LocalStore);
    scenario.run().unwrap();
    assert_eq!(strays(&scenario), [""; 0].map(PathBuf::from));
}

#[test]
fn a_replaced_driver_adds_nothing_even_when_its_snapshot_has_expired() {
    for mode in ["append", "complete"] {
        for part in [".parquet", "00000000-commit-", "metadata/00001-"] {
            let mut scenario = scenario(mode, json!({"snapshotsToRetain": 1}));
            let (paused, resume) = pause_at(&mut scenario, part);
            let old = scenario.start().unwrap();
            paused.recv().unwrap();
            scenario.store = Arc::new(LocalStore);
            scenario.run().unwrap();
            let before = metadata(&scenario);

            resume.send(()).unwrap();
            assert_eq!(old.join().unwrap_err().kind, ErrorKind::Fenced, "{mode}, paused at {part}");
            assert_eq!(metadata(&scenario), before);
            let expected: &[i64] = if mode == "append" { &[1, 2, 4] } else { &[2, 5] };
            assert_eq!(ids(&read(&target(&scenario)).unwrap()), expected);
        }
    }
}

#[test]
fn an_old_copy_of_the_checkpoint_is_refused_and_deletes_nothing() {
    let mut scenario = writer(json!({}));
    scenario.add("in", rows("a", [1]));
    scenario.run().unwrap();
    let copy = std::process::Command::new("cp")
        .arg("-r")
        .args(["checkpoint", "copy"].map(|name| scenario.path(name)))
        .status();
    assert!(copy.unwrap().success());
    scenario.add("in", rows("a", [2]));
    scenario.run().unwrap();

    scenario.query["checkpointLocation"] = json!("copy");
    expect_error(scenario.run(), "the checkpoint is an old copy");
    assert_eq!(ids(&read(&target(&scenario)).unwrap()), [1, 2]);
}

#[test]
fn a_table_on_s3_survives_crashes_and_streams_back() {
    let bucket = Bucket::s3();
    let mut scenario = scenario("append", json!({"warehouse": bucket.url("lake")}));
    scenario.query["sink"]["options"]["uri"] =
        json!(format!("sqlite:///{}", scenario.path("catalog.db").display()));
    // Each run gets a little further.
    let finished = (2..).step_by(3).find(|write| {
        scenario.store = Arc::new(FaultyStore::new(Fault::CrashBefore, *write).over(bucket.store()));
        scenario.run().inspect_err(|error| assert!(error.message.contains("injected"), "{error}")).is_ok()
    });
    assert!(finished > Some(8));
    scenario.store = bucket.store();
    scenario.add("in", rows("b", [8]));
    scenario.run().unwrap();

    let storage = Storage::local("/".as_ref()).with_store(bucket.store());
    assert_eq!(ids(&read_on(storage, &target(&scenario)).unwrap()), [1, 2, 4, 8]);
    let (mut data, all) = (Vec::<Entry>::new(), Listing { recursive: true, ..Listing::default() });
    let mut note = |entry| {
        data.push(entry);
        Ok(())
    };
    bucket.store().entries(&bucket.path("lake/db/t/data"), all, &mut note).unwrap();
    assert_eq!(data.len(), 4, "{data:#?}");

    let mut reader = reader(target(&scenario));
    reader.query["storage"] = bucket.settings();
    reader.run().unwrap();
    assert_eq!(ids(&reader.rows("out")), [1, 2, 4, 8]);
}
