//! Reading times from an event-time column.

use arrow::{
    array::{Array, AsArray, RecordBatch, TimestampMicrosecondArray},
    buffer::NullBuffer,
    datatypes::TimestampMicrosecondType,
};
use wasmill_model::{Error, Result, time::Micros};
use wasmill_state::NEVER;

/// A TIMESTAMP column, or the ends of a column of windows.
pub fn event_times(column: &dyn Array) -> Result<TimestampMicrosecondArray> {
    let times = column.as_struct_opt().and_then(|window| window.columns().get(1)).map_or(column, |end| end);
    let times = times.as_primitive_opt::<TimestampMicrosecondType>();
    let times = times.ok_or_else(|| Error::bug(format!("{} is not an event time", column.data_type())))?;
    Ok(TimestampMicrosecondArray::new(
        times.values().clone(),
        NullBuffer::union(times.nulls(), column.nulls()),
    ))
}

/// When each row leaves the state. One without a time never does.
pub(crate) struct Expiries(Option<(TimestampMicrosecondArray, Micros)>);

impl Expiries {
    pub fn new(rows: &RecordBatch, rule: Option<(usize, Micros)>) -> Result<Self> {
        rule.map(|(column, offset)| Ok((event_times(rows.column(column))?, offset))).transpose().map(Self)
    }

    #[inline]
    pub fn of(&self, row: usize) -> Micros {
        match &self.0 {
            Some((times, offset)) if times.is_valid(row) => times.value(row).saturating_add(*offset),
            _ => NEVER,
        }
    }
}
