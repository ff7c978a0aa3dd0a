//! The source on a worker, which reads the stretches that it is handed and chooses none.
//!
//! It connects at the first read. A partition's feed stays open while batches keep coming back for it.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;
use wasmill_connectors::{Range, RunContext};
use wasmill_model::Result;

use super::{
    Description,
    feed::{Feed, Fetcher},
    held::Record,
    offsets::Partition,
    split::{self, Stretch, Supply},
    survey::Cluster,
};
use crate::client::{Link, hear};

/// Prefetching is sized as for at least this many partitions, since what follows a slice may be another worker's.
const LEAST_PARTITIONS: usize = 16;

pub(super) struct Portable {
    connection: Arc<Connection>,
    taps: BTreeMap<Partition, Arc<Tap>>,
}

struct Connection {
    description: Description,
    context: RunContext,
    fetcher: Mutex<Option<Arc<Fetcher>>>,
}

struct Tap {
    partition: Partition,
    connection: Arc<Connection>,
    feed: Mutex<Option<Arc<Feed>>>,
    /// Since the last batch began.
    was_read: AtomicBool,
}

impl Portable {
    pub fn new(description: &Description, context: &RunContext) -> Self {
        let connection = Connection {
            description: description.clone(),
            context: context.clone(),
            fetcher: Mutex::default(),
        };
        Self { connection: connection.into(), taps: BTreeMap::new() }
    }

    pub fn stretches(&mut self, range: &Range) -> Result<Vec<Stretch>> {
        for tap in self.taps.values().filter(|tap| !tap.was_read.swap(false, SeqCst)) {
            tap.feed.lock().as_ref().map_or(Ok(()), |feed| feed.rest())?;
        }
        split::stretches(range, self.connection.description.has_lanes, |partition| {
            let tap = self.taps.entry(partition.clone()).or_insert_with(|| {
                let (partition, connection) = (partition.clone(), self.connection.clone());
                Arc::new(Tap { partition, connection, feed: Mutex::default(), was_read: false.into() })
            });
            Ok(Some(tap.clone()))
        })
    }
}

impl Connection {
    fn fetcher(&self) -> Result<Arc<Fetcher>> {
        let mut known = self.fetcher.lock();
        if let Some(fetcher) = &*known {
            return Ok(fetcher.clone());
        }
        let Description { settings, reading, layout, .. } = &self.description;
        let link = Link::new(settings, &self.context);
        let cluster = Arc::new(Cluster::connect(link, reading.subscription.clone())?);
        let (group, partitions) = (format!("{}-worker", reading.group_prefix), cluster.survey()?.len());
        let (fails, headers) = (reading.fail_on_data_loss, layout.with_headers);
        let fetcher = Fetcher::connect(cluster, &group, partitions.max(LEAST_PARTITIONS), fails, headers)?;
        Ok(known.insert(fetcher.into()).clone())
    }
}

impl Supply for Tap {
    fn read(&self, from: i64, to: i64, each: &mut dyn FnMut(Record) -> Result<()>) -> Result<()> {
        self.was_read.store(true, SeqCst);
        let (fetcher, mut slot) = (self.connection.fetcher()?, self.feed.lock());
        hear(&fetcher.consumer);
        let feed = match slot.take() {
            Some(feed) => feed,
            None if fetcher.cluster.survey()?.contains_key(&self.partition) => {
                Feed::open(&fetcher, self.partition.clone(), from, from)?
            }
            None => return fetcher.report_gone(&self.partition),
        };
        // `reach` gets a feed past a partition that an earlier read found to be shortened.
        match feed.reach(from).and_then(|_| feed.read(from, to, each)) {
            Ok(()) => *slot = Some(feed),
            // The next try finds out anew whether the partition is there.
            Err(error) => return feed.rest().and(Err(error)),
        }
        Ok(())
    }
}
