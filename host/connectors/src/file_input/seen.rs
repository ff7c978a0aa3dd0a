//! The files that a stream has read: for each, a hash of its name and its modification time.
//!
//! The latest few are in the commit entry. The rest are in immutable segments, each less than half
//! the size of the one before, so that a commit writes little and lists few files. A file that is
//! older than `maxFileAge` allows would not be read anyway, and is forgotten.

use std::{collections::HashMap, path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;
use wasmill_model::{Result, time::Micros};
use wasmill_storage::{Store, envelope::Format};

use crate::RunContext;

const SEGMENT: Format = Format { kind: "seen-files", version: 1 };
const ENTRY_BYTES: usize = 24;
const MAX_RECENT: usize = 32;

/// Wide enough that two names never collide.
pub(super) type Key = [u64; 2];

pub(super) fn key(name: &str) -> Key {
    let hash = XxHash3_128::oneshot(name.as_bytes());
    [(hash >> 64) as u64, hash as u64]
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Stored {
    /// The latest time of any file read.
    newest: Option<Micros>,
    /// Files older than this may have been forgotten, and how many were.
    forgotten_before: Option<Micros>,
    forgotten: u64,
    recent: Vec<(Key, Micros)>,
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Segment {
    file: String,
    count: usize,
    newest: Micros,
}

pub(super) struct Seen {
    stored: Stored,
    times: HashMap<Key, Micros>,
    max_age: Option<Micros>,
    store: Arc<dyn Store>,
    folder: PathBuf,
    attempt: String,
}

impl Seen {
    pub fn load(
        stored: Stored,
        max_age: Option<Micros>,
        store: Arc<dyn Store>,
        context: &RunContext,
    ) -> Result<Self> {
        let mut times = HashMap::with_capacity(stored.segments.iter().map(|segment| segment.count).sum());
        let mut seen = Self {
            stored,
            times: HashMap::new(),
            max_age,
            store,
            folder: context.folder.clone(),
            attempt: context.attempt.clone(),
        };
        for segment in &seen.stored.segments {
            times.extend(seen.read(segment)?);
        }
        times.extend(seen.stored.recent.iter().copied());
        seen.times = times;
        Ok(seen)
    }

    /// The time that a file had when it was read.
    pub fn time(&self, key: &Key) -> Option<Micros> {
        self.times.get(key).copied()
    }

    /// Older files are not read. What has been forgotten stays too old, even if `maxFileAge` is raised.
    pub fn horizon(&self) -> Micros {
        let by_age = self.stored.newest.zip(self.max_age).map(|(newest, age)| newest.saturating_sub(age));
        by_age.max(self.stored.forgotten_before).unwrap_or(Micros::MIN)
    }

    pub fn forgotten(&self) -> u64 {
        self.stored.forgotten
    }

    /// A file dated after `now` must not make all others too old.
    pub fn add(&mut self, key: Key, modified: Micros, now: Micros) {
        self.times.insert(key, modified);
        self.stored.recent.push((key, modified));
        self.stored.newest = self.stored.newest.max(Some(modified.min(now)));
    }

    /// The state to commit, and the files that it needs.
    pub fn seal(&mut self) -> Result<(Stored, Vec<String>)> {
        if self.stored.recent.len() > MAX_RECENT {
            self.spill()?;
        }
        Ok((self.stored.clone(), self.stored.segments.iter().map(|segment| segment.file.clone()).collect()))
    }

    fn spill(&mut self) -> Result<()> {
        let horizon = self.horizon();
        let mut entries = std::mem::take(&mut self.stored.recent);
        let mut expired: usize = self
            .stored
            .segments
            .extract_if(.., |segment| segment.newest < horizon)
            .map(|segment| segment.count)
            .sum();
        while let Some(segment) = self.stored.segments.pop_if(|segment| segment.count <= 2 * entries.len()) {
            entries.extend(self.read(&segment)?);
        }
        expired += entries.extract_if(.., |(_, modified)| *modified < horizon).count();
        if expired > 0 {
            self.stored.forgotten_before = Some(horizon);
            self.stored.forgotten += expired as u64;
        }
        if let Some(newest) = entries.iter().map(|(_, modified)| *modified).max() {
            let words = entries.iter().flat_map(|([high, low], modified)| [*high, *low, *modified as u64]);
            let body: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
            let file = format!("seen-{}-{}", self.attempt, uuid::Uuid::new_v4().simple());
            self.store.create(&self.folder.join(&file), &SEGMENT.seal(&body))?;
            self.stored.segments.push(Segment { file, count: entries.len(), newest });
        }
        // Sweeping the map is slow, so it waits until half of it has expired.
        if self.times.len() > 2 * self.stored.segments.iter().map(|segment| segment.count).sum::<usize>() {
            self.times.retain(|_, modified| *modified >= horizon);
            self.times.shrink_to_fit();
        }
        Ok(())
    }

    fn read(&self, segment: &Segment) -> Result<Vec<(Key, Micros)>> {
        let body = SEGMENT.read(&*self.store, &self.folder.join(&segment.file))?;
        let entry = |bytes: &[u8; ENTRY_BYTES]| {
            let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);
            ([word(0), word(1)], word(2) as Micros)
        };
        Ok(body.as_chunks().0.iter().map(entry).collect())
    }
}
