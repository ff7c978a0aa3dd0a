//! Arrays of floats as vectors. A NULL element makes the answer NULL.

use arrow::datatypes::DataType;
use wasmill_expr::{
    Builder, Expr,
    kernel::{Row, ok},
};
use wasmill_model::{Error, Result, types};

use crate::{
    collections::shape_rows,
    function::{Function, Type::*, custom},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("vector_inner_product", &[Array, Array], |s| of_two(s, |r| Some(dot(r, 0, 1)))),
    custom("vector_l2_distance", &[Array, Array], |s| {
        of_two(s, |r| {
            Some(vector(r, 0).zip(vector(r, 1)).fold(0.0, |sum, (a, b)| sum + (a - b) * (a - b)).sqrt())
        })
    }),
    custom("vector_cosine_similarity", &[Array, Array], |s| {
        of_two(s, |r| {
            Some((dot(r, 0, 0) * dot(r, 1, 1)).sqrt())
                .filter(|size| *size != 0.0)
                .map(|size| dot(r, 0, 1) / size)
        })
    }),
    custom("vector_norm", &[Array, Optional, Double], |s| {
        floats(s, 0)?.rows(DataType::Float32, |r| ok(norm(r)?.map(f64::from)))
    }),
    custom("vector_normalize", &[Array, Optional, Double], |s| {
        floats(s, 0)?.columns(types::list(DataType::Float32), |args| {
            let mut out = Builder::new(&DataType::Float32, args.rows);
            let shape = shape_rows(args, args.nulls(), &mut |r| {
                let Some(size) = norm(r)?.filter(|size| *size != 0.0 || r.items(0).is_empty()) else {
                    return Ok(None);
                };
                vector(r, 0).try_for_each(|x| out.push(f64::from(x / size).into()))?;
                Ok(Some(out.rows()))
            })?;
            shape.list(out.finish()?)
        })
    }),
];

fn floats(site: Site, argument: usize) -> Result<Site> {
    site.cast(argument, &types::list(DataType::Float32))
}

fn vector(row: Row<'_>, argument: usize) -> impl Iterator<Item = f32> {
    row.items(argument).map(move |item| row.elements(argument).float(item) as f32)
}

fn dot(row: Row, a: usize, b: usize) -> f32 {
    vector(row, a).zip(vector(row, b)).fold(0.0, |sum, (a, b)| sum + a * b)
}

fn of_two(site: Site, answer: fn(Row) -> Option<f32>) -> Result<Expr> {
    floats(floats(site, 0)?, 1)?.rows(DataType::Float32, move |r| {
        match r.items(0).len() == r.items(1).len() {
            true => ok(answer(r).filter(|_| !r.has_null_element(0) && !r.has_null_element(1)).map(f64::from)),
            false => Err(Error::data("the vectors must be equally long")),
        }
    })
}

fn norm(row: Row) -> Result<Option<f32>> {
    let sizes = vector(row, 0).map(f32::abs);
    let norm = match if row.count() > 1 { row.float(1) } else { 2.0 } {
        1.0 => sizes.fold(0.0, |sum, size| sum + size),
        2.0 => dot(row, 0, 0).sqrt(),
        f64::INFINITY => sizes.fold(0.0, f32::max),
        _ => return Err(Error::data("the degree must be 1, 2 or float('inf')")),
    };
    Ok((!row.has_null_element(0)).then_some(norm))
}
