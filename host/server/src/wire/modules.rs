//! Uploaded components.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// A module's newest version, and the list of all of them.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Module {
    #[serde(flatten)]
    pub newest: ModuleVersion,
    /// Oldest first.
    pub versions: Vec<ModuleVersion>,
}

#[derive(Clone, Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModuleVersion {
    pub name: String,
    pub version: u64,
    pub sha256: String,
    /// In bytes.
    pub size: u64,
    pub created_at: String,
    pub functions: Vec<Function>,
    /// The queries that are pinned to this version.
    pub used_by: Vec<String>,
}

/// Columns are given as DDL, such as `card STRING, amount DOUBLE`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Function {
    pub name: String,
    /// `scalar`, `map`, `flatMap`, `foreach`, `foreachBatch` or `transformWithState`.
    pub kind: String,
    pub doc: String,
    pub input: String,
    pub output: String,
    pub params: Vec<Param>,
    pub state: Vec<StateVariable>,
    /// The columns that it takes from an `initialState` table.
    #[schema(required)]
    pub initial: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Param {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub required: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct StateVariable {
    pub name: String,
    /// `value`, `list` or `map`.
    pub kind: String,
    /// A map's key.
    #[schema(required)]
    pub key: Option<String>,
    pub value: String,
    #[schema(required)]
    pub ttl_ms: Option<u64>,
}
