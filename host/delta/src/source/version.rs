//! What one version of a table gives a stream.

use std::collections::HashMap;

use wasmill_model::{
    Error, Result,
    time::{Micros, iso},
};

use super::options::Settings;
use crate::{
    layout::CHANGE_COLUMNS,
    log::{Commit, DataFile, Snapshot},
    read::Piece,
};

/// In the same order every time, because an offset counts them.
#[derive(Default)]
pub struct Pieces {
    pub all: Vec<Piece>,
    /// An update's two images must not land in different batches.
    pub indivisible: bool,
}

fn changing(files: &[DataFile]) -> impl Iterator<Item = &DataFile> {
    files.iter().filter(|file| file.data_change)
}

/// A piece of the change feed. A change file holds each row's kind itself.
fn change(file: &DataFile, kind: Option<&str>, version: i64, time: Micros) -> Piece {
    let mut piece = Piece::from(file);
    let values = [kind.map(String::from), Some(version.to_string()), Some(iso(time))];
    let known = CHANGE_COLUMNS.iter().zip(values).filter(|(_, value)| value.is_some());
    piece
        .file
        .partition_values
        .get_or_insert_default()
        .extend(known.map(|((name, _), value)| (name.to_string(), value)));
    piece
}

impl Pieces {
    /// Oldest file first, as in Spark.
    pub fn of_snapshot(snapshot: &Snapshot, settings: &Settings) -> Result<Self> {
        let mut files: Vec<_> = snapshot.files.values().collect();
        files.sort_by_key(|file| file.modification_time);
        let all = if settings.change_feed {
            let time = snapshot.log.read(snapshot.version)?.map_or(0, |commit| commit.time);
            files.into_iter().map(|file| change(file, Some("insert"), snapshot.version, time)).collect()
        } else {
            files.into_iter().map(Piece::from).collect()
        };
        Ok(Self { all, indivisible: false })
    }

    pub fn of_commit(commit: &Commit, is_partitioned: bool, settings: &Settings) -> Result<Self> {
        if settings.change_feed {
            return Self::of_changes(commit, is_partitioned);
        }
        let all: Vec<_> = changing(&commit.actions.adds).map(Piece::from).collect();
        let (what, option) = match changing(&commit.actions.removes).next() {
            Some(_) if settings.skip_change_commits => return Ok(Self::default()),
            Some(_) if settings.ignore_changes => return Ok(Self { all, indivisible: false }),
            Some(_) if !all.is_empty() => ("updates or deletes rows", "`skipChangeCommits: true`"),
            Some(_) if !settings.ignore_deletes => {
                ("deletes rows", "`ignoreDeletes: true` or `skipChangeCommits: true`")
            }
            _ => return Ok(Self { all, indivisible: false }),
        };
        Err(Error::data(format!(
            "version {} ({}) {what}, and a stream reads only added rows; pass over such commits with {option}, \
             or read them with `readChangeFeed: true` and a new checkpoint",
            commit.version,
            commit.actions.operation().unwrap_or("an unnamed operation")
        )))
    }

    fn of_changes(commit: &Commit, is_partitioned: bool) -> Result<Self> {
        let Commit { version, time, actions, .. } = commit;
        if !actions.cdc.is_empty() {
            let all = actions.cdc.iter().map(|file| change(file, None, *version, *time)).collect();
            return Ok(Self { all, indivisible: true });
        }
        if let Some(file) =
            changing(&actions.removes).find(|file| is_partitioned && file.partition_values.is_none())
        {
            return Err(Error::data(format!(
                "version {version} removes {} without giving its partition values, so its rows cannot be told; \
                 start a new checkpoint at a later `startingVersion`",
                file.path
            )));
        }
        let mut all = Vec::new();
        for (kind, files, others) in
            [("delete", &actions.removes, &actions.adds), ("insert", &actions.adds, &actions.removes)]
        {
            // A file on both sides has a new deletion vector, and only the difference has changed.
            let others: HashMap<_, _> =
                changing(others).map(|file| (&file.path, &file.deletion_vector)).collect();
            for file in changing(files) {
                match others.get(&file.path) {
                    Some(None) => {}
                    among => {
                        let among = among.and_then(|vector| (*vector).clone());
                        all.push(Piece { among, ..change(file, Some(kind), *version, *time) });
                    }
                }
            }
        }
        Ok(Self { indivisible: all.iter().any(|piece| piece.among.is_some()), all })
    }
}
