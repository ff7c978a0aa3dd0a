//! Drivers and workers, as real processes on loopback.

pub mod processes;

mod failures;
mod guards;
mod results;
