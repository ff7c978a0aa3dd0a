//! JSON, for files and for `from_json` and `to_json`.
//!
//! The [`Decoder`] walks the text and the schema together, and writes straight into columns.

mod cursor;
mod decode;
mod infer;
mod keys;
mod options;
pub mod path;
#[cfg(test)]
mod tests;
mod value;
mod write;

pub use cursor::MAX_DEPTH;
pub use decode::{Decoder, parse_column};
pub use infer::Inference;
pub(crate) use keys::Keys;
pub use options::{ReadOptions, WriteOptions};
pub use write::{Writer, format_column, row_text, write_string};
