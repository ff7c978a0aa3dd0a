//! An expression as it was written, before its names are resolved.

use std::rc::Rc;

use arrow::datatypes::DataType;
use sqlparser::{ast::Query, tokenizer::Location};
use wasmill_expr::interval::Span;

use super::literal::Literal;

#[derive(Clone)]
pub struct Term {
    pub kind: Kind,
    pub operands: Vec<Term>,
    pub at: Location,
}

#[derive(Clone)]
pub enum Kind {
    Name(Vec<String>),
    Literal(Literal),
    /// An operator by its spelling in lower case, such as `+`, `and`, `is null` or `in`.
    /// `and`, `or` and `||` take any number of operands.
    Operator(&'static str),
    Call(Call),
    /// The operands are the subject if there is one, each WHEN and its THEN, and the ELSE if there is one.
    Case {
        subject: bool,
    },
    /// The span holds the units of an interval type.
    Cast {
        to: DataType,
        span: Option<Span>,
        lenient: bool,
    },
    Field(String),
    Lambda(Vec<String>),
    /// `*`, or `path.*`, among a function's arguments.
    Star(Vec<String>),
    /// `operand AS name`, in `struct()`.
    Named(String),
    Subquery(Subquery, Rc<Query>),
}

#[derive(Clone, Default)]
pub struct Call {
    pub module: Option<String>,
    /// In lower case, unless it is a module's.
    pub name: String,
    pub distinct: bool,
    pub ignore_nulls: bool,
    /// From `FILTER (WHERE …)`.
    pub filter: Option<Box<Term>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subquery {
    Scalar,
    Exists,
    /// The operands are the values to look for.
    In,
}

impl Term {
    pub fn new(kind: Kind, operands: Vec<Term>, at: Location) -> Self {
        Self { kind, operands, at }
    }

    /// The name of the built-in function that this calls.
    pub fn function(&self) -> Option<&str> {
        match &self.kind {
            Kind::Call(Call { module: None, name, .. }) => Some(name),
            _ => None,
        }
    }

    /// The name, if this is one unqualified name.
    pub fn simple_name(&self) -> Option<&str> {
        match &self.kind {
            Kind::Name(parts) if parts.len() == 1 => Some(&parts[0]),
            _ => None,
        }
    }

    /// Whether this or any part of it, outside subqueries, passes the test.
    pub fn any(&self, test: &dyn Fn(&Term) -> bool) -> bool {
        test(self) || self.operands.iter().any(|operand| operand.any(test))
    }

    /// The terms that AND joins.
    pub fn conjuncts(&self) -> Vec<&Term> {
        match self.kind {
            Kind::Operator("and") => self.operands.iter().flat_map(Term::conjuncts).collect(),
            _ => vec![self],
        }
    }
}
