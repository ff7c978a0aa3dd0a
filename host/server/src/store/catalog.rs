//! What the server has been told to keep: a checksummed JSON record for each thing, and the audit log.
//!
//! Each owner loads its records at the start, holds them in memory, and writes through.

use std::path::Path;

use rusqlite::params;
use serde::{Serialize, de::DeserializeOwned};
use wasmill_model::Result;

use super::{Database, Durability, encode};
use crate::wire::AuditEntry;

const MIGRATIONS: &[&str] = &["
    CREATE TABLE records (kind TEXT, key TEXT, body TEXT NOT NULL, checksum INTEGER NOT NULL, PRIMARY KEY (kind, key));
    CREATE TABLE audit (id INTEGER PRIMARY KEY, time TEXT, caller TEXT, method TEXT, path TEXT, status INTEGER)"];

const AUDIT_ENTRIES: i64 = 100_000;

pub trait Record: Serialize + DeserializeOwned {
    const KIND: &'static str;

    fn key(&self) -> String;
}

pub struct Catalog(Database);

impl Catalog {
    pub fn open(path: &Path) -> Result<Self> {
        Database::open(path, Durability::Synced, MIGRATIONS).map(Self)
    }

    pub fn load<R: Record>(&self) -> Result<Vec<R>> {
        let rows: Vec<(String, u32)> =
            self.0.select("SELECT body, checksum FROM records WHERE kind = ?", [R::KIND], |row| {
                row.try_into()
            })?;
        let verify = |(body, checksum): (String, u32)| match crc32fast::hash(body.as_bytes()) == checksum {
            true => self.0.decode(body.as_bytes()),
            false => Err(self.0.damaged(format!("the record of a {} has the wrong checksum", R::KIND))),
        };
        rows.into_iter().map(verify).collect()
    }

    pub fn put<R: Record>(&self, record: &R) -> Result<()> {
        let body = encode(record)?;
        let values = params![R::KIND, record.key(), body, crc32fast::hash(body.as_bytes())];
        self.0.execute("INSERT OR REPLACE INTO records VALUES (?, ?, ?, ?)", values).map(drop)
    }

    pub fn remove<R: Record>(&self, record: &R) -> Result<()> {
        self.0.execute("DELETE FROM records WHERE kind = ? AND key = ?", [R::KIND, &record.key()]).map(drop)
    }

    pub fn audit(&self, caller: &str, method: &str, path: &str, status: u16) -> Result<()> {
        self.0.with(|connection| {
            let transaction = connection.transaction()?;
            let values = params![crate::now(), caller, method, path, status];
            transaction.execute("INSERT INTO audit VALUES (NULL, ?, ?, ?, ?, ?)", values)?;
            let last_dropped = transaction.last_insert_rowid() - AUDIT_ENTRIES;
            transaction.execute("DELETE FROM audit WHERE id <= ?", [last_dropped])?;
            transaction.commit()
        })
    }

    /// Newest first.
    pub fn audit_log(&self, before: Option<u64>, limit: usize) -> Result<Vec<AuditEntry>> {
        let before = before.and_then(|id| id.try_into().ok()).unwrap_or(i64::MAX);
        let sql = "SELECT * FROM audit WHERE id < ? ORDER BY id DESC LIMIT ?";
        self.0.select(sql, [before, limit as i64], |row| {
            let (id, time, caller, method, path, status): (i64, _, _, _, _, _) = row.try_into()?;
            Ok(AuditEntry { id: id as u64, time, caller, method, path, status })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Serialize, serde::Deserialize)]
    struct Note(String);

    impl Record for Note {
        const KIND: &'static str = "note";

        fn key(&self) -> String {
            self.0.clone()
        }
    }

    #[test]
    fn a_changed_record_and_a_newer_format_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("catalog.db");
        let catalog = Catalog::open(&path).unwrap();
        catalog.put(&Note("a".into())).unwrap();
        assert_eq!(catalog.load::<Note>().unwrap(), [Note("a".into())]);
        catalog.0.execute("UPDATE records SET body = '\"b\"'", []).unwrap();
        assert!(catalog.load::<Note>().unwrap_err().message.contains("wrong checksum"));
        catalog.0.execute("PRAGMA user_version = 99", []).unwrap();
        assert!(Catalog::open(&path).err().unwrap().message.contains("format v99"));
    }
}
