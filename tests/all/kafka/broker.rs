//! The broker, and the plain clients with which tests fill and read its topics.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    sync::LazyLock,
    time::Duration,
};

use futures::executor::block_on;
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    error::KafkaError,
    message::OwnedMessage,
    producer::{BaseProducer, BaseRecord, Producer},
};

use crate::support::{checkout, eventually};

pub const PATIENCE: Duration = Duration::from_secs(120);
const TRY: Duration = Duration::from_secs(2);

static KAFKA: LazyLock<RwLock<Kafka>> = LazyLock::new(|| Kafka::start().into());

pub struct Kafka {
    /// It ends the broker when its input closes, as that does when this process ends.
    script: Mutex<Child>,
    ports: [u16; 3],
    folder: PathBuf,
}

impl Kafka {
    pub fn shared() -> RwLockReadGuard<'static, Self> {
        KAFKA.read()
    }

    /// For a test that kills it.
    pub fn alone() -> RwLockWriteGuard<'static, Self> {
        KAFKA.write()
    }

    fn start() -> Self {
        // Below the range from which the kernel gives out ports, so that none is taken during a restart.
        let mut free = (rand::random_range(10_000..30_000)..)
            .filter(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
        let ports = [(); 3].map(|()| free.next().unwrap());
        let folder = tempfile::tempdir_in(Path::new(env!("CARGO_TARGET_TMPDIR"))).unwrap().keep();
        let mut script = Command::new(checkout().join("tests/kafka/broker.sh"));
        script
            .arg(&folder)
            .args(ports.map(|port| port.to_string()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let kafka = Self { script: script.spawn().unwrap().into(), ports, folder };
        kafka.wait_until_ready();
        kafka
    }

    fn wait_until_ready(&self) {
        let mut line = String::new();
        BufReader::new(self.script.lock().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        assert_eq!(line, "started\n", "see {}", self.folder.display());
        let client: BaseConsumer = self.config().create().unwrap();
        eventually(&format!("the broker in {}", self.folder.display()), || {
            let metadata = client.fetch_metadata(None, TRY).ok()?;
            let mut partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
            (!metadata.brokers().is_empty() && partitions.all(|partition| partition.leader() == 1))
                .then_some(())
        });
    }

    pub fn kill_and_restart(&self) {
        self.script.lock().stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        self.wait_until_ready();
    }

    pub fn servers(&self) -> String {
        format!("127.0.0.1:{}", self.ports[0])
    }

    /// The listener with TLS and SASL, and its certificate.
    pub fn secured(&self) -> (String, PathBuf) {
        (format!("127.0.0.1:{}", self.ports[1]), self.folder.join("ca.pem"))
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.servers()).set("reconnect.backoff.max.ms", "500");
        config
    }

    fn admin(&self) -> (AdminClient<DefaultClientContext>, AdminOptions) {
        let options =
            AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE / 2));
        (self.config().create().unwrap(), options)
    }

    pub fn create(&self, topic: &str, partitions: i32) {
        self.create_with(topic, partitions, &[]);
    }

    pub fn create_with(&self, topic: &str, partitions: i32, settings: &[(&str, &str)]) {
        let new = NewTopic {
            config: settings.into(),
            ..NewTopic::new(topic, partitions, TopicReplication::Fixed(1))
        };
        let (admin, options) = self.admin();
        block_on(admin.create_topics([&new], &options)).unwrap().remove(0).unwrap();
        self.wait_for_leaders(topic, partitions);
    }

    pub fn grow(&self, topic: &str, partitions: i32) {
        let (admin, options) = self.admin();
        let new = NewPartitions::new(topic, partitions as usize);
        block_on(admin.create_partitions([&new], &options)).unwrap().remove(0).unwrap();
        self.wait_for_leaders(topic, partitions);
    }

    /// With a new client each time, because one remembers for a while that a topic was missing.
    fn wait_for_leaders(&self, topic: &str, partitions: i32) {
        eventually("the new partitions", || {
            let client: BaseConsumer = self.config().create().unwrap();
            let is_known = client.fetch_metadata(Some(topic), TRY).ok()?.topics()[0].partitions().len()
                == partitions as usize;
            (is_known && (0..partitions).all(|it| client.fetch_watermarks(topic, it, TRY).is_ok()))
                .then_some(())
        });
    }

    pub fn delete(&self, topic: &str) {
        let (admin, options) = self.admin();
        block_on(admin.delete_topics(&[topic], &options)).unwrap().remove(0).unwrap();
        eventually("the topic's end", || {
            admin.inner().fetch_metadata(Some(topic), TRY).ok()?.topics()[0].error().map(drop)
        });
    }

    /// Does to the first partition what retention would.
    pub fn expire(&self, topic: &str, before: i64) {
        let ((admin, options), mut list) = (self.admin(), TopicPartitionList::new());
        list.add_partition_offset(topic, 0, Offset::Offset(before)).unwrap();
        block_on(admin.delete_records(&list, &options)).unwrap().elements()[0].error().unwrap();
    }

    pub fn producer(&self, settings: &[(&str, &str)]) -> BaseProducer {
        let mut config = self.config();
        for (name, value) in [("enable.idempotence", "true")].iter().chain(settings) {
            config.set(*name, *value);
        }
        config.create().unwrap()
    }

    pub fn send_all<'a>(&self, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
        send_with(&self.producer(&[]), records);
    }

    pub fn send(&self, topic: &str, partition: i32, values: &[impl AsRef<[u8]>]) {
        self.send_all(values.iter().map(|value| record(topic, partition, value)));
    }

    /// What a read_committed consumer finds, partition by partition.
    pub fn read(&self, topic: &str) -> Vec<OwnedMessage> {
        let mut config = self.config();
        config
            .set("group.id", "tests")
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed");
        let consumer: BaseConsumer =
            config.set("enable.partition.eof", "true").set("fetch.wait.max.ms", "10").create().unwrap();
        let mut open = consumer.fetch_metadata(Some(topic), PATIENCE).unwrap().topics()[0].partitions().len();
        let (mut list, mut records) = (TopicPartitionList::new(), Vec::new());
        (0..open as i32).for_each(|it| list.add_partition_offset(topic, it, Offset::Offset(0)).unwrap());
        consumer.assign(&list).unwrap();
        let mut has_ended = vec![false; open];
        while open > 0 {
            match eventually("a record", || consumer.poll(TRY)) {
                Ok(message) => records.push(message.detach()),
                Err(KafkaError::PartitionEOF(at)) => {
                    open -= usize::from(!std::mem::replace(&mut has_ended[at as usize], true))
                }
                Err(error) => eprintln!("reading {topic}: {error}"),
            }
        }
        records.sort_by_key(Message::partition);
        records
    }

    /// The values, once there are at least so many: a transaction shows a moment after its commit.
    pub fn values(&self, topic: &str, least: usize) -> Vec<String> {
        let records =
            eventually("the records", || Some(self.read(topic)).filter(|records| records.len() >= least));
        records
            .iter()
            .map(|record| String::from_utf8_lossy(record.payload().unwrap_or(b"null")).into())
            .collect()
    }
}

pub fn record<'a>(
    topic: &'a str,
    partition: i32,
    value: &'a (impl AsRef<[u8]> + ?Sized),
) -> BaseRecord<'a, [u8], [u8]> {
    BaseRecord::to(topic).partition(partition).payload(value.as_ref())
}

pub fn send_with<'a>(producer: &BaseProducer, records: impl IntoIterator<Item = BaseRecord<'a, [u8], [u8]>>) {
    records.into_iter().for_each(|record| producer.send(record).map_err(|(error, _)| error).unwrap());
    producer.flush(PATIENCE).unwrap();
}
