//! Binds names, literals and operators.

use arrow::{array::UInt32Array, datatypes::DataType};
use wasmill_expr::{Call, CastMode, Expr, Op, Value, cast, cast::cast_to_interval, coerce, ops};
use wasmill_model::{Error, Result, refuse};

use super::{rel, scope::Scope};
use crate::{
    graph::{Named, balance},
    syntax::{self, Kind, Term},
};

/// Functions that may be called without brackets.
const BARE_FUNCTIONS: [&str; 3] = ["current_date", "current_timestamp", "localtimestamp"];

const BINARY: [Op; 18] = {
    use Op::*;
    [
        Add,
        Subtract,
        Multiply,
        Divide,
        IntegerDivide,
        Remainder,
        Eq,
        Lt,
        LtEq,
        Gt,
        GtEq,
        NullSafeEq,
        BitAnd,
        BitOr,
        BitXor,
        ShiftLeft,
        ShiftRight,
        ShiftRightUnsigned,
    ]
};

impl Scope<'_, '_> {
    pub fn bind(&mut self, term: &Term) -> Result<Expr> {
        self.bind_here(term)
            .and_then(|expr| self.binder.admit(expr))
            .map_err(|error| syntax::locate(error, term.at))
    }

    pub fn bind_all(&mut self, terms: &[Term]) -> Result<Vec<Expr>> {
        terms.iter().map(|term| self.bind(term)).collect()
    }

    pub fn condition(&mut self, clause: &str, term: &Term) -> Result<Expr> {
        coerce::condition(clause, self.bind(term)?).map_err(|error| syntax::locate(error, term.at))
    }

    fn bind_here(&mut self, term: &Term) -> Result<Expr> {
        let (zone, operands) = (self.binder.zone, &term.operands);
        match &term.kind {
            Kind::Name(path) => self.name(path),
            Kind::Literal(literal) => literal.bind(zone),
            Kind::Operator("between") => self.sharing(&operands[0], |scope, value| {
                ops::between(value, scope.bind(&operands[1])?, scope.bind(&operands[2])?, zone)
            }),
            Kind::Operator(operator) => {
                let operands = self.bind_all(operands)?;
                self.operator(operator, operands)
            }
            Kind::Call(call) => self.call(call, term),
            Kind::Case { subject: false } => self.case(None, operands),
            Kind::Case { subject: true } => {
                self.sharing(&operands[0], |scope, value| scope.case(Some(value), &operands[1..]))
            }
            Kind::Cast { to, span, lenient } => {
                let (value, mode) =
                    (self.bind(&operands[0])?, if *lenient { CastMode::Try } else { CastMode::Ansi });
                match span {
                    Some(span) => cast_to_interval(value, *span, mode),
                    None => cast(value, to, mode, zone),
                }
            }
            Kind::Field(name) => ops::field(self.bind(&operands[0])?, name),
            Kind::Subquery(kind, query) => self.subquery(*kind, query, operands),
            Kind::Lambda(_) => refuse!("a lambda can only be an argument of a function such as transform()"),
            Kind::Star(_) | Kind::Named(_) => refuse!("`*` and AS cannot be used here; name the columns"),
        }
    }

    fn name(&mut self, path: &[String]) -> Result<Expr> {
        if path.len() > syntax::MAX_DEPTH {
            return Err(syntax::too_deep());
        }
        if let Some(expr) = self.lookup(path)? {
            return Ok(expr);
        }
        match BARE_FUNCTIONS.iter().find(|name| path.len() == 1 && name.eq_ignore_ascii_case(&path[0])) {
            Some(name) => self.binder.function(name, Vec::new()),
            None => Err(self.rel.unknown(path)),
        }
    }

    /// What `*`, `relation.*` or `some.struct.*` stands for.
    pub fn star(&self, path: &[String]) -> Result<Vec<Named>> {
        match path {
            [] => Ok(self.rel.named()),
            [relation] if let Some(columns) = self.rel.star(relation) => Ok(columns),
            _ => rel::spread(&self.lookup(path)?.ok_or_else(|| self.rel.unknown(path))?),
        }
    }

    fn operator(&mut self, operator: &str, mut operands: Vec<Expr>) -> Result<Expr> {
        let zone = self.binder.zone;
        match operator {
            "and" | "or" => {
                let join = if operator == "and" { ops::and } else { ops::or };
                return balance(operands, &join)?.ok_or_else(|| Error::bug("no operands"));
            }
            "||" => return self.binder.function("concat", operands),
            "rlike" => return self.binder.function("rlike", operands),
            _ => {}
        }
        let first = operands.remove(0);
        match (operator, &operands[..]) {
            ("-", []) => ops::negate(first),
            ("+", []) => ops::plus(first),
            ("~", []) => ops::bit_not(first),
            ("not", []) => ops::not(first),
            ("is null", []) => Ok(ops::is_null(first)),
            ("is not null", []) => Ok(ops::is_not_null(first)),
            ("in", _) => ops::in_list(first, operands, zone),
            ("[]", _) => ops::index(first, operands.remove(0), zone),
            ("like" | "ilike", [pattern, escape @ ..]) => {
                let escape = escape.first().map(escape_character).transpose()?;
                ops::like(first, pattern.clone(), escape, operator == "ilike", zone)
            }
            _ => match BINARY.into_iter().find(|op| op.to_string() == operator) {
                Some(op) => ops::binary(op, first, operands.remove(0), zone),
                None => Err(Error::bug(format!("no operator `{operator}`"))),
            },
        }
    }

    fn case(&mut self, subject: Option<Expr>, parts: &[Term]) -> Result<Expr> {
        let zone = self.binder.zone;
        let mut branches = Vec::new();
        for pair in parts.chunks_exact(2) {
            let when = match (&subject, self.bind(&pair[0])?) {
                (Some(subject), value) => {
                    self.binder.admit(ops::binary(Op::Eq, subject.clone(), value, zone)?)?
                }
                (None, condition) => condition,
            };
            branches.push((when, self.bind(&pair[1])?));
        }
        let otherwise = parts.chunks_exact(2).remainder().first().map(|term| self.bind(term)).transpose()?;
        ops::case(branches, otherwise, zone)
    }

    /// Builds an expression that uses a value more than once. A guest's or a random value is still
    /// computed only once.
    fn sharing(&mut self, value: &Term, body: impl FnOnce(&mut Self, Expr) -> Result<Expr>) -> Result<Expr> {
        let value = self.bind(value)?;
        if !value.calls_guests() && !value.is_random() {
            return body(self, value);
        }
        let data_type = value.data_type().clone();
        let variable = Expr::variable(self.variables.len(), data_type.clone());
        let lambda = self.lambda(vec![(String::new(), data_type)], |scope| body(scope, variable))?;
        let result = lambda.data_type().clone();
        Ok(Expr::Call(Call::new("with", vec![value, lambda], result, |args| {
            args.apply(1, &UInt32Array::from_iter_values(0..args.rows as u32), &[args.full(0)?])
        })))
    }

    pub fn lambda(
        &mut self,
        parameters: Vec<(String, DataType)>,
        body: impl FnOnce(&mut Self) -> Result<Expr>,
    ) -> Result<Expr> {
        let first_slot = self.variables.len();
        self.variables.extend(parameters);
        let body = body(self);
        let parameters = self.variables.drain(first_slot..).map(|(_, data_type)| data_type).collect();
        Ok(Expr::lambda(first_slot, parameters, body?))
    }
}

fn escape_character(escape: &Expr) -> Result<char> {
    match escape.constant() {
        Some(Value::Str(text)) if let Ok(character) = text.parse() => Ok(character),
        _ => refuse!("ESCAPE is {escape}; give one character"),
    }
}
