//! Sorting rows into the table's partitions.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array},
    compute::take_record_batch,
    datatypes::*,
    ipc::{reader::StreamReader, writer::StreamWriter},
    row::{RowConverter, SortField},
};
use iceberg::{
    spec::{Literal, NestedFieldRef, PartitionSpec, Schema, Struct, Transform, Type},
    transform::{BoxedTransformFunction, create_transform_function},
};
use wasmill_model::{Error, Result, refuse};

use crate::{files::explain, metadata::check_partition_field};

const MICROS_PER_DAY: i64 = 86_400_000_000;

pub(super) struct Partitioner(Vec<Key>);

struct Key {
    /// The source column's position, and then its position in each struct on the way down.
    path: Vec<usize>,
    transform: Transform,
    function: BoxedTransformFunction,
}

impl Partitioner {
    pub fn new(spec: &PartitionSpec, schema: &Schema) -> Result<Self> {
        let mut keys = Vec::new();
        for field in spec.fields() {
            let (name, transform) = (&field.name, field.transform);
            let Some(path) = path_to(field.source_id, schema.as_struct().fields()) else {
                refuse!(
                    "the partition field `{name}` comes from a list, a map or a dropped column; replace it"
                );
            };
            check_partition_field(field, schema)?;
            let is_known = match transform {
                Transform::Bucket(size) | Transform::Truncate(size) => (1..=i32::MAX as u32).contains(&size),
                other => other != Transform::Unknown,
            };
            if !is_known {
                refuse!(
                    "the partition field `{name}` has the transform `{transform}`, which is not supported"
                );
            }
            keys.push(Key {
                path,
                transform,
                function: create_transform_function(&transform).map_err(explain)?,
            });
        }
        Ok(Self(keys))
    }

    /// Each partition that has rows, with those rows.
    pub fn split(&self, rows: RecordBatch) -> Result<Vec<(Struct, RecordBatch)>> {
        if self.0.is_empty() {
            return Ok(vec![(Struct::empty(), rows)]);
        }
        let values = self.0.iter().map(|key| key.values(&rows)).collect::<Result<Vec<_>>>()?;
        let fields = values.iter().map(|column| SortField::new(column.data_type().clone())).collect();
        let encoded = RowConverter::new(fields)?.convert_columns(&values)?;
        let (mut groups, mut positions) = (Vec::<Vec<u32>>::new(), HashMap::new());
        for (row, key) in encoded.iter().enumerate() {
            let group = *positions.entry(key).or_insert(groups.len());
            groups.resize_with(positions.len(), Vec::new);
            groups[group].push(row as u32);
        }
        let part = |members: Vec<u32>| {
            let partition =
                values.iter().map(|column| literal(column, members[0] as usize)).collect::<Result<_>>()?;
            let is_whole = members.len() == rows.num_rows();
            Ok((
                partition,
                if is_whole { rows.clone() } else { take_record_batch(&rows, &UInt32Array::from(members))? },
            ))
        };
        groups.into_iter().map(part).collect()
    }
}

fn path_to(id: i32, fields: &[NestedFieldRef]) -> Option<Vec<usize>> {
    fields.iter().enumerate().find_map(|(index, field)| match &*field.field_type {
        Type::Struct(inner) => Some([vec![index], path_to(id, inner.fields())?].concat()),
        _ => (field.id == id).then(|| vec![index]),
    })
}

impl Key {
    fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let mut column = rows.column(self.path[0]).clone();
        for index in &self.path[1..] {
            let outer = column.as_struct();
            column = arrow::compute::nullif(outer.column(*index), &arrow::compute::is_null(outer)?)?;
        }
        // The library puts the last second of a day before 1970 in the next day, so it is given dates.
        if let (Transform::Year | Transform::Month | Transform::Day, Some(times)) =
            (self.transform, column.as_primitive_opt::<TimestampMicrosecondType>())
        {
            column =
                Arc::new(times.unary::<_, Date32Type>(|micros| micros.div_euclid(MICROS_PER_DAY) as i32));
        }
        match self.transform {
            Transform::Identity | Transform::Day => Ok(column),
            _ => from_older(self.function.transform(to_older(column)?).map_err(explain)?),
        }
    }
}

/// The library's transforms are built on the previous release of Arrow. The two share the IPC format.
fn to_older(column: ArrayRef) -> Result<arrow58_array::ArrayRef> {
    let rows = RecordBatch::try_from_iter([("key", column)])?;
    let mut writer = StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
    writer.write(&rows)?;
    let bytes = writer.into_inner()?;
    let rows = arrow58_ipc::reader::StreamReader::try_new(&bytes[..], None).map_err(Error::bug)?.next();
    Ok(rows.ok_or_else(lost)?.map_err(Error::bug)?.column(0).clone())
}

fn from_older(column: arrow58_array::ArrayRef) -> Result<ArrayRef> {
    let bytes = arrow58_array::RecordBatch::try_from_iter([("key", column)]).and_then(|rows| {
        let mut writer = arrow58_ipc::writer::StreamWriter::try_new(Vec::new(), rows.schema_ref())?;
        writer.write(&rows).and_then(|()| writer.into_inner())
    });
    let bytes = bytes.map_err(Error::bug)?;
    Ok(StreamReader::try_new(&bytes[..], None)?.next().ok_or_else(lost)??.column(0).clone())
}

fn lost() -> Error {
    Error::bug("a column was lost between two releases of Arrow")
}

fn literal(column: &ArrayRef, row: usize) -> Result<Option<Literal>> {
    Ok(Some(match column.data_type() {
        _ if column.is_null(row) => return Ok(None),
        DataType::Boolean => Literal::bool(column.as_boolean().value(row)),
        DataType::Int32 => Literal::int(column.as_primitive::<Int32Type>().value(row)),
        DataType::Date32 => Literal::int(column.as_primitive::<Date32Type>().value(row)),
        DataType::Int64 => Literal::long(column.as_primitive::<Int64Type>().value(row)),
        DataType::Timestamp(..) => {
            Literal::long(column.as_primitive::<TimestampMicrosecondType>().value(row))
        }
        DataType::Float32 => Literal::float(column.as_primitive::<Float32Type>().value(row)),
        DataType::Float64 => Literal::double(column.as_primitive::<Float64Type>().value(row)),
        DataType::Decimal128(..) => Literal::decimal(column.as_primitive::<Decimal128Type>().value(row)),
        DataType::Utf8 => Literal::string(column.as_string::<i32>().value(row)),
        DataType::Binary => Literal::binary(column.as_binary::<i32>().value(row).to_vec()),
        DataType::FixedSizeBinary(_) => Literal::fixed(column.as_fixed_size_binary().value(row).to_vec()),
        other => return Err(Error::bug(format!("a partition value has the type {other}"))),
    }))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int32Array, StringArray, TimestampMicrosecondArray};

    use super::*;

    fn transformed(transform: Transform, column: impl Array + 'static) -> Vec<Option<Literal>> {
        let key = Key { path: vec![0], transform, function: create_transform_function(&transform).unwrap() };
        let rows = RecordBatch::try_from_iter([("a", Arc::new(column) as ArrayRef)]).unwrap();
        let values = key.values(&rows).unwrap();
        (0..values.len()).map(|row| literal(&values, row).unwrap()).collect()
    }

    #[test]
    fn buckets_are_those_of_the_specification() {
        let all = Transform::Bucket(i32::MAX as u32);
        assert_eq!(
            transformed(all, Int32Array::from(vec![Some(34), None])),
            [Some(Literal::int(2017239379)), None]
        );
        assert_eq!(transformed(all, StringArray::from(vec!["iceberg"])), [Some(Literal::int(1210000089))]);
    }

    #[test]
    fn times_before_1970_round_down() {
        let times =
            || TimestampMicrosecondArray::from(vec![-1, -MICROS_PER_DAY - 500_000]).with_timezone("UTC");
        let units =
            [(Transform::Hour, -25), (Transform::Day, -2), (Transform::Month, -1), (Transform::Year, -1)];
        for (unit, earlier) in units {
            assert_eq!(
                transformed(unit, times()),
                [Some(Literal::int(-1)), Some(Literal::int(earlier))],
                "{unit}"
            );
        }
    }
}
