//! Checks what a module says about its functions.

use std::{collections::HashSet, time::Duration};

use arrow::datatypes::SchemaRef;
use serde::Serialize;
use wasmill_model::{
    Result,
    function::{FunctionKind, Signature, StateKind, StateVariable},
    refuse, types,
};

use crate::{abi, columns, console::printable};

const MOST_NAMES: usize = 1000;
const LONGEST_NAME: usize = 128;
const LONGEST_SCHEMA: usize = 1 << 18;

/// A function as people see it. Schemas are DDL.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FunctionInfo {
    pub name: String,
    /// As in the query file: `scalar`, `map`, `flatMap`, `foreach`, `foreachBatch`, `transformWithState`.
    pub kind: String,
    pub doc: String,
    pub input: String,
    pub output: String,
    pub params: Vec<ParamInfo>,
    pub state: Vec<StateInfo>,
    pub initial: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ParamInfo {
    pub name: String,
    /// `string`, `integer`, `number`, `boolean` or `json`.
    #[serde(rename = "type")]
    pub type_name: String,
    pub required: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StateInfo {
    pub name: String,
    /// `value`, `list` or `map`.
    pub kind: String,
    pub key: Option<String>,
    pub value: String,
    pub ttl_ms: Option<u64>,
}

pub fn functions(described: Vec<abi::FunctionInfo>) -> Result<Vec<FunctionInfo>> {
    check_names("function", described.iter().map(|function| &*function.name))?;
    let describe = |function: abi::FunctionInfo| {
        let name = function.name;
        let signature = signature(&name, &function.signature)
            .map_err(|error| error.context(format!("function `{name}`")))?;
        let param = |param: abi::Param| ParamInfo {
            name: printable(&param.name),
            type_name: printable(&param.type_name),
            required: param.required,
        };
        Ok(FunctionInfo {
            name,
            kind: signature.kind.to_string(),
            doc: printable(&function.doc),
            input: ddl(&signature.input),
            output: ddl(&signature.output),
            params: function.params.into_iter().map(param).collect(),
            state: signature.state.iter().map(state_info).collect(),
            initial: signature.initial.as_ref().map(ddl),
        })
    };
    described.into_iter().map(describe).collect()
}

fn ddl(schema: &SchemaRef) -> String {
    types::ddl(schema.fields())
}

fn state_info(variable: &StateVariable) -> StateInfo {
    let (kind, key) = match &variable.kind {
        StateKind::Value => ("value", None),
        StateKind::List => ("list", None),
        StateKind::Map { key } => ("map", Some(ddl(key))),
    };
    StateInfo {
        name: variable.name.clone(),
        kind: kind.into(),
        key,
        value: ddl(&variable.value),
        ttl_ms: variable.ttl.map(|ttl| ttl.as_millis() as u64),
    }
}

pub fn signature(name: &str, declared: &abi::Signature) -> Result<Signature> {
    use FunctionKind::*;
    let kind = match declared.kind {
        abi::FunctionKind::Scalar => Scalar,
        abi::FunctionKind::Map => Map,
        abi::FunctionKind::FlatMap => FlatMap,
        abi::FunctionKind::Foreach => Foreach,
        abi::FunctionKind::ForeachBatch => ForeachBatch,
        abi::FunctionKind::Stateful => TransformWithState,
    };
    let output = schema("output", &declared.output)?;
    match (kind, output.fields().len()) {
        (Scalar, 1) | (Foreach | ForeachBatch, 0) | (Map | FlatMap | TransformWithState, 1..) => {}
        (_, count) => refuse!("a {kind} function cannot have {count} output columns"),
    }
    if kind != TransformWithState && (!declared.state.is_empty() || declared.initial.is_some()) {
        refuse!("a {kind} function cannot have state; make it a stateful function");
    }
    check_names("state variable", declared.state.iter().map(|variable| &*variable.name))?;
    let variable = |declared: &abi::StateVariable| {
        variable(declared).map_err(|error| error.context(format!("state variable `{}`", declared.name)))
    };
    Ok(Signature {
        name: name.into(),
        kind,
        input: schema("input", &declared.input)?,
        output,
        state: declared.state.iter().map(variable).collect::<Result<_>>()?,
        initial: declared.initial.as_ref().map(|text| schema("initial state", text)).transpose()?,
    })
}

fn variable(declared: &abi::StateVariable) -> Result<StateVariable> {
    if types::same_name(&declared.name, "timers") {
        refuse!("that is the name of the table of timers; choose another");
    }
    let (key, value) = (schema("key", &declared.key)?, schema("value", &declared.value)?);
    let kind = match (declared.kind, key.fields().len(), value.fields().len()) {
        (abi::StateKind::Value, 0, 1..) => StateKind::Value,
        (abi::StateKind::List, 0, 1..) => StateKind::List,
        (abi::StateKind::Map, 1.., _) => StateKind::Map { key },
        _ => refuse!("a map needs key columns, and a value or a list needs value columns and no key"),
    };
    let ttl = (declared.ttl_ms > 0).then(|| Duration::from_millis(declared.ttl_ms));
    Ok(StateVariable { name: declared.name.clone(), kind, value, ttl })
}

fn schema(role: &str, text: &str) -> Result<SchemaRef> {
    if text.len() > LONGEST_SCHEMA {
        refuse!("its {role} schema has {} bytes, and the limit is {LONGEST_SCHEMA}", text.len());
    }
    types::parse_schema(text)
        .and_then(|schema| columns::check_types(schema.fields()).map(|()| schema))
        .map_err(|error| error.context(format!("its {role} schema")))
}

fn check_names<'a>(role: &str, names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    for name in names {
        if name.len() > LONGEST_NAME || types::quote(name) != name {
            refuse!(
                "the {role} name `{}` is not allowed; use 1 to {LONGEST_NAME} letters, digits and underscores",
                printable(name)
            );
        }
        if !seen.insert(name.to_lowercase()) {
            refuse!("more than one {role} is named `{name}` (names ignore case); rename one");
        }
        if seen.len() > MOST_NAMES {
            refuse!("there are more than {MOST_NAMES} {role}s; declare fewer");
        }
    }
    Ok(())
}
