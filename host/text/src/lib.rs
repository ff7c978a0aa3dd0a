//! Values as text: dates, numbers, JSON and CSV, each read and written as Spark does.
//!
//! Casts, SQL functions and the file formats all come here, so a value has one spelling everywhere.

pub mod datetime;
pub mod display;
pub mod number;
mod out;
mod view;

pub use out::Out;
