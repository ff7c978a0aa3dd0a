//! PostgreSQL as a table and a sink.
