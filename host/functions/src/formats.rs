//! JSON and CSV with a schema, read and written as the file formats do it.

use std::sync::Arc;

use arrow::{
    array::{AsArray, StringArray},
    datatypes::DataType,
};
use wasmill_expr::{Expr, Reader, coerce::wrong_type};
use wasmill_model::{Options, Result, refuse, types};
use wasmill_text::{csv, json};

use crate::{
    function::{Function, Type::*, custom},
    site::Site,
};

pub(crate) const FUNCTIONS: &[Function] = &[
    custom("from_json", &[Str, Str, Optional, Map], from_json),
    custom("to_json", &[Any, Optional, Map], |s| {
        if !s.data_type(0).is_nested() {
            return Err(wrong_type(s.name, "a struct, an array or a map", &s.data_type(0)));
        }
        let options = json::WriteOptions::parse(&options(&s, 1, json::WriteOptions::NAMES)?, s.zone)?;
        s.columns(DataType::Utf8, move |args| Ok(Arc::new(json::format_column(&args.columns[0], &options))))
    }),
    custom("schema_of_json", &[Str, Optional, Map], schema_of_json),
    custom("from_csv", &[Str, Str, Optional, Map], from_csv),
    custom("to_csv", &[Any, Optional, Map], |s| {
        if !matches!(s.data_type(0), DataType::Struct(_)) {
            return Err(wrong_type(s.name, "a struct", &s.data_type(0)));
        }
        let options = csv::WriteOptions::parse(&options(&s, 1, csv::WriteOptions::NAMES)?, s.zone)?;
        s.columns(DataType::Utf8, move |args| {
            Ok(Arc::new(csv::format_column(args.columns[0].as_struct(), &options)))
        })
    }),
    custom("schema_of_csv", &[Str, Optional, Map], schema_of_csv),
];

pub(crate) fn options(site: &Site, argument: usize, known: &[&[&str]]) -> Result<Options> {
    let Some(given) = site.arguments.get(argument) else { return Ok(Options::default()) };
    let has_only_text = |map: &Reader| {
        map.children.iter().all(|side| side.array.is_empty() || side.array.as_string_opt::<i32>().is_some())
    };
    let Some(map) = given.as_literal().map(Reader::new).filter(has_only_text) else {
        refuse!("the options of {} must be constant strings, as in map('mode', 'FAILFAST')", site.name);
    };
    let options: Options = map.items(0).map(|i| (map.children[0].str(i), map.children[1].str(i))).collect();
    options.allow_only(known).map(|()| options).map_err(|error| error.context(site.name))
}

/// A type, or the columns of a struct.
fn schema(site: &Site) -> Result<DataType> {
    let text = site.constant_text(1)?;
    types::parse_type(&text).or_else(|_| Ok(DataType::Struct(types::parse_schema(&text)?.fields().clone())))
}

fn no_texts() -> StringArray {
    StringArray::new_null(0)
}

fn from_json(site: Site) -> Result<Expr> {
    let options = json::ReadOptions::parse(&options(&site, 2, json::ReadOptions::NAMES)?, site.zone)?;
    let data_type = schema(&site)?;
    // What is wrong with the schema or the options shows before the query starts.
    json::parse_column(&no_texts(), &data_type, &options)?;
    site.columns(data_type, move |args| {
        json::parse_column(args.columns[0].as_string(), args.data_type(), &options)
    })
}

fn from_csv(site: Site) -> Result<Expr> {
    let options = csv::ReadOptions::parse(&options(&site, 2, csv::ReadOptions::NAMES)?, site.zone)?;
    let fields = types::parse_schema(&site.constant_text(1)?)?.fields().clone();
    csv::parse_column(&no_texts(), &fields, &options)?;
    let data_type = DataType::Struct(fields.clone());
    site.columns(data_type, move |args| csv::parse_column(args.columns[0].as_string(), &fields, &options))
}

fn schema_of_json(site: Site) -> Result<Expr> {
    let options = json::ReadOptions::parse(&options(&site, 1, json::ReadOptions::NAMES)?, site.zone)?;
    let (text, mut inference) = (site.constant_text(0)?, json::Inference::new(&options));
    // Inference takes records, and the sample may be any value.
    inference.push(&format!("{{\"sample\": {text}}}"))?;
    match inference.fields().first() {
        Some(sample) => Ok(ddl(sample.data_type())),
        None => refuse!("schema_of_json needs a sample of JSON, not `{text}`"),
    }
}

fn schema_of_csv(site: Site) -> Result<Expr> {
    let mut options = csv::ReadOptions::parse(&options(&site, 1, csv::ReadOptions::NAMES)?, site.zone)?;
    (options.infer_types, options.header) = (true, false);
    let text = site.constant_text(0)?;
    let mut inference = csv::Inference::new(&csv::Preamble::guess(&[&text], &options).layout, &options);
    inference.push(&text);
    Ok(ddl(&DataType::Struct(inference.fields())))
}

/// What the sample says nothing about is a string.
fn ddl(data_type: &DataType) -> Expr {
    fn settled(data_type: &DataType) -> DataType {
        match data_type {
            DataType::Null => DataType::Utf8,
            DataType::List(item) => types::list(settled(item.data_type())),
            DataType::Struct(fields) => DataType::Struct(
                fields.iter().map(|f| types::field(f.name(), settled(f.data_type()))).collect(),
            ),
            other => other.clone(),
        }
    }
    Expr::string(&types::type_name(&settled(data_type)))
}
