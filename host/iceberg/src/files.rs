//! A table's files, by the names that its metadata gives them. Every name is checked against the grants.
//!
//! The `iceberg` crate reaches them through the traits below. Their methods block, which is sound because
//! we poll the crate's futures on the calling thread and it spawns none of the ones that we use.

use std::{fmt, io::Write, ops::Range, path::Path, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use iceberg::io::{
    FileIO, FileIOBuilder, FileMetadata, FileRead, FileWrite, InputFile, OutputFile, StorageConfig,
    StorageFactory,
};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use wasmill_model::{Error, Result};
use wasmill_storage::{Reader, Storage, Upload, is_remote};

#[derive(Clone)]
pub(crate) struct Files(pub Storage);

impl Files {
    pub fn io(&self) -> FileIO {
        FileIOBuilder::new(Arc::new(self.clone())).build()
    }

    pub fn output(&self, name: &str) -> OutputFile {
        OutputFile::new(Arc::new(self.clone()), name.into())
    }

    pub fn open(&self, name: &str) -> Result<Arc<dyn Reader>> {
        self.0.store.open(&self.0.locate(name)?)
    }

    pub fn get(&self, name: &str) -> Result<Bytes> {
        self.0.store.read(&self.0.locate(name)?)
    }

    /// For a name that is not used until this has returned.
    pub fn put(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let mut upload = self.upload(name)?;
        upload.write_all(bytes).map_err(Error::unavailable)?;
        upload.finish()
    }

    pub fn upload(&self, name: &str) -> Result<Box<dyn Upload>> {
        self.0.store.upload(&self.0.locate(name)?)
    }

    /// The names directly in a folder that pass a test, without the folder.
    pub fn list(&self, folder: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Vec<String>> {
        let mut names = Vec::new();
        self.0.store.list(&self.0.locate(folder)?, &mut |name| {
            names.extend(name.to_str().filter(|name| is_wanted(name)).map(String::from));
            Ok(())
        })?;
        Ok(names)
    }

    pub fn remove(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let paths = names.into_iter().map(|name| self.0.locate(name.as_ref())).collect::<Result<Vec<_>>>()?;
        if paths.is_empty() { Ok(()) } else { self.0.store.delete_files(&paths) }
    }
}

/// A located path as metadata spells it.
pub(crate) fn url(path: &Path) -> String {
    format!("{}{}", if is_remote(path) { "" } else { "file://" }, path.display())
}

/// Our own error if the library has only passed one on. Otherwise the table's contents are at fault.
pub(crate) fn explain(error: iceberg::Error) -> Error {
    let causes = || std::iter::successors(std::error::Error::source(&error), |cause| cause.source());
    match (causes().find_map(|cause| cause.downcast_ref::<Error>()), causes().next()) {
        (Some(ours), _) => ours.clone(),
        (None, Some(cause)) => Error::data(format!("{}: {cause}", error.message())),
        (None, None) => Error::data(error.message()),
    }
}

fn pass_on(error: Error) -> iceberg::Error {
    iceberg::Error::new(iceberg::ErrorKind::Unexpected, "the store failed").with_source(error)
}

#[async_trait]
#[typetag::serde(name = "wasmill")]
impl iceberg::io::Storage for Files {
    async fn exists(&self, name: &str) -> iceberg::Result<bool> {
        let entry = self.0.locate(name).and_then(|path| self.0.store.stat_file(&path));
        Ok(entry.map_err(pass_on)?.is_some())
    }

    async fn metadata(&self, name: &str) -> iceberg::Result<FileMetadata> {
        Ok(FileMetadata { size: self.open(name).map_err(pass_on)?.size() })
    }

    async fn read(&self, name: &str) -> iceberg::Result<Bytes> {
        self.get(name).map(|bytes| crate::avro::readable(&bytes).unwrap_or(bytes)).map_err(pass_on)
    }

    async fn reader(&self, name: &str) -> iceberg::Result<Box<dyn FileRead>> {
        Ok(Box::new(Reading(self.open(name).map_err(pass_on)?)))
    }

    async fn write(&self, name: &str, bytes: Bytes) -> iceberg::Result<()> {
        self.put(name, &bytes).map_err(pass_on)
    }

    async fn writer(&self, name: &str) -> iceberg::Result<Box<dyn FileWrite>> {
        Ok(Box::new(Writing { upload: Some(self.upload(name).map_err(pass_on)?), size: 0 }))
    }

    async fn delete(&self, name: &str) -> iceberg::Result<()> {
        self.remove([name]).map_err(pass_on)
    }

    async fn delete_prefix(&self, folder: &str) -> iceberg::Result<()> {
        self.0.locate(folder).and_then(|path| self.0.store.delete(&path)).map_err(pass_on)
    }

    async fn delete_stream(&self, names: BoxStream<'static, String>) -> iceberg::Result<()> {
        self.remove(names.collect::<Vec<_>>().await).map_err(pass_on)
    }

    fn new_input(&self, name: &str) -> iceberg::Result<InputFile> {
        Ok(InputFile::new(Arc::new(self.clone()), name.into()))
    }

    fn new_output(&self, name: &str) -> iceberg::Result<OutputFile> {
        Ok(self.output(name))
    }
}

#[typetag::serde(name = "wasmill")]
impl StorageFactory for Files {
    fn build(&self, _: &StorageConfig) -> iceberg::Result<Arc<dyn iceberg::io::Storage>> {
        Ok(Arc::new(self.clone()))
    }
}

// The traits demand these, but a store holds credentials and stays in its process.
const NOT_PORTABLE: &str = "a store cannot be serialised";

impl Serialize for Files {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        Err(serde::ser::Error::custom(NOT_PORTABLE))
    }
}

impl<'de> Deserialize<'de> for Files {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom(NOT_PORTABLE))
    }
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Files")
    }
}

struct Reading(Arc<dyn Reader>);

#[async_trait]
impl FileRead for Reading {
    async fn read(&self, range: Range<u64>) -> iceberg::Result<Bytes> {
        self.0.read_at(range.start, range.end.saturating_sub(range.start) as usize).map_err(pass_on)
    }
}

struct Writing {
    upload: Option<Box<dyn Upload>>,
    size: u64,
}

#[async_trait]
impl FileWrite for Writing {
    async fn write(&mut self, bytes: Bytes) -> iceberg::Result<()> {
        let upload = self.upload.as_mut().ok_or_else(|| pass_on(Error::bug("a closed file was written")))?;
        self.size += bytes.len() as u64;
        upload.write_all(&bytes).map_err(|error| pass_on(Error::unavailable(error)))
    }

    async fn close(&mut self) -> iceberg::Result<FileMetadata> {
        self.upload.take().map_or(Ok(()), Upload::finish).map_err(pass_on)?;
        Ok(FileMetadata { size: self.size })
    }
}
