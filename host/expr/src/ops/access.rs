//! `a.b` and `a[b]`, and making structs.

use arrow::{
    array::{ArrayRef, UInt32Array},
    compute::take,
    datatypes::DataType,
};
use wasmill_model::{
    Error, Result, Zone, refuse,
    types::{self, type_name},
};

use crate::{
    Call, CastMode, Expr, Operation, Value, cast,
    coerce::{self, implicit},
    kernel::{Args, Row},
    nested, order,
};

/// A struct's field, that field of each struct in an array, or a map's value for a name.
pub fn field(parent: Expr, name: &str) -> Result<Expr> {
    let data_type = parent.data_type();
    match (data_type, nested::element_type(data_type)) {
        (DataType::Struct(fields), _) => {
            let position = types::find_column(fields, name)?;
            field_at(parent, position)
        }
        (_, Some(DataType::Struct(fields))) => {
            let position = types::find_column(fields, name)?;
            let list = types::list(fields[position].data_type().clone());
            let arguments = vec![parent.clone(), Expr::string(fields[position].name())];
            let call = Call::new("field_of_each", arguments, list, move |args| {
                let (shape, children) = nested::unpack(&args.columns[0])?;
                shape.list(nested::field(&children[0], position)?)
            });
            Ok(call.fold())
        }
        (DataType::Map(..), _) => lookup(parent, Expr::string(name), Zone::UTC),
        _ => refuse!("`.{name}` needs a struct, a map or an array of structs, not {}", type_name(data_type)),
    }
}

pub fn field_at(parent: Expr, position: usize) -> Result<Expr> {
    let data_type = match parent.data_type() {
        DataType::Struct(fields) if position < fields.len() => fields[position].data_type().clone(),
        other => return Err(Error::bug(format!("{other} has no field {position}"))),
    };
    let kernel = move |args: &Args| nested::field(&args.columns[0], position);
    Ok(Call::new(Operation::Field(position), vec![parent], data_type, kernel).fold())
}

pub fn named_struct(fields: Vec<(String, Expr)>) -> Expr {
    let typed = fields.iter().map(|(name, value)| types::field(name, value.data_type().clone()));
    let data_type = DataType::Struct(typed.collect());
    Call::new("struct", fields.into_iter().map(|(_, value)| value).collect(), data_type, |args| {
        nested::record(args.data_type(), args.all_full()?, None, args.rows)
    })
    .fold()
}

/// `parent[key]`. Arrays count from 0, and an index outside one is an error.
pub fn index(parent: Expr, key: Expr, zone: Zone) -> Result<Expr> {
    let data_type = parent.data_type();
    let element = nested::element_type(data_type);
    if let (DataType::Struct(_), Some(Value::Str(name))) = (element.unwrap_or(data_type), key.constant()) {
        return field(parent, &name);
    }
    let Some(element) = element.cloned() else { return lookup(parent, key, zone) };
    let key = match key.data_type() {
        integer if integer.is_integer() => key,
        DataType::Null | DataType::Utf8 => implicit("an array's index", key, &DataType::Int32, zone)?,
        other => return Err(coerce::wrong_type("an array's index", "an integer", other)),
    };
    let call = Call::new("index", vec![parent, key], element, |args| {
        pick(args, &nested::entries(&args.columns[0])[0], &mut |row| {
            let found = usize::try_from(row.int(1)).ok().and_then(|index| row.items(0).nth(index));
            found.map(Some).ok_or_else(|| {
                Error::data(format!(
                    "the index {} is out of bounds for {} elements; use get to have NULL instead",
                    row.int(1),
                    row.items(0).len()
                ))
            })
        })
    });
    Ok(call.fold())
}

/// A map's value for a key, or NULL.
pub fn lookup(map: Expr, key: Expr, zone: Zone) -> Result<Expr> {
    let Some((key_type, value_type)) = types::map_parts(map.data_type()) else {
        return Err(coerce::wrong_type("`[…]`", "an array, a map or a struct", map.data_type()));
    };
    let key_type = match coerce::casts_implicitly(key.data_type(), key_type) {
        true => key_type.clone(),
        false => coerce::common_type_of("a map's key", [key_type, key.data_type()])?,
    };
    let value_type = value_type.clone();
    let map = cast(map, &types::map(key_type.clone(), value_type.clone()), CastMode::Ansi, zone)?;
    let call =
        Call::new("lookup", vec![map, cast(key, &key_type, CastMode::Ansi, zone)?], value_type, |args| {
            let entries = nested::entries(&args.columns[0]);
            let compare = order::comparator(&entries[0], &args.columns[1])?;
            pick(args, &entries[1], &mut |row| {
                Ok(row.items(0).find(|key| compare(*key, row.position(1)).is_eq()))
            })
        });
    Ok(call.fold())
}

/// A kernel that takes each row's value from a position in `source`. A row with a NULL argument is NULL.
pub fn pick(
    args: &Args,
    source: &ArrayRef,
    position: &mut dyn FnMut(Row) -> Result<Option<usize>>,
) -> Result<ArrayRef> {
    let (readers, nulls) = (args.readers(), args.nulls());
    let mut picks = UInt32Array::builder(args.rows);
    for index in 0..args.rows {
        let row = Row { readers: &readers, index };
        let found = match nulls.as_ref().is_some_and(|nulls| nulls.is_null(index)) {
            true => None,
            false => position(row).or_else(|error| args.tolerate(error, row).map(|()| None))?,
        };
        picks.append_option(found.map(|position| position as u32));
    }
    match source.is_empty() {
        true => Ok(arrow::array::new_null_array(source.data_type(), args.rows)),
        false => Ok(take(source, &picks.finish(), None)?),
    }
}
