//! From a column of values to a column of bytes.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, BinaryArray, BinaryBuilder, RecordBatch, new_empty_array},
    compute::{filter, is_not_null},
    datatypes::{self, DataType, SchemaRef},
};
use arrow_avro::{
    schema::SCHEMA_METADATA_KEY,
    writer::{Encoder, WriterBuilder, format::AvroBinaryFormat},
};
use parking_lot::Mutex;
use wasmill_model::{Error, Options, Result, refuse};

use crate::{MAGIC, datum::Datums, from_spark::from_spark, registry::Registry, schema::Schema};

pub struct Writer {
    schema: Schema,
    /// The one column that arrow-avro is given.
    columns: SchemaRef,
    registry: Option<Registry>,
    /// Written in front of each value. With a registry it is asked for when the first value is written.
    id: Mutex<Option<u32>>,
    idle: Mutex<Vec<Encoder>>,
}

impl Writer {
    /// For [`Options::allow_only`].
    pub const OPTIONS: &[&[&str]] = &[Registry::OPTIONS, &["avroSchema", "schemaId", "useLatestSchema"]];

    /// Without a schema here or in the options, it is derived from the type. `subject` is the registry's
    /// subject if the options name none.
    pub fn new(
        data_type: &DataType,
        schema: Option<&str>,
        options: &Options,
        subject: Option<String>,
    ) -> Result<Self> {
        let given = schema.or(options.get("avroSchema")).map(Schema::parse).transpose()?;
        let registry = Registry::parse(options, subject)?;
        let (id, schema) =
            match (options.number("schemaId")?, options.flag("useLatestSchema", false)?, given, &registry) {
                (None, true, None, Some(registry)) => {
                    registry.latest().map(|(id, schema)| (Some(id), schema))?
                }
                (_, true, ..) => {
                    refuse!("`useLatestSchema` needs `schemaRegistryUrl`, and no other schema or `schemaId`")
                }
                (id, _, Some(given), _) => (id, given),
                (Some(id), _, None, Some(registry)) => (Some(id), registry.by_id(id)?),
                (id, _, None, _) => (id, Schema::of(data_type)?),
            };
        if let (None, Some(registry)) = (id, &registry) {
            registry.subject()?;
        }
        let field = Datums::new(schema.clone(), None)?.field;
        from_spark(&new_empty_array(data_type), &field, None, "")?;
        let metadata = [(SCHEMA_METADATA_KEY.to_owned(), schema.wrapped(false).json_string)];
        let columns = Arc::new(datatypes::Schema::new_with_metadata([field], metadata.into()));
        let writer = Self { schema, columns, registry, id: Mutex::new(id), idle: Mutex::default() };
        writer.idle.lock().push(writer.encoder()?);
        Ok(writer)
    }

    fn encoder(&self) -> Result<Encoder> {
        WriterBuilder::new((*self.columns).clone()).build_encoder::<AvroBinaryFormat>().map_err(|error| {
            Error::invalid(format!("the Avro schema cannot be written ({error}); simplify it"))
        })
    }

    fn id(&self) -> Result<Option<u32>> {
        let mut id = self.id.lock();
        if let (None, Some(registry)) = (*id, &self.registry) {
            *id = Some(registry.register(&self.schema)?);
        }
        Ok(*id)
    }

    /// NULL stays NULL, which Kafka takes as a tombstone.
    pub fn encode(&self, values: &ArrayRef) -> Result<BinaryArray> {
        let present = is_not_null(values)?;
        let column = from_spark(&filter(values, &present)?, self.columns.field(0), None, "")?;
        let idle = self.idle.lock().pop();
        let mut encoder = idle.map_or_else(|| self.encoder(), Ok)?;
        encoder.encode(&RecordBatch::try_new(self.columns.clone(), vec![column])?).map_err(Error::data)?;
        let encoded = encoder.flush();
        self.idle.lock().push(encoder);

        let head = self.id()?.map_or_else(Vec::new, |id| [&[MAGIC][..], &id.to_be_bytes()].concat());
        let size = encoded.bytes().len() + head.len() * encoded.len();
        let (mut out, mut value) = (BinaryBuilder::with_capacity(values.len(), size), head.clone());
        let mut bodies = encoded.offsets().windows(2).map(|ends| &encoded.bytes()[ends[0]..ends[1]]);
        for is_present in present.values() {
            let body = if is_present { bodies.next() } else { None };
            value.truncate(head.len());
            value.extend(body.unwrap_or_default());
            out.append_option(body.map(|_| &value));
        }
        Ok(out.finish())
    }
}
