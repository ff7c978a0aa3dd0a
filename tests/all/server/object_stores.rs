//! A server whose operator has given it a bucket.

use serde_json::json;

use super::harness::{Server, column, reading};
use crate::support::Bucket;

const UNIQUE: &str = "steps: [{name: d, dropDuplicates: [k]}]\nsink: {format: noop}";

/// The server has the bucket's endpoint and keys in its environment.
fn start(arguments: &[&str], bucket: &Bucket) -> Server {
    Server::start_with(
        arguments,
        &bucket.environment().each_ref().map(|(name, value)| (*name, value.as_str())),
    )
}

#[test]
fn queries_reach_the_granted_prefix_and_only_with_the_operators_endpoint() {
    let (bucket, granted) = (Bucket::s3(), Bucket::s3());
    let arguments = ["--allow-path", &granted.url("raw"), "--checkpoints", &granted.url("raw/checkpoints")];
    let server = start(&arguments, &bucket);
    let writing = |url: &str, rest: &str| {
        reading("q", "k INT", &format!("sink: {{format: json, options: {{path: '{url}'}}}}\n{rest}"))
    };
    let refused = |query: String, words| {
        server.api.call("POST", "queries", query).refused(400, "invalid_request", words)
    };
    for url in
        [bucket.url("raw"), granted.url("raw2"), granted.url("raw/../x"), granted.url("raw/checkpoints/q")]
    {
        refused(writing(&url, ""), "--allow-path");
    }
    let (out, mut own) = (granted.url("raw/out"), granted.clone());
    refused(writing(&out, &format!("storage: {}", own.settings())), "--allow-http");
    own.options = json!({"endpoint": own.options["endpoint"]});
    refused(writing(&out, &format!("storage: {}", own.settings())), "cannot use the server's credentials");

    server.api.deploy(&writing(&out, ""));
    server.api.feed("q", json!([{"k": 1}]));
    assert!(granted.store().stat(out.as_ref()).unwrap().unwrap().is_folder);
}

#[test]
fn checkpoints_on_a_bucket_are_resumed_inspected_and_purged() {
    let bucket = Bucket::s3();
    let endpoint = bucket.options["endpoint"].as_str().unwrap();
    let arguments = [
        "--checkpoints",
        &bucket.url("default"),
        "--allow-path",
        &bucket.url("own"),
        "--allow-http",
        endpoint,
    ];
    let mut server = start(&arguments, &bucket);
    // A query's settings, here wrong ones, have no say over the server's checkpoints.
    let mut stranger = bucket.clone();
    stranger.options["secretAccessKey"] = json!("wrong");
    server.api.deploy(&reading("default", "k INT", &format!("{UNIQUE}\nstorage: {}", stranger.settings())));
    let own =
        format!("{UNIQUE}\nstorage: {}\ncheckpointLocation: '{}'", bucket.settings(), bucket.url("own"));
    server.api.deploy(&reading("own", "k INT", &own));
    for name in ["default", "own"] {
        server.api.feed(name, json!([{"k": 1}]));
    }
    server.restart();
    for name in ["default", "own"] {
        server.api.feed(name, json!([{"k": 2}, {"k": 1}]));
        let rows = server.api.sql(&format!("queries/{name}/state"), "SELECT k FROM d ORDER BY k");
        assert_eq!(column(&rows, "k"), json!([1, 2]));
        assert!(bucket.store().stat(&bucket.path(name)).unwrap().is_some());
        server.api.call("DELETE", &format!("queries/{name}?purge=true"), "").expect(200);
        let everything = wasmill_storage::Listing { recursive: true, ..Default::default() };
        bucket.store().entries(&bucket.path(name), everything, &mut |left| panic!("{left:?}")).unwrap();
    }
}
