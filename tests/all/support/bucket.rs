//! A new, empty bucket on one of the servers in `tests/servers`, which start when first asked for.

use std::{
    io::{BufRead, BufReader, Write},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    sync::{Arc, LazyLock},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use wasmill_storage::{Storage, Store};

use super::checkout;

struct Server {
    /// It ends the server when its input closes, as that does when this process ends.
    script: Child,
    output: BufReader<ChildStdout>,
    endpoint: String,
    buckets: usize,
}

impl Server {
    fn start(name: &str) -> Mutex<Self> {
        let mut command = Command::new(checkout().join("tests/servers").join(name));
        let mut script = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let output = BufReader::new(script.stdout.take().unwrap());
        let mut server = Self { script, output, endpoint: String::new(), buckets: 0 };
        server.endpoint = server.answer();
        server.into()
    }

    fn answer(&mut self) -> String {
        let mut line = String::new();
        assert!(
            self.output.read_line(&mut line).unwrap() > 0,
            "a script in tests/servers failed; see its output"
        );
        line.trim_end().into()
    }

    /// The endpoint, and the bucket's name.
    fn new_bucket(&mut self, prefix: &str) -> (String, String) {
        self.buckets += 1;
        writeln!(self.script.stdin.as_mut().unwrap(), "{prefix}-{}", self.buckets).unwrap();
        (self.endpoint.clone(), self.answer())
    }
}

#[derive(Clone)]
pub struct Bucket {
    root: String,
    /// Its entry in a query's `storage`. May be edited.
    pub options: Value,
}

impl Bucket {
    pub fn s3() -> Self {
        Self::s3_named("bucket")
    }

    /// It takes unsigned requests too.
    pub fn open_s3() -> Self {
        Self::s3_named("open")
    }

    fn s3_named(prefix: &str) -> Self {
        static SERVER: LazyLock<Mutex<Server>> = LazyLock::new(|| Server::start("s3.sh"));
        let (endpoint, name) = SERVER.lock().new_bucket(prefix);
        let options =
            json!({"endpoint": endpoint, "accessKeyId": "test-key", "secretAccessKey": "test-secret"});
        Self { root: format!("s3://{name}"), options }
    }

    pub fn azure() -> Self {
        static SERVER: LazyLock<Mutex<Server>> = LazyLock::new(|| Server::start("azure.sh"));
        let (endpoint, name) = SERVER.lock().new_bucket("bucket");
        let options = json!({"endpoint": endpoint, "accountKey": "dGVzdC1zZWNyZXQ="});
        Self { root: format!("abfss://{name}@testaccount.dfs.core.windows.net"), options }
    }

    pub fn hdfs() -> Self {
        static SERVER: LazyLock<Mutex<Server>> = LazyLock::new(|| Server::start("hdfs.sh"));
        let (endpoint, name) = SERVER.lock().new_bucket("bucket");
        Self { root: format!("{endpoint}/{name}"), options: json!({}) }
    }

    pub fn url(&self, key: &str) -> String {
        format!("{}/{key}", self.root).trim_end_matches('/').into()
    }

    pub fn path(&self, key: &str) -> PathBuf {
        self.url(key).into()
    }

    /// A query's whole `storage` map.
    pub fn settings(&self) -> Value {
        json!({&self.root: self.options})
    }

    /// The variables with which a process reaches an S3 bucket.
    pub fn environment(&self) -> [(&'static str, String); 3] {
        [
            ("AWS_ENDPOINT_URL_S3", "endpoint"),
            ("AWS_ACCESS_KEY_ID", "accessKeyId"),
            ("AWS_SECRET_ACCESS_KEY", "secretAccessKey"),
        ]
        .map(|(variable, option)| (variable, self.options[option].as_str().unwrap().into()))
    }

    /// Serves this bucket and local paths.
    pub fn store(&self) -> Arc<dyn Store> {
        let settings = serde_json::from_value(self.settings()).unwrap();
        wasmill_cloud::for_query(&Storage::local("/".as_ref()), &settings).unwrap().store
    }
}
