//! How to reach the server. Nothing is taken from the environment or from files in a home folder.

use std::time::Duration;

use postgres_openssl::MakeTlsConnector;
use tokio_postgres::{
    Config,
    config::{ChannelBinding, TargetSessionAttrs},
};
use twox_hash::XxHash3_128;
use wasmill_connectors::BuildContext;
use wasmill_model::{Options, Result, Zone, duration, refuse};

use crate::{tls, url::Url};

/// These may be options or parameters of the URL. An option wins.
const CONNECTION: &[&str] = &[
    "user",
    "password",
    "connectTimeout",
    "connect_timeout",
    "currentSchema",
    "ApplicationName",
    "application_name",
    "options",
    "channel_binding",
];
/// They tune Spark's driver, and have no effect here.
const IGNORED: &[&str] = &["driver", "stringtype", "reWriteBatchedInserts", "tcpKeepAlive"];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(600);

pub(crate) struct Settings {
    pub config: Config,
    pub tls: MakeTlsConnector,
    /// `host:port/database`, which is safe to show.
    pub server: String,
    /// A hash of the connection options: those who agree on it can share a connection.
    pub identity: u128,
    pub search_path: Option<String>,
    pub zone: Zone,
    /// For all the hosts together, logging in included.
    pub connect_timeout: Duration,
    /// The longest wait for one answer.
    pub query_timeout: Duration,
}

/// The hosts and ports that a table or a sink with these options connects to.
pub fn addresses(options: &Options) -> Result<Vec<(String, u16)>> {
    Ok(Url::parse(options.require("url")?)?.hosts)
}

impl Settings {
    /// `own` are the caller's further options.
    pub fn parse(options: &Options, own: &[&str], context: &BuildContext) -> Result<Self> {
        options.allow_only(&[&["url", "queryTimeout"], own, CONNECTION, tls::NAMES, IGNORED])?;
        if let Some((name, _)) = options.iter().find(|(_, value)| value.contains('\0')) {
            refuse!("option `{name}` holds a NUL character; remove it");
        }
        let Url { hosts, database, parameters } = Url::parse(options.require("url")?)?;
        let known = [CONNECTION, tls::NAMES, IGNORED];
        parameters.allow_only(&known).map_err(|error| error.context("option `url`"))?;
        let options: Options = parameters.iter().chain(options.iter()).collect();

        let user = options.require("user")?;
        let database = if database.is_empty() { user } else { &database };
        let application = options.get("ApplicationName").or(options.get("application_name"));
        let for_each_host = timeout(&options, "connectTimeout")?.or(timeout(&options, "connect_timeout")?);
        let for_each_host = for_each_host.unwrap_or(CONNECT_TIMEOUT);
        let (mode, tls) = tls::configure(&options, &context.storage)?;
        let mut config = Config::new();
        config.user(user).dbname(database).application_name(application.unwrap_or("wasmill")).ssl_mode(mode);
        config.connect_timeout(for_each_host).keepalives_idle(Duration::from_secs(60));
        if let Some(password) = options.get("password") {
            config.password(password);
        }
        if let Some(switches) = options.get("options") {
            config.options(switches);
        }
        let bindings = [
            ("disable", ChannelBinding::Disable),
            ("prefer", ChannelBinding::Prefer),
            ("require", ChannelBinding::Require),
        ];
        config
            .channel_binding(options.choice("channel_binding", &bindings)?.unwrap_or(ChannelBinding::Prefer));
        for (host, port) in &hosts {
            config.host(host).port(*port);
        }
        let shown: Vec<String> = hosts.iter().map(|(host, port)| format!("{host}:{port}")).collect();
        let server = format!("{}/{database}", shown.join(","));
        let chosen =
            CONNECTION.iter().chain(tls::NAMES).chain(&["queryTimeout"]).map(|name| options.get(name));
        let identity = XxHash3_128::oneshot(format!("{server} {:?}", chosen.collect::<Vec<_>>()).as_bytes());
        Ok(Self {
            config,
            tls,
            server,
            identity,
            search_path: options.get("currentSchema").map(Into::into),
            zone: context.zone,
            connect_timeout: for_each_host.saturating_mul(hosts.len() as u32),
            query_timeout: timeout(&options, "queryTimeout")?.unwrap_or(QUERY_TIMEOUT),
        })
    }

    /// Passes over the hosts that are read-only.
    pub fn for_writing(mut self) -> Self {
        self.config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        self
    }
}

/// A bare number is seconds, and 0 is no limit, as in JDBC.
fn timeout(options: &Options, name: &str) -> Result<Option<Duration>> {
    const A_YEAR: Duration = Duration::from_secs(365 * 86_400);
    options.parsed(name, "seconds, or a length of time such as `2 minutes`", |text| {
        let given = text.parse().map(Duration::from_secs).or_else(|_| duration::parse(text)).ok()?;
        Some(if given.is_zero() { A_YEAR } else { given.min(A_YEAR) })
    })
}
