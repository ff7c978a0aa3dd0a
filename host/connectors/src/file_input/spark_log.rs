//! The log in which Spark's file sink lists the files that it has committed.
//!
//! It has a file for each batch, named by the batch's id; now and then one is named `ID.compact`
//! and repeats all before it. Each is the line `v1` and then a JSON line for each data file.

use std::path::Path;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use wasmill_model::{Error, Result};

use super::location::Location;

pub(crate) const SPARK_LOG: &str = "_spark_metadata";

#[derive(Default)]
pub(super) struct SparkLog {
    /// `None` until the log has been found.
    next_batch: Option<u64>,
}

#[derive(Deserialize)]
struct Line {
    path: String,
    action: String,
}

impl SparkLog {
    pub fn is_present(&self) -> bool {
        self.next_batch.is_some()
    }

    /// The names of the files in the batches that have not been read yet, and perhaps of earlier ones.
    pub fn read_on(&mut self, location: &Location) -> Result<Vec<String>> {
        let (store, folder) = (&location.storage.store, location.path(SPARK_LOG));
        let next_batch = self.next_batch.get_or_insert(0);
        let mut batches = Vec::new();
        store.list(&folder, &mut |entry| {
            let entry = entry.to_string_lossy();
            let id = entry.trim_end_matches(".compact").parse::<u64>().ok().filter(|id| id >= next_batch);
            batches.extend(id.map(|id| (id, entry.into_owned())));
            Ok(())
        })?;
        batches.sort_unstable();
        let first = batches.iter().rposition(|(_, entry)| entry.ends_with(".compact")).unwrap_or(0);
        let mut names = Vec::new();
        for (id, entry) in &batches[first..] {
            let path = location.storage.resolve(&folder.join(entry))?;
            let unreadable = |reason: &dyn std::fmt::Display| {
                Error::data(format!(
                    "{} is not a log of Spark's file sink: {reason}; to read every file regardless, end `path` with `/*`",
                    path.display()
                ))
            };
            let bytes = store.read(&path)?;
            let text = String::from_utf8_lossy(&bytes);
            let mut lines = text.lines();
            if lines.next() != Some("v1") {
                return Err(unreadable(&"its version is not v1"));
            }
            for line in lines {
                let line: Line = serde_json::from_str(line).map_err(|error| unreadable(&error))?;
                names.extend((line.action == "add").then(|| name_below(&location.root, &line.path)));
            }
            *next_batch = id + 1;
        }
        Ok(names)
    }
}

/// The log has absolute URIs. If the folder has been moved, a name is the file and its partition folders.
fn name_below(root: &Path, uri: &str) -> String {
    let uri = percent_decode_str(uri).decode_utf8_lossy();
    if let Some((_, name)) = uri.split_once(&format!("{}/", root.display())) {
        return name.into();
    }
    let parts: Vec<&str> = uri.split('/').collect();
    let partitions = parts.iter().rev().skip(1).take_while(|part| part.contains('=')).count();
    parts[parts.len() - 1 - partitions..].join("/")
}
