//! `wasmill table` and `wasmill sql`.

use std::{fmt, process::ExitCode};

use serde::{
    Deserialize, Deserializer,
    de::{IgnoredAny, MapAccess, Visitor},
};
use serde_json::{Value, json, value::RawValue};
use ureq::http::Method;
use wasmill_model::{Error, Result};

use super::{
    client, present,
    show::{brief, facts, grid, items, text},
};
use crate::{
    live::{plain, say},
    print,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tables
    List {
        /// Print the API's reply
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        server: client::Args,
    },
    /// Show a table's columns, size and last commits, and the queries that use it
    Describe {
        #[command(flatten)]
        target: Target,
        /// Print the API's reply
        #[arg(long)]
        json: bool,
    },
    /// Compact, checkpoint and vacuum a table now
    Maintain(Target),
    /// Delete a table and its files, unless a query uses it
    Drop(Target),
}

#[derive(clap::Args)]
pub struct Target {
    /// The table's name
    name: String,
    #[command(flatten)]
    server: client::Args,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::List { json, server } => present(server.connect()?.get(&["tables"])?, json, list),
            Self::Describe { target: Target { name, server }, json } => {
                present(server.connect()?.get(&["tables", &name])?, json, describe)
            }
            Self::Maintain(Target { name, server }) => {
                let done = server.connect()?.post(&["tables", &name, "maintain"])?;
                let [from, to, vacuumed] =
                    ["filesCompacted", "filesWritten", "filesVacuumed"].map(|key| &done[key]);
                say(format_args!("`{name}`: compacted {from} files into {to}, and vacuumed {vacuumed}"));
                for query in items(&done["keptFor"]) {
                    say(format_args!(
                        "note: older files are kept, since `{}` has not read them",
                        text(query)
                    ));
                }
                Ok(ExitCode::SUCCESS)
            }
            Self::Drop(Target { name, server }) => {
                server.connect()?.send(Method::DELETE, &["tables", &name], &[], &[])?.require()?;
                say(format_args!("`{name}` is dropped"));
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn joined(names: &Value) -> String {
    items(names).map(text).collect::<Vec<_>>().join(", ")
}

fn list(tables: &Value) -> String {
    let rows = items(tables).map(|table| {
        let [version, rows, bytes] = ["version", "rows", "bytes"].map(|key| text(&table["current"][key]));
        let (name, kind) = (text(&table["name"]), text(&table["kind"]));
        [name, kind, version, rows, bytes, joined(&table["writtenBy"]), brief(&table["error"])]
    });
    grid(&["NAME", "KIND", "VERSION", "ROWS", "BYTES", "WRITTEN BY", "ERROR"], rows)
}

fn describe(table: &Value) -> String {
    let current = |key: &str| text(&table["current"][key]);
    let facts = facts(&[
        ("name", text(&table["name"])),
        ("location", text(&table["location"])),
        ("version", current("version")),
        ("rows", current("rows")),
        ("files", current("files")),
        ("bytes", current("bytes")),
        ("partitions", joined(&table["partitionBy"])),
        ("retention", format!("{} seconds", table["retentionSeconds"])),
        ("written by", joined(&table["writtenBy"])),
        ("read by", joined(&table["readBy"])),
        ("error", text(&table["error"])),
    ]);
    let columns = items(&table["columns"]).map(|column| ["name", "type"].map(|key| text(&column[key])));
    let keys = ["version", "time", "operation", "filesAdded", "filesRemoved"];
    let commits = items(&table["history"]).map(|commit| keys.map(|key| text(&commit[key])));
    let history = grid(&["VERSION", "TIME", "OPERATION", "FILES ADDED", "FILES REMOVED"], commits);
    [facts, grid(&["COLUMN", "TYPE"], columns), history].join("\n")
}

#[derive(clap::Args)]
pub struct Sql {
    /// One query in Spark SQL
    sql: String,
    /// Print JSON lines instead of a table
    #[arg(long)]
    json: bool,
    /// The most rows to print
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
    #[command(flatten)]
    server: client::Args,
}

impl Sql {
    pub fn run(self) -> Result<ExitCode> {
        let request = json!({"sql": self.sql, "limit": self.limit}).to_string();
        let mut reply = self.server.connect()?.send(Method::POST, &["sql"], &[], request.as_bytes())?;
        let (bytes, answer) = (std::mem::take(&mut reply.bytes), reply.require()?);
        if answer["truncated"] == true {
            say("warning: there are more rows than these; raise `--limit`");
        }
        let odd = |error| Error::unavailable(format!("the server's reply holds no rows: {error}"));
        if self.json {
            let Exact::<&RawValue> { rows } = serde_json::from_slice(&bytes).map_err(odd)?;
            return print(rows.iter().map(|row| format!("{row}\n")).collect::<String>());
        }
        let Exact::<Cells> { rows } = serde_json::from_slice(&bytes).map_err(odd)?;
        let names: Vec<_> = items(&answer["columns"]).filter_map(|column| column["name"].as_str()).collect();
        print(grid(&names, rows.into_iter().map(|row| row.0)))
    }
}

/// Rows that have not been through `Value`, in which a decimal would lose digits.
#[derive(Deserialize)]
struct Exact<Row> {
    rows: Vec<Row>,
}

/// A row's values by position, since two columns may have one name.
#[derive(Default)]
struct Cells(Vec<String>);

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(row: D) -> Result<Self, D::Error> {
        row.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Cells {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut row: M) -> Result<Self, M::Error> {
        while let Some((IgnoredAny, value)) = row.next_entry::<_, &RawValue>()? {
            self.0.push(match value.get() {
                "null" => "NULL".into(),
                json => plain(&serde_json::from_str::<String>(json).unwrap_or_else(|_| json.into())),
            });
        }
        Ok(self)
    }
}
