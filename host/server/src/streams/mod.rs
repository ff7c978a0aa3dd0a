//! Named streams: logs of JSON rows that are appended to over HTTP and read by the `http` source.
//!
//! Each append is one chunk of JSON lines, stored with its idempotency key in one synced transaction.
//! Retention drops whole chunks, oldest first. Readers have a connection of their own, so that they
//! never wait for a sync.

mod body;
pub mod source;
#[cfg(test)]
mod tests;

use std::{
    ops::Range,
    path::Path,
    sync::{Arc, Weak},
};

pub use body::Lines;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, Row, params};
use sha2::{Digest, Sha256};
use wasmill_model::{Result, refuse, signal::Signal, time::Clock};

use crate::{
    names,
    problem::{Code, Outcome, Problem},
    store::{Database, Durability},
    wire::{Appended, StreamRows, StreamSettings},
};

const MIGRATIONS: &[&str] = &["
    CREATE TABLE streams (name TEXT PRIMARY KEY, id TEXT, start INTEGER, end INTEGER, bytes INTEGER,
        retention_bytes INTEGER, retention_seconds INTEGER);
    CREATE TABLE chunks (stream TEXT, start INTEGER, end INTEGER, time INTEGER, checksum INTEGER, lines BLOB,
        PRIMARY KEY (stream, end));
    CREATE TABLE keys (stream TEXT, key TEXT, time INTEGER, sha256 BLOB, start INTEGER, end INTEGER,
        PRIMARY KEY (stream, key));
    CREATE INDEX keys_by_time ON keys (time)"];

const DEFAULT_RETENTION_BYTES: u64 = 1 << 30;
const DEFAULT_RETENTION_SECONDS: u64 = 7 * 24 * 3600;
const KEY_SECONDS: i64 = 24 * 3600;
const PAGE_BYTES: usize = 16 << 20;
const LONGEST_KEY: usize = 256;

#[derive(Clone, Debug)]
pub struct Info {
    pub name: String,
    /// Tells a stream from an earlier one of the same name.
    pub id: String,
    pub offsets: Range<u64>,
    pub bytes: u64,
    pub retention_bytes: u64,
    pub retention_seconds: u64,
}

fn number(row: &Row, column: usize) -> rusqlite::Result<u64> {
    row.get::<_, i64>(column).map(|value| value as u64)
}

fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl Info {
    fn read(row: &Row) -> rusqlite::Result<Self> {
        Ok(Self {
            name: row.get(0)?,
            id: row.get(1)?,
            offsets: number(row, 2)?..number(row, 3)?,
            bytes: number(row, 4)?,
            retention_bytes: number(row, 5)?,
            retention_seconds: number(row, 6)?,
        })
    }

    fn load(connection: &Connection, name: &str) -> rusqlite::Result<Option<Self>> {
        connection
            .prepare_cached("SELECT * FROM streams WHERE name = ?")?
            .query_row([name], Self::read)
            .optional()
    }

    fn load_or_create(connection: &Connection, name: &str) -> rusqlite::Result<Self> {
        Ok(Self::load(connection, name)?.unwrap_or_else(|| Self {
            name: name.into(),
            id: uuid::Uuid::new_v4().to_string(),
            offsets: 0..0,
            bytes: 0,
            retention_bytes: DEFAULT_RETENTION_BYTES,
            retention_seconds: DEFAULT_RETENTION_SECONDS,
        }))
    }

    /// Drops the chunks that are past retention, and stores what is left of the stream.
    fn trim_and_save(&mut self, connection: &Connection, now: i64) -> rusqlite::Result<()> {
        let expiry = now.saturating_sub(signed(self.retention_seconds));
        let mut oldest = connection
            .prepare_cached("SELECT end, time, length(lines) FROM chunks WHERE stream = ? ORDER BY end")?;
        let mut chunks = oldest.query([&self.name])?;
        while let Some(chunk) = chunks.next()? {
            // The newest chunk may be over the size limit, or it could never be read.
            let is_surplus = self.bytes > self.retention_bytes && number(chunk, 0)? < self.offsets.end;
            if !is_surplus && chunk.get::<_, i64>(1)? >= expiry {
                break;
            }
            self.offsets.start = number(chunk, 0)?;
            self.bytes -= number(chunk, 2)?;
        }
        drop(chunks);
        let numbers =
            [self.offsets.start, self.offsets.end, self.bytes, self.retention_bytes, self.retention_seconds];
        let [start, end, bytes, retention_bytes, retention_seconds] = numbers.map(signed);
        connection
            .prepare_cached("DELETE FROM chunks WHERE stream = ? AND end <= ?")?
            .execute(params![self.name, start])?;
        connection
            .prepare_cached("INSERT OR REPLACE INTO streams VALUES (?, ?, ?, ?, ?, ?, ?)")?
            .execute(params![self.name, self.id, start, end, bytes, retention_bytes, retention_seconds])
            .map(drop)
    }
}

/// The rows of one append.
pub struct Chunk {
    pub offsets: Range<u64>,
    lines: Vec<u8>,
}

impl Chunk {
    /// The rows whose offsets are in `wanted`.
    pub fn rows(&self, wanted: &Range<u64>) -> impl Iterator<Item = (u64, &[u8])> {
        let rows = self.offsets.clone().zip(self.lines.split(|byte| *byte == b'\n'));
        rows.filter(|(offset, _)| wanted.contains(offset))
    }
}

pub struct Streams {
    writer: Database,
    reader: Database,
    clock: Arc<dyn Clock>,
    readers: Mutex<Vec<(String, Weak<Signal>)>>,
}

impl Streams {
    pub fn open(path: &Path, clock: Arc<dyn Clock>) -> Result<Self> {
        let open = || Database::open(path, Durability::Synced, MIGRATIONS);
        Ok(Self { writer: open()?, reader: open()?, clock, readers: Mutex::default() })
    }

    fn now(&self) -> i64 {
        self.clock.now() / 1_000_000
    }

    fn write<T>(&self, change: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.writer.with(|connection| {
            let transaction = connection.transaction()?;
            let outcome = change(&transaction)?;
            transaction.commit().map(|()| outcome)
        })
    }

    pub fn list(&self) -> Result<Vec<Info>> {
        self.reader.select("SELECT * FROM streams ORDER BY name", [], Info::read)
    }

    pub fn info(&self, name: &str) -> Result<Option<Info>> {
        self.reader.with(|connection| Info::load(connection, name))
    }

    pub fn get(&self, name: &str) -> Outcome<Info> {
        match self.info(name)? {
            Some(info) => Ok(info),
            None => Err(Problem::not_found("stream", name, self.list()?.iter().map(|known| &*known.name))),
        }
    }

    pub fn ensure(&self, name: &str) -> Result<()> {
        self.info(name)?.map_or_else(|| self.configure(name, &StreamSettings::default()), Ok).map(drop)
    }

    /// Creates the stream if need be. A limit that is not given stays as it is.
    pub fn configure(&self, name: &str, settings: &StreamSettings) -> Result<Info> {
        names::check("stream", name)?;
        if settings.retention_bytes == Some(0) || settings.retention_seconds == Some(0) {
            refuse!("a retention limit is 0; give 1 or more");
        }
        self.write(|connection| {
            let mut info = Info::load_or_create(connection, name)?;
            info.retention_bytes = settings.retention_bytes.unwrap_or(info.retention_bytes);
            info.retention_seconds = settings.retention_seconds.unwrap_or(info.retention_seconds);
            info.trim_and_save(connection, self.now()).map(|()| info)
        })
    }

    /// Creates the stream if need be, and returns once the rows are on the disk.
    pub fn append(&self, name: &str, lines: &Lines, key: Option<&str>) -> Outcome<Appended> {
        names::check("stream", name)?;
        if key.is_some_and(|key| !(1..=LONGEST_KEY).contains(&key.len())) {
            return Err(
                Code::InvalidRequest.because(format!("an `Idempotency-Key` has 1 to {LONGEST_KEY} bytes"))
            );
        }
        let keyed = key.map(|key| (key, Sha256::digest(&lines.text).to_vec()));
        let checksum = crc32fast::hash(&lines.text);
        let (offsets, first_sha256) = self.write(|connection| {
            let seen = connection
                .prepare_cached("SELECT start, end, sha256 FROM keys WHERE stream = ? AND key = ?")?
                .query_row(params![name, key], |row| {
                    Ok((number(row, 0)?..number(row, 1)?, Some(row.get(2)?)))
                });
            if let Some(seen) = seen.optional()? {
                return Ok(seen);
            }
            let (mut info, now) = (Info::load_or_create(connection, name)?, self.now());
            let offsets = info.offsets.end..info.offsets.end + lines.rows;
            let (start, end) = (signed(offsets.start), signed(offsets.end));
            if lines.rows > 0 {
                let mut insert = connection.prepare_cached("INSERT INTO chunks VALUES (?, ?, ?, ?, ?, ?)")?;
                insert.execute(params![name, start, end, now, checksum, lines.text])?;
            }
            if let Some((key, sha256)) = &keyed {
                let mut insert = connection.prepare_cached("INSERT INTO keys VALUES (?, ?, ?, ?, ?, ?)")?;
                insert.execute(params![name, key, now, sha256, start, end])?;
            }
            info.offsets.end = offsets.end;
            info.bytes += lines.text.len() as u64;
            info.trim_and_save(connection, now).map(|()| (offsets, None::<Vec<u8>>))
        })?;
        if let (Some(first), Some((key, sha256))) = (&first_sha256, &keyed)
            && first != sha256
        {
            return Err(Code::Conflict.because(format!(
                "the idempotency key {key:?} was used for other rows; give each request its own"
            )));
        }
        self.wake_readers(name);
        Ok(Appended {
            rows: lines.rows,
            start_offset: offsets.start,
            end_offset: offsets.end,
            duplicate: first_sha256.is_some(),
        })
    }

    /// The first chunk that ends after `offset`. It starts later still if retention has dropped that row.
    pub fn chunk_after(&self, name: &str, offset: u64) -> Result<Option<Chunk>> {
        let sql = "SELECT start, end, lines, checksum FROM chunks WHERE stream = ? AND end > ? ORDER BY end LIMIT 1";
        let mut found = self.reader.select(sql, params![name, signed(offset)], |row| {
            let chunk = Chunk { offsets: number(row, 0)?..number(row, 1)?, lines: row.get(2)? };
            Ok((chunk, row.get::<_, u32>(3)?))
        })?;
        match found.pop() {
            Some((chunk, checksum)) if crc32fast::hash(&chunk.lines) != checksum => Err(self
                .reader
                .damaged(format!("rows {:?} of `{name}` have the wrong checksum", chunk.offsets))),
            found => Ok(found.map(|(chunk, _)| chunk)),
        }
    }

    /// Up to `limit` rows from an offset on, or else the last ones.
    pub fn read(&self, name: &str, from: Option<u64>, limit: usize) -> Outcome<StreamRows> {
        let kept = self.get(name)?.offsets;
        let start = from.unwrap_or(kept.end.saturating_sub(limit as u64)).clamp(kept.start, kept.end);
        let mut wanted = start..kept.end.min(start + limit as u64);
        let (mut page, mut bytes) =
            (StreamRows { start_offset: start, end_offset: start, rows: Vec::new() }, 0);
        while !wanted.is_empty()
            && bytes < PAGE_BYTES
            && let Some(chunk) =
                self.chunk_after(name, wanted.start)?.filter(|chunk| chunk.offsets.start <= wanted.start)
        {
            for (offset, line) in chunk.rows(&wanted) {
                page.rows.push(self.reader.decode(line)?);
                (page.end_offset, bytes) = (offset + 1, bytes + line.len());
            }
            wanted.start = chunk.offsets.end;
        }
        Ok(page)
    }

    pub fn delete(&self, name: &str) -> Result<()> {
        self.write(|connection| {
            connection.execute("DELETE FROM chunks WHERE stream = ?", [name])?;
            connection.execute("DELETE FROM keys WHERE stream = ?", [name])?;
            connection.execute("DELETE FROM streams WHERE name = ?", [name]).map(drop)
        })
    }

    /// Enforces the limits on age for streams that nobody appends to.
    pub fn trim_all(&self) -> Result<()> {
        let (now, streams) = (self.now(), self.list()?);
        self.write(|connection| {
            for stream in streams.iter().filter(|stream| stream.bytes > 0) {
                if let Some(mut info) = Info::load(connection, &stream.name)? {
                    info.trim_and_save(connection, now)?;
                }
            }
            connection.execute("DELETE FROM keys WHERE time < ?", [now - KEY_SECONDS]).map(drop)
        })
    }

    /// Wakes the signal after each append, for as long as it lives.
    fn subscribe(&self, name: &str, signal: &Arc<Signal>) {
        let mut readers = self.readers.lock();
        readers.retain(|(_, signal)| signal.strong_count() > 0);
        readers.push((name.into(), Arc::downgrade(signal)));
    }

    fn wake_readers(&self, name: &str) {
        let readers = self.readers.lock();
        let signals =
            readers.iter().filter(|(stream, _)| stream == name).filter_map(|(_, signal)| signal.upgrade());
        signals.for_each(|signal| signal.wake());
    }
}
