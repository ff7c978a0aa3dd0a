//! The connection and the open transaction of a query's sinks in one database.
//!
//! They share one transaction. Apart, a sink would wait for ever on another's locks, or miss the rows
//! that its foreign keys refer to. Together, a batch also appears in all their tables at once.

use std::{
    collections::BTreeMap,
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use wasmill_connectors::RunContext;
use wasmill_model::{Error, ErrorKind, Result};

use super::load::{Job, Load, Phase, Run};
use crate::{connection::Connection, settings::Settings};

/// Before each further try. The first is for a connection that was closed while it was idle.
const BACK_OFFS: [Duration; 6] = [
    Duration::ZERO,
    Duration::from_millis(200),
    Duration::from_secs(1),
    Duration::from_secs(3),
    Duration::from_secs(8),
    Duration::from_secs(18),
];
/// How long a driver that has stalled can hold its locks. Losing the transaction only costs a resend.
const IDLE_LIMIT: &str = "60s";

pub(super) struct Session {
    settings: Arc<Settings>,
    context: RunContext,
    connection: Option<Connection>,
    /// The batch's work so far.
    jobs: Vec<Job>,
    /// How many of the jobs the open transaction holds. With none, no transaction is open.
    sent: usize,
}

impl Session {
    pub fn shared(settings: &Arc<Settings>, context: &RunContext) -> Arc<Mutex<Self>> {
        static SESSIONS: Mutex<BTreeMap<String, Weak<Mutex<Session>>>> = Mutex::new(BTreeMap::new());

        let key = format!("{} {} {}", context.query_id, context.attempt, settings.identity);
        let mut sessions = SESSIONS.lock();
        sessions.retain(|_, session| session.strong_count() > 0);
        sessions.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (settings, context) = (settings.clone(), context.clone());
            let session =
                Arc::new(Mutex::new(Self { settings, context, connection: None, jobs: Vec::new(), sent: 0 }));
            sessions.insert(key, Arc::downgrade(&session));
            session
        })
    }

    /// Creates what a sink needs, and checks that its statements can run.
    pub fn prepare(&mut self, run: &Run, load: &Load) -> Result<()> {
        let connection = self.connect()?;
        // An earlier run may have stalled with a transaction open. If this role may not end that,
        // the idle limit does.
        drop(connection.query(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity \
             WHERE datname = current_database() AND usename = session_user \
             AND starts_with(application_name, $1) AND application_name COLLATE \"C\" < $2",
            &[&self.label_prefix(), &self.label()],
        ));
        self.begin(&connection)?;
        load.prepare(&connection, run).map_err(|error| error.context(format!("table {}", load.table)))?;
        connection.execute("COMMIT")?;
        self.connection = Some(connection);
        Ok(())
    }

    /// Adds a job to the open transaction.
    pub fn send(&mut self, job: Job) -> Result<()> {
        self.jobs.push(job);
        self.persevere(Phase::Sealing)
    }

    /// Commits the jobs that were sent, or one that an earlier run left.
    pub fn commit(&mut self, recovered: Option<Job>) -> Result<()> {
        self.jobs.extend(recovered);
        if !self.jobs.is_empty() {
            self.persevere(Phase::Publishing)?;
        }
        (self.jobs, self.sent) = (Vec::new(), 0);
        Ok(())
    }

    fn persevere(&mut self, phase: Phase) -> Result<()> {
        let mut back_offs = BACK_OFFS.into_iter();
        loop {
            let (error, gave_up) = match self.connect() {
                Err(error) => (error, false),
                Ok(connection) => match self.advance(&connection, phase) {
                    Err(error) => (error, connection.gave_up()),
                    Ok(()) => {
                        self.connection = Some(connection);
                        return Ok(());
                    }
                },
            };
            self.sent = 0;
            match back_offs.next().filter(|_| error.kind == ErrorKind::Unavailable && !gave_up) {
                None => return Err(error),
                Some(Duration::ZERO) => {}
                Some(pause) => {
                    (self.context.warn)(format!("{error}; trying again"));
                    self.context.signal.sleep(pause)?;
                }
            }
        }
    }

    fn advance(&mut self, connection: &Connection, phase: Phase) -> Result<()> {
        let blame = |error: Error| error.context(format!("PostgreSQL at {}", self.settings.server));
        if self.sent == 0 {
            self.begin(connection).map_err(blame)?;
        }
        for job in &self.jobs[self.sent..] {
            job.apply(connection, phase)?;
        }
        self.sent = self.jobs.len();
        if phase == Phase::Publishing { connection.execute("COMMIT").map_err(blame) } else { Ok(()) }
    }

    fn connect(&mut self) -> Result<Connection> {
        self.connection
            .take()
            .map_or_else(|| Connection::open(&self.settings, self.context.signal.clone()), Ok)
    }

    fn begin(&self, connection: &Connection) -> Result<()> {
        let settings =
            [("application_name", &*self.label()), ("idle_in_transaction_session_timeout", IDLE_LIMIT)];
        // At this level each statement sees what was committed while the one before waited for its lock.
        connection.begin("ISOLATION LEVEL READ COMMITTED", &settings)?;
        // A commit that a crash of the server undid would never be sent again.
        connection.execute(
            "SELECT set_config('synchronous_commit', 'local', true) \
             WHERE current_setting('synchronous_commit') = 'off'",
        )
    }

    fn label_prefix(&self) -> String {
        format!("wasmill {} ", self.context.query_id)
    }

    /// The name of this run's transactions. Those of earlier runs sort before it.
    fn label(&self) -> String {
        format!("{}{:010}", self.label_prefix(), self.context.epoch)
    }
}
