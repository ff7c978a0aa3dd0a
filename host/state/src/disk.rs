//! The entries of one table that have been spilled to local disk.
//!
//! All of a query's tables share one scratch database. Nothing in it outlives the process, and
//! nothing needs to: the changelog is the durable copy.

use std::{
    fs::File,
    ops::Bound,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use fjall::{Database, Keyspace, KeyspaceCreateOptions, KvPair, UserValue};
use wasmill_model::{Error, Result, time::Micros};

use crate::{
    Entry, NEVER,
    codec::{I64_BYTES, read_i64, write_i64},
};

/// fjall takes keys of up to 64 KiB. Entries with longer ones stay in memory.
pub(crate) const LONGEST_KEY: usize = 60_000;
const FOLDER_PREFIX: &str = "wasmill-spill-";
const CACHE_BYTES: u64 = 32 << 20;
const MEMTABLE_BYTES: u64 = 16 << 20;
/// From this many entries on, writing a sorted file directly beats going through the journal.
const BULK_ENTRIES: usize = 4096;

/// A stored key is the table's number, one of these, and then the rest.
const BY_KEY: u8 = 0;
const BY_TIME: u8 = 1;
const PREFIX_BYTES: usize = 5;

fn failed(error: impl std::fmt::Debug) -> Error {
    Error::unavailable(format!("cannot spill state to disk: {error:?}; free some space or set `--spill-dir`"))
}

pub(crate) struct Scratch {
    entries: Keyspace,
    database: Database,
    tables: AtomicU32,
    _folder: tempfile::TempDir,
    _lock: File,
}

impl Scratch {
    pub fn create(parent: &Path) -> Result<Arc<Self>> {
        std::fs::create_dir_all(parent).map_err(failed)?;
        remove_abandoned(parent);
        let folder = tempfile::Builder::new().prefix(FOLDER_PREFIX).tempdir_in(parent).map_err(failed)?;
        let lock = File::open(folder.path()).and_then(|file| file.lock().map(|()| file)).map_err(failed)?;
        let builder = Database::builder(folder.path().join("db")).cache_size(CACHE_BYTES).worker_threads(1);
        let database = builder.manual_journal_persist(true).open().map_err(failed)?;
        let options = || {
            KeyspaceCreateOptions::default().max_memtable_size(MEMTABLE_BYTES).manual_journal_persist(true)
        };
        let entries = database.keyspace("entries", options).map_err(failed)?;
        Ok(Arc::new(Self { entries, database, tables: AtomicU32::new(0), _folder: folder, _lock: lock }))
    }
}

/// A killed process leaves its folder behind, unlocked. One without a database may be just starting.
fn remove_abandoned(parent: &Path) {
    for entry in std::fs::read_dir(parent).into_iter().flatten().flatten() {
        let path = entry.path();
        let ours = entry.file_name().to_string_lossy().starts_with(FOLDER_PREFIX) && path.join("db").exists();
        if ours && File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(&path);
        }
    }
}

/// An entry as the database holds it.
pub(crate) struct Spilled(KvPair);

impl Spilled {
    pub fn key(&self) -> &[u8] {
        &self.0.0[PREFIX_BYTES..]
    }

    pub fn entry(&self) -> Result<Entry<'_>> {
        let mut value = &*self.0.1;
        let expiry = read_i64(&mut value)?;
        Ok(Entry { key: self.key(), value, expiry })
    }
}

pub(crate) struct Disk {
    scratch: Arc<Scratch>,
    number: u32,
    pub rows: usize,
    pub payload_bytes: usize,
    /// No entry expires before this. Scans start here, past the marks left by earlier removals.
    pub earliest: Micros,
}

impl Disk {
    pub fn new(scratch: Arc<Scratch>) -> Self {
        let number = scratch.tables.fetch_add(1, Ordering::Relaxed);
        Self { scratch, number, rows: 0, payload_bytes: 0, earliest: NEVER }
    }

    fn by_key(&self, key: &[u8]) -> Vec<u8> {
        [&self.number.to_be_bytes()[..], &[BY_KEY], key].concat()
    }

    fn by_time(&self, expiry: Micros, key: &[u8]) -> Vec<u8> {
        let mut stored = [&self.number.to_be_bytes()[..], &[BY_TIME]].concat();
        write_i64(expiry, &mut stored);
        stored.extend_from_slice(key);
        stored
    }

    /// None of the keys may be on disk already.
    pub fn add(&mut self, mut entries: Vec<Entry>) -> Result<()> {
        entries.sort_unstable_by_key(|entry| entry.key);
        let mut timed: Vec<&Entry> = entries.iter().filter(|entry| entry.expiry != NEVER).collect();
        timed.sort_by_key(|entry| entry.expiry);
        self.rows += entries.len();
        self.payload_bytes += entries.iter().map(|entry| entry.key.len() + entry.value.len()).sum::<usize>();
        self.earliest = self.earliest.min(timed.first().map_or(NEVER, |entry| entry.expiry));
        let values = entries.iter().map(|entry| {
            let mut value = Vec::with_capacity(I64_BYTES + entry.value.len());
            write_i64(entry.expiry, &mut value);
            value.extend_from_slice(entry.value);
            (self.by_key(entry.key), UserValue::from(value))
        });
        let mut pairs = values
            .chain(timed.iter().map(|entry| (self.by_time(entry.expiry, entry.key), UserValue::empty())));
        let keyspace = &self.scratch.entries;
        if entries.len() < BULK_ENTRIES {
            let mut batch = self.scratch.database.batch();
            pairs.for_each(|(key, value)| batch.insert(keyspace, key, value));
            return batch.commit().map_err(failed);
        }
        let mut file = keyspace.start_ingestion().map_err(failed)?;
        pairs.try_for_each(|(key, value)| file.write(key, value)).and_then(|()| file.finish()).map_err(failed)
    }

    /// Removes an entry and returns it.
    pub fn take(&mut self, key: &[u8]) -> Result<Option<Spilled>> {
        if self.rows == 0 || key.len() > LONGEST_KEY {
            return Ok(None);
        }
        let (keyspace, stored) = (&self.scratch.entries, self.by_key(key));
        let Some(value) = keyspace.get(&stored).map_err(failed)? else { return Ok(None) };
        let spilled = Spilled((stored.into(), value));
        let entry = spilled.entry()?;
        keyspace.remove(spilled.0.0.clone()).map_err(failed)?;
        if entry.expiry != NEVER {
            keyspace.remove(self.by_time(entry.expiry, key)).map_err(failed)?;
        }
        self.rows -= 1;
        self.payload_bytes -= key.len() + entry.value.len();
        Ok(Some(spilled))
    }

    /// The entries whose keys start with `prefix`, in order, from `from` on.
    pub fn range(&self, from: Bound<&[u8]>, prefix: &[u8]) -> impl Iterator<Item = Result<Spilled>> + use<> {
        let cut = |key: &[u8]| self.by_key(&key[..key.len().min(LONGEST_KEY + 1)]);
        let mut end = cut(prefix);
        while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
        *end.last_mut().expect("the prefix ends with a small tag") += 1;
        let pairs = self.scratch.entries.range((from.map(cut), Bound::Excluded(end)));
        pairs.map(|pair| pair.into_inner().map(Spilled).map_err(failed))
    }

    pub fn expire(&mut self, through: Micros, visit: &mut dyn FnMut(Entry) -> Result<()>) -> Result<()> {
        if self.earliest > through {
            return Ok(());
        }
        let due = self.scratch.entries.range(self.by_time(self.earliest, &[])..self.by_time(NEVER, &[]));
        self.earliest = NEVER;
        for pair in due {
            let stored = pair.key().map_err(failed)?;
            let mut key = &stored[PREFIX_BYTES..];
            let expiry = read_i64(&mut key)?;
            if expiry > through {
                self.earliest = expiry;
                break;
            }
            if let Some(spilled) = self.take(key)? {
                visit(spilled.entry()?)?;
            }
        }
        Ok(())
    }
}
