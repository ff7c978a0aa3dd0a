//! Making, searching and reshaping arrays.

use std::cmp::Ordering;

use arrow::{array::ArrayRef, buffer::OffsetBuffer, datatypes::DataType};
use wasmill_expr::{
    Expr, Value, coerce,
    kernel::{Args, Row, ok},
    nested::{self, Shape},
    ops, order,
};
use wasmill_model::{Error, Result, refuse, types};

use super::{Picks, elements, gather, nulls_of, rearrange, sequence, shape_rows};
use crate::{
    function::{Function, Type::*, custom, rows},
    limits::{check_bytes, check_elements, count},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("array", &[Optional, Any, More], array),
    custom("array_repeat", &[Any, Int], |s| {
        let data_type = types::list(s.data_type(0));
        s.columns(data_type, |args| {
            gather(args, nulls_of(args, 1), &[&args.columns[0]], &mut |r, picks| {
                check_elements(picks.0.len() + count(r.int(1)))?;
                picks.add(0, std::iter::repeat_n(r.position(0), count(r.int(1))));
                Ok(())
            })
        })
    }),
    custom("sequence", &[Any, Any, Optional, Any], sequence::bind),
    custom("size cardinality", &[Any], |s| {
        let site = if matches!(s.data_type(0), DataType::Map(..)) { s } else { s.coerce(0, Array)? };
        site.rows(DataType::Int32, |r| ok(r.items(0).len()))
    }),
    rows("array_size", &[Array], Int, |r| ok(r.items(0).len())),
    custom("get", &[Array, Int], |s| {
        pick(s, |r| Ok(usize::try_from(r.int(1)).ok().and_then(|i| r.items(0).nth(i))))
    }),
    custom("element_at try_element_at", &[Any, Any], element_at),
    custom("array_contains", &[Array, Any], |s| {
        search(s, DataType::Boolean, |r, found| {
            ok(Some(found.is_some()).filter(|found| *found || !r.has_null_element(0)))
        })
    }),
    custom("array_position", &[Array, Any], |s| {
        search(s, DataType::Int64, |_, found| ok(found.map_or(0, |i| i + 1)))
    }),
    custom("array_min", &[Array], |s| extreme(s, Ordering::Less)),
    custom("array_max", &[Array], |s| extreme(s, Ordering::Greater)),
    custom("array_join", &[Array, Str, Optional, Str], |s| {
        s.cast(0, &types::list(DataType::Utf8))?.text(join)
    }),
    custom("array_append", &[Array, Any], |s| insert(s, 1, |_| -1)),
    custom("array_prepend", &[Array, Any], |s| insert(s, 1, |_| 1)),
    custom("array_insert", &[Array, Int, Any], |s| insert(s, 2, |r| r.int(1))),
    custom("array_remove", &[Array, Any], |s| {
        reshaped(s.unify_element(1)?.ordered()?, |args| {
            let compare = order::comparator(elements(args, 0), &args.columns[1])?;
            rearrange(args, &mut |r, items| items.retain(|item| compare(*item, r.position(1)).is_ne()))
        })
    }),
    custom("array_compact", &[Array], |s| {
        reshaped(s, |args| {
            rearrange(args, &mut |r, items| items.retain(|item| !r.elements(0).is_null(*item)))
        })
    }),
    custom("slice", &[Array, Int, Int], |s| reshaped(s, slice)),
    custom("sort_array", &[Array, Optional, Bool], |s| {
        reshaped(s.or_default(1, Expr::boolean(true)).ordered()?, |args| {
            let compare = order::comparator(elements(args, 0), elements(args, 0))?;
            rearrange(args, &mut |r, items| {
                items.sort_by(|a, b| if r.bool(1) { compare(*a, *b) } else { compare(*b, *a) })
            })
        })
    }),
    custom("flatten", &[Array], flatten),
    custom("arrays_zip", &[Array, More], zip),
];

/// Finishes a function that gives the type of its first argument.
pub(super) fn reshaped(site: Site, kernel: fn(&Args) -> Result<ArrayRef>) -> Result<Expr> {
    let data_type = site.data_type(0);
    site.columns(data_type, kernel)
}

/// Each row's values from `columns`, one after another, and the shape that makes them an array each.
pub(super) fn side_by_side(columns: &[&ArrayRef], rows: usize) -> Result<(Shape, ArrayRef)> {
    check_elements(columns.len() * rows)?;
    let mut picks = Picks::default();
    for row in 0..rows {
        columns
            .iter()
            .enumerate()
            .for_each(|(i, column)| picks.add(i, [if column.len() == 1 { 0 } else { row }]));
    }
    let values = if columns.is_empty() {
        arrow::array::new_empty_array(&DataType::Null)
    } else {
        picks.take(columns)?
    };
    Ok((Shape { offsets: OffsetBuffer::from_repeated_length(columns.len(), rows), nulls: None }, values))
}

fn array(site: Site) -> Result<Expr> {
    let site = site.unify()?;
    let element = site.arguments.first().map_or(DataType::Null, |first| first.data_type().clone());
    site.columns(types::list(element), |args| {
        let (shape, values) = side_by_side(&args.columns.iter().collect::<Vec<_>>(), args.rows)?;
        shape.list(values)
    })
}

/// The arguments have one type.
pub(crate) fn concat(site: Site) -> Result<Expr> {
    reshaped(site, |args| {
        let sources: Vec<_> = (0..args.columns.len()).map(|argument| elements(args, argument)).collect();
        gather(args, args.nulls(), &sources, &mut |r, picks| {
            (0..r.count()).for_each(|argument| picks.add(argument, r.items(argument)));
            Ok(())
        })
    })
}

fn pick(site: Site, position: fn(Row) -> Result<Option<usize>>) -> Result<Expr> {
    let element = site.element_type(0);
    site.columns(element, move |args| ops::pick(args, elements(args, 0), &mut &position))
}

fn no_position_zero() -> Error {
    Error::invalid("there is no position 0; positions count from 1, or from -1 at the end")
}

/// The place from 0 of a position in the first argument, which may be outside it.
fn place(row: Row, position: i64) -> Result<i64> {
    match position {
        0 => Err(no_position_zero()),
        1.. => Ok(position - 1),
        _ => Ok(row.items(0).len() as i64 + position),
    }
}

fn element_at(site: Site) -> Result<Expr> {
    if let Some((key, value)) = types::map_parts(&site.data_type(0)) {
        let common = coerce::common_type_of(site.name, [key, &site.data_type(1)])?;
        let site = site.cast(0, &types::map(common, value.clone()))?;
        return ops::lookup(site.argument(0), site.argument(1), site.zone);
    }
    pick(site.coerce(0, Array)?.coerce(1, Int)?, |r| {
        let found = usize::try_from(place(r, r.int(1))?).ok().and_then(|i| r.items(0).nth(i));
        found.map(Some).ok_or_else(|| {
            let (index, size) = (r.int(1), r.items(0).len());
            Error::data(format!(
                "the index {index} is out of bounds for {size} elements; use try_element_at to get NULL"
            ))
        })
    })
}

/// Answers from the place in the array of the second argument.
fn search(site: Site, data_type: DataType, answer: fn(Row, Option<usize>) -> Result<Value>) -> Result<Expr> {
    site.unify_element(1)?.ordered()?.columns(data_type, move |args| {
        let compare = order::comparator(elements(args, 0), &args.columns[1])?;
        args.map(&mut |r| answer(r, r.items(0).position(|item| compare(item, r.position(1)).is_eq())))
    })
}

fn extreme(site: Site, wanted: Ordering) -> Result<Expr> {
    let element = site.element_type(0);
    site.ordered()?.columns(element, move |args| {
        let compare = order::comparator(elements(args, 0), elements(args, 0))?;
        ops::pick(args, elements(args, 0), &mut |r| {
            let known = r.items(0).filter(|item| !r.elements(0).is_null(*item));
            Ok(known.reduce(|best, item| if compare(item, best) == wanted { item } else { best }))
        })
    })
}

/// A NULL is left out unless there is a third argument to stand for it.
fn join(row: Row, out: &mut String) -> Result<()> {
    let (texts, for_null) = (row.elements(0), (row.count() > 2).then(|| row.str(2)));
    let parts =
        row.items(0).filter_map(|item| if texts.is_null(item) { for_null } else { Some(texts.str(item)) });
    for (position, part) in parts.enumerate() {
        out.extend([if position == 0 { "" } else { row.str(1) }, part]);
        check_bytes(out.len())?;
    }
    Ok(())
}

/// A position outside the array is reached with NULLs.
fn insert(site: Site, value: usize, position: fn(Row) -> i64) -> Result<Expr> {
    let site = site.unify_element(value)?;
    let data_type = site.data_type(0);
    site.columns(data_type, move |args| {
        let skipped =
            arrow::buffer::NullBuffer::union(nulls_of(args, 0).as_ref(), nulls_of(args, value - 1).as_ref());
        gather(args, skipped, &[elements(args, 0), &args.columns[value]], &mut |r, picks| {
            let (items, at) = (r.items(0), place(r, position(r))? + i64::from(position(r) < 0));
            picks.add(0, items.clone().take(count(at)));
            picks.add_nulls(count(at).saturating_sub(items.len()))?;
            picks.add(1, [r.position(value)]);
            picks.add_nulls(count(-at))?;
            picks.add(0, items.skip(count(at)));
            Ok(())
        })
    })
}

fn slice(args: &Args) -> Result<ArrayRef> {
    gather(args, args.nulls(), &[elements(args, 0)], &mut |r, picks| {
        if r.int(2) < 0 {
            refuse!("the length cannot be negative");
        }
        let start = usize::try_from(place(r, r.int(1))?).unwrap_or(usize::MAX);
        picks.add(0, r.items(0).skip(start).take(count(r.int(2))));
        Ok(())
    })
}

fn flatten(site: Site) -> Result<Expr> {
    let inner = site.element_type(0);
    if nested::element_type(&inner).is_none() {
        refuse!("flatten needs an array of arrays, not {}", types::type_name(&site.data_type(0)));
    }
    site.columns(inner, |args| {
        let mut picks = Picks::default();
        let shape = shape_rows(args, args.nulls(), &mut |r| {
            if r.has_null_element(0) {
                return Ok(None);
            }
            r.items(0).for_each(|item| picks.add(0, r.elements(0).items(item)));
            picks.end()
        })?;
        shape.list(picks.take(&[&nested::entries(elements(args, 0))[0]])?)
    })
}

/// The elements of the first `arrays` arguments, each made as long as the longest with NULLs.
pub(super) fn aligned(args: &Args, arrays: usize) -> Result<(Shape, Vec<ArrayRef>)> {
    let mut picks: Vec<_> = (0..arrays).map(|_| Picks::default()).collect();
    let shape = shape_rows(args, args.nulls(), &mut |r| {
        let longest = (0..arrays).map(|argument| r.items(argument).len()).max().unwrap_or(0);
        for (argument, picks) in picks.iter_mut().enumerate() {
            picks.add(0, r.items(argument));
            picks.add_nulls(longest - r.items(argument).len())?;
        }
        picks[0].end()
    })?;
    let columns = picks.iter().enumerate().map(|(argument, picks)| picks.take(&[elements(args, argument)]));
    Ok((shape, columns.collect::<Result<_>>()?))
}

/// The fields are named by position. Where an argument is a column, the planner renames its field.
fn zip(site: Site) -> Result<Expr> {
    let fields = (0..site.arguments.len()).map(|i| types::field(i.to_string(), site.element_type(i)));
    let record = DataType::Struct(fields.collect());
    site.columns(types::list(record.clone()), move |args| {
        let (shape, columns) = aligned(args, args.columns.len())?;
        let length = columns[0].len();
        shape.list(nested::record(&record, columns, None, length)?)
    })
}
