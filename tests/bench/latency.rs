//! The Kafka clients of latency.py: the load with its measuring consumer, and the bare relay.
//!
//! Rows are numbered from 0, and go round the accounts. An output record has the `id` of the newest row
//! that it reflects, and so answers for that account's rows up to it. A row's latency runs from when it was
//! due to be sent until that record arrives, so a generator that falls behind hides nothing.

use std::{
    error::Error,
    thread::sleep,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use rdkafka::{
    ClientConfig, Message, Offset, TopicPartitionList,
    admin::{AdminClient, AdminOptions, NewTopic, TopicReplication},
    client::DefaultClientContext,
    consumer::{BaseConsumer, Consumer},
    producer::{BaseRecord, DefaultProducerContext, ThreadedProducer},
};
use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
type Producer = ThreadedProducer<DefaultProducerContext>;

const USAGE: &str =
    "usage: latency SETTINGS_JSON INPUT OUTPUT (create | relay | measure RATE WARM_UP SECONDS)";
const ACCOUNTS: usize = 100;
const PARTITIONS: i32 = 2;
const START_UP: Duration = Duration::from_secs(120);
/// Rows that have not come this long after the last was due are missing.
const DRAIN: Duration = Duration::from_secs(8);

struct Bench {
    config: ClientConfig,
    input: String,
    output: String,
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [settings, input, output, command @ ..] = &arguments[..] else { return Err(USAGE.into()) };
    let settings: std::collections::HashMap<String, String> = serde_json::from_str(settings)?;
    let bench =
        Bench { config: settings.into_iter().collect(), input: input.clone(), output: output.clone() };
    match command {
        [name] if name == "create" => bench.create(),
        [name] if name == "relay" => bench.relay(),
        [name, rate, warm_up, seconds] if name == "measure" => {
            bench.measure(rate.parse()?, warm_up.parse()?, seconds.parse()?)
        }
        _ => Err(USAGE.into()),
    }
}

impl Bench {
    fn create(&self) -> Result<()> {
        let admin: AdminClient<DefaultClientContext> = self.config.create()?;
        let topics = [&self.input, &self.output]
            .map(|name| NewTopic::new(name, PARTITIONS, TopicReplication::Fixed(1)));
        let options = AdminOptions::new().request_timeout(Some(START_UP));
        for created in futures::executor::block_on(admin.create_topics(&topics, &options))? {
            created.map_err(|(topic, code)| format!("{topic}: {code}"))?;
        }
        Ok(())
    }

    fn consumer(&self, topic: &str) -> Result<BaseConsumer> {
        let consumer: BaseConsumer =
            self.config.clone().set("group.id", "bench").set("enable.auto.commit", "false").create()?;
        let mut partitions = TopicPartitionList::new();
        (0..PARTITIONS)
            .try_for_each(|partition| partitions.add_partition_offset(topic, partition, Offset::Offset(0)))?;
        consumer.assign(&partitions)?;
        Ok(consumer)
    }

    fn relay(&self) -> Result<()> {
        let (consumer, producer) = (self.consumer(&self.input)?, self.config.create::<Producer>()?);
        for message in consumer.iter().flatten() {
            let record =
                BaseRecord { key: message.key(), payload: message.payload(), ..BaseRecord::to(&self.output) };
            producer.send(record).map_err(|(error, _)| error)?;
        }
        Ok(())
    }

    /// An account's amounts add up to its newest id, so a running total is an `id` too.
    fn send(&self, producer: &Producer, id: usize) -> Result<()> {
        let (account, amount) = (format!("account-{}", id % ACCOUNTS), id.min(ACCOUNTS));
        let time = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
        let value = format!(r#"{{"id":{id},"ts":{time},"name":"{account}","amount":{amount}}}"#);
        Ok(producer
            .send(BaseRecord::to(&self.input).key(&account).payload(&value))
            .map_err(|(error, _)| error)?)
    }

    /// When each of the rows was answered for.
    fn receive(
        consumer: &BaseConsumer,
        rows: std::ops::Range<usize>,
        deadline: Instant,
    ) -> Result<Vec<Option<Instant>>> {
        let (mut arrivals, mut left) = (vec![None; rows.end], rows.len());
        while left > 0 && Instant::now() < deadline {
            let Some(Ok(message)) = consumer.poll(Duration::from_millis(100)) else { continue };
            let (now, value) =
                (Instant::now(), serde_json::from_slice::<Value>(message.payload().unwrap_or_default())?);
            let newest = value["id"]
                .as_u64()
                .map(|id| id as usize)
                .filter(|id| *id < rows.end)
                .ok_or("a record has a wrong id")?;
            for id in (rows.start..=newest).rev().step_by(ACCOUNTS) {
                if arrivals[id].is_some() {
                    break;
                }
                (arrivals[id], left) = (Some(now), left - 1);
            }
        }
        Ok(arrivals)
    }

    fn measure(&self, rate: usize, warm_up: usize, seconds: usize) -> Result<()> {
        // With more in flight, the load makes a request of nearly every record and leaves the engines no processor.
        let producer: Producer = self.config.clone().set("max.in.flight", "1").create()?;
        let consumer = self.consumer(&self.output)?;
        // The clock starts once a row for each account has been through.
        (0..ACCOUNTS).try_for_each(|id| self.send(&producer, id))?;
        if Self::receive(&consumer, 0..ACCOUNTS, Instant::now() + START_UP)?.contains(&None) {
            return Err("the query gave no output".into());
        }
        let (began, rows) = (Instant::now(), ACCOUNTS..ACCOUNTS + rate * (warm_up + seconds));
        let due = |id: usize| began + Duration::from_millis(((id - ACCOUNTS) * 1000 / rate) as u64);
        let arrivals = std::thread::scope(|scope| {
            let receiver = scope.spawn(|| Self::receive(&consumer, rows.clone(), due(rows.end) + DRAIN));
            for id in rows.clone() {
                sleep(due(id).saturating_duration_since(Instant::now()));
                self.send(&producer, id)?;
            }
            receiver.join().map_err(|_| "the consumer panicked")?
        })?;
        let latency = |id: usize| {
            arrivals[id].map_or(f64::INFINITY, |arrival| (arrival - due(id)).as_secs_f64() * 1000.0)
        };
        let mut latencies: Vec<f64> = (rows.start + rate * warm_up..rows.end).map(latency).collect();
        latencies.sort_by(f64::total_cmp);
        let at = |share: f64| latencies[((latencies.len() - 1) as f64 * share).ceil() as usize];
        let missing = latencies.iter().filter(|latency| latency.is_infinite()).count();
        // JSON writes an infinite latency as null.
        println!(
            "{}",
            json!({"p50": at(0.5), "p99": at(0.99), "p99.9": at(0.999), "max": at(1.0), "missing": missing})
        );
        Ok(())
    }
}
