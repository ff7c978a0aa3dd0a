//! A real server in a folder of its own, and a client for it.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
    time::Duration,
};

use serde_json::{Value, json};
use tempfile::TempDir;
use ureq::{Agent, http::HeaderMap};

use crate::support::{binary, eventually, guest};

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    #[track_caller]
    pub fn expect(self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.text);
        serde_json::from_str(&self.text).unwrap_or_default()
    }

    /// Checks that this is a problem document whose detail holds `words`.
    #[track_caller]
    pub fn refused(self, status: u16, code: &str, words: &str) -> Value {
        assert_eq!(self.headers["content-type"], "application/problem+json", "{self:?}");
        let problem = self.expect(status);
        assert_eq!((&problem["code"], &problem["status"]), (&json!(code), &json!(status)), "{problem}");
        assert!(problem["detail"].as_str().unwrap().contains(words), "{problem}");
        problem
    }
}

#[derive(Clone)]
pub struct Client {
    pub agent: Agent,
    pub url: String,
    headers: Vec<(String, String)>,
}

impl Client {
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.retain(|(known, _)| known != name);
        client.headers.push((name.into(), value.into()));
        client
    }

    pub fn with_token(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    pub fn anonymous(&self) -> Self {
        Self { headers: Vec::new(), ..self.clone() }
    }

    /// A path that does not start with `/` is below `/api/v1`.
    pub fn open(
        &self,
        method: &str,
        path: &str,
        body: &[u8],
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let prefix = if path.starts_with('/') { "" } else { "/api/v1/" };
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{prefix}{path}", self.url));
        let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        match method {
            "GET" | "DELETE" => self.agent.run(request.body(())?),
            _ => self.agent.run(request.body(body)?),
        }
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: impl AsRef<[u8]>) -> Reply {
        let (head, mut body) = self.open(method, path, body.as_ref()).unwrap().into_parts();
        Reply { status: head.status.as_u16(), headers: head.headers, text: body.read_to_string().unwrap() }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, "").expect(200)
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> Value {
        self.call("POST", path, body).expect(200)
    }

    #[track_caller]
    pub fn deploy(&self, query: &str) -> Value {
        self.call("POST", "queries", query).expect(201)
    }

    #[track_caller]
    pub fn upload(&self, name: &str, guest_name: &str) -> Value {
        self.call("PUT", &format!("modules/{name}"), fs::read(guest(guest_name)).unwrap()).expect(201)
    }

    /// Waits until the query passes the test, which it must not fail before.
    #[track_caller]
    pub fn await_query(&self, name: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("query `{name}`"), || {
            let query = self.get(&format!("queries/{name}"));
            assert!(test(&query) || query["state"] != "failed", "{}", query["error"]);
            test(&query).then_some(query)
        })
    }

    #[track_caller]
    pub fn await_state(&self, name: &str, state: &str) -> Value {
        self.await_query(name, |query| query["state"] == state)
    }

    /// Waits until this run has committed its first source up to `offset`.
    #[track_caller]
    pub fn await_offset(&self, name: &str, offset: u64) -> Value {
        self.await_query(name, |query| {
            let last = &query["lastProgress"];
            last["sources"][0]["endOffset"] == offset && last["runId"] == query["runId"]
        })
    }

    /// Appends rows to the stream of the query's name, and waits until the query has committed them.
    #[track_caller]
    pub fn feed(&self, name: &str, rows: Value) -> Value {
        let appended = self.post(&format!("streams/{name}"), rows.to_string());
        self.await_offset(name, appended["endOffset"].as_u64().unwrap())
    }

    /// The value of one sample of `/metrics`, given with its labels.
    #[track_caller]
    pub fn metric(&self, sample: &str) -> Option<f64> {
        let page = self.call("GET", "/metrics", "").text;
        page.lines().find_map(|line| line.strip_prefix(sample)?.strip_prefix(' ')?.parse().ok())
    }

    #[track_caller]
    pub fn sql(&self, path: &str, sql: &str) -> Value {
        self.post(path, json!({"sql": sql}).to_string())["rows"].take()
    }
}

pub struct Server {
    pub api: Client,
    pub folder: TempDir,
    arguments: Vec<String>,
    variables: Vec<(String, String)>,
    process: Child,
}

/// A command that takes nothing from the developer's own settings, and shares compiled code between tests.
pub fn wasmill() -> Command {
    let mut command = Command::new(binary());
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("server-cache");
    command
        .env_remove("WASMILL_WAREHOUSE")
        .env_remove("WASMILL_TOKEN")
        .env_remove("WASMILL_SERVER")
        .env("WASMILL_CACHE_DIR", cache);
    command
}

fn launch(folder: &Path, arguments: &[String], variables: &[(String, String)]) -> (Child, String) {
    let log = folder.join("server.log");
    let mut process = wasmill()
        .args(["serve", "--listen", "127.0.0.1:0", "--data"])
        .arg(folder.join("data"))
        .args(arguments)
        .envs(variables.iter().cloned())
        .stderr(File::create(&log).unwrap())
        .spawn()
        .unwrap();
    let url = eventually("the server's address", || {
        let said = fs::read_to_string(&log).unwrap();
        assert!(process.try_wait().unwrap().is_none(), "{said}");
        Some(format!("http://{}", said.split_once("listening on http://")?.1.split_once('/')?.0))
    });
    (process, url)
}

impl Server {
    pub fn start(arguments: &[&str]) -> Self {
        Self::start_with(arguments, &[])
    }

    pub fn start_with_token(arguments: &[&str], token: Option<&str>) -> Self {
        let mut server = Self::start_with(arguments, token.map(|token| ("WASMILL_TOKEN", token)).as_slice());
        server.api = token.map_or(server.api.clone(), |token| server.api.with_token(token));
        server
    }

    pub fn start_with(arguments: &[&str], variables: &[(&str, &str)]) -> Self {
        let variables: Vec<_> =
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        let folder = tempfile::tempdir().unwrap();
        let arguments: Vec<String> = arguments.iter().map(|argument| argument.to_string()).collect();
        let (process, url) = launch(folder.path(), &arguments, &variables);
        let config = Agent::config_builder().http_status_as_error(false).max_redirects(0).proxy(None);
        // Without a pool, no request meets a connection that the server has just closed.
        let agent =
            config.max_idle_connections(0).timeout_global(Some(Duration::from_secs(180))).build().new_agent();
        let api = Client { agent, url, headers: Vec::new() };
        Self { api, folder, arguments, variables, process }
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }

    pub fn terminate(&mut self) -> ExitStatus {
        let pid = rustix::process::Pid::from_child(&self.process);
        rustix::process::kill_process(pid, rustix::process::Signal::TERM).unwrap();
        self.process.wait().unwrap()
    }

    /// SIGKILL, unless it has ended, and a new server on the same folder.
    pub fn restart(&mut self) {
        self.kill();
        (self.process, self.api.url) = launch(self.folder.path(), &self.arguments, &self.variables);
    }

    pub fn path(&self, in_data: &str) -> PathBuf {
        self.folder.path().join("data").join(in_data)
    }

    /// The rows in a JSON sink's folder.
    pub fn output(&self, folder: &str) -> Vec<Value> {
        let files = fs::read_dir(self.path("files").join(folder)).into_iter().flatten().map(Result::unwrap);
        let visible = files.filter(|file| !file.file_name().to_string_lossy().starts_with(['_', '.']));
        let text: String = visible.map(|file| fs::read_to_string(file.path()).unwrap()).collect();
        text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// The names of the server's files, its log too, that hold the text.
    pub fn files_holding(&self, text: &str) -> Vec<String> {
        let (mut pending, mut found) = (vec![self.folder.path().to_owned()], Vec::new());
        while let Some(path) = pending.pop() {
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
            if fs::read(&path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(text)) {
                found.push(path.file_name().unwrap().to_string_lossy().into());
            }
        }
        found
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("{}", fs::read_to_string(self.folder.path().join("server.log")).unwrap_or_default());
        }
    }
}

/// A query that reads the stream of its own name, as the source `input`.
pub fn reading(name: &str, schema: &str, rest: &str) -> String {
    format!(
        "name: {name}\nsources:\n  input: {{format: http, schema: '{schema}', options: {{stream: {name}}}}}\n{rest}\n"
    )
}

/// One field of each row.
pub fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

/// The component with an empty custom section after it: other bytes, and the same functions.
pub fn rebuilt(guest_name: &str, version: u8) -> Vec<u8> {
    [fs::read(guest(guest_name)).unwrap(), vec![0, 2, 1, b'a' + version]].concat()
}
