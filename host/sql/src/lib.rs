//! Spark's SQL dialect, the query plan and its analysis.

mod catalog;
mod plan;

pub use catalog::*;
pub use plan::*;
use wasmill_model::{QuerySpec, Result, Zone, refuse};

pub fn plan(_: &QuerySpec, _: &dyn Catalog) -> Result<Plan> {
    refuse!("this build has no planner")
}

pub fn plan_batch(_: &str, _: &[(String, Relation)], _: Zone) -> Result<Plan> {
    refuse!("this build has no planner")
}

impl Plan {
    pub fn describe_node(&self, node: NodeId) -> (&'static str, String) {
        ("node", node.to_string())
    }
}
