//! Avro values. Neither function is folded, so checking a query registers no schema.

use std::sync::Arc;

use arrow::{
    array::{Array, AsArray},
    datatypes::DataType,
};
use wasmill_avro::{Decoded, Reader, Writer};
use wasmill_expr::{Call, Expr, Value, nested};
use wasmill_model::{Error, Result};

use crate::{
    formats::options,
    function::{Function, Type::*, custom},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("from_avro", &[Bin, Str, Optional, Map], from_avro),
    custom("to_avro", &[Any, Optional, Str, Map], to_avro),
];

/// The second argument, which may be NULL or absent.
fn schema(site: &Site) -> Result<Option<String>> {
    let given = site.arguments.get(1).map(|_| site.constant(1)).transpose()?;
    Ok(if let Some(Value::Str(text)) = given { Some(text.into_owned()) } else { None })
}

fn from_avro(site: Site) -> Result<Expr> {
    let options = options(&site, 2, &[Reader::OPTIONS, &[&["mode"]]].concat())?;
    let is_permissive = options.choice("mode", &[("FAILFAST", false), ("PERMISSIVE", true)])? == Some(true);
    let reader = Reader::new(schema(&site)?.as_deref(), None, &options, None)?;
    Ok(Expr::Call(Call::new(site.name, site.arguments, reader.data_type().clone(), move |args| {
        let bytes = args.columns[0].as_binary();
        let Decoded { values, failures } = reader.decode(bytes)?;
        match (failures.first(), values.data_type()) {
            (Some((_, error)), _) if !is_permissive => {
                Err(Error::data(format!("from_avro: {error}, or set `mode` to PERMISSIVE")))
            }
            // As in Spark, a bad record is a struct of NULLs and not itself NULL.
            (Some(_), DataType::Struct(fields)) => {
                let columns =
                    (0..fields.len()).map(|field| nested::field(&values, field)).collect::<Result<_>>()?;
                nested::record(values.data_type(), columns, bytes.nulls().cloned(), values.len())
            }
            _ => Ok(values),
        }
    })))
}

fn to_avro(site: Site) -> Result<Expr> {
    let options = options(&site, 2, Writer::OPTIONS)?;
    let writer = Writer::new(&site.data_type(0), schema(&site)?.as_deref(), &options, None)?;
    Ok(Expr::Call(Call::new(site.name, site.arguments, DataType::Binary, move |args| {
        Ok(Arc::new(writer.encode(&args.columns[0]).map_err(|error| error.context("to_avro"))?))
    })))
}
