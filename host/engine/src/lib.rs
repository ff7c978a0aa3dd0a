//! Runs a query: the dataflow, the driver and the checkpoint.
//!
//! [`Query::prepare`] plans a query and builds its connectors without writing anything.
//! [`Query::run`] takes over the checkpoint and hands the plan to the driver, which for each batch
//! logs the input's offsets, pushes the rows through the dataflow, commits, and publishes.
//!
//! Planning and running recurse over expressions: call them on a thread with [`STACK_BYTES`] of stack.

mod addresses;
mod adhoc;
pub mod checkpoint;
pub mod cluster;
mod compatibility;
mod dataflow;
mod describe;
mod driver;
mod environment;
mod executor;
mod formats;
mod inspect;
mod memory;
mod query;
mod secrets;
mod warehouse;

pub use adhoc::{Answer, NamedTables, Preview, batch_sql};
pub use compatibility::Compatibility;
pub use describe::{Column, Description, NodeDescription, SinkDescription};
pub use driver::Outcome;
pub use environment::{Connectors, Environment, Observer, Runtime};
pub use inspect::state_tables;
pub use memory::MemoryTables;
pub use query::Query;
pub use secrets::Secrets;
pub use warehouse::Warehouse;
pub use wasmill_state::Budget;

pub const STACK_BYTES: usize = 16 << 20;
