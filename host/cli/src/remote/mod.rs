//! The commands that act on a running server.

mod client;
mod deploy;
mod show;
mod tables;

use std::{io::Write, path::PathBuf, process::ExitCode, time::Duration};

use client::Client;
use serde_json::Value;
use ureq::http::Method;
use wasmill_model::Result;

use crate::{live::say, print, query_file};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Upload a component to a server, and print its NAME@VERSION
    Upload {
        file: PathBuf,
        /// The module's name [default: the file's without its extension, or for module.wasm its folder's]
        #[arg(long)]
        name: Option<String>,
        #[command(flatten)]
        server: client::Args,
    },
    /// Upload a query's modules, then deploy or upgrade it and see that it runs. Safe to repeat
    Deploy {
        #[command(flatten)]
        file: query_file::Args,
        /// Wait until an availableNow query has finished, or another is under way; exit with 1 if it fails
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        server: client::Args,
    },
    /// List a server's queries
    List {
        /// Print the API's reply
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        server: client::Args,
    },
    /// Show a query on a server
    Status {
        #[command(flatten)]
        target: Target,
        /// Print the API's reply
        #[arg(long)]
        json: bool,
    },
    /// Print the log of a query on a server
    Logs {
        #[command(flatten)]
        target: Target,
        /// Keep printing new lines
        #[arg(long, short)]
        follow: bool,
    },
    /// Stop a query on a server
    Stop(Target),
    /// Start a query on a server from its checkpoint
    Start(Target),
    /// Delete a query from a server
    Delete {
        #[command(flatten)]
        target: Target,
        /// Delete its checkpoint too
        #[arg(long)]
        purge: bool,
    },
    /// List, describe, maintain or drop a server's named tables
    #[command(subcommand)]
    Table(tables::Command),
    /// Run read-only SQL over a server's tables
    Sql(tables::Sql),
    /// List a server's workers
    Workers {
        /// Print the API's reply
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        server: client::Args,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The query's name
    name: String,
    #[command(flatten)]
    server: client::Args,
}

impl Command {
    pub fn run(self) -> Result<ExitCode> {
        match self {
            Self::Upload { file, name, server } => {
                print(deploy::upload(&server.connect()?, &file, name)? + "\n")
            }
            Self::Deploy { file, wait, server } => deploy::deploy(&server.connect()?, &file, wait),
            Self::List { json, server } => present(server.connect()?.get(&["queries"])?, json, show::list),
            Self::Status { target: Target { name, server }, json } => {
                present(server.connect()?.get(&["queries", &name])?, json, show::status)
            }
            Self::Logs { target: Target { name, server }, follow } => logs(&server.connect()?, &name, follow),
            Self::Stop(Target { name, server }) => {
                let query = server.connect()?.post(&["queries", &name, "stop"])?;
                say(format_args!("`{name}` is {}", show::text(&query["state"])));
                Ok(ExitCode::SUCCESS)
            }
            Self::Start(Target { name, server }) => {
                deploy::report(&server.connect()?.post(&["queries", &name, "start"])?)
            }
            Self::Table(command) => command.run(),
            Self::Sql(sql) => sql.run(),
            Self::Workers { json, server } => {
                present(server.connect()?.get(&["workers"])?, json, show::workers)
            }
            Self::Delete { target: Target { name, server }, purge } => {
                let query = [("purge", purge.to_string())];
                let deleted =
                    server.connect()?.send(Method::DELETE, &["queries", &name], &query, &[])?.require()?;
                say(format_args!("{}", show::text(&deleted["message"])));
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

fn present(reply: Value, json: bool, show: fn(&Value) -> String) -> Result<ExitCode> {
    print(if json { format!("{reply:#}\n") } else { show(&reply) })
}

fn logs(client: &Client, name: &str, follow: bool) -> Result<ExitCode> {
    let mut after = 0;
    loop {
        let query = [("after", after.to_string()), ("limit", "1000".into())];
        let entries = client.send(Method::GET, &["queries", name, "logs"], &query, &[])?.require()?;
        let entries = entries.as_array().map_or(&[][..], Vec::as_slice);
        after = entries.last().and_then(|entry| entry["id"].as_u64()).unwrap_or(after);
        let lines: String = entries.iter().map(show::log_line).collect();
        if !follow {
            return print(lines);
        }
        if std::io::stdout().write_all(lines.as_bytes()).is_err() {
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(FOLLOW_INTERVAL);
    }
}
