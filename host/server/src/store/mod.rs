//! The server's SQLite files.

pub mod catalog;
pub mod history;

use std::{
    fs::OpenOptions,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, Params, Row};
use serde::{Serialize, de::DeserializeOwned};
use wasmill_model::{Error, Result};

#[derive(Clone, Copy)]
pub enum Durability {
    /// A transaction is on the disk when it returns.
    Synced,
    /// A transaction outlives the process, and the last few may be lost with the power.
    Relaxed,
}

pub struct Database {
    path: PathBuf,
    connection: Mutex<Connection>,
}

impl Database {
    /// `migrations[n]` takes the file from version `n` to the next; a released one never changes.
    pub fn open(path: &Path, durability: Durability, migrations: &[&str]) -> Result<Self> {
        // SQLite gives its journal the mode of the main file, which may hold secrets.
        if !path.exists() {
            (OpenOptions::new().create(true).append(true).mode(0o600).open(path))
                .map_err(|error| Error::unavailable(error).context(path.display()))?;
        }
        let connection = Connection::open(path).map_err(|error| describe(path, error))?;
        let database = Self { path: path.into(), connection: Mutex::new(connection) };
        let version: i64 = database.with(|connection| {
            connection.busy_timeout(Duration::from_secs(30))?;
            let synchronous = match durability {
                Durability::Synced => "FULL",
                Durability::Relaxed => "NORMAL",
            };
            connection.execute_batch(&format!(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = {synchronous}; PRAGMA fullfsync = ON;
                 PRAGMA secure_delete = FAST; PRAGMA journal_size_limit = 16777216;"
            ))?;
            connection.query_row("PRAGMA user_version", [], |row| row.get(0))
        })?;
        let Some(pending) = migrations.get(version as usize..) else {
            return Err(Error::corrupt(format!(
                "{} has format v{version} and this wasmill reads up to v{}; use the wasmill that wrote it, or a newer one",
                path.display(),
                migrations.len()
            )));
        };
        for (version, migration) in (version + 1..).zip(pending) {
            let script = format!("BEGIN; {migration}; PRAGMA user_version = {version}; COMMIT;");
            database.with(|connection| connection.execute_batch(&script))?;
        }
        Ok(database)
    }

    pub fn with<T>(&self, work: impl FnOnce(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        work(&mut self.connection.lock()).map_err(|error| describe(&self.path, error))
    }

    /// Returns the number of rows changed.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.with(|connection| connection.prepare_cached(sql)?.execute(params))
    }

    pub fn select<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.with(|connection| connection.prepare_cached(sql)?.query_map(params, read)?.collect())
    }

    pub fn decode<T: DeserializeOwned>(&self, json: &[u8]) -> Result<T> {
        serde_json::from_slice(json).map_err(|error| self.damaged(error))
    }

    pub fn damaged(&self, how: impl std::fmt::Display) -> Error {
        damaged(&self.path, how)
    }
}

pub fn encode(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(Error::bug)
}

fn damaged(path: &Path, how: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("{} is damaged ({how}); restore it from a backup", path.display()))
}

fn describe(path: &Path, error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => damaged(path, error),
        Some(_) => Error::unavailable(error).context(path.display()),
    }
}
