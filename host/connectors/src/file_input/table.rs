//! Files as a static table.

use std::path::Path;

use arrow::datatypes::SchemaRef;
use serde_json::Value;
use wasmill_model::{Error, Result, query::InputSpec, refuse, time::Micros};
use wasmill_text::datetime::parse_timestamp;

use super::{
    Warnings,
    dataset::{Dataset, Use},
    scanner, split,
};
use crate::{BuildContext, Scan, Split, Table, format::Kind};

pub(crate) struct FileTable {
    dataset: Dataset,
    modified_after: Micros,
    modified_before: Micros,
    warnings: Warnings,
}

impl FileTable {
    pub fn new(kind: Kind, spec: &InputSpec, context: &BuildContext) -> Result<Self> {
        let dataset = Dataset::new(kind, spec, &["modifiedAfter", "modifiedBefore"], Use::Table, context)?;
        let location = &dataset.location;
        if location.is_missing()? {
            return Err(location.missing());
        }
        if !location.is_plain_folder() && scanner::list_files(location, Warnings::silent())?.is_empty() {
            refuse!("no file matches `{}`; correct option `path`", location.given);
        }
        let time = |name| {
            spec.options.parsed(name, "a time such as 2026-03-01T12:00:00", |text| {
                parse_timestamp(text, dataset.zone)
            })
        };
        Ok(Self {
            modified_after: time("modifiedAfter")?.unwrap_or(Micros::MIN),
            modified_before: time("modifiedBefore")?.unwrap_or(Micros::MAX),
            warnings: Warnings::to_process_log(),
            dataset,
        })
    }
}

impl Table for FileTable {
    fn schema(&self) -> SchemaRef {
        self.dataset.schema.clone()
    }

    fn hidden_columns(&self) -> usize {
        self.dataset.hidden_columns
    }

    fn outline(&self) -> Option<Value> {
        self.dataset.outline()
    }

    fn splits(&self, scan: &Scan) -> Result<Vec<Box<dyn Split>>> {
        let mut files = scanner::list_files(&self.dataset.location, self.warnings.clone())?;
        files.retain(|file| self.modified_after < file.modified && file.modified < self.modified_before);
        files.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let ignores = self.dataset.ignore_missing;
        let on_missing = move |_, path: &Path| match ignores {
            true => Ok(()),
            false => Err(Error::unavailable(format!(
                "{} vanished while the table was being read; try again, or set `ignoreMissingFiles: true`",
                path.display()
            ))),
        };
        split::plan(&self.dataset, &files, scan, &self.warnings, Box::new(on_missing))
    }
}
