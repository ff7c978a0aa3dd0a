//! The store that sends each path to its bucket.

use std::{
    collections::HashMap,
    ffi::OsStr,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use object_store::path::Path as Key;
use parking_lot::Mutex;
use wasmill_model::{Options, Result};
use wasmill_storage::{
    Address, Entry, Listing, PARALLEL_REQUESTS, Reader, Service, Storage, Store, Upload, in_parallel,
    is_remote,
};

use crate::{
    bucket::{self, Bucket},
    moves,
    reader::ObjectReader,
    settings::{self, Settings},
    upload::ObjectUpload,
};

pub enum Location {
    Below(Address, Settings),
    /// With the environment's settings.
    Anywhere,
}

type Object = (Arc<Bucket>, Key);

/// The position of a location, and a bucket.
type BucketId = (usize, (Service, String));

pub struct Router {
    /// The first that holds a path serves it.
    locations: Vec<Location>,
    /// Serves the paths that none holds.
    rest: Arc<dyn Store>,
    /// A query's settings do not apply to what is the server's own, such as its checkpoints.
    granted: Storage,
    buckets: Mutex<HashMap<BucketId, Arc<Bucket>>>,
}

impl Router {
    pub fn new(locations: Vec<Location>, behind: &Storage) -> Self {
        Self { locations, rest: behind.store.clone(), granted: behind.clone(), buckets: Mutex::default() }
    }

    fn find(&self, path: &Path) -> Result<Option<Object>> {
        if !is_remote(path) {
            return Ok(None);
        }
        let address = Address::of(path)?;
        let holds = |location: &Location| match location {
            Location::Below(folder, _) => folder.holds(&address) && self.granted.resolve(path).is_ok(),
            Location::Anywhere => true,
        };
        let Some(position) = self.locations.iter().position(holds) else { return Ok(None) };
        let (id, key) = ((position, address.bucket()), bucket::key(&address.key)?);
        let mut buckets = self.buckets.lock();
        if let Some(bucket) = buckets.get(&id) {
            return Ok(Some((bucket.clone(), key)));
        }
        let settings = match &self.locations[position] {
            Location::Below(_, settings) => settings.clone(),
            Location::Anywhere => Settings::new(&address, &Options::default(), false, &settings::variable)
                .map_err(|error| error.context(address.with_key("")))?,
        };
        let bucket = Arc::new(Bucket::new(&address, &settings)?);
        buckets.insert(id, bucket.clone());
        Ok(Some((bucket, key)))
    }

    /// Moves a file of which one name or both are ours, and returns what is left to delete.
    fn reveal(&self, from: &Path, to: &Path) -> Result<Option<Object>> {
        let source = self.find(from)?;
        if let (Some((bucket, from)), Some((other, to))) = (&source, self.find(to)?)
            && Arc::ptr_eq(bucket, &other)
        {
            return Ok(bucket.reveal(from, &to)?.map(|left| (other, left)));
        }
        let reader = match self.open(from) {
            Err(error) if error.is_missing() => return Ok(None),
            opened => opened?,
        };
        if is_remote(to) {
            moves::relay(&*reader, self.upload(to)?)?;
        } else {
            // A local upload can be seen half-written.
            let draft = to.with_file_name(format!(".{}.tmp", uuid::Uuid::new_v4().simple()));
            moves::relay(&*reader, self.upload(&draft)?)?;
            self.rest.rename(&[(draft, to.into())])?;
        }
        if source.is_none() { self.rest.delete_files(&[from.into()]).map(|()| None) } else { Ok(source) }
    }
}

fn by_bucket(objects: &[Object], mut act: impl FnMut(&Bucket, &[Key]) -> Result<()>) -> Result<()> {
    objects
        .chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0))
        .try_for_each(|alike| act(&alike[0].0, &alike.iter().map(|(_, key)| key.clone()).collect::<Vec<_>>()))
}

impl Store for Router {
    fn open(&self, path: &Path) -> Result<Arc<dyn Reader>> {
        let Some((bucket, key)) = self.find(path)? else { return self.rest.open(path) };
        Ok(Arc::new(ObjectReader::open(bucket, key)?))
    }

    fn stat(&self, path: &Path) -> Result<Option<Entry>> {
        let Some((bucket, key)) = self.find(path)? else { return self.rest.stat(path) };
        Ok(bucket.stat(&key)?.map(|found| found.at(path.into())))
    }

    fn stat_file(&self, path: &Path) -> Result<Option<Entry>> {
        let Some((bucket, key)) = self.find(path)? else { return self.rest.stat_file(path) };
        Ok(bucket.stat_file(&key)?.map(|found| found.at(path.into())))
    }

    fn entries(
        &self,
        folder: &Path,
        listing: Listing,
        visit: &mut dyn FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let Some((bucket, key)) = self.find(folder)? else {
            return self.rest.entries(folder, listing, visit);
        };
        bucket.list(&key, listing, &mut |name, found| visit(found.at(folder.join(name))))
    }

    fn list(&self, folder: &Path, visit: &mut dyn FnMut(&OsStr) -> Result<()>) -> Result<()> {
        let Some((bucket, key)) = self.find(folder)? else { return self.rest.list(folder, visit) };
        bucket.list(&key, Listing::default(), &mut |name, _| visit(name.as_ref()))
    }

    fn upload(&self, path: &Path) -> Result<Box<dyn Upload>> {
        let Some((bucket, key)) = self.find(path)? else { return self.rest.upload(path) };
        Ok(Box::new(ObjectUpload::new(bucket, key, None)))
    }

    fn stage(&self, draft: &Path, path: &Path) -> Result<Box<dyn Upload>> {
        match (self.find(draft)?, self.find(path)?) {
            (None, None) => self.rest.stage(draft, path),
            (Some((bucket, draft)), Some((other, key))) if Arc::ptr_eq(&bucket, &other) => {
                Ok(Box::new(ObjectUpload::new(bucket, draft, Some(key))))
            }
            _ => self.upload(draft),
        }
    }

    fn create(&self, path: &Path, bytes: &[u8]) -> Result<bool> {
        let Some((bucket, key)) = self.find(path)? else { return self.rest.create(path, bytes) };
        bucket.check_create(&key.parent().unwrap_or_default())?;
        Ok(bucket.create(&key, Bytes::copy_from_slice(bytes))?)
    }

    fn check_create(&self, folder: &Path) -> Result<()> {
        let Some((bucket, key)) = self.find(folder)? else { return self.rest.check_create(folder) };
        bucket.check_create(&key)
    }

    fn replace(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let Some((bucket, key)) = self.find(path)? else { return self.rest.replace(path, bytes) };
        Ok(bucket.put(&key, Bytes::copy_from_slice(bytes))?)
    }

    fn rename(&self, moves: &[(PathBuf, PathBuf)]) -> Result<()> {
        let (mut ours, mut others) = (Vec::new(), Vec::new());
        for (from, to) in moves {
            let is_ours = self.find(from)?.is_some() || self.find(to)?.is_some();
            if is_ours { &mut ours } else { &mut others }.push((from.clone(), to.clone()));
        }
        self.rest.rename(&others)?;
        let left = in_parallel(&ours, PARALLEL_REQUESTS, &|(from, to)| self.reveal(from, to))?;
        by_bucket(&Vec::from_iter(left.into_iter().flatten()), |bucket, keys| Ok(bucket.delete_files(keys)?))
    }

    fn delete(&self, path: &Path) -> Result<()> {
        let Some((bucket, key)) = self.find(path)? else { return self.rest.delete(path) };
        bucket.delete(&key)
    }

    fn delete_files(&self, paths: &[PathBuf]) -> Result<()> {
        let (mut ours, mut others) = (Vec::new(), Vec::new());
        for path in paths {
            match self.find(path)? {
                Some(object) => ours.push(object),
                None => others.push(path.clone()),
            }
        }
        self.rest.delete_files(&others)?;
        by_bucket(&ours, Bucket::discard)
    }
}
