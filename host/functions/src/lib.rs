//! Spark's built-in scalar functions.
//!
//! Each family is a table of [`Function`]s. [`bind`] finds the entry, coerces the arguments to its
//! parameters and has it build the expression, so a kernel can rely on the types that it declared.

mod avro;
mod binary;
mod collections;
mod conditionals;
mod dates;
mod formats;
mod function;
mod json_path;
mod limits;
mod maths;
mod regex;
mod site;
mod strings;
#[cfg(test)]
mod tests;
mod urls;

use std::{collections::HashMap, sync::LazyLock};

use wasmill_expr::{Expr, aggregate};
use wasmill_model::{Result, Zone, refuse, suggest};

pub use crate::collections::lambdas::lambda_parameters;
use crate::function::Function;

/// What a function's answer may depend on besides its arguments.
#[derive(Clone, Copy, Debug, Default)]
pub struct Session {
    pub zone: Zone,
}

impl Session {
    pub fn new(zone: Zone) -> Self {
        Self { zone }
    }
}

const FAMILIES: &[(&str, &[Function])] = &[
    ("Conditionals and predicates", conditionals::FUNCTIONS),
    ("Conversions", conditionals::CONVERSIONS),
    ("Arithmetic", maths::FUNCTIONS),
    ("Rounding", maths::rounding::FUNCTIONS),
    ("Bits and bases", maths::bits::FUNCTIONS),
    ("Vectors", maths::vectors::FUNCTIONS),
    ("Random values", maths::random::FUNCTIONS),
    ("Strings", strings::FUNCTIONS),
    ("Searching and comparing strings", strings::search::FUNCTIONS),
    ("Formatting", strings::format::FUNCTIONS),
    ("Number formats", strings::number_format::FUNCTIONS),
    ("Regular expressions", regex::FUNCTIONS),
    ("Hashes and encodings", binary::FUNCTIONS),
    ("URLs", urls::FUNCTIONS),
    ("Parts of dates and times", dates::parts::FUNCTIONS),
    ("Making and converting dates and times", dates::FUNCTIONS),
    ("Date arithmetic", dates::arithmetic::FUNCTIONS),
    ("Arrays", collections::arrays::FUNCTIONS),
    ("Arrays as sets", collections::sets::FUNCTIONS),
    ("Maps and structs", collections::maps::FUNCTIONS),
    ("Lambdas", collections::lambdas::FUNCTIONS),
    ("JSON and CSV", formats::FUNCTIONS),
    ("JSON paths", json_path::FUNCTIONS),
    ("Avro", avro::FUNCTIONS),
];

fn entries() -> impl Iterator<Item = (&'static str, &'static Function)> {
    let functions = FAMILIES.iter().flat_map(|(_, functions)| *functions);
    functions.flat_map(|function| function.names().map(move |name| (name, function)))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    entries().map(|(name, _)| name)
}

pub fn bind(name: &str, arguments: Vec<Expr>, session: &Session) -> Result<Expr> {
    static BY_NAME: LazyLock<HashMap<&str, &Function>> = LazyLock::new(|| entries().collect());
    let name = name.to_ascii_lowercase();
    match BY_NAME.get(&*name) {
        Some(function) => function.bind(&name, arguments, session.zone),
        None => refuse!("there is no function `{name}`; {}", way_out(&name)),
    }
}

fn way_out(name: &str) -> String {
    if name.contains("variant") || name.ends_with("parse_json") {
        "VARIANT is not supported, so use from_json or get_json_object".into()
    } else if name.starts_with("input_file_") {
        "select `_metadata` from the file source".into()
    } else if let Some(near) = suggest::closest(name, names().chain(aggregate::names())) {
        format!("did you mean `{near}`?")
    } else {
        "see docs/sql-functions.md for those there are, or write it as a module's function".into()
    }
}
