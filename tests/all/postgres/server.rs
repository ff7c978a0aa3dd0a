//! The server, and a plain client with which tests fill and read its tables.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use tokio_postgres::{Client, NoTls, SimpleQueryMessage};
use wasmill_cloud::{block_on, runtime};

use crate::support::checkout;

pub const USER: &str = "wasmill";
pub const PASSWORD: &str = "wasmill-secret";

pub static SERVER: LazyLock<Server> = LazyLock::new(Server::start);

pub struct Server {
    /// It ends the server when its input closes, as that does when this process ends.
    _script: Child,
    pub port: u16,
    /// Holds the certificates.
    pub folder: PathBuf,
}

impl Server {
    fn start() -> Self {
        // Below the range from which the kernel gives out ports, and above Kafka's.
        let port = (rand::random_range(30_100..32_000)..)
            .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let (port, mut command) = (port.unwrap(), Command::new(checkout().join("tests/postgres/server.sh")));
        let mut script =
            command.arg(port.to_string()).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut folder = String::new();
        BufReader::new(script.stdout.as_mut().unwrap()).read_line(&mut folder).unwrap();
        assert!(!folder.is_empty(), "tests/postgres/server.sh failed; see its output");
        Self { _script: script, port, folder: folder.trim_end().into() }
    }
}

fn url(port: u16, database: &str) -> String {
    format!("postgresql://{USER}:{PASSWORD}@127.0.0.1:{port}/{database}?sslmode=disable")
}

/// One test's own, and a session in it.
pub struct Database {
    pub name: String,
    client: Client,
}

impl Database {
    pub fn create() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, SeqCst));
        Self::connect("postgres").execute(&format!("CREATE DATABASE {name} TEMPLATE template0"));
        Self::connect(&name)
    }

    pub fn connect(name: &str) -> Self {
        let (client, socket) = block_on(tokio_postgres::connect(&url(SERVER.port, name), NoTls)).unwrap();
        runtime().spawn(socket);
        let database = Self { name: name.into(), client };
        database.execute("SET TIME ZONE 'UTC'");
        database
    }

    pub fn url(&self) -> String {
        self.url_through(SERVER.port)
    }

    pub fn url_through(&self, port: u16) -> String {
        url(port, &self.name)
    }

    #[track_caller]
    pub fn execute(&self, sql: &str) {
        self.rows(sql);
    }

    /// Sorted, each with `|` between its values.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let mut rows = Vec::new();
        for message in block_on(self.client.simple_query(sql)).unwrap() {
            if let SimpleQueryMessage::Row(row) = message {
                rows.push(
                    (0..row.len()).map(|at| row.get(at).unwrap_or("NULL")).collect::<Vec<_>>().join("|"),
                );
            }
        }
        rows.sort();
        rows
    }

    /// Ends the sessions in which a sink has a transaction open, and waits for that.
    pub fn kill_open_transactions(&self) {
        let killed = self.rows(
            "SELECT pg_terminate_backend(pid, 120000) FROM pg_stat_activity \
             WHERE datname = current_database() AND state = 'idle in transaction'",
        );
        assert_eq!(killed, ["t"]);
    }
}
