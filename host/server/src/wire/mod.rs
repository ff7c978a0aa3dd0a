//! What the REST API takes and returns. Times are ISO 8601 instants in UTC.

mod admin;
mod modules;
mod queries;
mod rows;
mod streams;
mod tables;

pub use admin::*;
pub use modules::*;
pub use queries::*;
pub use rows::*;
pub use streams::*;
pub use tables::*;
