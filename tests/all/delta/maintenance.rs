//! `describe`, `history` and `maintain`.

use std::{fs, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use wasmill_delta::{Maintained, Maintenance, history, maintain};

use super::{Table, is_commit, numbers, stream};
use crate::support::{Bucket, FaultyStore, Scenario};

fn tidy(table: &Table, retention: Option<Duration>) -> Maintained {
    maintain(&table.storage, &table.path, &Maintenance { min_files: 2, retention, ..Default::default() })
        .unwrap()
}

#[test]
fn compaction_is_invisible_to_streams_and_its_old_files_outlive_the_retention() {
    let (scenario, table) = stream("");
    compact_and_vacuum(scenario, &table);
}

#[test]
fn the_same_on_s3() {
    let ((mut scenario, _), bucket) = (stream(""), Bucket::s3());
    scenario.query["sources"]["t"]["options"]["path"] = bucket.url("a table").into();
    scenario.store = bucket.store();
    compact_and_vacuum(scenario, &Table::at(bucket.store(), bucket.path("a table")));
}

fn compact_and_vacuum(mut scenario: Scenario, table: &Table) {
    assert_eq!(tidy(table, None), Maintained::default());
    let mut writer = table.writer("k STRING, n INT", "partitionBy: [k]");
    let rows = |n| json!([{"k": "a b%", "n": n}, {"n": n}]);
    writer.write(rows(1));
    scenario.expect_new_rows(rows(1));
    writer.write(rows(2));
    let done = tidy(table, None);
    assert_eq!(
        done,
        Maintained { files_compacted: 4, files_written: 2, checkpointed: true, ..Default::default() }
    );
    assert_eq!(tidy(table, Some(Duration::from_secs(3600))), Maintained::default());
    scenario.expect_new_rows(rows(2));

    assert_eq!(tidy(table, Some(Duration::ZERO)).files_vacuumed, 4);
    writer.write(rows(3));
    scenario.expect_new_rows(rows(3));
    assert_eq!(table.rows(), scenario.rows("out"));
    let described = table.describe().unwrap();
    assert_eq!((described.version, described.files, described.rows), (4, 4, Some(6)));
    assert_eq!(described.partition_columns, ["k"]);
    let revisions = history(&table.storage, &table.path, 2).unwrap();
    let summary: Vec<_> =
        revisions.iter().map(|own| (own.version, own.operation.as_deref().unwrap())).collect();
    assert_eq!(summary, [(4, "STREAMING UPDATE"), (3, "OPTIMIZE")]);
}

#[test]
fn vacuum_goes_by_when_a_file_was_removed_and_spares_what_is_not_its_own() {
    let (scenario, table) = stream("");
    let mut writer = table.writer("n INT", "outputMode: complete");
    (1..=2).for_each(|n| writer.write(numbers([n])));
    let staged = writer.seal(numbers([3])).unwrap();
    Table::at(table.storage.store.clone(), scenario.path("table/inner"))
        .writer("n INT", "")
        .write(numbers([9]));
    fs::write(table.path.join("stray.parquet"), "").unwrap();
    for name in table.data_files() {
        fs::File::open(table.path.join(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(tidy(&table, None).files_vacuumed, 1);
    assert_eq!(json!(table.read(json!({"versionAsOf": 1})).unwrap()), numbers([1]));
    assert_eq!(tidy(&table, Some(Duration::ZERO)).files_vacuumed, 1);
    writer.publish(&staged).unwrap();
    table.expect(numbers([3]));
    assert_eq!(table.data_files().len(), 3);
}

#[test]
fn compaction_follows_an_append_and_gives_way_to_an_upsert() {
    for (fields, compacted, count) in [("", 2, 3), ("keys: n", 0, 2)] {
        let (_scenario, table) = stream("");
        let mut writer = table.writer("n INT", fields);
        (1..=2).for_each(|n| writer.write(numbers([n])));
        let writer = Mutex::new(Some(writer));
        let racing = FaultyStore::watching(move |path| {
            writer
                .lock()
                .take_if(|_| is_commit(path))
                .into_iter()
                .for_each(|mut own| own.write(numbers([1])));
        });
        assert_eq!(tidy(&Table::at(Arc::new(racing), table.path.clone()), None).files_compacted, compacted);
        assert_eq!(table.rows().len(), count);
    }
}

#[test]
fn an_upsert_starts_again_if_compaction_took_its_file() {
    let (_scenario, table) = stream("");
    let mut appender = table.writer("n INT, v INT", "");
    (1..=2).for_each(|n| appender.write(numbers([n])));
    let plain = Mutex::new(Some(table.clone()));
    let racing = FaultyStore::watching(move |path| {
        if let Some(table) = plain.lock().take_if(|_| is_commit(path)) {
            assert_eq!(tidy(&table, Some(Duration::ZERO)).files_compacted, 2);
        }
    });
    Table::at(Arc::new(racing), table.path.clone())
        .writer("n INT, v INT", "keys: n")
        .write(json!([{"n": 1, "v": 1}]));
    table.expect(json!([{"n": 1, "v": 1}, {"n": 2}]));
    assert_eq!(table.data_files().len(), 2);
}

#[test]
fn a_retention_holds_though_the_checkpoint_forgets_removed_files_sooner() {
    let (_scenario, table) = stream("");
    let options = "delta.deletedFileRetentionDuration: interval 1 millisecond, delta.checkpointInterval: 1";
    let mut writer = table.writer("n INT", &format!("outputMode: complete, options: {{{options}}}"));
    (1..=3).for_each(|n| writer.write(numbers([n])));
    for name in table.data_files() {
        fs::File::open(table.path.join(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    }
    assert_eq!(tidy(&table, Some(Duration::from_secs(600))).files_vacuumed, 0);
    assert_eq!(json!(table.read(json!({"versionAsOf": 1})).unwrap()), numbers([1]));
    assert_eq!(tidy(&table, Some(Duration::ZERO)).files_vacuumed, 2);
}
