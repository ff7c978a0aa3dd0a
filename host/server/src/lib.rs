//! The REST API, the catalog and supervision.
