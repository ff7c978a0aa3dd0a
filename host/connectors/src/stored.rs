//! A connector's own values inside the checkpoint's entries, which have the version and the checksum.

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;
use wasmill_model::{Error, Result};

pub fn encode(value: &impl Serialize) -> Result<Value> {
    serde_json::to_value(value).map_err(Error::bug)
}

pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).map_err(|error| {
        Error::invalid(format!(
            "the checkpoint holds the state of another kind of source or sink under this name ({error}); \
             give this one a new name, or use a new checkpoint location"
        ))
    })
}
