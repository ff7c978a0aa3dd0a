//! Drivers and workers, as real processes on loopback.

mod processes;

mod failures;
mod guards;
mod results;
