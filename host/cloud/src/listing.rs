//! Finding out what is in a bucket.

use hdfs_native::client::{FileStatus, ListStatusIterator};
use object_store::{Attribute, GetOptions, ObjectMeta, list::PaginatedListOptions, path::Path as Key};
use wasmill_model::{Result, time::Micros};
use wasmill_storage::{Entry, Listing, Service};

use crate::{
    bucket::{Bucket, below},
    connect::{Client, Flat},
    failure::{Outcome, Verdict, unless},
};

const HDFS_PAGE: usize = 1000;

/// An [`Entry`] without its path, which the caller spells.
#[derive(Clone, Default)]
pub struct Found {
    pub is_folder: bool,
    pub size: u64,
    modified: Micros,
    tag: Option<String>,
}

impl Found {
    fn folder() -> Self {
        Self { is_folder: true, ..Self::default() }
    }

    pub fn at(self, path: std::path::PathBuf) -> Entry {
        let Self { is_folder, size, modified, tag } = self;
        Entry { path, is_folder, size, modified, tag, is_link: false }
    }
}

/// Azure quotes a tag in a header, and not in a listing.
pub fn tag(meta: &ObjectMeta) -> Option<String> {
    meta.e_tag.as_ref().map(|tag| tag.trim_matches('"').into())
}

impl From<&ObjectMeta> for Found {
    fn from(meta: &ObjectMeta) -> Self {
        Self {
            is_folder: false,
            size: meta.size,
            modified: meta.last_modified.timestamp_micros(),
            tag: tag(meta),
        }
    }
}

impl From<&FileStatus> for Found {
    fn from(status: &FileStatus) -> Self {
        let (size, millis) = (status.length as u64, status.modification_time);
        // The tag is the one that hdfs-native-object-store gives a reader.
        let file = Self {
            is_folder: false,
            size,
            modified: millis as Micros * 1000,
            tag: Some(format!("{millis:x}-{size:x}")),
        };
        if status.isdir { Self::folder() } else { file }
    }
}

type Visit<'a> = &'a mut dyn FnMut(&str, Found) -> Result<()>;

impl Bucket {
    fn head(&self, key: &Key) -> Outcome<Option<Found>> {
        let found = self.call("look at", key, async || match &self.client {
            Client::Hdfs(client, _) => Ok((&client.get_file_info(&format!("/{key}")).await?).into()),
            Client::Flat(_) if key.is_root() => Ok(Found::folder()),
            Client::Flat(store) => {
                let reply = store.get_opts(key, GetOptions::new().with_head(true)).await?;
                let is_azure_folder =
                    reply.attributes.get(&Attribute::Metadata("hdi_isfolder".into())).is_some();
                Ok(if is_azure_folder { Found::folder() } else { (&reply.meta).into() })
            }
        });
        unless(Verdict::Missing, found)
    }

    pub fn stat_file(&self, key: &Key) -> Outcome<Option<Found>> {
        Ok(self.head(key)?.filter(|found| !found.is_folder))
    }

    pub fn stat(&self, key: &Key) -> Outcome<Option<Found>> {
        let found = match self.head(key) {
            // The right to read may cover only what lies below a folder.
            Err(failure) if failure.verdict == Verdict::Refused => {
                return self.holds_files(key)?.then(|| Some(Found::folder())).ok_or(failure);
            }
            found => found?,
        };
        // Hadoop and others mark a folder with an empty object.
        let may_be_folder = found.as_ref().is_none_or(|found| found.size == 0 && !found.is_folder);
        Ok(if may_be_folder && self.holds_files(key)? { Some(Found::folder()) } else { found })
    }

    fn holds_files(&self, folder: &Key) -> Outcome<bool> {
        let Client::Flat(store) = &self.client else { return Ok(false) };
        let (prefix, options) =
            (below(folder, ""), PaginatedListOptions { max_keys: Some(1), ..Default::default() });
        let page = self.call("list", folder, async || {
            Ok(store.list_paginated(Some(&prefix), options.clone()).await?)
        })?;
        Ok(!page.result.objects.is_empty() || page.page_token.is_some())
    }

    /// Visits entries with their paths below the folder.
    pub fn list(&self, folder: &Key, listing: Listing, visit: Visit) -> Result<()> {
        let inside = below(folder, "");
        let visit: Visit = &mut |key, found| match key.strip_prefix(&inside) {
            Some(name) if listing.admits(name) && !(listing.recursive && found.is_folder) => {
                visit(name, found)
            }
            _ => Ok(()),
        };
        match &self.client {
            Client::Flat(store) => self.list_flat(&**store, folder, listing, visit),
            Client::Hdfs(client, _) => self.list_hdfs(client, folder, listing, visit),
        }
    }

    fn list_flat(&self, store: &dyn Flat, folder: &Key, listing: Listing, visit: Visit) -> Result<()> {
        let prefix = below(folder, listing.prefix);
        // Only recent versions of Azure's service can start a listing in the middle.
        let can_skip = !listing.after.is_empty() && self.address.service != Service::Azure;
        let mut options = PaginatedListOptions {
            offset: can_skip.then(|| below(folder, listing.after)),
            delimiter: (!listing.recursive).then(|| "/".into()),
            ..Default::default()
        };
        loop {
            let page = self.call("list", folder, async || {
                Ok(store.list_paginated(Some(&prefix), options.clone()).await?)
            })?;
            page.result.objects.iter().try_for_each(|meta| visit(meta.location.as_ref(), meta.into()))?;
            page.result
                .common_prefixes
                .iter()
                .try_for_each(|inner| visit(inner.as_ref(), Found::folder()))?;
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            if options.page_token.is_none() {
                return Ok(());
            }
        }
    }

    fn list_hdfs(
        &self,
        client: &hdfs_native::Client,
        folder: &Key,
        listing: Listing,
        visit: Visit,
    ) -> Result<()> {
        let next_page = async |statuses: &ListStatusIterator| {
            let mut page = Vec::new();
            while page.len() < HDFS_PAGE
                && let Some(status) = statuses.next().await
            {
                page.extend(unless(Verdict::Missing, status.map_err(Into::into))?);
            }
            Ok(page)
        };
        let (mut page, statuses) = self.call("list", folder, async || {
            let statuses = client.list_status_iter(&format!("/{folder}"), listing.recursive);
            Ok((next_page(&statuses).await?, statuses))
        })?;
        while !page.is_empty() {
            page.iter().try_for_each(|status| visit(status.path.trim_start_matches('/'), status.into()))?;
            page = self.call_once("list", folder, async || next_page(&statuses).await)?;
        }
        Ok(())
    }
}
