//! Typed expressions over Arrow columns, with the answers and errors of Spark in ANSI mode.
//!
//! An [`Expr`] is built by [`ops`], [`cast()`] and the function library, which check and coerce types
//! and fold constants. So by the time a tree is evaluated, each node has its kernel and only values can
//! be wrong. [`kernel`] has what those kernels are written with, and [`aggregate`] what folds rows.

pub mod aggregate;
pub mod cast;
pub mod coerce;
pub mod decimal;
mod display;
mod evaluate;
mod expr;
pub mod hash;
pub mod interval;
pub mod kernel;
pub mod nested;
pub mod ops;
pub mod order;
#[cfg(test)]
mod tests;
mod value;
pub mod window;

pub use cast::{CastMode, cast, cast_array};
pub use evaluate::{Context, Guests};
pub use expr::{Call, Expr, GuestCall, Lambda, Literal, Operation};
pub use ops::Op;
pub use value::{Builder, Reader, Value};
