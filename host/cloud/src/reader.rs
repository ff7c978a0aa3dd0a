//! Reading an object in ranges.
//!
//! The formats read in small steps, along one run of a file or, for Parquet, along one for each
//! column. So each run has a window in memory, which grows as long as the run goes on.

use std::sync::Arc;

use bytes::Bytes;
use object_store::{GetOptions, ObjectMeta, ObjectStoreExt, path::Path as Key};
use parking_lot::Mutex;
use wasmill_model::{Error, Result};
use wasmill_storage::Reader;

use crate::{
    bucket::Bucket,
    failure::{Failure, Outcome, Verdict, unless},
    listing,
};

/// A file up to this size is read in the request that opens it.
const LEAST_WINDOW: u64 = 512 << 10;
const LARGEST_WINDOW: u64 = 8 << 20;
const GROWTH: u64 = 4;
const MAX_HELD_BYTES: u64 = 64 << 20;

struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

pub struct ObjectReader {
    bucket: Arc<Bucket>,
    key: Key,
    meta: ObjectMeta,
    tag: Option<String>,
    /// The one that was used last comes last.
    windows: Mutex<Vec<Window>>,
}

impl ObjectReader {
    pub fn open(bucket: Arc<Bucket>, key: Key) -> Outcome<Self> {
        let objects = bucket.client.objects();
        let (meta, bytes) = bucket.call("read", &key, async || {
            match objects.get_opts(&key, GetOptions::new().with_range(Some(0..LEAST_WINDOW))).await {
                Ok(reply) => Ok((reply.meta.clone(), reply.bytes().await?)),
                // An empty object has no range, and each store says so in its own way.
                Err(error @ object_store::Error::Generic { .. })
                    if error.to_string().to_lowercase().contains("range") =>
                {
                    let meta = objects.head(&key).await?;
                    if meta.size == 0 { Ok((meta, Bytes::new())) } else { Err(error.into()) }
                }
                Err(error) => Err(error.into()),
            }
        })?;
        Ok(Self {
            tag: listing::tag(&meta),
            windows: vec![Window { start: 0, bytes }].into(),
            bucket,
            key,
            meta,
        })
    }

    fn fetch(&self, start: u64, end: u64) -> Result<Window> {
        let options = GetOptions::new().with_range(Some(start..end)).with_if_match(self.meta.e_tag.clone());
        let fetched = self.bucket.call("read", &self.key, async || {
            let reply = self.bucket.client.objects().get_opts(&self.key, options.clone()).await?;
            // For a store that ignores the condition.
            if (&reply.meta.e_tag, reply.meta.size) != (&self.meta.e_tag, self.meta.size) {
                return Err(Failure::new(Verdict::Conflict, "it has changed"));
            }
            let bytes = reply.bytes().await?;
            let is_whole = bytes.len() as u64 == end - start;
            is_whole.then_some(bytes).ok_or_else(|| Failure::new(Verdict::Passing, "the reply was cut short"))
        });
        let bytes = unless(Verdict::Conflict, fetched)?;
        bytes
            .map(|bytes| Window { start, bytes })
            .ok_or_else(|| wasmill_storage::changed(&self.bucket.url(&self.key).path()))
    }

    /// `buffer` is no longer than a window may be.
    fn fill_from_window(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        let (end, size, mut windows) = (offset + buffer.len() as u64, self.size(), self.windows.lock());
        let mut take = |reach: u64| {
            let position = windows.iter().rposition(|window| window.start <= offset && reach <= window.end());
            position.map(|position| windows.remove(position))
        };
        let window = if let Some(window) = take(end) {
            window
        } else if let Some(outrun) = take(offset) {
            let length = (outrun.bytes.len() as u64 * GROWTH).clamp(LEAST_WINDOW, LARGEST_WINDOW);
            self.fetch(offset, end.max(offset + length).min(size))?
        } else {
            // Near the end it reaches back, since a footer is read from its last bytes towards its first.
            let start = offset.min(size.saturating_sub(LEAST_WINDOW));
            self.fetch(start, end.max(start + LEAST_WINDOW).min(size))?
        };
        buffer.copy_from_slice(&window.bytes[(offset - window.start) as usize..][..buffer.len()]);
        windows.push(window);
        while windows.iter().map(|window| window.bytes.len() as u64).sum::<u64>() > MAX_HELD_BYTES {
            windows.remove(0);
        }
        Ok(())
    }
}

impl Reader for ObjectReader {
    fn size(&self) -> u64 {
        self.meta.size
    }

    fn tag(&self) -> Option<&str> {
        self.tag.as_deref()
    }

    fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.size() {
            let url = self.bucket.url(&self.key);
            return Err(Error::unavailable(format!("cannot read {url}: it ends at byte {}", self.size())));
        }
        let offsets = (offset..).step_by(LARGEST_WINDOW as usize);
        offsets
            .zip(buffer.chunks_mut(LARGEST_WINDOW as usize))
            .try_for_each(|(at, part)| self.fill_from_window(at, part))
    }
}
