//! Random values. A seed is accepted and has no effect, as in Spark's streaming queries.

use std::f64::consts::TAU;

use arrow::datatypes::DataType;
use rand::{Rng, distr::Alphanumeric, seq::SliceRandom};
use wasmill_expr::{
    Expr, Value, coerce, decimal,
    kernel::{Row, ok},
};
use wasmill_model::Result;

use crate::{
    collections::rearrange,
    function::{Function, Type::*, custom},
    limits,
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("rand random", &[Optional, Long], |s| {
        draw(s, 0, DataType::Float64, |_| ok(rand::random::<f64>()))
    }),
    custom("randn", &[Optional, Long], |s| {
        draw(s, 0, DataType::Float64, |_| {
            let [radius, angle]: [f64; 2] = rand::random();
            ok((-2.0 * (1.0 - radius).ln()).sqrt() * (TAU * angle).cos())
        })
    }),
    custom("uniform", &[Number, Number, Optional, Long], uniform),
    custom("randstr", &[Int, Optional, Long], |s| {
        draw(s, 1, DataType::Utf8, |r| {
            let length = limits::count(r.int(0));
            limits::check_bytes(length)?;
            ok(rand::rng().sample_iter(Alphanumeric).take(length).collect::<Vec<u8>>())
        })
    }),
    custom("uuid", &[Optional, Long], |s| {
        draw(s, 0, DataType::Utf8, |_| {
            ok(uuid::Builder::from_random_bytes(rand::random()).into_uuid().to_string())
        })
    }),
    custom("shuffle", &[Array, Optional, Long], |mut s| {
        s.arguments.truncate(1);
        let data_type = s.data_type(0);
        let call = s.call(data_type, |args| rearrange(args, &mut |_, items| items.shuffle(&mut rand::rng())));
        Ok(call.random().fold())
    }),
];

/// `seed` is the position of that argument.
fn draw(mut site: Site, seed: usize, data_type: DataType, each: fn(Row) -> Result<Value>) -> Result<Expr> {
    site.arguments.truncate(seed);
    Ok(site.call(data_type, move |args| args.map(&mut &each)).random().fold())
}

fn uniform(site: Site) -> Result<Expr> {
    let data_type = coerce::common_type_of(site.name, [&site.data_type(0), &site.data_type(1)])?;
    draw(site.cast(0, &data_type)?.cast(1, &data_type)?, 2, data_type, |r| {
        let value = r.float(0) + (r.float(1) - r.float(0)) * rand::random::<f64>();
        match *r.data_type(0) {
            DataType::Decimal128(precision, scale) => {
                ok(decimal::from_f64(value, precision, scale, &mut String::new()))
            }
            DataType::Float32 | DataType::Float64 => ok(value),
            _ => ok(value as i64),
        }
    })
}
