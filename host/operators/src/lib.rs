//! Stateful streaming operators.
