//! What every client shares: hearing librdkafka's errors, and waiting for a cluster that is out of reach.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    ClientConfig, ClientContext,
    config::{FromClientConfigAndContext, RDKafkaLogLevel},
    consumer::{BaseConsumer, ConsumerContext},
    error::{KafkaError, RDKafkaErrorCode as Code},
    metadata::MetadataTopic,
};
use wasmill_connectors::RunContext;
use wasmill_model::{Error, Result, signal::Signal};

use crate::settings::Settings;

/// A cluster that has never answered is more likely misnamed than down.
const FIRST_CONTACT: Duration = Duration::from_secs(30);
/// How long a query that is stopping still waits.
const GRACE: Duration = Duration::from_secs(10);
const QUIET: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) type Consumer = BaseConsumer<Listener>;

/// A call that fails says only that it timed out. The reason comes here.
#[derive(Clone, Default)]
pub(crate) struct Listener(Arc<Mutex<Option<(Code, String)>>>);

impl ClientContext for Listener {
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        tracing::debug!("librdkafka: {facility}: {message}");
    }

    fn error(&self, error: KafkaError, reason: &str) {
        let code = error.rdkafka_error_code();
        if let Some(code) = code.filter(|code| !matches!(code, Code::AllBrokersDown | Code::PartitionEOF)) {
            *self.0.lock() = Some((code, reason.into()));
        }
    }
}

impl ConsumerContext for Listener {}

/// A consumer's errors and logs queue up until it is polled. Its records come through other queues.
pub(crate) fn hear(consumer: &Consumer) {
    // A log line ends a poll just as an empty queue does.
    for _ in 0..32 {
        consumer.poll(Duration::ZERO);
    }
}

/// Why a try failed.
pub(crate) enum Setback {
    Passing(String),
    Final(Error),
}

impl From<KafkaError> for Setback {
    fn from(error: KafkaError) -> Self {
        match error.rdkafka_error_code() {
            Some(Code::TopicAuthorizationFailed | Code::GroupAuthorizationFailed) => {
                Self::Final(Error::unavailable(format!("{error}; have Kafka's administrator grant access")))
            }
            _ => Self::Passing(error.to_string()),
        }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// A topic's number of partitions, or `None` if there is no such topic.
pub(crate) fn partitions_of(topic: &MetadataTopic) -> Result<Option<i32>, Setback> {
    match topic.error().map(Code::from) {
        None => Ok(Some(topic.partitions().len() as i32)),
        Some(Code::UnknownTopicOrPartition) => Ok(None),
        Some(code) => Err(match KafkaError::MetadataFetch(code).into() {
            Setback::Final(error) => Setback::Final(error.context(format!("topic `{}`", topic.name()))),
            passing => passing,
        }),
    }
}

/// One connector's way to its cluster.
pub(crate) struct Link {
    pub settings: Settings,
    pub signal: Arc<Signal>,
    pub warn: Arc<dyn Fn(String) + Send + Sync>,
    listener: Listener,
    has_answered: AtomicBool,
    is_closed: AtomicBool,
}

impl Link {
    pub fn new(settings: &Settings, context: &RunContext) -> Arc<Self> {
        Arc::new(Self {
            settings: settings.clone(),
            signal: context.signal.clone(),
            warn: context.warn.clone(),
            listener: Listener::default(),
            has_answered: false.into(),
            is_closed: false.into(),
        })
    }

    pub fn connect<C: FromClientConfigAndContext<Listener>>(&self, config: &ClientConfig) -> Result<C> {
        config.create_with_context(self.listener.clone()).map_err(|error| {
            Error::invalid(format!(
                "the Kafka client cannot be made ({error}); correct the `kafka.*` options"
            ))
        })
    }

    /// Ends every wait.
    pub fn close(&self) {
        self.is_closed.store(true, Relaxed);
    }

    /// Fails once a wait that has got nowhere since `since` should end.
    pub fn endure(&self, since: Instant, what: impl FnOnce() -> String) -> Result<()> {
        self.signal.check()?;
        let waited = since.elapsed();
        if self.is_closed.load(Relaxed) || (self.signal.is_stopping() && waited > GRACE) {
            return Err(Error::stopped());
        }
        let is_new = !self.has_answered.load(Relaxed);
        let is_refused = matches!(*self.listener.0.lock(), Some((Code::Authentication | Code::SSL, _)));
        let limit = if is_new { self.settings.patience.min(FIRST_CONTACT) } else { self.settings.patience };
        if waited < limit && !(is_new && is_refused) {
            return Ok(());
        }
        let advice = match is_refused {
            true => "check `kafka.security.protocol`, the login and the certificates",
            false => "check the brokers, `kafka.bootstrap.servers` and `kafka.security.protocol`",
        };
        Err(Error::unavailable(format!("{}; {advice}", self.describe(&what()))))
    }

    fn describe(&self, what: &str) -> String {
        let reason = self.listener.0.lock().as_ref().map(|(_, reason)| format!(" ({reason})"));
        format!("Kafka at {}: {what}{}", self.settings.servers(), reason.unwrap_or_default())
    }

    /// Tries until it works, with a longer timeout each time. An outage is warned of once.
    pub fn persist<T>(&self, mut attempt: impl FnMut(Duration) -> Result<T, Setback>) -> Result<T> {
        let (since, mut timeout, mut has_warned) = (Instant::now(), Duration::from_secs(1), false);
        loop {
            let setback = match attempt(timeout) {
                Ok(value) => {
                    self.has_answered.store(true, Relaxed);
                    *self.listener.0.lock() = None;
                    return Ok(value);
                }
                Err(Setback::Final(error)) => return Err(error),
                Err(Setback::Passing(setback)) => setback,
            };
            self.endure(since, || setback.clone())?;
            if since.elapsed() > QUIET && !std::mem::replace(&mut has_warned, true) {
                (self.warn)(format!("{}; trying again", self.describe(&setback)));
            }
            std::thread::sleep(PAUSE);
            timeout = (2 * timeout).min(GRACE / 2);
        }
    }
}
