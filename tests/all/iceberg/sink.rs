//! What the sink writes, and what it refuses.

use serde_json::json;
use wasmill_model::ErrorKind;
use wasmill_storage::Grants;

use super::{
    java::{JAVA, JavaTable},
    *,
};
use crate::cluster::processes::{Process, Worker, addresses, run_command};

fn snapshots(scenario: &Scenario) -> Vec<Value> {
    let mut snapshots = metadata(scenario)["snapshots"].as_array().cloned().unwrap_or_default();
    snapshots.sort_by_key(|snapshot| snapshot["timestamp-ms"].as_i64());
    snapshots
}

#[test]
fn every_type_comes_back_whatever_it_is_partitioned_by() {
    let schema = "b BOOLEAN, t TINYINT, i INT, l BIGINT, f FLOAT, d DOUBLE, m DECIMAL(9,2), big DECIMAL(38,0), s STRING, \
                  bin BINARY, day DATE, ts TIMESTAMP, ntz TIMESTAMP_NTZ, `a b` STRING, list ARRAY<STRUCT<x: INT>>, \
                  pairs MAP<STRING, ARRAY<INT>>, inner STRUCT<x: INT, y: STRING>";
    let given = json!([
        {"b": true, "t": -3, "i": 7, "l": i64::MIN + 9, "f": 1.5, "d": "NaN", "m": -12.34, "big": 5, "s": "größe/1",
         "bin": "AAH/", "day": "1969-12-31", "ts": "2026-03-01T12:00:00.000Z", "ntz": "1900-01-01T00:00:01.000",
         "a b": "c d", "list": [{"x": 1}, null, {}], "pairs": {"p": [1, null], "q": null}, "inner": {"x": 2}},
        {"list": [], "inner": {"y": ""}},
        {},
    ]);
    let partitionings = [
        json!([]),
        json!(["b", "t", "l", "f", "d", "m", "big", "s", "bin", "day", "ts", "ntz", "a b", "inner.x"]),
        json!([
            "hours(ts)",
            "years(ntz)",
            "months(day)",
            "bucket(16, s)",
            "truncate(10, i)",
            "truncate(m, 50)"
        ]),
        json!(["DAYS(ts)", "bucket(4, ntz)", "bucket(3, big)", "truncate(2, s)", "truncate(1, bin)"]),
    ];
    for partitioning in partitionings {
        let mut scenario = writer(json!({}));
        scenario.query["sources"]["rows"]["schema"] = json!(schema);
        scenario.query["sink"]["partitionBy"] = partitioning.clone();
        scenario.add("in", given.clone());
        scenario.run().unwrap();
        assert_eq!(
            read(&target(&scenario)).unwrap(),
            sorted(given.as_array().unwrap().clone()),
            "{partitioning}"
        );
    }
}

#[test]
fn rows_of_many_partitions_get_a_file_each_and_an_empty_batch_gets_no_snapshot() {
    let mut scenario = writer(json!({"snapshot-property.job": "nightly"}));
    scenario.query["sink"]["partitionBy"] = json!(["truncate(10, id)"]);
    scenario.query["steps"] = json!([{"sql": "SELECT * FROM rows WHERE k = 'a'"}]);
    scenario.add("in", rows("a", 0..400));
    scenario.add("in", rows("b", [1]));
    assert_eq!(scenario.run().unwrap().progress.len(), 2);
    assert_eq!(ids(&read(&target(&scenario)).unwrap()), Vec::from_iter(0..400));
    let [snapshot] = &snapshots(&scenario)[..] else { panic!("expected one snapshot") };
    let summary = ["operation", "added-data-files", "total-records", "wasmill.batch-id", "job"];
    assert_eq!(summary.map(|name| &snapshot["summary"][name]), ["append", "40", "400", "0", "nightly"]);
}

#[test]
fn a_long_stream_keeps_its_metadata_small() {
    let mut scenario = writer(json!({
        "snapshotsToRetain": 3,
        "table-property.commit.manifest.min-count-to-merge": 4,
        "table-property.write.metadata.previous-versions-max": 2,
    }));
    (0..40).for_each(|id| scenario.add("in", rows("a", [id])));
    scenario.run().unwrap();
    assert_eq!(ids(&read(&target(&scenario)).unwrap()), Vec::from_iter(0..40));
    let lake = scenario.path("lake");
    assert_eq!((snapshots(&scenario).len(), files(&lake, ".metadata.json").len()), (3, 3));
    assert!(files(&lake, ".avro").len() <= 18, "{:#?}", files(&lake, ".avro"));

    // The oldest snapshot that is left stands for those that are not.
    let reader = reader(target(&scenario));
    reader.run().unwrap();
    assert_eq!(ids(&reader.rows("out")), Vec::from_iter(0..40));
}

#[test]
fn complete_mode_replaces_the_rows_even_with_none_and_expiry_deletes_the_old_files() {
    let mut scenario = writer(json!({"snapshotsToRetain": 1}));
    scenario.query["sink"]["outputMode"] = json!("complete");
    scenario.query["steps"] =
        json!([{"sql": "SELECT sum(id) AS id, k FROM rows GROUP BY k HAVING sum(id) < 10"}]);
    for (id, expected) in [(1, &[1][..]), (2, &[3]), (20, &[]), (1, &[])] {
        scenario.add("in", rows("a", [id]));
        scenario.run().unwrap();
        assert_eq!(ids(&read(&target(&scenario)).unwrap()), expected);
        assert_eq!(files(&scenario.path("lake"), ".parquet").len(), expected.len());
    }
    assert_eq!(snapshots(&scenario)[0]["summary"]["wasmill.batch-id"], "2");
}

#[test]
fn a_query_that_does_not_fit_is_refused_before_anything_is_written() {
    let cases = [
        ("partitionBy", json!(["days(k)"]), "`days(k)` in partitionBy: it cannot be applied to STRING"),
        ("partitionBy", json!(["dais(k)"]), "did you mean `days`"),
        ("partitionBy", json!(["bucket(16", "id)"]), "in quotes"),
        ("partitionBy", json!(["bucket(0, id)"]), "a number above 0"),
        ("partitionBy", json!(["key"]), "there is no column `key`"),
        ("outputMode", json!("update"), "`outputMode: append` or `complete`"),
        ("options", json!({"table": "db.t"}), "no catalog is given"),
        ("options", json!({"path": "lake"}), "not by `path`"),
        ("options", json!({"table": "../t", "warehouse": "lake"}), "such as `sales.orders`"),
        ("options", json!({"table": "db.t", "warehouse": "s3://bucket/lake"}), "must be a local file"),
        ("options", json!({"table": "db.t", "uri": "thrift://metastore"}), "no supported catalog"),
        ("options", json!({"table": "db.t", "warehouse": "lake", "token": "x"}), "unknown option `token`"),
        ("options", json!({"table": "db.t", "uri": "sqlite:///in/0.json"}), "not an Iceberg catalog"),
        (
            "options",
            json!({"table": "db.t", "warehouse": "lake", "table-property.write.format.default": "orc"}),
            "`orc`",
        ),
    ];
    for (field, value, message) in cases {
        let mut scenario = writer(json!({}));
        scenario.add("in", rows("a", 0..20));
        scenario.query["sink"][field] = value;
        assert_eq!(expect_error(scenario.prepare(), message).kind, ErrorKind::Invalid);
    }
    let mut scenario = writer(json!({}));
    scenario.prepare().unwrap();
    scenario.query["steps"] = json!([{"sql": "SELECT INTERVAL 1 DAY AS wait FROM rows"}]);
    expect_error(scenario.prepare(), "column `wait`: Iceberg has no type for INTERVAL");
    assert!(!scenario.path("lake").exists());
}

#[test]
fn an_existing_table_is_filled_by_name_and_keeps_its_rules() {
    let table = JavaTable::create("filled", 3);
    table.run_all(&["add-column origin string unknown", "add-column token uuid", "add-bucket id"]);
    let mut scenario = writer(table.options());
    scenario.query["sink"]["partitionBy"] = json!(["id"]);
    scenario.add("in", json!([{"id": 1, "k": "a"}, {"k": "b"}]));
    let mut attempt = |columns: &str| {
        scenario.query["steps"] = json!([{"sql": format!("SELECT {columns} FROM rows")}]);
        scenario.run()
    };
    expect_error(attempt("k"), "column `id`: the table requires it");
    expect_error(attempt("id, k AS orign"), "did you mean `origin`");
    expect_error(attempt("k AS id"), "column `id`: it is STRING in the query and BIGINT in the table");
    assert_eq!(expect_error(attempt("id"), "column `id`: it is null in a row").kind, ErrorKind::Data);
    expect_error(attempt("1 AS id, k AS token"), "`a` is not a UUID");
    assert!(table.ids().is_empty());

    let token = "f79c3e09-677c-4bbd-a479-3f349cb785e7";
    let run = attempt(&format!("'{token}' AS token, k AS K, CAST(coalesce(id, 2) AS INT) AS id")).unwrap();
    assert!(run.logs.iter().any(|line| line.contains("keeps its own partitioning")), "{:?}", run.logs);
    let row = |id, k| json!({"id": id, "k": k, "origin": "unknown", "token": token});
    assert_eq!(read(&table.options()).unwrap(), [row(1, "a"), row(2, "b")]);
    // Java finds each row only if its bucket and bounds are right.
    assert_eq!(["read 1", "read 2"].map(|command| table.run(command)), ["[1]", "[2]"]);

    table.run("drop");
    expect_error(scenario.run(), "the catalog no longer has it");
    table.run("create 2");
    scenario.query["steps"] = json!([]);
    expect_error(scenario.run(), "it has been replaced");
}

#[test]
fn a_running_query_follows_a_change_of_partitioning() {
    let table = JavaTable::create("repartitioned", 2);
    let mut scenario = writer(table.options());
    scenario.query.as_object_mut().unwrap().remove("trigger");
    let mut running = scenario.start().unwrap();
    for batch in 0..4 {
        scenario.add("in", rows("a", batch * 20..batch * 20 + 20));
        running.wait_until("the batch", |run| run.progress.len() > batch as usize);
        if batch == 0 {
            table.run("add-bucket id");
        }
    }
    running.stop().unwrap();
    assert_eq!(table.ids(), Vec::from_iter(0..80));
    let data = files(&JAVA.folder.join("java/repartitioned"), ".parquet");
    assert_eq!(data.iter().filter(|file| file.to_string_lossy().contains("/00000003-")).count(), 4);
}

#[test]
fn neither_the_catalog_nor_what_it_names_escapes_the_grants() {
    let mut scenario = writer(json!({"uri": "jdbc:sqlite:granted/catalog.db"}));
    scenario.add("in", rows("a", [1]));
    scenario.run().unwrap();
    for (folder, refused) in [("granted", "metadata.json"), ("lake", "catalog.db")] {
        let storage =
            Storage::local(&scenario.path("")).with_grants(Grants::default().allow(&scenario.path(folder)));
        expect_error(read_on(storage, &target(&scenario)), &format!("{refused} is outside the folders"));
    }
}

#[test]
fn workers_read_and_write_with_no_access_to_the_catalog() {
    let private = tempfile::tempdir().unwrap();
    let uri = format!("sqlite:///{}/catalog.db", private.path().display());
    let mut scenario = writer(json!({"uri": uri}));
    (0..4).for_each(|batch| scenario.add("in", rows("a", batch * 5..batch * 5 + 5)));
    scenario.run().unwrap();

    let (input, joined) = (target(&scenario), with(target(&scenario), json!({"table": "db.joined"})));
    scenario.query["sources"] = json!({"rows": {"format": "iceberg", "options": input}});
    scenario.query["tables"] = json!({"known": {"format": "iceberg", "options": input}});
    scenario.query["steps"] =
        json!([{"sql": "SELECT rows.id, known.k FROM rows JOIN known ON known.id = rows.id + 1"}]);
    scenario.query["sink"] =
        json!({"format": "iceberg", "partitionBy": ["bucket(2, id)"], "options": joined});
    scenario.query["checkpointLocation"] = json!("second");
    let workers = [(); 2].map(|()| Worker::start(&scenario.path(""), &[]));
    Process::start(&mut run_command(&scenario, &addresses(&workers))).expect(0, "");
    assert_eq!(ids(&read(&joined).unwrap()), Vec::from_iter(0..19));
}
