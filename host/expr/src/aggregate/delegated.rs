//! DataFusion's accumulators, for the functions whose one state column is also Spark's answer.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, BooleanArray, new_empty_array},
    datatypes::{DataType, Schema},
};
use datafusion_common::DataFusionError;
use datafusion_expr::{AggregateUDF, EmitTo, GroupsAccumulator, function::AccumulatorArgs};
use datafusion_physical_expr::expressions::Column;
use wasmill_model::{Error, Result, types};

use super::{Aggregate, Fold};

pub(super) fn aggregate(function: Arc<AggregateUDF>, data_type: &DataType) -> Aggregate {
    let field = types::field("value", data_type.clone());
    let schema = Schema::new([field.clone()]);
    Aggregate::new([("value", data_type.clone())], move || {
        let inner = function.create_groups_accumulator(AccumulatorArgs {
            return_field: field.clone(),
            schema: &schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: function.name(),
            is_distinct: false,
            exprs: &[Arc::new(Column::new("value", 0))],
            expr_fields: schema.fields(),
        });
        let nothing = new_empty_array(field.data_type());
        Ok(Box::new(Delegated { inner: inner.map_err(failure)?, groups: 0, nothing }))
    })
}

fn failure(error: DataFusionError) -> Error {
    Error::data(error.strip_backtrace())
}

struct Delegated {
    inner: Box<dyn GroupsAccumulator>,
    groups: usize,
    nothing: ArrayRef,
}

impl Fold for Delegated {
    /// Until it has seen a filter, DataFusion takes every group to have a value. Ours may have none.
    fn grow(&mut self, groups: usize) -> Result<()> {
        if groups <= self.groups {
            return Ok(());
        }
        self.groups = groups;
        self.update(std::slice::from_ref(&self.nothing.clone()), &[], Some(&BooleanArray::new_null(0)))
    }

    fn update(
        &mut self,
        arguments: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
    ) -> Result<()> {
        self.inner.update_batch(arguments, groups, filter, self.groups).map_err(failure)
    }

    fn merge(&mut self, state: &[ArrayRef], groups: &[usize]) -> Result<()> {
        self.update(state, groups, None)
    }

    fn state(mut self: Box<Self>) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.inner.evaluate(EmitTo::All).map_err(failure)?])
    }
}
