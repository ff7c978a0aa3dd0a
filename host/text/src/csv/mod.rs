//! CSV, for files and for `from_csv` and `to_csv`.
//!
//! A [`Dialect`] cuts text into records and fields. A [`Layout`], from the header or from the
//! schema's order, says which field is which column. The [`Decoder`] fills the columns.

mod decode;
mod dialect;
mod header;
mod infer;
mod options;
#[cfg(test)]
mod tests;
mod write;

pub use decode::{Decoder, parse_column};
pub use dialect::Dialect;
pub use header::{Layout, Preamble};
pub use infer::Inference;
pub use options::{ReadOptions, WriteOptions};
pub use write::{Writer, format_column};
