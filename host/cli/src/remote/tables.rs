//! `wasmill table` and `wasmill sql`.

use std::{collections::HashMap, process::ExitCode};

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

/// Fields that stay as they were written, so that a decimal keeps its digits.
type Fields<'a> = HashMap<String, &'a RawValue>;

impl Sql {
    pub fn run(self) -> Result<ExitCode> {
        let request = json!({"sql": self.sql, "limit": self.limit}).to_string();
        let mut reply = self.server.connect()?.send(Method::POST, &["sql"], &[], request.as_bytes())?;
        let (bytes, answer) = (std::mem::take(&mut reply.bytes), reply.require()?);
        if answer["truncated"] == true {
            say("warning: there are more rows than these; raise `--limit`");
        }
        let odd = |error| Error::unavailable(format!("the server's reply holds no rows: {error}"));
        let fields: Fields = serde_json::from_slice(&bytes).map_err(odd)?;
        let rows = fields.get("rows").map_or("", |rows| rows.get());
        if self.json {
            let rows: Vec<&RawValue> = serde_json::from_str(rows).map_err(odd)?;
            return print(rows.iter().map(|row| format!("{row}\n")).collect::<String>());
        }
        let names: Vec<_> = items(&answer["columns"]).filter_map(|column| column["name"].as_str()).collect();
        let cell = |value: Option<&&RawValue>| match value.map_or("null", |value| value.get()) {
            "null" => "NULL".into(),
            json => plain(&serde_json::from_str::<String>(json).unwrap_or_else(|_| json.into())),
        };
        let rows: Vec<Fields> = serde_json::from_str(rows).map_err(odd)?;
        print(grid(
            &names,
            rows.iter().map(|row| Vec::from_iter(names.iter().map(|name| cell(row.get(*name))))),
        ))
    }
}
