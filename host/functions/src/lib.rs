//! Spark's built-in functions as vectorised kernels.
