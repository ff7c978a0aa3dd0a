//! Apache Iceberg tables.
