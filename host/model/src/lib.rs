//! The vocabulary that every other crate shares: the query file, schemas, progress and errors.

pub mod cluster;
pub mod dead_letter;
pub mod document;
pub mod duration;
pub mod error;
pub mod function;
pub mod options;
pub mod progress;
pub mod query;
pub mod signal;
pub mod suggest;
pub mod table;
pub mod time;
pub mod types;
pub mod zone;

pub use dead_letter::{DeadLetter, Reason};
pub use error::{Error, ErrorKind, Result};
pub use options::Options;
pub use query::{OutputMode, QuerySpec};
pub use zone::Zone;
