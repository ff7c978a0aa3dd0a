//! A started source: where each partition stands, and which range comes next.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use serde_json::Value;
use wasmill_connectors::{BATCH_ROWS, Lane, Range, RunContext};
use wasmill_model::{Error, Result, refuse};

use super::{
    Description,
    feed::{Feed, Fetcher, Reach},
    offsets::{self, Offsets, Partition},
    options::{EARLIEST, LATEST, Reading, Values},
    split::{self, Stretch},
    survey::{Cluster, Surveyor},
};
use crate::client::{Link, hear};

/// A partition has gone when this many surveys in a row have not found it.
const MISSES: u32 = 3;

struct Cursor {
    feed: Arc<Feed>,
    lane: Option<Arc<str>>,
    /// The first offset after the last sealed range.
    next: i64,
    /// The furthest end that a survey or a fetch has shown.
    latest: i64,
    /// Where `availableNow` or an ending option stops.
    stop: i64,
    misses: u32,
    /// Workers read it, so the feed rests and only surveys tell of new records.
    is_read_elsewhere: bool,
}

impl Cursor {
    fn lag(&self) -> u64 {
        self.latest.min(self.stop).saturating_sub(self.next).max(0) as u64
    }
}

pub(super) struct Stream {
    // First, so that its thread has ended before the clients do.
    surveyor: Surveyor,
    fetcher: Arc<Fetcher>,
    reading: Reading,
    has_lanes: bool,
    cursors: BTreeMap<Partition, Cursor>,
    /// Partitions that appear from now on are not read.
    is_closed: bool,
    /// Offsets were set other than by a range, so one is offered even if it is empty.
    is_unsaved: bool,
    /// The last range came from `next_range`, and not from the log.
    has_offered: bool,
    most: u64,
    last_range: Option<Instant>,
}

pub(super) fn stored(json: &Value) -> Result<Offsets> {
    offsets::from_json(json)
        .ok_or_else(|| Error::corrupt(format!("the checkpoint's Kafka offsets are damaged: {json}")))
}

impl Stream {
    pub fn start(
        description: &Description,
        context: &RunContext,
        committed: Option<Offsets>,
    ) -> Result<Self> {
        let (reading, link) = (description.reading.clone(), Link::new(&description.settings, context));
        let cluster = Arc::new(Cluster::connect(link, reading.subscription.clone())?);
        let latest = cluster.survey()?;
        if let Some(missing) = reading.subscription.missing(&latest) {
            let servers = description.settings.servers();
            let message = format!("Kafka at {servers} has no {missing}; create it, or correct the name");
            match committed {
                None => return Err(Error::unavailable(message)),
                Some(_) => (context.warn)(message),
            }
        }
        let group = format!("{}-{}", reading.group_prefix, context.query_id);
        let (fails, headers) = (reading.fail_on_data_loss, description.layout.with_headers);
        let fetcher = Arc::new(Fetcher::connect(cluster.clone(), &group, latest.len(), fails, headers)?);
        let consumer = fetcher.consumer.clone();
        // In real-time mode, a long step would hold up the timers and the commits.
        let step = if context.real_time { (BATCH_ROWS * context.parallelism) as u64 } else { u64::MAX };
        let mut stream = Self {
            surveyor: Surveyor::start(cluster.clone(), move || hear(&consumer))?,
            fetcher,
            most: reading.most.unwrap_or(u64::MAX).min(step),
            reading: Reading { least: reading.least.filter(|_| !context.real_time), ..reading },
            has_lanes: description.has_lanes,
            cursors: BTreeMap::new(),
            is_closed: false,
            is_unsaved: committed.is_none(),
            has_offered: false,
            last_range: None,
        };
        let starts = committed.map_or_else(|| stream.starting_offsets(&latest), Ok)?;
        for partition in starts.keys().filter(|partition| !latest.contains_key(partition)) {
            stream.fetcher.report_gone(partition)?;
        }
        stream.open(&latest, &starts)?;
        stream.is_unsaved |=
            !stream.positions().eq(starts.iter().map(|(partition, start)| (partition, *start)));
        let ending =
            stream.reading.ending.as_ref().filter(|bound| !matches!(bound.values, Values::Same(LATEST)));
        if let Some(ending) = ending {
            let stops = cluster.resolve(ending, &latest, |_| Ok(()))?;
            stream.cursors.iter_mut().for_each(|(partition, cursor)| cursor.stop = stops[partition]);
        }
        if stream.reading.ending.is_some() {
            stream.close(ending.is_none());
        }
        Ok(stream)
    }

    fn starting_offsets(&self, latest: &Offsets) -> Result<Offsets> {
        let Reading { starting, latest_if_no_match, recent, .. } = &self.reading;
        if *recent > 0 && matches!(starting.values, Values::Same(LATEST)) {
            let mut starts = self.fetcher.cluster.look_up(latest.keys(), EARLIEST)?;
            let filled = starts.iter().filter(|(partition, first)| latest[*partition] > **first).count();
            let each = recent.div_ceil(filled.max(1) as u64) as i64;
            starts.iter_mut().for_each(|(partition, first)| *first = (latest[partition] - each).max(*first));
            return Ok(starts);
        }
        self.fetcher.cluster.resolve(starting, latest, |partition| {
            if !latest_if_no_match {
                refuse!(
                    "{partition} has no record at or after `{}`; to start at its end, set \
                     `startingOffsetsByTimestampStrategy: latest`",
                    starting.option
                );
            }
            Ok(())
        })
    }

    /// Starts reading the partitions of `latest`: at their earliest offset, unless `starts` has one.
    fn open(&mut self, latest: &Offsets, starts: &Offsets) -> Result<()> {
        for (partition, first) in self.fetcher.cluster.look_up(latest.keys(), EARLIEST)? {
            let (start, end) =
                (starts.get(&partition).copied().unwrap_or(first), latest[&partition].max(first));
            if start < first {
                self.fetcher.report_skipped(&partition, start, first)?;
            } else if start > end {
                self.fetcher.report_shortened(&partition, start, end)?;
            }
            let next = start.clamp(first, end);
            let feed = Feed::open(&self.fetcher, partition.clone(), next, end)?;
            let cursor = Cursor {
                feed,
                lane: self.has_lanes.then(|| partition.lane()),
                next,
                latest: end,
                stop: i64::MAX,
                misses: 0,
                is_read_elsewhere: false,
            };
            self.cursors.insert(partition, cursor);
        }
        Ok(())
    }

    /// Reads no new partition, and with `at_latest` no new record either.
    pub fn close(&mut self, at_latest: bool) {
        self.is_closed = true;
        if at_latest {
            self.reading.least = None;
            self.cursors.values_mut().for_each(|cursor| cursor.stop = cursor.stop.min(cursor.latest));
        }
    }

    fn absorb(&mut self, mut survey: Offsets) -> Result<()> {
        for (partition, cursor) in &mut self.cursors {
            match survey.remove(partition) {
                Some(latest) => (cursor.latest, cursor.misses) = (latest, 0),
                None => (cursor.latest, cursor.misses) = (cursor.next, cursor.misses + 1),
            }
        }
        let gone: Vec<_> = self.cursors.extract_if(.., |_, cursor| cursor.misses >= MISSES).collect();
        for (partition, cursor) in gone {
            self.fetcher.report_gone(&partition)?;
            cursor.feed.rest()?;
            self.is_unsaved = true;
        }
        if survey.is_empty() || self.is_closed { Ok(()) } else { self.open(&survey, &Offsets::new()) }
    }

    /// The end holds every partition, and the detail the start of each that moves.
    pub fn next_range(&mut self) -> Result<Option<Range>> {
        if let Some(survey) = self.surveyor.take()? {
            self.absorb(survey)?;
        }
        for cursor in self.cursors.values_mut() {
            // It takes a fetch to tell a shortened partition from a leader that lags.
            cursor.is_read_elsewhere &= cursor.latest >= cursor.next;
            if cursor.is_read_elsewhere {
                continue;
            }
            match cursor.feed.reach(cursor.next)? {
                Reach::Fetched(fetched) => cursor.latest = cursor.latest.max(fetched),
                Reach::ShortenedTo(end) => (cursor.next, cursor.latest, self.is_unsaved) = (end, end, true),
            }
        }
        let total = self.lag();
        let is_early = self.reading.least.is_some_and(|(least, delay)| {
            total < least && self.last_range.is_some_and(|last| last.elapsed() < delay)
        });
        if (total == 0 || is_early) && !self.is_unsaved {
            return Ok(None);
        }
        (self.last_range, self.has_offered) = (Some(Instant::now()), true);
        let end = |cursor: &Cursor| cursor.next + offsets::share(cursor.lag(), total, self.most) as i64;
        let moving = self.cursors.iter().filter(|(_, cursor)| cursor.lag() > 0);
        Ok(Some(Range {
            end: offsets::to_json(self.cursors.iter().map(|(partition, cursor)| (partition, end(cursor)))),
            detail: offsets::to_json(moving.map(|(partition, cursor)| (partition, cursor.next))),
        }))
    }

    pub fn stretches(&self, range: &Range) -> Result<Vec<Stretch>> {
        split::stretches(range, self.has_lanes, |partition| match self.cursors.get(partition) {
            Some(cursor) => Ok(Some(cursor.feed.clone())),
            None => self.fetcher.report_gone(partition).map(|()| None),
        })
    }

    pub fn seal(&mut self, range: Option<&Range>) -> Result<Value> {
        if let Some(range) = range {
            let mut ends = stored(&range.end)?;
            // A logged batch is being run again, and these partitions came after it was logged.
            if self.is_unsaved && !self.has_offered {
                let later = self.cursors.keys().filter(|partition| !ends.contains_key(partition));
                ends.extend(self.fetcher.cluster.look_up(later, EARLIEST)?);
            }
            for (partition, cursor) in &mut self.cursors {
                let Some(&end) = ends.get(partition).filter(|end| **end != cursor.next) else { continue };
                (cursor.next, cursor.is_read_elsewhere) = (end, !cursor.feed.has_read_to(end));
                if cursor.is_read_elsewhere {
                    cursor.feed.rest()?;
                }
            }
            self.surveyor.hurry(self.cursors.values().any(|cursor| cursor.is_read_elsewhere));
            // What came while the range was being read is the backlog of a query that cannot keep up.
            for (partition, latest) in self.surveyor.peek() {
                self.cursors.entry(partition).and_modify(|cursor| cursor.latest = cursor.latest.max(latest));
            }
        }
        self.is_unsaved = false;
        Ok(offsets::to_json(self.positions()))
    }

    fn positions(&self) -> impl Iterator<Item = (&Partition, i64)> {
        self.cursors.iter().map(|(partition, cursor)| (partition, cursor.next))
    }

    pub fn lag(&self) -> u64 {
        self.cursors.values().map(Cursor::lag).sum()
    }

    pub fn latest(&self) -> Value {
        offsets::to_json(
            self.cursors.iter().map(|(partition, cursor)| (partition, cursor.latest.max(cursor.next))),
        )
    }

    pub fn lanes(&self) -> Vec<Lane> {
        let lane = |cursor: &Cursor| Some(Lane { name: cursor.lane.clone()?, has_backlog: cursor.lag() > 0 });
        self.cursors.values().filter_map(lane).collect()
    }
}
