//! Partition fields whose names Avro forbids, such as `user.country`.
//!
//! A manifest spells such a name in one way in its records and in another in its copy of the partition spec.
//! Other readers go by field id, but the library needs the two to agree, when it writes and when it reads.

use apache_avro::{Schema, from_avro_datum, to_avro_datum, types::Value as Avro};
use bytes::Bytes;
use iceberg::spec::{PartitionField, PartitionSpec};
use serde_json::{Value, json};
use wasmill_model::{Error, Result};

const MAGIC: &[u8] = b"Obj\x01";

/// The spec with which to write a manifest. Characters are spelt as Iceberg's Java library spells them.
pub(crate) fn writable(spec: &PartitionSpec) -> Result<PartitionSpec> {
    let spell = |(position, c): (usize, char)| match c {
        '0'..='9' if position == 0 => format!("_{c}"),
        _ if c.is_ascii_alphanumeric() || c == '_' => c.into(),
        _ => format!("_x{:X}", c as u32),
    };
    let mut fields = spec.fields().to_vec();
    fields.iter_mut().for_each(|field| field.name = field.name.chars().enumerate().map(spell).collect());
    serde_json::from_value(json!({"spec-id": spec.spec_id(), "fields": fields})).map_err(Error::bug)
}

/// The same manifest with its records' names in its spec. `None` if they are there, or it is no manifest.
pub(crate) fn readable(manifest: &[u8]) -> Option<Bytes> {
    let (mut rest, header_type) = (manifest.strip_prefix(MAGIC)?, Schema::map(Schema::Bytes));
    let Avro::Map(mut header) = from_avro_datum(&header_type, &mut rest, None).ok()? else { return None };
    let (Avro::Bytes(schema), Avro::Bytes(spec)) =
        (header.get("avro.schema")?, header.get("partition-spec")?)
    else {
        return None;
    };
    let given: Vec<PartitionField> = serde_json::from_slice(spec).ok()?;
    let mut record: &Value = &serde_json::from_slice(schema).ok()?;
    for name in ["data_file", "partition"] {
        record = &record["fields"].as_array()?.iter().find(|field| field["name"] == name)?["type"];
    }
    let mut fields = given.clone();
    for (field, stored) in fields.iter_mut().zip(record["fields"].as_array()?) {
        field.name = stored["name"].as_str()?.into();
    }
    if fields == given {
        return None;
    }
    header.insert("partition-spec".into(), Avro::Bytes(serde_json::to_vec(&fields).ok()?));
    Some([MAGIC, &to_avro_datum(&header_type, Avro::Map(header)).ok()?, rest].concat().into())
}
