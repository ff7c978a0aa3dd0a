//! What a module says about each of its functions.

use std::{fmt, time::Duration};

use arrow::datatypes::SchemaRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    Scalar,
    Map,
    FlatMap,
    Foreach,
    ForeachBatch,
    TransformWithState,
}

impl fmt::Display for FunctionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Scalar => "scalar",
            Self::Map => "map",
            Self::FlatMap => "flatMap",
            Self::Foreach => "foreach",
            Self::ForeachBatch => "foreachBatch",
            Self::TransformWithState => "transformWithState",
        })
    }
}

/// A function's schemas, as they are once it has been given its params.
#[derive(Clone, Debug, PartialEq)]
pub struct Signature {
    pub name: String,
    pub kind: FunctionKind,
    /// Matched by position for a scalar function, and otherwise by name. A foreach or foreachBatch
    /// function that declares none gets every column.
    pub input: SchemaRef,
    /// One column for a scalar function, none for foreach and foreachBatch.
    pub output: SchemaRef,
    pub state: Vec<StateVariable>,
    /// The columns, besides the key, that it takes from an `initialState` table.
    pub initial: Option<SchemaRef>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct StateVariable {
    pub name: String,
    pub kind: StateKind,
    pub value: SchemaRef,
    pub ttl: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum StateKind {
    Value,
    List,
    Map { key: SchemaRef },
}
