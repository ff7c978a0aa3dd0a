//! `wasmill worker`, and the options by which `run` and `serve` use workers.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
    time::Duration,
};

use signal_hook::{
    consts::{SIGINT, SIGTERM},
    iterator::Signals,
};
use wasmill_cluster::{Access, Identity, Roster, Tls, WorkerList};
use wasmill_engine::{Runtime, cluster::Workshop};
use wasmill_model::{Error, Result, duration, refuse};
use wasmill_storage::Grants;

use crate::{live::say, serve};

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct DriverArgs {
    /// Run batches on these workers: HOST:PORT, or several with commas. A name stands for all its
    /// addresses, and is resolved again and again. Set WASMILL_CLUSTER_TOKEN
    #[arg(long, value_name = "ADDRESSES", env = "WASMILL_WORKERS")]
    workers: Option<WorkerList>,
    #[command(flatten)]
    links: LinkArgs,
}

#[derive(clap::Args)]
struct LinkArgs {
    /// Reach workers over TLS, trusting the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    cluster_ca: Option<PathBuf>,
    /// Reach workers over TLS, and expect this name in their certificates [default: the one in --workers]
    #[arg(long, value_name = "NAME")]
    cluster_tls_name: Option<String>,
    /// How long a worker may be silent before it counts as lost
    #[arg(long, value_name = "TIME", default_value = "10 seconds", value_parser = timeout)]
    worker_timeout: Duration,
}

#[derive(clap::Args)]
pub struct WorkerArgs {
    /// The address to listen on, such as 0.0.0.0:4050. Set WASMILL_CLUSTER_TOKEN
    #[arg(long, value_name = "ADDRESS", value_parser = serve::address)]
    listen: SocketAddr,
    /// A folder or an object store URL that queries may read and write (repeatable). No other is allowed
    #[arg(long, value_name = "DIR", value_parser = serve::location)]
    allow_path: Vec<PathBuf>,
    /// Serve TLS with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    links: LinkArgs,
}

fn timeout(text: &str) -> Result<Duration> {
    match duration::parse(text)? {
        time if (1..=3600).contains(&time.as_secs()) => Ok(time),
        _ => refuse!("give a time from 1 second to 1 hour"),
    }
}

fn read_pem(path: &Path) -> Result<Vec<u8>> {
    let bytes = std::fs::read(path)
        .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?;
    if !String::from_utf8_lossy(&bytes).contains("-----BEGIN ") {
        refuse!("{} is not in PEM; convert it, for example with `openssl x509 -inform der`", path.display());
    }
    Ok(bytes)
}

impl LinkArgs {
    fn access(&self, always_tls: bool) -> Result<Access> {
        let token = std::env::var("WASMILL_CLUSTER_TOKEN").unwrap_or_default().trim().to_owned();
        if token.is_empty() {
            refuse!(
                "a cluster needs a token; set WASMILL_CLUSTER_TOKEN to one long, random value on every machine"
            );
        }
        let authority = self.cluster_ca.as_deref().map(read_pem).transpose()?;
        let name = self.cluster_tls_name.clone();
        let tls = (always_tls || authority.is_some() || name.is_some()).then_some(Tls { authority, name });
        Ok(Access { token, tls, timeout: self.worker_timeout })
    }
}

impl DriverArgs {
    /// `herald` hears of each worker that comes or goes.
    pub fn attach(&self, runtime: Arc<Runtime>, herald: fn(&str)) -> Result<Arc<Runtime>> {
        let Some(list) = self.workers.clone() else { return Ok(runtime) };
        let roster = Roster::start(list, self.links.access(false)?, herald)?;
        Ok(Arc::new(Runtime { cluster: Some(roster), ..Arc::unwrap_or_clone(runtime) }))
    }
}

/// `private` are the folders of compiled code and spilled state, which no query may reach.
pub fn work(args: WorkerArgs, runtime: Arc<Runtime>, private: Vec<PathBuf>) -> Result<ExitCode> {
    crate::logging::to_stderr();
    let identity = match args.tls_cert.zip(args.tls_key) {
        Some((certificate, key)) => {
            Some(Identity { certificate: read_pem(&certificate)?, key: read_pem(&key)? })
        }
        None => None,
    };
    let access = args.links.access(identity.is_some())?;
    if identity.is_none() && access.tls.is_some() {
        refuse!("workers reach each other as drivers reach them; add `--tls-cert` and `--tls-key`");
    }
    if identity.is_none() && !args.listen.ip().is_loopback() {
        say("warning: without `--tls-cert`, the token, secrets and rows cross the network in the clear");
    }
    let grants = args.allow_path.iter().fold(Grants::default(), |grants, folder| grants.allow(folder));
    let grants = private.iter().fold(grants, |grants, folder| grants.deny(folder));
    let workshop = Workshop::new(runtime, wasmill_cloud::storage(Path::new(".")).with_grants(grants));
    let listening = |address| say(format_args!("listening on {address}"));
    let stop = stop_on_signals()?;
    wasmill_cloud::block_on(wasmill_cluster::serve(
        workshop,
        args.listen,
        (access, identity),
        listening,
        stop,
    ))?;
    Ok(ExitCode::SUCCESS)
}

/// The first signal lets drivers move their queries away, and the second exits at once.
fn stop_on_signals() -> Result<impl Future<Output = ()>> {
    let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(Error::unavailable)?;
    let (stop, stopped) = futures::channel::oneshot::channel::<()>();
    std::thread::spawn(move || {
        let mut signals = signals.forever();
        signals.next();
        say("leaving once the drivers have moved their queries; interrupt again to stop now");
        drop(stop);
        signals.next();
        std::process::exit(1);
    });
    Ok(futures::FutureExt::map(stopped, drop))
}
