//! The query file, schemas, progress and errors.
