//! Sends records, and waits for the brokers to acknowledge them.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use arrow::array::{Array, RecordBatch};
use parking_lot::{Condvar, Mutex};
use rdkafka::{
    ClientConfig, Message,
    error::{KafkaError, RDKafkaErrorCode as Code},
    message::{Header, OwnedHeaders},
    producer::{BaseRecord, DeliveryResult, Producer as _, ProducerContext, ThreadedProducer},
};
use wasmill_model::{Error, ErrorKind, Result};

use super::records::{Records, bytes};
use crate::{
    check_topic,
    client::{Link, Listener, Setback, partitions_of},
};

const MAX_RECORD_BYTES: usize = 1 << 20;
/// The most that the protocol adds to a record, and to each of its headers.
const RECORD_OVERHEAD: usize = 128;
const HEADER_OVERHEAD: usize = 10;
/// With no linger, librdkafka makes a request of each record that it is handed, and Java's client does
/// not. So it is told to linger this long, and [`Producer::dispatch`] cuts that short.
const GATHER_MILLIS: i32 = 2;
const TICK: Duration = Duration::from_millis(100);

/// The records that one writer, or one transaction, is still waiting for.
#[derive(Default)]
pub(crate) struct Ledger {
    state: Mutex<Outstanding>,
    settled: Condvar,
}

#[derive(Default)]
struct Outstanding {
    count: usize,
    failure: Option<Error>,
}

impl ProducerContext for Listener {
    type DeliveryOpaque = Arc<Ledger>;

    fn delivery(&self, result: &DeliveryResult<'_>, ledger: Arc<Ledger>) {
        let mut state = ledger.state.lock();
        state.count -= 1;
        if let Err((error, message)) = result {
            state.failure.get_or_insert_with(|| refusal(error, message.topic()));
        }
        if state.count == 0 || result.is_err() {
            ledger.settled.notify_all();
        }
    }
}

fn refusal(error: &KafkaError, topic: &str) -> Error {
    let (kind, advice) = match error.rdkafka_error_code() {
        Some(Code::MessageSizeTooLarge) => {
            (ErrorKind::Data, "raise the topic's `max.message.bytes`, or lower `kafka.batch.size`")
        }
        Some(Code::InvalidRecord) => (ErrorKind::Data, "if the topic is compacted, every record needs a key"),
        Some(Code::TopicAuthorizationFailed) => (ErrorKind::Data, "have Kafka's administrator grant access"),
        _ => (ErrorKind::Unavailable, "check the brokers"),
    };
    Error::new(kind, format!("topic {topic} did not take a record ({error}); {advice}"))
}

pub(super) struct Producer {
    pub link: Arc<Link>,
    pub client: ThreadedProducer<Listener>,
    /// How many partitions each topic was last seen to have.
    topics: Mutex<HashMap<String, i32>>,
    gathers: bool,
    has_gathered: AtomicBool,
}

/// Whether records are to leave as soon as their step has ended.
fn is_prompt(link: &Link) -> bool {
    link.settings.get("linger.ms").is_none_or(|millis| millis.parse() == Ok(0.0))
}

impl Producer {
    pub fn config(link: &Link) -> ClientConfig {
        // As in Java, a setting that rules idempotence out turns it off.
        let settings = &link.settings;
        let in_flight =
            settings.get("max.in.flight.requests.per.connection").and_then(|it| it.parse::<u32>().ok());
        let is_idempotent = matches!(settings.get("acks"), None | Some("all" | "-1"))
            && settings.get("retries") != Some("0")
            && in_flight.is_none_or(|requests| requests <= 5);
        let mut config = settings.config(&[
            ("enable.idempotence", &is_idempotent.to_string()),
            // Java's hash, so that a key goes to the partition that Spark would send it to.
            ("partitioner", "murmur2_random"),
            ("message.max.bytes", &MAX_RECORD_BYTES.to_string()),
            ("queue.buffering.max.kbytes", "65536"),
        ]);
        if is_prompt(link) {
            config.set("linger.ms", GATHER_MILLIS.to_string());
        }
        config
    }

    pub fn connect(link: &Arc<Link>, config: &ClientConfig) -> Result<Self> {
        Ok(Self {
            link: link.clone(),
            client: link.connect(config)?,
            topics: Mutex::default(),
            gathers: is_prompt(link),
            has_gathered: false.into(),
        })
    }

    /// Makes sure that a partition exists. Asking creates a topic, if the brokers do that.
    pub fn require(&self, topic: &str, partition: i32) -> Result<()> {
        let mut topics = self.topics.lock();
        if topics.get(topic).is_some_and(|count| (0..*count).contains(&partition)) {
            return Ok(());
        }
        check_topic(topic).map_err(|error| error.with_kind(ErrorKind::Data))?;
        let count = self.link.persist(|timeout| {
            let metadata = self.client.client().fetch_metadata(Some(topic), timeout)?;
            let count = metadata.topics().first().map(partitions_of).transpose()?.flatten();
            count.ok_or_else(|| Setback::Passing(format!("there is no topic {topic}, so create it")))
        })?;
        topics.insert(topic.into(), count);
        if !(0..count).contains(&partition) {
            return Err(Error::data(format!(
                "a row has the `partition` {partition}, and topic {topic} has 0 to {}; give one of those, or NULL",
                count - 1
            )));
        }
        Ok(())
    }

    /// Refuses what Kafka would. A staged record is refused too late, because its batch is committed by then.
    pub fn check(&self, shaped: &RecordBatch) -> Result<()> {
        let records = Records::of(shaped)?;
        let limit = self
            .link
            .settings
            .get("message.max.bytes")
            .and_then(|it| it.parse().ok())
            .unwrap_or(MAX_RECORD_BYTES);
        let mut checked = None;
        for (row, (topic, partition)) in records.topics.iter().zip(records.partitions).enumerate() {
            let topic = topic
                .ok_or_else(|| Error::data("a row's `topic` is NULL; use coalesce, or the option `topic`"))?;
            if checked.replace((topic, partition)) != Some((topic, partition)) {
                self.require(topic, partition.unwrap_or(0))?;
            }
            let length = |bytes: Option<&[u8]>| bytes.map_or(0, <[u8]>::len);
            let mut size =
                RECORD_OVERHEAD + length(bytes(records.keys, row)) + length(bytes(records.values, row));
            for (name, value) in records.headers(row) {
                let name =
                    name.ok_or_else(|| Error::data("a header's `key` is NULL; filter such headers out"))?;
                size += HEADER_OVERHEAD + name.len() + length(value);
            }
            if size > limit {
                return Err(Error::data(format!(
                    "a record for topic {topic} takes {size} bytes, and the limit is {limit}; raise \
                     `kafka.max.request.size` and the topic's `max.message.bytes`"
                )));
            }
        }
        Ok(())
    }

    /// Hands the records to librdkafka, waiting while its queue is full.
    pub fn send(&self, shaped: &RecordBatch, ledger: &Arc<Ledger>) -> Result<()> {
        let records = Records::of(shaped)?;
        {
            let mut state = ledger.state.lock();
            state.failure.clone().map_or(Ok(()), Err)?;
            state.count += shaped.num_rows();
        }
        for row in 0..shaped.num_rows() {
            let headers = records.headers(row);
            let mut record = BaseRecord {
                topic: records.topics.value(row),
                partition: records.partitions.is_valid(row).then(|| records.partitions.value(row)),
                payload: bytes(records.values, row),
                key: bytes(records.keys, row),
                timestamp: None,
                headers: (headers.len() > 0).then(|| {
                    let all = OwnedHeaders::new_with_capacity(headers.len());
                    headers.fold(all, |all, (name, value)| {
                        all.insert(Header { key: name.unwrap_or_default(), value })
                    })
                }),
                delivery_opaque: ledger.clone(),
            };
            let mut since = None;
            while let Err((error, returned)) = self.client.send(record) {
                if error.rdkafka_error_code() != Some(Code::QueueFull) {
                    return Err(ledger
                        .state
                        .lock()
                        .failure
                        .get_or_insert(refusal(&error, returned.topic))
                        .clone());
                }
                self.link.endure(*since.get_or_insert_with(Instant::now), || {
                    "records are not being taken".into()
                })?;
                std::thread::sleep(Duration::from_millis(1));
                record = returned;
            }
        }
        self.has_gathered.store(true, Relaxed);
        Ok(())
    }

    /// Sends what has been gathered, and waits a moment for the acknowledgements. The rows that come
    /// meanwhile then go together too, where a broker that is behind would get ever more requests.
    #[allow(unsafe_code)]
    pub fn dispatch(&self) {
        if self.gathers && self.has_gathered.swap(false, Relaxed) {
            // SAFETY: the client outlives the call, which any thread may make. The crate's own `flush`
            // would compete with the producer's thread for its events, and then wait out its time.
            unsafe { rdkafka::bindings::rd_kafka_flush(self.client.client().native_ptr(), GATHER_MILLIS) };
        }
    }

    pub fn settle(&self, ledger: &Ledger) -> Result<()> {
        self.dispatch();
        let (mut state, mut since) = (ledger.state.lock(), Instant::now());
        while state.count > 0 && state.failure.is_none() {
            let before = state.count;
            ledger.settled.wait_for(&mut state, TICK);
            if state.count < before {
                since = Instant::now();
            }
            self.link.endure(since, || format!("{before} records have not been acknowledged"))?;
        }
        state.failure.clone().map_or(Ok(()), Err)
    }
}
