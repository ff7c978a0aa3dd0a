//! A table's folder and the commits in its `_delta_log`.

mod actions;
mod bridge;
mod kernel;
mod snapshot;

use std::{
    fmt::{self, Display},
    path::{Path, PathBuf},
};

pub use actions::*;
use percent_encoding::percent_decode_str;
pub use snapshot::{Keep, Snapshot};
use wasmill_model::{
    Error, Options, Result, Zone,
    error::Cause,
    refuse,
    time::{Clock, Micros, SystemClock, floor_to_millis},
};
use wasmill_storage::{Entry, Listing, Storage, Store};

pub const LOG: &str = "_delta_log";

#[derive(Clone)]
pub struct Log {
    pub storage: Storage,
    pub root: PathBuf,
}

pub struct Commit {
    pub version: i64,
    /// As in Spark, the time of the commit's file, unless the table keeps times in its commits.
    pub time: Micros,
    pub actions: Actions,
    mark: Mark,
}

/// Tells a commit's file from that of a table which has since taken its place.
type Mark = (u64, Micros);

fn mark(entry: &Entry) -> Mark {
    (entry.size, entry.modified)
}

fn commit_name(version: i64) -> String {
    format!("{version:020}.json")
}

fn commit_version(name: &str) -> Option<i64> {
    name.strip_suffix(".json").filter(|digits| digits.len() == 20)?.parse().ok()
}

/// A table's times are compared with its store's and with other writers', so they come from the real clock.
pub fn now_millis() -> i64 {
    SystemClock.now() / 1000
}

pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

/// A time in an option: a date, or a date and a time of day.
pub fn time_option(options: &Options, name: &str, zone: Zone) -> Result<Option<Micros>> {
    options.parsed(name, "a time such as 2026-03-01T12:00:00Z", |text| {
        wasmill_text::datetime::parse_timestamp(text, zone)
    })
}

impl Log {
    pub fn new(storage: &Storage, root: &Path) -> Result<Self> {
        let root = storage.resolve(root)?;
        // The log may be a link.
        storage.resolve(&root.join(LOG))?;
        Ok(Self { storage: storage.clone(), root })
    }

    pub fn from_options(storage: &Storage, options: &Options) -> Result<Self> {
        let root = storage.locate(options.require("path")?)?;
        if storage.store.stat_file(&root)?.is_some_and(|entry| entry.size > 0) {
            refuse!("option `path` is {}, which is a file; give the table's folder", root.display());
        }
        Self::new(storage, &root)
    }

    pub fn store(&self) -> &dyn Store {
        &*self.storage.store
    }

    pub fn missing(&self) -> Error {
        let advice = "write the table first, or correct option `path`";
        Error::invalid(format!("{self} is not a Delta table: it has no commits in `{LOG}`; {advice}"))
            .because(Cause::Missing)
    }

    /// Where a path in the log leads, if the query may go there.
    pub fn locate(&self, uri: &str) -> Result<PathBuf> {
        let path = percent_decode_str(uri).decode_utf8_lossy();
        let has_scheme = uri.split_once(":/").is_some_and(|(scheme, _)| {
            !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric())
        });
        if has_scheme { self.storage.locate(&path) } else { self.storage.resolve(&self.root.join(&*path)) }
    }

    pub fn delete(&self, files: &[DataFile]) -> Result<()> {
        let paths = files.iter().map(|file| self.locate(&file.path)).collect::<Result<Vec<_>>>()?;
        self.store().delete_files(&paths)
    }

    /// Visits every file below the table's folder, with its path from there.
    pub fn walk(&self, visit: &mut dyn FnMut(&str, &Entry)) -> Result<()> {
        self.store().entries(&self.root, Listing { recursive: true, ..Listing::default() }, &mut |entry| {
            if let Some(name) = entry.path.strip_prefix(&self.root).ok().and_then(Path::to_str) {
                visit(name, &entry);
            }
            Ok(())
        })
    }

    fn commit_path(&self, version: i64) -> PathBuf {
        self.root.join(LOG).join(commit_name(version))
    }

    fn mark(&self, version: i64) -> Result<Option<Mark>> {
        Ok(self.store().stat_file(&self.commit_path(version))?.as_ref().map(mark))
    }

    /// `None` if the commit has not been made, or has been cleaned away.
    pub fn read(&self, version: i64) -> Result<Option<Commit>> {
        let path = self.commit_path(version);
        let Some(entry) = self.store().stat_file(&path)? else { return Ok(None) };
        let bytes = match self.store().read(&self.storage.resolve(&path)?) {
            Err(error) if error.is_missing() => return Ok(None),
            read => read?,
        };
        let actions = Actions::parse(&bytes).map_err(|error| {
            Error::data(format!("{} is damaged ({error}); restore it from a backup", path.display()))
        })?;
        let recorded = actions.info["inCommitTimestamp"].as_i64().map(|millis| millis.saturating_mul(1000));
        let time = recorded.unwrap_or(floor_to_millis(entry.modified));
        Ok(Some(Commit { version, time, actions, mark: mark(&entry) }))
    }

    /// The commits that are still there, ascending.
    pub fn versions(&self) -> Result<Vec<i64>> {
        let mut versions = Vec::new();
        self.store().list(&self.root.join(LOG), &mut |name| {
            versions.extend(name.to_str().and_then(commit_version));
            Ok(())
        })?;
        versions.sort_unstable();
        Ok(versions)
    }

    /// The last commit before `time` and the first at or after it.
    pub fn versions_around(&self, time: Micros) -> Result<(Option<i64>, Option<i64>)> {
        let versions = self.versions()?;
        let (mut low, mut high) = (0, versions.len());
        while low < high {
            let middle = low.midpoint(high);
            match self.read(versions[middle])?.is_none_or(|commit| commit.time < time) {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        Ok((versions[..low].last().copied(), versions.get(low).copied()))
    }
}

impl Display for Log {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.root.display().fmt(f)
    }
}
