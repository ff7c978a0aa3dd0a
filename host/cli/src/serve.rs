//! `wasmill serve`.

use std::{net::SocketAddr, net::ToSocketAddrs, path::PathBuf, process::ExitCode, sync::Arc, time::Duration};

use wasmill_engine::Runtime;
use wasmill_model::{Result, duration};
use wasmill_server::{AddressRule, Config, names};
use wasmill_storage::{Address, is_remote};

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// The address to listen on. Beyond loopback it needs a token: set WASMILL_TOKEN
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4040", value_parser = address)]
    listen: SocketAddr,
    /// The folder for the catalog, modules and checkpoints. Relative paths in queries start at its `files`
    #[arg(long, value_name = "DIR", default_value = "wasmill-data")]
    data: PathBuf,
    /// The folder or the object store URL that holds named tables [default: `warehouse` in the data folder]
    #[arg(long, value_name = "DIR", env = "WASMILL_WAREHOUSE")]
    warehouse: Option<String>,
    /// The folder or object store URL for the checkpoints of queries that name none [default: `checkpoints` in the data folder]
    #[arg(long, value_name = "DIR", value_parser = location)]
    checkpoints: Option<PathBuf>,
    /// A further folder, or an object store URL, below which queries may read and write (repeatable)
    #[arg(long, value_name = "DIR", value_parser = location)]
    allow_path: Vec<PathBuf>,
    /// An address that connectors may reach, such as kafka:9092, *.example.com or 10.0.0.0/8 (repeatable) [default: any]
    #[arg(long, value_name = "HOST[:PORT]")]
    allow_connect: Vec<AddressRule>,
    /// A name besides localhost under which a server with no tokens may be called (repeatable)
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// The prefix that a proxy leaves on each path, such as /wasmill
    #[arg(long, value_name = "PATH", value_parser = prefix)]
    base_path: Option<String>,
    /// How long one batch may take before its query counts as stalled
    #[arg(long, value_name = "TIME", default_value = "5 minutes", value_parser = duration::parse)]
    stall_after: Duration,
    /// The time limit of ad hoc SQL, validation and previews
    #[arg(long, value_name = "TIME", default_value = "30 seconds", value_parser = duration::parse)]
    sql_timeout: Duration,
    /// How long a named table keeps files that have been replaced
    #[arg(long, value_name = "TIME", default_value = "7 days", value_parser = duration::parse)]
    table_retention: Duration,
    /// The pause between rounds of compacting and vacuuming the named tables; `0 seconds` turns them off
    #[arg(long, value_name = "TIME", default_value = "10 minutes", value_parser = duration::parse)]
    maintain_every: Duration,
    /// Serve the web UI from this folder, for working on it
    #[arg(long, value_name = "DIR", value_parser = folder)]
    ui_dir: Option<PathBuf>,
    #[command(flatten)]
    cluster: crate::cluster::DriverArgs,
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    // `localhost` usually stands for both, and clients try IPv4.
    let best = text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    best.ok_or("give a host and a port, such as 127.0.0.1:4040")
}

fn folder(text: &str) -> Result<PathBuf, &'static str> {
    std::fs::canonicalize(text)
        .ok()
        .filter(|path| path.is_dir())
        .ok_or("there is no such folder; create it first")
}

pub fn location(text: &str) -> Result<PathBuf, String> {
    match is_remote(text.as_ref()) {
        true => Address::parse(text).map(|address| address.path()).map_err(|error| error.message),
        false => Ok(folder(text)?),
    }
}

fn prefix(text: &str) -> Result<String, &'static str> {
    let path = text.trim_end_matches('/');
    let is_plain =
        text.starts_with('/') && path.split('/').skip(1).all(|part| names::check("path", part).is_ok());
    is_plain.then(|| path.into()).ok_or("give a path such as /wasmill")
}

/// The server's first admin token, and the one that the other commands send.
pub fn token() -> Option<String> {
    let token = std::env::var("WASMILL_TOKEN").ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

/// `private` are the folders of compiled code and spilled state, which no query may reach.
pub fn run(args: Args, runtime: Arc<Runtime>, private: Vec<PathBuf>) -> Result<ExitCode> {
    crate::logging::to_stderr();
    let runtime = args.cluster.attach(runtime, |news| tracing::info!("{news}"))?;
    let base_path = args.base_path.filter(|path| !path.is_empty());
    let home = format!("{}/", base_path.as_deref().unwrap_or_default());
    let config = Config {
        listen: args.listen,
        data: args.data,
        warehouse: args.warehouse,
        checkpoints: args.checkpoints,
        allowed_paths: args.allow_path,
        denied_paths: private,
        allowed_addresses: args.allow_connect,
        allowed_hosts: args.allow_host,
        base_path,
        ui_folder: args.ui_dir,
        token: token(),
        stall_after: args.stall_after,
        sql_timeout: args.sql_timeout,
        table_retention: args.table_retention,
        maintain_every: Some(args.maintain_every).filter(|pause| !pause.is_zero()),
    };
    wasmill_server::serve(config, runtime, |address| tracing::info!("listening on http://{address}{home}"))?;
    Ok(ExitCode::SUCCESS)
}
