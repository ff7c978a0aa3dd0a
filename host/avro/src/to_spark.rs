//! From the arrays that arrow-avro decodes to Spark's types, and on to a schema that the user declared.

use arrow::{
    array::{Array, ArrayRef, AsArray, UnionArray, new_null_array},
    compute::{CastOptions, cast_with_options, is_not_null, kernels::zip::zip, union_extract},
    datatypes::{DataType, FieldRef, TimeUnit},
};
use wasmill_expr::nested;
use wasmill_model::{Error, Result, refuse, types};

/// A cast that fails where Arrow's default would give NULL.
pub(crate) fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

pub(crate) fn to_spark(array: &ArrayRef) -> Result<ArrayRef> {
    use DataType::*;
    match array.data_type() {
        Dictionary(..) => cast(array, &Utf8),
        FixedSizeBinary(_) => cast(array, &Binary),
        Timestamp(_, Some(_)) => cast(array, &types::timestamp()),
        Timestamp(TimeUnit::Millisecond, None) => cast(array, &types::TIMESTAMP_NTZ),
        Decimal128(precision, _) => {
            array
                .as_primitive::<arrow::datatypes::Decimal128Type>()
                .validate_decimal_precision(*precision)?;
            Ok(array.clone())
        }
        Decimal256(precision, _) => refuse!("a decimal has {precision} digits; the most is 38"),
        List(_) => nested::unpack(array).and_then(|(shape, items)| shape.list(to_spark(&items[0])?)),
        Map(..) => {
            let (shape, entries) = nested::unpack(array)?;
            shape.map(entries[0].clone(), to_spark(&entries[1])?)
        }
        Struct(fields) => {
            let columns = array.as_struct().columns().iter().map(to_spark).collect::<Result<_>>()?;
            record(fields.iter().map(|field| field.name().clone()), columns, array.as_ref())
        }
        Union(fields, _) => {
            let branches = fields.iter().map(|(_, field)| field).filter(|field| !field.data_type().is_null());
            union(array.as_union(), branches.collect())
        }
        _ => Ok(array.clone()),
    }
}

/// A struct that is NULL where `like` is.
fn record(names: impl Iterator<Item = String>, columns: Vec<ArrayRef>, like: &dyn Array) -> Result<ArrayRef> {
    let fields = names.zip(&columns).map(|(name, column)| types::field(name, column.data_type().clone()));
    let data_type = DataType::Struct(fields.collect());
    nested::record(&data_type, columns, like.logical_nulls(), like.len())
}

/// As in Spark: int or long is a BIGINT, float or double a DOUBLE, and any other a struct of `member0`, …
fn union(array: &UnionArray, branches: Vec<&FieldRef>) -> Result<ArrayRef> {
    use DataType::*;
    let member = |field: &&FieldRef| to_spark(&union_extract(array, field.name())?);
    let members = branches.iter().map(member).collect::<Result<Vec<_>>>()?;
    let wider = match members.iter().map(|member| member.data_type()).collect::<Vec<_>>()[..] {
        [] => return Ok(new_null_array(&Null, array.len())),
        [_] => return Ok(members[0].clone()),
        [Int32, Int64] | [Int64, Int32] => Int64,
        [Float32, Float64] | [Float64, Float32] => Float64,
        _ => return record((0..).map(|index| format!("member{index}")), members, array),
    };
    let (first, second) = (cast(&members[0], &wider)?, cast(&members[1], &wider)?);
    Ok(zip(&is_not_null(&first)?, &first, &second)?)
}

pub(crate) fn inside(path: &str, name: &str) -> String {
    if path.is_empty() { name.into() } else { format!("{path}.{name}") }
}

pub(crate) fn place(path: &str) -> String {
    if path.is_empty() { "the value".into() } else { format!("`{path}`") }
}

/// Matches fields by name. One that the value lacks is NULL, and one that the type lacks is left out.
pub(crate) fn conform(array: &ArrayRef, to: &DataType, path: &str) -> Result<ArrayRef> {
    use DataType::*;
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(array.clone()),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (Struct(found), Struct(wanted)) => {
            let column = |field: &FieldRef| {
                let exact = found.find(field.name()).map(|(index, _)| index);
                match exact.or_else(|| types::find_column(found, field.name()).ok()) {
                    Some(index) => conform(
                        array.as_struct().column(index),
                        field.data_type(),
                        &inside(path, field.name()),
                    ),
                    None => Ok(new_null_array(field.data_type(), array.len())),
                }
            };
            let columns = wanted.iter().map(column).collect::<Result<_>>()?;
            nested::record(to, columns, array.nulls().cloned(), array.len())
        }
        (List(_), List(item)) => {
            let (shape, items) = nested::unpack(array)?;
            shape.list(conform(&items[0], item.data_type(), path)?)
        }
        (Map(..), Map(..)) => {
            let (shape, entries) = nested::unpack(array)?;
            let (key, value) = types::map_parts(to).ok_or_else(|| Error::bug("not a map"))?;
            shape.map(conform(&entries[0], key, path)?, conform(&entries[1], value, path)?)
        }
        // Avro has no smaller integer than int.
        (Int32, Int8 | Int16) => cast(array, to),
        (from, _) if types::widens(from, to) => cast(array, to),
        (from, _) => refuse!(
            "{} is {} in the Avro schema and {} in `schema`; change its type there",
            place(path),
            types::type_name(from),
            types::type_name(to)
        ),
    }
}
