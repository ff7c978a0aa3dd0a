//! Finding a location's files on an object store, where each look is a request.
//!
//! A listing brings sizes and times with it, so no file is looked at. Globs are followed a folder at
//! a time, and all partition folders below them are covered by one listing of every depth.

use std::collections::BTreeSet;

use wasmill_model::Result;
use wasmill_storage::{Entry, Listing};

use super::{
    Warnings,
    location::{self, Location},
    scanner::{File, Visitor},
    spark_log::SPARK_LOG,
};

#[derive(Default)]
pub(super) struct Survey {
    /// Those that the visitor does not know yet.
    pub files: Vec<File>,
    pub folders: BTreeSet<String>,
    /// If so, the survey is not complete.
    pub has_spark_log: bool,
}

impl Survey {
    pub fn of(location: &Location, warnings: &Warnings, visitor: &mut dyn Visitor) -> Result<Self> {
        let (store, mut survey, mut waiting) =
            (&location.storage.store, Self::default(), vec![String::new()]);
        while let Some(folder) = waiting.pop() {
            let (path, depth, mut inner) = (location.path(&folder), location::depth(&folder), Vec::new());
            let listing = Listing { prefix: location.literal_prefix(depth), ..Listing::default() };
            store.entries(&path, listing, &mut |entry| {
                let name = name_of(location, &entry);
                let role = location.role(depth, location::split(&name).1);
                survey.has_spark_log |= location.is_plain_folder() && name == SPARK_LOG;
                match entry.is_folder {
                    false if role.file => survey.add(name, &entry, visitor),
                    true if role.folder && !visitor.knows(&name) => inner.push(name),
                    true if role.passed_over => warnings.passed_over(&entry.path),
                    _ => {}
                }
                Ok(())
            })?;
            if survey.has_spark_log {
                break;
            }
            if depth < location.pattern_count() {
                waiting.extend(inner);
            } else if let Some(prefix) = inner.iter().map(|name| location::split(name).1).reduce(shared_start)
            {
                store.entries(&path, Listing { recursive: true, prefix, after: "" }, &mut |entry| {
                    let name = name_of(location, &entry);
                    if location::split(&name).0 != folder && location.covers(&entry.path) {
                        survey.add(name, &entry, visitor);
                    }
                    Ok(())
                })?;
            }
        }
        Ok(survey)
    }

    fn add(&mut self, name: String, entry: &Entry, visitor: &mut dyn Visitor) {
        // An empty object has no rows, and is most often a folder's marker.
        if entry.size == 0 {
            return;
        }
        let folder = location::split(&name).0;
        if !self.folders.contains(folder) {
            self.folders.insert(folder.into());
        }
        if !visitor.knows(&name) {
            self.files.push(File::new(name, entry));
        }
    }
}

fn name_of(location: &Location, entry: &Entry) -> String {
    entry.path.strip_prefix(&location.root).unwrap_or(&entry.path).to_string_lossy().into()
}

fn shared_start<'a>(a: &'a str, b: &str) -> &'a str {
    let shared = a.chars().zip(b.chars()).take_while(|(x, y)| x == y);
    &a[..shared.map(|(c, _)| c.len_utf8()).sum()]
}
