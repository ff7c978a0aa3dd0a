//! One bucket, container or file system, and the requests that concern whole objects.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytes::Bytes;
use futures::{StreamExt, stream};
use object_store::{ObjectStoreExt, PutMode, path::Path as Key};
use wasmill_model::{Result, refuse};
use wasmill_storage::{Address, Listing, PARALLEL_REQUESTS, Service, in_parallel};

use crate::{
    connect::Client,
    failure::{Failure, Outcome, Patience, Verdict, unless},
    moves,
    settings::Settings,
};

/// The most that Azure deletes in one request.
const DELETE_BATCH: usize = 256;

pub struct Bucket {
    /// With no key.
    pub address: Address,
    pub client: Client,
    pub patience: Patience,
    has_conditional_writes: AtomicBool,
}

/// The key of an entry of a folder.
pub fn below(folder: &Key, name: &str) -> String {
    if folder.is_root() { name.into() } else { format!("{folder}/{name}") }
}

/// Takes the text as it stands, where `Key::from` would escape some of its characters.
pub fn key(text: &str) -> Outcome<Key> {
    Ok(Key::parse(text).map_err(object_store::Error::from)?)
}

impl Bucket {
    pub fn new(address: &Address, settings: &Settings) -> Result<Self> {
        Ok(Self {
            address: address.with_key(""),
            client: Client::new(address, settings)?,
            patience: settings.patience,
            has_conditional_writes: (address.service == Service::Hdfs).into(),
        })
    }

    pub fn url(&self, key: &Key) -> Address {
        self.address.with_key(key.as_ref())
    }

    /// Sends a request, again if need be. `action` completes "cannot …".
    pub fn call<T>(&self, action: &str, key: &Key, request: impl AsyncFnMut() -> Outcome<T>) -> Outcome<T> {
        self.patience.run(request).map_err(|failure| self.explain(action, key, failure))
    }

    /// For a request that cannot or need not be repeated.
    pub fn call_once<T>(
        &self,
        action: &str,
        key: &Key,
        request: impl AsyncFnMut() -> Outcome<T>,
    ) -> Outcome<T> {
        let patience = Patience { retries: 0, ..self.patience };
        patience.run(request).map_err(|failure| self.explain(action, key, failure))
    }

    fn explain(&self, action: &str, key: &Key, failure: Failure) -> Failure {
        Failure { message: format!("cannot {action} {}: {}", self.url(key), failure.message), ..failure }
    }

    pub fn put(&self, key: &Key, bytes: Bytes) -> Outcome<()> {
        self.call("write", key, async || Ok(self.client.objects().put(key, bytes.clone().into()).await?))
            .map(drop)
    }

    pub fn create(&self, key: &Key, bytes: Bytes) -> Outcome<bool> {
        let (objects, mut tries) = (self.client.objects(), 0);
        self.call("write", key, async || {
            tries += 1;
            let put = objects.put_opts(key, bytes.clone().into(), PutMode::Create.into()).await;
            if unless(Verdict::Conflict, put.map_err(Failure::from))?.is_some() {
                return Ok(true);
            }
            // S3 also reports a conflict with a write that is under way, and that may yet fail.
            let Some(found) = unless(Verdict::Missing, objects.get(key).await.map_err(Failure::from))? else {
                return Err(Failure::new(Verdict::Passing, "another write to it is under way"));
            };
            // An earlier try may have got through though its reply did not.
            Ok(tries > 1 && found.meta.size == bytes.len() as u64 && found.bytes().await? == bytes)
        })
    }

    /// Some stores that speak S3 ignore the condition on a write, so one file is created twice to see.
    pub fn check_create(&self, folder: &Key) -> Result<()> {
        if self.has_conditional_writes.load(Relaxed) {
            return Ok(());
        }
        let probe = key(&below(folder, &format!(".wasmill-probe-{}.tmp", uuid::Uuid::new_v4().simple())))?;
        let create = |text: &'static str| match self.create(&probe, text.into()) {
            Err(failure) if failure.message.contains("answered 501") => Ok(None),
            other => other.map(Some),
        };
        let answers = (create("first")?, create("second")?);
        // A writer of logs may have no right to delete, and the probe is hidden.
        let _ = self.delete_files(&[probe]);
        if answers != (Some(true), Some(false)) {
            refuse!(
                "{} does not honour conditional writes (`If-None-Match: *`), so two writers could both commit \
                 there; upgrade the store, or keep checkpoints and tables on another",
                self.address
            );
        }
        self.has_conditional_writes.store(true, Relaxed);
        Ok(())
    }

    /// Deletes the files, and gives up the uploads for which any of them are tickets.
    pub fn discard(&self, keys: &[Key]) -> Result<()> {
        let tickets: Vec<_> = keys.iter().filter(|key| moves::is_ticket(key)).collect();
        in_parallel(&tickets, PARALLEL_REQUESTS, &|ticket| self.abandon(ticket))?;
        Ok(self.delete_files(keys)?)
    }

    pub fn delete_files(&self, keys: &[Key]) -> Outcome<()> {
        keys.chunks(DELETE_BATCH).try_for_each(|batch| {
            self.call("delete", &batch[0], async || {
                let keys = stream::iter(batch.to_vec()).map(Ok).boxed();
                let mut results = self.client.objects().delete_stream(keys);
                while let Some(result) = results.next().await {
                    unless(Verdict::Missing, result.map_err(Failure::from))?;
                }
                Ok(())
            })
        })
    }

    pub fn delete(&self, key: &Key) -> Result<()> {
        if let Client::Hdfs(client, _) = &self.client {
            self.call("delete", key, async || Ok(client.delete(&format!("/{key}"), true).await?))?;
            return Ok(());
        }
        let mut batch = Vec::new();
        self.list(key, Listing { recursive: true, ..Listing::default() }, &mut |name, _| {
            batch.push(self::key(&below(key, name))?);
            if batch.len() == DELETE_BATCH { self.discard(&std::mem::take(&mut batch)) } else { Ok(()) }
        })?;
        if batch.is_empty() && !key.is_root() && self.stat_file(key)?.is_some() {
            batch.push(key.clone());
        }
        self.discard(&batch)
    }
}
