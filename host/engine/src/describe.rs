//! A prepared query as `wasmill check` and the API show it.

use arrow::datatypes::Schema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wasmill_model::types::type_name;
use wasmill_sql::{Op, Plan};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// Inputs come before their readers.
    pub nodes: Vec<NodeDescription>,
    pub sinks: Vec<SinkDescription>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeDescription {
    /// Its position, and its `id` in the progress.
    pub id: usize,
    pub kind: String,
    pub detail: String,
    /// The source, table or step that it came from.
    pub step: String,
    pub inputs: Vec<usize>,
    pub streaming: bool,
    /// Its name in the checkpoint, if it keeps state.
    pub state: Option<String>,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct SinkDescription {
    pub name: String,
    pub format: String,
    pub output_mode: String,
    /// The node that it reads.
    pub input: usize,
    pub columns: Vec<Column>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Column {
    pub name: String,
    /// As Spark's DDL writes it.
    #[serde(rename = "type")]
    pub data_type: String,
}

impl Column {
    pub fn all(schema: &Schema) -> Vec<Self> {
        let columns = schema.fields().iter();
        columns
            .map(|field| Self { name: field.name().clone(), data_type: type_name(field.data_type()) })
            .collect()
    }
}

impl Description {
    pub(crate) fn of(plan: &Plan, spec: &wasmill_model::QuerySpec) -> Self {
        let nodes = plan.nodes.iter().enumerate().map(|(id, node)| {
            let (kind, detail) = plan.describe_node(id);
            NodeDescription {
                id,
                kind: kind.into(),
                detail,
                step: node.step.clone(),
                inputs: node.inputs.clone(),
                streaming: node.streaming,
                state: node.id.clone().filter(|_| !matches!(node.op, Op::Watermark { .. })),
                columns: Column::all(&node.schema),
            }
        });
        let sinks = plan.sinks.iter().map(|sink| SinkDescription {
            name: sink.name.clone(),
            format: spec.sinks[&sink.name].format.clone(),
            output_mode: sink.mode.to_string(),
            input: sink.input,
            columns: Column::all(&plan.nodes[sink.input].schema),
        });
        Self { nodes: nodes.collect(), sinks: sinks.collect(), warnings: plan.warnings.clone() }
    }
}
