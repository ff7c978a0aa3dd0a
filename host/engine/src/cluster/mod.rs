//! Runs a query's batches on workers. The network is behind [`Cluster`], which carries only bytes.
//!
//! The driver seats each worker at a range of the query's partitions. The worker opens a session:
//! it plans the query for itself, and restores its key groups from the checkpoint. Each wave of a
//! step is then a chain of stages with a shuffle between each two. The first stage reads, and each
//! later one runs one keyed node. Parcels carry their place in the order of the input, so a worker's
//! operators see exactly the rows, in the order, that they would see on one machine.
//!
//! Workers write only files that no one reads until the driver's commit entry lists them. After any
//! failure the driver takes a new epoch and recovers from the checkpoint, so whatever a lost worker
//! still does is never committed.

mod brief;
mod protocol;
mod remote;
mod seating;
mod session;
mod stand_ins;
mod wire;
mod workshop;

use std::sync::Arc;

use arrow::buffer::Buffer;
pub(crate) use brief::Brief;
pub(crate) use remote::Remote;
pub(crate) use seating::{Setbacks, ready_members};
use wasmill_model::{Error, Result, cluster::WorkerStatus, signal::Signal};
pub use workshop::Workshop;

pub trait Cluster: Send + Sync {
    fn workers(&self) -> Vec<WorkerStatus>;

    /// The workers that can take a batch now, of which there is at least one. The error is
    /// an outage if waiting may help.
    fn members(&self) -> Result<Vec<Member>>;

    /// The workers keep this session for as long as the crew lives. `None` if one has gone meanwhile.
    fn crew(&self, session: &str, members: &[Member]) -> Option<Box<dyn Crew>>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Member {
    pub address: Arc<str>,
    /// Changes when the worker is restarted, or has been given up for lost.
    pub incarnation: u64,
    pub cores: usize,
}

/// The workers of one query, by seat. No call outlasts a worker that is lost, or an abort of the signal.
pub trait Crew: Send {
    /// Has each seat's [`Workshop::answer`] take its request, all at once.
    fn ask(&self, requests: Vec<(usize, Vec<u8>)>, signal: &Signal) -> Vec<Result<Buffer>>;

    /// Runs a chain of [`Workshop::run_stage`] on every seat, and returns what the last stage sent.
    /// Each seat's order is the input of its first stage.
    fn run(&self, orders: Vec<Vec<u8>>, stages: usize, signal: &Signal) -> Result<Vec<Buffer>, Fault>;
}

pub struct Fault {
    pub error: Error,
    /// The worker that the error is about, if it is still there and should be avoided.
    pub seat: Option<usize>,
}

/// What a stage sends on.
pub struct Packet {
    /// A seat. The last stage's packets go to the driver instead.
    pub to: usize,
    pub bytes: Vec<u8>,
}
