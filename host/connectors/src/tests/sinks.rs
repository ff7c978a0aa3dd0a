//! What a reader of the output folder sees, and when.

use super::*;

fn numbers(range: std::ops::Range<usize>) -> RecordBatch {
    batch("n INT", &range.map(|n| format!(r#"{{"n":{n}}}"#)).collect::<Vec<_>>())
}

fn visible(desk: &Desk) -> Vec<String> {
    desk.table(&input("json", "n INT", &[("path", "out")])).map_or(Vec::new(), |read| read.rows)
}

#[test]
fn rows_appear_at_the_publish_and_a_sweep_takes_only_its_own_leftovers() {
    let (desk, spec, rows) = (Desk::new(), output("json", &[]), numbers(0..1));
    let staged = |run| stage(&mut *desk.sink(&spec, &rows, run, None), 0, &rows, false);
    let (committed, _abandoned, neighbour, successor) =
        (staged(("a", 1)), staged(("a", 1)), staged(("b", 1)), staged(("a", 3)));
    assert_eq!((visible(&desk).len(), desk.names("out").len()), (0, 4));
    let mut sink = desk.sink(&spec, &rows, ("a", 2), Some(&committed));
    (0..2).for_each(|_| sink.publish(0, &committed).unwrap());
    sink.sweep().unwrap();
    assert_eq!((visible(&desk).len(), desk.names("out").len()), (1, 3));
    [neighbour, successor].iter().for_each(|sealed| sink.publish(0, sealed).unwrap());
    assert_eq!(visible(&desk).len(), 3);
}

#[test]
fn any_partition_value_stays_inside_the_folder_and_reads_back() {
    let odd = ["../up", "a/b=c", "100%", "é 😀", "line\\n", ".", "_x"].map(String::from);
    let values = odd.into_iter().chain((0..40).map(|n| n.to_string()));
    let mut rows: Vec<_> =
        values.map(|value| format!(r#"{{"n":1,"k":"{value}"}}"#)).chain([r#"{"n":2}"#.into()]).collect();
    let desk = Desk::new();
    desk.save(
        &SinkSpec { partition_by: vec!["K".into()], ..output("csv", &[("path", "in")]) },
        &batch("k STRING, n INT", &rows),
    );
    let mut read = desk.table(&input("csv", "n INT, k STRING", &[])).unwrap().rows;
    [&mut read, &mut rows].into_iter().for_each(|rows| rows.sort());
    assert_eq!(read, rows);
    assert_eq!(desk.names("."), ["in"]);
    assert_mentions(desk.names("in").join(" "), &["k=..%2Fup", "k=__HIVE_DEFAULT_PARTITION__"]);
}

#[test]
fn files_are_cut_by_rows() {
    let desk = Desk::new();
    desk.save(&output("json", &[("maxRecordsPerFile", "4")]), &numbers(0..10));
    assert_eq!(desk.names("out").len(), 3);
    assert_eq!(visible(&desk), (0..10).map(|n| format!(r#"{{"n":{n}}}"#)).collect::<Vec<_>>());
}

#[test]
fn rolling_holds_rows_across_batches_and_restarts() {
    let (desk, spec) =
        (Desk::new(), output("json", &[("rollInterval", "10 minutes"), ("rollIdle", "1 hour")]));
    let mut committed = None;
    for id in 0..100 {
        let rows = numbers(id..id + 1);
        let mut sink = desk.sink(&spec, &rows, ("a", id as u64), committed.as_ref());
        let sealed = committed.insert(stage(&mut *sink, id as u64, &rows, false));
        sink.publish(id as u64, sealed).unwrap();
        assert!(sealed.files.len() < 20, "{} fragments", sealed.files.len());
        assert_eq!(sink.flush_at(), Some((NOON as i64 + 600) * 1_000_000));
    }
    assert_eq!(desk.names("out"), [""; 0]);
    desk.clock.0.fetch_add(600_000_000, SeqCst);
    let mut sink = desk.sink(&spec, &numbers(0..0), ("a", 100), committed.as_ref());
    let sealed = sink.seal(Batch { id: 100, time: 0 }, Vec::new(), false).unwrap();
    sink.publish(100, &sealed).unwrap();
    assert_eq!((desk.names("out").len(), sealed.files.len(), sink.flush_at()), (1, 0, None));
    assert_eq!(visible(&desk), (0..100).map(|n| format!(r#"{{"n":{n}}}"#)).collect::<Vec<_>>());
}

#[test]
fn rolling_by_size_learns_how_large_the_files_come_out() {
    let (desk, rows) = (Desk::new(), numbers(10_000..10_500));
    let mut sink = desk.sink(&output("json", &[("rollSize", "32k")]), &rows, ("a", 1), None);
    for id in 0..40 {
        let sealed = stage(&mut *sink, id, &rows, false);
        sink.publish(id, &sealed).unwrap();
    }
    let last = desk.path("out").join(desk.names("out").pop().unwrap()).metadata().unwrap().len();
    assert!((32 << 10..48 << 10).contains(&last), "{last}");
}

#[test]
fn what_cannot_be_written_is_refused_before_the_start() {
    let refusal = |spec: SinkSpec, schema| {
        sink(&spec, types::parse_schema(schema).unwrap(), &Desk::new().build(None)).err().unwrap()
    };
    assert_mentions(refusal(output("csv", &[]), "a ARRAY<INT>"), &["`a`", "to_json"]);
    assert_mentions(refusal(output("orc", &[]), "d DECIMAL(5,2)"), &["`d`", "parquet"]);
    assert_mentions(refusal(output("text", &[]), "n INT"), &["one STRING column"]);
    assert_mentions(refusal(output("jsno", &[]), "n INT"), &["did you mean `json`"]);
    assert_mentions(
        refusal(output("json", &[("compresion", "gzip")]), "n INT"),
        &["did you mean `compression`"],
    );
    assert_mentions(
        refusal(SinkSpec { partition_by: vec!["n".into()], ..output("json", &[]) }, "n INT"),
        &["no column is left"],
    );
    assert_mentions(
        refusal(SinkSpec { output_mode: wasmill_model::OutputMode::Update, ..output("json", &[]) }, "n INT"),
        &["append"],
    );
}

#[test]
fn the_driver_publishes_what_a_workers_copy_has_staged() {
    for options in [&[][..], &[("rollSize", "1m")]] {
        let (desk, spec, rows) = (Desk::new(), output("json", options), batch("n INT", &[r#"{"n":1}"#]));
        let mut driver = desk.sink(&spec, &rows, ("query", 1), None);
        let mut worker = sink(&spec, rows.schema(), &desk.build(None)).unwrap();
        worker.take_over(&desk.run("query", 1), &driver.handover().unwrap()).unwrap();
        let first = Batch { id: 0, time: 0 };
        let mut writer = worker.writer(first, 0).unwrap();
        writer.write(rows).unwrap();
        let sealed = driver.seal(first, vec![writer.finish().unwrap()], true).unwrap();
        driver.publish(0, &sealed).unwrap();
        assert_eq!(desk.table(&input("json", "n INT", &[("path", "out")])).unwrap().rows, [r#"{"n":1}"#]);
    }
}
