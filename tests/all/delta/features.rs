//! Table features that other engines turn on: each is honoured, or refused by name.

use std::fs;

use serde_json::{Value, json};
use wasmill_storage::Grants;

use super::{Table, expect_error, features, numbers, stream};

/// A bitmap in the portable Roaring format, behind Delta's magic number.
fn bitmap(rows: &[u16]) -> Vec<u8> {
    let head = [1_681_511_377u32, 1, 0, 0, 12_346, 1, (rows.len() as u32 - 1) << 16, 16];
    head.iter()
        .flat_map(|word| word.to_le_bytes())
        .chain(rows.iter().flat_map(|row| row.to_le_bytes()))
        .collect()
}

/// Commits a new deletion vector for a file, and returns its `add`.
fn delete_rows(table: &Table, file: &Value, rows: &[u16]) -> Value {
    let (bitmap, mut new) = (bitmap(rows), file.clone());
    let path = table.path.join(format!("deletion_vector_{}.bin", rows.len()));
    let (size, checksum) = ((bitmap.len() as u32).to_be_bytes(), crc32fast::hash(&bitmap).to_be_bytes());
    fs::write(&path, [&[1][..], &size, &bitmap, &checksum].concat()).unwrap();
    new["deletionVector"] = json!({
        "storageType": "p",
        "pathOrInlineDv": format!("file://{}", path.display()),
        "offset": 1,
        "sizeInBytes": bitmap.len(),
        "cardinality": rows.len(),
    });
    table.commit(&[json!({"remove": file}), json!({"add": new})]);
    new
}

#[test]
fn deletion_vectors_in_a_snapshot_a_change_feed_and_an_upsert() {
    let (mut scenario, table) = stream("readChangeFeed: true, startingVersion: 3");
    scenario.query["steps"] = json!([{"sql": "SELECT n, _change_type AS c, _commit_version AS v FROM t"}]);
    let mut writer = table.writer("n INT", "options: {delta.enableChangeDataFeed: true}");
    writer.write(numbers(0..6));
    table.commit(&[json!({"protocol": features(&["deletionVectors"], &["changeDataFeed"])})]);
    let file = delete_rows(&table, &table.actions(1, "add")[0], &[1]);
    let file = delete_rows(&table, &file, &[1, 2, 5]);
    table.expect(numbers([0, 3, 4]));
    assert_eq!(table.describe().unwrap().rows, Some(3));
    delete_rows(&table, &file, &[1, 5]);
    let change = |n, c, v| json!({"n": n, "c": c, "v": v});
    scenario.expect_new_rows(json!([
        change(1, "delete", 3),
        change(2, "delete", 4),
        change(5, "delete", 4),
        change(2, "insert", 5)
    ]));

    table
        .writer("n INT, x BOOLEAN", "keys: n, deleteWhen: x")
        .write(json!([{"n": 0, "x": true}, {"n": 5, "x": false}]));
    table.expect(numbers(2..6));
    fs::write(table.path.join("deletion_vector_1.bin"), [1; 60]).unwrap();
    expect_error(table.read(json!({"versionAsOf": 3})), "cannot read a deletion vector");
}

/// Turns column mapping on for the columns `n` and `k` and the struct `s`, and renames them.
fn map_columns(table: &Table, mode: &str, physical: impl Fn(&str) -> String) {
    table.alter(Some(json!({"minReaderVersion": 2, "minWriterVersion": 5})), |metadata| {
        for (id, path) in ["0", "1", "2", "2/type/fields/0"].iter().enumerate() {
            let field = metadata.pointer_mut(&format!("/schema/fields/{path}")).unwrap();
            let name = field["name"].as_str().unwrap().to_owned();
            field["metadata"] = json!({"delta.columnMapping.id": id + 1, "delta.columnMapping.physicalName": physical(&name)});
            field["name"] = format!("new {name}").into();
        }
        metadata["partitionColumns"] = json!(["new k"]);
        metadata["configuration"] = json!({"delta.columnMapping.mode": mode, "delta.columnMapping.maxColumnId": "4"});
    });
}

#[test]
fn column_mapping_by_name_and_by_id() {
    let (mut scenario, table) = stream("");
    let old = json!([{"n": 1, "k": "a", "s": {"x": 2}}]);
    table.writer("n INT, k STRING, s STRUCT<x: INT>", "partitionBy: [k]").write(old.clone());
    scenario.expect_new_rows(old);
    map_columns(&table, "name", str::to_owned);
    let first = json!({"new n": 1, "new k": "a", "new s": {"new x": 2}});
    let second = json!({"new n": 3, "new k": "b", "new s": {"new x": 4}, "n": 5});
    let columns = "`new n` INT, `new k` STRING, `new s` STRUCT<`new x`: INT>, n INT";
    table.writer(columns, "options: {mergeSchema: true}").write(json!([second]));
    table.expect(json!([first, second]));
    expect_error(scenario.run(), "column `n` was dropped or renamed");

    map_columns(&table, "id", |name| if name == "k" { name.into() } else { format!("col-{name}") });
    expect_error(table.read(json!({})), "has no field ids");
    table.commit(&[json!({"remove": table.actions(1, "add")[0]})]);
    table.expect(json!([{"new n": 3, "new k": "b", "new s": {"new x": 4}}]));
}

#[test]
fn widened_types_are_read_from_the_old_files() {
    let (_scenario, table) = stream("");
    table.writer("n INT", "").write(numbers([1]));
    table.alter(Some(features(&["typeWidening"], &[])), |metadata| {
        metadata["schema"]["fields"][0]["type"] = json!("long")
    });
    table.writer("n BIGINT", "").write(numbers([1 << 40]));
    table.expect(numbers([1, 1 << 40]));
}

#[test]
fn unknown_features_are_refused_by_name() {
    let (mut scenario, table) = stream("");
    let mut writer = table.writer("n INT", "");
    writer.write(numbers([1]));
    table.commit(&[
        json!({"protocol": features(&[], &["rowTracking", "domainMetadata"])}),
        json!({"novelty": {}}),
    ]);
    scenario.expect_new_rows(numbers([1]));
    expect_error(writer.seal(numbers([2])), "cannot write a table with the feature `rowTracking`;");
    expect_error(wasmill_delta::maintain(&table.storage, &table.path, &Default::default()), "`rowTracking`");

    let with_column = |protocol, column: Value| {
        table.alter(Some(protocol), |metadata| {
            metadata["schema"]["fields"].as_array_mut().unwrap().push(column)
        });
    };
    let identity = json!({"delta.identity.start": 1, "delta.identity.step": 1});
    with_column(
        features(&[], &["identityColumns"]),
        json!({"name": "i", "type": "long", "nullable": true, "metadata": identity}),
    );
    expect_error(table.try_writer("n INT", ""), "`identityColumns`");
    with_column(
        features(&["variantType"], &[]),
        json!({"name": "v", "type": "variant", "nullable": true, "metadata": {}}),
    );
    expect_error(scenario.run(), "column `v`: wasmill does not support the type `variant`");
    table.alter(Some(features(&["hologram"], &[])), |_| {});
    expect_error(scenario.run(), "cannot read a table with the feature `hologram`");
    expect_error(table.read(json!({})), "`hologram`");
    table.commit(&[json!({"protocol": {"minReaderVersion": 4, "minWriterVersion": 8}})]);
    expect_error(scenario.run(), "version 4");
}

#[test]
fn the_rules_of_a_table_hold_for_appends_and_upserts() {
    let (_scenario, table) = stream("");
    table.writer("n INT, code STRING, s STRUCT<x: INT>, l ARRAY<INT>, twice INT, unit STRING", "");
    let all =
        ["invariants", "checkConstraints", "generatedColumns", "allowColumnDefaults", "inCommitTimestamp"];
    table.alter(Some(features(&[], &all)), |metadata| {
        metadata["configuration"] =
            json!({"delta.constraints.small": "n < 100", "delta.enableInCommitTimestamps": "true"});
        let fields = &mut metadata["schema"]["fields"];
        fields[0]["nullable"] = json!(false);
        fields[0]["metadata"] = json!({"delta.invariants": r#"{"expression":{"expression":"n != 13"}}"#});
        fields[1]["metadata"] = json!({"__CHAR_VARCHAR_TYPE_STRING": "varchar(2)"});
        fields[2]["type"]["fields"][0]["nullable"] = json!(false);
        fields[3]["type"]["containsNull"] = json!(false);
        fields[4]["metadata"] = json!({"delta.generationExpression": "n * 2"});
        fields[5]["metadata"] = json!({"CURRENT_DEFAULT": "'kg'"});
    });
    expect_error(table.try_writer("code STRING", ""), "column `n` is NOT NULL");
    for fields in ["", "keys: code"] {
        let mut writer = table.writer("n INT, code STRING, s STRUCT<x: INT>, l ARRAY<INT>", fields);
        for (row, message) in [
            (json!({"code": "a"}), "NOT NULL in column `n`"),
            (
                json!({"code": "a", "n": 100}),
                r#"{"n":100,"code":"a","twice":200,"unit":"kg"} breaks the constraint `small`"#,
            ),
            (json!({"code": "a", "n": 13}), "the invariant of column `n`"),
            (json!({"code": "abc", "n": 1}), "the length of column `code`"),
            (json!({"code": "a", "n": 1, "s": {}}), "nested NOT NULL in column `s`"),
            (json!({"code": "a", "n": 1, "l": [null]}), "nested NOT NULL in column `l`"),
        ] {
            expect_error(writer.seal(json!([row])), message);
        }
        writer.write(json!([{"code": "a", "n": fields.len()}]));
    }
    table.expect(json!([{"n": 10, "code": "a", "twice": 20, "unit": "kg"}]));
    let times =
        [2, 3].map(|version| table.actions(version, "commitInfo")[0]["inCommitTimestamp"].as_i64().unwrap());
    assert!(times[0] < times[1]);
    expect_error(
        table.writer("n INT, twice INT", "").seal(json!([{"n": 1, "twice": 3}])),
        "the generated column `twice`",
    );
}

#[test]
fn a_definition_that_changes_under_a_writer_applies_to_its_staged_rows() {
    let (_scenario, table) = stream("");
    let mut writer = table.writer("n INT, k INT", "");
    let sealed = writer.seal(json!([{"n": 1, "k": 2}])).unwrap();
    table.alter(None, |metadata| metadata["partitionColumns"] = json!(["k"]));
    writer.publish(&sealed).unwrap();
    assert_eq!(table.actions(2, "add")[0]["partitionValues"], json!({"k": "2"}));

    let mut merger = table.writer("n INT, k INT", "keys: n");
    table.alter(Some(features(&[], &["checkConstraints"])), |metadata| {
        metadata["partitionColumns"] = json!(["k"]);
        metadata["configuration"] = json!({"delta.constraints.known": "k > 0"});
    });
    for writer in [&mut writer, &mut merger] {
        expect_error(writer.seal(numbers([3])), "the constraint `known`");
    }
    table.expect(json!([{"n": 1, "k": 2}]));
}

#[test]
fn paths_in_the_log_stay_within_the_grants() {
    let (scenario, mut table) = stream("");
    table.writer("n INT", "").write(numbers([1]));
    let mut file = table.actions(1, "add").remove(0);
    fs::copy(table.path.join(file["path"].as_str().unwrap()), scenario.path("out side.parquet")).unwrap();
    file["path"] = json!("../out%20side.parquet");
    table.commit(&[json!({"add": file})]);
    table.expect(numbers([1, 1]));
    table.storage = table.storage.with_grants(Grants::default().allow(&table.path));
    expect_error(table.read(json!({})), "--allow-path");
}

#[test]
fn a_damaged_log_is_an_error() {
    let (scenario, table) = stream("");
    let mut writer = table.writer("n INT", "options: {delta.checkpointInterval: 1}");
    writer.write(numbers([1]));
    for cut in ["", r#"{"add": {"path": "a.parquet"}}"#, r#"{"add": {"pa"#] {
        fs::write(table.commit_path(2), cut).unwrap();
        expect_error(writer.seal(numbers([2])), "00000000000000000002.json is damaged");
    }
    expect_error(scenario.run(), "cannot read the table");
    fs::remove_file(table.commit_path(2)).unwrap();
    fs::write(table.path.join("_delta_log/00000000000000000001.checkpoint.parquet"), "PAR1 and no more")
        .unwrap();
    expect_error(scenario.run(), "cannot read the table");
    expect_error(table.try_writer("n INT", ""), "cannot read the table");
}

#[test]
fn a_data_file_that_was_replaced_is_an_error() {
    let (_scenario, table) = stream("");
    let mut writer = table.writer("n INT", "");
    writer.write(numbers([1]));
    writer.write(numbers(0..1000));
    let path = |version| table.path.join(table.actions(version, "add")[0]["path"].as_str().unwrap());
    fs::copy(path(1), path(2)).unwrap();
    expect_error(table.read(json!({})), "the table's log gives it");
}

#[test]
fn a_sealed_batch_stays_out_of_a_table_that_took_the_place_of_its_own() {
    let (_scenario, table) = stream("");
    let mut writer = table.writer("n INT", "");
    let sealed = writer.seal(numbers([1])).unwrap();
    fs::remove_dir_all(&table.path).unwrap();
    table.writer("n INT, more STRING", "").write(numbers([2]));
    expect_error(writer.publish(&sealed), "has been replaced");
    table.expect(numbers([2]));
}
