//! One partition's records, in order.
//!
//! librdkafka's threads prefetch into a bounded queue for each partition, and wake the driver when
//! one stops being empty. The driver takes what has come without waiting. A split that needs more
//! waits on the queue itself.
//!
//! Offsets have gaps, where records were compacted or aborted and where transaction markers stand. A gap
//! ends at the next record. At a range's end there may be none, so see [`Feed::look_past_gap`].

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    Message, Offset, TopicPartitionList,
    consumer::{Consumer as _, base_consumer::PartitionQueue},
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use wasmill_model::{Error, Result};

use super::{
    held::{Held, Record},
    offsets::Partition,
    split::Supply,
    survey::Cluster,
};
use crate::client::{Consumer, Listener};

/// What all partitions together may prefetch.
const QUEUED_BYTES: usize = 128 << 20;
const QUEUED_RECORDS: usize = 200_000;
const POLL: Duration = Duration::from_millis(20);
/// A new leader may for a moment report an end before the old one's.
const LEADER_LAG: Duration = Duration::from_secs(10);

/// The client that fetches for all of a source's partitions.
pub(super) struct Fetcher {
    pub cluster: Arc<Cluster>,
    pub consumer: Arc<Consumer>,
    fail_on_data_loss: bool,
    with_headers: bool,
    most_held: usize,
}

impl Fetcher {
    pub fn connect(
        cluster: Arc<Cluster>,
        group: &str,
        partitions: usize,
        fail_on_data_loss: bool,
        with_headers: bool,
    ) -> Result<Self> {
        let bytes = (QUEUED_BYTES / partitions.max(4)).max(1 << 20);
        let records = (QUEUED_RECORDS / partitions.max(4)).max(1000);
        let config = cluster.link.settings.config(&[
            // librdkafka insists on a group, which is never joined.
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("enable.partition.eof", "true"),
            ("auto.offset.reset", "error"),
            ("check.crcs", "true"),
            ("queued.max.messages.kbytes", &(bytes >> 10).to_string()),
            ("queued.min.messages", &records.to_string()),
            // A partition whose queue has drained waits out the long poll for the others.
            ("fetch.wait.max.ms", "100"),
            ("fetch.queue.backoff.ms", "5"),
            ("fetch.error.backoff.ms", "100"),
        ]);
        let consumer = Arc::new(cluster.link.connect(&config)?);
        Ok(Self { cluster, consumer, fail_on_data_loss, with_headers, most_held: bytes / 8 })
    }

    fn queue_of(&self, partition: &Partition) -> Result<PartitionQueue<Listener>> {
        let queue = self.consumer.split_partition_queue(&partition.topic, partition.number);
        queue.ok_or_else(|| Error::bug(format!("{partition} has no queue")))
    }

    fn report_loss(&self, loss: String) -> Result<()> {
        if self.fail_on_data_loss {
            return Err(Error::data(format!(
                "{loss}; to go on without those records, set `failOnDataLoss: false`"
            )));
        }
        (self.cluster.link.warn)(format!("{loss}; going on, because `failOnDataLoss` is false"));
        Ok(())
    }

    pub fn report_gone(&self, partition: &Partition) -> Result<()> {
        if self.cluster.subscription.includes(partition) {
            return self.report_loss(format!("{partition} is gone, perhaps with records that were not read"));
        }
        (self.cluster.link.warn)(format!("{partition} is no longer read, so its offset is forgotten"));
        Ok(())
    }

    pub fn report_skipped(&self, partition: &Partition, from: i64, first: i64) -> Result<()> {
        self.report_loss(format!(
            "offsets {from} to {} of {partition} were deleted before they were read",
            first - 1
        ))
    }

    pub fn report_shortened(&self, partition: &Partition, from: i64, end: i64) -> Result<()> {
        self.report_loss(format!(
            "{partition} ends at offset {end}, before {from}: it was truncated or made anew"
        ))
    }
}

pub(super) struct Feed {
    partition: Partition,
    fetcher: Arc<Fetcher>,
    /// The queue may hold something.
    stirred: Arc<AtomicBool>,
    state: Mutex<State>,
}

struct State {
    queue: PartitionQueue<Listener>,
    is_assigned: bool,
    held: Held,
    /// Where the next read is expected to start.
    next: i64,
    /// Every record below this is held or has been read.
    fetched: i64,
    /// An end that the partition had before fetching last started.
    known_end: i64,
    /// A record has come since fetching last started.
    has_delivered: bool,
    /// The last thing to come was the broker's word that there is no more.
    is_drained: bool,
    /// The partition turned out to end here, before what had been read.
    shortened_to: Option<i64>,
}

/// How far a feed has got.
pub(super) enum Reach {
    Fetched(i64),
    ShortenedTo(i64),
}

impl Feed {
    pub fn open(
        fetcher: &Arc<Fetcher>,
        partition: Partition,
        start: i64,
        known_end: i64,
    ) -> Result<Arc<Self>> {
        let state = State {
            queue: fetcher.queue_of(&partition)?,
            is_assigned: false,
            held: Held::default(),
            next: start,
            fetched: start,
            known_end,
            has_delivered: false,
            is_drained: false,
            shortened_to: None,
        };
        let feed =
            Self { partition, fetcher: fetcher.clone(), stirred: Arc::default(), state: Mutex::new(state) };
        feed.assign(&mut feed.state.lock())?;
        Ok(Arc::new(feed))
    }

    fn assign(&self, state: &mut State) -> Result<()> {
        let (stirred, signal) = (self.stirred.clone(), self.fetcher.cluster.link.signal.clone());
        state.queue.set_nonempty_callback(move || {
            stirred.store(true, SeqCst);
            signal.wake();
        });
        // The callback tells only of a queue that was empty, and this one may hold outdated records.
        self.stirred.store(true, SeqCst);
        state.is_assigned = true;
        self.fetcher.cluster.link.signal.wake();
        self.fetcher
            .consumer
            .incremental_assign(&self.at(state.fetched)?)
            .map_err(|error| self.failure(error))
    }

    fn at(&self, offset: i64) -> Result<TopicPartitionList> {
        let mut list = TopicPartitionList::with_capacity(1);
        list.add_partition_offset(&self.partition.topic, self.partition.number, Offset::Offset(offset))
            .map_err(|error| self.failure(error))?;
        Ok(list)
    }

    fn failure(&self, error: KafkaError) -> Error {
        Error::unavailable(format!("{} cannot be read: {error}", self.partition))
    }

    /// Starts fetching again. What is in the queue is dropped, and what is held stays.
    fn fetch_from(&self, state: &mut State, offset: i64, known_end: i64) -> Result<()> {
        // After an offset that was out of range, librdkafka refuses a plain seek.
        self.unassign(state)?;
        // It also forgets a partition that is closed before its leader is known, along with its queue.
        state.queue = self.fetcher.queue_of(&self.partition)?;
        (state.fetched, state.known_end, state.has_delivered, state.is_drained) =
            (offset, known_end, false, false);
        self.assign(state)
    }

    fn move_to(&self, state: &mut State, offset: i64) -> Result<()> {
        if std::mem::replace(&mut state.next, offset) == offset && state.is_assigned {
            return Ok(());
        }
        state.held = Held::default();
        self.fetch_from(state, offset, offset)
    }

    /// Takes in what has come after `next`, without waiting.
    pub fn reach(&self, next: i64) -> Result<Reach> {
        let state = &mut *self.state.lock();
        if state.shortened_to.is_none() {
            self.move_to(state, next)?;
            if self.stirred.swap(false, SeqCst) {
                self.take_in(state, Duration::ZERO)?;
            }
        }
        Ok(match state.shortened_to.take() {
            Some(end) => {
                state.held = Held::default();
                state.next = end;
                self.fetch_from(state, end, end).map(|()| Reach::ShortenedTo(end))?
            }
            None => Reach::Fetched(state.fetched),
        })
    }

    fn take_in(&self, state: &mut State, mut wait: Duration) -> Result<()> {
        while state.held.size() < self.fetcher.most_held {
            let error = match state.queue.poll(std::mem::take(&mut wait)) {
                None => return Ok(()),
                Some(Err(error)) => error,
                Some(Ok(message)) => {
                    state.held.push(&message, self.fetcher.with_headers);
                    state.fetched = state.fetched.max(message.offset() + 1);
                    (state.has_delivered, state.is_drained) = (true, false);
                    continue;
                }
            };
            match (&error, error.rdkafka_error_code()) {
                (KafkaError::PartitionEOF(_), _) => {
                    (state.fetched, state.is_drained) = (state.fetched.max(state.known_end), true);
                }
                (_, Some(Code::AutoOffsetReset | Code::LogTruncation)) => self.find_footing(state)?,
                // The surveys tell whether a topic has gone for good.
                (_, Some(Code::UnknownTopicOrPartition | Code::UnknownTopic | Code::UnknownPartition)) => {}
                _ => return Err(self.failure(error)),
            }
        }
        self.stirred.store(true, SeqCst);
        Ok(())
    }

    /// The broker has refused the offset that was asked for.
    fn find_footing(&self, state: &mut State) -> Result<()> {
        let (first, end) = self.fetcher.cluster.extent(&self.partition)?;
        if state.fetched > end {
            state.shortened_to = Some(end);
            return self.fetcher.report_shortened(&self.partition, state.fetched, end);
        }
        if state.fetched < first {
            self.fetcher.report_skipped(&self.partition, state.fetched, first)?;
        }
        self.fetch_from(state, state.fetched.max(first), end)
    }

    /// Waits a moment for a record, or finds out that there are none before `to`.
    fn look_past_gap(&self, state: &mut State, to: i64, since: Instant) -> Result<()> {
        // The client's position moves past transaction markers, which it does not deliver.
        if state.has_delivered {
            let positions = self.fetcher.consumer.position().map_err(|error| self.failure(error))?;
            let position = positions.find_partition(&self.partition.topic, self.partition.number);
            if let Some(Offset::Offset(position)) = position.map(|position| position.offset())
                && position > state.fetched
            {
                state.fetched = position;
                return Ok(());
            }
        }
        let before = state.fetched;
        self.take_in(state, POLL)?;
        if state.fetched > before || !state.is_drained {
            return Ok(());
        }
        // The word that there is no more does not say as of when. So learn the end first, and ask again.
        match self.fetcher.cluster.extent(&self.partition)? {
            (_, end) if end >= to => self.fetch_from(state, before, end),
            (_, end) if since.elapsed() > LEADER_LAG => {
                state.shortened_to = Some(end);
                self.fetcher.report_shortened(&self.partition, to, end)
            }
            _ => Ok(()),
        }
    }

    /// Stops fetching until the next `reach` or `read`.
    pub fn rest(&self) -> Result<()> {
        let state = &mut *self.state.lock();
        state.held = Held::default();
        self.unassign(state)
    }

    /// Whether a read in this process has just come up to the offset.
    pub fn has_read_to(&self, offset: i64) -> bool {
        self.state.lock().next == offset
    }

    fn unassign(&self, state: &mut State) -> Result<()> {
        if !std::mem::take(&mut state.is_assigned) {
            return Ok(());
        }
        self.fetcher.consumer.incremental_unassign(&self.at(0)?).map_err(|error| self.failure(error))
    }
}

impl Supply for Feed {
    fn read(&self, from: i64, to: i64, each: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        let state = &mut *self.state.lock();
        if state.shortened_to.is_none() {
            self.move_to(state, from)?;
        }
        let mut since = None;
        loop {
            while let Some(record) = state.held.pop_below(to) {
                each(record)?;
                since = None;
            }
            if state.fetched >= to || state.shortened_to.is_some() {
                state.next = to;
                return Ok(());
            }
            let (before, since) = (state.fetched, *since.get_or_insert_with(Instant::now));
            self.take_in(state, Duration::ZERO)?;
            if state.fetched == before {
                self.look_past_gap(state, to, since)?;
                self.fetcher
                    .cluster
                    .link
                    .endure(since, || format!("offset {before} of {} did not come", self.partition))?;
            }
        }
    }
}
