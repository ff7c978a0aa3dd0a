//! A table at one version, which moves on by reading or by making the next commit.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use wasmill_connectors::stored;
use wasmill_model::{Error, Result};

use super::{Actions, Commit, DataFile, Log, Mark, Metadata, Protocol, now_millis};

/// How often a writer may find its version taken, each time by a commit that does not disturb it.
const MAX_RACES: usize = 1000;

/// What a snapshot follows beside the table's definition.
#[derive(Clone, Default)]
pub struct Keep {
    pub files: bool,
    /// The application whose last transaction is wanted.
    pub app: Option<String>,
}

impl Keep {
    pub const FILES: Self = Self { files: true, app: None };
}

#[derive(Clone)]
pub struct Snapshot {
    pub log: Log,
    pub version: i64,
    pub protocol: Protocol,
    pub metadata: Metadata,
    /// By path. Empty unless they are kept.
    pub files: BTreeMap<String, DataFile>,
    pub transaction: Option<i64>,
    pub keep: Keep,
    pub(super) mark: Option<Mark>,
}

impl Snapshot {
    /// The version and the definition, from which a worker gets the very columns that its driver planned with.
    pub fn outline(&self) -> Value {
        json!([self.version, self.protocol, self.metadata])
    }

    pub fn from_outline(log: &Log, outline: &Value) -> Result<Self> {
        let (version, protocol, metadata) = stored::decode(outline)?;
        let (log, files, keep) = (log.clone(), BTreeMap::new(), Keep::default());
        Ok(Self { log, version, protocol, metadata, files, transaction: None, keep, mark: None })
    }

    /// Moves to the newest version, which may belong to another table at the same path.
    pub fn catch_up(&mut self) -> Result<()> {
        self.catch_up_to(None)
    }

    pub fn catch_up_to(&mut self, version: Option<i64>) -> Result<()> {
        let next =
            |own: &Self| if Some(own.version) == version { Ok(None) } else { own.log.read(own.version + 1) };
        let mut found = next(self)?;
        // A log is cleaned from its old end. So if our own commit is still there, the next one is of
        // this table, or has not been made yet.
        let is_ahead = version.is_some_and(|version| version < self.version);
        if is_ahead || self.mark.is_none() || self.log.mark(self.version)? != self.mark {
            *self = self.log.load(version, &self.keep)?.ok_or_else(|| {
                Error::unavailable(format!("the table {} has been deleted; start the query again", self.log))
            })?;
            found = None;
        }
        while let Some(commit) = found {
            self.apply(&commit.actions, Some(commit.mark));
            found = next(self)?;
        }
        match version.filter(|version| *version != self.version) {
            Some(version) => Err(Error::unavailable(format!("{} no longer has version {version}", self.log))),
            None => Ok(()),
        }
    }

    fn apply(&mut self, actions: &Actions, mark: Option<Mark>) {
        (self.version, self.mark) = (self.version + 1, mark);
        if let Some(protocol) = &actions.protocol {
            self.protocol = protocol.clone();
        }
        if let Some(metadata) = &actions.metadata {
            self.metadata = metadata.clone();
        }
        self.transaction = self.own_transaction(actions).or(self.transaction);
        if self.keep.files {
            // A file that gets a new deletion vector is both removed and added.
            for file in &actions.removes {
                self.files.remove(&file.path);
            }
            self.files.extend(actions.adds.iter().map(|file| (file.path.clone(), file.clone())));
        }
    }

    fn own_transaction(&self, actions: &Actions) -> Option<i64> {
        actions.transaction(self.keep.app.as_ref()?)
    }

    /// Commits what was worked out from this snapshot, after any commits of others that the caller
    /// `tolerates`. Returns false, having made no commit, at one that it does not, that changes the
    /// table's definition, or that comes from the same application.
    pub fn commit(&mut self, actions: &mut Actions, tolerates: &dyn Fn(&Actions) -> bool) -> Result<bool> {
        let id = json!(uuid::Uuid::new_v4());
        actions.info["txnId"] = id.clone();
        actions.info["readVersion"] = self.version.into();
        for _ in 0..MAX_RACES {
            if self.metadata.is_on("delta.enableInCommitTimestamps") {
                let last = self.log.read(self.version)?.map_or(0, |commit| commit.time / 1000);
                actions.info["inCommitTimestamp"] = now_millis().max(last + 1).into();
            }
            if self.log.create(self.version + 1, actions)? {
                self.apply(actions, self.log.mark(self.version + 1)?);
                return Ok(true);
            }
            while let Some(Commit { actions: other, mark, .. }) = self.log.read(self.version + 1)? {
                self.apply(&other, Some(mark));
                // A store that retries may collide with its own write.
                if other.info["txnId"] == id {
                    return Ok(true);
                }
                let redefines = other.metadata.is_some() || other.protocol.is_some();
                if redefines || self.own_transaction(&other).is_some() || !tolerates(&other) {
                    return Ok(false);
                }
            }
        }
        Err(self.log.contended())
    }
}

impl Log {
    /// Returns false if the version is taken.
    pub fn create(&self, version: i64, actions: &mut Actions) -> Result<bool> {
        let now = now_millis();
        actions.info["timestamp"] = now.into();
        actions.info["engineInfo"] = concat!("wasmill/", env!("CARGO_PKG_VERSION")).into();
        self.store().create(&self.commit_path(version), actions.to_lines(now).as_bytes())
    }

    pub fn contended(&self) -> Error {
        Error::unavailable(format!(
            "other writers keep committing to {self} first; try again, or give them a longer trigger interval"
        ))
    }
}
