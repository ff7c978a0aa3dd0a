//! Kafka as a source, a table and a sink, on librdkafka, with Spark's columns and options.

mod client;
mod settings;
mod sink;
mod source;

use arrow::datatypes::{DataType, Fields};
pub use settings::addresses;
pub use sink::sink;
pub use source::{source, table};
use wasmill_model::types;

fn header_fields() -> Fields {
    [types::field("key", DataType::Utf8), types::field("value", DataType::Binary)].into()
}

fn headers_type() -> DataType {
    types::list(DataType::Struct(header_fields()))
}

/// Kafka's own rule, which also keeps a NUL byte from reaching librdkafka.
fn check_topic(name: &str) -> wasmill_model::Result<&str> {
    let is_legal = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    if !is_legal || !(1..=249).contains(&name.len()) || name == "." || name == ".." {
        let name = wasmill_text::excerpt(name);
        wasmill_model::refuse!(
            "`{name}` is not a topic's name; use up to 249 letters, digits, `.`, `_` and `-`"
        );
    }
    Ok(name)
}
