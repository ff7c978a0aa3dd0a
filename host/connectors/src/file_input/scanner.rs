//! Finding a location's files. A repeated scan lists only the folders that have changed.

use std::{
    collections::{BTreeMap, HashMap},
    path::{Path, PathBuf},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use wasmill_model::{
    Result,
    time::{Clock, Micros, SystemClock},
};
use wasmill_storage::{Entry, in_parallel};
use wasmill_text::datetime::SECOND;

use super::{
    Warnings,
    location::{self, Location},
    remote::Survey,
    spark_log::{SPARK_LOG, SparkLog},
};

/// A folder's time may be this coarse, so a change within it could go unnoticed.
const TIME_GRAIN: Micros = 2 * SECOND;

/// Ordered as files are read: the oldest first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct File {
    pub modified: Micros,
    pub name: Box<str>,
    pub size: u64,
}

impl File {
    pub fn new(name: String, entry: &Entry) -> Self {
        Self { modified: entry.modified, name: name.into(), size: entry.size }
    }
}

pub(super) trait Visitor {
    /// Asked before a file is looked at, because looking is what takes the time.
    fn knows(&mut self, _name: &str) -> bool {
        false
    }

    fn found(&mut self, file: File);

    /// Called before a folder is listed, and when one has gone.
    fn entering(&mut self, _folder: &str, _path: &Path) {}

    fn gone(&mut self, _path: &Path) {}
}

impl Visitor for Vec<File> {
    fn found(&mut self, file: File) {
        self.push(file);
    }
}

pub(super) struct Scanner {
    location: Arc<Location>,
    warnings: Warnings,
    /// Each folder that is read, and its time when it was listed, if any later change must alter that.
    folders: BTreeMap<String, Option<Micros>>,
    /// Where links to folders lead, so that no folder is read twice or for ever.
    links: HashMap<PathBuf, String>,
    spark_log: SparkLog,
}

impl Scanner {
    pub fn new(location: Arc<Location>, warnings: Warnings) -> Self {
        let folders = BTreeMap::from([(String::new(), None)]);
        Self { location, warnings, folders, links: HashMap::new(), spark_log: SparkLog::default() }
    }

    pub fn scan(&mut self, visitor: &mut dyn Visitor) -> Result<()> {
        if self.location.is_remote() && !self.spark_log.is_present() {
            let survey = Survey::of(&self.location, &self.warnings, visitor)?;
            if !survey.has_spark_log {
                for file in survey.files {
                    // With `fileNameOnly`, an earlier one may stand for it.
                    if !visitor.knows(&file.name) {
                        visitor.found(file);
                    }
                }
                return Ok(());
            }
        }
        if self.read_spark_log(visitor)? || self.location.is_remote() {
            return Ok(());
        }
        self.folders
            .keys()
            .cloned()
            .collect::<Vec<_>>()
            .iter()
            .try_for_each(|folder| self.list(folder, visitor))
    }

    /// The next scan lists every folder.
    pub fn forget_times(&mut self) {
        self.folders.values_mut().for_each(|time| *time = None);
    }

    /// Looks at one entry of a folder that is read.
    pub fn look_at(&mut self, name: &str, visitor: &mut dyn Visitor) -> Result<()> {
        let (folder, entry) = location::split(name);
        if folder == SPARK_LOG || name == SPARK_LOG {
            return self.read_spark_log(visitor).map(drop);
        }
        if self.spark_log.is_present() {
            return Ok(());
        }
        self.folders.entry(name.into()).and_modify(|time| *time = None);
        self.visit(folder, entry, visitor)?.map_or(Ok(()), |inner| self.list(&inner, visitor))
    }

    /// If Spark's file sink wrote this folder, only the files in its log are whole and committed.
    fn read_spark_log(&mut self, visitor: &mut dyn Visitor) -> Result<bool> {
        let (location, path) = (self.location.clone(), self.location.path(SPARK_LOG));
        if !location.is_plain_folder() || location.storage.store.stat(&path)?.is_none() {
            return Ok(false);
        }
        visitor.entering(SPARK_LOG, &location.storage.resolve(&path)?);
        let mut names = self.spark_log.read_on(&location)?;
        names.retain(|name| location.covers(&location.path(name)) && !visitor.knows(name));
        let look = |name: &String| location.storage.store.stat_file(&location.path(name));
        for (entry, name) in in_parallel(&names, location.threads(1), &look)?.into_iter().zip(names) {
            if let Some(entry) = entry.filter(|_| !visitor.knows(&name)) {
                visitor.found(File::new(name, &entry));
            }
        }
        Ok(true)
    }

    fn list(&mut self, first: &str, visitor: &mut dyn Visitor) -> Result<()> {
        let location = self.location.clone();
        let mut waiting = vec![first.to_owned()];
        while let Some(folder) = waiting.pop() {
            let path = location.path(&folder);
            let Some(found) = location.storage.store.stat(&path)?.filter(|entry| entry.is_folder) else {
                visitor.gone(&path);
                self.folders.remove(&folder);
                self.folders.entry(String::new()).or_default();
                self.links.retain(|_, name| *name != folder);
                continue;
            };
            let settled = (SystemClock.now() - found.modified > TIME_GRAIN).then_some(found.modified);
            if self.folders.insert(folder.clone(), settled) == Some(Some(found.modified)) {
                continue;
            }
            if found.is_link {
                location.storage.resolve(&path)?;
            }
            visitor.entering(&folder, &path);
            location.storage.store.list(&path, &mut |entry| {
                let inner = self.visit(&folder, &location::encode(entry), visitor)?;
                waiting.extend(inner.filter(|inner| !self.folders.contains_key(inner)));
                Ok(())
            })?;
        }
        Ok(())
    }

    /// Reports a file, or returns the name of a folder that is to be read.
    fn visit(&mut self, folder: &str, entry: &str, visitor: &mut dyn Visitor) -> Result<Option<String>> {
        let role = self.location.role(location::depth(folder), entry);
        if !role.file && !role.folder {
            return Ok(None);
        }
        let name = location::join(folder, entry);
        if visitor.knows(&name) {
            return Ok(None);
        }
        let Some(found) = self.location.storage.store.stat(&self.location.path(&name))? else {
            return Ok(None);
        };
        match (found.is_folder, role) {
            (false, role) if role.file => visitor.found(File::new(name, &found)),
            (true, role) if role.folder && self.may_follow(&found, &name)? => return Ok(Some(name)),
            (true, role) if role.passed_over => self.warnings.passed_over(&found.path),
            _ => {}
        }
        Ok(None)
    }

    fn may_follow(&mut self, folder: &Entry, name: &str) -> Result<bool> {
        if folder.is_link {
            let target = self.location.storage.resolve(&folder.path)?;
            let parent = self.location.storage.resolve(&self.location.path(location::split(name).0))?;
            let read_anyway = self.location.covers(&target.join("file"));
            if parent.starts_with(&target)
                || read_anyway
                || self.links.entry(target).or_insert_with(|| name.into()) != name
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// All the files, the oldest first.
pub(super) fn list_files(location: &Arc<Location>, warnings: Warnings) -> Result<Vec<File>> {
    let mut files = Vec::new();
    Scanner::new(location.clone(), warnings).scan(&mut files)?;
    files.sort_unstable();
    Ok(files)
}

/// The names of the folders that may be partition folders, found without looking at any file.
pub(super) fn list_partition_folders(location: &Arc<Location>) -> Result<Vec<String>> {
    struct Folders<'a>(&'a Location);

    impl Visitor for Folders<'_> {
        fn knows(&mut self, name: &str) -> bool {
            let (folder, entry) = location::split(name);
            !self.0.may_hold_partitions(location::depth(folder), entry)
        }

        fn found(&mut self, _file: File) {}
    }

    if location.is_remote() {
        let survey = Survey::of(location, &Warnings::silent(), &mut Folders(location))?;
        if !survey.has_spark_log {
            return Ok(survey.folders.into_iter().collect());
        }
        let files = list_files(location, Warnings::silent())?;
        return Ok(files.iter().map(|file| location::split(&file.name).0.into()).collect());
    }
    let mut scanner = Scanner::new(location.clone(), Warnings::silent());
    scanner.list("", &mut Folders(location))?;
    Ok(scanner.folders.into_keys().collect())
}
