//! Avro values.
