//! How a state variable lies in its table.
//!
//! | Variable | Stored key, after the grouping key | Expiry |
//! |---|---|---|
//! | value | nothing | the TTL |
//! | list | the batch that appended the element, and a number that rises within it | the TTL |
//! | map | the map's key | the TTL |
//! | timers | the time in milliseconds | that time |
//!
//! So appending to a list reads nothing, and a key's entries are a range of an ordered table.

use arrow::{
    array::RecordBatch,
    datatypes::{DataType, SchemaRef},
};
use wasmill_model::{
    Result,
    function::{StateKind, StateVariable},
    query::TimeMode,
    time::Micros,
    types::{self, field},
};
use wasmill_sandbox::{expiry_schema, row_schema};
use wasmill_sql::Stateful;
use wasmill_state::{
    Layout, NEVER, Scans,
    codec::{Decoder, write_i64},
};

use crate::batch;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Value,
    List,
    Map,
    Timers,
}

pub struct Variable {
    pub kind: Kind,
    declared: StateVariable,
    /// A map's key columns, which come first in its rows.
    pub key_columns: usize,
    row: SchemaRef,
    keys: Decoder,
    values: Decoder,
    /// The batch of the last element that was appended to any key's list, and its number.
    appended: (u64, i64),
}

impl Variable {
    pub fn all(spec: &Stateful) -> Result<Vec<Self>> {
        let new = |declared: &StateVariable| {
            let kind = match declared.kind {
                StateKind::Value => Kind::Value,
                StateKind::List => Kind::List,
                StateKind::Map { .. } => Kind::Map,
            };
            Self::new(kind, declared.clone())
        };
        let timers = (spec.time_mode != TimeMode::None).then(|| {
            let kind = StateKind::Map { key: expiry_schema() };
            Self::new(
                Kind::Timers,
                StateVariable { name: "timers".into(), kind, value: types::schema([]), ttl: None },
            )
        });
        spec.call.function.signature.state.iter().map(new).chain(timers).collect()
    }

    fn new(kind: Kind, declared: StateVariable) -> Result<Self> {
        let row = row_schema(&declared);
        let key_columns = row.fields().len() - declared.value.fields().len();
        let (keys, values) =
            (Decoder::new(&row.fields()[..key_columns])?, Decoder::new(declared.value.fields())?);
        Ok(Self { kind, declared, key_columns, row, keys, values, appended: (0, 0) })
    }

    pub fn layout(&self, key: &SchemaRef) -> Layout {
        let own_key = || self.row.fields()[..self.key_columns].to_vec();
        let (kind, suffix) = match self.kind {
            Kind::Value => ("value state", Vec::new()),
            Kind::List => {
                ("list state", vec![field("batch_id", DataType::Int64), field("position", DataType::Int64)])
            }
            Kind::Map => ("map state", own_key()),
            Kind::Timers => ("timers", own_key()),
        };
        Layout {
            name: self.declared.name.clone(),
            kind,
            key: types::schema(key.fields().iter().cloned().chain(suffix)),
            value: self.declared.value.clone(),
            scans: if self.kind == Kind::Value { Scans::Never } else { Scans::Ranges },
            evolves: true,
        }
    }

    /// When something that is written now expires.
    pub fn expiry(&self, batch_time: Micros) -> Micros {
        self.declared
            .ttl
            .map_or(NEVER, |ttl| batch_time.saturating_add(ttl.as_micros().try_into().unwrap_or(NEVER)))
    }

    /// Extends a grouping key to the stored key of a list's new last element.
    pub fn write_position(&mut self, batch_id: u64, stored_key: &mut Vec<u8>) {
        let (last_batch, last) = self.appended;
        self.appended = (batch_id, if last_batch == batch_id { last + 1 } else { 1 });
        write_i64(batch_id as i64, stored_key);
        write_i64(self.appended.1, stored_key);
    }

    /// Gathers an entry for [`Self::take_rows`]. `suffix` is its stored key after the grouping key.
    #[inline]
    pub fn push_row(&mut self, suffix: &[u8], value: &[u8]) -> Result<()> {
        if self.key_columns > 0 {
            self.keys.push(suffix)?;
        }
        self.values.push(value).map(drop)
    }

    pub fn take_rows(&mut self, count: usize) -> Result<RecordBatch> {
        batch(&self.row, [self.keys.finish()?, self.values.finish()?].concat(), count)
    }

    /// The value columns of one entry.
    pub fn decode_value(&mut self, value: &[u8]) -> Result<RecordBatch> {
        self.values.push(value)?;
        batch(&self.declared.value, self.values.finish()?, 1)
    }
}
