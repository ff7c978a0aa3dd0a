//! Asks the cluster which partitions there are, and where they begin and end.
//!
//! It has a client of its own, because a question would wait behind the fetching client's long polls.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError, Sender},
    },
    thread::JoinHandle,
    time::Duration,
};

use parking_lot::Mutex;
use rdkafka::{Offset, TopicPartitionList, consumer::Consumer as _};
use wasmill_model::{Error, Result, refuse};

use super::{
    offsets::{Offsets, Partition},
    options::{Bound, EARLIEST, LATEST, Subscription, Values},
};
use crate::client::{Consumer, Link, Setback, hear, partitions_of};

const INTERVAL: Duration = Duration::from_secs(1);
const HURRIED_INTERVAL: Duration = Duration::from_millis(200);

pub(super) struct Cluster {
    pub link: Arc<Link>,
    client: Consumer,
    pub subscription: Subscription,
}

impl Cluster {
    pub fn connect(link: Arc<Link>, subscription: Subscription) -> Result<Self> {
        let client = link.connect(link.settings.config(&[]).remove("group.id"))?;
        Ok(Self { link, client, subscription })
    }

    fn ask<T>(&self, question: impl Fn(Duration) -> Result<T, Setback>) -> Result<T> {
        self.link.persist(|timeout| {
            let answer = question(timeout);
            hear(&self.client);
            answer
        })
    }

    /// The end of every partition of the subscription.
    pub fn survey(&self) -> Result<Offsets> {
        let topics =
            self.subscription.topics().map_or(vec![None], |topics| topics.into_iter().map(Some).collect());
        self.ask(|timeout| {
            let mut partitions = Offsets::new();
            for topic in &topics {
                for found in self.client.fetch_metadata(*topic, timeout)?.topics() {
                    let topic: Arc<str> = found.name().into();
                    let all = (0..partitions_of(found)?.unwrap_or(0))
                        .map(|number| Partition { topic: topic.clone(), number });
                    partitions.extend(all.filter(|it| self.subscription.includes(it)).map(|it| (it, LATEST)));
                }
            }
            self.list(partitions, timeout)
        })
    }

    /// Replaces each time with the first offset at or after it, or with [`LATEST`] if there is none.
    fn list(&self, mut times: Offsets, timeout: Duration) -> Result<Offsets, Setback> {
        if times.is_empty() {
            return Ok(times);
        }
        let mut list = TopicPartitionList::with_capacity(times.len());
        for (partition, time) in &times {
            list.add_partition_offset(&partition.topic, partition.number, Offset::from_raw(*time))?;
        }
        // The answer is the same list, in the same order.
        let answers = self.client.offsets_for_times(list, timeout)?;
        for (time, answer) in times.values_mut().zip(answers.elements()) {
            answer.error()?;
            *time = match answer.offset() {
                Offset::Offset(offset) => offset,
                _ if *time >= 0 => LATEST,
                _ => return Err(Setback::Passing(format!("topic {} has no offsets yet", answer.topic()))),
            };
        }
        Ok(times)
    }

    pub fn look_up<'a>(
        &self,
        partitions: impl IntoIterator<Item = &'a Partition>,
        time: i64,
    ) -> Result<Offsets> {
        let times: Offsets = partitions.into_iter().map(|partition| (partition.clone(), time)).collect();
        self.ask(|timeout| self.list(times.clone(), timeout))
    }

    /// A partition's first offset, and the one after its last.
    pub fn extent(&self, partition: &Partition) -> Result<(i64, i64)> {
        self.ask(|timeout| Ok(self.client.fetch_watermarks(&partition.topic, partition.number, timeout)?))
    }

    /// A bound's offset in each partition of `latest`. `no_match` settles a time with no record after it.
    pub fn resolve(
        &self,
        bound: &Bound,
        latest: &Offsets,
        no_match: impl Fn(&Partition) -> Result<()>,
    ) -> Result<Offsets> {
        let option = &bound.option;
        let mut offsets: Offsets = match &bound.values {
            Values::Same(value) => latest.keys().map(|partition| (partition.clone(), *value)).collect(),
            Values::Each(given) => given.clone(),
        };
        if let Some(partition) = latest.keys().find(|partition| !offsets.contains_key(partition)) {
            refuse!("option `{option}` lacks {partition}; list every partition");
        }
        if let Some(partition) = offsets.keys().find(|partition| !latest.contains_key(partition)) {
            refuse!("option `{option}` has {partition}, which the source does not read; remove it");
        }
        let mut unknown = offsets.clone();
        unknown.retain(|_, value| bound.is_time || *value == EARLIEST);
        offsets.extend(self.ask(|timeout| self.list(unknown.clone(), timeout))?);
        for (partition, offset) in offsets.iter_mut().filter(|(_, offset)| **offset == LATEST) {
            if bound.is_time {
                no_match(partition)?;
            }
            *offset = latest[partition];
        }
        Ok(offsets)
    }
}

/// Surveys the cluster every second, for new partitions and for the lag.
pub(super) struct Surveyor {
    link: Arc<Link>,
    newest: Arc<Mutex<Option<Result<Offsets>>>>,
    is_hurried: Arc<AtomicBool>,
    running: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Surveyor {
    /// `meanwhile` is called as often.
    pub fn start(cluster: Arc<Cluster>, meanwhile: impl Fn() + Send + 'static) -> Result<Self> {
        let (link, newest, (alive, dropped)) =
            (cluster.link.clone(), Arc::<Mutex<_>>::default(), mpsc::channel());
        let is_hurried = Arc::<AtomicBool>::default();
        let (mailbox, hurried) = (newest.clone(), is_hurried.clone());
        let interval = move || if hurried.load(Relaxed) { HURRIED_INTERVAL } else { INTERVAL };
        let work = move || {
            while dropped.recv_timeout(interval()) == Err(RecvTimeoutError::Timeout) {
                meanwhile();
                let survey = cluster.survey();
                *mailbox.lock() = Some(survey);
                cluster.link.signal.wake();
            }
        };
        let thread = std::thread::Builder::new().name("wasmill-kafka".into()).spawn(work);
        Ok(Self { link, newest, is_hurried, running: Some((alive, thread.map_err(Error::unavailable)?)) })
    }

    /// Surveys more often, for when nothing else tells of new records.
    pub fn hurry(&self, hurry: bool) {
        self.is_hurried.store(hurry, Relaxed);
    }

    /// A copy of what [`Self::take`] would give, or nothing.
    pub fn peek(&self) -> Offsets {
        self.newest.lock().clone().and_then(Result::ok).unwrap_or_default()
    }

    /// The newest survey, if it has not been taken.
    pub fn take(&self) -> Result<Option<Offsets>> {
        self.newest.lock().take().transpose()
    }
}

impl Drop for Surveyor {
    fn drop(&mut self) {
        self.link.close();
        if let Some((alive, thread)) = self.running.take() {
            drop(alive);
            drop(thread.join());
        }
    }
}
