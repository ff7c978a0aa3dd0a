//! `explode` and its family.

use arrow::datatypes::{DataType, FieldRef};
use wasmill_expr::{Expr, Value, coerce, nested, ops};
use wasmill_model::{Result, refuse, types};

use super::{
    call::require_plain,
    rel,
    scope::{Deferred, Scope},
};
use crate::{
    Op,
    graph::Named,
    syntax::{self, Kind, Term},
};

pub const GENERATORS: [&str; 8] = [
    "explode",
    "explode_outer",
    "posexplode",
    "posexplode_outer",
    "inline",
    "inline_outer",
    "json_tuple",
    "stack",
];

pub struct Unnest {
    collection: Expr,
    outer: bool,
    position: bool,
    fields: Vec<FieldRef>,
}

pub fn is_generator(term: &Term) -> bool {
    term.function().is_some_and(|name| GENERATORS.contains(&name))
}

impl Scope<'_, '_> {
    /// The columns that a generator makes, under `names` or else their own.
    pub fn generate(&mut self, term: &Term, outer: bool, names: Vec<String>) -> Result<Vec<Named>> {
        let mut columns = self.generated(term, outer).map_err(|error| syntax::locate(error, term.at))?;
        if !names.is_empty() && names.len() != columns.len() {
            let own: Vec<&str> = columns.iter().map(|(name, _)| name.as_str()).collect();
            let message = format!(
                "{} names are given for {} columns; write AS ({})",
                names.len(),
                own.len(),
                own.join(", ")
            );
            return Err(syntax::error_at(term.at, message));
        }
        columns.iter_mut().zip(names).for_each(|(column, name)| column.0 = name);
        Ok(columns)
    }

    fn generated(&mut self, term: &Term, outer: bool) -> Result<Vec<Named>> {
        let (Kind::Call(call), true) = (&term.kind, is_generator(term)) else {
            refuse!("`{}` does not make rows; use one of {}", self.rel.name_of(term), GENERATORS.join(", "));
        };
        require_plain(call)?;
        let arguments = self.arguments(&call.name, &term.operands)?;
        let (name, outer) =
            call.name.strip_suffix("_outer").map_or((&*call.name, outer), |name| (name, true));
        match (name, &arguments[..]) {
            ("explode" | "posexplode", [collection]) => {
                self.explode(name, collection.clone(), outer, name == "posexplode")
            }
            ("inline", [structs]) => rel::spread(&self.explode(name, structs.clone(), outer, false)?[0].1),
            ("json_tuple", _) => {
                let values = self.binder.function(name, arguments)?;
                let data_type = values.data_type().clone();
                rel::spread(&self.defer(Deferred::Item(name.into(), values), data_type))
            }
            ("stack", [rows, values @ ..]) if !values.is_empty() => self.stack(rows, values),
            _ => refuse!("{}() cannot take {} arguments", call.name, arguments.len()),
        }
    }

    pub fn explode(
        &mut self,
        function: &str,
        collection: Expr,
        outer: bool,
        position: bool,
    ) -> Result<Vec<Named>> {
        let data_type = collection.data_type();
        let mut fields = match (nested::element_type(data_type), types::map_parts(data_type)) {
            (Some(element), _) => vec![types::field("col", element.clone())],
            (_, Some((key, value))) => {
                vec![types::field("key", key.clone()), types::field("value", value.clone())]
            }
            _ => return Err(coerce::wrong_type(function, "an array or a map", data_type)),
        };
        if position {
            fields.insert(0, types::field("pos", DataType::Int32));
        }
        let unnest = Unnest { collection, outer, position, fields: fields.clone() };
        let first = self.defer(Deferred::Unnest(unnest), fields[0].data_type().clone());
        let column = |(offset, field): (usize, &FieldRef)| {
            (
                field.name().clone(),
                self.defer(Deferred::Beside(first.clone(), offset), field.data_type().clone()),
            )
        };
        Ok(fields.iter().enumerate().map(column).collect())
    }

    /// Adds the node, and gives the first of its new columns.
    pub(super) fn unnest(&mut self, Unnest { collection, outer, position, fields }: Unnest) -> Result<Expr> {
        let collection = self.settle(collection)?;
        let (width, kept) =
            (self.binder.graph.width(self.rel.node), self.binder.graph.fields(self.rel.node).to_vec());
        self.binder.append_copy(&mut self.rel, "items", collection)?;
        let (op, origin) = (Op::Unnest { outer, position }, self.binder.here());
        self.rel.node = self.binder.graph.add(op, vec![self.rel.node], [kept, fields].concat(), &origin)?;
        Ok(self.binder.graph.column(self.rel.node, width).1)
    }

    fn stack(&mut self, rows: &Expr, values: &[Expr]) -> Result<Vec<Named>> {
        let Some(Value::Int(rows @ 1..=10_000)) = rows.constant() else {
            refuse!("stack() needs a constant number of rows from 1 to 10000, not {rows}");
        };
        let width = values.len().div_ceil(rows as usize);
        let cell = |index: usize| values.get(index).cloned().unwrap_or_else(|| Expr::null(&DataType::Null));
        let row = |row: usize| {
            ops::named_struct((0..width).map(|n| (format!("col{n}"), cell(row * width + n))).collect())
        };
        let table = self.binder.function("array", (0..rows as usize).map(row).collect())?;
        rel::spread(&self.explode("stack", table, false, false)?[0].1)
    }
}
