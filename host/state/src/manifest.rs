//! The state's part of a commit entry: which files hold it, and with what schemas.

use serde::{Deserialize, Serialize};

use crate::{KEY_GROUPS, Layout, StoredTable};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub tables: Vec<StoredTable>,
    /// Numbers are never used twice, so a dropped table's blocks are never read as another's.
    next_table: u32,
    /// Oldest first.
    pub(crate) files: Vec<StateFile>,
    /// For each key group, one more than the batch whose last file holds it whole, or 0.
    bases: Vec<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct StateFile {
    pub name: String,
    pub size: u64,
    pub batch: u64,
    pub groups: (usize, usize),
    /// Written in the middle of its batch, to free memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub early: bool,
}

/// What one shard wrote in one batch.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ShardReport {
    pub(crate) files: Vec<StateFile>,
    pub(crate) rewritten: Vec<usize>,
}

impl Manifest {
    pub fn file_names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|file| file.name.as_str())
    }

    pub fn table(&self, operator: &str, name: &str) -> Option<&StoredTable> {
        self.tables.iter().find(|table| table.operator == operator && table.name == name)
    }

    /// The manifest for these operators' tables. Those that are already stored keep their numbers.
    pub fn with_tables<'a>(&self, wanted: impl Iterator<Item = (&'a str, &'a Layout)>) -> Self {
        let mut next = self.clone();
        next.tables.clear();
        for (operator, layout) in wanted {
            let number = self.table(operator, &layout.name).map(|table| table.number).unwrap_or_else(|| {
                next.next_table += 1;
                next.next_table
            });
            next.tables.push(StoredTable::new(number, operator, layout));
        }
        next
    }

    pub(crate) fn base(&self, group: usize) -> u64 {
        self.bases.get(group).copied().unwrap_or(0)
    }

    /// Whether the file has changes to this key group that nothing later replaces.
    pub(crate) fn needs(&self, file: &StateFile, group: usize) -> bool {
        let base = self.base(group);
        (file.groups.0..file.groups.1).contains(&group)
            && (file.batch >= base || (file.batch + 1 == base && !file.early))
    }

    pub fn record(&mut self, batch: u64, reports: Vec<ShardReport>) {
        for report in reports {
            self.files.extend(report.files);
            for group in report.rewritten {
                self.bases.resize(KEY_GROUPS, 0);
                self.bases[group] = batch + 1;
            }
        }
        let mut files = std::mem::take(&mut self.files);
        files.retain(|file| (file.groups.0..file.groups.1).any(|group| self.needs(file, group)));
        self.files = files;
    }
}
