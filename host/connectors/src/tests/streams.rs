//! Which files a stream reads, when, and what it remembers.

use std::{
    ffi::OsStr,
    io::Write,
    os::unix::{ffi::OsStrExt, fs::symlink},
};

use wasmill_expr::{Expr, ops};
use wasmill_storage::Grants;

use super::*;

fn values(lines: &[&str]) -> String {
    lines.iter().map(|line| format!(r#"{{"value":"{line}"}}"#)).collect()
}

#[test]
fn limits_cut_batches_in_order_of_time() {
    let desk = Desk::new();
    for (name, text) in [("z", "1111"), ("y", "2"), ("x", "3"), ("w", "4")] {
        desk.write(format!("in/{name}"), text);
    }
    let batches = |options| desk.drain(&input("text", "", options), &mut None).unwrap();
    assert_eq!(batches(&[("maxFilesPerTrigger", "3")]), [values(&["1111", "2", "3"]), values(&["4"])]);
    assert_eq!(
        batches(&[("maxBytesPerTrigger", "2")]),
        [values(&["1111"]), values(&["2", "3"]), values(&["4"])]
    );
    assert_eq!(batches(&[("latestFirst", "true")]), [values(&["4", "3", "2", "1111"])]);
}

#[test]
fn a_logged_range_is_replayed_and_a_bad_file_can_be_moved_away() {
    let (desk, spec) = (Desk::new(), input("text", "", &[]));
    desk.write("in/a", "a");
    desk.write("in/b", "b");
    let range = desk.stream(&spec, None).unwrap().source.next_range().unwrap().unwrap();
    desk.write("in/c", "c");
    fs::remove_file(desk.path("in/b")).unwrap();
    let mut stream = desk.stream(&spec, None).unwrap();
    stream.source.freeze().unwrap();
    assert_eq!(stream.run(&range).unwrap().rows.concat(), values(&["a"]));
    assert_mentions(desk.warned(), &["in/b has gone"]);
    desk.write("in/b", "mended");
    assert_eq!(desk.drain(&spec, &mut stream.committed).unwrap(), [values(&["c", "mended"])]);
}

#[test]
fn the_first_batch_has_a_file_written_just_before_the_start() {
    let desk = Desk::new();
    desk.write("in/old", "old");
    fs::write(desk.path("in/new"), "new").unwrap();
    let first = desk.stream(&input("text", "", &[]), None).unwrap().step().unwrap().unwrap();
    assert_eq!(first.rows.concat(), values(&["old", "new"]));
}

#[test]
fn a_running_stream_is_woken_for_new_files_folders_and_links() {
    let desk = Desk::new();
    let mut stream = desk.stream(&input("text", "", &[("recursiveFileLookup", "true")]), None).unwrap();
    assert!(stream.step().unwrap().is_none());
    assert_mentions(desk.warned(), &["waiting for"]);
    desk.write("in/first", "1");
    assert_eq!(stream.wait_for_rows(1).concat(), values(&["1"]));
    desk.write(OsStr::from_bytes(b"in/new/deep/caf\xe9"), "2");
    assert_eq!(stream.wait_for_rows(1).concat(), values(&["2"]));
    desk.write("elsewhere", "3");
    fs::hard_link(desk.path("elsewhere"), desk.path("in/new/linked")).unwrap();
    assert_eq!(stream.wait_for_rows(1).concat(), values(&["3"]));
    let mut slow = fs::File::create(desk.path("in/slow")).unwrap();
    slow.write_all(b"4\n5\n").unwrap();
    drop(slow);
    assert_eq!(stream.wait_for_rows(2).concat(), values(&["4", "5"]));
}

#[test]
fn more_streams_than_inotify_instances_share_a_folder() {
    let desk = Desk::new();
    fs::create_dir(desk.path("in")).unwrap();
    let mut streams: Vec<_> = (0..150).map(|_| desk.stream(&input("text", "", &[]), None).unwrap()).collect();
    streams.iter_mut().for_each(|stream| assert!(stream.step().unwrap().is_none()));
    streams.truncate(140);
    desk.write("in/a", "a");
    streams.iter_mut().for_each(|stream| assert_eq!(stream.wait_for_rows(1).concat(), values(&["a"])));
}

#[test]
fn the_checkpoint_stays_small_and_no_file_is_read_twice() {
    for max_age in ["7 days", "100 seconds"] {
        let (desk, mut committed) = (Desk::new(), None);
        let spec = input("text", "", &[("maxFilesPerTrigger", "20"), ("maxFileAge", max_age)]);
        for round in 0..5 {
            (0..300).for_each(|n| desk.write(format!("in/{round}-{n}"), "x"));
            assert_eq!(desk.drain(&spec, &mut committed).unwrap().concat(), values(&["x"; 300]));
        }
        let Durable { value, files } = committed.unwrap();
        let bytes: u64 =
            files.iter().map(|file| desk.path("checkpoint").join(file).metadata().unwrap().len()).sum();
        assert!(value.to_string().len() < 4000 && files.len() <= 6, "{value} {files:?}");
        assert!(bytes < 25 * if max_age == "7 days" { 1500 } else { 400 }, "{bytes} bytes for {max_age}");
        assert_eq!(desk.warned(), "");
    }
}

#[test]
fn a_file_that_is_too_old_is_reported_and_one_from_the_future_ages_none() {
    let (desk, mut committed, spec) = (Desk::new(), None, input("text", "", &[]));
    let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
    desk.write_dated("in/future", "future", now + 100_000_000);
    desk.drain(&spec, &mut committed).unwrap();
    desk.write_dated("in/old", "old", now - 8 * 86_400);
    desk.write_dated("in/new", "new", now - 60);
    assert_eq!(desk.drain(&spec, &mut committed).unwrap(), [values(&["new"])]);
    assert_mentions(desk.warned(), &["in/old", "maxFileAge"]);
}

#[test]
fn a_checkpoint_follows_a_moved_folder_and_refuses_another() {
    let (desk, mut committed) = (Desk::new(), None);
    desk.write("in/a", "a");
    desk.write("other/a", "other");
    desk.drain(&input("text", "", &[]), &mut committed).unwrap();
    assert_mentions(
        desk.drain(&input("text", "", &[("path", "other")]), &mut committed).unwrap_err(),
        &["new name"],
    );
    fs::rename(desk.path("in"), desk.path("moved")).unwrap();
    assert_eq!(desk.drain(&input("text", "", &[("path", "moved")]), &mut committed).unwrap(), [""; 0]);
    assert_mentions(
        desk.drain(&input("text", "", &[("path", "typo")]), &mut None).unwrap_err(),
        &["nothing at", "typo"],
    );
}

#[test]
fn files_are_cleaned_up_after_the_commit_even_across_a_crash() {
    let desk = Desk::new();
    let spec = input("text", "", &[("cleanSource", "archive"), ("sourceArchiveDir", "done")]);
    desk.write("in/a", "a");
    desk.write("in/b", "b");
    let mut source = desk.stream(&spec, None).unwrap().source;
    let range = source.next_range().unwrap();
    let committed = source.seal(0, range.as_ref()).unwrap();
    assert_eq!(desk.names("in"), ["a", "b"]);
    desk.write("in/b", "not read, so not to be lost");
    desk.stream(&spec, Some(&committed)).unwrap();
    assert_eq!(desk.names("in"), ["b"]);
    assert_eq!(desk.names(&format!("done{}", desk.path("in").display())), ["a"]);
    desk.drain(&input("text", "", &[("cleanSource", "delete")]), &mut None).unwrap();
    assert_eq!(desk.names("in"), [""; 0]);
    let inside =
        [("cleanSource", "archive"), ("sourceArchiveDir", "in/done"), ("recursiveFileLookup", "true")];
    assert_mentions(desk.drain(&input("text", "", &inside), &mut None).unwrap_err(), &["read again"]);
}

#[test]
fn only_the_files_in_sparks_log_are_read() {
    let (desk, mut committed, spec) = (Desk::new(), None, input("text", "", &[]));
    let log = |names: &[&str]| {
        let line = |name: &&str| {
            format!("\n{{\"path\":\"file:///moved/out/k=a%20b/{name}\",\"isDir\":false,\"action\":\"add\"}}")
        };
        format!("v1{}", names.iter().map(line).collect::<String>())
    };
    ["one", "two", "uncommitted"].iter().for_each(|name| desk.write(format!("in/k=a b/{name}"), name));
    desk.write("in/_spark_metadata/0", log(&["one"]));
    assert_eq!(desk.drain(&spec, &mut committed).unwrap(), [r#"{"value":"one","k":"a b"}"#]);
    let mut stream = desk.stream(&spec, committed.as_ref()).unwrap();
    assert!(stream.step().unwrap().is_none());
    desk.write("in/_spark_metadata/1.compact", log(&["one", "two"]));
    assert_eq!(stream.wait_for_rows(1), [r#"{"value":"two","k":"a b"}"#]);
}

#[test]
fn a_filter_on_partition_columns_skips_files() {
    let desk = Desk::new();
    desk.write("in/k=1/data", "{\"n\":1}");
    desk.write("in/k=2/data", "never opened");
    let table = table(&input("json", "k INT, n INT", &[("mode", "FAILFAST")]), &desk.build(None)).unwrap();
    let is_one = |column| {
        ops::binary(
            ops::Op::Eq,
            Expr::column(column, arrow::datatypes::DataType::Int32),
            Expr::int(1),
            Zone::UTC,
        )
        .unwrap()
    };
    let read = |filters| read_all(table.splits(&Scan { filters, ..first_columns(2) })?);
    assert_eq!(read(vec![is_one(0), is_one(1)]).unwrap().rows, [r#"{"n":1,"k":1}"#]);
    assert!(read(vec![is_one(0)]).is_err());
}

#[test]
fn links_neither_loop_nor_leave_the_granted_folders() {
    let (desk, spec) = (Desk::new(), input("text", "", &[("recursiveFileLookup", "true")]));
    desk.write("in/sub/a", "a");
    desk.write("outside/b", "b");
    for (target, link) in
        [("in", "in/sub/up"), ("in/sub", "in/again"), ("outside", "in/out1"), ("outside", "in/out2")]
    {
        symlink(desk.path(target), desk.path(link)).unwrap();
    }
    assert_eq!(desk.drain(&spec, &mut None).unwrap(), [values(&["a", "b"])]);
    desk.write("in2/a", "a");
    symlink(desk.path("outside/b"), desk.path("in2/b")).unwrap();
    for folder in ["in", "in2"] {
        let mut context = desk.build(None);
        context.storage = context.storage.with_grants(Grants::default().allow(&desk.path(folder)));
        let table = table(&input("text", "", &[("path", folder), ("recursiveFileLookup", "true")]), &context);
        assert_mentions(
            table.and_then(|table| table.splits(&first_columns(1))).err().unwrap(),
            &["--allow-path"],
        );
    }
}

#[test]
fn a_workers_copy_has_the_drivers_columns_and_splits_whatever_it_finds() {
    let desk = Desk::new();
    let line = format!("{{\"a\":\"{}\"}}", "x".repeat(600_000));
    desk.write("in/gone", &line);
    desk.write("in/kept", &line);
    let spec = input("json", "", &[]);
    let mut driver = desk.stream(&spec, None).unwrap().source;
    driver.freeze().unwrap();
    let range = driver.next_range().unwrap().unwrap();
    let weights = |source: &mut dyn Source| -> Vec<u64> {
        source.splits(&range, &first_columns(1)).unwrap().iter().map(|split| split.weight()).collect()
    };
    let expected = weights(&mut *driver);

    fs::remove_file(desk.path("in/gone")).unwrap();
    desk.write("in/later", r#"{"b": 1}"#);
    let mut worker = source(&spec, &BuildContext { outline: driver.outline(), ..desk.build(None) }).unwrap();
    assert_eq!((worker.schema(), weights(&mut *worker)), (driver.schema(), expected));
    assert_eq!(
        read_all(worker.splits(&range, &first_columns(1)).unwrap().split_off(1)).unwrap().rows,
        [line]
    );
}

#[test]
fn a_file_that_went_unread_is_neither_cleaned_up_nor_taken_for_gone_on_a_workers_word() {
    let (desk, spec) = (Desk::new(), input("text", "", &[("path", "in"), ("cleanSource", "delete")]));
    desk.write("in/a", "row");
    let mut driver = desk.stream(&spec, None).unwrap().source;
    let mut worker = source(&spec, &desk.build(None)).unwrap();
    worker.take_over(&desk.run("query", 1));
    let range = driver.next_range().unwrap().unwrap();
    driver.splits(&range, &first_columns(1)).unwrap();

    fs::rename(desk.path("in/a"), desk.path("away")).unwrap();
    assert!(read_all(worker.splits(&range, &first_columns(1)).unwrap()).unwrap().rows.is_empty());
    let findings = worker.findings();
    assert_mentions(driver.review(&range, findings.clone()).unwrap_err(), &["disagree", "in/a"]);

    driver.splits(&range, &first_columns(1)).unwrap();
    driver.review(&range, findings).unwrap();
    fs::rename(desk.path("away"), desk.path("in/a")).unwrap();
    driver.seal(0, Some(&range)).unwrap();
    driver.committed(&range).unwrap();
    assert_eq!(desk.names("in"), ["a"]);
}
