//! Looking into JSON text without a schema. Text that is not JSON gives NULL.

use arrow::datatypes::DataType;
use wasmill_expr::{Builder, Expr, kernel::ok, nested};
use wasmill_model::{Result, types};
use wasmill_text::json::path::{Path, array_length, members};

use crate::{
    collections::shape_rows,
    function::{Function, Type::*, custom, rows},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("get_json_object", &[Str, Str], get_json_object),
    custom("json_tuple", &[Str, Str, More], json_tuple),
    rows("json_array_length", &[Str], Int, |r| ok(array_length(r.str(0)))),
    custom("json_object_keys", &[Str], json_object_keys),
];

fn get_json_object(site: Site) -> Result<Expr> {
    let path = site.prepare(1, |text| Ok(Path::parse(text)))?;
    site.columns(DataType::Utf8, move |args| {
        let mut text = String::new();
        args.build(args.nulls(), |row, out| {
            let found =
                Option::as_ref(&**path.get(row)?).is_some_and(|path| path.extract(row.str(0), &mut text));
            out.push(found.then_some(text.as_str()).into())
        })
    })
}

/// Gives a struct with a field for each key, which the planner spreads into columns.
fn json_tuple(site: Site) -> Result<Expr> {
    let keys = site.arguments.len() - 1;
    let record = DataType::Struct((0..keys).map(|i| types::field(format!("c{i}"), DataType::Utf8)).collect());
    site.columns(record, move |args| {
        let readers = args.readers();
        let mut columns: Vec<_> = (0..keys).map(|_| Builder::new(&DataType::Utf8, args.rows)).collect();
        let mut found: Vec<Option<String>> = vec![None; keys];
        for row in 0..args.rows {
            let mut note = |key: &str, value: Option<&str>| {
                for (wanted, slot) in readers[1..].iter().zip(&mut found) {
                    if value.is_some() && !wanted.is_null(row) && wanted.str(row) == key {
                        *slot = value.map(String::from);
                    }
                }
            };
            let is_object = !readers[0].is_null(row) && members(readers[0].str(row), &mut note);
            for (column, slot) in columns.iter_mut().zip(&mut found) {
                column.push(slot.take().filter(|_| is_object).into())?;
            }
        }
        let columns = columns.into_iter().map(Builder::finish).collect::<Result<_>>()?;
        nested::record(args.data_type(), columns, None, args.rows)
    })
}

fn json_object_keys(site: Site) -> Result<Expr> {
    site.columns(types::list(DataType::Utf8), |args| {
        let mut all = Builder::new(&DataType::Utf8, args.rows);
        let shape = shape_rows(args, args.nulls(), &mut |row| {
            let mut keys = Vec::new();
            if !members(row.str(0), &mut |key, _| keys.push(key.to_owned())) {
                return Ok(None);
            }
            keys.into_iter().try_for_each(|key| all.push(key.into()))?;
            Ok(Some(all.rows()))
        })?;
        shape.list(all.finish()?)
    })
}
