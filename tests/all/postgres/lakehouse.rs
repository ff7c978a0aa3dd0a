//! examples/lakehouse, with its own query files and the real binary.

use std::{fs, process::Command};

use super::{
    Database,
    server::{PASSWORD, SERVER, USER},
};
use crate::{
    kafka::broker::Kafka,
    support::{Bucket, binary, checkout, guest},
};

#[test]
fn kafka_to_a_function_to_delta_on_s3_to_postgres() {
    let (example, folder) = (checkout().join("examples/lakehouse"), tempfile::tempdir().unwrap());
    let (kafka, bucket, database) = (Kafka::shared(), Bucket::s3(), Database::create());
    fs::copy(guest("lakehouse"), folder.path().join("module.wasm")).unwrap();
    let vars = [
        ("kafka", kafka.servers()),
        ("lake", bucket.url("")),
        ("postgres", format!("postgresql://{USER}@127.0.0.1:{}/{}", SERVER.port, database.name)),
    ];
    let run = |query: &str| {
        fs::copy(example.join(query), folder.path().join(query)).unwrap();
        let mut command = Command::new(binary());
        command.arg("run").arg(folder.path().join(query)).envs(bucket.environment());
        command.args(vars.iter().map(|(name, value)| format!("--var={name}={value}")));
        let output = command.env("WASMILL_SECRET_POSTGRES", PASSWORD).output().unwrap();
        assert!(output.status.success(), "{query}: {}", String::from_utf8_lossy(&output.stderr));
    };

    kafka.create("card-changes", 1);
    let records = fs::read_to_string(example.join("data/card-changes.jsonl")).unwrap();
    // In two rounds, so that both queries resume from S3, and the last update comes a run after its delete.
    for half in records.lines().collect::<Vec<_>>().chunks(5) {
        kafka.send("card-changes", 0, half);
        run("ingest.yaml");
        run("serve.yaml");
    }
    let expected = fs::read_to_string(example.join("expected.jsonl")).unwrap();
    assert_eq!(database.rows("SELECT row_to_json(cards) FROM cards"), expected.lines().collect::<Vec<_>>());
}
