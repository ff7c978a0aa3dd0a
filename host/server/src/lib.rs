//! `wasmill serve`: the REST API, the web UI, and the queries that they manage.
//!
//! `http` admits requests and `routes` answers them, on a small async runtime. Everything behind
//! the routes is synchronous and is called from blocking threads. `queries` gives each query a thread
//! of its own, and `store` keeps what a restarted server needs in order to carry on.

mod app;
mod events;
mod http;
pub mod locate;
mod metrics;
mod modules;
pub mod names;
mod network;
mod origins;
mod problem;
mod queries;
mod routes;
mod rows;
mod secrets;
mod store;
mod streams;
mod tables;
mod threads;
mod tokens;
mod wire;

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use wasmill_engine::{Runtime, STACK_BYTES};
use wasmill_model::{
    Error, Result, refuse,
    time::{self, Clock, SystemClock},
};

use crate::app::App;
pub use crate::network::AddressRule;

const RETENTION_INTERVAL: Duration = Duration::from_secs(60);

pub struct Config {
    pub listen: SocketAddr,
    pub data: PathBuf,
    /// A folder or a URL. By default, named tables are kept in `data/warehouse`.
    pub warehouse: Option<String>,
    /// A folder or a URL for the checkpoints of queries that name none. By default it is `data/checkpoints`.
    pub checkpoints: Option<PathBuf>,
    /// Folders and URLs that queries may use besides `data/files`.
    pub allowed_paths: Vec<PathBuf>,
    /// Folders that queries may never use, besides the rest of `data`.
    pub denied_paths: Vec<PathBuf>,
    /// With any, queries' connectors may reach no other addresses.
    pub allowed_addresses: Vec<AddressRule>,
    /// Names besides loopback's under which a server with no tokens may be called.
    pub allowed_hosts: Vec<String>,
    /// The prefix, such as `/wasmill`, that a proxy leaves on each path.
    pub base_path: Option<String>,
    /// A folder to serve in place of the embedded web UI.
    pub ui_folder: Option<PathBuf>,
    /// The first admin token.
    pub token: Option<String>,
    /// How long one batch may take before its query counts as stalled.
    pub stall_after: Duration,
    /// The time limit of ad hoc SQL and previews.
    pub sql_timeout: Duration,
    /// How long a named table keeps replaced files, unless it has a setting of its own.
    pub table_retention: Duration,
    /// The pause between rounds of maintaining the named tables. `None` leaves that to the API's callers.
    pub maintain_every: Option<Duration>,
}

/// Serves until SIGINT or SIGTERM. `ready` is called once the server takes requests.
pub fn serve(config: Config, runtime: Arc<Runtime>, ready: impl FnOnce(SocketAddr)) -> Result<()> {
    threads::raise_file_limit();
    let app = Arc::new(App::open(config, runtime)?);
    let address = app.config.listen;
    if !address.ip().to_canonical().is_loopback() && !app.tokens.required() {
        refuse!("listening on {address} needs a token; set WASMILL_TOKEN, or listen on 127.0.0.1");
    }
    tables::keep_up(app.clone())?;
    let executor = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .thread_name("api")
        .thread_stack_size(STACK_BYTES)
        .enable_all()
        .build()
        .map_err(Error::unavailable)?;
    let served = executor.block_on(listen(app.clone(), ready));
    app.queries.shut_down();
    executor.shutdown_background();
    served.map_err(|error| {
        Error::unavailable(format!(
            "cannot listen on {address}: {error}; choose another address with `--listen`"
        ))
    })
}

async fn listen(app: Arc<App>, ready: impl FnOnce(SocketAddr)) -> std::io::Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let listener = TcpListener::bind(app.config.listen).await?;
    let router = http::router(app.clone());
    app.queries.resume();
    ready(listener.local_addr()?);
    let listener = axum::serve::ListenerExt::tap_io(listener, |socket| drop(socket.set_nodelay(true)));
    tokio::select! {
        ended = axum::serve(listener, router).into_future() => ended,
        () = enforce_retention(app) => Ok(()),
        _ = interrupt.recv() => Ok(()),
        _ = terminate.recv() => Ok(()),
    }
}

async fn enforce_retention(app: Arc<App>) {
    loop {
        if let Err(problem) = app.blocking(|app| Ok(app.services.streams.trim_all()?)).await {
            tracing::warn!("old rows were not dropped from the streams: {}", problem.detail);
        }
        tokio::time::sleep(RETENTION_INTERVAL).await;
    }
}

fn now() -> String {
    time::iso(SystemClock.now())
}
