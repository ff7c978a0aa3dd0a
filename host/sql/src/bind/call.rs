//! Binds calls of built-in functions and of modules' functions.

use arrow::datatypes::{DataType, FieldRef};
use wasmill_expr::{
    CastMode, Expr, GuestCall,
    aggregate::{self, is_aggregate},
    cast, coerce, nested, ops,
};
use wasmill_functions::Session;
use wasmill_model::{
    Error, Result,
    function::FunctionKind,
    query::Params,
    refuse, suggest,
    types::{self, same_name},
};

use super::{Binder, generator::GENERATORS, scope::Scope};
use crate::{
    Function,
    graph::Named,
    syntax::{Call, Kind, Term},
};

/// The functions that the planner itself provides, besides the generators.
const OWN: [&str; 6] = ["window", "session_window", "window_time", "grouping", "grouping_id", "struct"];

impl Scope<'_, '_> {
    pub(super) fn call(&mut self, call: &Call, term: &Term) -> Result<Expr> {
        let (name, operands) = (call.name.as_str(), &term.operands);
        if call.module.is_none() && is_aggregate(name) {
            return self.aggregate_call(call, term);
        }
        require_plain(call)?;
        if let Some(module) = &call.module {
            let arguments = self.arguments(name, operands)?;
            return self.binder.guest_call(module, name, arguments);
        }
        match name {
            "window" | "session_window" => self.time_window(name, operands),
            "window_time" => self.window_time(operands),
            "grouping" | "grouping_id" => self.grouping_call(name, operands),
            "struct" => Ok(ops::named_struct(self.struct_fields(operands)?)),
            "arrays_zip" => self.arrays_zip(operands),
            _ if GENERATORS.contains(&name) => {
                refuse!("{name}() makes rows, so it must be a whole item of a SELECT, or in a LATERAL VIEW")
            }
            _ => {
                let arguments = self.arguments(name, operands)?;
                self.binder.function(name, arguments)
            }
        }
    }

    pub(super) fn arguments(&mut self, function: &str, terms: &[Term]) -> Result<Vec<Expr>> {
        let mut arguments = Vec::new();
        for term in terms {
            match &term.kind {
                Kind::Star(path) => arguments.extend(self.star(path)?.into_iter().map(|(_, expr)| expr)),
                Kind::Lambda(names) => {
                    let types = wasmill_functions::lambda_parameters(function, &arguments, names.len())?;
                    let parameters = names.iter().cloned().zip(types).collect();
                    arguments.push(self.lambda(parameters, |scope| scope.bind(&term.operands[0]))?);
                }
                _ => arguments.push(self.bind(term)?),
            }
        }
        Ok(arguments)
    }

    /// Spark names each field after its column, where it has one.
    fn arrays_zip(&mut self, terms: &[Term]) -> Result<Expr> {
        let arrays = self.bind_all(terms)?;
        let zipped = self.binder.function("arrays_zip", arrays)?;
        let Some(DataType::Struct(fields)) = nested::element_type(zipped.data_type()) else {
            return Ok(zipped);
        };
        let rename = |(field, term): (&FieldRef, &Term)| match term.kind {
            Kind::Name(_) => types::field(self.rel.name_of(term), field.data_type().clone()),
            _ => field.clone(),
        };
        let named = types::list(DataType::Struct(fields.iter().zip(terms).map(rename).collect()));
        cast(zipped, &named, CastMode::Ansi, self.binder.zone)
    }

    fn struct_fields(&mut self, terms: &[Term]) -> Result<Vec<Named>> {
        let mut fields = Vec::new();
        for term in terms {
            match &term.kind {
                Kind::Star(path) => fields.extend(self.star(path)?),
                Kind::Named(name) => fields.push((name.clone(), self.bind(&term.operands[0])?)),
                Kind::Name(_) => fields.push((self.rel.name_of(term), self.bind(term)?)),
                Kind::Field(name) => fields.push((name.clone(), self.bind(term)?)),
                _ => fields.push((format!("col{}", fields.len() + 1), self.bind(term)?)),
            }
        }
        Ok(fields)
    }
}

pub fn require_plain(call: &Call) -> Result<()> {
    let clauses =
        [(call.distinct, "DISTINCT"), (call.ignore_nulls, "IGNORE NULLS"), (call.filter.is_some(), "FILTER")];
    match clauses.iter().find(|(given, _)| *given) {
        Some((_, clause)) => {
            refuse!("{clause} goes with an aggregate function, and {}() is not one", call.name)
        }
        None => Ok(()),
    }
}

impl Binder<'_> {
    pub(super) fn function(&self, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        wasmill_functions::bind(name, arguments, &Session::new(self.zone)).map_err(|error| {
            let known = wasmill_functions::names().chain(aggregate::names()).chain(OWN).chain(GENERATORS);
            let in_module = self
                .modules
                .iter()
                .find(|(alias, catalog)| catalog.function(alias, name, &Params::new()).is_ok());
            let better = match (suggest::closest(name, known), in_module) {
                (Some(known), _) if known == name => return error,
                (_, Some((alias, _))) => format!("{alias}.{name}"),
                (Some(near), None) => near.into(),
                (None, None) => return error,
            };
            Error::invalid(format!("there is no function `{name}`; did you mean `{better}`?"))
        })
    }

    /// A module's function, which must be of the given kind.
    pub(super) fn guest(
        &self,
        module: &str,
        name: &str,
        params: &Params,
        kind: FunctionKind,
    ) -> Result<Function> {
        let exact = self.modules.iter().find(|(alias, _)| *alias == module);
        let Some((alias, catalog)) =
            exact.or(self.modules.iter().find(|(alias, _)| same_name(alias, module)))
        else {
            let hint = suggest::hint(module, self.modules.iter().map(|(alias, _)| *alias));
            refuse!("there is no module `{module}` under `modules`; {hint}");
        };
        let signature = catalog.function(alias, name, params)?;
        match signature.kind {
            actual if actual == kind => {
                Ok(Function { module: alias.to_string(), signature, params: params.clone() })
            }
            FunctionKind::Scalar => {
                refuse!("`{alias}.{name}` is a scalar function, not {kind}; call it in SQL")
            }
            actual @ (FunctionKind::Foreach | FunctionKind::ForeachBatch) => {
                refuse!(
                    "`{alias}.{name}` is a {actual} function, not {kind}; use it in a sink of that format"
                )
            }
            actual => {
                refuse!("`{alias}.{name}` is a {actual} function, not {kind}; use it in a `{actual}` step")
            }
        }
    }

    fn guest_call(&mut self, module: &str, name: &str, arguments: Vec<Expr>) -> Result<Expr> {
        let function = self.guest(module, name, &Params::new(), FunctionKind::Scalar)?;
        let name = format!("{}.{}", function.module, function.signature.name);
        let (input, output) = (function.signature.input.clone(), function.signature.output.clone());
        if arguments.len() != input.fields().len() {
            refuse!(
                "`{name}` takes ({}), but {} arguments are given",
                types::ddl(input.fields()),
                arguments.len()
            );
        }
        let mut passed = Vec::new();
        for (argument, field) in arguments.into_iter().zip(input.fields()) {
            let what = format!("argument `{}` of `{name}`", field.name());
            // As with a built-in function, a constant such as 0.5 may stand for any number.
            let is_number = argument.as_literal().is_some() && argument.data_type().is_numeric();
            passed.push(match is_number && field.data_type().is_floating() {
                true => coerce::implicit(&what, argument, field.data_type(), self.zone)?,
                false => self.widen(&what, argument, field.data_type())?,
            });
        }
        let is_same =
            |known: &Function| (&known.module, &known.signature) == (&function.module, &function.signature);
        let index = self.graph.scalars.iter().position(is_same).unwrap_or_else(|| {
            self.graph.scalars.push(function);
            self.graph.scalars.len() - 1
        });
        let data_type = output.field(0).data_type().clone();
        Ok(Expr::Guest(GuestCall { function: index, name: name.into(), arguments: passed, input, data_type }))
    }

    /// Passes a value to a module's function, if no value can be lost on the way.
    pub(super) fn widen(&self, what: &str, value: Expr, to: &DataType) -> Result<Expr> {
        match types::widens(value.data_type(), to) {
            true => cast(value, to, CastMode::Ansi, self.zone),
            false => Err(coerce::wrong_type(what, &types::type_name(to), value.data_type())),
        }
    }
}
