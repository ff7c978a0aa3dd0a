//! What the planner needs to know from outside the query file.

use arrow::datatypes::SchemaRef;
use wasmill_model::{Result, function::Signature, query::Params};

#[derive(Clone)]
pub struct Relation {
    pub schema: SchemaRef,
    /// How many of the last columns are left out of `*`, and of the sink, unless they are named.
    pub hidden: usize,
}

pub trait Catalog {
    /// A source or table, by its exact name in the query file.
    fn relation(&self, name: &str) -> Result<Relation>;

    /// A function of the module with this exact alias. Unknown names and bad params are errors.
    fn function(&self, module: &str, name: &str, params: &Params) -> Result<Signature>;
}
