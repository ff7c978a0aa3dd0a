//! Maps and structs.

use std::collections::HashSet;

use arrow::{array::ArrayRef, datatypes::DataType};
use wasmill_expr::{
    Expr, Reader, coerce,
    kernel::Args,
    nested::{self, Shape},
    ops, order,
};
use wasmill_model::{Error, Result, refuse, types};

use super::{Picks, arrays, elements, shape_rows};
use crate::{
    Session, bind,
    function::{Function, Type::*, custom},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("map", &[Optional, Any, More], map),
    custom("map_from_arrays", &[Array, Array], |s| {
        let data_type = map_type(s.element_type(0), s.element_type(1))?;
        s.columns(data_type, from_arrays)
    }),
    custom("map_from_entries", &[Array], |s| match s.element_type(0) {
        DataType::Struct(pair) if pair.len() == 2 => {
            s.columns(map_type(pair[0].data_type().clone(), pair[1].data_type().clone())?, from_entries)
        }
        _ => Err(coerce::wrong_type(s.name, "an array of structs with two fields", &s.data_type(0))),
    }),
    custom("map_concat", &[Map, More], |s| arrays::reshaped(s.unify()?, concat)),
    custom("map_keys", &[Map], |s| side(s, 0)),
    custom("map_values", &[Map], |s| side(s, 1)),
    custom("map_entries", &[Map], |s| {
        let [key, value] = parts(&s.data_type(0));
        let pair = DataType::Struct([types::field("key", key), types::field("value", value)].into());
        s.columns(types::list(pair.clone()), move |args| {
            let (shape, columns) = nested::unpack(&args.columns[0])?;
            let length = columns[0].len();
            shape.list(nested::record(&pair, columns, None, length)?)
        })
    }),
    custom("map_contains_key", &[Map, Any], |s| {
        let session = Session::new(s.zone);
        bind(
            "array_contains",
            vec![bind("map_keys", vec![s.argument(0)], &session)?, s.argument(1)],
            &session,
        )
    }),
    custom("named_struct", &[Any, Any, More], |s| {
        let field = |i: usize| Ok((s.constant_text(2 * i)?.into_owned(), s.argument(2 * i + 1)));
        Ok(ops::named_struct((0..pair_count(&s)?).map(field).collect::<Result<_>>()?))
    }),
    custom("struct", &[Optional, Any, More], |s| {
        let named = s.arguments.into_iter().enumerate().map(|(i, value)| (format!("col{}", i + 1), value));
        Ok(ops::named_struct(named.collect()))
    }),
];

/// The key and value types of a map.
pub(super) fn parts(map: &DataType) -> [DataType; 2] {
    types::map_parts(map)
        .map_or([DataType::Null, DataType::Null], |(key, value)| [key.clone(), value.clone()])
}

pub(super) fn map_type(key: DataType, value: DataType) -> Result<DataType> {
    order::require_order("a map's key", &key).map(|()| types::map(key, value))
}

/// Makes maps, and refuses a key that one of them has twice.
pub(crate) fn assemble(shape: Shape, keys: ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    let (encoded, mut seen) = (order::keys(&keys)?, HashSet::new());
    let map = shape.clone().map(keys.clone(), values)?;
    for bounds in shape.offsets.windows(2) {
        seen.clear();
        if let Some(repeat) =
            (bounds[0] as usize..bounds[1] as usize).find(|key| !seen.insert(encoded.row(*key)))
        {
            let key = Reader::new(&keys).show(repeat);
            return Err(Error::data(format!("duplicate map key {key}; a map can have each key only once")));
        }
    }
    Ok(map)
}

fn pair_count(site: &Site) -> Result<usize> {
    if site.arguments.len() % 2 == 1 {
        refuse!("{} takes pairs of arguments, and was given {}", site.name, site.arguments.len());
    }
    Ok(site.arguments.len() / 2)
}

fn map(mut site: Site) -> Result<Expr> {
    pair_count(&site)?;
    let common = |first| {
        coerce::common_type_of("map", site.arguments.iter().skip(first).step_by(2).map(Expr::data_type))
    };
    let sides = [common(0)?, common(1)?];
    for argument in 0..site.arguments.len() {
        site = site.cast(argument, &sides[argument % 2])?;
    }
    let [key, value] = sides;
    site.columns(map_type(key, value)?, |args| {
        let side = |first| {
            arrays::side_by_side(&args.columns.iter().skip(first).step_by(2).collect::<Vec<_>>(), args.rows)
        };
        let ((shape, keys), (_, values)) = (side(0)?, side(1)?);
        assemble(shape, keys, values)
    })
}

fn from_arrays(args: &Args) -> Result<ArrayRef> {
    let (mut keys, mut values) = (Picks::default(), Picks::default());
    let shape = shape_rows(args, args.nulls(), &mut |r| {
        if r.items(0).len() != r.items(1).len() {
            refuse!("the keys and the values must be equally many");
        }
        keys.add(0, r.items(0));
        values.add(0, r.items(1));
        keys.end()
    })?;
    assemble(shape, keys.take(&[elements(args, 0)])?, values.take(&[elements(args, 1)])?)
}

fn from_entries(args: &Args) -> Result<ArrayRef> {
    let mut picks = Picks::default();
    let shape = shape_rows(args, args.nulls(), &mut |r| {
        if r.has_null_element(0) {
            return Ok(None);
        }
        picks.add(0, r.items(0));
        picks.end()
    })?;
    let pairs = picks.take(&[elements(args, 0)])?;
    assemble(shape, nested::field(&pairs, 0)?, nested::field(&pairs, 1)?)
}

fn concat(args: &Args) -> Result<ArrayRef> {
    let mut picks = Picks::default();
    let shape = shape_rows(args, args.nulls(), &mut |r| {
        (0..r.count()).for_each(|argument| picks.add(argument, r.items(argument)));
        picks.end()
    })?;
    let side = |side: usize| {
        picks.take(&args.columns.iter().map(|map| &nested::entries(map)[side]).collect::<Vec<_>>())
    };
    assemble(shape, side(0)?, side(1)?)
}

fn side(site: Site, side: usize) -> Result<Expr> {
    let data_type = types::list(parts(&site.data_type(0))[side].clone());
    site.columns(data_type, move |args| {
        let (shape, mut columns) = nested::unpack(&args.columns[0])?;
        shape.list(columns.swap_remove(side))
    })
}
