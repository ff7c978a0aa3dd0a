//! The expression tree, and the ways to walk and rebuild it.

use std::sync::{Arc, LazyLock};

use arrow::{
    array::{ArrayRef, BooleanArray, Float64Array, Int32Array, Int64Array, StringArray, new_null_array},
    datatypes::{DataType, SchemaRef},
};
use wasmill_model::{Result, types};

use crate::{
    Builder, CastMode, Op, Reader, Value,
    interval::Span,
    kernel::{Args, Kernel},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Column {
        index: usize,
        data_type: DataType,
    },
    Literal(Literal),
    Call(Call),
    /// A condition or a value sees only the rows that reach it. All values have one type.
    Case {
        branches: Vec<(Expr, Expr)>,
        otherwise: Box<Expr>,
    },
    /// The right side sees only the rows that the left leaves undecided.
    And(Box<Expr>, Box<Expr>),
    Or(Box<Expr>, Box<Expr>),
    /// Each value sees only the rows for which those before it are NULL. Never empty.
    Coalesce(Vec<Expr>),
    /// Only ever an argument of a call. Its type is its body's.
    Lambda(Lambda),
    /// A parameter of the nearest enclosing lambda that binds `slot`.
    Variable {
        slot: usize,
        data_type: DataType,
    },
    /// `current_timestamp()`, which a replayed batch must see unchanged.
    BatchTime,
    Guest(GuestCall),
}

#[derive(Clone, Debug)]
pub struct Literal {
    /// One row.
    pub array: ArrayRef,
    span: Option<Span>,
}

impl PartialEq for Literal {
    fn eq(&self, other: &Self) -> bool {
        *self.array == *other.array && self.span == other.span
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Lambda {
    /// The slot of the first parameter: the number of parameters that enclosing lambdas have.
    pub first_slot: usize,
    pub parameters: Vec<DataType>,
    pub body: Box<Expr>,
}

/// A call of a module's scalar function.
#[derive(Clone, Debug, PartialEq)]
pub struct GuestCall {
    /// What [`crate::Guests::call`] is given.
    pub function: usize,
    pub name: Arc<str>,
    pub arguments: Vec<Expr>,
    /// The names and types of the arguments.
    pub input: SchemaRef,
    pub data_type: DataType,
}

/// What a call does. Two calls with the same operation, arguments and type give the same values.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    Binary(Op),
    Cast(CastMode),
    /// A struct's field, by position.
    Field(usize),
    Not,
    Negate,
    IsNull,
    In,
    Function(Arc<str>),
}

impl From<&str> for Operation {
    fn from(name: &str) -> Self {
        Self::Function(name.into())
    }
}

/// A kernel applied to arguments, all of which are evaluated first.
#[derive(Clone)]
pub struct Call {
    pub operation: Operation,
    pub arguments: Vec<Expr>,
    pub data_type: DataType,
    pub(crate) kernel: Arc<Kernel>,
    pub(crate) lenient: bool,
    pub(crate) random: bool,
    span: Option<Span>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        (&self.operation, &self.data_type, self.lenient, self.span, &self.arguments)
            == (&other.operation, &other.data_type, other.lenient, other.span, &other.arguments)
    }
}

impl Call {
    pub fn new(
        operation: impl Into<Operation>,
        arguments: Vec<Expr>,
        data_type: DataType,
        kernel: impl Fn(&Args) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        let (operation, kernel) = (operation.into(), Arc::new(kernel));
        Self { operation, arguments, data_type, kernel, lenient: false, random: false, span: None }
    }

    /// Gives NULL for a row that the kernel fails on, as the `try_` functions do.
    pub fn lenient(self, lenient: bool) -> Self {
        Self { lenient, ..self }
    }

    /// Marks a kernel that gives another value each time.
    pub fn random(self) -> Self {
        Self { random: true, ..self }
    }

    /// The call, or its value if that is constant. A constant that fails is left to fail when a row
    /// reaches it, which under a CASE may be never.
    pub fn fold(self) -> Expr {
        let constants: Option<Vec<_>> = self.arguments.iter().map(|a| a.as_literal().cloned()).collect();
        let value = constants.filter(|_| !self.random).map(|columns| Args::new(&self, &columns, 1).run());
        match value {
            Some(Ok(array)) => Expr::Literal(Literal { array, span: self.span }),
            _ => Expr::Call(self),
        }
    }
}

impl Expr {
    pub fn column(index: usize, data_type: DataType) -> Self {
        Self::Column { index, data_type }
    }

    pub fn variable(slot: usize, data_type: DataType) -> Self {
        Self::Variable { slot, data_type }
    }

    pub fn lambda(first_slot: usize, parameters: Vec<DataType>, body: Self) -> Self {
        Self::Lambda(Lambda { first_slot, parameters, body: Box::new(body) })
    }

    /// The first value of `array`.
    pub fn literal(array: ArrayRef) -> Self {
        Self::Literal(Literal { array: array.slice(0, 1), span: None })
    }

    /// A constant of any type that is not nested. Dates, times and intervals are given as integers.
    pub fn typed<'a>(value: impl Into<Value<'a>>, data_type: &DataType) -> Result<Self> {
        let mut builder = Builder::new(data_type, 1);
        builder.push(value.into())?;
        builder.finish().map(Self::literal)
    }

    pub fn null(data_type: &DataType) -> Self {
        Self::literal(new_null_array(data_type, 1))
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Arc::new(BooleanArray::from(vec![value])))
    }

    pub fn int(value: i32) -> Self {
        Self::literal(Arc::new(Int32Array::from(vec![value])))
    }

    pub fn long(value: i64) -> Self {
        Self::literal(Arc::new(Int64Array::from(vec![value])))
    }

    pub fn double(value: f64) -> Self {
        Self::literal(Arc::new(Float64Array::from(vec![value])))
    }

    pub fn string(value: &str) -> Self {
        Self::literal(Arc::new(StringArray::from(vec![value])))
    }

    pub fn data_type(&self) -> &DataType {
        static TIMESTAMP: LazyLock<DataType> = LazyLock::new(types::timestamp);
        match self {
            Self::Column { data_type, .. } | Self::Variable { data_type, .. } => data_type,
            Self::Literal(literal) => literal.array.data_type(),
            Self::Call(call) => &call.data_type,
            Self::Case { otherwise, .. } => otherwise.data_type(),
            Self::And(..) | Self::Or(..) => &DataType::Boolean,
            Self::Coalesce(values) => values[0].data_type(),
            Self::Lambda(lambda) => lambda.body.data_type(),
            Self::BatchTime => &TIMESTAMP,
            Self::Guest(call) => &call.data_type,
        }
    }

    /// Says in which units an interval was written, which its Arrow type cannot. They decide whether
    /// a DATE plus it is a DATE, and what it is cast to.
    pub fn with_span(mut self, units: impl Into<Option<Span>>) -> Self {
        if let Self::Literal(Literal { span, .. }) | Self::Call(Call { span, .. }) = &mut self {
            *span = units.into();
        }
        self
    }

    pub fn span(&self) -> Option<Span> {
        match self {
            Self::Literal(Literal { span, .. }) | Self::Call(Call { span, .. }) => *span,
            Self::Case { .. } | Self::Coalesce(_) => {
                let values = self.children().into_iter().filter(|c| c.data_type() == self.data_type());
                let known = values.filter(|value| value.constant() != Some(Value::Null));
                known.map(Self::span).reduce(|a, b| Some(a?.union(b?)))?
            }
            _ => None,
        }
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Self::Column { index, .. } = self { Some(*index) } else { None }
    }

    /// A constant, as an array of one row.
    pub fn as_literal(&self) -> Option<&ArrayRef> {
        if let Self::Literal(literal) = self { Some(&literal.array) } else { None }
    }

    /// A constant that is NULL or not nested.
    pub fn constant(&self) -> Option<Value<'_>> {
        Reader::new(self.as_literal()?).value(0)
    }

    pub fn as_binary(&self) -> Option<(Op, &Self, &Self)> {
        match self {
            Self::Call(Call { operation: Operation::Binary(op), arguments, .. }) => {
                Some((*op, &arguments[0], &arguments[1]))
            }
            Self::And(left, right) => Some((Op::And, left, right)),
            Self::Or(left, right) => Some((Op::Or, left, right)),
            _ => None,
        }
    }

    /// What is cast.
    pub fn as_cast(&self) -> Option<&Self> {
        match self {
            Self::Call(Call { operation: Operation::Cast(_), arguments, .. }) => arguments.first(),
            _ => None,
        }
    }

    /// The struct, and the position of the field taken from it.
    pub fn as_field(&self) -> Option<(&Self, usize)> {
        match self {
            Self::Call(Call { operation: Operation::Field(position), arguments, .. }) => {
                Some((&arguments[0], *position))
            }
            _ => None,
        }
    }

    /// The terms of a chain of ANDs, in order.
    pub fn into_conjuncts(self) -> Vec<Self> {
        match self {
            Self::And(left, right) => {
                let mut terms = left.into_conjuncts();
                terms.extend(right.into_conjuncts());
                terms
            }
            term => vec![term],
        }
    }

    pub fn children(&self) -> Vec<&Self> {
        match self {
            Self::Column { .. } | Self::Literal(_) | Self::Variable { .. } | Self::BatchTime => Vec::new(),
            Self::Call(Call { arguments, .. })
            | Self::Guest(GuestCall { arguments, .. })
            | Self::Coalesce(arguments) => arguments.iter().collect(),
            Self::Case { branches, otherwise } => {
                branches.iter().flat_map(|(when, then)| [when, then]).chain([&**otherwise]).collect()
            }
            Self::And(left, right) | Self::Or(left, right) => vec![left, right],
            Self::Lambda(lambda) => vec![&lambda.body],
        }
    }

    /// A child may be replaced only by one of the same type.
    pub fn children_mut(&mut self) -> Vec<&mut Self> {
        match self {
            Self::Column { .. } | Self::Literal(_) | Self::Variable { .. } | Self::BatchTime => Vec::new(),
            Self::Call(Call { arguments, .. })
            | Self::Guest(GuestCall { arguments, .. })
            | Self::Coalesce(arguments) => arguments.iter_mut().collect(),
            Self::Case { branches, otherwise } => {
                branches.iter_mut().flat_map(|(when, then)| [when, then]).chain([&mut **otherwise]).collect()
            }
            Self::And(left, right) | Self::Or(left, right) => vec![left, right],
            Self::Lambda(lambda) => vec![&mut lambda.body],
        }
    }

    /// Visits every node, parents first.
    pub fn visit<'a>(&'a self, visitor: &mut dyn FnMut(&'a Self)) {
        visitor(self);
        self.children().into_iter().for_each(|child| child.visit(visitor));
    }

    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        test(self) || self.children().into_iter().any(|child| child.any(test))
    }

    /// Replaces, from the top down, each node for which `rule` gives another of the same type.
    /// A replacement is not looked into.
    pub fn rewrite(mut self, rule: &mut dyn FnMut(&Self) -> Option<Self>) -> Self {
        self.rewrite_in_place(rule);
        self
    }

    fn rewrite_in_place(&mut self, rule: &mut dyn FnMut(&Self) -> Option<Self>) {
        match rule(self) {
            Some(replacement) => *self = replacement,
            None => self.children_mut().into_iter().for_each(|child| child.rewrite_in_place(rule)),
        }
    }

    /// Gives each column the index that `new_index` returns for it.
    pub fn remap_columns(self, new_index: &dyn Fn(usize) -> usize) -> Self {
        self.rewrite(&mut |node| Some(Self::column(new_index(node.as_column()?), node.data_type().clone())))
    }

    /// The columns that are read, in order and without repeats.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.visit(&mut |node| columns.extend(node.as_column()));
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    /// Whether the value depends on the row alone, and not on chance, the batch's time or a guest.
    pub fn is_deterministic(&self) -> bool {
        !self.any(&|node| {
            matches!(node, Self::BatchTime | Self::Guest(_) | Self::Call(Call { random: true, .. }))
        })
    }

    pub fn is_random(&self) -> bool {
        self.any(&|node| matches!(node, Self::Call(Call { random: true, .. })))
    }

    pub fn calls_guests(&self) -> bool {
        self.any(&|node| matches!(node, Self::Guest(_)))
    }

    /// Whether this is cheap and cannot fail, so that it may see rows that a guard would keep from it.
    pub fn is_harmless(&self) -> bool {
        match self {
            Self::Column { .. } | Self::Literal(_) | Self::Variable { .. } | Self::BatchTime => true,
            Self::And(left, right) | Self::Or(left, right) => left.is_harmless() && right.is_harmless(),
            Self::Call(call) => {
                let itself = match call.operation {
                    Operation::Binary(op) => op.is_comparison(),
                    Operation::Cast(_) => types::widens(call.arguments[0].data_type(), &call.data_type),
                    Operation::Field(_) | Operation::Not | Operation::IsNull | Operation::In => true,
                    Operation::Negate | Operation::Function(_) => false,
                };
                itself && call.arguments.iter().all(Self::is_harmless)
            }
            Self::Case { .. } | Self::Coalesce(_) | Self::Lambda(_) | Self::Guest(_) => false,
        }
    }
}
