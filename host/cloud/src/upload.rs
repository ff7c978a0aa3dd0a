//! Writing an object: a small one in one request, a large one in parts as they fill.

use std::{
    collections::VecDeque,
    io::{self, Write},
    sync::Arc,
    thread::JoinHandle,
};

use bytes::Bytes;
use object_store::{MultipartUpload, ObjectStoreExt, multipart::PartId, path::Path as Key};
use serde::{Deserialize, Serialize};
use wasmill_model::{Error, Result};
use wasmill_storage::Upload;

use crate::{
    bucket::{Bucket, key},
    connect::{Client, Flat},
    failure::{Failure, Outcome, Verdict},
};

/// All parts but the last have this size, as Cloudflare's R2 demands.
const PART_BYTES: usize = 8 << 20;
const MAX_PARTS: usize = 10_000;
const PARTS_IN_FLIGHT: usize = 2;

/// Parts that the store holds, and that are not an object yet. A ticket stores this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Parts {
    pub key: String,
    id: String,
    tags: Vec<String>,
    size: u64,
}

impl Parts {
    /// Safe to repeat.
    pub fn complete(&self, bucket: &Bucket, store: &dyn Flat) -> Outcome<()> {
        let key = key(&self.key)?;
        let parts = || self.tags.iter().map(|tag| PartId { content_id: tag.clone() }).collect();
        let Err(failure) = bucket
            .call("write", &key, async || Ok(store.complete_multipart(&key, &self.id, parts()).await?))
        else {
            return Ok(());
        };
        // A store forgets an upload once it is complete.
        let is_done = failure.verdict != Verdict::Passing
            && bucket.stat_file(&key)?.is_some_and(|found| found.size == self.size);
        if is_done { Ok(()) } else { Err(failure) }
    }

    /// What this fails to remove is invisible, and left to the bucket's lifecycle rule.
    pub fn abort(&self, bucket: &Bucket, store: &dyn Flat) {
        if let Ok(key) = key(&self.key) {
            let _ =
                bucket.call_once("abort", &key, async || Ok(store.abort_multipart(&key, &self.id).await?));
        }
    }
}

enum Progress {
    Parts {
        store: Arc<dyn Flat>,
        parts: Parts,
        sending: VecDeque<JoinHandle<Outcome<PartId>>>,
    },
    /// HDFS takes the bytes in order, and cannot be sent any again.
    Stream(Box<dyn MultipartUpload>),
}

pub struct ObjectUpload {
    bucket: Arc<Bucket>,
    key: Key,
    /// The name to which it will be moved. Its parts, if it has any, go there directly.
    destination: Option<Key>,
    buffer: Vec<u8>,
    progress: Option<Progress>,
    /// After a lost part, the object must never appear.
    failure: Option<Error>,
}

impl ObjectUpload {
    pub fn new(bucket: Arc<Bucket>, key: Key, destination: Option<Key>) -> Self {
        Self { bucket, key, destination, buffer: Vec::new(), progress: None, failure: None }
    }

    fn begin(&self) -> Outcome<Progress> {
        let bucket = &self.bucket;
        let Client::Flat(store) = &bucket.client else {
            let begin = async || Ok(bucket.client.objects().put_multipart(&self.key).await?);
            return bucket.call("write", &self.key, begin).map(Progress::Stream);
        };
        let key = self.destination.as_ref().unwrap_or(&self.key);
        let id = bucket.call("write", key, async || Ok(store.create_multipart(key).await?))?;
        let parts = Parts { key: key.to_string(), id, tags: Vec::new(), size: 0 };
        Ok(Progress::Parts { store: store.clone(), parts, sending: VecDeque::new() })
    }

    /// Sends the buffer, and waits until no more than `in_flight` parts are on their way.
    fn send(&mut self, in_flight: usize) -> Result<()> {
        let progress = self.progress.take().map_or_else(|| self.begin(), Ok)?;
        let bytes = Bytes::from(std::mem::take(&mut self.buffer));
        let (store, parts, sending) = match self.progress.insert(progress) {
            Progress::Parts { store, parts, sending } => (store.clone(), parts, sending),
            Progress::Stream(stream) => {
                let send = async || Ok(stream.put_part(bytes.clone().into()).await?);
                return Ok(self.bucket.call_once("write", &self.key, send)?);
            }
        };
        let (bucket, key, id) = (self.bucket.clone(), key(&parts.key)?, parts.id.clone());
        let number = parts.tags.len() + sending.len();
        if number == MAX_PARTS {
            let (url, limit) = (bucket.url(&key), (MAX_PARTS * PART_BYTES) >> 30);
            return Err(Error::data(format!(
                "{url} would be larger than the limit of {limit} GiB; write smaller files"
            )));
        }
        parts.size += bytes.len() as u64;
        let send = move || {
            bucket.call("write", &key, async || {
                Ok(store.put_part(&key, &id, number, bytes.clone().into()).await?)
            })
        };
        sending.push_back(
            std::thread::Builder::new().name("upload".into()).spawn(send).map_err(Error::unavailable)?,
        );
        while sending.len() > in_flight
            && let Some(oldest) = sending.pop_front()
        {
            parts.tags.push(wait_for(oldest)?.content_id);
        }
        Ok(())
    }
}

fn wait_for(part: JoinHandle<Outcome<PartId>>) -> Outcome<PartId> {
    let joined = tokio::task::block_in_place(|| part.join());
    joined.unwrap_or_else(|_| Err(Failure::new(Verdict::Passing, "the thread that sent a part panicked")))
}

impl Write for ObjectUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // A full part waits for more bytes, so that the last one is never empty.
        if self.buffer.len() == PART_BYTES && !bytes.is_empty() && self.failure.is_none() {
            self.failure = self.send(PARTS_IN_FLIGHT).err();
        }
        if let Some(failure) = &self.failure {
            return Err(io::Error::other(failure.clone()));
        }
        let length = bytes.len().min(PART_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..length]);
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for ObjectUpload {
    fn finish(mut self: Box<Self>) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        if self.progress.is_some() {
            self.send(0)?;
        }
        let Self { bucket, key, destination, buffer, progress, .. } = &mut *self;
        match progress {
            None => bucket.put(key, std::mem::take(buffer).into())?,
            Some(Progress::Stream(stream)) => {
                drop(bucket.call_once("write", key, async || Ok(stream.complete().await?))?)
            }
            Some(Progress::Parts { parts, .. }) if destination.is_some() => {
                bucket.write_ticket(key, parts)?
            }
            Some(Progress::Parts { store, parts, .. }) => parts.complete(bucket, &**store)?,
        }
        *progress = None;
        Ok(())
    }
}

/// A store charges for the parts of an upload that is never finished.
impl Drop for ObjectUpload {
    fn drop(&mut self) {
        match self.progress.take() {
            None => {}
            Some(Progress::Stream(mut stream)) => {
                let _ = self.bucket.call_once("abort", &self.key, async || Ok(stream.abort().await?));
            }
            Some(Progress::Parts { store, parts, sending }) => {
                // A part that arrived after the abort would be kept.
                sending.into_iter().for_each(|part| drop(wait_for(part)));
                parts.abort(&self.bucket, &*store);
            }
        }
    }
}
