//! Typed expressions with Spark's casts, operators and aggregates.
