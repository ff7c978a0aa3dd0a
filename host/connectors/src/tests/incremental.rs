//! Streams without a schema.

use super::*;

/// Two runs, with one file before each. Returns the second run's rows.
fn second_run(format: &str, options: Pairs, files: [&str; 2]) -> Result<String> {
    let (desk, mut committed, spec) = (Desk::new(), None, input(format, "", options));
    desk.write("in/1", files[0]);
    desk.drain(&spec, &mut committed)?;
    fs::remove_file(desk.path("in/1")).unwrap();
    desk.write("in/2", files[1]);
    Ok(desk.drain(&spec, &mut committed)?.concat().replace(desk.path("in").to_str().unwrap(), "in"))
}

#[test]
fn a_new_json_column_does_what_the_mode_says() {
    let files = [r#"{"id":1,"p":{"a":1}}"#, r#"{"id":2,"new":true,"p":{"a":2,"b":"x"}}"#];
    let run = |mode| second_run("json", &[("schemaEvolutionMode", mode)], files);
    assert_eq!(second_run("json", &[], files).unwrap(), r#"{"id":2,"p":{"a":2,"b":"x"},"new":true}"#);
    assert_eq!(run("none").unwrap(), r#"{"id":2,"p":{"a":2}}"#);
    let rescued = r#"{\"new\":true,\"p\":{\"a\":2,\"b\":\"x\"},\"_file_path\":\"in/2\"}"#;
    assert_eq!(run("rescue").unwrap(), format!(r#"{{"id":2,"p":{{"a":2}},"_rescued_data":"{rescued}"}}"#));
    assert_mentions(run("failOnNewColumns").unwrap_err(), &["in/2", "new BOOLEAN", "schemaEvolutionMode"]);
}

#[test]
fn a_type_never_changes_and_what_does_not_fit_is_rescued() {
    let files = [r#"{"n":1}"#, r#"{"n":2.5}"#];
    assert_eq!(
        second_run("json", &[], files).unwrap(),
        r#"{"_rescued_data":"{\"n\":2.5,\"_file_path\":\"in/2\"}"}"#
    );
    assert_eq!(second_run("json", &[("schemaHints", "n DOUBLE")], files).unwrap(), r#"{"n":2.5}"#);
}

#[test]
fn a_hinted_struct_gains_no_fields() {
    let rows = second_run(
        "json",
        &[("schemaHints", "p STRUCT<a: INT>")],
        [r#"{"p":{"a":1}}"#, r#"{"p":{"a":2,"b":3}}"#],
    );
    assert_mentions(rows.unwrap(), &[r#"{"p":{"a":2},"_rescued_data":"#]);
}

#[test]
fn csv_columns_are_found_by_name_in_each_file() {
    let files = ["id,gone\n1,x", "new;ID\n2026-03-01;2"];
    assert_eq!(second_run("csv", &[("header", "true")], files).unwrap(), r#"{"id":"2","new":"2026-03-01"}"#);
    assert_eq!(
        second_run("csv", &[("header", "true"), ("inferSchema", "true")], files).unwrap(),
        r#"{"id":2,"new":"2026-03-01"}"#
    );
}

#[test]
fn parquet_columns_are_added_or_rescued() {
    for (mode, expected) in
        [("addNewColumns", r#"{"id":2,"s":"x"}"#), ("rescue", r#"{"id":2,"_rescued_data":"{\"s\":\"x\","#)]
    {
        let (desk, mut committed) = (Desk::new(), None);
        let (spec, folder) =
            (input("parquet", "", &[("schemaEvolutionMode", mode)]), output("parquet", &[("path", "in")]));
        desk.save(&folder, &batch("id INT", &[r#"{"id":1}"#]));
        assert_eq!(desk.drain(&spec, &mut committed).unwrap(), [r#"{"id":1}"#]);
        desk.save(&folder, &batch("s STRING, id INT", &[r#"{"id":2,"s":"x"}"#]));
        assert_mentions(desk.drain(&spec, &mut committed).unwrap().concat(), &[expected]);
    }
}

#[test]
fn with_nothing_to_infer_from_the_query_is_refused() {
    let desk = Desk::new();
    desk.write("in/empty", "");
    assert_mentions(desk.drain(&input("json", "", &[]), &mut None).unwrap_err(), &["give a `schema`"]);
}
