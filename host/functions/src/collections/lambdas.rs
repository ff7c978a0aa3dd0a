//! Functions that take a lambda. It is evaluated for all the elements of a batch at once.

use std::{collections::HashMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, BooleanArray, UInt32Array},
    compute::take,
    datatypes::DataType,
};
use wasmill_expr::{
    CastMode, Expr, Reader, cast,
    coerce::{self, wrong_type},
    kernel::Args,
    nested::{self, Shape},
    order,
};
use wasmill_model::{Error, Result, refuse, types};

use super::{
    Picks,
    arrays::{aligned, reshaped},
    elements,
    maps::{assemble, map_type, parts},
    rearrange,
    sets::keys_of,
    shape_rows,
};
use crate::{
    function::{Function, Type::*, custom},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("transform", &[Array, Lambda], |s| {
        let data_type = types::list(s.data_type(1));
        s.columns(data_type, |args| apply(args).and_then(|each| each.shape.list(each.results)))
    }),
    custom("filter", &[Array, Lambda], |s| reshaped(gives(s, 1, &DataType::Boolean)?, keep)),
    custom("exists", &[Array, Lambda], |s| quantify(s, true)),
    custom("forall", &[Array, Lambda], |s| quantify(s, false)),
    custom("aggregate reduce", &[Array, Any, Lambda, Optional, Lambda], |s| {
        let (state, result) = (s.data_type(1), s.data_type(if s.arguments.len() > 3 { 3 } else { 1 }));
        gives(s, 2, &state)?.columns(result, fold)
    }),
    custom("zip_with", &[Array, Array, Lambda], |s| {
        let data_type = types::list(s.data_type(2));
        s.columns(data_type, |args| {
            let (shape, pairs) = aligned(args, 2)?;
            let results = args.apply(2, &shape.parents(), &pairs)?;
            shape.list(results)
        })
    }),
    custom("array_sort", &[Array, Optional, Lambda], |s| match s.arguments.len() {
        1 => reshaped(s.ordered()?, sort_nulls_last),
        _ => reshaped(gives(s, 1, &DataType::Int32)?, sort_by_lambda),
    }),
    custom("map_filter", &[Map, Lambda], |s| reshaped(gives(s, 1, &DataType::Boolean)?, keep)),
    custom("transform_keys", &[Map, Lambda], |s| {
        let [_, value] = parts(&s.data_type(0));
        let data_type = map_type(s.data_type(1), value)?;
        s.columns(data_type, |args| {
            apply(args).and_then(|each| assemble(each.shape, each.results, each.entries[1].clone()))
        })
    }),
    custom("transform_values", &[Map, Lambda], |s| {
        let [key, _] = parts(&s.data_type(0));
        let data_type = types::map(key, s.data_type(1));
        s.columns(data_type, |args| {
            apply(args).and_then(|each| each.shape.map(each.entries[0].clone(), each.results))
        })
    }),
    custom("map_zip_with", &[Map, Map, Lambda], |s| {
        let [key, first, second] = zipped_map_types(&s.data_type(0), &s.data_type(1))?;
        let data_type = types::map(key.clone(), s.data_type(2));
        s.cast(0, &types::map(key.clone(), first))?
            .cast(1, &types::map(key, second))?
            .columns(data_type, zip_maps)
    }),
];

/// The types of the parameters of a lambda that follows `earlier` in a call, and declares `arity` of them.
pub fn lambda_parameters(name: &str, earlier: &[Expr], arity: usize) -> Result<Vec<DataType>> {
    let name = &*name.to_ascii_lowercase();
    let element = |array: &Expr| match array.data_type() {
        DataType::Null => Ok(DataType::Null),
        other => nested::element_type(other).cloned().ok_or_else(|| wrong_type(name, "an array", other)),
    };
    let map =
        |map: &Expr| Map.coerce(name, map.clone(), Default::default()).map(|map| map.data_type().clone());
    let parameters = match (name, earlier) {
        ("transform" | "filter", [array]) if arity == 2 => vec![element(array)?, DataType::Int32],
        ("transform" | "filter" | "exists" | "forall", [array]) => vec![element(array)?],
        ("array_sort", [array]) => vec![element(array)?; 2],
        ("aggregate" | "reduce", [array, start]) => vec![start.data_type().clone(), element(array)?],
        ("aggregate" | "reduce", [_, start, _]) => vec![start.data_type().clone()],
        ("zip_with", [first, second]) => vec![element(first)?, element(second)?],
        ("map_filter" | "transform_keys" | "transform_values", [input]) => parts(&map(input)?).into(),
        ("map_zip_with", [first, second]) => zipped_map_types(&map(first)?, &map(second)?)?.into(),
        _ => refuse!("argument {} of {name} cannot be a lambda", earlier.len() + 1),
    };
    if parameters.len() != arity {
        refuse!("this lambda of {name} must have {} parameters, not {arity}", parameters.len());
    }
    Ok(parameters)
}

fn zipped_map_types(first: &DataType, second: &DataType) -> Result<[DataType; 3]> {
    let ([first_key, first], [second_key, second]) = (parts(first), parts(second));
    Ok([coerce::common_type_of("map_zip_with", [&first_key, &second_key])?, first, second])
}

/// Requires a lambda to give a type, or one that widens to it.
fn gives(mut site: Site, argument: usize, wanted: &DataType) -> Result<Site> {
    if let Expr::Lambda(lambda) = &mut site.arguments[argument] {
        if !types::widens(lambda.body.data_type(), wanted) {
            let what = format!("the lambda of {}", site.name);
            return Err(wrong_type(
                &what,
                &format!("to give {}", types::type_name(wanted)),
                lambda.body.data_type(),
            ));
        }
        *lambda.body = cast((*lambda.body).clone(), wanted, CastMode::Ansi, site.zone)?;
    }
    Ok(site)
}

/// A collection's entries, and what the second argument gives for each.
struct Applied {
    shape: Shape,
    entries: Vec<ArrayRef>,
    results: ArrayRef,
}

fn apply(args: &Args) -> Result<Applied> {
    let (shape, entries) = nested::unpack(&args.full(0)?)?;
    let parameters = [entries[0].clone(), entries.get(1).cloned().unwrap_or_else(|| shape.ordinals())];
    Ok(Applied { results: args.apply(1, &shape.parents(), &parameters)?, shape, entries })
}

fn span(shape: &Shape, row: usize) -> std::ops::Range<usize> {
    shape.offsets[row] as usize..shape.offsets[row + 1] as usize
}

fn keep(args: &Args) -> Result<ArrayRef> {
    let (each, mut picks) = (apply(args)?, Picks::default());
    let passed = Reader::new(&each.results);
    let shape = shape_rows(args, args.nulls(), &mut |r| {
        picks.add(0, span(&each.shape, r.index).filter(|item| passed.is_true(*item)));
        picks.end()
    })?;
    match each.entries.get(1) {
        Some(values) => shape.map(picks.take(&[&each.entries[0]])?, picks.take(&[values])?),
        None => shape.list(picks.take(&[&each.entries[0]])?),
    }
}

/// `exists`, which one true decides, or `forall`, which one false does. Else a NULL makes it NULL.
fn quantify(site: Site, deciding: bool) -> Result<Expr> {
    gives(site, 1, &DataType::Boolean)?.columns(DataType::Boolean, move |args| {
        let each = apply(args)?;
        let results = Reader::new(&each.results);
        let answer = |row| match span(&each.shape, row) {
            _ if each.shape.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => None,
            items if items.clone().any(|item| !results.is_null(item) && results.bool(item) == deciding) => {
                Some(deciding)
            }
            mut items => (!items.any(|item| results.is_null(item))).then_some(!deciding),
        };
        Ok(Arc::new((0..args.rows).map(answer).collect::<BooleanArray>()))
    })
}

fn positions(items: impl IntoIterator<Item = usize>) -> UInt32Array {
    items.into_iter().map(|item| item as u32).collect::<Vec<_>>().into()
}

/// Takes one step through all the arrays at a time, setting each row aside when its array ends.
fn fold(args: &Args) -> Result<ArrayRef> {
    let arrays = Reader::new(&args.columns[0]);
    let present: Vec<_> = (0..args.rows).filter(|row| !arrays.is_null(*row)).collect();
    let mut state = take(&args.full(1)?, &positions(present.iter().copied()), None)?;
    let (mut open, mut finished, mut places) = (present, Vec::new(), vec![None; args.rows]);
    for step in 0.. {
        let (going, ended): (Vec<_>, Vec<_>) =
            (0..open.len()).partition(|i| arrays.items(open[*i]).len() > step);
        if !ended.is_empty() || open.is_empty() {
            ended.iter().enumerate().for_each(|(place, i)| places[open[*i]] = Some((finished.len(), place)));
            let last = take(&state, &positions(ended.iter().copied()), None)?;
            finished.push(match args.columns.len() {
                4 => args.apply(3, &positions(ended.iter().map(|i| open[*i])), &[last])?,
                _ => last,
            });
            state = take(&state, &positions(going.iter().copied()), None)?;
            open = going.iter().map(|i| open[*i]).collect();
        }
        if open.is_empty() {
            break;
        }
        let next = take(
            elements(args, 0),
            &positions(open.iter().map(|row| arrays.items(*row).start + step)),
            None,
        )?;
        state = args.apply(2, &positions(open.iter().copied()), &[state, next])?;
    }
    let mut picks = Picks::default();
    places
        .iter()
        .for_each(|place| picks.add_or_null(place.map_or(0, |(part, _)| part), place.map(|(_, at)| at)));
    picks.take(&finished.iter().collect::<Vec<_>>())
}

fn sort_nulls_last(args: &Args) -> Result<ArrayRef> {
    let compare = order::comparator(elements(args, 0), elements(args, 0))?;
    rearrange(args, &mut |r, items| {
        let is_null = |item: &usize| r.elements(0).is_null(*item);
        items.sort_by(|a, b| is_null(a).cmp(&is_null(b)).then_with(|| compare(*a, *b)));
    })
}

/// Batcher's odd-even merge sort. Its comparisons are known in advance, so each round of them is one
/// evaluation of the lambda for all the arrays. Ties go by position, which keeps it stable.
fn sort_by_lambda(args: &Args) -> Result<ArrayRef> {
    let (shape, entries) = nested::unpack(&args.full(0)?)?;
    let mut order: Vec<usize> = (0..entries[0].len()).collect();
    let longest = shape.offsets.lengths().max().unwrap_or(0);
    for level in (0..usize::BITS).take_while(|level| 1 << level < longest) {
        let run = 1 << level;
        for gap in (0..=level).rev().map(|level| 1usize << level) {
            let is_compared = |i: &usize| {
                *i >= gap % run
                    && ((i - gap % run) / gap).is_multiple_of(2)
                    && i / (2 * run) == (i + gap) / (2 * run)
            };
            let pairs_in = |row| {
                let items = span(&shape, row);
                (0..items.len().saturating_sub(gap)).filter(is_compared).map(move |i| (row, items.start + i))
            };
            let pairs: Vec<_> = (0..args.rows).flat_map(pairs_in).collect();
            let side =
                |shift| take(&entries[0], &positions(pairs.iter().map(|(_, at)| order[at + shift])), None);
            let signs =
                args.apply(1, &positions(pairs.iter().map(|(row, _)| *row)), &[side(0)?, side(gap)?])?;
            if signs.null_count() > 0 {
                return Err(Error::data("the lambda of array_sort gave NULL; make it give -1, 0 or 1"));
            }
            let signs = Reader::new(&signs);
            for (pair, (_, at)) in pairs.into_iter().enumerate() {
                if signs.int(pair).cmp(&0).then(order[at].cmp(&order[at + gap])).is_gt() {
                    order.swap(at, at + gap);
                }
            }
        }
    }
    shape.list(take(&entries[0], &positions(order), None)?)
}

fn zip_maps(args: &Args) -> Result<ArrayRef> {
    let (encoded, mut unmatched) = (keys_of(args, 2)?, HashMap::new());
    let [mut keys, mut firsts, mut seconds] = <[Picks; 3]>::default();
    let shape = shape_rows(args, args.nulls(), &mut |r| {
        unmatched.extend(r.items(1).map(|item| (encoded[1].row(item), item)));
        keys.add(0, r.items(0));
        firsts.add(0, r.items(0));
        r.items(0).for_each(|item| seconds.add_or_null(0, unmatched.remove(&encoded[0].row(item))));
        for item in r.items(1).filter(|item| unmatched.remove(&encoded[1].row(*item)).is_some()) {
            keys.add(1, [item]);
            firsts.add_or_null(0, None);
            seconds.add(0, [item]);
        }
        keys.end()
    })?;
    let values = |argument: usize| &nested::entries(&args.columns[argument])[1];
    let keys = keys.take(&[elements(args, 0), elements(args, 1)])?;
    let results = args.apply(
        2,
        &shape.parents(),
        &[keys.clone(), firsts.take(&[values(0)])?, seconds.take(&[values(1)])?],
    )?;
    shape.map(keys, results)
}
