//! The last progress reports, log lines and dead letters of each query.
//!
//! Nothing depends on this file: it may be deleted while the server is down.

use std::path::Path;

use rusqlite::params;
use serde::{Serialize, de::DeserializeOwned};
use wasmill_model::Result;

use super::{Database, Durability, encode};

const MIGRATIONS: &[&str] = &[
    "CREATE TABLE entries (query TEXT, series INTEGER, id INTEGER, body TEXT, PRIMARY KEY (query, series, id))",
];

#[derive(Clone, Copy)]
pub enum Series {
    Progress = 0,
    Log = 1,
    DeadLetters = 2,
}

impl Series {
    /// How many entries are kept for each query.
    pub const fn capacity(self) -> usize {
        match self {
            Self::Progress | Self::Log => 1000,
            Self::DeadLetters => 100,
        }
    }
}

pub struct History(Database);

impl History {
    pub fn open(path: &Path) -> Result<Self> {
        Database::open(path, Durability::Relaxed, MIGRATIONS).map(Self)
    }

    /// A failure is only logged: a query must not stop because its history cannot be kept.
    pub fn append(&self, query: &str, series: Series, entries: &[impl Serialize]) {
        let bodies: Result<Vec<String>> = entries.iter().map(encode).collect();
        if let Err(error) = bodies.and_then(|bodies| self.insert(query, series, &bodies)) {
            tracing::warn!("the history of `{query}` was not saved: {error}");
        }
    }

    fn insert(&self, query: &str, series: Series, bodies: &[String]) -> Result<()> {
        let (capacity, series) = (series.capacity() as i64, series as u8);
        self.0.with(|connection| {
            let transaction = connection.transaction()?;
            let mut id: i64 = transaction
                .prepare_cached("SELECT coalesce(max(id), 0) FROM entries WHERE query = ? AND series = ?")?
                .query_row(params![query, series], |row| row.get(0))?;
            for body in bodies {
                id += 1;
                let mut insert = transaction.prepare_cached("INSERT INTO entries VALUES (?, ?, ?, ?)")?;
                insert.execute(params![query, series, id, body])?;
            }
            transaction
                .prepare_cached("DELETE FROM entries WHERE query = ? AND series = ? AND id <= ?")?
                .execute(params![query, series, id - capacity])?;
            transaction.commit()
        })
    }

    /// The first `limit` entries after an id, or else the last `limit`; oldest first, with their ids.
    pub fn read<T: DeserializeOwned>(
        &self,
        query: &str,
        series: Series,
        after: Option<u64>,
        limit: usize,
    ) -> Result<Vec<(u64, T)>> {
        let order = if after.is_some() { "ASC" } else { "DESC" };
        let sql = format!(
            "SELECT id, body FROM entries WHERE query = ? AND series = ? AND id > ? ORDER BY id {order} LIMIT ?"
        );
        let after = i64::try_from(after.unwrap_or(0)).unwrap_or(i64::MAX);
        let mut rows: Vec<(i64, String)> =
            self.0.select(&sql, params![query, series as u8, after, limit as i64], |row| row.try_into())?;
        rows.sort_unstable_by_key(|(id, _)| *id);
        rows.into_iter().map(|(id, body)| Ok((id as u64, self.0.decode(body.as_bytes())?))).collect()
    }

    pub fn forget(&self, query: &str) -> Result<()> {
        self.0.execute("DELETE FROM entries WHERE query = ?", [query]).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_entries_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let history = History::open(&folder.path().join("history.db")).unwrap();
        history.append("q", Series::DeadLetters, &(1..=130).collect::<Vec<u64>>());
        let read = |after, limit| history.read::<u64>("q", Series::DeadLetters, after, limit).unwrap();
        assert_eq!(read(None, 2), [(129, 129), (130, 130)]);
        assert_eq!(read(Some(0), 1), [(31, 31)]);
        assert_eq!(read(None, 1000).len(), 100);
    }
}
