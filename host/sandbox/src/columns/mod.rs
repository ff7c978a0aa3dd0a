//! Arrow batches to and from the flat buffers of the ABI's `table`.

mod decode;
mod encode;
#[cfg(test)]
mod tests;

use arrow::datatypes::{DataType, Fields, IntervalUnit};
pub use decode::decode;
pub use encode::encode;
use wasmill_model::{Result, refuse, types};

/// Refuses the types that have no form in the ABI.
pub fn check_types(fields: &Fields) -> Result<()> {
    match fields.iter().find(|field| !has_form(field.data_type())) {
        None => Ok(()),
        Some(field) => refuse!(
            "column `{}` has the type {}, which a function cannot take or give; cast it to another",
            field.name(),
            types::type_name(field.data_type())
        ),
    }
}

fn has_form(data_type: &DataType) -> bool {
    match data_type {
        DataType::Null | DataType::Interval(IntervalUnit::MonthDayNano) => false,
        DataType::List(item) | DataType::Map(item, _) => has_form(item.data_type()),
        // A struct without fields would let a guest claim any number of values for no bytes.
        DataType::Struct(fields) => !fields.is_empty() && fields.iter().all(|f| has_form(f.data_type())),
        _ => true,
    }
}
