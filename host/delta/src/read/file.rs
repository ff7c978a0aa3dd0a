//! From one data file to rows with the table's columns.

use std::{collections::HashMap, ops::Range, sync::Arc};

use arrow::{
    array::{ArrayRef, BooleanArray, BooleanBufferBuilder, RecordBatch, RecordBatchOptions, UInt32Array},
    buffer::BooleanBuffer,
    compute::{filter_record_batch, take},
    datatypes::{DataType, FieldRef, Fields, SchemaRef},
};
use deltalake_core::kernel::DeletionVectorDescriptor;
use parquet::arrow::{
    PARQUET_FIELD_ID_META_KEY, ProjectionMask, arrow_reader::ParquetRecordBatchReaderBuilder,
};
use serde::{Deserialize, Serialize};
use wasmill_connectors::{
    BATCH_ROWS,
    files::{InputFile, conform_struct, parquet_metadata},
};
use wasmill_model::{Error, Result, Zone, types::same_name};

use crate::{
    layout::{Layout, rename_fields},
    log::{DataFile, Log},
};

const FORMAT: &str = "Parquet";

pub type Visit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// The rows of a file that its deletion vector leaves.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    /// Its partition values may also give the change feed's columns.
    pub file: DataFile,
    /// Narrows them to those that this other vector deletes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub among: Option<DeletionVectorDescriptor>,
}

impl From<&DataFile> for Piece {
    fn from(file: &DataFile) -> Self {
        Self { file: DataFile { stats: None, modification_time: None, ..file.clone() }, among: None }
    }
}

pub struct FileReader {
    pub log: Log,
    pub layout: Arc<Layout>,
    pub columns: Vec<usize>,
    pub output: SchemaRef,
    pub zone: Zone,
}

impl FileReader {
    pub fn new(log: &Log, layout: &Arc<Layout>, columns: Vec<usize>, zone: Zone) -> Result<Self> {
        let output = Arc::new(layout.schema.project(&columns)?);
        Ok(Self { log: log.clone(), layout: layout.clone(), columns, output, zone })
    }

    pub fn read_whole(&self, file: &DataFile, each: Visit) -> Result<()> {
        self.read(&file.into(), 0..u64::MAX, each)
    }

    /// Reads the row groups that start within `bytes`.
    pub fn read(&self, piece: &Piece, bytes: Range<u64>, each: Visit) -> Result<()> {
        let path = self.log.locate(&piece.file.path)?;
        let file = InputFile::of_table(&path, self.log.store().open(&path)?);
        let footer = file.decode(FORMAT, || parquet_metadata(&file))?;
        if let Some(size) = piece.file.size.filter(|size| ![0, file.size()].contains(size)) {
            return Err(Error::data(format!(
                "{file} has {} bytes, but the table's log gives it {size}; restore it from a backup",
                file.size()
            )));
        }
        let vector = |vector: &Option<_>| vector.as_ref().map(|own| self.log.deleted_rows(own)).transpose();
        let (deleted, among) = (vector(&piece.file.deletion_vector)?, vector(&piece.among)?);

        let constant = |column: &usize| {
            let text = piece.file.partition_value(self.layout.physical[*column].name())?;
            Some(self.layout.parse_values(*column, vec![text].into(), self.zone))
        };
        let constants = self.columns.iter().map(|column| constant(column).transpose());
        let constants = constants.collect::<Result<Vec<_>>>()?;
        let stored = self.columns.iter().zip(&constants).filter(|(_, constant)| constant.is_none());
        let mut wanted: Fields = stored.map(|(column, _)| self.layout.physical[*column].clone()).collect();
        let found = footer.schema().fields();
        if self.layout.by_id {
            if found.iter().all(|field| id(field).is_none()) {
                return Err(Error::data(format!(
                    "{file} has no field ids, which `columnMapping` by id needs"
                )));
            }
            wanted = name_by_ids(&wanted, found);
        }
        let is_wanted = |index: &usize| wanted.iter().any(|own| same_name(own.name(), found[*index].name()));
        let mask = ProjectionMask::roots(footer.parquet_schema(), (0..found.len()).filter(is_wanted));

        let mut next_group = 0;
        for (index, group) in footer.metadata().row_groups().iter().enumerate() {
            let mut position = next_group;
            next_group += group.num_rows() as u64;
            // The library panics at a negative offset.
            let start = || Ok::<_, Error>(group.columns().first().map_or(0, |column| column.byte_range().0));
            let start = file.decode(FORMAT, start)?;
            if !bytes.contains(&start) {
                continue;
            }
            let mut batches = file.decode(FORMAT, || {
                ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), footer.clone())
                    .with_row_groups(vec![index])
                    .with_projection(mask.clone())
                    .with_batch_size(BATCH_ROWS)
                    .build()
            })?;
            while let Some(batch) = file.decode(FORMAT, || batches.next().transpose())? {
                let rows = position..position + batch.num_rows() as u64;
                position = rows.end;
                let mut batch =
                    self.complete(batch, &wanted, &constants).map_err(|error| error.context(&file))?;
                let kept = deleted.iter().map(|deleted| !&marked(deleted, &rows));
                if let Some(kept) =
                    kept.chain(among.iter().map(|among| marked(among, &rows))).reduce(|a, b| &a & &b)
                {
                    batch = filter_record_batch(&batch, &BooleanArray::new(kept, None))?;
                }
                if batch.num_rows() > 0 {
                    each(batch)?;
                }
            }
        }
        Ok(())
    }

    fn complete(
        &self,
        read: RecordBatch,
        wanted: &Fields,
        constants: &[Option<ArrayRef>],
    ) -> Result<RecordBatch> {
        let count = read.num_rows();
        let mut stored = conform_struct(&read.into(), wanted)?.into_parts().1.into_iter();
        let column = |(constant, field): (&Option<ArrayRef>, &FieldRef)| match constant {
            Some(value) => Ok(take(value, &UInt32Array::from_value(0, count), None)?),
            None => {
                rename_fields(&stored.next().ok_or_else(|| Error::bug("a lost column"))?, field.data_type())
            }
        };
        let columns = constants.iter().zip(self.output.fields()).map(column).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(self.output.clone(), columns, &options)?)
    }
}

/// Which of `rows` are among the ascending `positions`.
fn marked(positions: &[u64], rows: &Range<u64>) -> BooleanBuffer {
    let mut marks = BooleanBufferBuilder::new(0);
    marks.resize((rows.end - rows.start) as usize);
    let later = &positions[positions.partition_point(|position| *position < rows.start)..];
    for position in later.iter().take_while(|position| **position < rows.end) {
        marks.set_bit((position - rows.start) as usize, true);
    }
    marks.finish()
}

fn id(field: &FieldRef) -> Option<&String> {
    field.metadata().get(PARQUET_FIELD_ID_META_KEY)
}

/// Gives each wanted field the name that its id has in a file, or else one that the file lacks.
fn name_by_ids(wanted: &Fields, found: &Fields) -> Fields {
    fn inside(wanted: &FieldRef, found: &FieldRef) -> FieldRef {
        let data_type = match (wanted.data_type(), found.data_type()) {
            (DataType::Struct(wanted), DataType::Struct(found)) => {
                DataType::Struct(name_by_ids(wanted, found))
            }
            (DataType::List(wanted), DataType::List(found)) => DataType::List(inside(wanted, found)),
            (DataType::Map(entries, sorted), DataType::Map(own, _))
                if let (DataType::Struct(pair), DataType::Struct(own)) =
                    (entries.data_type(), own.data_type()) =>
            {
                let pair = pair.iter().zip(own).map(|(wanted, found)| inside(wanted, found)).collect();
                DataType::Map(entries.as_ref().clone().with_data_type(DataType::Struct(pair)).into(), *sorted)
            }
            (other, _) => other.clone(),
        };
        wanted.as_ref().clone().with_data_type(data_type).into()
    }
    let by_id: HashMap<_, _> = found.iter().filter_map(|field| Some((id(field)?, field))).collect();
    let rename = |field: &FieldRef| match id(field).map(|id| by_id.get(id)) {
        Some(Some(own)) => inside(field, own).as_ref().clone().with_name(own.name()).into(),
        Some(None) => field.as_ref().clone().with_name(format!("\0{}", field.name())).into(),
        None => field.clone(),
    };
    wanted.iter().map(rename).collect()
}
