//! The source and the static table, mostly on tables that Iceberg's Java library wrote.

use serde_json::json;
use wasmill_model::ErrorKind;

use super::{
    java::{JAVA, JavaTable},
    *,
};
use crate::support::{Fault, FaultyStore};

#[test]
fn deletes_are_applied_as_java_applies_them() {
    for version in [2, 3] {
        let table = JavaTable::create(&format!("deletes{version}"), version);
        // Avro forbids this name, so the manifests spell it in another way.
        table.run("rename-partition k k.value");
        let story = [
            ("append a 1 2 3 4", &[1, 2, 3, 4][..]),
            ("delete-positions a 0 2", &[2, 4]),
            ("append b 2 5", &[2, 2, 4, 5]),
            ("delete-keys b 2 4", &[2, 4, 5]),
            ("upsert a 4 6", &[2, 4, 5, 6]),
            ("append b 2", &[2, 2, 4, 5, 6]),
        ];
        for (command, expected) in story {
            table.run(command);
            assert_eq!(table.ids(), expected, "{command}");
            assert_eq!(ids(&read(&table.options()).unwrap()), expected, "{command}");
        }
        table.run("drop-column id");
        assert_eq!(read(&table.options()).unwrap(), ["a", "a", "a", "b", "b"].map(|k| json!({"k": k})));
    }
}

#[test]
fn a_table_is_read_as_it_was_and_columns_are_followed_by_id() {
    let table = JavaTable::create("travel", 1);
    assert!(read(&table.options()).unwrap().is_empty());
    let first = table.run("append a 1");
    table.run_all(&["tag first", "append a 2", "rename id number", "add-column id long"]);
    assert_eq!(read(&table.options()).unwrap(), [1, 2].map(|number| json!({"number": number, "k": "a"})));
    let at = |choice| read(&with(table.options(), choice));
    for choice in [json!({"snapshot-id": first}), json!({"tag": "first"})] {
        assert_eq!(at(choice).unwrap(), [json!({"id": 1, "k": "a"})]);
    }
    assert_eq!(ids(&at(json!({"as-of-timestamp": "9999-01-01 00:00:00"})).unwrap()), [1, 2]);
    expect_error(at(json!({"as-of-timestamp": 1000})), "no snapshot from 1970-01-01T00:00:01.000Z or before");
    expect_error(at(json!({"snapshot-id": 5})), "no snapshot 5");
    expect_error(at(json!({"branch": "firts"})), "did you mean `first`");
    expect_error(at(json!({"tag": "first", "snapshot-id": first})), "remove one");

    // The embedded catalog opens the file of Java's JDBC catalog.
    let file = json!({"uri": format!("jdbc:sqlite:{}/catalog.db", JAVA.folder.display()), "table": table.0});
    expect_error(read(&file), "add the option `catalog: java`");
    assert_eq!(read(&with(file, json!({"catalog": "java"}))).unwrap().len(), 2);
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    let table = JavaTable::create("refused", 3);
    table.run("append a 1");
    table.run("add-column origin string unknown");
    assert_eq!(read(&table.options()).unwrap(), [json!({"id": 1, "k": "a", "origin": "unknown"})]);
    table.run("append-avro a 2");
    expect_error(read(&table.options()), "is in the format avro");
    for name in ["time", "timestamp_ns", "variant"] {
        table.run(&format!("add-column odd {name}"));
        expect_error(
            read(&table.options()),
            &format!("column `odd`: Iceberg's type `{name}` is not supported"),
        );
        table.run("drop-column odd");
    }
    table.run("add-column odd geometry");
    expect_error(read(&table.options()), "the type `geometry");

    table.run_all(&["drop", "create 2 uuid", "append f79c3e09-677c-4bbd-a479-3f349cb785e7 1"]);
    expect_error(read(&table.options()), "the identity of a UUID, as `k` does");

    let scenario = writer(json!({}));
    scenario.run().unwrap();
    let (file, good) = (&files(&scenario.path("lake"), ".metadata.json")[0], metadata(&scenario));
    let changes = [
        (json!({"format-version": 4}), "format version 4"),
        (json!({"properties": {"encryption.key-id": "k"}}), "it is encrypted"),
        (json!({"schemas": 1}), "is not valid table metadata"),
    ];
    for (change, message) in changes {
        fs::write(file, with(good.clone(), change).to_string()).unwrap();
        expect_error(read(&target(&scenario)), message);
    }
}

#[test]
fn a_damaged_file_is_an_error_that_names_it() {
    let mut scenario = writer(json!({}));
    scenario.query["sink"]["partitionBy"] = json!(["k"]);
    scenario.add("in", rows("a", 0..50));
    scenario.run().unwrap();
    for file in [".avro", ".parquet"].iter().flat_map(|ending| files(&scenario.path("lake"), ending)) {
        let whole = fs::read(&file).unwrap();
        let mut damaged =
            [0, whole.len() / 2, whole.len() - 1].map(|length| whole[..length].to_vec()).to_vec();
        // A name that Avro forbids, in the schema at the head of a manifest or a list.
        if let Some(name) = whole.windows(10).position(|bytes| bytes == b"\"manifest_") {
            damaged.push([&whole[..=name], b"'", &whole[name + 2..]].concat());
        }
        // Avro's header ends with the marker that also ends the file, and alone it is a valid file.
        if file.extension().is_some_and(|end| end == "avro") {
            let header = whole.windows(16).position(|bytes| whole.ends_with(bytes)).unwrap() + 16;
            damaged.push(whole[..header].to_vec());
        }
        for bytes in damaged {
            fs::write(&file, bytes).unwrap();
            assert_eq!(expect_error(read(&target(&scenario)), file.to_str().unwrap()).kind, ErrorKind::Data);
        }
        fs::write(&file, whole).unwrap();
    }
}

#[test]
fn a_stream_follows_appends_and_stops_at_changes_unless_told_to_skip_them() {
    let table = JavaTable::create("stream", 2);
    let mut scenario = reader(table.options());
    scenario.expect_new_rows(json!([]));
    table.run_all(&["append a 1", "append a 2 3", "compact a 2 3"]);
    scenario.expect_new_rows(rows("a", 1..=3));

    let changes = [("delete-positions a 0", "delete", 4), ("upsert a 1", "overwrite", 6)];
    for (change, kind, id) in changes {
        table.run_all(&[&format!("append a {id}"), change, &format!("append a {}", id + 1)]);
        let option = format!("streaming-skip-{kind}-snapshots");
        assert_eq!(expect_error(scenario.run(), &format!("`{option}: true`")).kind, ErrorKind::Data);
        assert_eq!(ids(&scenario.rows("out")), Vec::from_iter(1..=id));
        scenario.query["sources"]["rows"]["options"][option] = json!(true);
        scenario.expect_new_rows(rows("a", [id, id + 1]));
    }
}

#[test]
fn a_stream_does_not_go_on_over_a_gap_in_the_history() {
    let stories = [
        (&["append a 3", "append a 4", "expire"][..], "has expired, so rows may have been missed"),
        (&["roll-back", "append a 3"], "it has been rolled back or replaced"),
        (&["drop", "create 2"], "it has been replaced"),
    ];
    for (number, (commands, message)) in stories.into_iter().enumerate() {
        let table = JavaTable::create(&format!("gap{number}"), 2);
        let mut scenario = reader(table.options());
        table.run("append a 0");
        scenario.expect_new_rows(rows("a", [0]));
        // Only the snapshot that was read last expires, which loses nothing.
        table.run_all(&["append a 1", "expire", "append a 2"]);
        scenario.expect_new_rows(rows("a", [1, 2]));
        let early = reader(with(table.options(), json!({"stream-from-timestamp": 0})));
        expect_error(early.run(), "have expired, and `stream-from-timestamp` is earlier");

        table.run_all(commands);
        expect_error(scenario.run(), message);
    }
}

/// Three snapshots of three files, each of two rows.
fn nine_files() -> Scenario {
    let mut scenario = writer(json!({}));
    scenario.query["sink"]["partitionBy"] = json!(["truncate(2, id)"]);
    (0..3).for_each(|batch| scenario.add("in", rows("a", batch * 6..batch * 6 + 6)));
    scenario.run().unwrap();
    scenario
}

#[test]
fn limits_cut_batches_within_and_across_snapshots() {
    let table = nine_files();
    let times = metadata(&table)["snapshot-log"].clone();
    let cases = [
        (json!({}), &[18][..]),
        (json!({"streaming-max-files-per-micro-batch": 4}), &[8, 8, 2]),
        (json!({"streaming-max-rows-per-micro-batch": 7}), &[6, 6, 6]),
        (
            json!({"streaming-max-rows-per-micro-batch": 1, "stream-from-timestamp": times[2]["timestamp-ms"]}),
            &[2, 2, 2],
        ),
        (json!({"stream-from-timestamp": "9999-01-01"}), &[]),
    ];
    for (options, expected) in cases {
        let mut scenario = reader(with(target(&table), options.clone()));
        scenario.query["steps"] = json!([{"sql": "SELECT 1 AS one FROM rows"}]);
        let sizes: Vec<_> =
            scenario.run().unwrap().progress.iter().map(|batch| batch.num_input_rows).collect();
        assert_eq!(sizes, expected, "{options}");
    }
    let then = with(target(&table), json!({"as-of-timestamp": times[1]["timestamp-ms"]}));
    assert_eq!(ids(&read(&then).unwrap()), Vec::from_iter(0..12));
}

#[test]
fn a_stream_reads_each_row_once_through_a_crash_at_every_write() {
    let table = nine_files();
    for write in 0.. {
        let mut scenario = reader(with(target(&table), json!({"streaming-max-files-per-micro-batch": 4})));
        let store = FaultyStore::new(Fault::CrashAfter, write);
        scenario.store = Arc::new(store.clone());
        if let Err(error) = scenario.run() {
            assert!(error.message.contains("injected"), "{error}");
        }
        scenario.store = Arc::new(wasmill_storage::LocalStore);
        scenario.query["sources"]["rows"]["options"]["streaming-max-files-per-micro-batch"] = json!(2);
        scenario.expect_new_rows(rows("a", 0..18));
        if !store.has_struck() {
            break;
        }
    }
}

#[test]
fn a_running_query_sees_new_snapshots_of_its_stream_and_of_its_table() {
    let (mut facts, mut names) = (writer(json!({})), writer(json!({})));
    facts.run().and_then(|_| names.run()).unwrap();
    let mut scenario = reader(with(target(&facts), json!({"pollInterval": "10 milliseconds"})));
    scenario.query["tables"] = json!({"names": {"format": "iceberg", "options": target(&names)}});
    scenario.query["steps"] = json!([{"sql": "SELECT id, names.k FROM rows LEFT JOIN names USING (id)"}]);
    scenario.query.as_object_mut().unwrap().remove("trigger");
    let mut running = scenario.start().unwrap();
    for id in [1, 2] {
        for (table, k) in [(&mut names, "named"), (&mut facts, "")] {
            table.add("in", rows(k, [id]));
            table.run().unwrap();
        }
        running.wait_until("the new row", |run| run.progress.len() == id as usize);
    }
    running.stop().unwrap();
    assert_eq!(json!(scenario.rows("out")), rows("named", [1, 2]));
}
