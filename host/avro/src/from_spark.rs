//! From Spark's types to the arrays that arrow-avro encodes under a given schema.

use std::sync::Arc;

use arrow::{
    array::{
        Array, ArrayRef, AsArray, DictionaryArray, Int32Array, ListArray, MapArray, StringArray, StructArray,
        UInt32Array, UnionArray, new_null_array,
    },
    buffer::NullBuffer,
    compute::take,
    datatypes::{
        DataType, Field, FieldRef, Fields, TimeUnit, TimestampMicrosecondType, TimestampMillisecondType,
        UnionFields,
    },
};
use arrow_avro::schema::AVRO_ENUM_SYMBOLS_METADATA_KEY;
use wasmill_expr::nested;
use wasmill_model::{Error, Result, refuse, suggest, types};

use crate::to_spark::{cast, inside, place};

/// On an empty array, this checks the types alone. Rows that `parent` has as NULL are not looked at.
pub(crate) fn from_spark(
    array: &ArrayRef,
    field: &Field,
    parent: Option<&NullBuffer>,
    path: &str,
) -> Result<ArrayRef> {
    use DataType::*;
    let to = field.data_type();
    let takes_null = match to {
        Union(branches, _) => branches.iter().any(|(_, branch)| branch.data_type().is_null()),
        _ => field.is_nullable() || to.is_null(),
    };
    if !takes_null && array.logical_null_count() > parent.map_or(0, NullBuffer::null_count) {
        return Err(Error::data(format!(
            "{} is NULL, which the Avro schema does not allow; make its type a union with null, or use coalesce",
            place(path)
        )));
    }
    match (array.data_type(), to) {
        (_, Union(branches, _)) => union(array, branches, path),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (Struct(found), Struct(wanted)) => record(array, found, wanted, path),
        (List(_), List(item)) => {
            let (shape, items) = nested::unpack(array)?;
            let items = from_spark(&items[0], item, None, path)?;
            Ok(Arc::new(ListArray::try_new(item.clone(), shape.offsets, items, shape.nulls)?))
        }
        (Map(..), Map(entry, _)) => {
            let (shape, entries) = nested::unpack(array)?;
            let Struct(pair) = entry.data_type() else { return Err(Error::bug("a map without entries")) };
            let part = |(part, field): (&ArrayRef, &FieldRef)| from_spark(part, field, None, path);
            let parts = entries.iter().zip(pair).map(part).collect::<Result<_>>()?;
            let entries = StructArray::try_new(pair.clone(), parts, None)?;
            Ok(Arc::new(MapArray::try_new(entry.clone(), shape.offsets, entries, shape.nulls, false)?))
        }
        (Utf8, Dictionary(..)) => symbols(array.as_string(), field, path),
        (Timestamp(_, from), Timestamp(unit, zone)) if from.is_some() == zone.is_some() => {
            let micros = array.as_primitive::<TimestampMicrosecondType>();
            Ok(match unit {
                TimeUnit::Millisecond => {
                    let millis = micros.unary::<_, TimestampMillisecondType>(|time| time.div_euclid(1000));
                    Arc::new(millis.with_timezone_opt(zone.clone()))
                }
                _ => Arc::new(micros.clone().with_timezone_opt(zone.clone())),
            })
        }
        (Binary, FixedSizeBinary(_)) | (Date32, Int32) | (Timestamp(..), Int64) => cast(array, to),
        (from, _) if types::widens(from, to) => cast(array, to),
        (from, _) => refuse!(
            "{} is {}, which does not fit the Avro schema's {}; cast it",
            place(path),
            types::type_name(from),
            types::type_name(to)
        ),
    }
}

fn record(array: &ArrayRef, found: &Fields, wanted: &Fields, path: &str) -> Result<ArrayRef> {
    let position = |fields: &Fields, name: &str| {
        fields.find(name).map(|(index, _)| index).or_else(|| types::find_column(fields, name).ok())
    };
    if let Some(extra) = found.iter().find(|field| position(wanted, field.name()).is_none()) {
        let hint = suggest::hint(extra.name(), wanted.iter().map(|field| field.name().as_str()));
        refuse!("the Avro schema has no field `{}`; {hint}", inside(path, extra.name()));
    }
    let mut columns = Vec::new();
    for field in wanted {
        let path = inside(path, field.name());
        let column = match position(found, field.name()) {
            Some(index) => nested::field(array, index)?,
            None if field.is_nullable() => new_null_array(&DataType::Null, array.len()),
            None => refuse!("the Avro schema needs the field `{path}`; add it to the value"),
        };
        columns.push(from_spark(&column, field, array.nulls(), &path)?);
    }
    Ok(Arc::new(StructArray::try_new_with_length(
        wanted.clone(),
        columns,
        array.nulls().cloned(),
        array.len(),
    )?))
}

fn symbols(texts: &StringArray, field: &Field, path: &str) -> Result<ArrayRef> {
    let listed = field.metadata().get(AVRO_ENUM_SYMBOLS_METADATA_KEY);
    let symbols: Vec<String> = serde_json::from_str(listed.map_or("", String::as_str)).map_err(Error::bug)?;
    let key = |text: &str| match symbols.iter().position(|symbol| symbol == text) {
        Some(index) => Ok(index as i32),
        None => Err(Error::data(format!(
            "{} is `{text}`, which its Avro enum lacks; use one of {}",
            place(path),
            symbols.join(", ")
        ))),
    };
    let keys = texts.iter().map(|text| text.map(key).transpose()).collect::<Result<Int32Array>>()?;
    Ok(Arc::new(DictionaryArray::try_new(keys, Arc::new(StringArray::from(symbols)))?))
}

/// A struct of `member0`, … gives the branch whose member is set. Any other value takes the first that fits.
fn union(array: &ArrayRef, branches: &UnionFields, path: &str) -> Result<ArrayRef> {
    let fields: Vec<&FieldRef> = branches.iter().map(|(_, field)| field).collect();
    let null = fields.iter().position(|field| field.data_type().is_null());
    let others = (0..fields.len()).filter(|branch| Some(*branch) != null);
    let is_members = |members: &Fields| {
        members.len() == others.clone().count()
            && members.iter().enumerate().all(|(index, member)| *member.name() == format!("member{index}"))
    };
    let candidates: Vec<(usize, ArrayRef)> = match array.data_type() {
        DataType::Struct(members) if is_members(members) => {
            let member = |(index, branch)| Ok((branch, nested::field(array, index)?));
            others.enumerate().map(member).collect::<Result<_>>()?
        }
        from => {
            let fits = |branch: &usize| from_spark(&array.slice(0, 0), fields[*branch], None, path).is_ok();
            let Some(branch) = others.clone().find(fits) else {
                refuse!(
                    "{} is {}, which no branch of its Avro union takes",
                    place(path),
                    types::type_name(from)
                );
            };
            vec![(branch, array.clone())]
        }
    };
    let (mut rows, mut ids, mut offsets) = (vec![Vec::new(); fields.len()], Vec::new(), Vec::new());
    let nulls: Vec<_> = candidates.iter().map(|(branch, values)| (*branch, values.logical_nulls())).collect();
    for row in 0..array.len() {
        let mut set =
            nulls.iter().filter(|(_, nulls)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row)));
        let branch = match (set.next().map(|(branch, _)| *branch).or(null), set.next()) {
            (Some(branch), None) => branch,
            // Only a row under a NULL parent gets here, and it is never written.
            (None, _) if array.logical_nulls().is_some_and(|nulls| nulls.is_null(row)) => candidates[0].0,
            _ => return Err(Error::data(format!("{} must have exactly one member set", place(path)))),
        };
        ids.push(branch as i8);
        offsets.push(rows[branch].len() as i32);
        rows[branch].push(row as u32);
    }
    let child = |(branch, rows): (usize, Vec<u32>)| match candidates.iter().find(|(of, _)| *of == branch) {
        Some((_, values)) => {
            let values = take(values, &UInt32Array::from(rows), None)?;
            from_spark(&values, fields[branch], values.logical_nulls().as_ref(), path)
        }
        None => Ok(new_null_array(fields[branch].data_type(), rows.len())),
    };
    let children = rows.into_iter().enumerate().map(child).collect::<Result<_>>()?;
    Ok(Arc::new(UnionArray::try_new(branches.clone(), ids.into(), Some(offsets.into()), children)?))
}
