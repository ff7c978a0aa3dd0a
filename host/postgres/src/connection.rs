//! A blocking connection on which every wait has a limit, and PostgreSQL's errors as ours.

use std::{cell::Cell, error::Error as _, pin::pin, sync::Arc, time::Duration};

use tokio::{
    task::JoinHandle,
    time::{Instant, timeout},
};
use tokio_postgres::{
    Client, Row,
    error::SqlState,
    types::{FromSql, ToSql, Type},
};
use wasmill_cloud::{block_on, runtime};
use wasmill_model::{Error, ErrorKind, Result, Zone, signal::Signal};

use crate::settings::Settings;

/// How often a wait looks whether the query has been aborted.
const TICK: Duration = Duration::from_millis(100);
/// For saying goodbye, which nothing depends on.
const GRACE: Duration = Duration::from_secs(2);

pub(crate) struct Connection {
    pub client: Client,
    socket: Option<JoinHandle<()>>,
    settings: Arc<Settings>,
    signal: Arc<Signal>,
    gave_up: Cell<bool>,
}

impl Connection {
    pub fn open(settings: &Arc<Settings>, signal: Arc<Signal>) -> Result<Self> {
        let connect = settings.config.connect(settings.tls.clone());
        let connected = within(settings.connect_timeout, "connectTimeout", &signal, connect);
        let (client, socket) = connected
            .and_then(|connected| connected.map_err(translate))
            .map_err(|error| error.context(format!("cannot connect to PostgreSQL at {}", settings.server)))?;
        // The socket's error reaches whichever call is waiting.
        let socket = Some(runtime().spawn(async { drop(socket.await) }));
        Ok(Self { client, socket, settings: settings.clone(), signal, gave_up: false.into() })
    }

    pub fn wait<T>(&self, call: impl Future<Output = Result<T, tokio_postgres::Error>>) -> Result<T> {
        let answer = within(self.settings.query_timeout, "queryTimeout", &self.signal, call);
        if answer.is_err() {
            self.gave_up.set(true);
            // The server would otherwise go on working, and holding its locks.
            let (token, tls) = (self.client.cancel_token(), self.settings.tls.clone());
            drop(block_on(async { timeout(GRACE, token.cancel_query(tls)).await }));
        }
        answer?.map_err(translate)
    }

    /// Whether a wait ran out, rather than the server or the network failing.
    pub fn gave_up(&self) -> bool {
        self.gave_up.get()
    }

    /// One statement. Its parameters are of type `text`.
    pub fn query(&self, sql: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        let typed: Vec<_> = parameters.iter().map(|text| (text as &(dyn ToSql + Sync), Type::TEXT)).collect();
        self.wait(self.client.query_typed(sql, &typed))
    }

    pub fn query_one(&self, sql: &str, parameters: &[&str]) -> Result<Row> {
        self.query(sql, parameters)?.pop().ok_or_else(|| Error::data(format!("no row came from `{sql}`")))
    }

    pub fn execute(&self, sql: &str) -> Result<()> {
        self.query(sql, &[]).map(drop)
    }

    /// Starts a transaction. Settings last only as long, so that they cannot leak through a pooler.
    pub fn begin(&self, characteristics: &str, more: &[(&str, &str)]) -> Result<()> {
        let zone = match self.settings.zone {
            // A number is hours east of Greenwich, whereas `+05:30` would be read as west.
            Zone::Fixed(seconds) if seconds != 0 => (f64::from(seconds) / 3600.0).to_string(),
            named => named.to_string(),
        };
        let search_path = self.settings.search_path.as_deref().map(|path| ("search_path", path));
        let all = [("TimeZone", &*zone)].into_iter().chain(search_path).chain(more.iter().copied());
        let parameters: Vec<&str> = all.flat_map(|(name, value)| [name, value]).collect();
        let calls = (1..parameters.len()).step_by(2).map(|n| format!("set_config(${n}, ${}, true)", n + 1));
        self.execute(&format!("BEGIN {characteristics}"))?;
        self.query(&format!("SELECT {}", calls.collect::<Vec<_>>().join(", ")), &parameters).map(drop)
    }
}

/// The server rolls back whatever was not committed.
impl Drop for Connection {
    fn drop(&mut self) {
        let Some(mut socket) = self.socket.take() else { return };
        runtime().spawn(async move {
            if timeout(GRACE, &mut socket).await.is_err() {
                socket.abort();
            }
        });
    }
}

pub(crate) fn get<'a, T: FromSql<'a>>(row: &'a Row, column: usize) -> Result<T> {
    row.try_get(column).map_err(|error| translate(error).with_kind(ErrorKind::Data))
}

fn within<T>(limit: Duration, option: &str, signal: &Signal, call: impl Future<Output = T>) -> Result<T> {
    block_on(async {
        let (mut call, began) = (pin!(call), Instant::now());
        loop {
            if let Ok(answer) = timeout(TICK, &mut call).await {
                return Ok(answer);
            }
            signal.check()?;
            if began.elapsed() >= limit {
                return Err(Error::unavailable(format!(
                    "no answer within {limit:?}; see whether the server is busy or waits for a lock, or raise \
                     option `{option}`"
                )));
            }
        }
    })
}

fn translate(error: tokio_postgres::Error) -> Error {
    let Some(refusal) = error.as_db_error() else {
        let message = error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}"));
        // The client has no codes for these.
        let lasting = ["certificate verify failed", "does not support TLS", "invalid configuration"];
        let is_lasting = lasting.iter().any(|words| message.contains(words));
        return if is_lasting { Error::invalid(message) } else { Error::unavailable(message) };
    };
    let notes = [refusal.detail(), refusal.where_(), refusal.hint()].into_iter().flatten();
    let notes: String = notes.map(|note| format!(" ({:.500})", note.trim_end_matches('.'))).collect();
    let code = refusal.code();
    Error::new(kind_of(code), format!("{:.500}{notes} [SQLSTATE {}]", refusal.message(), code.code()))
}

/// Whether the server refused with this code.
pub(crate) fn has_code(error: &Error, code: &SqlState) -> bool {
    error.message.ends_with(&format!("[SQLSTATE {}]", code.code()))
}

fn kind_of(code: &SqlState) -> ErrorKind {
    match code.code().get(..2) {
        _ if *code == SqlState::LOCK_NOT_AVAILABLE => ErrorKind::Unavailable,
        // The connection, a transaction's state, a deadlock, resources, a shutdown, I/O.
        Some("08" | "25" | "40" | "53" | "57" | "58" | "XX") => ErrorKind::Unavailable,
        // A missing feature, a login, a database, a schema, a name or a privilege.
        Some("0A" | "28" | "3D" | "3F" | "42") => ErrorKind::Invalid,
        _ => ErrorKind::Data,
    }
}
