//! Runs a query's batches on workers, with datafusion-distributed for the stages and their shuffles.
//!
//! The engine decides what each worker does, and says it in bytes. This crate keeps the list of
//! workers, turns each wave into a distributed plan whose tasks are pinned to their seats, and
//! guards the connections.

mod crew;
mod links;
mod packets;
mod peer;
mod roster;
mod stage;
#[cfg(test)]
mod tests;
mod worker;

pub use links::{Access, Tls};
pub use roster::{Roster, WorkerList};
pub use worker::{Identity, serve};
