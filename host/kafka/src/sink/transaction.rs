//! Publishes a committed batch exactly once.
//!
//! One transaction holds the batch's records and a marker: the batch's id, as the offset of a consumer
//! group that nothing else uses. Whoever is unsure of a batch first takes over the transactional id,
//! which settles any open transaction and fences its producer, and then reads the marker.
//!
//! Kafka forgets a group's offsets after a week, so a receipt is then left in the checkpoint too.

use std::{
    path::PathBuf,
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::Consumer as _,
    error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code},
    producer::{Producer as _, ThreadedProducer},
};
use serde::{Deserialize, Serialize};
use wasmill_connectors::staging::read_frames;
use wasmill_model::{Error, ErrorKind, Result};
use wasmill_storage::{Store, envelope::Format};

use super::{producer::Producer, stage::FRAME};
use crate::client::{Consumer, Link, Listener, Setback, hear};

const RECEIPT: Format = Format { kind: "kafka-receipt", version: 1 };
/// A whole batch is sent within it, and Kafka by default allows 15 minutes.
const TRANSACTION_TIMEOUT_MS: &str = "600000";
const CALL_TIMEOUT: Duration = Duration::from_secs(8);
/// A call that takes this long has ignored its timeout.
const CALL_LIMIT: Duration = Duration::from_secs(10);

type Call = dyn Fn(&ThreadedProducer<Listener>, Duration) -> KafkaResult<()> + Send + Sync;

/// The sink's part of a commit entry.
#[derive(Serialize, Deserialize)]
pub(super) struct Staged {
    #[serde(flatten)]
    pub first: Part,
    /// On a cluster, each writer stages a file of its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub more: Vec<Part>,
    /// The marker is kept under its first partition.
    pub topic: String,
    /// Both the transactional id and the marker's group.
    pub id: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    pub file: String,
    pub size: u64,
}

impl Staged {
    pub fn parts(&self) -> impl Iterator<Item = &Part> {
        std::iter::once(&self.first).chain(&self.more)
    }

    pub fn receipt(&self) -> String {
        format!("{}.sent", self.first.file)
    }

    fn marker(&self, offset: Offset) -> KafkaResult<TopicPartitionList> {
        let mut marker = TopicPartitionList::with_capacity(1);
        marker.add_partition_offset(&self.topic, 0, offset).map(|()| marker)
    }
}

pub(super) struct Transactor {
    pub link: Arc<Link>,
    pub store: Arc<dyn Store>,
    pub folder: PathBuf,
    pub session: Option<Session>,
}

pub(super) struct Session {
    id: String,
    producer: Arc<Producer>,
    markers: Consumer,
}

impl Transactor {
    /// `is_ours` if this run staged the batch. Then no one else can have sent it without fencing our session.
    pub fn publish(&mut self, batch_id: u64, staged: &Staged, is_ours: bool) -> Result<()> {
        let receipt = self.folder.join(staged.receipt());
        if is_ours || self.store.stat(&receipt)?.is_none() {
            let (link, mut may_be_sent) = (self.link.clone(), !is_ours);
            link.persist(|_| {
                let session = self.session.take().filter(|session| session.id == staged.id);
                may_be_sent |= session.is_none();
                let session =
                    session.map_or_else(|| Session::open(&link, &staged.id), Ok).map_err(setback)?;
                if !(may_be_sent && session.has_sent(batch_id, staged)?) {
                    let read = |each: &mut dyn FnMut(_) -> _| {
                        staged.parts().try_for_each(|part| {
                            read_frames(&*self.store, &self.folder.join(&part.file), FRAME, part.size, each)
                        })
                    };
                    session.send(batch_id, staged, read).map_err(setback)?;
                }
                self.session = Some(session);
                Ok(())
            })?;
            self.store.create(&receipt, &RECEIPT.seal(&[]))?;
        }
        staged.parts().try_for_each(|part| self.store.delete(&self.folder.join(&part.file)))
    }
}

/// What a new session may get past.
fn setback(error: Error) -> Setback {
    if error.kind == ErrorKind::Unavailable { Setback::Passing(error.message) } else { Setback::Final(error) }
}

impl Session {
    pub fn open(link: &Arc<Link>, id: &str) -> Result<Self> {
        let mut config = Producer::config(link);
        config.set("transactional.id", id).set("enable.idempotence", "true");
        if config.get("transaction.timeout.ms").is_none() {
            config.set("transaction.timeout.ms", TRANSACTION_TIMEOUT_MS);
        }
        let mut reading = link.settings.config(&[("enable.auto.commit", "false")]);
        // With this level, a marker that is still being committed is waited for.
        reading.set("group.id", id).set("isolation.level", "read_committed");
        let session = Self {
            id: id.into(),
            producer: Producer::connect(link, &config)?.into(),
            markers: link.connect(&reading)?,
        };
        session.call(Arc::new(|client, timeout| client.init_transactions(timeout)))?;
        Ok(session)
    }

    /// When a broker dies under `send_offsets_to_transaction`, librdkafka 2.16 may never return from it. So a call
    /// has a thread that can be left behind, with a producer that the next session fences.
    fn call_once(&self, call: Arc<Call>) -> Result<KafkaResult<()>> {
        let (producer, (done, outcome)) = (self.producer.clone(), mpsc::channel());
        let work = move || {
            let outcome = call(&producer.client, CALL_TIMEOUT);
            drop(producer);
            drop(done.send(outcome));
        };
        std::thread::Builder::new().name("wasmill-kafka".into()).spawn(work).map_err(Error::unavailable)?;
        let hung = |_| Error::unavailable(format!("the transaction of `{}` got no answer", self.id));
        outcome.recv_timeout(CALL_LIMIT).map_err(hung)
    }

    /// Repeats a call for as long as librdkafka says that it may be.
    fn call(&self, call: Arc<Call>) -> Result<()> {
        self.producer.link.persist(|_| match self.call_once(call.clone())? {
            Ok(()) => Ok(()),
            Err(KafkaError::Transaction(error)) if !error.is_retriable() => {
                let (kind, advice) = match error.code() {
                    Code::TransactionalIdAuthorizationFailed | Code::GroupAuthorizationFailed => (
                        ErrorKind::Invalid,
                        "; grant access to that transactional id and group, or set `kafka.transactional.id`",
                    ),
                    Code::InvalidTransactionTimeout => {
                        (ErrorKind::Invalid, "; lower `kafka.transaction.timeout.ms`")
                    }
                    _ => (ErrorKind::Unavailable, ""),
                };
                Err(Error::new(kind, format!("the transaction of `{}` failed: {error}{advice}", self.id))
                    .into())
            }
            Err(error) => Err(error.into()),
        })
    }

    fn has_sent(&self, batch_id: u64, staged: &Staged) -> Result<bool> {
        self.producer.link.persist(|timeout| {
            hear(&self.markers);
            let markers = self.markers.committed_offsets(staged.marker(Offset::Invalid)?, timeout)?;
            let marker = &markers.elements()[0];
            marker.error()?;
            Ok(matches!(marker.offset(), Offset::Offset(next) if next as u64 > batch_id))
        })
    }

    fn send(
        &self,
        batch_id: u64,
        staged: &Staged,
        read: impl FnOnce(&mut dyn FnMut(arrow::array::RecordBatch) -> Result<()>) -> Result<()>,
    ) -> Result<()> {
        let (client, ledger) = (&self.producer.client, Arc::default());
        let marker = staged.marker(Offset::Offset(batch_id as i64 + 1)).map_err(Error::bug)?;
        let group = self.markers.group_metadata().ok_or_else(|| Error::bug("no group"))?;
        hear(&self.markers);
        self.call(Arc::new(|client, _| client.begin_transaction()))?;
        let mark: Arc<Call> =
            Arc::new(move |client, timeout| client.send_offsets_to_transaction(&marker, &group, timeout));
        let sent = read(&mut |shaped| self.producer.send(&shaped, &ledger))
            .and_then(|()| self.call(mark))
            .and_then(|()| self.producer.settle(&ledger));
        if sent.is_err() {
            // An open transaction holds up the topic's readers. If this fails, the next session ends it.
            drop(self.call_once(Arc::new(|client, timeout| client.abort_transaction(timeout / 4))));
            return sent;
        }
        // The commit starts with a flush, which naps for 100 ms if the last report is still being handled.
        let since = Instant::now();
        while client.in_flight_count() > 0 && since.elapsed() < Duration::from_millis(10) {
            std::thread::yield_now();
        }
        self.call(Arc::new(|client, timeout| client.commit_transaction(timeout)))
    }
}
