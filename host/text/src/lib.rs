//! Values as text: dates, numbers, JSON and CSV, each read and written as Spark does.
//!
//! Casts, SQL functions and the file formats all come here, so a value has one spelling everywhere.

mod column;
pub mod csv;
pub mod datetime;
pub mod display;
pub mod infer;
pub mod json;
pub mod number;
mod out;
mod recovery;
mod spelling;
mod view;

pub use out::Out;
pub use recovery::{Fault, Mode, Recovery, excerpt};
pub use spelling::Spelling;

#[cfg(test)]
fn test_options(pairs: &[(&str, &str)]) -> wasmill_model::Options {
    pairs.iter().copied().collect()
}
