//! Bringing the columns of a Parquet or ORC file to the schema's types. No value may change.

use std::sync::Arc;

use arrow::{
    array::*,
    compute::{CastOptions, cast_with_options},
    datatypes::*,
};
use wasmill_model::{Error, Result, Zone, types};
use wasmill_text::json;

use super::Piece;
use crate::SplitOutput;

pub(super) type Batches = Box<dyn Iterator<Item = Result<RecordBatch>>>;
/// Opens a piece of a file, to read the columns whose names pass the test.
pub(super) type Open = fn(&Piece, &dyn Fn(&str) -> bool) -> Result<Batches>;

pub(super) fn read(
    open: Open,
    piece: &Piece,
    wanted: &Fields,
    rescued: Option<&str>,
    output: &mut dyn SplitOutput,
) -> Result<()> {
    if piece.file.size() == 0 {
        return Ok(());
    }
    let rescued = rescued.and_then(|name| wanted.find(name)).map(|(index, _)| index);
    let is_wanted =
        |name: &str| rescued.is_some() || wanted.iter().any(|field| types::same_name(field.name(), name));
    for batch in open(piece, &is_wanted)? {
        let rows = StructArray::from(batch?);
        let conformed = match rescued {
            None => conform_struct(&rows, wanted),
            Some(column) => conform_rescuing(&rows, wanted, column, &piece.file.to_string()),
        };
        output.rows(conformed.map_err(|error| error.context(&piece.file))?.into())?;
    }
    Ok(())
}

/// An exact match of the name comes before one in another case.
fn position(fields: &Fields, name: &str) -> Option<usize> {
    let exact = fields.find(name).map(|(index, _)| index);
    exact.or_else(|| fields.iter().position(|field| types::same_name(field.name(), name)))
}

/// Finds each of `fields` by name. One that is missing is NULL.
pub fn conform_struct(array: &StructArray, fields: &Fields) -> Result<StructArray> {
    let column = |field: &FieldRef| match position(array.fields(), field.name()) {
        None => Ok(new_null_array(field.data_type(), array.len())),
        Some(index) => conform(array.column(index), field.data_type())
            .map_err(|error| error.context(format!("column `{}`", field.name()))),
    };
    let columns = fields.iter().map(column).collect::<Result<_>>()?;
    Ok(StructArray::try_new_with_length(fields.clone(), columns, array.nulls().cloned(), array.len())?)
}

/// Columns that the schema lacks, or has with another type, go into the column `rescued` as JSON.
fn conform_rescuing(rows: &StructArray, fields: &Fields, rescued: usize, file: &str) -> Result<StructArray> {
    let mut columns: Vec<_> =
        fields.iter().map(|field| new_null_array(field.data_type(), rows.len())).collect();
    let mut rest = Vec::new();
    for (field, column) in rows.fields().iter().zip(rows.columns()) {
        let own_type = spark_type(field.data_type())?;
        let index = position(fields, field.name()).filter(|index| *index != rescued);
        let fitted = index.and_then(|index| Some((index, conform(column, fields[index].data_type()).ok()?)));
        let whole = fitted.as_ref().is_some_and(|(_, fitted)| {
            &wasmill_text::infer::with_new_fields(fitted.data_type(), &own_type) == fitted.data_type()
        });
        if !whole {
            rest.push((field.name().clone(), conform(column, &own_type)?));
        }
        if let Some((index, fitted)) = fitted {
            columns[index] = fitted;
        }
    }
    if !rest.is_empty() {
        let filled: BooleanArray =
            (0..rows.len()).map(|row| Some(rest.iter().any(|(_, column)| column.is_valid(row)))).collect();
        rest.push(("_file_path".into(), Arc::new(StringArray::new_repeated(file, rows.len()))));
        let (fields, rest, _) = StructArray::from(RecordBatch::try_from_iter(rest)?).into_parts();
        let rest = StructArray::try_new(fields, rest, Some(filled.values().clone().into()))?;
        columns[rescued] = Arc::new(json::format_column(&rest, &json::WriteOptions::new(Zone::UTC)));
    }
    Ok(StructArray::try_new(fields.clone(), columns, None)?)
}

pub fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    use DataType::*;
    let cast = |array: &dyn Array, to: &DataType| {
        let strict = CastOptions { safe: false, ..Default::default() };
        cast_with_options(array, to, &strict)
            .map_err(|error| Error::data(format!("{error}; give it a wider type in the schema")))
    };
    let from = array.data_type();
    match (from, to) {
        _ if from == to => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (Struct(_), Struct(fields)) => Ok(Arc::new(conform_struct(array.as_struct(), fields)?)),
        (List(_), List(item)) => {
            let list = array.as_list::<i32>();
            let items = conform(list.values(), item.data_type())?;
            Ok(Arc::new(ListArray::try_new(
                item.clone(),
                list.offsets().clone(),
                items,
                list.nulls().cloned(),
            )?))
        }
        (Map(..), Map(entries, _)) if let Struct(pair) = entries.data_type() => {
            let map = array.as_map();
            let columns =
                vec![conform(map.keys(), pair[0].data_type())?, conform(map.values(), pair[1].data_type())?];
            let pairs = StructArray::try_new(pair.clone(), columns, None)?;
            Ok(Arc::new(MapArray::try_new(
                entries.clone(),
                map.offsets().clone(),
                pairs,
                map.nulls().cloned(),
                false,
            )?))
        }
        (Timestamp(unit, _), Timestamp(..)) => {
            let ticks = cast(array, &Int64)?;
            let ticks = ticks.as_primitive::<Int64Type>();
            let scaled = |factor| ticks.try_unary(|ticks| ticks.mul_checked(factor));
            let micros: TimestampMicrosecondArray = match unit {
                TimeUnit::Second => scaled(1_000_000)?,
                TimeUnit::Millisecond => scaled(1000)?,
                TimeUnit::Microsecond => ticks.reinterpret_cast(),
                TimeUnit::Nanosecond => ticks.unary(|nanos| nanos.div_euclid(1000)),
            };
            Ok(Arc::new(micros.with_data_type(to.clone())))
        }
        // Spark stores these as plain numbers.
        (Int64, Duration(_) | Timestamp(_, None)) | (Int32, Interval(IntervalUnit::YearMonth)) => {
            cast(array, to)
        }
        (FixedSizeBinary(_), Utf8) => cast(&cast(array, &Binary)?, to),
        (Utf8, Binary) | (Binary, Utf8) | (Date32, Timestamp(_, None)) => cast(array, to),
        _ if from.is_integer() && (to.is_integer() || matches!(to, Decimal128(..))) => cast(array, to),
        _ => match (spark_type(from)?, to) {
            (Decimal128(_, from), Decimal128(_, to_scale)) if from <= *to_scale => cast(array, to),
            (own, _) if types::widens(&own, to) => cast(array, to),
            (own, _) => Err(Error::data(format!(
                "it is {} in the file and {} in the schema; give it the file's type, and cast it in SQL",
                types::type_name(&own),
                types::type_name(to)
            ))),
        },
    }
}

pub(super) fn spark_fields(fields: &Fields) -> Result<Fields> {
    let field = |field: &FieldRef| match spark_type(field.data_type()) {
        Ok(data_type) => Ok(types::field(field.name(), data_type)),
        Err(error) => Err(error.context(format!("column `{}`", field.name()))),
    };
    fields.iter().map(field).collect()
}

fn spark_type(own: &DataType) -> Result<DataType> {
    use DataType::*;
    Ok(match (own, types::map_parts(own)) {
        (Null | Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Utf8 | Binary | Date32, _) => {
            own.clone()
        }
        (UInt8, _) => Int16,
        (UInt16, _) => Int32,
        (UInt32, _) => Int64,
        (UInt64, _) => Decimal128(20, 0),
        (Float16, _) => Float32,
        (FixedSizeBinary(_), _) => Binary,
        (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p @ ..=38, s), _) => {
            Decimal128(*p, *s)
        }
        (Timestamp(_, Some(_)), _) => types::timestamp(),
        (Timestamp(_, None), _) => types::TIMESTAMP_NTZ,
        (List(item), _) => types::list(spark_type(item.data_type())?),
        (Struct(fields), _) => Struct(spark_fields(fields)?),
        (_, Some((key, value))) => types::map(spark_type(key)?, spark_type(value)?),
        _ => {
            return Err(Error::data(format!(
                "its type, {own}, has no equal in Spark; give a `schema` without it"
            )));
        }
    })
}

/// The same type with `change` applied to each of its leaves, from left to right.
pub(super) fn map_leaves(field: &FieldRef, change: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| map_leaves(field, change)).collect())
        }
        DataType::List(item) => DataType::List(map_leaves(item, change)),
        DataType::Map(entries, sorted) => DataType::Map(map_leaves(entries, change), *sorted),
        leaf => change(leaf),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}
