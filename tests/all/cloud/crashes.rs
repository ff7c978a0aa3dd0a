//! Stops a query on S3 at each of its writes, resumes it with an empty disk, and expects exactly its rows.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{files, put_rows, rows};
use crate::support::{Bucket, Fault, FaultyStore, Scenario, sorted};

#[test]
fn a_stateful_query_writes_each_row_once() {
    let bucket = Bucket::s3();
    let store = bucket.store();
    for (batch, keys) in [[1, 2], [2, 3], [1, 4]].into_iter().enumerate() {
        put_rows(&*store, &bucket.path(&format!("in/{batch}")), keys.map(|k| json!({"k": k})).into());
    }
    let expected: Vec<Value> = sorted((1..=4).map(|k| json!({"k": k})).collect());
    for write in 0.. {
        let (out, checkpoint) =
            (bucket.url(&format!("{write}/out")), bucket.url(&format!("{write}/checkpoint")));
        let scenario = || {
            Scenario::new(&format!(
                "sources: {{s: {{format: json, schema: k INT, options: {{path: '{}', maxFilesPerTrigger: 1}}}}}}
steps: [{{name: d, dropDuplicates: [k]}}, {{sql: 'SELECT k, k % 2 AS odd FROM d'}}]
sink: {{format: json, partitionBy: [odd], options: {{path: '{out}'}}}}
checkpointLocation: '{checkpoint}'
minBatchesToRetain: 2",
                bucket.url("in")
            ))
        };
        let (mut first, faulty) =
            (scenario(), FaultyStore::new(Fault::CrashAfter, write).over(store.clone()));
        first.store = Arc::new(faulty.clone());
        if let Err(error) = first.run() {
            assert!(error.message.contains("injected"), "write {write}: {error}");
        }
        let seen = rows(&*store, out.as_ref());
        assert!(seen.windows(2).all(|pair| pair[0] != pair[1]), "write {write}: {seen:?}");

        let mut second = scenario();
        (second.store, second.query["parallelism"]) = (store.clone(), json!(1 + write % 3));
        second.run().unwrap_or_else(|error| panic!("write {write}: {error}"));
        assert_eq!(rows(&*store, out.as_ref()), expected, "write {write}");
        assert!(files(&*store, out.as_ref()).iter().all(|name| name.starts_with("odd=")), "write {write}");
        if !faulty.has_struck() {
            return assert!(write > 15, "only {write} writes were tried");
        }
    }
}
