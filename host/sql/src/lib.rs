//! Spark's SQL dialect, the query plan and its analysis.
