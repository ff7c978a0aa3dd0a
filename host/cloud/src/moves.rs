//! Giving an object another name, on stores that cannot rename.
//!
//! A small draft is copied, and then deleted. A large one is never copied: its parts went to its final
//! name, where they stay invisible until the upload is completed. In the draft's place lies a
//! *ticket* that lists them, so that any process can complete the upload or give it up.

use std::sync::Arc;

use object_store::{ObjectStoreExt, path::Path as Key};
use wasmill_model::{Error, Result};
use wasmill_storage::{
    Reader, Service, Upload,
    envelope::{Format, damaged},
};

use crate::{
    bucket::{Bucket, key},
    connect::Client,
    failure::{Failure, Outcome, Verdict, unless},
    reader::ObjectReader,
    upload::{ObjectUpload, Parts},
};

const TICKET: Format = Format { kind: "pending-upload", version: 1 };
const TICKET_ENDING: &str = ".wasmill-parts";
const COPY_BLOCK: usize = 1 << 20;

pub fn is_ticket(key: &Key) -> bool {
    key.as_ref().ends_with(TICKET_ENDING)
}

fn ticket_of(draft: &Key) -> Outcome<Key> {
    key(&format!("{draft}{TICKET_ENDING}"))
}

/// Copies by way of this process.
pub fn relay(from: &dyn Reader, mut to: Box<dyn Upload>) -> Result<()> {
    for offset in (0..from.size()).step_by(COPY_BLOCK) {
        let block = from.read_at(offset, (from.size() - offset).min(COPY_BLOCK as u64) as usize)?;
        to.write_all(&block).map_err(Error::unavailable)?;
    }
    to.finish()
}

impl Bucket {
    pub fn write_ticket(&self, draft: &Key, parts: &Parts) -> Result<()> {
        Ok(self.put(&ticket_of(draft)?, TICKET.seal_json(parts)?.into())?)
    }

    fn read_ticket(&self, ticket: &Key) -> Result<Option<Parts>> {
        let read =
            self.call("read", ticket, async || Ok(self.client.objects().get(ticket).await?.bytes().await?));
        let Some(bytes) = unless(Verdict::Missing, read)? else { return Ok(None) };
        let path = self.url(ticket).path();
        serde_json::from_slice(&TICKET.unseal(&path, bytes)?).map_err(|error| damaged(&path, error))
    }

    pub fn abandon(&self, ticket: &Key) -> Result<()> {
        if let (Client::Flat(store), Some(parts)) = (&self.client, self.read_ticket(ticket)?) {
            parts.abort(self, &**store);
        }
        Ok(())
    }

    /// Makes `from` appear as `to`, and returns what is then left to delete.
    pub fn reveal(self: &Arc<Self>, from: &Key, to: &Key) -> Result<Option<Key>> {
        let Client::Flat(store) = &self.client else {
            let rename = async || Ok(self.client.objects().rename(from, to).await?);
            if self.stat_file(from)?.is_some() {
                unless(Verdict::Missing, self.call("move a file to", to, rename))?;
            }
            return Ok(None);
        };
        if self.copy(from, to)? {
            return Ok(Some(from.clone()));
        }
        let ticket = ticket_of(from)?;
        let Some(mut parts) = self.read_ticket(&ticket)? else { return Ok(None) };
        parts.key = to.to_string();
        match parts.complete(self, &**store) {
            Ok(()) => Ok(Some(ticket)),
            Err(failure) if failure.verdict == Verdict::Missing => Err(Error::corrupt(format!(
                "{}. If nobody has removed that file, its parts expired before they were published: rewind the \
                 query to write its rows again. To go on without it, delete {}",
                failure.message,
                self.url(&ticket)
            ))),
            Err(failure) => Err(failure.into()),
        }
    }

    /// False if `from` is not there.
    fn copy(self: &Arc<Self>, from: &Key, to: &Key) -> Result<bool> {
        // Azure may still be copying when it answers, and deleting the source would then lose the file.
        if self.address.service != Service::Azure {
            match self.call("copy a file to", to, async || Ok(self.client.objects().copy(from, to).await?)) {
                // S3 copies no more than 5 GB at once.
                Err(Failure { verdict: Verdict::Refused, .. }) => {}
                copied => return Ok(unless(Verdict::Missing, copied)?.is_some()),
            }
        }
        let Some(reader) = unless(Verdict::Missing, ObjectReader::open(self.clone(), from.clone()))? else {
            return Ok(false);
        };
        relay(&reader, Box::new(ObjectUpload::new(self.clone(), to.clone(), None))).map(|()| true)
    }
}
