//! An S3 server behind a bad network, and how many requests things take.

use std::collections::HashSet;

use serde_json::{Value, json};
use wasmill_model::ErrorKind;

use super::{
    files, pattern,
    proxy::{Proxy, Trouble},
    put_rows, rows, scenario,
};
use crate::support::Bucket;

const UNIQUE: &str = "
sources: {s: {format: json, schema: k INT, options: {path: '@/in', maxFilesPerTrigger: 1}}}
steps: [{dropDuplicates: [k]}]
sink: {format: json, options: {path: '@/out'}}
parallelism: 1
minBatchesToRetain: 1";

/// A bucket with a file for each of these batches of `UNIQUE`, and the rows that it will write.
fn bucket_with_batches(count: u64) -> (Bucket, Vec<Value>) {
    let bucket = Bucket::s3();
    let store = bucket.store();
    (0..count).for_each(|k| put_rows(&*store, &bucket.path(&format!("in/{k}")), json!([{"k": 0}, {"k": k}])));
    (bucket, (0..count).map(|k| json!({"k": k})).collect())
}

/// Spoils the first of the requests that have one first line.
fn first_tries(trouble: Trouble) -> impl FnMut(&str) -> Option<Trouble> + Send {
    let mut seen = HashSet::new();
    move |request| seen.insert(request.to_owned()).then_some(trouble)
}

fn count(requests: &[String], start: &str, part: &str) -> usize {
    requests.iter().filter(|request| request.starts_with(start) && request.contains(part)).count()
}

#[test]
fn every_kind_of_request_may_fail_or_lose_its_reply() {
    std::thread::scope(|scope| {
        for trouble in [Trouble::SlowDown, Trouble::LoseReply, Trouble::FalseError, Trouble::CutReply] {
            scope.spawn(move || {
                let (bucket, expected) = bucket_with_batches(2);
                let (proxy, store) = (Proxy::before(&bucket), bucket.store());
                proxy.set_rule(first_tries(trouble));
                let run = scenario(&proxy.bucket, UNIQUE)
                    .run()
                    .unwrap_or_else(|error| panic!("{trouble:?}: {error}"));
                assert_eq!(
                    (run.progress.len(), rows(&*store, &bucket.path("out"))),
                    (2, expected),
                    "{trouble:?}"
                );
                assert_eq!(files(&*store, &bucket.path("out")).len(), 2, "{trouble:?}");
                assert_eq!(files(&*store, &bucket.path("checkpoint/epochs")), ["0"], "{trouble:?}");
            });
        }
    });
}

#[test]
fn a_lost_reply_does_not_make_a_rivals_file_ours() {
    let proxy = Proxy::before(&Bucket::s3());
    let (store, path) = (proxy.bucket.store(), proxy.bucket.path("log/0"));
    assert!(store.create(&path, b"theirs").unwrap());
    proxy.set_rule(first_tries(Trouble::LoseReply));
    assert!(!store.create(&path, b"is our").unwrap());
}

#[test]
fn a_stalled_request_times_out_and_is_sent_again() {
    let mut proxy = Proxy::before(&Bucket::s3());
    proxy.bucket.options["timeout"] = json!("2 seconds");
    let (store, path) = (proxy.bucket.store(), proxy.bucket.path("file"));
    proxy.set_rule(first_tries(Trouble::Stall));
    store.replace(&path, b"text").unwrap();
    assert_eq!(store.read(&path).unwrap(), "text");
}

#[test]
fn a_store_that_ignores_conditions_is_refused_before_a_batch_runs() {
    let bucket = Bucket::open_s3();
    put_rows(&*bucket.store(), &bucket.path("in/0"), json!([{"k": 0}]));
    let proxy = Proxy::before(&bucket);
    proxy.set_rule(|request| request.starts_with("PUT").then_some(Trouble::DropCondition));
    let error = scenario(&proxy.bucket, UNIQUE).run().unwrap_err();
    assert!(error.kind == ErrorKind::Invalid && error.message.contains("conditional writes"), "{error}");
    assert_eq!(files(&*bucket.store(), &bucket.path("")), ["in/0"]);
}

#[test]
fn an_outage_is_not_the_querys_fault_and_a_wrong_name_or_key_is() {
    let (bucket, _) = bucket_with_batches(1);
    let refusal = |bucket: &Bucket, query: &str, kind, words: &str| {
        let mut scenario = scenario(bucket, query);
        scenario.query["checkpointLocation"] = json!("checkpoint");
        let error = scenario.prepare().err().expect("a refusal");
        assert!(error.kind == kind && error.message.contains(words), "{error:?}");
    };
    let mut proxy = Proxy::before(&bucket);
    proxy.bucket.options["maxRetries"] = json!(1);
    proxy.set_rule(|_| Some(Trouble::SlowDown));
    refusal(&proxy.bucket, UNIQUE, ErrorKind::Unavailable, "503 (tried 2 times)");

    let mut stranger = bucket.clone();
    stranger.options["secretAccessKey"] = json!("wrong");
    refusal(&stranger, UNIQUE, ErrorKind::Invalid, "check the credentials");
    stranger.options["regoin"] = json!("x");
    refusal(&stranger, UNIQUE, ErrorKind::Invalid, "did you mean `region`?");
    refusal(&bucket, &format!("{UNIQUE}\nmodules: {{m: '@/none.wasm'}}"), ErrorKind::Invalid, "none.wasm");
    let table = format!("{UNIQUE}\ntables: {{t: {{format: csv, options: {{path: '@/none'}}}}}}");
    refusal(&bucket, &table, ErrorKind::Invalid, "there is nothing at s3://");
}

#[test]
fn a_large_file_is_never_copied_and_its_parts_are_never_left_behind() {
    let proxy = Proxy::before(&Bucket::s3());
    let (bucket, store, bytes) = (&proxy.bucket, proxy.bucket.store(), pattern(9 << 20));
    let stage = |name: &str| {
        let mut upload =
            store.stage(&bucket.path(&format!("out/.{name}")), &bucket.path(&format!("out/{name}"))).unwrap();
        upload.write_all(&bytes).unwrap();
        upload
    };
    drop(stage("dropped"));
    stage("swept").finish().unwrap();
    store.delete(&bucket.path("out")).unwrap();
    let requests = proxy.take_requests();
    assert_eq!(
        [count(&requests, "DELETE", "dropped?uploadId"), count(&requests, "DELETE", "swept?uploadId")],
        [1, 1]
    );

    proxy.set_rule(first_tries(Trouble::LoseReply));
    stage("kept").finish().unwrap();
    store.rename(&[(bucket.path("out/.kept"), bucket.path("out/kept"))]).unwrap();
    proxy.set_rule(|_| None);
    assert_eq!(files(&*store, &bucket.path("out")), ["kept"]);
    assert_eq!(count(&proxy.take_requests(), "PUT", "/.kept "), 0);

    // In the small steps in which text is read, and then as two columns are.
    let reader = store.open(&bucket.path("out/kept")).unwrap();
    for offset in (0..bytes.len()).step_by(8192) {
        assert!(reader.read_at(offset as u64, 8192).unwrap() == bytes[offset..][..8192]);
    }
    assert_eq!(proxy.take_requests().len(), 3);
    let reader = store.open(&bucket.path("out/kept")).unwrap();
    for offset in (0..2 << 20).step_by(8192).flat_map(|offset| [offset, offset + (5 << 20)]) {
        assert!(reader.read_at(offset as u64, 8192).unwrap() == bytes[offset..][..8192]);
    }
    assert_eq!(proxy.take_requests().len(), 4);
}

#[test]
fn parts_that_expired_before_they_were_published_are_an_error() {
    let bucket = Bucket::s3();
    let (store, draft, path) = (bucket.store(), bucket.path(".draft"), bucket.path("file"));
    let mut upload = store.stage(&draft, &path).unwrap();
    upload.write_all(&pattern(9 << 20)).unwrap();
    upload.finish().unwrap();
    // Deleting the ticket aborts the upload, as a lifecycle rule would.
    let ticket = bucket.path(&files(&*store, &bucket.path(""))[0]);
    let text = store.read(&ticket).unwrap();
    store.delete(&ticket).unwrap();
    store.replace(&ticket, &text).unwrap();
    let error = store.rename(&[(draft, path)]).unwrap_err();
    assert!(error.kind == ErrorKind::Corrupt && error.message.contains("expired"), "{error}");
}

#[test]
fn a_batch_and_a_restart_take_few_requests() {
    let requests = |batches| {
        let proxy = Proxy::before(&bucket_with_batches(batches).0);
        [(); 2].map(|()| scenario(&proxy.bucket, UNIQUE).run().map(|_| proxy.take_requests()).unwrap())
    };
    let ([short, _], [long, restart]) = (requests(2), requests(3));
    assert!(long.len() - short.len() <= 13, "{} more than {short:#?}", long.len() - short.len());
    assert_eq!(count(&restart, "GET", "/commits/2 "), 2, "{restart:#?}");
    assert!(restart.len() <= 35, "{restart:#?}");
}

#[test]
fn many_partitions_take_two_listings_and_a_request_for_each_file() {
    let bucket = Bucket::s3();
    let store = bucket.store();
    (0..40)
        .for_each(|n| put_rows(&*store, &bucket.path(&format!("in/a={}/b={n}/f", n % 4)), json!([{"n": n}])));
    let proxy = Proxy::before(&bucket);
    let mut scenario = scenario(
        &proxy.bucket,
        "sources: {s: {format: json, schema: n INT, options: {path: '@/in'}}}\nsteps: [{sql: 'SELECT b FROM s WHERE a = 1'}]",
    );
    scenario.query["checkpointLocation"] = json!("checkpoint");
    scenario.expect_new_rows((1..40).step_by(4).map(|b| json!({"b": b})).collect());
    let requests = proxy.take_requests();
    assert_eq!(
        (count(&requests, "", "/f "), count(&requests, "GET", "prefix=in%2Fa")),
        (10, 2),
        "{requests:#?}"
    );
}

#[test]
fn large_files_are_written_in_parts_and_read_in_few_ranges() {
    for (format, schema) in
        [("json", "schema: 'value BIGINT, a STRING, b STRING', "), ("parquet", ""), ("orc", "")]
    {
        let proxy = Proxy::before(&Bucket::s3());
        let writer = format!(
            "sources: {{s: {{format: rate-micro-batch, options: {{rowsPerBatch: 1000}}}}}}
steps: [{{sql: \"SELECT value, value || repeat('a', 5000) AS a, value || repeat('b', 5000) AS b FROM s\"}}]
sink: {{format: {format}, options: {{path: '@/out', compression: none}}}}
parallelism: 1"
        );
        scenario(&proxy.bucket, &writer).run().unwrap();
        assert_eq!(count(&proxy.take_requests(), "PUT", "partNumber"), 2, "{format}");
        let mut reader = scenario(
            &proxy.bucket,
            &format!(
                "sources: {{s: {{format: {format}, {schema}options: {{path: '@/out'}}}}}}
steps: [{{sql: \"SELECT value FROM s WHERE a = value || repeat('a', 5000) AND b = value || repeat('b', 5000)\"}}]"
            ),
        );
        reader.query["checkpointLocation"] = json!("checkpoint");
        reader.expect_new_rows((0..1000).map(|value| json!({"value": value})).collect());
        let requests = proxy.take_requests();
        assert!(count(&requests, "GET", "/out/part-") <= 12, "{format}: {requests:#?}");
    }
}
