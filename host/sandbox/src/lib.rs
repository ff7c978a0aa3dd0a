//! Runs WebAssembly components within limits.
//!
//! A [`Sandbox`] compiles bytes into a [`Module`]. A [`Runner`] feeds one of the module's functions
//! with slices of rows or keys, through instances that it replaces as needed. All that a guest hands
//! back passes through `call` and `columns`, which trust none of it.

mod abi;
mod cache;
mod call;
mod columns;
mod console;
mod describe;
mod host;
mod http;
mod identify;
mod instance;
mod keys;
mod lent;
mod limits;
mod module;
mod pace;
mod params;
mod runner;
mod ticker;
mod wasi;

use std::sync::Arc;

pub use describe::{FunctionInfo, ParamInfo, StateInfo};
pub use keys::{Keys, Operation, Phase, Writes, expiry_schema, row_schema};
pub use limits::Limits;
pub use module::{Module, Sandbox};
pub use runner::Runner;
use wasmill_model::{signal::Signal, time::Micros};

/// Takes a function's log lines, which are already bounded in length and volume.
pub type Log = Arc<dyn Fn(tracing::Level, &str) + Send + Sync>;

/// Takes a page of output, with the input row or key that each of its rows came from.
pub type Emit<'a> =
    dyn FnMut(arrow::array::RecordBatch, arrow::array::UInt32Array) -> wasmill_model::Result<()> + 'a;

/// Where a function runs.
#[derive(Clone)]
pub struct Context {
    /// What errors call the function, such as `fraud.score`.
    pub label: String,
    pub query_id: String,
    pub partition: usize,
    pub signal: Arc<Signal>,
    pub log: Log,
    /// Failing rows are reported, for dead letters. Otherwise the first is an error.
    pub keep_going: bool,
}

impl Context {
    /// For a function that runs outside any query. Its log is dropped.
    pub fn detached(label: impl Into<String>) -> Self {
        Self {
            label: label.into(),
            query_id: String::new(),
            partition: 0,
            signal: Arc::default(),
            log: Arc::new(|_, _| {}),
            keep_going: false,
        }
    }
}

/// The batch in hand.
#[derive(Clone, Copy, Debug, Default)]
pub struct Moment {
    pub batch_id: u64,
    pub batch_time: Micros,
    pub watermark: Option<Micros>,
}

/// A row, or for a stateful function a key, that failed and left nothing behind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub row: usize,
    pub error: String,
}
