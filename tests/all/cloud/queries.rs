//! Each kind of path in a query file, on each kind of store.

use std::process::Command;

use serde_json::{Value, json};
use wasmill_model::ErrorKind;

use super::{files, on_each_store, put_rows, rows, scenario};
use crate::{
    cluster::processes::{self, Worker},
    sandbox::mock::{Mock, Reply},
    support::{Bucket, binary, guest},
};

on_each_store!(
    a_query_resumes_with_an_empty_disk,
    new_files_are_found_and_archived,
    columnar_files_come_back
);

fn a_query_resumes_with_an_empty_disk(bucket: &Bucket) {
    let store = &*bucket.store();
    let query = "
sources: {visits: {format: json, schema: k STRING, options: {path: '@/in'}}}
tables: {names: {format: csv, options: {path: '@/names #1.csv', header: true}}}
steps:
- {name: unique, dropDuplicates: [k]}
- sql: SELECT day, name FROM unique JOIN names USING (k)
sink: {format: json, partitionBy: [day], options: {path: '@/out 100%'}}";
    store.replace(&bucket.path("names #1.csv"), b"k,name\na,first\nb,second\n").unwrap();
    put_rows(store, &bucket.path("in/day=1/é ?.json"), json!([{"k": "a"}]));
    put_rows(store, &bucket.path("in/day=1/_temporary/x.json"), json!([{"k": "b"}]));
    put_rows(store, &bucket.path("in/other/x.json"), json!([{"k": "b"}]));
    let first = scenario(bucket, query).run().unwrap();
    assert!(first.logs.iter().any(|line| line.contains("in/other is not read")), "{:?}", first.logs);

    put_rows(store, &bucket.path("in/day=2/x.json"), json!([{"k": "a"}, {"k": "b"}]));
    let second = scenario(bucket, query).run().unwrap();
    assert_eq!((second.last().batch_id, &second.last().id), (1, &first.last().id));
    let out = bucket.path("out 100%");
    assert_eq!(files(store, &out).len(), 2);
    assert_eq!(rows(store, &out.join("day=1")), [json!({"name": "first"})]);
    assert_eq!(rows(store, &out.join("day=2")), [json!({"name": "second"})]);

    let mut reader = scenario(
        bucket,
        "sources: {one: {format: rate-micro-batch, options: {rowsPerBatch: 1}}}
tables: {seen: {format: state, options: {path: '@/checkpoint'}}}
steps: [{sql: SELECT k FROM one CROSS JOIN seen}]",
    );
    reader.query["checkpointLocation"] = json!("checkpoint");
    reader.expect_new_rows(json!([{"k": "a"}, {"k": "b"}]));
}

fn new_files_are_found_and_archived(bucket: &Bucket) {
    let store = &*bucket.store();
    let mut scenario = scenario(
        bucket,
        "sources: {s: {format: json, schema: n INT, options: {path: '@/in/a*/*.json', cleanSource: archive, sourceArchiveDir: '@/done'}}}
steps: [{sql: 'SELECT n, _metadata.file_name AS name FROM s'}]",
    );
    scenario.query["trigger"] = Value::Null;
    let mut running = scenario.start().unwrap();
    running.wait_until("an empty look", |run| run.idles > 0);
    for (n, name) in ["b/1.json", "a/2.txt", "a/3.json", "ab/4 #.json"].into_iter().enumerate() {
        put_rows(store, &bucket.path("in").join(name), json!([{"n": n}]));
    }
    running.wait_until("both files", |run| {
        run.progress.iter().map(|batch| batch.num_input_rows).sum::<u64>() == 2
    });
    running.stop().unwrap();
    assert_eq!(
        scenario.rows("out"),
        [json!({"n": 2, "name": "3.json"}), json!({"n": 3, "name": "4%20%23.json"})]
    );
    assert_eq!(files(store, &bucket.path("in")), ["a/2.txt", "b/1.json"]);
    let archived = files(store, &bucket.path("done"));
    assert!(archived.len() == 2 && archived[0].ends_with("in/a/3.json"), "{archived:?}");
}

fn columnar_files_come_back(bucket: &Bucket) {
    for format in ["parquet", "orc"] {
        let mut writer = scenario(
            bucket,
            &format!(
                "sources: {{s: {{format: rate-micro-batch, options: {{rowsPerBatch: 100}}}}}}
steps: [{{sql: 'SELECT value, value % 2 AS odd FROM s'}}]
sink: {{format: {format}, partitionBy: [odd], options: {{path: '@/{format}', rollSize: 1m}}}}"
            ),
        );
        writer.query["checkpointLocation"] = bucket.url(&format!("{format}-writer")).into();
        writer.run().unwrap();
        let mut reader = scenario(
            bucket,
            &format!(
                "sources: {{s: {{format: {format}, options: {{path: '@/{format}', cleanSource: delete}}}}}}
steps: [{{sql: 'SELECT value, odd FROM s WHERE value > 97'}}]"
            ),
        );
        reader.query["checkpointLocation"] = json!("checkpoint");
        reader.expect_new_rows(json!([{"value": 98, "odd": 0}, {"value": 99, "odd": 1}]));
        assert_eq!(files(&*bucket.store(), &bucket.path(format)), [""; 0]);
    }
}

#[test]
fn workers_read_and_write_the_buckets_that_they_are_granted() {
    let bucket = Bucket::s3();
    let store = &*bucket.store();
    // Each is too large to share a split.
    for n in 0..4 {
        put_rows(
            store,
            &bucket.path(&format!("in/odd={}/{n}", n % 2)),
            json!([{"n": n, "pad": " ".repeat(600_000)}]),
        );
    }
    store.replace(&bucket.path("names.csv"), b"odd,name\n0,even\n1,odd\n").unwrap();
    let scenario = scenario(
        &bucket,
        "sources: {s: {format: json, options: {path: '@/in'}}}
tables: {names: {format: csv, options: {path: '@/names.csv', header: true, inferSchema: true}}}
steps: [{sql: SELECT n FROM s JOIN names USING (odd) WHERE name = 'odd'}]
sink: {format: json, options: {path: '@/out'}}",
    );
    let workers = [(); 2].map(|()| Worker::start(&scenario.path(""), &["--allow-path", &bucket.url("")]));
    processes::run(&scenario, &processes::addresses(&workers), &[]).expect(0, "");
    assert_eq!(rows(store, &bucket.path("out")), [json!({"n": 1}), json!({"n": 3})]);
}

#[test]
fn a_module_is_loaded_from_a_bucket() {
    let bucket = Bucket::s3();
    bucket
        .store()
        .replace(&bucket.path("ref.wasm"), &std::fs::read(guest("reference-rust")).unwrap())
        .unwrap();
    let mut scenario = scenario(
        &bucket,
        "modules: {ref: '@/ref.wasm'}
sources: {s: {format: json, schema: value STRING, options: {path: in}}}
steps: [{map: {function: ref.fail_on, params: {value: b}}}]",
    );
    scenario.add("in", json!([{"value": "a"}]));
    scenario.expect_new_rows(json!([{"value": "a"}]));
}

#[test]
fn only_the_files_in_sparks_log_are_read() {
    let bucket = Bucket::s3();
    let store = &*bucket.store();
    put_rows(store, &bucket.path("in/k=a/1.json"), json!([{"n": 1}]));
    put_rows(store, &bucket.path("in/k=a/2.json"), json!([{"n": 2}]));
    let line = json!({"path": bucket.url("in/k=a/1.json").replace("s3:", "s3a:"), "action": "add"});
    store.replace(&bucket.path("in/_spark_metadata/0"), format!("v1\n{line}").as_bytes()).unwrap();
    scenario(&bucket, "sources: {s: {format: json, schema: n INT, options: {path: '@/in'}}}")
        .expect_new_rows(json!([{"n": 1, "k": "a"}]));
}

#[test]
fn a_logged_file_may_be_mended_or_moved_away() {
    let bucket = Bucket::s3();
    let store = &*bucket.store();
    let mut scenario = scenario(
        &bucket,
        "sources: {s: {format: json, schema: n INT, options: {path: '@/in', mode: FAILFAST}}}",
    );
    for name in ["in/mended", "in/moved"] {
        store.replace(&bucket.path(name), b"{").unwrap();
    }
    assert_eq!(scenario.run().unwrap_err().kind, ErrorKind::Data);
    put_rows(store, &bucket.path("in/mended"), json!([{"n": 1}, {"n": 2}]));
    store.delete(&bucket.path("in/moved")).unwrap();
    let run = scenario.expect_new_rows(json!([{"n": 1}, {"n": 2}]));
    assert!(run.logs.iter().any(|line| line.contains("in/moved has gone")), "{:?}", run.logs);
    put_rows(store, &bucket.path("in/moved"), json!([{"n": 3}]));
    scenario.expect_new_rows(json!([{"n": 3}]));
}

#[test]
fn the_commands_take_credentials_from_the_environment_an_identity_or_secrets() {
    let bucket = Bucket::s3();
    put_rows(&*bucket.store(), &bucket.path("in/1"), json!([{"k": "a"}, {"k": "a"}]));
    let mut scenario = scenario(
        &bucket,
        "sources: {s: {format: json, schema: k STRING, options: {path: '@/in'}}}\nsteps: [{name: d, dropDuplicates: [k]}]",
    );
    scenario.query["storage"][bucket.url("")]["secretAccessKey"] = json!("${secret:S3}");
    std::fs::write(scenario.path("own.json"), scenario.query.to_string()).unwrap();
    scenario.query["storage"] = json!({});
    std::fs::write(scenario.path("plain.json"), scenario.query.to_string()).unwrap();
    let wasmill = |arguments: &[&str], variables: &[(&str, String)]| {
        let mut command = Command::new(binary());
        command.args(arguments).current_dir(scenario.path("")).env_clear().env("HOME", scenario.path(""));
        let output = command.envs(variables.to_vec()).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };

    // With half a key pair, not even the client library would ask a metadata service.
    let (code, said) = wasmill(&["check", "plain.json"], &bucket.environment()[..2]);
    assert!(code == 2 && said.contains("there are no credentials"), "{said}");
    let (code, said) = wasmill(&["run", "plain.json"], &bucket.environment());
    assert_eq!((code, scenario.rows("out")), (0, vec![json!({"k": "a"})]), "{said}");

    let identity = Mock::start(|_, _| {
        let keys = json!({"AccessKeyId": "test-key", "SecretAccessKey": "test-secret", "Token": "", "Expiration": "2999-01-01T00:00:00Z"});
        Reply::Status(200, keys.to_string())
    });
    let ambient = [
        bucket.environment()[0].clone(),
        ("WASMILL_AMBIENT_CREDENTIALS", "true".into()),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", identity.origin.clone()),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token".into()),
        // Whatever goes wrong, no request leaves the mock and the bucket's server.
        ("HTTP_PROXY", identity.origin.clone()),
        ("NO_PROXY", "127.0.0.1".into()),
    ];
    std::fs::write(scenario.path("token"), "pod").unwrap();
    let (code, said) = wasmill(&["check", "plain.json"], &ambient);
    assert_eq!(code, 0, "{said}");

    let checkpoint = bucket.url("checkpoint");
    let state = ["state", &checkpoint, "--query", "own.json", "--json", "--sql", "SELECT k FROM d"];
    assert_eq!(
        wasmill(&state, &[("WASMILL_SECRET_S3", "test-secret".into())]),
        (0, "{\"k\":\"a\"}\n".into())
    );
    let (code, said) = wasmill(&["check", "own.json"], &[("WASMILL_SECRET_S3", "hunter2".into())]);
    assert!(code == 2 && said.contains("check the credentials") && !said.contains("hunter2"), "{said}");
}
