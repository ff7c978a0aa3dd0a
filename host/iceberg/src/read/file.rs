//! One of a table's Parquet files.

use std::ops::Range;

use arrow::array::{RecordBatch, StructArray};
use iceberg::spec::NestedFieldRef;
use parquet::arrow::{ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder};
use wasmill_connectors::{
    BATCH_ROWS,
    files::{InputFile, parquet_metadata},
};
use wasmill_model::{Error, Result};

use super::{
    explain_missing,
    project::{Gaps, field_id},
};
use crate::files::Files;

const FORMAT: &str = "Parquet";

pub(super) struct DataFile(pub InputFile);

impl DataFile {
    pub fn open(files: &Files, name: &str, size: u64) -> Result<Self> {
        let reader = files.open(name).map_err(explain_missing)?;
        if reader.size() != size {
            let found = reader.size();
            return Err(Error::data(format!(
                "{name} has {found} bytes, and its manifest says {size}; restore it from a backup"
            )));
        }
        Ok(Self(InputFile::of_table(name.as_ref(), reader)))
    }

    /// Gives `visit` the row groups that start in `bytes`, with the position of each batch's first row.
    pub fn read(
        &self,
        bytes: Range<u64>,
        columns: &[NestedFieldRef],
        gaps: Gaps,
        visit: &mut dyn FnMut(u64, RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let file = &self.0;
        let metadata = file.decode(FORMAT, || parquet_metadata(file))?;
        let mapping = gaps.mapping.map_or(&[][..], |mapping| mapping.fields());
        let ids: Vec<_> = metadata.schema().fields().iter().map(|field| field_id(field, mapping)).collect();
        if gaps.mapping.is_none() && ids.iter().all(Option::is_none) {
            return Err(Error::data(format!(
                "{file} has no field ids; set the table property `{}`",
                super::plan::NAME_MAPPING
            )));
        }
        let roots = (0..ids.len()).filter(|root| columns.iter().any(|column| Some(column.id) == ids[*root]));
        let mask = ProjectionMask::roots(metadata.parquet_schema(), roots);
        let mut next_group = 0u64;
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let mut position = next_group;
            next_group = next_group.saturating_add(group.num_rows() as u64);
            let start = group.columns().first().map_or(0, |column| column.data_page_offset() as u64);
            if !bytes.contains(&start.min(file.size() - 1)) {
                continue;
            }
            let mut reader = file.decode(FORMAT, || {
                ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone())
                    .with_row_groups(vec![index])
                    .with_projection(mask.clone())
                    .with_batch_size(BATCH_ROWS)
                    .build()
            })?;
            while let Some(rows) = file.decode(FORMAT, || reader.next().transpose())? {
                let count = rows.num_rows() as u64;
                let rows =
                    gaps.project(&StructArray::from(rows), columns).map_err(|error| error.context(file))?;
                visit(position, rows.into())?;
                position += count;
            }
        }
        Ok(())
    }
}
